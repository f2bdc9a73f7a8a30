"""The table of a pipeline or a Rivet export, and the checks that run in steps of their own."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.audit.records import Topic
from filedge_dagster.audit.state import DagsterRunReport
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.assets import MetadataColumns
from filedge_dagster.lineage.describe import file_rows
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import (
    DESCRIPTIONS,
    check_result,
    check_spec,
    current_findings,
    selected_results,
)
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.io_manager import AuditRecords
from filedge_dagster.plugin.metadata import markdown_text, to_metadata
from filedge_dagster.plugin.run_reports import is_registered, problem_metadata, read_reports, run_failure
from filedge_dagster.plugin.steps import conclude, refusal_events, stage


def table_asset(factory: AssetFactory, spec: dg.AssetSpec, upstream: dg.AssetKey) -> dg.AssetsDefinition:
    checks = [check_spec(name, spec.key) for name in factory.format.table_checks]

    @factory.step("table", [spec], checks, {upstream: "records"})
    def table(context: dg.OpExecutionContext, records: AuditRecords) -> Iterator[Any]:
        with factory.bound(context).runner(context.run) as runner:
            result, has_output = runner.context.result, False
            if spec.key in context.selected_asset_keys:
                _load(context, runner, records)
                # Manual runs materialize the table even with no new files. Otherwise Dagster would skip
                # the assets that depend on it.
                is_manual = not runner.context.wait_for_manifests
                exists = result.table and result.table.columns
                if has_output := bool(result.committed or (is_manual and exists and not result.problems)):
                    yield from refusal_events(spec.key, runner)
                    yield dg.MaterializeResult(asset_key=spec.key, metadata=_metadata(result))
            elsewhere = ["reconciled", *factory.format.checks]
            yield from selected_results(context, checks, current_findings(runner), elsewhere)
            conclude(context, factory, runner, has_output=has_output)

    return table


def _load(context: dg.OpExecutionContext, runner: Runner, records: AuditRecords) -> None:
    if records.read_cache:
        runner.format.use_read_cache(records.read_cache)
    with stage(runner, "landing", context.log):
        if not is_registered(runner.context):  # Only the table was selected. Sidecars are still checked.
            with runner.context.locked():
                runner.register(runner.discover())
        with stage(runner, "destination", context.log), runner.context.locked():
            runner.load(describe_table=True)


def _metadata(result: RunResult) -> dict[str, Any]:
    table = result.table
    return to_metadata(
        {
            "dagster/row_count": table and table.rows,
            "dagster/table_name": table and table.name,
            "dagster/column_schema": table and MetadataColumns(table.columns or ()),
            "outcome": result.headline(),
            "files_loaded": result.committed,
            "rows_loaded": result.rows_committed,
            "files_failed": result.failed,
            "files": file_rows(result.files),
            "failures": problem_metadata(result.problems),
        }
    )


def last_run_check(factory: AssetFactory, key: dg.AssetKey) -> dg.AssetsDefinition:
    """Returns the check that fails a run. It has a step of its own, which no asset waits for."""
    name, specs = f"{factory.name}_last_run", [check_spec("last_run", key)]

    @dg.multi_asset_check(name=name, specs=specs, required_resource_keys={factory.resource.key})
    def last_run(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with factory.bound(context).runner() as runner:
            try:
                reports = read_reports(runner.context)
            except FiledgeError as error:
                reports = {context.run_id: DagsterRunReport(problems=[str(error)])}
        report = reports.get(context.run_id) or next(iter(reports.values()), DagsterRunReport())
        description = markdown_text(report.problems[0]) if report.problems else None
        yield dg.AssetCheckResult(passed=not report.problems, description=description)
        if report.problems and context.run_id in reports:
            raise run_failure(report.problems, report.problem_count)

    return last_run.with_hooks({factory.alert_hook()})


def reconciled_check(factory: AssetFactory, key: dg.AssetKey) -> dg.AssetsDefinition:
    name, resources = "reconciled", {factory.resource.key}

    @dg.asset_check(asset=key, name=name, description=DESCRIPTIONS[name], required_resource_keys=resources)
    def reconciled(context: dg.OpExecutionContext) -> dg.AssetCheckResult:
        resource = factory.bound(context)
        with resource.runner() as runner:
            if findings := current_findings(runner, lambda: _reconcile(runner)):
                resource.send_alerts(runner)
        return check_result(key, name, findings)

    return reconciled


def _reconcile(runner: Runner) -> list[Finding]:
    from filedge_dagster.operations.repair import Repairs

    Repairs(runner).reconcile()
    with runner.context.reading() as session:
        return session.findings.standing(Topic.RECONCILIATION)
