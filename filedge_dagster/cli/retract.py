"""The `retract` command."""

from functools import partial

import click

from filedge_dagster.cli.common import print_json, say
from filedge_dagster.cli.repairs import confirm_removal, repair_options, repairing
from filedge_dagster.cli.scope import CommandScope


@click.command()
@repair_options
def command(
    identifier: str, scope: CommandScope, as_json: bool, name: str | None, reason: str | None, yes: bool
) -> None:
    """Take a delivery's rows out of its table, and keep it out."""
    with repairing(identifier, scope, name) as (repairs, delivery):
        rows = repairs.retract(
            delivery.delivery_id, reason, None if yes else partial(confirm_removal, "retract")
        )
    if as_json:
        print_json({"path": delivery.path, "content_hash": delivery.content_hash, "rows_removed": rows})
    else:
        say(f"Retracted {delivery.path}: {rows:,} rows removed. `reload` brings it back.")
