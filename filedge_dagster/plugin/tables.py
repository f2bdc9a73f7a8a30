"""The table of a pipeline or a Rivet export, and the checks that run in steps of their own."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.audit.records import Topic
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.blueprint import Blueprint
from filedge_dagster.plugin.checks import DESCRIPTIONS, check_result, check_spec, selected_results, standing
from filedge_dagster.plugin.metadata import column_schema, files_table, markdown_text, values
from filedge_dagster.plugin.steps import (
    FAILURES,
    alert_hook,
    conclude,
    failure,
    failures_in_run,
    materializations,
    send_alerts,
    stage,
    summary,
)

FILE_EVENTS = 10
"""Dagster takes about 10 ms for an event, so only this many files of a run get one of their own."""


def table_asset(blueprint: Blueprint, spec: dg.AssetSpec, upstream: dg.AssetKey) -> dg.AssetsDefinition:
    of_files = isinstance(blueprint.resource.entry, Pipeline)
    checks = [
        check_spec(name, spec.key) for name in (["deliveries", "ranges"] if of_files else ["deliveries"])
    ]

    def fill(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with blueprint.bound(context).runner(context.run) as runner:
            result, materialized = runner.context.result, False
            if spec.key in context.selected_asset_keys:
                _load(
                    context, runner, blueprint.in_run(context, "landed" if of_files else "export", upstream)
                )
                # A run by hand materializes anyway: one skipped parent would skip every join downstream.
                quiet = not result.committed and (runner.context.wait_for_manifests or result.problems)
                facts = result.table
                if materialized := bool(result.committed or (facts and facts.columns and not quiet)):
                    yield from _file_events(spec.key, runner)
                    yield dg.MaterializeResult(asset_key=spec.key, metadata=_metadata(runner))
            yield from selected_results(
                context, checks, standing(runner.context), elsewhere=["reconciled", *["arrivals"] * of_files]
            )
            conclude(context, blueprint, result, materialized=materialized)

    if not of_files:
        return blueprint.step("table", [spec], checks)(fill)

    @blueprint.step("table", [spec], checks, ins={"pending": dg.AssetIn(upstream)})
    def table(context: dg.AssetExecutionContext, pending: Any) -> Iterator[Any]:
        # The runner asks the audit again once it holds the lock, since another run may have got there first.
        yield from fill(context)

    return table


def _load(context: dg.AssetExecutionContext, runner: Runner, examined: bool) -> None:
    if not examined:
        # Sidecars are checked on every attempt, also when only the table is asked for.
        with stage(runner, "landing", context.log), runner.context.locked():
            runner.register(runner.discover())
    if not runner.context.result.error:
        with stage(runner, "destination", context.log), runner.context.locked():
            runner.load(describe_table=True)


def _file_events(key: dg.AssetKey, runner: Runner) -> Iterator[dg.AssetObservation]:
    for file in runner.context.result.failures[:FILE_EVENTS]:
        facts = {
            "file": file.path,
            "error": file.detail,
            "source": file.provenance.source,
            "hash": file.content_hash,
        }
        yield dg.AssetObservation(key, markdown_text(f"{file.path} was refused."), values(facts))


def _metadata(runner: Runner) -> dict[str, Any]:
    result, facts = runner.context.result, runner.context.result.table
    return values(
        {
            "dagster/row_count": facts and facts.rows,
            "dagster/table_name": facts and facts.name,
            "dagster/column_schema": facts and column_schema(facts.columns),
            "outcome": result.headline(),
            "files_loaded": result.committed,
            "rows_loaded": result.rows_committed,
            "files_failed": result.failed,
            "files": files_table(result.files),
            FAILURES: summary(result.problems),
        }
    )


def last_run_check(blueprint: Blueprint, key: dg.AssetKey, own: list[dg.AssetKey]) -> dg.AssetsDefinition:
    """Fails the run from a step of its own, which nothing downstream waits for."""

    @dg.multi_asset_check(name=f"{blueprint.name}_last_run", specs=[check_spec("last_run", key)])
    def last_run(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        latest = context.instance.get_latest_materialization_event(key)
        with_asset = bool(materializations(context.instance, context.run.run_id, [key]))
        run_id = context.run.run_id if with_asset or not latest else latest.run_id
        problems = failures_in_run(context.instance, run_id, own)
        description = markdown_text(problems[0]) if problems else None
        yield dg.AssetCheckResult(passed=not problems, description=description)
        if problems and with_asset:
            raise failure(summaries=problems)

    return last_run.with_hooks({alert_hook(blueprint.resource)})


def reconciled_check(blueprint: Blueprint, key: dg.AssetKey) -> dg.AssetsDefinition:
    @dg.asset_check(
        asset=key,
        name="reconciled",
        description=DESCRIPTIONS["reconciled"],
        required_resource_keys={blueprint.resource.key},
    )
    def reconciled(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        from filedge_dagster.operations.repair import Repairs

        resource = blueprint.bound(context)
        with resource.runner() as runner:
            try:
                Repairs(runner).reconcile()
                with runner.context.reading() as session:
                    findings = session.findings.standing(Topic.RECONCILIATION)
            except FiledgeError as error:
                findings = [Finding.from_error(error, resource.name)]
        if findings:
            send_alerts(resource)
        return check_result(key, "reconciled", findings)

    return reconciled
