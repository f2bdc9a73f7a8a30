"""What a table format provides to `LakeStore`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import pyarrow as pa

from filedge_dagster.destinations.schema.columns import ColumnStorage


class Bounds(NamedTuple):
    """What a file holds in one column. Dates and times are counted in days and microseconds."""

    nulls: int | None
    low: int | str | None = None
    high: int | str | None = None


class DataFile(NamedTuple):
    """A Parquet file that is in the table."""

    path: str
    rows: int | None
    """None if it must be read to tell."""
    hashes: Bounds
    entry: Any = None
    """The format's own record of it."""


class NewFile(NamedTuple):
    """A Parquet file that we wrote."""

    path: str
    size: int
    rows: int
    bounds: dict[str, Bounds]


class FileSystem(ABC):
    """Reads and writes the files of one table. What is written is durable once its block has ended."""

    @abstractmethod
    def open(self, path: str) -> Any:
        """Opens a file for reading, as a stream that pyarrow can seek in."""

    @abstractmethod
    def create(self, path: str) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def delete(self, path: str) -> None: ...


class TableFormat(ABC):
    """A snapshot of one table. Methods raise the library's own errors, and `MarkerConflict`."""

    qualified_name: str
    secrets: Sequence[str]
    """Text that no message may show."""
    compression: str
    file_system: FileSystem
    schema: pa.Schema | None
    """None if there is no table."""

    @abstractmethod
    def refresh(self) -> int:
        """Moves to the latest snapshot, and returns its head, or 0. Refuses a table that we cannot write."""

    @abstractmethod
    def storage(self, field: pa.Field) -> ColumnStorage: ...

    @abstractmethod
    def spell(self, kind: pa.DataType) -> str:
        """The format's name for a type of `schema`."""

    @abstractmethod
    def data_files(self) -> list[DataFile]: ...

    @abstractmethod
    def read(self, file: DataFile, names: Sequence[str]) -> Iterator[pa.Table]:
        """Yields all the file's rows in order, with those of these columns that it has."""

    @abstractmethod
    def alter(self, schema: pa.Schema) -> pa.Schema:
        """Notes that the next commit gives the table this schema. Returns it as data files must carry it."""

    @abstractmethod
    def data_path(self, name: str) -> str:
        """The path for a new data file. Call `alter` first."""

    @abstractmethod
    def own_path(self, name: str) -> str:
        """The path of a file of ours, in a place that the format's maintenance leaves alone."""

    @abstractmethod
    def commit(
        self, base: int, head: int, added: Sequence[NewFile], removed: Sequence[DataFile] | None
    ) -> None:
        """Commits the files, the schema and the new head, and moves to that snapshot.

        `removed` is None if the commit does not depend on which files the table has. If a column's type has
        changed, it is all of them.
        """

    @abstractmethod
    def abandon(self) -> None:
        """Forgets what `alter` has noted."""

    def row_count(self) -> int | None:
        """The size of the table, if its metadata tells."""
        counts = [file.rows for file in self.data_files()]
        return None if None in counts else sum(count or 0 for count in counts)
