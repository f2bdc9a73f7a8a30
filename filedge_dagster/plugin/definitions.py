"""Turns a project into Dagster definitions."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import dagster as dg

from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.config.load import load_project
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.memory import without_collections
from filedge_dagster.lineage.assets import EXTERNAL_ROLES
from filedge_dagster.plugin.alert_sensor import alert_sensor, project_label
from filedge_dagster.plugin.exports import exports_asset
from filedge_dagster.plugin.exports_sensor import ExportsTick, Steps
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.io_manager import audit_io_manager
from filedge_dagster.plugin.landed import landed_asset
from filedge_dagster.plugin.links import links_checks
from filedge_dagster.plugin.observed import observed_assets
from filedge_dagster.plugin.repair import repair_job
from filedge_dagster.plugin.resources import resource_for
from filedge_dagster.plugin.sensors import SensorTick, entry_sensor
from filedge_dagster.plugin.sources import source_checks
from filedge_dagster.plugin.tables import last_run_check, reconciled_check, table_asset
from filedge_dagster.plugin.translator import FiledgeTranslator, ProjectSpecs


def load_definitions(
    path: str | os.PathLike[str],
    *,
    translator: FiledgeTranslator | None = None,
    hooks: Collection[dg.HookDefinition] = (),
    executor: dg.ExecutorDefinition | None = None,
) -> dg.Definitions:
    """Returns the definitions for a `filedge.yaml`, as a whole code location.

    `executor` is also the location's default. Without it, each run uses one process.
    """
    executor = executor or dg.in_process_executor
    definitions = build_definitions(load_project(path), translator=translator, hooks=hooks, executor=executor)
    return dg.Definitions.merge(definitions, dg.Definitions(executor=executor))


def build_definitions(
    project: Project,
    *,
    translator: FiledgeTranslator | None = None,
    hooks: Collection[dg.HookDefinition] = (),
    executor: dg.ExecutorDefinition | None = None,
) -> dg.Definitions:
    """Returns a project's assets, checks, sensors, jobs, schedules and resources, to merge into your own.

    `hooks` and `executor` apply to every job that it makes, and so to sensors' runs. Without `executor`,
    the code location chooses. Relative paths in `project` start at the working directory.
    """
    specs = ProjectSpecs(project.anchored(Path.cwd()), (translator or FiledgeTranslator()).get_asset_spec)
    return project_definitions(specs, project_label(project, Path.cwd()), hooks, executor)


@without_collections()
def project_definitions(
    specs: ProjectSpecs,
    label: str,
    hooks: Collection[dg.HookDefinition] = (),
    executor: dg.ExecutorDefinition | None = None,
    declared_sources: Collection[dg.AssetKey] = (),
) -> dg.Definitions:
    """Builds the definitions, without the sources that other definitions have declared."""
    project = specs.project
    external = {spec.key: spec for id_, spec in specs.by_id.items() if id_[0] in EXTERNAL_ROLES}
    assets = [spec for key, spec in external.items() if key not in declared_sources]
    alerts = [alert_sensor(project, label)] if project.alerts and project.entries else []
    factories = (
        AssetFactory(resource_for(project, n), specs, frozenset(hooks), executor) for n in project.entries
    )
    return dg.Definitions.merge(dg.Definitions(assets, sensors=alerts), *map(_entry_definitions, factories))


@dataclass
class _Steps:
    """An entry's steps, sorted by the job that runs them."""

    assets: list[dg.AssetsDefinition] = field(default_factory=list)
    checks: list[dg.AssetsDefinition] = field(default_factory=list)
    """They run with the assets, in `N_job`."""
    reconciliations: list[dg.AssetsDefinition] = field(default_factory=list)
    """They run in `N_reconcile`."""
    resources: dict[str, Any] = field(default_factory=dict)

    def add_exports(self, factory: AssetFactory) -> Steps:
        """Adds the steps of an entry that has many exports, and returns those that its sensor may select."""
        self.assets.append(exports_asset(factory))
        by_name = {factory.resource.name: [*self.assets, *self.checks]}
        for name in factory.graph.exports:
            assets, checks = len(self.assets), len(self.checks)
            self.add_folder(factory.for_export(name))
            by_name[name] = [*self.assets[assets:], *self.checks[checks:]]
        return by_name

    def add_folder(self, factory: AssetFactory) -> None:
        """Adds the steps that read one landing folder, and load its table if it has one."""
        landed, table = factory.first("landed", "export"), factory.first("table")
        if not landed:
            self.assets.append(observed_assets(factory))
            return
        self.resources[key := f"{factory.name}_audit_io_manager"] = audit_io_manager(factory)
        self.assets.append(landed_asset(factory, key))
        self.checks.append(last_run_check(factory, (table or landed).key))
        self.checks += source_checks(factory)
        if table:
            self.assets.append(table_asset(factory, table, landed.key))
            self.reconciliations.append(reconciled_check(factory, table.key))


def _entry_definitions(factory: AssetFactory) -> dg.Definitions:
    """Returns an entry's steps, with the one job, sensor and schedule that run them all."""
    entry, steps = factory.entry, _Steps(checks=links_checks(factory))
    # Dagster copies the config schema of every resource into every job's snapshot, so this has none.
    steps.resources[factory.resource.key] = dg.ResourceDefinition.hardcoded_resource(factory.resource)
    tick: Callable[..., SensorTick] = SensorTick
    if factory.resource.project.has_exports(factory.resource.name):
        tick = partial(ExportsTick, steps=steps.add_exports(factory))
    else:
        steps.add_folder(factory)
    job = _job(factory, "job", _sensor_selection(factory, steps))
    return dg.Definitions(
        assets=steps.assets,
        asset_checks=[*steps.checks, *steps.reconciliations],
        resources=steps.resources,
        jobs=[job, repair_job(factory, **factory.job_options, op_tags=entry.op_tags, pool=entry.pool)],
        sensors=[entry_sensor(factory, job, tick)],
        schedules=_schedules(factory, steps),
    )


def _sensor_selection(factory: AssetFactory, steps: _Steps) -> dg.AssetSelection | str:
    """Returns what the sensor runs. It has no `deps`: one that fails or is skipped would strand the files."""
    selection = dg.AssetSelection.assets(*steps.assets)
    if steps.reconciliations:
        return selection - dg.AssetSelection.checks(*steps.reconciliations)
    if files := factory.first("landed"):
        # The job includes the user's assets that take the files, unless they need a partition key.
        return f'key:"{"/".join(files.key.path)}"+1 and partitions:"none"'
    return selection


def _schedules(factory: AssetFactory, steps: _Steps) -> list[dg.ScheduleDefinition]:
    if not (steps.reconciliations and (cron := cast(LoadingEntry, factory.entry).reconcile_schedule)):
        return []
    job = _job(factory, "reconcile", dg.AssetSelection.checks(*steps.reconciliations))
    status = dg.DefaultScheduleStatus[factory.sensor_status.name]
    try:
        return [dg.ScheduleDefinition(job=job, cron_schedule=cron, default_status=status)]
    except dg.DagsterInvalidDefinitionError:
        cause = f"reconcile_schedule: {cron!r} is not a cron schedule"
        raise ConfigError("invalid_config", f"{factory.resource.name}: {cause}") from None


def _job(factory: AssetFactory, suffix: str, selection: dg.AssetSelection | str) -> Any:
    return dg.define_asset_job(f"{factory.name}_{suffix}", selection, **factory.job_options)
