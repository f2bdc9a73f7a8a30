"""The asset that reads a landing folder: a pipeline's `landed`, or a Rivet entry's `export`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.audit.records import Topic
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.describe import unjudged_files
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.calendar import period_events
from filedge_dagster.plugin.checks import check_spec, current_findings, selected_results
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.io_manager import AuditRecords
from filedge_dagster.plugin.metadata import to_metadata
from filedge_dagster.plugin.run_reports import is_registered
from filedge_dagster.plugin.steps import conclude, stage
from filedge_dagster.plugin.updates import PageUpdate

LANDED_VERSION = dg.DataVersion("audit")
"""The table reads its input from the audit. A new version would leave it "Unsynced" after each duplicate."""


def landed_checks(factory: AssetFactory) -> list[str]:
    """Returns the names of the checks on `landed` or `export`."""
    has_all = factory.first("landed") and not factory.first("table")
    names = "arrivals", *factory.format.checks, *(factory.format.table_checks if has_all else ())
    return list(dict.fromkeys(names))


def landed_findings(factory: AssetFactory, runner: Runner, *, has_loaded: bool) -> list[Finding]:
    """Returns what the checks on `landed` or `export` show."""

    def read() -> list[Finding]:
        with runner.context.reading() as session:
            silence = session.findings.standing(Topic.SILENCE)
        unjudged = [] if has_loaded or runner.context.dest_table else unjudged_files(runner.context)
        return list(dict.fromkeys([*factory.format.findings(runner.format), *silence, *unjudged]))

    return current_findings(runner, read)


def landed_asset(factory: AssetFactory, io_manager_key: str) -> dg.AssetsDefinition:
    (((role, *_), spec),) = factory.of_role("landed", "export").items()
    checks, table = [check_spec(name, spec.key) for name in landed_checks(factory)], factory.first("table")

    @factory.step(role, [spec.with_io_manager_key(io_manager_key)], checks, io_manager_key=io_manager_key)
    def landed(context: dg.OpExecutionContext) -> Iterator[Any]:
        with factory.bound(context).runner(context.run) as runner:
            if is_selected := spec.key in context.selected_asset_keys:
                yield from materialize(context, runner)
            else:  # These checks are about the folder as it is now, even when they run alone.
                with stage(runner, "landing", context.log), runner.context.locked():
                    runner.register(runner.discover())
            findings = landed_findings(factory, runner, has_loaded=is_selected or role == "export")
            yield from selected_results(context, checks, findings, run=runner.context)
            yield from conclude(context, factory, runner, has_output=not runner.context.result.error)

    def materialize(context: dg.OpExecutionContext, runner: Runner) -> Iterator[Any]:
        result = runner.context.result
        with stage(runner, "landing", context.log), runner.context.locked():
            records = AuditRecords(runner.discover(), runner.format.read_cache())
            metadata = to_metadata(factory.format.summarize(runner.format, records.discovery))
        if result.error:
            return
        version = LANDED_VERSION if table else None
        # Dagster calls the IO manager before it resumes this function.
        yield dg.MaterializeResult(asset_key=spec.key, value=records, metadata=metadata, data_version=version)
        with stage(runner, "landing", context.log):
            if not is_registered(runner.context):
                cause = (
                    f"the IO manager {io_manager_key} did not store this run's records in the audit, so "
                    "nothing can be loaded. Keep the resource that filedge-dagster puts under that key"
                )
                raise records.error or ConfigError("records_not_stored", cause)
            runner.format.mark_shown()
            if not table:
                with runner.context.locked():
                    runner.load()  # Without a table, this only checks what the files contain.
                    update = PageUpdate(factory, runner.context)
                    yield from update.events(spec.key)
                    yield from period_events(factory, runner.context)
                    update.mark_shown()
            elif role == "export" and not factory.is_planned(context, "table", table.key):
                # No later step will fail this run for the damage that it found.
                result.findings += [s.problem for s in records.discovery.sightings if s.problem]

    return landed
