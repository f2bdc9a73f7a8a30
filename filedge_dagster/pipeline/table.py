"""Applies commits to an open table, and records them in the audit. Loads, repairs and recovery all use it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from filedge_dagster.audit.records import EventKind, HistoryEvent, Notice, Outcome, Sighting, Topic, now
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress, Watermark
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.interrupts import preserve_interrupts
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.destinations.contract import DestinationTable, Drift, Load, RowKey
from filedge_dagster.manifests.claims import FALSE_CLAIMS
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.plan.actions import Commit, changed_markers, with_riders
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.reading_config import ReadingConfig
from filedge_dagster.pipeline.reading_warnings import follow_up_warnings
from filedge_dagster.pipeline.result import TableFacts
from filedge_dagster.pipeline.row_keys import row_keys

if TYPE_CHECKING:
    import pyarrow as pa

CONFLICT_TRIES = 50
"""How often a run plans again because another has committed first."""


class Committed(NamedTuple):
    commits: Sequence[Commit]
    markers: list[Marker]
    rows_removed: int = 0


class TargetTable:
    def __init__(self, context: RunContext, table: DestinationTable, *, by_key: bool) -> None:
        self.table = table
        self.by_key = by_key
        self.watermark = Watermark(table.qualified_name)
        self.has_changed = False
        self._context = context

    @cached_property
    def reading_config(self) -> ReadingConfig:
        return ReadingConfig.of(self._context.entry)

    def advance(self, markers: Sequence[Marker]) -> None:
        """Moves the watermark past these markers, so that each later change takes a higher sequence."""
        last = max(reversed(markers), key=lambda marker: marker.sequence, default=None)
        if last and last.sequence >= self.watermark.sequence:
            self.watermark = replace(self.watermark, sequence=last.sequence, delivery_id=last.delivery_id)

    def commit(
        self,
        commits: Sequence[Commit],
        facts: Facts,
        write_rows: Callable[[Load, datetime], Sequence[Commit]] | None = None,
        *,
        keep_names: bool = False,
        drift: Drift = Drift.DATA,
    ) -> Committed:
        """Applies commits in one transaction, and brings `facts.markers` up to date.

        `write_rows` stages the rows of the commits that load, and returns all the commits as they turned out.
        Raises `MarkerConflict` if another run has committed first.
        """
        table, moment = self.table, now()
        removes = self._removed_keys(commits, facts)
        if not (write_rows or removes or changed_markers(commits, facts.markers, facts.names, keep_names)):
            return Committed(commits, [])
        with preserve_interrupts(), table.begin(drift) as load:
            if any(commit.clears for commit in commits):
                load.clear(only_loaded=self.by_key)
            removed = load.remove(removes)
            if write_rows:
                commits = write_rows(load, moment)
                if late := self._removed_keys(commits, facts) - removes:
                    load.remove(late)
            markers = list(self._sequenced(commits, facts, moment, keep_names))
            load.commit([(facts.markers.get(marker.delivery_id), marker) for marker in markers])
        facts.markers.update((marker.delivery_id, marker) for marker in markers)
        self.advance(markers)
        self.has_changed = True
        return Committed(commits, markers, removed)

    def record(
        self, committed: Committed, facts: Facts, dialects: Mapping[str, dict[str, object]] | None = None
    ) -> None:
        """Stores in the audit what a transaction did, and adds it to the run's result."""
        context, commits = self._context, list(with_riders(committed.commits))
        concluded = [(commit, commit.sighting) for commit in commits if commit.sighting and commit.concludes]
        for commit, sighting in concluded:
            self._conclude(commit, sighting, facts.markers[sighting.delivery_id])
        sightings = [sighting for _, sighting in concluded]
        events = [event for commit in commits for event in _events(commit, facts)]
        with context.writing() as session:
            context.writer(session).record(self.table.name, committed.markers, sightings, events, dialects)
            report_sidecars(
                context,
                session,
                [s for s in sightings if not facts.markers[s.delivery_id].is_retracted],
                facts,
            )
            read = [(commit, sighting) for commit, sighting in concluded if commit.load or commit.findings]
            notices = [
                Notice(finding, s.path, s.provenance) for commit, s in read for finding in commit.findings
            ]
            context.report(session, Topic.READING, notices, (sighting.path for _, sighting in read))
            follow_up_warnings(session, notices, committed.markers)
            touched = [m for commit in commits for m in (commit.load, *commit.parts, *commit.leaving) if m]
            subjects = {subject for m in touched for subject in (m.delivery_id, m.content_hash)}
            context.report(session, Topic.RECONCILIATION, [], subjects)
            if dialects:
                session.state.update(ReadingConfig, self.reading_config.digest, **vars(self.reading_config))
            self.save_watermark(session, unfinished=True)

    def save_watermark(self, session: AuditSession, *, unfinished: bool) -> None:
        """Call this in the audit transaction that records the latest changes."""
        scope = self._context.worker or ""
        if self.watermark != replace(session.state.get(Watermark, scope), had_rows=False) or unfinished:
            session.state.put(replace(self.watermark, had_rows=self.by_key and self.table.has_rows()), scope)
        if unfinished:
            session.state.update(Progress, unfinished=True)

    def describe(self) -> TableFacts:
        return TableFacts(self.table.qualified_name, self.table.row_count(), self.table.columns())

    def can_take(self, declared: "pa.Schema | None") -> bool:
        """Whether the table can be fitted to the declared columns, and keep every value."""
        try:
            if declared is not None:
                self.table.schema_changes(declared)
        except BadInput:
            return False
        return True

    def _removed_keys(self, commits: Sequence[Commit], facts: Facts) -> set[RowKey]:
        markers = [marker for commit in commits for marker in commit.removes if not marker.members]
        if not markers:
            return set()
        with self._context.reading() as session:
            alike = session.markers.with_row_hashes({marker.content_hash for marker in markers})
        return set(row_keys(markers, (alike | facts.markers).values()))

    def _sequenced(
        self, commits: Sequence[Commit], facts: Facts, moment: datetime, keep_names: bool
    ) -> Iterator[Marker]:
        """Gives each changed marker a new sequence, so that no run that follows the markers misses it."""
        loaded = {m.delivery_id for commit in commits if commit.load for m in (commit.load, *commit.parts)}
        sequence, read_with = self.watermark.sequence, self.reading_config.digest if loaded else None
        for marker in changed_markers(commits, facts.markers, facts.names, keep_names):
            before = facts.markers.get(marker.delivery_id)
            sequence = max(sequence, before.sequence if before else 0) + 1
            if marker.delivery_id in loaded:
                yield marker._replace(
                    sequence=sequence,
                    committed_at=moment,
                    read_with=read_with,
                    load_order=marker.load_order or sequence,
                )
            else:
                yield marker._replace(sequence=sequence)

    def _conclude(self, commit: Commit, sighting: Sighting, marker: Marker) -> None:
        result = self._context.result
        is_original = commit.load or marker.path in (sighting.path, "")
        sighting.outcome = Outcome.LOADED if is_original else Outcome.DUPLICATE
        if commit.load and marker.members and not commit.parts:
            result.duplicates += 1
            result.add_file(sighting, "duplicate", detail="each of its members came before")
        elif commit.load:
            loaded = commit.parts or [marker]
            result.committed += 1
            result.rows_committed += (rows := sum(part.rows for part in loaded))
            result.quarantined_rows += sum(part.quarantined_rows or 0 for part in loaded)
            result.add_file(sighting, "loaded", rows)
        elif commit.note:
            result.add_file(sighting, "superseded", 0, commit.note)
        elif is_original:
            result.add_file(sighting, "already loaded")
        else:
            result.duplicates += 1
            result.add_file(sighting, "duplicate", detail=f"the same content as {marker.path}")


def report_sidecars(
    context: RunContext, session: AuditSession, sightings: Sequence[Sighting], facts: Facts
) -> None:
    """Reports what is wrong with the manifests of deliveries that got in, unless someone has accepted that.

    For a data file that is a warning. For a Rivet run it stays an error, since the export is damaged.
    """
    is_lenient = isinstance(context.entry, Pipeline)
    notices = [
        Notice(finding.as_warning() if is_lenient else finding, sighting.path, sighting.provenance)
        for sighting in sightings
        for finding in sighting.findings
        if finding.code != "manifest_missing"
        if not (finding.code in FALSE_CLAIMS and facts.is_accepted(sighting))
    ]
    context.report(session, Topic.SIDECAR, notices, (sighting.path for sighting in sightings))


def _events(commit: Commit, facts: Facts) -> Iterator[HistoryEvent]:
    sighting = commit.sighting
    for marker in commit.leaving:
        if marker.is_retracted:
            yield HistoryEvent(marker.delivery_id, EventKind.RETRACTED, marker.path, commit.note)
        elif marker.cause is Cause.ORIGIN_LEFT:
            detail = "the file that its rows were mended from has left the table, or now has them itself"
            yield HistoryEvent(marker.delivery_id, EventKind.SUPERSEDED, marker.path, detail)
        else:
            how = "grew into" if marker.cause is Cause.GREW else "replaced by"
            detail = commit.note or (f"{how} {sighting.path} ({sighting.content_hash})" if sighting else "")
            yield HistoryEvent(marker.delivery_id, EventKind.SUPERSEDED, marker.path, detail)
    if commit.load:
        if facts.reloading == commit.load.delivery_id:
            yield HistoryEvent(commit.load.delivery_id, EventKind.RELOADED, commit.load.path, facts.reason)
        yield HistoryEvent(
            commit.load.delivery_id, EventKind.COMMITTED, commit.load.path, f"{commit.load.rows} rows"
        )
