"""What every step does around its work: stages, failing the run, and alerts."""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import dagster as dg

from filedge_dagster.core.errors import FiledgeError, Unavailable
from filedge_dagster.core.interrupts import preserve_interrupts
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.metadata import plain_text
from filedge_dagster.plugin.resources import EntryResource

if TYPE_CHECKING:
    from filedge_dagster.plugin.blueprint import Blueprint

FAILURES = "failures"
"""The metadata in which a step leaves what failed for the step that fails the run."""
_PROBLEMS_SHOWN = 10
_LOG_LINES = 50


@contextmanager
def stage(runner: Runner, name: str, log: logging.Logger) -> Iterator[None]:
    """As `Engine.stage`, with our log in the run's. A fault of ours is an outage like any other."""
    ours, relay = logging.getLogger("filedge_dagster"), _Relay(log)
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


def summary(problems: Sequence[str]) -> dg.TextMetadataValue | None:
    """Return the first problems as metadata, one on each line."""
    return dg.MetadataValue.text("\n".join(_lines(problems))) if problems else None


def failure(problems: Sequence[str] = (), summaries: Sequence[str] = ()) -> dg.Failure:
    """Return the failure for a step's `problems`, after the `summaries` that earlier steps left.

    The audit decides what is tried again, so Dagster's own retries would only repeat the message.
    """
    return dg.Failure("\n".join([*summaries, *_lines(problems)]), allow_retries=False)


def _lines(problems: Sequence[str]) -> list[str]:
    more = [f"… and {len(problems) - _PROBLEMS_SHOWN:,} more"] * (len(problems) > _PROBLEMS_SHOWN)
    return [*(plain_text(problem)[:1000] for problem in problems[:_PROBLEMS_SHOWN]), *more]


def failures_in_run(instance: dg.DagsterInstance, run_id: str, keys: Sequence[dg.AssetKey]) -> list[str]:
    """What earlier steps of a run, perhaps in other processes, said had failed."""
    events = materializations(instance, run_id, keys)
    return [str(event.metadata[FAILURES].value) for event in events if FAILURES in event.metadata]


def materializations(
    instance: dg.DagsterInstance, run_id: str, keys: Sequence[dg.AssetKey]
) -> list[dg.AssetMaterialization]:
    found = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    return [
        event
        for record in found.records
        if (event := record.asset_materialization) and event.asset_key in keys
    ]


def conclude(
    context: dg.AssetExecutionContext, blueprint: "Blueprint", result: RunResult, *, materialized: bool
) -> None:
    """End a step. What failed must fail the run: here, unless a later step of the entry will see to it."""
    if not context.selected_asset_keys:
        return
    (key,) = context.selected_asset_keys
    own = [spec.key for spec in blueprint.of_role("landed", "export", "table").values()]
    table_follows = key != own[-1] and blueprint.in_run(context, "table", own[-1])
    check_follows = key == own[-1] and blueprint.in_run(context, "last_run")
    if materialized and table_follows:
        return
    summaries = failures_in_run(context.instance, context.run.run_id, own)
    problems = [] if materialized else result.problems
    if (summaries or problems) and not (materialized and check_follows):
        raise failure(problems, summaries)
    if not (summaries or problems):
        send_alerts(blueprint.bound(context))  # Gaps and silence alert too, and fail nothing.


def send_alerts(resource: EntryResource) -> None:
    with resource.runner() as runner:
        drain_or_warn(resource.project, runner.context.audit, [resource.name])


def alert_hook(resource: EntryResource) -> dg.HookDefinition:
    @dg.failure_hook(name=f"{resource.key}_alerts")
    def hook(context: dg.HookContext) -> None:
        send_alerts(resource)

    return hook


class _Relay(logging.Handler):
    """Each line is an event in Dagster's database, so there is a cap."""

    def __init__(self, target: logging.Logger) -> None:
        super().__init__()
        self._target = target
        self._left = _LOG_LINES

    def emit(self, record: logging.LogRecord) -> None:
        if self._left > 0:
            self._left -= 1
            self._target.log(record.levelno, plain_text(record.getMessage()))
