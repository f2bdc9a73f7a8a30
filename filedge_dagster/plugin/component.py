"""The Component, for projects that `dg` manages."""

from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from filedge_dagster.config.load import load_project, project_from
from filedge_dagster.config.project import Project
from filedge_dagster.errors import ConfigError
from filedge_dagster.plugin.definitions import build_definitions
from filedge_dagster.plugin.translator import AssetData, FiledgeTranslator

_STARTER = {"pipelines": {"files": {"dir": "landing", "source_manifest": "optional"}}}


class _Scaffolder(dg.Scaffolder[Any]):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        has_file = request.project_root and (request.project_root / "filedge.yaml").exists()
        dg.scaffold_component(request, {"project": "filedge.yaml"} if has_file else _STARTER)


def _section(what: str) -> Any:
    return Field(default=None, description=f"{what}, as in filedge.yaml.")


@dg.scaffold_with(_Scaffolder)
class FiledgeComponent(dg.Component, dg.Model, dg.Resolvable):
    """Checks landed files against their manifests, loads each exactly once, and draws their lineage.

    Give `project`, the path of a `filedge.yaml`, or else that file's keys. Paths start at the root of the
    `dg` project. To change specs, subclass this and override `get_asset_spec`.
    """

    project: str | None = Field(default=None, description="The path of a filedge.yaml.")
    audit_db_url: str | None = _section("The audit database")
    connector: dict[str, Any] | None = _section("The default destination")
    pipelines: dict[str, dict[str, Any]] | None = _section("Pipelines by name")
    rivet: dict[str, dict[str, Any]] | None = _section("Rivet exports by name")
    precept: dict[str, dict[str, Any]] | None = _section("Precept folders by name")
    moose: dict[str, dict[str, Any]] | None = _section("Moose projects by name")
    corpora: dict[str, dict[str, Any]] | None = _section("Corpus folders by name")
    links: list[dict[str, str]] | None = _section("Edges between assets")
    alerts: list[dict[str, Any]] | None = _section("Who is told")
    limits: dict[str, int] | None = _section("Bounds on input")
    webserver_url: str | None = _section("Dagster's webserver")

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """As `FiledgeTranslator.get_asset_spec`."""
        return data.spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        root, origin = Path(context.project_root), str(context.path)
        keys = self.model_dump(include=set(Project.model_fields), exclude_none=True)
        if self.project and keys:
            raise ConfigError("invalid_config", f"{origin}: give project, or {min(keys)}, but not both")
        project = load_project(root / self.project) if self.project else project_from(keys, root, origin)
        return build_definitions(project, translator=_Delegating(self))


class _Delegating(FiledgeTranslator):
    def __init__(self, component: FiledgeComponent) -> None:
        self._component = component

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        return self._component.get_asset_spec(data)
