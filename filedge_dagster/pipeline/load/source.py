"""What the loader asks of a format that fills a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal
from filedge_dagster.pipeline.plan.facts import Facts

if TYPE_CHECKING:
    import pyarrow as pa

    from filedge_dagster.destinations.contract import ChangeKeys
    from filedge_dagster.readers import ReadReport


class Slice(NamedTuple):
    """Rows in memory, which may share their table with those of other deliveries."""

    table: "pa.Table"
    start: int


@dataclass(slots=True)
class LoadedRows:
    """A delivery's rows: a slice, or a function that streams them from the start.

    A stream gives batches, or for an archive pairs of a member's marker and a batch.
    """

    rows: "Slice | Callable[[], Iterator[pa.Table | tuple[Marker, pa.Table]]]"
    report: "Callable[[], ReadReport]"
    """For a stream, call it only after the last batch."""


class RowSource(Protocol):
    @property
    def schema(self) -> "pa.Schema | None":
        """The schema of all deliveries, if it is declared."""

    @property
    def change_keys(self) -> "ChangeKeys | None":
        """Set if rows are changes to apply by key."""

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        """Looks up all that bears on these files."""

    def plan(self, facts: Facts) -> Plan: ...

    def read(self, commits: Sequence[Commit], facts: Facts) -> Sequence[LoadedRows | Exception]:
        """The rows that each commit loads, or why they cannot be read. It runs on another thread."""

    def confirm(self, commit: Commit, report: "ReadReport", facts: Facts) -> Commit | Refusal:
        """Completes a commit whose rows have been read, or refuses it after all."""
