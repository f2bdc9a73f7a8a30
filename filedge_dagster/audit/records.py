"""The audit's rows, as the other layers see them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.core.markers import Disposition
from filedge_dagster.core.members import Member
from filedge_dagster.core.provenance import Provenance


class State(StrEnum):
    PENDING = "PENDING"
    PROCESSING = "PROCESSING"
    COMMITTED = "COMMITTED"
    FAILED = "FAILED"


class Outcome(StrEnum):
    """What became of a sighting."""

    LOADED = "loaded"
    DUPLICATE = "duplicate"
    VERIFIED = "verified"
    HELD = "held"
    FAILED = "failed"
    REPLACED = "replaced"
    """The file changed or left before a load got to it."""
    RECOVERED = "recovered"
    """The audit learnt of it from a marker, or from Filedge."""


class EventKind(StrEnum):
    """The kinds of line in a delivery's history."""

    ACCEPTED = "accepted"
    ACKNOWLEDGED = "acknowledged"
    COMMITTED = "committed"
    FAILED = "failed"
    HELD = "held"
    IMPORTED = "imported"
    INTERRUPTED = "interrupted"
    RECOVERED = "recovered"
    RELOADED = "reloaded"
    REQUEUED = "requeued"
    RETRACTED = "retracted"
    SUPERSEDED = "superseded"
    VERIFIED = "verified"


REPAIRS = frozenset({EventKind.ACCEPTED, EventKind.RELOADED, EventKind.REQUEUED, EventKind.RETRACTED})
"""The events that someone asked for, and that therefore have an actor."""


class RangeState(StrEnum):
    """How far the check for gaps has followed a sighting's source range. None if the range does not count."""

    NEW = "new"
    CHAINED = "chained"
    WITHDRAWN = "withdrawn"


class Topic(StrEnum):
    """The check that raises a finding, and that later clears it."""

    ARCHIVE = "archive"
    ARRIVALS = "arrivals"
    AVAILABILITY = "availability"
    CALENDAR = "calendar"
    CUT_CHANGES = "cut_changes"
    EMPTY_TABLE = "empty_table"
    EXPORT = "export"
    HANDOVER = "handover"
    MANIFESTS = "manifests"
    RANGES = "ranges"
    HELD = "held"
    READING = "reading"
    RECONCILIATION = "reconciliation"
    ROWS_LOST = "rows_lost"
    SCHEMA = "schema"
    SIDECAR = "sidecar"
    SILENCE = "silence"
    UNCLAIMED = "unclaimed"
    UNREADABLE = "unreadable"
    WAITING = "waiting"


FILE_TOPICS = (Topic.SIDECAR, Topic.READING, Topic.HELD, Topic.HANDOVER)
"""Findings under these topics stand for as long as their file is in the folder."""


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(slots=True)
class Delivery:
    """What loads as a whole or not at all. Only `StateWriter` changes one."""

    delivery_id: str
    """The hash of the payload. A delivery that was recorded without it keeps the hash of its landed file."""
    content_hash: str
    path: str
    size: int | None
    created_at: datetime
    updated_at: datetime
    state: State = State.PENDING
    disposition: Disposition | None = None
    held: bool = False
    """Whether it is PENDING because another delivery is in its way."""
    accepted: bool = False
    """Whether someone ran `requeue --accept` on it."""
    error_code: str | None = None
    error_path: str | None = None
    error_detail: str | None = None
    attempt_count: int = 0
    retries_used: int = 0
    """The attempts that count against `retry_cap`: deaths, and failures that were not the file's fault."""
    retryable: bool = False
    """Whether the next run tries again, because the failure was not the file's fault."""
    config: str | None = None
    """The fingerprint of the config under which it failed."""
    run_id: str | None = None
    claimed_at: datetime | None = None
    claimed_by: str | None = None
    in_flight_count: int | None = None
    """How many deliveries were in flight with this one, itself included."""
    group_limit: int | None = None
    """After a death, the most deliveries that it may share a transaction with."""
    dest_table: str | None = None
    row_count: int | None = None
    quarantined_row_count: int | None = None
    quarantine_path: str | None = None
    dialect: dict[str, object] | None = None
    committed_at: datetime | None = None
    column_values: dict[str, str] | None = None
    """The values that its path and its header record give, as text, by column."""

    @property
    def retracted(self) -> bool:
        return self.disposition is Disposition.RETRACTED

    @property
    def error(self) -> Finding | None:
        if self.error_code is None:
            return None
        return Finding(self.error_code, "error", self.error_path or self.path, self.error_detail or "")

    @property
    def error_message(self) -> str | None:
        return str(self.error) if self.error_code else None


@dataclass(slots=True)
class Sighting:
    """A path at which a delivery was seen, with the manifest that lay there."""

    path: str
    content_hash: str
    size: int | None
    seen_at: datetime
    signature: str = ""
    sidecar_signature: str = ""
    modified: float | None = None
    fingerprint: Fingerprint | None = None
    delivery_id: str = ""
    """Set when the sighting is registered."""
    arrived_at: datetime | None = None
    """When this delivery was first seen at this path, if that was before `seen_at`."""
    present: bool = True
    """Whether it is still there, unchanged."""
    outcome: Outcome | None = None
    """None while it is open, which means that it waits for a load."""
    findings: list[Finding] = field(default_factory=list)
    members: Sequence[Member] | None = None
    """The data files in it, if it is an archive or a folder."""
    claims: dict[str, Any] | None = None
    """What its companion files claim about its rows, kept until they have been read."""
    path_values: dict[str, str] | None = None
    """The values that its path gives, as text, by column. Set when the sighting is registered."""
    archive_path: str | None = None
    """Where `after_load` has moved it, below `move_to`."""
    id: int = 0
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def problem(self) -> Finding | None:
        for finding in self.findings:
            if finding.severity == "error":
                return finding
        return None

    @property
    def payload_hash(self) -> str:
        return self.fingerprint.payload_hash if self.fingerprint else self.content_hash

    @property
    def is_readable(self) -> bool:
        """Whether it is still in the folder, or in the archive."""
        return self.present or self.archive_path is not None

    @property
    def size_in_memory(self) -> int:
        """What reading it whole takes: its size as it landed or unwrapped, whichever is larger."""
        return max(self.size or 0, self.fingerprint.size if self.fingerprint else 0)

    @property
    def arrival(self) -> datetime:
        return self.arrived_at or self.seen_at


class KnownFile(NamedTuple):
    """As much of a present sighting as is needed to tell that nothing changed."""

    id: int
    signature: str
    sidecar_signature: str


class HistoryEvent(NamedTuple):
    delivery_id: str
    event: EventKind
    path: str | None = None
    detail: str | None = None


class Notice(NamedTuple):
    """A finding, with the thing in the landing folder that it is about, and whose that is."""

    finding: Finding
    subject: str = ""
    owner: Provenance | None = None


class Alert(NamedTuple):
    id: int
    pipeline: str
    code: str
    path: str
    message: str
    owner: Provenance
    reached: list[str]
    """Digests of the addresses that have it already."""
