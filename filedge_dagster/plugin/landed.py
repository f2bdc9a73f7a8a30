"""The asset that reads a landing folder: a pipeline's `landed`, or a Rivet entry's `export`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.core.errors import ConfigError
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import check_spec, current_findings, selected_results
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.io_manager import AuditRecords
from filedge_dagster.plugin.metadata import to_metadata
from filedge_dagster.plugin.run_reports import is_registered
from filedge_dagster.plugin.steps import conclude, refusal_events, stage


def landed_asset(factory: AssetFactory, io_manager_key: str) -> dg.AssetsDefinition:
    (((role, *_), spec),) = factory.of_role("landed", "export").items()
    names = factory.format.checks
    if role == "landed" and not factory.first("table"):
        names += factory.format.table_checks
    checks = [check_spec(name, spec.key) for name in names]

    @factory.step(role, [spec.with_io_manager_key(io_manager_key)], checks, io_manager_key=io_manager_key)
    def landed(context: dg.OpExecutionContext) -> Iterator[Any]:
        with factory.bound(context).runner(context.run) as runner:
            if spec.key in context.selected_asset_keys:
                yield from materialize(context, runner)
            elif "verified" in names:  # This check is about the folder as it is now, even when run alone.
                with stage(runner, "landing", context.log), runner.context.locked():
                    runner.register(runner.discover())
            findings = current_findings(runner, lambda: factory.format.findings(runner.format))
            yield from selected_results(context, checks, findings)
            conclude(context, factory, runner, has_output=not runner.context.result.error)

    def materialize(context: dg.OpExecutionContext, runner: Runner) -> Iterator[Any]:
        result = runner.context.result
        with stage(runner, "landing", context.log), runner.context.locked():
            records = AuditRecords(runner.discover(), runner.format.read_cache())
            metadata = to_metadata(factory.format.summarize(runner.format, records.discovery))
        if result.error:
            return
        # Dagster calls the IO manager before it resumes this function.
        yield dg.MaterializeResult(asset_key=spec.key, value=records, metadata=metadata)
        with stage(runner, "landing", context.log):
            if not is_registered(runner.context):
                cause = (
                    f"the IO manager {io_manager_key} did not store this run's records in the audit, so "
                    "nothing can be loaded. Keep the resource that filedge-dagster puts under that key"
                )
                raise records.error or ConfigError("records_not_stored", cause)
            runner.format.mark_shown()
            if not runner.context.dest_table:
                with runner.context.locked():
                    runner.load()  # Without a table, this only checks what the files contain.
        yield from refusal_events(spec.key, runner)

    return landed
