"""The `reload` command."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from filedge_dagster.cli.common import print_json, say
from filedge_dagster.cli.repairs import (
    confirm,
    confirm_removal,
    describe_delivery,
    each_table,
    repair_options,
    repairing,
    repairs_of,
    tables_of,
)
from filedge_dagster.cli.scope import CommandScope
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.markers import Marker
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.pipeline.exports import total_as_json
from filedge_dagster.pipeline.result import RunResult


@click.command()
@repair_options
@click.option(
    "--all", "everything", is_flag=True, help="Reload every live delivery of the entry of that name."
)
def command(
    identifier: str,
    scope: CommandScope,
    as_json: bool,
    name: str | None,
    reason: str | None,
    yes: bool,
    everything: bool,
) -> None:
    """Load a delivery again, in place of whatever rows of it the table has."""
    if everything:
        return _reload_all(identifier, scope, as_json, reason, yes)
    with repairing(identifier, scope, name) as (repairs, delivery):
        rows = repairs.reload(
            delivery.delivery_id, reason, None if yes else partial(confirm_removal, "reload")
        )
    result = repairs.runner.context.result
    if as_json:
        print_json(describe_delivery(delivery) | {"rows_committed": rows})
    elif note := next((file.detail for file in result.files if file.outcome == "superseded"), None):
        say(f"{delivery.path} is no longer retracted, but it is {note}.")
    else:
        say(f"Reloaded {delivery.path}: {rows:,} rows.")
    return None


def _reload_all(name: str, scope: CommandScope, as_json: bool, reason: str | None, yes: bool) -> None:
    def ask(entry: str, deliveries: Sequence[Marker]) -> None:
        confirm(f"reload would replace the rows of all {len(deliveries):,} deliveries of {entry}")

    tables_of(scope, [name])
    with scope.audit() as audit:
        results = {name: RunResult()}
        for entry in each_table(scope, audit, [name]):
            repairs = repairs_of(scope, audit, entry)
            try:
                results[entry] = repairs.reload_all(reason, None if yes else partial(ask, entry))
            except FiledgeError as error:
                if entry == name or error.code == "not_confirmed":
                    raise
                results[entry] = RunResult(error=error)  # A bad export stops no other.
        if not scope.config:
            drain_or_warn(scope.project, audit, [name])
    if as_json:
        print_json(total_as_json(name, results))
    for entry, result in () if as_json else list(results.items())[len(results) > 1 :]:
        say(f"{entry}: {result.headline()}")
        for problem in result.problems:
            say(problem, err=True)
    sys.exit(any(result.problems for result in results.values()))
