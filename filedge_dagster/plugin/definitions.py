"""Turns a project into Dagster definitions."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

import dagster as dg

from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.config.load import load_project
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.memory import without_collections
from filedge_dagster.lineage.graph import LineageGraph
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.io_manager import audit_io_manager
from filedge_dagster.plugin.landed import landed_asset
from filedge_dagster.plugin.observed import observed_assets
from filedge_dagster.plugin.resources import resource_for
from filedge_dagster.plugin.sensors import entry_sensor, failure_sensor
from filedge_dagster.plugin.tables import last_run_check, reconciled_check, table_asset
from filedge_dagster.plugin.translator import FiledgeTranslator, GetSpec, translate


def load_definitions(
    path: str | os.PathLike[str], *, translator: FiledgeTranslator | None = None
) -> dg.Definitions:
    """Returns the definitions for a `filedge.yaml`, as a whole code location. Its runs use one process."""
    definitions = build_definitions(load_project(path), translator=translator)
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))


def build_definitions(project: Project, *, translator: FiledgeTranslator | None = None) -> dg.Definitions:
    """Returns a project's assets, checks, sensors, jobs, schedules and resources, to merge into your own.

    Sets no default executor. Relative paths in `project` start at the working directory.
    """
    get_spec = (translator or FiledgeTranslator()).get_asset_spec
    return ProjectSpecs(project.anchored(Path.cwd()), get_spec).definitions()


class ProjectSpecs:
    """A project's graph, with the spec of each asset in it."""

    def __init__(self, project: Project, get_spec: GetSpec) -> None:
        self._project = project
        with without_collections():
            self._graph = LineageGraph(project)
            self._specs = translate(self._graph, get_spec)
        self.sources = {spec.key: spec for id_, spec in self._specs.items() if id_[0] == "source"}

    def definitions(self, declared_sources: Collection[dg.AssetKey] = ()) -> dg.Definitions:
        """Builds the definitions, without the sources that other definitions have declared."""
        project, graph, specs = self._project, self._graph, self._specs
        external = [spec for id_, spec in specs.items() if id_[0] == "node"]
        external += [spec for key, spec in self.sources.items() if key not in declared_sources]
        alerts = [failure_sensor(project)] if project.alerts and project.entries else []
        entries = [_entry(AssetFactory(resource_for(project, n), graph, specs)) for n in project.entries]
        return dg.Definitions.merge(dg.Definitions(external, sensors=alerts), *entries)


def _entry(factory: AssetFactory) -> dg.Definitions:
    resources: dict[str, Any] = {factory.resource.key: factory.resource}
    landed, table = factory.first("landed", "export"), factory.first("table")
    checks, schedules = [], []
    if landed:
        resources[key := f"{factory.name}_audit_io_manager"] = audit_io_manager(factory)
        assets = [landed_asset(factory, key), *([table_asset(factory, table, landed.key)] if table else [])]
        checks.append(last_run_check(factory, (table or landed).key))
    else:
        assets = [observed_assets(factory)]
    selection: dg.AssetSelection | str = dg.AssetSelection.assets(*assets)
    if table:
        checks.append(reconciled_check(factory, table.key))
        reconciliation = dg.AssetSelection.checks(checks[-1])
        selection = dg.AssetSelection.assets(*assets) - reconciliation
        if cron := cast(LoadingEntry, factory.resource.entry).reconcile_schedule:
            schedules.append(_schedule(factory, reconciliation, cron))
    elif files := factory.first("landed"):
        # The job includes the user's assets that take the files, unless they need a partition key.
        selection = f'key:"{"/".join(files.key.path)}"+1 and partitions:"none"'
    job = _job(f"{factory.name}_job", selection)
    sensors = [entry_sensor(factory, job)]
    return dg.Definitions(assets, schedules, sensors, [job], resources, asset_checks=checks)


def _schedule(factory: AssetFactory, checks: dg.AssetSelection, cron: str) -> dg.ScheduleDefinition:
    job, status = _job(f"{factory.name}_reconcile", checks), dg.DefaultScheduleStatus.RUNNING
    try:
        return dg.ScheduleDefinition(job=job, cron_schedule=cron, default_status=status)
    except dg.DagsterInvalidDefinitionError:
        cause = f"reconcile_schedule: {cron!r} is not a cron schedule"
        raise ConfigError("invalid_config", f"{factory.resource.name}: {cause}") from None


def _job(name: str, selection: dg.AssetSelection | str) -> Any:
    return dg.define_asset_job(name, selection, executor_def=dg.in_process_executor)
