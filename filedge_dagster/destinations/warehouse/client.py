"""What the shared code asks of a warehouse's client."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import MappingProxyType
from typing import IO, Any, NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable

PAGE_ROWS = 50_000
"""How many rows of a result are in memory at a time."""


class Statement(NamedTuple):
    """SQL, or a part of it, and its parameters. They are all text, in the order in which they appear."""

    sql: str
    parameters: Mapping[str, str] = MappingProxyType({})


class WarehouseColumn(NamedTuple):
    """A column as the warehouse describes it."""

    name: str
    type: str
    arrow: pa.DataType | None
    """None for a type that we never write, such as a geography."""
    generated: bool = False
    nullable: bool = True
    max_length: int | None = None
    has_collation: bool = False
    has_policy: bool = False
    """Whether access to it is restricted, or the table's keys or layout depend on it."""


class TransactionAborted(Unavailable):
    """The warehouse rolled a transaction back, maybe because another was under way."""


class WarehouseClient(ABC):
    """A connection to one schema or dataset. Its methods raise only this package's errors."""

    namespace: str
    """The schema or dataset, as people know it."""
    wait_seconds: float
    max_value_bytes: Mapping[pa.DataType, int]

    @abstractmethod
    def errors(self) -> AbstractContextManager[None]:
        """Turns the library's errors into ours, without credentials or the values of cells."""

    @abstractmethod
    def quote(self, name: str) -> str:
        """Returns a column's name for SQL."""

    @abstractmethod
    def table(self, name: str) -> str:
        """Returns a table's name for SQL."""

    @abstractmethod
    def placeholder(self, name: str) -> str:
        """Returns the SQL that stands for a parameter."""

    @abstractmethod
    def cast(self, sql: str, kind: pa.DataType) -> str:
        """Returns the SQL that casts an expression to the type that holds `kind`."""

    @abstractmethod
    def describe(self, table: str) -> list[WarehouseColumn] | None:
        """Returns a table's columns, or None if it does not exist."""

    @abstractmethod
    def execute(self, sql: str) -> None:
        """Runs one statement outside any transaction."""

    @abstractmethod
    def pages(self, query: Statement) -> Iterator[Sequence[Sequence[Any]]]:
        """Yields the rows of a query, some at a time."""

    @abstractmethod
    def create_table(self, table: str, schema: pa.Schema) -> None:
        """Creates a table, unless it exists."""

    @abstractmethod
    def add_columns(self, table: str, schema: pa.Schema) -> None:
        """Adds the columns that the table lacks."""

    @abstractmethod
    def drop_table(self, table: str) -> None:
        """Drops a table, if it exists."""

    @abstractmethod
    def create_staging_table(self, table: str, schema: pa.Schema) -> None:
        """Creates a table that the warehouse drops by itself if this process dies."""

    @abstractmethod
    def upload(self, table: str, schema: pa.Schema, parquet: IO[bytes]) -> int:
        """Adds a Parquet file's rows to a staging table, and returns how many arrived."""

    @abstractmethod
    def transact(self, guard: Statement, statements: Sequence[Statement]) -> None:
        """Runs an UPDATE and then more DML in one transaction, and commits if that UPDATE changed one row.

        Otherwise it raises `MarkerConflict` or `TransactionAborted`. Raises `BadInput` for a refused value.
        """

    @abstractmethod
    def await_transaction(self, lock: str) -> None:
        """Waits until the last transaction has ended. `lock` is an UPDATE of its first table to no effect."""

    @abstractmethod
    def close(self) -> None:
        """Ends the connection. It never raises."""

    @contextmanager
    def creating(self, table: str) -> Iterator[None]:
        """Ignores a failure to create a table that another run has created at the same time."""
        try:
            yield
        except Unavailable:
            if self.describe(table) is None:
                raise

    def staged_type(self, kind: pa.DataType) -> pa.DataType:
        """Returns the type in which values of `kind` are uploaded."""
        return kind

    def selected(self, sql: str, kind: pa.DataType) -> str:
        """Returns the SQL that fetches a value in a form from which Arrow builds `kind`."""
        return sql

    def read(self, query: Statement, schema: pa.Schema) -> Iterator[pa.Table]:
        """Yields the result of a query as tables of `schema`."""
        for page in self.pages(query):
            if page:
                with self.errors():
                    columns = zip(zip(*page, strict=True), schema.types, strict=True)
                    arrays = [pa.array(values, kind) for values, kind in columns]
                yield pa.Table.from_arrays(arrays, schema=schema)

    def rows(self, sql: str) -> list[Sequence[Any]]:
        """Returns a small result."""
        return [row for page in self.pages(Statement(sql)) for row in page]
