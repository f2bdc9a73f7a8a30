"""The audit's rows, as the other layers see them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import Provenance

State = Literal["PENDING", "PROCESSING", "COMMITTED", "FAILED"]
STATES: tuple[State, ...] = ("PENDING", "PROCESSING", "COMMITTED", "FAILED")
Outcome = Literal["loaded", "duplicate", "verified", "held", "failed", "replaced", "recovered"]
ACCEPTED: tuple[Outcome, ...] = ("loaded", "duplicate", "recovered")
"""The outcomes of a sighting whose bytes were committed."""


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(slots=True)
class Delivery:
    """What loads as a whole or not at all."""

    content_hash: str
    path: str
    size: int | None
    created_at: datetime
    updated_at: datetime
    state: State = "PENDING"
    attempt_count: int = 0
    error_message: str | None = None
    retryable: bool = False
    """Whether the next run tries again, because the failure was not the file's fault."""
    config: str | None = None
    """The fingerprint of the config under which it failed."""
    run_id: str | None = None
    claimed_at: datetime | None = None
    claimed_by: str | None = None
    company: int | None = None
    """How many deliveries were in flight with this one, itself included."""
    group_limit: int | None = None
    """After a death, the most deliveries that it may share a transaction with."""
    dest_table: str | None = None
    row_count: int | None = None
    quarantined_row_count: int | None = None
    quarantine_path: str | None = None
    dialect: dict[str, Any] | None = None
    disposition: Literal["live", "superseded", "retracted"] | None = None
    sequence: int | None = None
    scope: str | None = None
    event_time: datetime | None = None
    grew_into: str | None = None
    committed_at: datetime | None = None
    mishaps: int = 0
    """The attempts that count against `retry_cap`: deaths, and failures that were not the file's fault."""

    @property
    def retracted(self) -> bool:
        return self.disposition == "retracted"

    @property
    def held(self) -> bool:
        """Whether it waits for its range to stop overlapping another's."""
        return self.state == "PENDING" and (self.error_message or "").startswith("range_overlap:")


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
    present: bool = True
    """Whether it is still there, unchanged."""
    resent: bool = True
    """False if the same bytes were at this path already, and nobody wrote them again."""
    outcome: Outcome | None = None
    """None until a load has dealt with it."""
    findings: list[Finding] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)
    id: int = 0

    @property
    def problem(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.severity == "error"), None)


class Known(NamedTuple):
    """As much of a present sighting as is needed to tell that nothing changed."""

    id: int
    signature: str
    sidecar_signature: str


class Event(NamedTuple):
    """A line of a delivery's history."""

    content_hash: str
    event: str
    path: str | None = None
    detail: str | None = None


class Notice(NamedTuple):
    """A finding, with the path in the landing folder that it is about, and whose it is."""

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
