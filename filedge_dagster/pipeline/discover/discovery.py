"""What a look at a landing folder found, and what the audit says is worth another look."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from filedge_dagster.audit.records import KnownFile, Notice, Outcome, Sighting, State, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress, StateRecord
from filedge_dagster.pipeline.context import RunContext


class TopicReport(NamedTuple):
    """All that stands under a topic for these subjects, or else for all subjects in the run's share."""

    topic: Topic
    notices: Sequence[Notice]
    subjects: Collection[str] | None = None


@dataclass
class Discovery:
    """Audit records that are not written yet."""

    sightings: list[Sighting] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    known: dict[str, KnownFile] = field(default_factory=dict)
    """What the audit held for these paths at the time."""
    rechecked: list[Sighting] = field(default_factory=list)
    """Stored sightings whose companions changed, and still say the same."""
    reopened: list[Sighting] = field(default_factory=list)
    """Archived sightings that get another try."""
    reports: list[TopicReport] = field(default_factory=list)
    state: list[tuple[StateRecord, str]] = field(default_factory=list)
    """Each record with its scope."""


def is_reconfigured(context: RunContext, session: AuditSession) -> bool:
    return session.state.get(Progress).config not in (None, context.config)


def stale_sightings(context: RunContext, session: AuditSession) -> list[Sighting]:
    """The landed and archived files of the deliveries that failed under another config."""
    failed = session.deliveries.unfinished(State.FAILED)
    ids = [d.delivery_id for d in failed if d.config != context.config and not d.retracted]
    return [sighting for sightings in session.sightings.of(ids).values() for sighting in sightings]


def stale_archived(context: RunContext, session: AuditSession) -> list[Sighting]:
    """The archived files of this run's share that could not be loaded again under another config."""
    return [s for s in stale_sightings(context, session) if not s.present and context.owns(s.path)]


def stale_refusals(context: RunContext, session: AuditSession) -> set[str]:
    """The paths of files that were refused under another config, and so get another try."""
    paths = {sighting.path for sighting in stale_sightings(context, session) if sighting.present}
    if is_reconfigured(context, session):
        paths.update(session.sightings.passed_over())
        if context.dest_table:  # What has not loaded yet may unwrap to something else now.
            paths.update(*map(session.sightings.paths_with, (None, Outcome.VERIFIED, Outcome.HELD)))
    return paths


def backlog(context: RunContext, session: AuditSession) -> set[str]:
    """The paths for which the audit holds work, whatever is in the folder. `""` stands for loose ends."""
    paths = stale_refusals(context, session).union(session.sightings.paths_with(None))
    due = {
        d.delivery_id: d.path
        for d in session.deliveries.unfinished()
        if (d.retryable or (context.dest_table and d.state is not State.FAILED and not d.held))
        and d.path not in paths
    }
    # Copies may lie in other shares than the path from which the delivery was last tried.
    seen = session.sightings.of(due)
    for delivery_id, path in due.items():
        paths.update([sighting.path for sighting in seen[delivery_id]] or [path])
    has_loose_ends = session.state.get(Progress).unfinished or is_reconfigured(context, session)
    return paths or ({""} if has_loose_ends else set())
