"""The `run` command."""

import logging
import time
import uuid
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from filedge_dagster.cli.common import json_option, print_findings, print_json, say
from filedge_dagster.cli.failures import as_filedge_error, debugging
from filedge_dagster.cli.logs import progress_bar
from filedge_dagster.cli.scope import CommandScope, run_scope
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.interrupts import preserve_interrupts
from filedge_dagster.pipeline.result import Counts, RunResult

if TYPE_CHECKING:
    from filedge_dagster.pipeline.context import RunContext

log = logging.getLogger(__name__)

FAILURES_SHOWN = 20


@click.command()
@click.argument("names", nargs=-1)
@run_scope
@json_option
@click.option("--progress/--no-progress", default=None, help="Default: on a terminal.")
def command(names: tuple[str, ...], scope: CommandScope, as_json: bool, progress: bool | None) -> None:
    """Verify and load what has landed, for all entries or those named."""
    started, clock, run_id = datetime.now(UTC), time.monotonic(), str(uuid.uuid4())
    if scope.config and not scope.folder:
        raise ConfigError("invalid_call", "--config needs --dir")
    project = scope.project
    entries = {name: project.entry(name) for name in names or project.entries}

    from filedge_dagster.destinations import reusing_databases, wait_once
    from filedge_dagster.operations.alerts import drain_or_warn
    from filedge_dagster.pipeline.context import RunContext
    from filedge_dagster.pipeline.exports import total_as_json

    results: dict[str, dict[str, RunResult]] = {}
    with scope.audit(create=True) as audit, wait_once(), reusing_databases():
        for name in entries:
            entry = RunContext(project, name, audit, run_id)
            results[name] = own = {name: entry.result}
            for context in _runs_of(entry):
                with progress_bar(context.name, progress) as context.progress:
                    own[context.name] = _execute(context)
                if context is not entry:
                    _report(context.name, context.result, as_json)
            if len(own) == 1 or entry.result.findings:
                _report(name, entry.result, as_json)
        if not scope.config:  # A pipeline.yaml has no addresses, so its alerts wait for a project that has.
            drain_or_warn(project, audit, entries)
    every = [result for own in results.values() for result in own.values()]
    if as_json:
        duration = time.monotonic() - clock
        times = {"started_at": started, "finished_at": datetime.now(UTC), "duration_s": duration}
        details = {name: total_as_json(name, own) for name, own in results.items()}
        print_json({"run_id": run_id, **times, **Counts.total(every), "entries": details})
    if any(isinstance(result.error, ConfigError) for result in every):
        raise click.exceptions.Exit(2)
    raise click.exceptions.Exit(int(any(result.problems for result in every)))


def _runs_of(entry: "RunContext") -> list["RunContext"]:
    """Returns the entry itself, or its exports. An error is recorded in the entry's result."""
    from filedge_dagster.pipeline.exports import entry_runs

    try:
        return list(entry_runs(entry))
    except FiledgeError as error:
        entry.result.error = error
        return []


def _execute(context: "RunContext") -> RunResult:
    """Runs one entry. Any error is recorded in its result, so that the entries after it still run."""
    from filedge_dagster.pipeline.runner import Runner

    try:
        with preserve_interrupts():
            runner = Runner(context)
            if context.name in context.project.moose:
                from filedge_dagster.lineage.graph import store_arriving_tags

                store_arriving_tags(context)
            runner.run()
    except Exception as error:
        if debugging():
            raise
        context.record_outage("landing", as_filedge_error(error))
    return context.result


def _report(name: str, result: RunResult, as_json: bool) -> None:
    if not as_json:
        say(f"{name}: {result.headline()}")
        print_findings(result.findings[:FAILURES_SHOWN])
    tell = log.error if as_json else say
    for failure in result.failures[:FAILURES_SHOWN]:
        tell(f"failed  {failure.detail}")
    if (more := len(result.failures) - FAILURES_SHOWN) > 0:
        tell(f"… and {more} more failures")
    if result.error:
        log.critical("Error: %s", result.error)
