"""What the audit's per-entry accessors have in common."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

_VALUES_PER_STATEMENT = 5000


class Shelf:
    """The rows of one entry, within one transaction."""

    def __init__(self, connection: sa.Connection, entry: str) -> None:
        self.connection = connection
        self.entry = entry

    def _among(self, query: sa.Select[Any], column: sa.Column[Any], values: Collection[Any]) -> Iterator[Any]:
        for chunk in _chunks(values):
            yield from self.connection.execute(query.where(column.in_(chunk))).all()

    def _set(self, table: sa.Table, ids: Collection[int], **values: Any) -> None:
        for chunk in _chunks(ids):
            self.connection.execute(table.update().where(table.c.id.in_(chunk)).values(**values))

    def _insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]], **shared: Any) -> None:
        if rows:
            self.connection.execute(table.insert().values(pipeline=self.entry, **shared), rows)


def _chunks(values: Collection[Any]) -> Iterator[list[Any]]:
    ordered = list(values)
    for start in range(0, len(ordered), _VALUES_PER_STATEMENT):
        yield ordered[start : start + _VALUES_PER_STATEMENT]
