"""The `status` command."""

from typing import Any

import click

from filedge_dagster.audit import queries
from filedge_dagster.audit.records import State
from filedge_dagster.cli.common import json_option, print_json, print_table, say_lines
from filedge_dagster.cli.scope import CommandScope, audit_scope
from filedge_dagster.pipeline.exports import with_exports

FINDINGS_SHOWN = 30


@click.command()
@audit_scope
@json_option
@click.option("--check", is_flag=True, help="Exit 1 while a failure or an error finding stands.")
def command(scope: CommandScope, as_json: bool, check: bool) -> None:
    """Count deliveries by state, and list failures and the findings that still stand."""
    with scope.audit() as audit:
        names = scope.names and with_exports(scope.project, audit, scope.names)
        with audit.connect() as connection:
            status = queries.status(connection, names)
    if as_json:
        print_json(status, indent=2)
    else:
        _show(status)
    if check and (status["standing_failures"] or any(f["severity"] == "error" for f in status["findings"])):
        raise click.exceptions.Exit(1)


def _show(status: dict[str, Any]) -> None:
    print_table([*State, "quarantined rows"], [[f"{status[key]:,}" for key in (*State, "quarantined_rows")]])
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
