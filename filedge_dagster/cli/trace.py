"""The `trace` command."""

from typing import Any

import click

from filedge_dagster.cli.common import json_option, print_json, print_table, say
from filedge_dagster.cli.repairs import repairs_of, tables_of
from filedge_dagster.cli.scope import CommandScope, run_scope
from filedge_dagster.core.errors import ConfigError


@click.command()
@click.argument("name")
@run_scope
@json_option
@click.option(
    "--where", "conditions", metavar="COL=VALUE", multiple=True, required=True, help="May be repeated."
)
@click.option("--limit", type=click.IntRange(1), default=100, help="The most rows to explain. Default: 100.")
@click.argument("more", metavar="", nargs=-1)
def command(
    name: str,
    scope: CommandScope,
    as_json: bool,
    conditions: tuple[str, ...],
    more: tuple[str, ...],
    limit: int,
) -> None:
    """Show the file, line and manifest that the matching rows of an entry's table came from."""
    from filedge_dagster.operations.evidence.trace import trace

    pairs = [condition.partition("=") for condition in (*conditions, *more)]
    where = {column: value for column, _, value in pairs}
    if not all(column and equals for column, equals, _ in pairs) or len(where) < len(pairs):
        raise ConfigError("invalid_call", "--where takes COL=VALUE, once for each column")
    (first,) = tables_of(scope, [name])
    if scope.project.has_exports(name):
        raise ConfigError("invalid_call", f"{name} has a table for each export. Name one, as {name}/<folder>")
    with scope.audit() as audit:
        rows, is_cut = trace(repairs_of(scope, audit, first).runner, where, limit)
    if as_json:
        print_json({"rows": rows, "truncated": is_cut}, indent=2)
    elif rows:
        print_table(["file", "line", "hash", "source", "run", "loaded (UTC)"], list(map(_cells, rows)))
    if is_cut or not rows:
        say(f"More than {limit:,} rows match. Raise --limit." if rows else "No row matches.", err=True)
    raise click.exceptions.Exit(0 if rows else 1)


def _cells(row: dict[str, Any]) -> list[str]:
    manifest, moment = row["source_manifest"] or {}, row["committed_at"]
    file = ", member ".join(filter(None, (row["path"] or "(no known delivery)", row["member"])))
    return [
        f"{file} (archived as {row['archive_path']})" if row["archive_path"] else file,
        str(row["line"] or "not found"),
        (row["content_hash"] or "")[:12],
        "/".join(filter(None, map(manifest.get, ("source_type", "source_name")))),
        manifest.get("external_run_id") or "",
        f"{moment:%Y-%m-%d %H:%M:%S}" if moment else "",
    ]
