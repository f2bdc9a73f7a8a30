"""What the engine asks of a destination. Every backend passes the same tests."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.markers import Marker

HASH_COLUMN = "_source_file_hash"
TIME_COLUMN = "_ingested_at"
DELETE_COLUMN = "_filedge_delete"
"""In a batch of changes, true on the rows that delete their key. It is never stored."""
ORDER_COLUMN = "_filedge_order"
"""A name that `ChangeKeys.sequence` may use for a text column of the batch that is never stored."""
UNCHANGED_PREFIX = "_filedge_unchanged_"
"""With a field's name, a column of a batch of changes that is true where the row keeps its value."""


class MarkerConflict(Exception):
    """Another run wrote one of these markers first. The transaction must be rolled back."""


@dataclass(frozen=True)
class ChangeKeys:
    """How changes apply: for each value of `keys`, the row with the highest `sequence` wins."""

    keys: tuple[str, ...]
    sequence: str


class TableColumn(NamedTuple):
    """A column as the database describes it."""

    name: str
    type: str


class DestinationTable(ABC):
    """One table of an open destination, with its markers.

    Any method may raise `Unavailable`: the database is down, locked or out of space.
    """

    name: str
    qualified_name: str
    """The name as people know it in that database, without credentials."""

    @abstractmethod
    def columns(self) -> list[TableColumn] | None:
        """None if the table does not exist."""

    @abstractmethod
    def markers(self, ids: Collection[str] | None = None) -> dict[str, Marker]:
        """The markers of this table, or those of some deliveries, by delivery id."""

    @abstractmethod
    def markers_after(self, sequence: int) -> dict[str, Marker]:
        """The markers with a higher sequence than this, by delivery id, in order of sequence."""

    @abstractmethod
    def has_rows(self) -> bool:
        """Whether the table exists and has a row. It reads one row at most."""

    @abstractmethod
    def row_count(self) -> int:
        """The size of the whole table; 0 if it does not exist."""

    @abstractmethod
    def rows_by_hash(self) -> dict[str, int]:
        """The rows counted by `_source_file_hash`; empty if the table does not exist."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Commit durably on leaving, or roll back on any exception. The methods below need one.

        Once one of them has raised, the transaction can only be rolled back.
        """

    @abstractmethod
    def prepare(self, schema: pa.Schema) -> list[str]:
        """Create the table for rows of `schema`, or fit it to them, and return the names of added columns.

        A new nullable field becomes a column, and a column that the user added is left alone. A column
        that was made for a field without values takes its type from the first values. Times with and
        without a zone do not share a column (`ambiguous_time`). Any other difference raises `BadInput`
        (`schema_mismatch`), which lists it. A new table starts with no memory of earlier changes by key.
        """

    @abstractmethod
    def append(self, batches: Iterable[pa.Table], ingested_at: datetime) -> None:
        """Add rows. Each batch has the prepared fields, then `HASH_COLUMN` as a dictionary array.

        Raises `BadInput` if the database cannot hold a value exactly. An exception from `batches` comes
        through unchanged.
        """

    @abstractmethod
    def apply(self, batches: Iterable[pa.Table], by: ChangeKeys, ingested_at: datetime) -> None:
        """Apply changes by key. Batches are as for `append`, with `DELETE_COLUMN` too.

        The highest sequence ever seen for a key wins, deletes included; of two deliveries that tie, the
        later wins. Raises `BadInput` for a null key or sequence, and where one delivery has different rows
        at a key's highest sequence, for text sequences that have no order (`ambiguous_sequence`), and for a
        cell that is marked unchanged and has no earlier value (`no_earlier_value`).
        """

    @abstractmethod
    def delete(self, hashes: Collection[str]) -> int:
        """Remove the rows of these deliveries, and return how many there were."""

    @abstractmethod
    def clear(self) -> None:
        """Remove every row, and the memory of changes by key."""

    @abstractmethod
    def clear_loaded(self) -> None:
        """As `clear`, but keep the rows without a hash, which no delivery brought and none can bring back."""

    @abstractmethod
    def mark(self, changes: Sequence[tuple[Marker | None, Marker]]) -> None:
        """Write markers, each given as (what the caller last saw, what it becomes).

        Raises `MarkerConflict` if one exists that was not expected, or differs from what was seen in
        `state`, `in_table` or `sequence`.
        """
