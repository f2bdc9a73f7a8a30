"""The table of a pipeline or a Rivet export, and the checks that run in steps of their own."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.audit.activity import Activity
from filedge_dagster.audit.records import Topic
from filedge_dagster.audit.state import DagsterRunReport, ShownAudit
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.describe import standing_findings, unjudged_files
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.calendar import arrivals_after_load, period_events
from filedge_dagster.plugin.checks import (
    check_result,
    check_spec,
    current_findings,
    selected_results,
)
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.io_manager import AuditRecords
from filedge_dagster.plugin.run_reports import (
    is_registered,
    last_run_result,
    latest_report,
    read_reports,
    run_failure,
)
from filedge_dagster.plugin.steps import check_step, conclude, stage
from filedge_dagster.plugin.updates import PageUpdate
from filedge_dagster.plugin.versions import latest_version

OTHER_CHECKS = ("arrivals", "reconciled")
"""The checks that show findings which would otherwise be the table's."""


def table_findings(runner: Runner, *, has_loaded: bool) -> list[Finding]:
    """Returns what the checks in the table's step show."""
    run = runner.context
    return current_findings(
        runner, lambda: standing_findings(run) + ([] if has_loaded else unjudged_files(run))
    )


def table_asset(factory: AssetFactory, spec: dg.AssetSpec, upstream: dg.AssetKey) -> dg.AssetsDefinition:
    checks = [check_spec(name, spec.key) for name in factory.format.table_checks]

    @factory.step("table", [spec], checks, {upstream: "records"})
    def table(context: dg.OpExecutionContext, records: AuditRecords) -> Iterator[Any]:
        with factory.bound(context).runner(context.run) as runner:
            is_selected, has_output = spec.key in context.selected_asset_keys, False
            if is_selected:
                with stage(runner, "landing", context.log), runner.context.locked():
                    _load(context, runner, records)
                    update = PageUpdate(factory, runner.context)
                    yield from update.events(spec.key)
                    if has_output := _is_news(runner, update):
                        yield dg.MaterializeResult(
                            asset_key=spec.key,
                            metadata=update.table_metadata(upstream),
                            data_version=None
                            if update.has_table_changed
                            else latest_version(context.instance, spec.key),
                        )
                    yield from period_events(factory, runner.context)
                    yield from arrivals_after_load(factory, runner)
                    if not runner.context.result.error:
                        update.mark_shown()
            findings = table_findings(runner, has_loaded=is_selected)
            yield from selected_results(context, checks, findings, OTHER_CHECKS, runner.context)
            yield from conclude(context, factory, runner, has_output=has_output)

    return table


def _load(context: dg.OpExecutionContext, runner: Runner, records: AuditRecords) -> None:
    if records.read_cache:
        runner.format.use_read_cache(records.read_cache)
    if not is_registered(runner.context):  # Only the table was selected. Sidecars are still checked.
        runner.register(runner.discover())
    with stage(runner, "destination", context.log):
        runner.load(describe_table=True)


def _is_news(runner: Runner, update: PageUpdate) -> bool:
    """Whether to materialize the table.

    Manual runs do so even with no new files. Otherwise Dagster would skip the assets that depend on it.
    """
    result, is_manual = runner.context.result, not runner.context.wait_for_manifests
    exists = result.table and result.table.columns
    return bool(
        result.committed or (exists and (update.has_table_changed or (is_manual and not result.problems)))
    )


def last_run_check(factory: AssetFactory, key: dg.AssetKey) -> dg.AssetsDefinition:
    """Returns the check that fails a run. It has a step of its own, which no asset waits for."""

    @check_step(factory, "last_run", [check_spec("last_run", key)])
    def last_run(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with factory.bound(context).runner() as runner:
            try:
                reports = read_reports(runner.context)
            except FiledgeError as error:
                reports = {context.run_id: DagsterRunReport(problems=[str(error)])}
        own = reports.get(context.run_id)
        run_id, report = (context.run_id, own) if own else latest_report(context.instance, key, reports)
        yield last_run_result(key, run_id, report)
        if own and own.problems:
            raise run_failure(own.problems, own.problem_count)

    return last_run


def reconciled_check(factory: AssetFactory, key: dg.AssetKey) -> dg.AssetsDefinition:
    @check_step(factory, "reconciled", [check_spec("reconciled", key)])
    def reconciled(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        resource = factory.bound(context)
        with resource.runner() as runner:
            if findings := current_findings(runner, lambda: _reconcile(runner)):
                resource.send_alerts(runner)
            yield check_result(key, "reconciled", findings, runner.context)

    return reconciled


def _reconcile(runner: Runner) -> list[Finding]:
    from filedge_dagster.operations.reconcile import reconcile

    reconcile(runner)
    with runner.context.writing() as session:
        position = Activity(session.connection, runner.context.name).position()
        session.state.update(ShownAudit, differences=position.differences)
        return session.findings.standing(Topic.RECONCILIATION)
