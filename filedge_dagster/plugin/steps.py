"""What the steps share: handling outages, and deciding when a run fails.

Steps take an `OpExecutionContext`, because `run` is public on that class only.
"""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from filedge_dagster.audit.state import DagsterRunReport
from filedge_dagster.core.errors import FiledgeError, Unavailable
from filedge_dagster.core.interrupts import preserve_interrupts
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import check_evaluation
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import plain_text
from filedge_dagster.plugin.run_reports import add_to_report, last_run_result, run_failure

_LOG_LINES = 50


def check_step(
    factory: AssetFactory, suffix: str, specs: Sequence[dg.AssetCheckSpec]
) -> Callable[[Callable[..., Iterator[dg.AssetCheckResult]]], dg.AssetsDefinition]:
    """Returns a decorator that makes a step of checks alone, with the entry's tags, pool and hooks."""
    decorator = dg.multi_asset_check(
        name=f"{factory.name}_{suffix}",
        specs=specs,
        can_subset=len(specs) > 1,
        required_resource_keys={factory.resource.key},
        op_tags=factory.entry.op_tags,
        pool=factory.entry.pool,
    )
    return lambda function: decorator(function).with_hooks(factory.hooks())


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


def conclude(
    context: dg.OpExecutionContext, factory: AssetFactory, runner: Runner, *, has_output: bool
) -> Iterator[dg.AssetCheckEvaluation]:
    """Records a step's problems, and fails the run for them unless a later step of the entry will do so.

    Leaving that to the last step lets the good files load, and the assets below the table run.
    """
    if not context.selected_asset_keys:
        return
    table, last = factory.first("table"), factory.first("table") or factory.first("landed", "export")
    is_before_table = table is not None and table.key not in context.selected_asset_keys
    goes_on = bool(
        table and is_before_table and has_output and factory.is_planned(context, "table", table.key)
    )
    is_checked = has_output and not is_before_table and factory.is_planned(context, "last_run")
    try:
        report = add_to_report(runner.context, finished=not goes_on)
    except FiledgeError as error:
        report = DagsterRunReport(problems=[*dict.fromkeys([*runner.context.result.problems, str(error)])])
    else:
        if goes_on or (is_checked and report.problems):
            return
    if last and not is_checked:  # Its own step will not run, so it would go on showing an earlier run.
        yield check_evaluation(last_run_result(last.key, context.run_id, report))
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
