"""The assets of Precept, Moose and corpus entries. One step verifies the manifests and reports on them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from filedge_dagster.audit.activity import Activity
from filedge_dagster.audit.state import ShownFolder, StateRecord
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.assets import EntryGraph
from filedge_dagster.lineage.graph import store_arriving_tags
from filedge_dagster.manifests.documents import digest_key
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.manifest_report import ManifestReport, Plan, Specs, check_specs
from filedge_dagster.plugin.run_reports import run_failure
from filedge_dagster.plugin.served import ServedGraph, served_graph
from filedge_dagster.plugin.steps import stage


@dataclass(frozen=True)
class UnselectedErrors(StateRecord):
    """Digests of the errors that a run found in assets that it had not selected. Their own next run fails."""

    kind = "unselected_errors"

    digests: list[str] = field(default_factory=list)


def observed_assets(factory: AssetFactory) -> dg.AssetsDefinition:
    served = served_graph(factory.graph, factory.specs)
    specs = served.specs
    checks = [check for own in check_specs(factory.graph.entry, specs).values() for check in own]

    @factory.step("manifests", list(specs.values()), checks)
    def manifests(context: dg.OpExecutionContext) -> Iterator[Any]:
        resource, selected = factory.bound(context), set(context.selected_asset_keys)
        with resource.runner(context.run) as runner:
            report, errors = ManifestReport(runner, specs, context.instance), []
            is_manual = not runner.context.wait_for_manifests
            # The lock is held until the events are stored, so that two runs do not both report a write.
            with stage(runner, "landing", context.log), runner.context.locked():
                store_arriving_tags(runner.context, factory.project_graph)
                report.read()
                # Unless a manual run materializes, Dagster skips the assets below.
                plan = report.plan(selected, repeat_current=is_manual)
                yield from report.source_events(plan, factory.specs)
                errors = _new_errors(runner, report, plan)
                if errors and not _spare_sound_assets(context, report, specs, plan, is_manual):
                    context.log.error(run_failure(list(map(str, errors))).description)
                    errors = []
                yield from report.events(plan, as_outputs=True)
                yield from report.node_observations(factory.specs)
                _mark_shown(factory, runner, report, served, is_whole=len(plan) == len(specs))
            wanted = set(context.selected_asset_check_keys)
            for result in report.check_results(runner.context):
                if (result.asset_key, result.check_name) in wanted:
                    yield result
            if problems := list(filter(None, [runner.context.result.error, *errors])):
                raise run_failure(list(map(str, problems)))
            resource.send_alerts(runner)

    return manifests


def _new_errors(runner: Runner, report: ManifestReport, selected: Collection[Any]) -> list[Finding]:
    """Returns the errors of the selected assets that no run of those assets has met yet."""

    def digest(error: Finding) -> str:
        return digest_key((error.code, error.path))

    standing = errors_in(report.findings())
    with runner.context.writing() as session:
        new = {*session.state.get(UnselectedErrors).digests, *map(digest, runner.context.result.findings)}
        errors = [error for error in standing if digest(error) in new]
        others = sorted({digest(error) for error in errors if report.owner(error) not in selected})
        session.state.update(UnselectedErrors, digests=others)
    return [error for error in errors if report.owner(error) in selected]


def _spare_sound_assets(
    context: dg.OpExecutionContext, report: ManifestReport, specs: Specs, plan: Plan, is_manual: bool
) -> bool:
    """Prepares the plan for a failed run, and returns whether the run can fail without harm to a sound asset.

    Dagster skips all that is below a failed step, and shows as failed each asset that a failed run did not
    materialize. So a manual run, whose exit code matters, materializes the idle ones again.
    """
    broken = report.broken()
    sound = {id_: last for id_ in plan if id_ not in broken and (last := report.last_materialization(id_))}
    layer, own = context.job_def.asset_layer, {spec.key for spec in specs.values()}
    later = set(layer.executable_asset_keys) - own
    if any(
        not later.isdisjoint(layer.asset_graph.get(specs[id_].key).child_keys)
        for id_ in sound
        if id_[0] != "manifest"
    ):
        return False
    idle = [id_ for id_ in sound if all(event.failure for event in plan[id_])]
    if not is_manual and any(id_[0] != "manifest" for id_ in idle):
        return False
    for id_ in idle:
        plan[id_].append(sound[id_])
    return True


def _mark_shown(
    factory: AssetFactory, runner: Runner, report: ManifestReport, served: ServedGraph, *, is_whole: bool
) -> None:
    """Tells the sensor what the graph lacks and, after a run of all assets, that all is shown."""
    format, graph = report.format, EntryGraph(runner.context.name, runner.context.entry)
    factory.format.draw(graph, [], format.reading)
    shown: dict[str, Any] = {"wanted_ids": sorted(graph.fingerprint), "drawn_ids": served.fingerprint}
    if is_whole:
        shown |= {"digest": format.digest, "waiting_until": format.waiting_until}
    elif format.waiting_until:
        shown["waiting_until"] = format.waiting_until
    with runner.context.writing() as session:
        session.state.update(ShownFolder, **shown)
        if is_whole:
            session.state.put(Activity(session.connection, runner.context.name).position())
