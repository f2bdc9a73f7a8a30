"""The base class through which `SqlTable` reaches one table of a database."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.sql.columns import ColumnStorage, ExistingColumn, MappedColumn
from filedge_dagster.destinations.sql.names import PREFIX, fold, quote

Columns = Sequence[MappedColumn]
Constants = Mapping[MappedColumn, pa.ChunkedArray]
"""Columns that have the same value in every row, each with an array of that one value."""


class SqlDatabase(ABC):
    """A connection, its SQL dialect and one table. Methods raise this package's errors, not the driver's.

    Statements take no parameters: names go through `quote` and text through `literal`, so that no driver
    looks for placeholders in them.
    """

    table: str
    """The table's name in its schema."""
    table_key: str
    """The one spelling of the table under which its markers are kept."""
    qualified_name: str
    marker_table: str
    """The marker table, ready for SQL."""
    marker_schema: tuple[str, ...]
    """The parts that qualify the marker table's name."""

    uses_indexes: ClassVar[bool] = True
    for_update: ClassVar[str] = ""
    """What a SELECT ends with to lock its rows."""
    or_abort: ClassVar[str] = ""
    """What follows INSERT or UPDATE so that a broken constraint is always an error."""

    @property
    def target(self) -> str:
        """Our table, ready for SQL."""
        return self.in_schema(self.table)

    @abstractmethod
    def query(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Runs a statement, and returns how many rows it changed if it is a DELETE."""

    @abstractmethod
    def insert(self, into: str, columns: Columns, batches: Iterable[pa.Table], constants: Constants) -> None:
        """Inserts the rows of `batches`, which it reads lazily."""

    @abstractmethod
    def begin(self) -> None: ...

    def commit(self) -> None:
        self.execute("COMMIT")

    @abstractmethod
    def rollback(self) -> None:
        """Ends the transaction if there still is one. It never raises, which would hide the first error."""

    @abstractmethod
    def in_schema(self, table: str) -> str:
        """A table of the same schema as ours, ready for SQL."""

    @abstractmethod
    def describe(self, table: str) -> list[ExistingColumn] | None:
        """The columns of a table of the same schema as ours; None if there is no such table."""

    @abstractmethod
    def has_beside_markers(self, table: str) -> bool:
        """Whether the schema of the marker table has this table."""

    @abstractmethod
    def storage(self, field: pa.Field) -> ColumnStorage:
        """How a new column keeps this field. Raises `ValueError` if none can."""

    @abstractmethod
    def filedge_storage(self, field: pa.Field) -> ColumnStorage | None:
        """How a table that Filedge made keeps this field, where that differs."""

    @abstractmethod
    def json_texts(self, array: str) -> str:
        """A SELECT of the strings in a JSON array, which is given as an SQL literal."""

    def create_schema(self) -> None:  # noqa: B027
        """Creates the table's schema if it is missing and the database has schemas."""

    def lock_markers(self) -> None:  # noqa: B027
        """Keeps the runs of other tables from creating the marker table."""

    def lock_definition(self) -> bool:
        """Keeps other runs from creating or altering the table. Returns False if none could anyway."""
        return False

    def index(self, table: str, columns: list[str]) -> None:
        """Indexes a table of our schema for speed, if that helps and is allowed."""
        if self.uses_indexes and set(columns) not in self.indexed_columns(table):
            # A renamed table takes its indexes along, so their names cannot come from the table's.
            name, listed = f"{PREFIX}index_{os.urandom(8).hex()}", ", ".join(map(quote, columns))
            self.execute(f"CREATE INDEX {name} ON {self.in_schema(table)} ({listed})")

    def indexed_columns(self, table: str) -> list[set[str]]:
        """The columns of each index that covers a whole table of our schema."""
        return []

    def retype(self, column: MappedColumn) -> None:
        """Gives an empty column of our table the type of `column`."""
        change = f"ALTER COLUMN {quote(column.name)} TYPE {column.storage.type} USING NULL"
        self.execute(f"ALTER TABLE {self.target} {change}")

    def add_zone_statement(self, column: str) -> str:
        """The SQL with which a user turns a column of local times into one of instants."""
        name = quote(column)
        change = f"ALTER {name} TYPE TIMESTAMPTZ USING CAST({name} AS TIMESTAMP) AT TIME ZONE 'Your/Zone'"
        return f"ALTER TABLE {self.target} {change}"

    def has_values(self, column: str, where: str = "TRUE") -> bool:
        """Whether a column of our table holds anything but nulls."""
        rows = f"{self.target} WHERE {quote(column)} IS NOT NULL AND {where}"
        return bool(self.query(f"SELECT 1 FROM {rows} LIMIT 1"))

    def has_rows(self) -> bool:
        return bool(self.query(f"SELECT 1 FROM {self.target} LIMIT 1"))

    def column(self, name: str, kind: pa.DataType) -> MappedColumn:
        """A column for one of our own tables."""
        return MappedColumn(name, name, self.storage(pa.field(name, kind)))

    def mismatch(self, difference: str) -> BadInput:
        return BadInput("schema_mismatch", f"table {self.qualified_name}: {difference}")

    def temporary(self, table: str) -> str:
        """A temporary table, ready for SQL."""
        return f"temp.{table}"

    def analyze(self, table: str) -> None:  # noqa: B027
        """Updates the query planner's statistics for a temporary table that was just filled."""

    def column_name(self, field: str) -> str:
        """The name under which a field is stored."""
        return field or "_unnamed"

    def column_key(self, name: str) -> str:
        """A column name in the form in which the database compares names."""
        return fold(name)

    def same_type(self, wanted: str, existing: str) -> bool:
        return wanted == existing

    def comparable(self, sql: str, column: MappedColumn) -> str:
        """SQL for a value that compares as its Arrow original does. Text compares byte by byte."""
        return sql

    def writing_rows(self) -> AbstractContextManager[None]:
        """Marks the statements that write a delivery's rows, so that their errors fail that delivery."""
        return nullcontext()

    def normalized(self, sql: str, column: MappedColumn) -> str:
        """SQL for a value that Filedge may have stored, in the form in which we would store it."""
        return sql
