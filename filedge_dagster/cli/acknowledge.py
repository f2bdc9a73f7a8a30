"""The `acknowledge` command."""

import click

from filedge_dagster.cli.common import json_option, print_json, say
from filedge_dagster.cli.scope import CommandScope, audit_scope
from filedge_dagster.operations.repair import acknowledge


@click.command()
@click.argument("ids", nargs=-1, required=True, type=click.IntRange(1, 2**62), metavar="ID...")
@audit_scope
@json_option
@click.option("--reason", required=True, help="Why this is acceptable. It goes into the audit.")
def command(ids: tuple[int, ...], scope: CommandScope, as_json: bool, reason: str) -> None:
    """Accept findings that `status` lists, such as a gap that will never be filled."""
    if not reason.strip():
        raise click.BadParameter("must not be empty", param_hint="--reason")
    with scope.audit() as audit:
        acknowledge(audit, ids, reason)
    if as_json:
        print_json({"acknowledged": sorted(set(ids))})
    else:
        say(f"Acknowledged {', '.join(map(str, sorted(set(ids))))}.")
