"""The base of the classes that read and write one entry's rows in one audit table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

_VALUES_PER_STATEMENT = 5000
Columns = dict[str, Sequence[Any]]


class EntryRepository:
    """The rows of one entry, within one transaction."""

    def __init__(self, connection: sa.Connection, entry: str) -> None:
        self.connection = connection
        self.entry = entry

    def _owns(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """Selects the entry's rows in a way that no index serves, so that a more selective one is used."""
        return table.c.pipeline.concat("") == self.entry

    def _delete(self, table: sa.Table, key: str, keys: Collection[Any]) -> None:
        for chunk in chunks(keys):
            self.connection.execute(table.delete().where(self._owns(table), table.c[key].in_(chunk)))

    def _among(self, query: sa.Select[Any], column: sa.Column[Any], values: Collection[Any]) -> Iterator[Any]:
        for chunk in chunks(values):
            yield from self.connection.execute(query.where(column.in_(chunk))).all()

    def _set(self, table: sa.Table, ids: Collection[int], **values: Any) -> None:
        for chunk in chunks(ids):
            self.connection.execute(table.update().where(table.c.id.in_(chunk)).values(**values))

    def _insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]], **shared: Any) -> None:
        if rows:
            columns: Columns = {name: [row[name] for row in rows] for name in rows[0]}
            self._insert_columns(
                table, columns | {name: [value] * len(rows) for name, value in shared.items()}
            )

    def _insert_columns(self, table: sa.Table, columns: Columns) -> None:
        if count := len(next(iter(columns.values()))):
            filled = {name: values for name, values in columns.items() if values.count(None) < count}
            statement = (
                table.insert().inline().values({name: sa.bindparam(name) for name in ("pipeline", *filled)})
            )
            self._execute_many(statement, table, filled | {"pipeline": [self.entry] * count})

    def _update_columns(self, table: sa.Table, key: str, keys: Sequence[Any], columns: Columns) -> None:
        """Set columns in each of the entry's rows that `keys` names."""
        if keys:
            which = table.c[key] == sa.bindparam("_key"), table.c.pipeline == sa.bindparam("_entry")
            statement = table.update().where(*which).values({name: sa.bindparam(name) for name in columns})
            self._execute_many(
                statement, table, {**columns, "_key": keys, "_entry": [self.entry] * len(keys)}
            )

    def _execute_many(self, statement: sa.Insert | sa.Update, table: sa.Table, columns: Columns) -> None:
        """Converts a column at a time. SQLAlchemy's way, row by row, costs more than the database does."""
        dialect = self.connection.dialect
        compiled = statement.compile(dialect=dialect)
        assert isinstance(compiled, sa.sql.compiler.SQLCompiler)
        names, converted = compiled.positiontup or list(columns), []
        for name in names:
            values, column = columns[name], table.c.get(name)
            if column is not None and (convert := column.type.dialect_impl(dialect).bind_processor(dialect)):
                distinct = {id(value): value for value in values}
                done = {identity: convert(value) for identity, value in distinct.items()}
                values = [done[id(value)] for value in values]
            converted.append(values)
        rows: list[Any] = list(zip(*converted, strict=True))
        if not compiled.positional:
            rows = [dict(zip(names, row, strict=True)) for row in rows]
        self.connection.exec_driver_sql(compiled.string, rows)


def columns_of(records: Sequence[Any], names: Iterable[str]) -> dict[str, Sequence[Any]]:
    return {name: list(map(attrgetter(name), records)) for name in names}


def chunks(values: Collection[Any], size: int = _VALUES_PER_STATEMENT) -> Iterator[list[Any]]:
    ordered = list(values)
    for start in range(0, len(ordered), size):
        yield ordered[start : start + size]
