"""Gives a column another type, although no DDL can be part of a transaction.

A successor with the new type is added before the commit, which fills it and names it in the head. Then the
two are renamed. Any run that finds that unfinished completes it, so a kill at any point loses nothing.
"""

import re
from collections.abc import Iterable, Mapping

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.names import PREFIX, fold
from filedge_dagster.destinations.packages.state import commit_number
from filedge_dagster.destinations.warehouse.client import WarehouseClient
from filedge_dagster.destinations.warehouse.head import HeadRow
from filedge_dagster.destinations.warehouse.statements import StoredTable

_NEW, _OLD = f"{PREFIX}new_", f"{PREFIX}old_"
_PASSING_NAME = re.compile(rf"({_NEW}|{_OLD})((\d+)_\d+)")


def tagged(head: int, names: Iterable[str]) -> dict[str, str]:
    """Returns `HeadRow.replaced` for the commit with this head."""
    return {f"{head}_{place}": name for place, name in enumerate(names)}


def successors(replaced: Mapping[str, str]) -> dict[str, str]:
    """Returns the name of each replaced column's successor."""
    return {name: _NEW + tag for tag, name in replaced.items()}


def is_passing(column: str) -> bool:
    """Whether a column exists only for a replacement."""
    return bool(_PASSING_NAME.fullmatch(fold(column)))


def complete(client: WarehouseClient, table: StoredTable, head: HeadRow) -> StoredTable | None:
    """Completes the head's replacements, and drops the successors of commits that can no longer land."""
    found: StoredTable | None = table
    while found and (steps := _next_steps(client, found, head)):
        before = found.columns
        try:
            for step in steps:
                client.execute(f"ALTER TABLE {client.table(table.name)} {step}")
        except Unavailable:
            found = StoredTable.find(client, table.name)
            if found and found.columns == before:  # Otherwise another run has taken the step.
                raise
        else:
            found = StoredTable.find(client, table.name)
    return found


def _next_steps(client: WarehouseClient, table: StoredTable, head: HeadRow) -> list[str]:
    def rename(name: str, to: str) -> str:
        return f"RENAME COLUMN {client.quote(name)} TO {client.quote(to)}"

    for tag, name in head.replaced.items():
        new, old = _NEW + tag, _OLD + tag
        if table.has(new) and name in table.columns and not table.has(old):
            return [rename(name, old)]
        if table.has(new):
            # This rename succeeds for one run only, so the old column is dropped at most once.
            return [rename(new, name), f"DROP COLUMN IF EXISTS {client.quote(old)}"]
        if table.has(old) and name not in table.columns:
            return [rename(old, name)]  # A slow run has repeated the first step, on the successor.
    for name in table.columns:
        parts = _PASSING_NAME.fullmatch(fold(name))
        if parts and parts[1] == _NEW and commit_number(int(parts[3])) <= commit_number(head.state.head):
            return [f"DROP COLUMN IF EXISTS {client.quote(name)}"]
    return []
