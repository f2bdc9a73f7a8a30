"""The base class through which `SqlTable` reaches one table of a database."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.names import PREFIX, literal, quote
from filedge_dagster.destinations.schema.backend import TableBackend
from filedge_dagster.destinations.schema.columns import (
    ExistingColumn,
    MappedColumn,
    cannot_alter,
    cannot_retype,
)

Columns = Sequence[MappedColumn]
Constants = Mapping[MappedColumn, pa.ChunkedArray]
"""Columns that have the same value in every row, each with an array of that one value."""


class SqlDatabase(TableBackend):
    """A connection, its SQL dialect and one table. Methods raise this package's errors, not the driver's.

    Statements take no parameters: names go through `quote` and text through `literal`, so that no driver
    looks for placeholders in them.
    """

    table: str
    """The table's name in its schema."""
    table_key: str
    """The one spelling of the table under which its markers are kept."""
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
    def scan(self, schema: pa.Schema, source: str) -> Iterator[pa.Table]:
        """Yields the rows of `SELECT … source` in batches. A column of any type may be asked for as text."""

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

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits on leaving, or rolls back on any exception."""
        try:
            self.begin()
            yield
            self.commit()
        except BaseException:
            self.rollback()
            raise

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
    def json_texts(self, array: str) -> str:
        """A SELECT of the strings in a JSON array, which is given as an SQL literal."""

    def marker_width(self) -> int:
        """Returns how many columns the marker table has. It must exist."""
        return len(
            self.query(f"SELECT m.* FROM (SELECT 1 AS one) o LEFT JOIN {self.marker_table} m ON 1 = 0")[0]
        )

    def create_schema(self) -> None:
        """Creates the table's schema if it is missing and the database has schemas."""

    def lock_markers(self) -> None:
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
        self.alter_column(column.name, f"TYPE {column.storage.type} USING NULL", cannot_retype(column.field))

    def widen(self, column: MappedColumn) -> None:
        """Gives a column of our table the type of `column`, which holds all its values."""
        self.alter_column(column.name, f"TYPE {column.storage.type}", cannot_alter(column.name))

    def allow_nulls(self, name: str) -> None:
        self.alter_column(name, "DROP NOT NULL", cannot_alter(name))

    def alter_column(self, name: str, change: str, refusal: Callable[[str], BadInput]) -> None:
        """Alters a column of our table. If a view or a missing right prevents it, raises `refusal(cause)`."""
        self.execute(f"ALTER TABLE {self.target} ALTER COLUMN {quote(name)} {change}")

    def cast(self, sql: str, column_type: str) -> str:
        """SQL for a value as a column of this type stores it."""
        return f"CAST({sql} AS {column_type})"

    def equals(self, name: str, value: pa.Scalar) -> str:
        """SQL that tests whether a column has this value, which has the column's own type, or is NULL."""
        if not value.is_valid:
            return f"{quote(name)} IS NULL"
        if value.type == pa.string():  # The column may be of a type that has no `=`, such as JSON.
            return f"CAST({quote(name)} AS TEXT) = {literal(value.as_py())}"
        from filedge_dagster.destinations.schema.text import exact_text

        return f"{quote(name)} = {literal(exact_text(pa.repeat(value, 1))[0].as_py())}"

    def add_zone_statement(self, column: str) -> str:
        """The SQL with which a user turns a column of local times into one of instants."""
        name = quote(column)
        change = f"ALTER {name} TYPE TIMESTAMPTZ USING CAST({name} AS TIMESTAMP) AT TIME ZONE 'Your/Zone'"
        return f"ALTER TABLE {self.target} {change}"

    def has_values(self, column: str, *, only_loaded: bool = False) -> bool:
        loaded = f"AND {HASH_COLUMN} IS NOT NULL" if only_loaded else ""
        return bool(
            self.query(f"SELECT 1 FROM {self.target} WHERE {quote(column)} IS NOT NULL {loaded} LIMIT 1")
        )

    def has_hashes(self) -> bool:
        """Whether our table exists and has the hash column."""
        return any(self.column_key(column.name) == HASH_COLUMN for column in self.describe(self.table) or [])

    def has_rows(self) -> bool:
        return bool(self.query(f"SELECT 1 FROM {self.target} LIMIT 1"))

    def temporary(self, table: str) -> str:
        """A temporary table, ready for SQL."""
        return f"temp.{table}"

    def analyze(self, table: str) -> None:
        """Updates the query planner's statistics for a temporary table that was just filled."""

    def comparable(self, sql: str, column: MappedColumn) -> str:
        """SQL for a value that compares as its Arrow original does. Text compares byte by byte."""
        return sql

    def writing_rows(self) -> AbstractContextManager[None]:
        """Marks the statements that write a delivery's rows, so that their errors fail that delivery."""
        return nullcontext()

    def normalized(self, sql: str, column: MappedColumn) -> str:
        """SQL for a value that Filedge may have stored, in the form in which we would store it."""
        return sql
