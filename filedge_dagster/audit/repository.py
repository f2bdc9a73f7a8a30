"""The base of the classes that read and write one entry's rows in one audit table."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import sqlalchemy as sa

_VALUES_PER_STATEMENT = 5000
_JSON_VALUES = sa.text("SELECT value FROM json_each(:values)").columns(sa.column("value"))
ENTRY: sa.BindParameter[str] = sa.bindparam("entry")
"""Stands for the entry in a statement that is built once, since building one costs more than running it."""
Columns = dict[str, Sequence[Any]]


class EntryRepository:
    """The rows of one entry, within one transaction."""

    def __init__(self, connection: sa.Connection, entry: str) -> None:
        self.connection = connection
        self.entry = entry

    def _owns(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """Selects the entry's rows in a way that no index serves, so that a more selective one is used."""
        return table.c.pipeline.concat("") == self.entry

    def _run(self, statement: sa.Executable, **parameters: Any) -> sa.CursorResult[Any]:
        """Runs a statement that has `ENTRY`, and any other parameters."""
        return self.connection.execute(statement, {"entry": self.entry, **parameters})

    def _delete(self, table: sa.Table, key: str, keys: Collection[Any]) -> None:
        for chosen in self._choosing(table.c[key], keys):
            self.connection.execute(table.delete().where(self._owns(table), chosen))

    def _among(self, query: sa.Select[Any], column: sa.Column[Any], values: Collection[Any]) -> list[Any]:
        parts = (self.connection.execute(query.where(chosen)) for chosen in self._choosing(column, values))
        return [row for part in parts for row in part.all()]

    def _set(self, table: sa.Table, ids: Collection[int], **values: Any) -> None:
        for chosen in self._choosing(table.c.id, ids):
            self.connection.execute(table.update().where(chosen).values(**values))

    def _choosing(self, column: sa.Column[Any], values: Collection[Any]) -> Iterator[sa.ColumnElement[bool]]:
        """Yields conditions that together select the rows in which a column has one of these values."""
        for chunk in chunks(values):
            if self.connection.dialect.name == "sqlite":
                # A parameter for each value costs SQLAlchemy more than the lookup costs SQLite.
                yield column.in_(_JSON_VALUES.bindparams(values=json.dumps(self._bound(column, chunk))))
            else:
                yield column.in_(chunk)

    def _insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]], **shared: Any) -> None:
        if rows:
            columns: Columns = {name: list(map(itemgetter(name), rows)) for name in rows[0]}
            self._insert_columns(
                table, columns | {name: [value] * len(rows) for name, value in shared.items()}
            )

    def _insert_columns(self, table: sa.Table, columns: Columns) -> None:
        if count := len(next(iter(columns.values()))):
            filled = {name: values for name, values in columns.items() if not _is_empty(values)}
            statement = (
                table.insert().inline().values({name: sa.bindparam(name) for name in ("pipeline", *filled)})
            )
            self._execute_many(statement, table, filled | {"pipeline": [self.entry] * count})

    def _update_columns(self, table: sa.Table, key: str, keys: Sequence[Any], columns: Columns) -> None:
        """Set columns in each of the entry's rows that `keys` names."""
        if keys:
            filled = {name: values for name, values in columns.items() if not _is_empty(values)}
            which = table.c[key] == sa.bindparam("_key"), table.c.pipeline == sa.bindparam("_entry")
            changes = {name: sa.bindparam(name) if name in filled else sa.null() for name in columns}
            self._execute_many(
                table.update().where(*which).values(changes),
                table,
                {**filled, "_key": keys, "_entry": [self.entry] * len(keys)},
            )

    def _execute_many(self, statement: sa.Insert | sa.Update, table: sa.Table, columns: Columns) -> None:
        """Converts a column at a time. SQLAlchemy's way, row by row, costs more than the database does."""
        compiled = statement.compile(dialect=self.connection.dialect)
        assert isinstance(compiled, sa.sql.compiler.SQLCompiler)
        names = compiled.positiontup or list(columns)
        bound = (
            self._bound(table.c[name], columns[name]) if name in table.c else columns[name] for name in names
        )
        rows: list[Any] = list(zip(*bound, strict=True))
        if not compiled.positional:
            rows = [dict(zip(names, row, strict=True)) for row in rows]
        self.connection.exec_driver_sql(compiled.string, rows)

    def _bound(self, column: sa.Column[Any], values: Sequence[Any]) -> Sequence[Any]:
        """Returns a column's values as the driver takes them. Each object is converted once."""
        dialect = self.connection.dialect
        if not (convert := column.type.dialect_impl(dialect).bind_processor(dialect)):
            return values
        identities = list(map(id, values))
        distinct = dict(zip(identities, values, strict=True))
        converted = dict(zip(distinct, map(convert, distinct.values()), strict=True))
        return list(map(converted.__getitem__, identities))


def _is_empty(values: Sequence[Any]) -> bool:
    return values[0] is None and values.count(None) == len(values)


def columns_of(records: Sequence[Any], names: Iterable[str]) -> dict[str, Sequence[Any]]:
    return {name: list(map(attrgetter(name), records)) for name in names}


def chunks(values: Collection[Any], size: int = _VALUES_PER_STATEMENT) -> Iterator[list[Any]]:
    ordered = list(values)
    for start in range(0, len(ordered), size):
        yield ordered[start : start + size]
