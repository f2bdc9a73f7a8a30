"""The Component, for projects that `dg` manages."""

from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from pydantic import Field, WithJsonSchema

from filedge_dagster.config.load import load_project, project_from
from filedge_dagster.config.project import Project
from filedge_dagster.config.schema import project_schema
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.plugin.definitions import build_definitions
from filedge_dagster.plugin.translator import AssetData, FiledgeTranslator

_STARTER = {"pipelines": {"files": {"dir": "landing", "source_manifest": "optional"}}}


class _Scaffolder(dg.Scaffolder[Any]):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        has_file = request.project_root and (request.project_root / "filedge.yaml").exists()
        dg.scaffold_component(request, {"project": "filedge.yaml"} if has_file else _STARTER)


_SCHEMA = project_schema()
_DECLARERS: dict[tuple[Path, dg.AssetKey], str] = {}
"""Instances may share a source, which Dagster lets only one of them declare."""


def _inlined(schema: Any) -> Any:
    """Without references, which would not survive inside Dagster's own schema."""
    if isinstance(schema, list):
        return [_inlined(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    target = _SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}
    return {key: _inlined(value) for key, value in (target | schema).items() if key != "$ref"}


def _checked(key: str) -> dg.Resolver:
    """Lets `dg check yaml` see inside a section. The project's own models validate it when it loads."""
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

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """As `FiledgeTranslator.get_asset_spec`."""
        return data.spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        root, origin = Path(context.project_root), str(context.path)
        keys = self.model_dump(include=set(Project.model_fields), exclude_none=True)
        if self.project and keys:
            raise ConfigError("invalid_config", f"{origin}: give project, or {min(keys)}, but not both")
        project = load_project(root / self.project) if self.project else project_from(keys, root, origin)
        translator = _Delegating(self)
        definitions = build_definitions(project, translator=translator)
        theirs = {key for key in translator.sources if _DECLARERS.setdefault((root, key), origin) != origin}
        assets = [
            a for a in definitions.assets or () if not (isinstance(a, dg.AssetSpec) and a.key in theirs)
        ]
        return dg.Definitions(
            assets,
            definitions.schedules,
            definitions.sensors,
            definitions.jobs,
            definitions.resources,
            asset_checks=definitions.asset_checks,
        )


class _Delegating(FiledgeTranslator):
    def __init__(self, component: FiledgeComponent) -> None:
        self._component = component
        self.sources: set[dg.AssetKey] = set()

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        spec = self._component.get_asset_spec(data)
        if data.role == "source":
            self.sources.add(spec.key)
        return spec
