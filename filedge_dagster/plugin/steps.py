"""What the steps share: handling outages, reporting refused files, and deciding when a run fails.

Steps take an `OpExecutionContext`, because `run` is public on that class only.
"""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from filedge_dagster.core.errors import FiledgeError, Unavailable
from filedge_dagster.core.interrupts import preserve_interrupts
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import markdown_text, plain_text, to_metadata
from filedge_dagster.plugin.run_reports import add_to_report, run_failure

FILE_EVENTS = 10
"""How many refused files of a run get an event of their own. Dagster takes about 10 ms for each."""
_LOG_LINES = 50


@contextmanager
def stage(runner: Runner, name: str, log: logging.Logger) -> Iterator[None]:
    """Works as `RunContext.stage`, copies our log to the run's, and records a bug of ours as an outage."""
    ours, relay = logging.getLogger("filedge_dagster"), _LogRelay(log)
    ours.setLevel(ours.level or logging.INFO)
    ours.addHandler(relay)
    try:
        with runner.context.stage(name):
            try:
                with preserve_interrupts():
                    yield
            except (FiledgeError, dg.DagsterError):
                raise
            except Exception as error:  # noqa: BLE001
                cause = f"{type(error).__name__}: {error}"
                log.error("".join([*traceback.format_tb(error.__traceback__), plain_text(cause)]))
                raise Unavailable("internal_error", cause) from None
    finally:
        ours.removeHandler(relay)


def refusal_events(key: dg.AssetKey, runner: Runner) -> Iterator[dg.AssetObservation]:
    for file in runner.context.result.failures[:FILE_EVENTS]:
        source, content_hash = file.provenance.source, file.content_hash
        facts = {"file": file.path, "error": file.detail, "source": source, "hash": content_hash}
        yield dg.AssetObservation(key, markdown_text(f"{file.path} was refused."), to_metadata(facts))


def conclude(
    context: dg.OpExecutionContext, factory: AssetFactory, runner: Runner, *, has_output: bool
) -> None:
    """Records a step's problems, and fails the run for them unless a later step of the entry will do so.

    Leaving that to the last step lets the good files load, and the assets below the table run.
    """
    if not context.selected_asset_keys:
        return
    try:
        report = add_to_report(runner.context)
    except FiledgeError as error:
        raise run_failure([*dict.fromkeys([*runner.context.result.problems, str(error)])]) from None
    table = factory.first("table")
    if table and table.key not in context.selected_asset_keys:
        if has_output and factory.is_planned(context, "table", table.key):
            return
    elif has_output and report.problems and factory.is_planned(context, "last_run"):
        return
    if report.problems:
        raise run_failure(report.problems, report.problem_count)
    factory.bound(context).send_alerts(runner)  # Gaps and silence are alerted too, though they fail nothing.


class _LogRelay(logging.Handler):
    """Copies the first `_LOG_LINES` records to a run's log, where each becomes a row in a database."""

    def __init__(self, target: logging.Logger) -> None:
        super().__init__()
        self._target = target
        self._left = _LOG_LINES

    def emit(self, record: logging.LogRecord) -> None:
        if self._left > 0:
            self._left -= 1
            self._target.log(record.levelno, plain_text(record.getMessage()))
