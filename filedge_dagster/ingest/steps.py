"""What the loader and a source of deliveries say to each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from filedge_dagster.audit.records import Delivery, Sighting
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.core.findings import Finding

if TYPE_CHECKING:
    import pyarrow as pa

    from filedge_dagster.destinations.contract import ChangeKeys, Marker
    from filedge_dagster.readers import ReadReport


class Item(NamedTuple):
    """A sighting that a load must deal with."""

    delivery: Delivery
    sighting: Sighting
    earlier: Sequence[Sighting] = ()
    """What was seen at the same path before, oldest first."""


@dataclass(slots=True)
class Step:
    """What an item does to the table. All of it happens in one transaction."""

    item: Item
    action: Literal["load", "pass", "skip"]
    """`pass` is for a delivery that has its marker already; `skip` marks one superseded, unread."""
    supersedes: Sequence["Marker"] = ()
    grew: bool = False
    """Whether the superseded deliveries are the start of this one."""
    removal: Literal["superseded", "everything", "nothing"] = "superseded"
    """Which rows leave the table."""
    reloads: Sequence["Marker"] = ()
    """Live deliveries whose rows leave with the rest, and must be loaded again."""
    scope: str = ""
    event_time: datetime | None = None
    note: str | None = None
    report: "ReadReport | None" = None
    """Known once the rows are read."""

    @property
    def content_hash(self) -> str:
        return self.item.sighting.content_hash

    @property
    def path(self) -> str:
        return self.item.sighting.path


@dataclass
class Plan:
    """The steps that can be taken now. Items that depend on how those go are planned later."""

    steps: list[Step] = field(default_factory=list)
    refused: list[tuple[Item, FiledgeError]] = field(default_factory=list)
    held: list[tuple[Item, Finding]] = field(default_factory=list)
    later: list[Item] = field(default_factory=list)


class Slice(NamedTuple):
    """Rows in memory, which may share their table with those of other deliveries."""

    table: "pa.Table"
    start: int


class Parcel(NamedTuple):
    """A step with its rows: none, a slice, or a function that streams them and then sets its report."""

    step: Step
    schema: "pa.Schema | None" = None
    rows: "Slice | Callable[[], Iterator[pa.Table]] | None" = None


class Feed(Protocol):
    """A source of deliveries: files, or Rivet runs."""

    @property
    def schema(self) -> "pa.Schema | None":
        """The schema of all deliveries, if it is declared."""

    @property
    def change_keys(self) -> "ChangeKeys | None":
        """Set if rows are changes to apply by key."""

    def order(self, items: list[Item]) -> list[Item]: ...

    def plan(self, items: list[Item]) -> Plan:
        """Deals with at least one item."""

    def fetch(self, steps: Sequence[Step]) -> Sequence[Parcel | Exception]:
        """The rows of each step, or why it failed. Runs on another thread, so it uses no database."""

    def mark_changes(self, batch: "pa.Table") -> "pa.Table":
        """A batch as `Table.apply` takes it, but for the hash."""


def refusal(finding: Finding) -> BadInput:
    return BadInput(finding.code, f"{finding.path}: {finding.message}")
