"""The `export-audit` command."""

from pathlib import Path

import click

from filedge_dagster.cli.common import json_option, print_json, refuse_overwrite, say
from filedge_dagster.cli.scope import CommandScope, audit_scope

_SQLITE_HEADER = b"SQLite format 3\0"
_REPORT_MARKS = (b"<!doctype html>", b"require-trusted-types-for 'script'", b'<p id="written" class="quiet">')
_REPORT_HEAD_BYTES = 1 << 16


@click.command()
@audit_scope
@json_option
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The HTML file to write."
)
@click.option("--title", help="The page's heading.")
@click.option("--dest-table", help="The table in the queries that the page offers. Default: each file's own.")
@click.option("--force", is_flag=True, help="Overwrite a file that is not an earlier report.")
def command(
    scope: CommandScope, as_json: bool, output: Path, title: str | None, dest_table: str | None, force: bool
) -> None:
    """Write the audit as one HTML file that needs no network."""
    from filedge_dagster.report.document import write_report

    if output.exists() and not _is_replaceable(output):
        raise click.BadParameter(f"{output} is a database, or no regular file", param_hint="--output")
    refuse_overwrite(output, _is_report_or_empty, force)
    with scope.audit() as audit:
        records = write_report(audit, output, title, dest_table)
    if as_json:
        print_json({"output": str(output), "records": records, "bytes": output.stat().st_size})
    else:
        say(f"Exported {records} file records to {output}")


def _is_report_or_empty(path: Path) -> bool:
    """Whether overwriting loses nothing. An empty file is what `mktemp` leaves."""
    with path.open("rb") as file:
        head = file.read(_REPORT_HEAD_BYTES)
    return not head or (head.startswith(_REPORT_MARKS[0]) and all(mark in head for mark in _REPORT_MARKS))


def _is_replaceable(output: Path) -> bool:
    """Whether `output` is a regular file and no database. Not even --force overwrites the audit."""
    if not output.is_file():
        return False
    with output.open("rb") as file:
        start = file.read(len(_SQLITE_HEADER))
    return start != _SQLITE_HEADER and start[8:12] != b"DUCK"
