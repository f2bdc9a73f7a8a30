"""What the pipeline asks of a destination. Every database passes the same tests."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

import pyarrow as pa

from filedge_dagster.core.markers import Marker

HASH_COLUMN = "_source_file_hash"
TIME_COLUMN = "_ingested_at"
DELETE_COLUMN = "_filedge_delete"
"""In a batch of changes, true on the rows that delete their key. It is never stored."""
ORDER_COLUMN = "_filedge_order"
"""A name that `ChangeKeys.sequence` may use for a text column of the batch that is never stored."""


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


class DestinationTable(Protocol):
    """One table of an open destination, with its markers.

    Any method may raise `Unavailable`: the database is down, locked or out of space.
    """

    name: str
    qualified_name: str
    """The name as people know it in that database, without credentials."""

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

    def transaction(self) -> AbstractContextManager[None]:
        """Commits durably on leaving, or rolls back on any exception. The methods below need one.

        Once one of them has raised, the transaction can only be rolled back.
        """

    def prepare(self, schema: pa.Schema) -> list[str]:
        """Creates or alters the table for rows of `schema`, and returns the names of added columns.

        A new nullable field becomes a column, and a column that the user added is left alone. A column
        that was made for a field without values takes its type from the first values. Times with and
        without a zone do not share a column (`ambiguous_time`). Any other difference raises `BadInput`
        (`schema_mismatch`), which lists it. A new table starts with no memory of earlier changes by key.
        """

    def append(self, batches: Iterable[pa.Table], ingested_at: datetime) -> None:
        """Adds rows. Each batch has the prepared fields, then `HASH_COLUMN` as a dictionary array.

        Raises `BadInput` if the database cannot hold a value exactly. An exception from `batches` comes
        through unchanged.
        """

    def apply(self, batches: Iterable[pa.Table], by: ChangeKeys, ingested_at: datetime) -> None:
        """Applies changes by key. Batches are as for `append`, with `DELETE_COLUMN` too.

        The highest sequence ever seen for a key wins, deletes included; of two deliveries that tie, the
        later wins. Raises `BadInput` for a null key or sequence, and where one delivery has different rows
        at a key's highest sequence, for text sequences that have no order (`ambiguous_sequence`), and for a
        cell that is marked unchanged and has no earlier value (`no_earlier_value`). Raises `Unavailable`
        (`schema_mismatch`) if `by` has changed, and deletes that are remembered would be forgotten.
        """

    def delete(self, hashes: Collection[str]) -> int:
        """Removes the rows of these deliveries, and returns how many there were."""

    def clear(self) -> None:
        """Removes every row, and the memory of changes by key."""

    def clear_loaded(self) -> None:
        """Like `clear`, but keeps the rows without a hash, which no delivery could load again."""

    def mark(self, changes: Sequence[tuple[Marker | None, Marker]]) -> None:
        """Writes markers, each given as (what the caller last saw, what it becomes).

        Raises `MarkerConflict` if one exists that was not expected, or differs from what was seen in
        `state`, `in_table` or `sequence`.
        """
