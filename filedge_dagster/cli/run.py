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
from filedge_dagster.core.errors import ConfigError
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

    from filedge_dagster.destinations import wait_once
    from filedge_dagster.operations.alerts import drain_or_warn
    from filedge_dagster.pipeline.context import RunContext

    results = {}
    with scope.audit(create=True) as audit, wait_once():
        for name in entries:
            with progress_bar(name, progress) as report:
                results[name] = _execute(RunContext(project, name, audit, run_id, progress=report))
            _report(name, results[name], as_json)
        if not scope.config:  # A pipeline.yaml has no addresses, so its alerts wait for a project that has.
            drain_or_warn(project, audit, entries)
    if as_json:
        duration = time.monotonic() - clock
        times = {"started_at": started, "finished_at": datetime.now(UTC), "duration_s": duration}
        details = {name: result.as_json() for name, result in results.items()}
        print_json({"run_id": run_id, **times, **Counts.total(results.values()), "entries": details})
    if any(isinstance(result.error, ConfigError) for result in results.values()):
        raise click.exceptions.Exit(2)
    raise click.exceptions.Exit(int(any(result.problems for result in results.values())))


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
