"""What the pipeline asks of a destination. Every destination passes the same conformance suite."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple, Protocol

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.row_keys import RowKey as RowKey

HASH_COLUMN = "_source_file_hash"
TIME_COLUMN = "_ingested_at"
DELETE_COLUMN = "_filedge_delete"
"""In a batch of changes, true on the rows that delete their key. It is never stored."""
ORDER_COLUMN = "_filedge_order"
"""A name that `ChangeKeys.sequence` may use for a text column that is never stored. It sorts by bytes."""

MarkerChange = tuple[Marker | None, Marker]
"""What the caller last saw of a marker, and what it becomes."""


class MarkerConflict(Unavailable):
    """Another run committed first. The caller must read the markers again, and make a new plan."""

    def __init__(self, detail: str) -> None:
        super().__init__("destination_unavailable", f"{detail}. Try again")


@dataclass(frozen=True)
class ChangeKeys:
    """How changes apply: for each value of `keys`, the row with the highest `sequence` wins."""

    keys: tuple[str, ...]
    sequence: str
    unique: bool = False
    """Whether two changes with the same key and sequence are refused even if they are equal."""


class Drift(Enum):
    """How far a table follows the schema of the rows that are staged."""

    DATA = auto()
    """The files bring their own schema. A new optional field becomes a column."""
    DECLARED = auto()
    """The config declares the schema. Columns are also widened, added if required, and may be absent."""
    RELOAD = auto()
    """As `DECLARED`, and a column whose values this load has all removed takes any type."""


class TableColumn(NamedTuple):
    """A column as the destination describes it."""

    name: str
    type: str


class Load(Protocol):
    """Collects one package of removals, rows and markers. No reader sees any of it before `commit`.

    Once a method has raised, the load can only be abandoned.
    """

    def clear(self, *, only_loaded: bool = False) -> None:
        """Removes every row, and the memory of changes by key. Call it before `stage`.

        `only_loaded` keeps the rows without a hash, which no delivery could load again.
        """

    def remove(self, keys: Collection[RowKey]) -> int:
        """Removes these rows, and returns how many there are. No key may match rows that are staged."""

    def stage(
        self,
        schema: pa.Schema,
        batches: Iterable[pa.Table],
        ingested_at: datetime,
        by: ChangeKeys | None = None,
    ) -> None:
        """Adds rows, or with `by` applies them as changes, and creates or alters the table to fit `schema`.

        Each batch has the fields of `schema`, then `HASH_COLUMN` as a dictionary array. Changes have
        `DELETE_COLUMN` too. An exception from `batches` comes through unchanged.

        A column that the user added is left alone. A column that was made for a field without values takes
        its type from the first values. Raises `BadInput` for a difference that the load's `Drift` does not
        cover (`schema_mismatch`), for times with and without a zone in one column (`ambiguous_time`), and
        for a value that cannot be stored exactly.

        Among changes, the highest sequence ever seen for a key wins, deletes included; of two deliveries
        that tie, the later wins. Raises `BadInput` for a null key or sequence, where one delivery has
        different rows at a key's highest sequence, for text sequences that have no order
        (`ambiguous_sequence`), and for a cell that is marked unchanged and has no earlier value
        (`no_earlier_value`). Raises `Unavailable` (`schema_mismatch`) if `by` has changed, and deletes that
        are remembered would be forgotten. A new table starts with no memory of earlier changes.
        """

    def commit(self, markers: Sequence[MarkerChange] = ()) -> None:
        """Commits the removals, the rows and these markers together, durably.

        Raises `MarkerConflict` if a marker is not as it was seen, or the table's head has moved. After
        `Unavailable` the package may or may not have landed, and the markers tell which.
        """


class DestinationTable(Protocol):
    """One table of an open destination, with its markers.

    Any method may raise `Unavailable`: the destination is down, locked or out of space. Where a table has a
    head in place of a lock, it shows another run's commits only after a `MarkerConflict`.
    """

    name: str
    qualified_name: str
    """The name as people know it in that destination, without credentials."""

    def columns(self) -> list[TableColumn] | None:
        """The table's columns. None if the table does not exist."""

    def markers(self, ids: Collection[str] | None = None) -> dict[str, Marker]:
        """The markers of this table, or those of some deliveries, by delivery id."""

    def markers_after(self, sequence: int) -> dict[str, Marker]:
        """The markers with a higher sequence than this, by delivery id, in order of sequence."""

    def has_rows(self) -> bool:
        """Whether the table exists and has a row. It reads one row at most."""

    def row_count(self) -> int:
        """The size of the whole table; 0 if it does not exist."""

    def rows_by_hash(self) -> dict[str, int]:
        """The rows counted by `_source_file_hash`; empty if the table does not exist."""

    def count_rows(self, keys: Sequence[RowKey]) -> list[int]:
        """The number of rows that match each key."""

    def scan(self, where: RowKey, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yields the rows that match, in no order, with all columns or those of `columns` that exist.

        A `content_hash` of `ANY_HASH` matches every row. A column that the destination has no type for comes
        as the text that is stored, and so may a nested one. Use the table for nothing else meanwhile.
        """

    def schema_changes(self, declared: pa.Schema) -> list[str]:
        """Describes what `evolve` would do, and raises what it would raise. Changes nothing."""

    def evolve(self, declared: pa.Schema) -> list[str]:
        """Alters the table, if it exists, to fit the declared columns, and describes the changes.

        It loses no value, and is safe to repeat. Raises `BadInput`, which lists the differences, where that
        cannot be done, or where no new table could hold these columns. May raise `MarkerConflict`.
        """

    def begin(self, drift: Drift = Drift.DATA) -> AbstractContextManager[Load]:
        """Starts a load. Leaving it without `Load.commit` abandons it."""
