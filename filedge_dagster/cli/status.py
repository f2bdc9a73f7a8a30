"""The `status` command."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import click

from filedge_dagster.audit import queries
from filedge_dagster.audit.export import freeze
from filedge_dagster.audit.figures import EntryFigures, entry_figures, figures_of
from filedge_dagster.audit.records import State
from filedge_dagster.cli.common import json_option, print_json, print_table, say_lines
from filedge_dagster.cli.scope import CommandScope, audit_scope
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.settings import suggest

FINDINGS_SHOWN = 30


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@audit_scope
@json_option
@click.option("--prometheus", is_flag=True, help="Print each entry's figures in Prometheus' text format.")
@click.option("--check", is_flag=True, help="Exit 1 while a failure or an error finding stands.")
def command(
    names: tuple[str, ...], scope: CommandScope, as_json: bool, prometheus: bool, check: bool
) -> None:
    """Count deliveries by state, and list failures and the findings that still stand."""
    if as_json and prometheus:
        raise ConfigError("invalid_call", "give --json or --prometheus, not both")
    with scope.audit() as audit, audit.connect() as connection:
        freeze(connection)
        known = entry_figures(connection)
        entries = figures_of(known, _chosen(scope, names, known))
        status = {} if prometheus else queries.status(connection, entries, only_these=bool(names))
    if prometheus:
        from filedge_dagster.operations.metrics import prometheus_text

        click.echo(prometheus_text(entries), nl=False)
    elif as_json:
        print_json(status | {"entries": {name: own.as_json() for name, own in entries.items()}}, indent=2)
    else:
        _show(status, entries)
    if check and any(own.standing_failures or own.findings["error"] for own in entries.values()):
        raise click.exceptions.Exit(1)


def _chosen(scope: CommandScope, names: Sequence[str], known: Collection[str]) -> Sequence[str]:
    """Returns the entries to show. Raises `unknown_entry` for a name that is not one."""
    for name in names:
        if scope.names is not None:
            scope.project.entry(name)
        elif not any(queries.is_among(entry, [name]) for entry in known):
            raise ConfigError("unknown_entry", f"the audit has no entry {name!r}. {suggest(name, known)}")
    return names or (sorted(known) if scope.names is None else scope.names)


def _show(status: dict[str, Any], entries: Mapping[str, EntryFigures]) -> None:
    print_table([*State, "quarantined rows"], [[f"{status[key]:,}" for key in (*State, "quarantined_rows")]])
    if entries:
        say_lines("")
        headers = ["entry", *State, "last commit (UTC)", "waiting since"]
        print_table(headers, [[name, *_cells(figures)] for name, figures in entries.items()])
    if failures := status["recent_failures"]:
        say_lines(f"\nLatest failures ({status['standing_failures']} still in their landing folders)")
        keys = ("pipeline", "path", "source_name", "error_message")
        print_table(
            ["entry", "file", "source", "cause"], [[failure[key] for key in keys] for failure in failures]
        )
    if findings := status["findings"][:FINDINGS_SHOWN]:
        say_lines(f"\nFindings ({len(findings)} of {status['standing_findings']})")
        rows = [
            [f["id"], f["pipeline"], f["severity"], f["code"], f"{f['path']}: {f['message']}"]
            for f in findings
        ]
        print_table(["id", "entry", "severity", "code", "finding"], rows)
    if status["unsent_alerts"]:
        say_lines(f"\nAlerts in the outbox: {status['unsent_alerts']}")


def _cells(figures: EntryFigures) -> list[str]:
    times = figures.last_committed_at, figures.oldest_waiting_at
    return [f"{figures.states[s]:,}" for s in State] + [f"{t:%Y-%m-%d %H:%M:%S}" if t else "" for t in times]
