"""The `retract` command."""

from functools import partial

import click

from filedge_dagster.cli.common import print_json, say
from filedge_dagster.cli.repairs import confirm_removal, describe_delivery, repair_options, repairing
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
    result = repairs.runner.context.result
    loaded = [file for file in result.files if file.outcome == "loaded"]
    if as_json:
        facts = {
            "rows_removed": rows,
            "loaded": [file.as_json() for file in loaded],
            "problems": result.problems,
        }
        print_json(describe_delivery(delivery) | facts)
        return
    say(f"Retracted {delivery.path}: {rows:,} rows removed. `reload` brings it back.")
    for file in loaded:
        say(f"Loaded {file.path}: {file.rows:,} rows.")
    for problem in result.problems:
        say(problem, err=True)
