"""Shows a pipeline's calendar: the partitions of its asset, their materializations, and what is late."""

import time
from collections.abc import Iterator, MutableMapping
from typing import Any

import dagster as dg

from filedge_dagster.audit.periods import PeriodContents, UnshownPeriod, period_store
from filedge_dagster.lineage.assets import MetadataRows
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import check_evaluation, current_findings, judge
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import to_metadata


def period_events(factory: AssetFactory, run: RunContext) -> Iterator[dg.AssetMaterialization]:
    """Yields a materialization of each period that has changed since its last, whoever changed it.

    The periods count as shown only once Dagster has taken all the events, so a crash loses none.
    """
    if not (spec := factory.first("calendar")) or not (unshown := showable_periods(run, time.time())):
        return
    with run.reading() as session:
        contents = period_store(session).among(PeriodContents, unshown)
    for key, period in sorted(unshown.items()):
        files = contents[key].present.values()
        counts = [file.rows for file in files if file.rows is not None]
        facts = {
            "dagster/partition_row_count": sum(counts) if len(counts) == len(files) else None,
            "files": MetadataRows({"file": file.path, "rows": file.rows} for file in files),
        }
        text = None if files else "This period no longer has any rows."
        tags = {"dagster/data_version": period.version}
        yield dg.AssetMaterialization(spec.key, text, to_metadata(facts), partition=key, tags=tags)
    with run.writing() as session:  # Another share may have changed a period again.
        stored = period_store(session).among(UnshownPeriod, unshown)
        session.state.replace(UnshownPeriod, {}, [key for key in stored if stored[key] == unshown[key]])


def showable_periods(run: RunContext, now: float) -> dict[str, UnshownPeriod]:
    """Returns the changed periods that have begun. Dagster has no partition for a later one yet."""
    with run.reading() as session:
        return {
            key: period for key, period in session.state.all(UnshownPeriod).items() if period.starts_at <= now
        }


def arrivals_after_load(factory: AssetFactory, runner: Runner) -> Iterator[dg.AssetCheckEvaluation]:
    """Yields the `arrivals` check again. Its own step ran before the load that settled what is late."""
    if factory.first("calendar") and not runner.context.result.error and (landed := factory.first("landed")):
        yield check_evaluation(judge(landed.key, "arrivals", current_findings(runner), (), runner.context))


def watch_calendar(
    factory: AssetFactory, runner: Runner, cursor: MutableMapping[str, Any], now: float
) -> Iterator[dg.AssetCheckEvaluation]:
    """Checks an idle pipeline's periods in a tick, and yields `arrivals` if the late ones have changed."""
    if not (factory.first("calendar") and isinstance(runner.format, FileFormat)):
        return
    runner.format.check_calendar(now)
    with runner.context.reading() as session:
        late = period_store(session).lateness()
    if late != cursor.get("late", ""):
        cursor["late"] = late
        yield from arrivals_after_load(factory, runner)
