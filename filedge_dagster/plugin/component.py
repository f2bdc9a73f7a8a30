"""The Component, for projects that `dg` manages."""

import os
import re
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from dagster.components.utils.translation import TranslationFn, TranslationFnResolver
from pydantic import Field, PrivateAttr, WithJsonSchema

from filedge_dagster.config.load import load_project, project_from
from filedge_dagster.config.project import Project
from filedge_dagster.config.schema import project_schema
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.plugin.alert_sensor import project_label
from filedge_dagster.plugin.definitions import project_definitions
from filedge_dagster.plugin.translator import AssetData, ProjectSpecs


class _Scaffolder(dg.Scaffolder[Any]):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        """Points to the project's `filedge.yaml` if no other instance does, or else starts one pipeline."""
        root, name = request.project_root, re.sub(r"\W", "_", request.target_path.name)
        others = (file.read_text() for file in request.target_path.parent.rglob("defs.yaml"))
        if root and (root / "filedge.yaml").exists() and not any("filedge.yaml" in text for text in others):
            dg.scaffold_component(request, {"project": "filedge.yaml"})
            return
        name = f"{name}_files" if name == "source" else name
        if root:
            (root / "landing" / name).mkdir(parents=True, exist_ok=True)
        dg.scaffold_component(request, {"pipelines": {name: {"dir": f"landing/{name}"}}})


_SCHEMA = project_schema()
_TRANSLATION = TranslationFnResolver[AssetData](
    lambda data: {"data": data, "role": data.role, "entry": data.entry}
)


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
    `dg` project. `translation` changes specs. To go further, write a subclass that overrides
    `get_asset_spec`, `get_hooks` or `get_executor`.
    """

    project: str | None = Field(default=None, description="The path of a filedge.yaml.")
    audit_db_url: str | None = None
    connector: Annotated[dict[str, Any] | None, _checked("connector")] = None
    pipelines: Annotated[dict[str, dict[str, Any]] | None, _checked("pipelines")] = None
    rivet: Annotated[dict[str, dict[str, Any]] | None, _checked("rivet")] = None
    precept: Annotated[dict[str, dict[str, Any]] | None, _checked("precept")] = None
    moose: Annotated[dict[str, dict[str, Any]] | None, _checked("moose")] = None
    corpora: Annotated[dict[str, dict[str, Any]] | None, _checked("corpora")] = None
    links: Annotated[list[dict[str, Any]] | None, _checked("links")] = None
    alerts: Annotated[list[dict[str, Any]] | None, _checked("alerts")] = None
    limits: Annotated[dict[str, int] | None, _checked("limits")] = None
    webserver_url: str | None = None
    defaults: Annotated[dict[str, Any] | None, _checked("defaults")] = None
    include: Annotated[list[str] | str | None, _checked("include")] = None
    sensor_status: Annotated[str | None, _checked("sensor_status")] = None
    alert_sensor_name: str | None = None
    translation: Annotated[TranslationFn[AssetData], _TRANSLATION] | None = None
    _specs: ProjectSpecs | None = PrivateAttr(default=None)

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """Returns the spec of one asset, as `FiledgeTranslator.get_asset_spec` does."""
        return self.translation(data.spec, data) if self.translation else data.spec

    def get_hooks(self) -> Collection[dg.HookDefinition]:
        """Returns the hooks for every job."""
        return ()

    def get_executor(self) -> dg.ExecutorDefinition | None:
        """Returns the executor for every job. None leaves the choice to the code location."""
        return None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        root = context.project_root
        specs = self._build_specs(root, context.path / "defs.yaml")
        # Dagster refuses two different specs with one key, so the first instance declares a shared source.
        # A context from `ComponentTree.for_test` has no defs folder in which to look for instances.
        may_share = specs.sources and context.defs_module_path != root
        instances = context.component_tree.get_all_components(FiledgeComponent) if may_share else []
        earlier = takewhile(lambda other: other is not self, instances)
        declared = {key for other in earlier for key in (other._specs or other._build_specs(root)).sources}
        if self.project:
            label = project_label(specs.project, root)
        else:
            folder = os.path.relpath(context.path, context.defs_module_path)
            label = f"{folder}/{context.component_path.instance_key or ''}"
        return project_definitions(specs, label, self.get_hooks(), self.get_executor(), declared)

    def _build_specs(self, root: Path, file: Path | str = "defs.yaml") -> ProjectSpecs:
        keys = self.model_dump(include={*Project.model_fields, "include"}, exclude_none=True)
        if self.project and keys:
            raise ConfigError("invalid_config", f"{file}: give project, or {min(keys)}, but not both")
        project = load_project(root / self.project) if self.project else project_from(keys, root, file)
        self._specs = ProjectSpecs(project, self.get_asset_spec)
        return self._specs
