"""What a lake or a warehouse implements, and the package that it commits."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import pyarrow as pa

from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.packages.state import TableState
from filedge_dagster.destinations.schema.backend import TableBackend
from filedge_dagster.destinations.schema.columns import ExistingColumn


class Part(Enum):
    """One of the two sets of rows that a store keeps for a table."""

    ROWS = auto()
    """The table itself."""
    KEYS = auto()
    """The last change of each key, for a table that takes changes by key. Our own columns are in it."""


class Clear(Enum):
    NOTHING = auto()
    LOADED = auto()
    """The rows that have a hash."""
    ALL = auto()


@dataclass
class PartChange:
    """What a commit does to one part: it clears, then removes, then adds the staged rows."""

    columns: list[ExistingColumn] | None
    """The columns after the commit; None if the part still does not exist.

    They are the present ones, of which some may be wider or no longer NOT NULL, and then any new ones. A type
    that is not wider comes only for a column that this commit leaves without values. `Part.KEYS` may get
    wholly other columns when it is cleared.
    """
    clear: Clear = Clear.NOTHING
    removals: list[pa.Table] = field(default_factory=list)
    """Each removes the rows that equal one of its own in all of its columns. NULL equals NULL."""
    staged: list[Any] = field(default_factory=list)
    """What `PackageStore.stage` returned."""

    @property
    def removes_rows(self) -> bool:
        return self.clear is not Clear.NOTHING or bool(self.removals)


@dataclass
class LoadPackage:
    """All that one commit changes."""

    base: TableState
    """The state that was read. The commit must fail unless the table still has its head."""
    state: TableState
    rows: PartChange
    keys: PartChange
    markers: list[Marker]
    """Each takes the place of the marker with its delivery id."""


class PackageStore(TableBackend):
    """One table of a lake or a warehouse.

    Methods raise this package's errors, without credentials. Values come and go in the `arrow` type of their
    column, under the column's exact name. A store that has snapshots reads from the one that the last
    `refresh` found.
    """

    @abstractmethod
    def refresh(self) -> TableState:
        """Reads the present head and state, or `TableState()` if there is none. Creates nothing."""

    @abstractmethod
    def describe(self, part: Part) -> list[ExistingColumn] | None:
        """The columns of a part, each with its `arrow` type; None if the part does not exist."""

    @abstractmethod
    def read_markers(self, ids: Collection[str] | None, after: int | None) -> Iterable[Marker]:
        """The present markers: all, or those with these delivery ids, or with a sequence above `after`."""

    @abstractmethod
    def row_count(self) -> int:
        """The size of the table, which exists."""

    @abstractmethod
    def read(self, part: Part, columns: Sequence[str], match: pa.Table | None = None) -> Iterator[pa.Table]:
        """Yields some columns of a part that exists. `match` selects rows as a removal would, each once."""

    @abstractmethod
    def count_by(self, columns: Sequence[str], match: pa.Table | None = None) -> Iterable[pa.Table]:
        """Counts the table's rows by these columns, as tables of them and a count. A group may come in parts.

        Rows that `match` does not select may be left out.
        """

    @abstractmethod
    def stage(self, part: Part, columns: Sequence[ExistingColumn], batches: Iterator[pa.Table]) -> Any:
        """Writes rows where no reader sees them, under a name of their own, and returns a handle.

        `columns` are those that the part is to have. All batches have the same ones of them, and leave the
        others to their default. The hash may be a dictionary array. An exception from `batches` comes through
        unchanged, and what was written by then is dropped.
        """

    @abstractmethod
    def commit(self, package: LoadPackage) -> None:
        """Commits the rows, removals, markers and state together, if the head is still the base's.

        Columns may be changed first, in a step that is safe to repeat. Raises `MarkerConflict` if it is
        certain that nothing landed because someone else committed, and `BadInput` if it is certain that
        nothing landed because of a value. After any other error the outcome counts as unknown.
        """

    @abstractmethod
    def release(self, staged: Sequence[Any], *, landed: bool | None) -> None:
        """Ends a load, and drops what is no longer needed. It never raises.

        `landed` is None if the outcome is unknown. A commit may then still be under way, and need its rows.
        """

    def settle(self, package: LoadPackage) -> TableState:
        """Reads the state after a commit whose outcome is unknown. Override it if a read may lag behind."""
        return self.refresh()

    def has_rows(self) -> bool:
        return self.row_count() > 0
