"""What the runner asks of each kind of entry."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from filedge_dagster.audit.records import Delivery
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.config.entries import Entry
from filedge_dagster.pipeline.context import RunContext, Share
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import Facts

if TYPE_CHECKING:
    from filedge_dagster.pipeline.load.source import RowSource
    from filedge_dagster.pipeline.table import TargetTable

E = TypeVar("E", bound=Entry)
PendingWork = dict[Share | None, str]
"""The runs that are needed, each with a text that stays the same for as long as its work does."""


class EntryFormat(ABC, Generic[E]):
    awaits_consumer: ClassVar[bool] = False
    """Whether, without a table, a verified delivery stays PENDING until the user's code acknowledges it."""

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.entry = cast(E, context.entry)

    @property
    def by_key(self) -> bool:
        """Whether rows are changes, applied by key."""
        return False

    @property
    def shares(self) -> int:
        """How many runs may work at once."""
        return 1

    @abstractmethod
    def discover(self) -> Discovery:
        """Lists the folder, and settles, hashes and verifies what changed."""

    @abstractmethod
    def pending_work(self) -> PendingWork:
        """Says whether a run has anything to do.

        It only lists: it opens no landed file and no destination.
        """

    @abstractmethod
    def verify(self, facts: Facts, deliveries: Mapping[str, Delivery]) -> list[Refusal]:
        """Refuses the arrivals that do not pass, for an entry without a table."""

    def source(self, target: "TargetTable", *, dry_run: bool = False) -> "RowSource":
        """What plans and reads the deliveries. Only formats that can have a `dest_table` are asked.

        With `dry_run`, reading writes no quarantine file.
        """
        raise NotImplementedError

    def follow_config(self, target: "TargetTable") -> None:
        """Brings what the markers derive from the config up to date, if that has changed."""

    def read_cache(self) -> Any:
        """Returns what `discover` read that a load would otherwise read again."""

    def use_read_cache(self, cache: Any) -> None:
        """Takes over the `read_cache` of an earlier step of the same run."""

    def mark_shown(self) -> None:
        """Notes that Dagster has shown what `discover` found, so that the sensor need not ask again."""

    def finalize(self, session: AuditSession) -> None:
        """Draws the consequences of all that has changed since the last load finished."""

    def after_load(self) -> None:
        """Moves loaded files out of the folder, if the entry asks for that."""
