"""A project as Dagster definitions."""

import os
from pathlib import Path
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import LoadingEntry, Pipeline
from filedge_dagster.config.load import load_project
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.memory import without_collections
from filedge_dagster.lineage.joined import Atlas
from filedge_dagster.plugin.blueprint import Blueprint
from filedge_dagster.plugin.export import export_asset
from filedge_dagster.plugin.io_manager import audit_io_manager
from filedge_dagster.plugin.landed import io_manager_key, landed_asset
from filedge_dagster.plugin.observed import observed_assets
from filedge_dagster.plugin.resources import resource_for
from filedge_dagster.plugin.sensors import entry_sensor, failure_sensor
from filedge_dagster.plugin.tables import last_run_check, reconciled_check, table_asset
from filedge_dagster.plugin.translator import FiledgeTranslator, translate

_SOURCES: dict[dg.AssetKey, dg.AssetSpec] = {}


def load_definitions(
    path: str | os.PathLike[str], *, translator: FiledgeTranslator | None = None
) -> dg.Definitions:
    """The definitions for a `filedge.yaml`, as a whole code location. Its runs use one process."""
    definitions = build_definitions(load_project(path), translator=translator)
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))


def build_definitions(project: Project, *, translator: FiledgeTranslator | None = None) -> dg.Definitions:
    """A project's assets, checks, sensors, jobs, schedules and resources, to merge into your own.

    Sets no default executor. Relative paths in `project` start at the working directory.
    """
    project = project.anchored(Path.cwd())
    with without_collections():
        atlas = Atlas(project)
        specs = translate(atlas, translator or FiledgeTranslator())
    external = [spec for id_, spec in specs.items() if id_[0] == "node"]
    external += [_shared(spec) for id_, spec in specs.items() if id_[0] == "source"]
    alerts = [failure_sensor(project)] if project.alerts and project.entries else []
    entries = [_entry(Blueprint(resource_for(project, name), atlas, specs)) for name in project.entries]
    return dg.Definitions.merge(dg.Definitions(assets=external), dg.Definitions(sensors=alerts), *entries)


def _shared(source: dg.AssetSpec) -> dg.AssetSpec:
    """Two projects may have one source. Dagster takes a key twice only if it is given the same object."""
    if _SOURCES.get(source.key) != source:
        _SOURCES[source.key] = source
    return _SOURCES[source.key]


def _entry(blueprint: Blueprint) -> dg.Definitions:
    resource, entry = blueprint.resource, blueprint.resource.entry
    resources: dict[str, Any] = {resource.key: resource}
    first, table = blueprint.only("landed") or blueprint.only("export"), blueprint.only("table")
    checks, schedules = [], []
    if first is None:
        assets = [observed_assets(blueprint)]
    elif isinstance(entry, Pipeline):
        assets = [landed_asset(blueprint, entry, first)]
        resources[io_manager_key(blueprint)] = audit_io_manager(resource)
    else:
        assets = [export_asset(blueprint, first)]
    if first:
        assets += [table_asset(blueprint, table, first.key)] if table else []
        checks.append(last_run_check(blueprint, (table or first).key, [first.key, (table or first).key]))
    selection: dg.AssetSelection = dg.AssetSelection.assets(*assets)
    if table and isinstance(entry, LoadingEntry):
        checks.append(reconciled_check(blueprint, table.key))
        reconciliation = dg.AssetSelection.checks(checks[-1])
        selection -= reconciliation
        if entry.reconcile_schedule:
            schedules.append(_schedule(blueprint, reconciliation, entry.reconcile_schedule))
    elif isinstance(entry, Pipeline):
        selection = selection.downstream(depth=1)  # The user's own assets, which take the files.
    job = _job(f"{blueprint.name}_job", selection)
    sensors = [entry_sensor(blueprint, job)]
    return dg.Definitions(assets, schedules, sensors, [job], resources, asset_checks=checks)


def _schedule(blueprint: Blueprint, checks: dg.AssetSelection, cron: str) -> dg.ScheduleDefinition:
    job = _job(f"{blueprint.name}_reconcile", checks)
    try:
        return dg.ScheduleDefinition(
            job=job, cron_schedule=cron, default_status=dg.DefaultScheduleStatus.RUNNING
        )
    except dg.DagsterInvalidDefinitionError:
        cause = f"reconcile_schedule: {cron!r} is not a cron schedule"
        raise ConfigError("invalid_config", f"{blueprint.resource.name}: {cause}") from None


def _job(name: str, selection: dg.AssetSelection) -> Any:
    return dg.define_asset_job(name, selection, executor_def=dg.in_process_executor)
