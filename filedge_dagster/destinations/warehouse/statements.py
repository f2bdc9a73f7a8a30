"""Writes the DML for a warehouse. A value is a bound parameter or a staged row, and never part of the SQL."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Self

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.names import PREFIX, fold
from filedge_dagster.destinations.warehouse.client import Statement, WarehouseClient, WarehouseColumn
from filedge_dagster.destinations.warehouse.staging import StagingTable
from filedge_dagster.destinations.warehouse.types import check_values, is_exact_number

MAX_PARAMETERS, MAX_PARAMETER_BYTES = 200, 100_000
"""Values beyond these are staged."""
_ROW = f"{PREFIX}row"
_OUR_IDS = (HASH_COLUMN, "delivery_id")


class StoredTable:
    """A table that exists, and its columns."""

    def __init__(self, client: WarehouseClient, name: str, columns: Sequence[WarehouseColumn]) -> None:
        self.name = name
        self.columns = {fold(c.name) if _is_ours(c.name) else c.name: c for c in columns}
        """By the names that loads use. Snowflake may have ours in upper case."""
        self.aliased = f"{client.table(name)} AS {_ROW}"
        self._client = client

    @classmethod
    def find(cls, client: WarehouseClient, name: str) -> Self | None:
        columns = client.describe(name)
        return None if columns is None else cls(client, name, columns)

    def column(self, name: str) -> WarehouseColumn:
        """Returns a column. With Snowflake's QUOTED_IDENTIFIERS_IGNORE_CASE, new ones are in upper case."""
        return self.columns.get(name) or self.columns[name.upper()]

    def has(self, name: str) -> bool:
        return name in self.columns or name.upper() in self.columns

    def value(self, name: str) -> str:
        """Returns the SQL for a column's value, in a statement on `aliased`."""
        return f"{_ROW}.{self._client.quote(self.column(name).name)}"

    def selected(self, names: Sequence[str]) -> list[str]:
        """Returns the SQL that fetches each of these columns."""
        return [self._client.selected(self.value(field.name), field.type) for field in self.schema(names)]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        """Returns the types in which these columns are read. Raises `Unavailable` if one has none."""
        for column in map(self.column, names):
            if column.arrow is None:
                raise self.refusal(f"column {column.name!r} is {column.type}, whose values cannot be copied")
        return pa.schema((name, self.column(name).arrow) for name in names)

    def refusal(self, cause: str) -> Unavailable:
        place = f"table {self._client.namespace}.{self.name}"
        return Unavailable(
            "schema_mismatch", f"{place}: {cause}. Keep that column in a view or another table"
        )


class StatementWriter:
    """Writes the statements of one query or transaction. Leaving it drops the tables that it staged."""

    def __init__(self, client: WarehouseClient) -> None:
        self._client = client
        self._numbers = count()
        self._staged: list[StagingTable] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        while self._staged:
            self._staged.pop().drop()

    def bind(self, text: str, parameters: dict[str, str]) -> str:
        """Adds a parameter, and returns its placeholder."""
        name = f"p{next(self._numbers)}"
        parameters[name] = text
        return self._client.placeholder(name)

    def conditions(self, table: StoredTable, match: pa.Table | None) -> Iterator[Statement]:
        """Yields conditions, of which a row meets one if it equals a row of `match`. NULL equals NULL.

        Each set of NULL columns has its own, since BigQuery joins only on plain equality.
        """
        if match is None:
            yield Statement("TRUE")
            return
        for nulls, values in _by_nulls(match):
            # A column of another type is being replaced, and has no values.
            if all(_is_comparable(table, field) for field in values.schema):
                equal = self._equals_any(table, values) if values.num_columns else Statement("TRUE")
                terms = [*(f"{table.value(name)} IS NULL" for name in nulls), equal.sql]
                yield equal._replace(sql=" AND ".join(terms))

    def deletes(self, table: StoredTable, match: pa.Table | None) -> list[Statement]:
        found = self.conditions(table, match)
        return [where._replace(sql=f"DELETE FROM {table.aliased} WHERE {where.sql}") for where in found]

    def insert(self, table: str, rows: pa.Table) -> Statement:
        if not is_small(rows):
            return self.insert_staged(table, self._stage(rows), {name: name for name in rows.column_names})
        parameters: dict[str, str] = {}
        values = ", ".join(f"({', '.join(row)})" for row in self._bound(rows, parameters))
        listed = ", ".join(map(self._client.quote, rows.column_names))
        return Statement(f"INSERT INTO {self._client.table(table)} ({listed}) VALUES {values}", parameters)

    def insert_staged(self, table: str, staged: StagingTable, targets: Mapping[str, str]) -> Statement:
        """Returns the statement that copies each staged field in `targets` to the column that it names."""
        client = self._client
        listed, selected = ", ".join(map(client.quote, targets.values())), map(staged.value, targets)
        source = f"SELECT {', '.join(selected)} FROM {staged.aliased}"
        return Statement(f"INSERT INTO {client.table(table)} ({listed}) {source}")

    def _equals_any(self, table: StoredTable, values: pa.Table) -> Statement:
        names = values.column_names
        for name in names:
            if table.column(name).has_collation and name not in _OUR_IDS:
                raise table.refusal(f"column {name!r} has a collation, so different keys could be equal")
            check_values(name, values[name])
        if not is_small(values):
            staged = self._stage(values)
            equal = " AND ".join(f"{table.value(name)} = {staged.value(name)}" for name in names)
            return Statement(f"EXISTS (SELECT 1 FROM {staged.aliased} WHERE {equal})")
        parameters: dict[str, str] = {}
        rows = self._bound(values, parameters)
        if len(names) == 1:
            return Statement(f"{table.value(names[0])} IN ({', '.join(row[0] for row in rows)})", parameters)
        pairs = (zip(map(table.value, names), row, strict=True) for row in rows)
        alternatives = (" AND ".join(f"{column} = {value}" for column, value in row) for row in pairs)
        return Statement(f"({' OR '.join(alternatives)})", parameters)

    def _bound(self, rows: pa.Table, parameters: dict[str, str]) -> list[list[str]]:
        """Returns the SQL for each cell, row by row."""
        from filedge_dagster.destinations.schema.text import exact_text

        def cell(text: str | None, kind: pa.DataType) -> str:
            sql = "NULL" if text is None else self.bind(text, parameters)
            return sql if kind == pa.string() else self._client.cast(sql, kind)

        texts = (exact_text(column.combine_chunks()).to_pylist() for column in rows.columns)
        return [list(map(cell, row, rows.schema.types)) for row in zip(*texts, strict=True)]

    def _stage(self, rows: pa.Table) -> StagingTable:
        self._staged.append(staged := StagingTable(self._client, rows.schema))
        staged.write(rows)
        staged.flush()
        return staged


def is_small(rows: pa.Table) -> bool:
    """Whether the rows can be sent as parameters."""
    is_few = len(rows) * rows.num_columns <= MAX_PARAMETERS and rows.nbytes <= MAX_PARAMETER_BYTES
    return is_few and pa.binary() not in rows.schema.types


def _is_ours(column: str) -> bool:
    return fold(column) == HASH_COLUMN or fold(column).startswith(PREFIX)


def _is_comparable(table: StoredTable, field: pa.Field) -> bool:
    held = table.schema([field.name]).types[0]
    return held == field.type or (is_exact_number(held) and is_exact_number(field.type))


def _by_nulls(rows: pa.Table, nulls: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], pa.Table]]:
    """Splits rows by which columns are NULL, and yields the names of those with the values of the others."""
    name = next((name for name in rows.column_names if rows[name].null_count), None)
    if name is None:
        if len(rows) or not rows.num_columns:
            yield nulls, rows
        return
    yield from _by_nulls(rows.filter(rows[name].is_null()).drop_columns(name), (*nulls, name))
    yield from _by_nulls(rows.filter(rows[name].is_valid()), nulls)
