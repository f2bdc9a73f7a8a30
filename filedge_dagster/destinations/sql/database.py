"""What a backend supplies: a connection, its dialect, and the place of one table in it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import pyarrow as pa

from filedge_dagster.destinations.sql.columns import ColumnStorage, ExistingColumn, MappedColumn
from filedge_dagster.destinations.sql.names import MARKER_TABLE, PREFIX, fold, quote


class SqlDatabase(ABC):
    """Methods raise this package's errors, never the driver's.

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

    @abstractmethod
    def query(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Run a statement, and return how many rows it changed if it is a DELETE."""

    @abstractmethod
    def insert(
        self,
        into: str,
        columns: Sequence[MappedColumn],
        batches: Iterable[pa.Table],
        constants: Mapping[MappedColumn, Any],
    ) -> None:
        """Add the rows of `batches`, pulled lazily. `same` has one-value arrays that every row gets."""

    @abstractmethod
    def begin(self) -> None: ...

    def commit(self) -> None:
        self.execute("COMMIT")

    @abstractmethod
    def rollback(self) -> None:
        """End the transaction if there still is one. Never raises, which would hide the first error."""

    @abstractmethod
    def in_schema(self, table: str) -> str:
        """A table of the same schema as ours, ready for SQL."""

    @abstractmethod
    def describe(self, table: str) -> list[ExistingColumn] | None:
        """The columns of a table of the same schema as ours; None if there is no such table."""

    @abstractmethod
    def has_beside_markers(self, table: str) -> bool:
        """Whether the schema of the marker table has this table."""

    def has_markers(self) -> bool:
        """Whether the marker table exists."""
        return self.has_beside_markers(MARKER_TABLE)

    @abstractmethod
    def storage(self, field: pa.Field) -> ColumnStorage:
        """How a new column keeps this field. Raises `ValueError` if none can."""

    @abstractmethod
    def filedge_storage(self, field: pa.Field) -> ColumnStorage | None:
        """How a table that Filedge made keeps this field, where that differs."""

    @abstractmethod
    def json_texts(self, array: str) -> str:
        """A SELECT of the strings in a JSON array, which is given as an SQL literal."""

    @abstractmethod
    def create_schema(self) -> None:
        """Make sure that the table's schema exists."""

    def lock_markers(self) -> None:  # noqa: B027
        """Keep the runs of other tables from creating the marker table."""

    def lock_definition(self) -> bool:
        """Keep other runs from creating or altering the table; False where none could."""
        return False

    def index(self, table: str, columns: list[str]) -> None:
        """Index a table of our schema for speed, if that helps and is allowed."""
        if self.uses_indexes and set(columns) not in self.indexed_columns(table):
            # A renamed table takes its indexes along, so their names cannot come from the table's.
            name, listed = f"{PREFIX}index_{os.urandom(8).hex()}", ", ".join(map(quote, columns))
            self.execute(f"CREATE INDEX {name} ON {self.in_schema(table)} ({listed})")

    def indexed_columns(self, table: str) -> list[set[str]]:
        """The columns of each index that covers a whole table of our schema."""
        return []

    def retype(self, column: MappedColumn) -> None:
        """Give a column of our table that holds no value the type of `column`."""
        change = f"ALTER COLUMN {quote(column.name)} TYPE {column.storage.type} USING NULL"
        self.execute(f"ALTER TABLE {self.in_schema(self.table)} {change}")

    def add_zone_statement(self, column: str) -> str:
        """The SQL with which a user turns a column of local times into one of instants."""
        name = quote(column)
        change = f"ALTER {name} TYPE TIMESTAMPTZ USING CAST({name} AS TIMESTAMP) AT TIME ZONE 'Your/Zone'"
        return f"ALTER TABLE {self.in_schema(self.table)} {change}"

    def has_values(self, column: str, where: str = "TRUE") -> bool:
        """Whether a column of our table holds anything but nulls."""
        rows = f"{self.in_schema(self.table)} WHERE {quote(column)} IS NOT NULL AND {where}"
        return bool(self.query(f"SELECT 1 FROM {rows} LIMIT 1"))

    def temporary(self, table: str) -> str:
        """A temporary table, ready for SQL."""
        return f"temp.{table}"

    def analyze(self, table: str) -> None:  # noqa: B027
        """Tell the planner about a temporary table that was just filled."""

    def column_name(self, field: str) -> str:
        """The name under which a field is stored."""
        return field or "_unnamed"

    def column_key(self, name: str) -> str:
        """Two column names with the same key are the same to the database."""
        return fold(name)

    def same_type(self, wanted: str, existing: str) -> bool:
        return wanted == existing

    def comparable(self, sql: str, column: MappedColumn) -> str:
        """A value in the form that compares as its Arrow original does; text goes byte by byte."""
        return sql

    def writing_rows(self) -> AbstractContextManager[None]:
        """Mark the statements that write a delivery's rows, whose errors are then that delivery's."""
        return nullcontext()

    def normalized(self, sql: str, column: MappedColumn) -> str:
        """A value that Filedge may have stored, in the form that we would have given it."""
        return sql
