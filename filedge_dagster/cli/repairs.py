"""What `reconcile`, `retract` and `reload` share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery
from filedge_dagster.cli.common import Command, json_option
from filedge_dagster.cli.scope import Scope, find_one, run_scope
from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.ingest.engines import engine_for
from filedge_dagster.ingest.loading import LOCATION, LoadingEngine
from filedge_dagster.ingest.repair import Repairs
from filedge_dagster.ingest.run import Run
from filedge_dagster.operations.alerts import drain_or_warn


def tables_of(scope: Scope, names: Sequence[str]) -> list[str]:
    """The named entries, or all that have a table."""
    entries = {name: scope.project.entry(name) for name in names or scope.project.entries}
    loading = [
        name for name, entry in entries.items() if isinstance(entry, LoadingEntry) and entry.dest_table
    ]
    if not loading or (names and len(loading) < len(entries)):
        raise ConfigError("invalid_call", "this needs an entry that has a dest_table")
    return loading


def repairs_of(scope: Scope, audit: Audit, name: str) -> Repairs:
    entry = scope.project.entry(name)
    if scope.config and not scope.folder:
        with audit.reading(name) as books:
            entry = entry.model_copy(update={"dir": books.memos.get(LOCATION) or entry.dir})
    engine = engine_for(entry, Run(name, audit))
    assert isinstance(engine, LoadingEngine)
    return Repairs(engine)


def repair_options(function: Command) -> Command:
    function = click.option("--yes", is_flag=True, help="Go ahead without asking.")(function)
    function = click.option("--reason", help="Why. It goes into the delivery's history.")(function)
    function = click.option("--name", help="The entry, if several have this delivery.")(function)
    return click.argument("identifier", metavar="HASH_OR_NAME")(run_scope(json_option(function)))


@contextmanager
def repairing(
    action: str, identifier: str, scope: Scope, name: str | None, yes: bool
) -> Iterator[tuple[Repairs, Delivery]]:
    """Find the delivery, check that the action is right for it, and have the user confirm."""
    names = tables_of(scope, [name] if name else [])
    with scope.audit() as audit:
        entry, content_hash = find_one(audit, identifier, names)
        repairs = repairs_of(scope, audit, entry)
        delivery = repairs.check(action, content_hash)
        question = f"{action} {delivery.path!r} ({delivery.row_count or 0} rows, {entry})"
        if not yes and not (sys.stdin.isatty() and click.confirm(f"Really {question}?", err=True)):
            raise FiledgeError("not_confirmed", f"nothing was changed. Add --yes to {question}")
        yield repairs, delivery
        if not scope.config:
            drain_or_warn(scope.project, audit, [entry])
