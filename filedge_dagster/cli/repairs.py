"""Options and helpers for `reconcile`, `retract` and `reload`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from filedge_dagster.audit import queries
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery
from filedge_dagster.audit.state import Progress
from filedge_dagster.cli.common import Command, json_option
from filedge_dagster.cli.scope import CommandScope, not_one_delivery, run_scope
from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.markers import Marker
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.operations.repair import Repairs
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.exports import survey_exports, with_exports
from filedge_dagster.pipeline.runner import Runner


def tables_of(scope: CommandScope, names: Sequence[str]) -> list[str]:
    """The named entries, or all that have a table."""
    entries = {name: scope.project.entry(name) for name in names or scope.project.entries}
    loading = [
        name for name, entry in entries.items() if isinstance(entry, LoadingEntry) and entry.dest_table
    ]
    if not loading or (names and len(loading) < len(entries)):
        raise ConfigError("invalid_call", "this needs an entry that has a dest_table")
    return loading


def each_table(scope: CommandScope, audit: Audit, names: Sequence[str]) -> list[str]:
    """Returns these entries, with its exports in place of each that has many.

    Its folder is listed only if the audit has none of them.
    """
    project, found = scope.project, []
    for name in names:
        if not project.has_exports(name):
            found.append(name)
        else:
            recorded = with_exports(project, audit, [name])[1:]
            found += recorded or survey_exports(RunContext(project, name, audit)).names
    return list(dict.fromkeys(found))


def repairs_of(scope: CommandScope, audit: Audit, name: str) -> Repairs:
    project = scope.project
    if scope.config and not scope.folder:
        with audit.reading(name) as session:
            location = session.state.get(Progress).location
        pipeline = project.pipelines[name].model_copy(update={"dir": location or project.pipelines[name].dir})
        project = project.model_copy(update={"pipelines": {name: pipeline}})
    return Repairs(Runner(RunContext(project, name, audit)))


def repair_options(function: Command) -> Command:
    function = click.option("--yes", is_flag=True, help="Go ahead without asking.")(function)
    function = click.option("--reason", help="Why. It goes into the delivery's history.")(function)
    function = click.option("--name", help="The entry, if several have this delivery.")(function)
    return click.argument("identifier", metavar="HASH_OR_NAME")(run_scope(json_option(function)))


@contextmanager
def repairing(identifier: str, scope: CommandScope, name: str | None) -> Iterator[tuple[Repairs, Delivery]]:
    """Finds the delivery to repair, and afterwards sends the alerts that the repair has raised."""
    names = tables_of(scope, [name] if name else [])
    with scope.audit() as audit:
        with audit.connect() as connection:
            matches = queries.find(connection, identifier, names)
        if len(matches) != 1:
            raise not_one_delivery(identifier, matches)
        entry, delivery_id, *_ = matches[0]
        with audit.reading(entry) as session:
            delivery = session.deliveries.get([delivery_id])[delivery_id]
        yield repairs_of(scope, audit, entry), delivery
        if not scope.config:
            drain_or_warn(scope.project, audit, [entry])


def describe_delivery(delivery: Delivery) -> dict[str, object]:
    return {
        name: getattr(delivery, name) for name in ("path", "content_hash", "delivery_id", "column_values")
    }


def confirm_removal(action: str, leaving: Sequence[Marker]) -> None:
    """Asks at a terminal whether these deliveries' rows may go. Raises `not_confirmed` otherwise."""
    listed = ", ".join(f"{marker.path!r} ({marker.rows:,} rows)" for marker in leaving[:10])
    more = f" and {len(leaving) - 10:,} more" if len(leaving) > 10 else ""
    confirm(f"{action} would remove the rows of {listed}{more}")


def confirm(effect: str) -> None:
    if not (sys.stdin.isatty() and click.confirm(f"{effect}. Go ahead?", err=True)):
        raise FiledgeError("not_confirmed", f"{effect}. Nothing was changed. Add --yes to go ahead")
