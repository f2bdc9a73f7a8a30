"""The Component, for projects that `dg` manages."""

from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from pydantic import Field, PrivateAttr, WithJsonSchema

from filedge_dagster.config.load import load_project, project_from
from filedge_dagster.config.project import Project
from filedge_dagster.config.schema import project_schema
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.plugin.definitions import ProjectSpecs
from filedge_dagster.plugin.translator import AssetData

_STARTER = {"pipelines": {"files": {"dir": "landing", "source_manifest": "optional"}}}


class _Scaffolder(dg.Scaffolder[Any]):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        has_file = request.project_root and (request.project_root / "filedge.yaml").exists()
        dg.scaffold_component(request, {"project": "filedge.yaml"} if has_file else _STARTER)


_SCHEMA = project_schema()


def _inlined(schema: Any) -> Any:
    """Returns a schema with its references resolved, since they would break inside Dagster's own."""
    if isinstance(schema, list):
        return [_inlined(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    target = _SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}
    return {key: _inlined(value) for key, value in (target | schema).items() if key != "$ref"}


def _checked(key: str) -> dg.Resolver:
    """Returns a resolver that gives `dg check yaml` the schema of one section of the project file."""
    shape = Annotated[Any, WithJsonSchema(_inlined(_SCHEMA["properties"][key]))]
    return dg.Resolver(lambda context, value: context.resolve_value(value), model_field_type=shape)


@dg.scaffold_with(_Scaffolder)
class FiledgeComponent(dg.Component, dg.Model, dg.Resolvable):
    """Checks landed files against their manifests, loads each exactly once, and draws their lineage.

    Give `project`, the path of a `filedge.yaml`, or else that file's keys. Paths start at the root of the
    `dg` project. To change specs, subclass this and override `get_asset_spec`.
    """

    project: str | None = Field(default=None, description="The path of a filedge.yaml.")
    audit_db_url: str | None = None
    connector: Annotated[dict[str, Any] | None, _checked("connector")] = None
    pipelines: Annotated[dict[str, dict[str, Any]] | None, _checked("pipelines")] = None
    rivet: Annotated[dict[str, dict[str, Any]] | None, _checked("rivet")] = None
    precept: Annotated[dict[str, dict[str, Any]] | None, _checked("precept")] = None
    moose: Annotated[dict[str, dict[str, Any]] | None, _checked("moose")] = None
    corpora: Annotated[dict[str, dict[str, Any]] | None, _checked("corpora")] = None
    links: Annotated[list[dict[str, str]] | None, _checked("links")] = None
    alerts: Annotated[list[dict[str, Any]] | None, _checked("alerts")] = None
    limits: Annotated[dict[str, int] | None, _checked("limits")] = None
    webserver_url: str | None = None
    _specs: ProjectSpecs | None = PrivateAttr(default=None)

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """Returns the spec of one asset, as `FiledgeTranslator.get_asset_spec` does."""
        return data.spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        root = context.project_root
        specs = self._project_specs(root)
        # Dagster refuses two different specs with one key, so the first instance declares a shared source.
        # A context from `ComponentTree.for_test` has no defs folder in which to look for instances.
        may_share = specs.sources and context.defs_module_path != root
        instances = context.component_tree.get_all_components(FiledgeComponent) if may_share else []
        earlier = takewhile(lambda other: other is not self, instances)
        return specs.definitions({key for other in earlier for key in other._project_specs(root).sources})

    def _project_specs(self, root: Path) -> ProjectSpecs:
        if self._specs is None:
            keys = self.model_dump(include=set(Project.model_fields), exclude_none=True)
            if self.project and keys:
                raise ConfigError("invalid_config", f"defs.yaml: give project, or {min(keys)}, but not both")
            path = self.project and root / self.project
            project = load_project(path) if path else project_from(keys, root, "defs.yaml")
            self._specs = ProjectSpecs(project, self.get_asset_spec)
        return self._specs
