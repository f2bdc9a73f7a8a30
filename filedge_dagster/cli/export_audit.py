"""`export-audit`"""

from pathlib import Path

import click

from filedge_dagster.cli.common import json_option, print_json, say
from filedge_dagster.cli.scope import Scope, audit_scope

_SQLITE_HEADER = b"SQLite format 3\0"


@click.command()
@audit_scope
@json_option
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The HTML file to write."
)
@click.option("--title", help="The page's heading.")
@click.option("--dest-table", help="The table in the queries that the page offers. Default: each file's own.")
def command(scope: Scope, as_json: bool, output: Path, title: str | None, dest_table: str | None) -> None:
    """Write the audit as one HTML file that needs no network."""
    from filedge_dagster.report.document import write_report

    if output.exists() and not _is_replaceable(output):
        raise click.BadParameter(f"{output} is a database, or no regular file", param_hint="--output")
    with scope.audit() as audit:
        records = write_report(audit, output, title, dest_table)
    if as_json:
        print_json({"output": str(output), "records": records, "bytes": output.stat().st_size})
    else:
        say(f"Exported {records} file records to {output}")


def _is_replaceable(output: Path) -> bool:
    """A slip of the hand must not cost the audit itself, or a DuckDB destination."""
    if not output.is_file():
        return False
    with output.open("rb") as file:
        start = file.read(len(_SQLITE_HEADER))
    return start != _SQLITE_HEADER and start[8:12] != b"DUCK"
