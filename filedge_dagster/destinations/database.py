"""What a backend supplies: a connection, its dialect, and the place of one table in it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from filedge_dagster.destinations.columns import Column, Existing, Storage
from filedge_dagster.destinations.names import fold


class Database(ABC):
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

    uses_indexes: ClassVar[bool] = True
    for_update: ClassVar[str] = ""
    """What a SELECT ends with to lock its rows."""

    @abstractmethod
    def query(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Run a statement, and return how many rows it changed if it is a DELETE."""

    @abstractmethod
    def insert(
        self, into: str, columns: Sequence[Column], batches: Iterable[pa.Table], same: Mapping[Column, Any]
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
    def describe(self, table: str) -> list[Existing] | None:
        """The columns of a table of the same schema as ours; None if there is no such table."""

    @abstractmethod
    def has_markers(self) -> bool:
        """Whether the marker table exists."""

    @abstractmethod
    def storage(self, field: pa.Field) -> Storage:
        """How a new column keeps this field. Raises `ValueError` if none can."""

    @abstractmethod
    def filedge_storage(self, field: pa.Field) -> Storage | None:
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

    def index(self, name: str, table: str, columns: str) -> None:
        """Index a table of our schema for speed, if that helps and is allowed."""
        if self.uses_indexes:
            self.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {self.in_schema(table)} ({columns})")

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

    def comparable(self, sql: str, column: Column) -> str:
        """A value in the form that compares as its Arrow original does; text goes byte by byte."""
        return sql

    def as_we_write(self, sql: str, column: Column) -> str:
        """A value that Filedge may have stored, in the form that we would have given it."""
        return sql
