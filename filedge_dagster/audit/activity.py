"""Tells what has happened to an entry since Dagster last showed it, whichever program did it."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.findings import STANDING
from filedge_dagster.audit.queries import STANDING_FAILURE
from filedge_dagster.audit.records import EventKind, Sighting, Topic
from filedge_dagster.audit.repository import EntryRepository
from filedge_dagster.audit.sightings import COLUMNS, PRESENT, as_sighting
from filedge_dagster.audit.state import ShownAudit, StateStore, Watermark
from filedge_dagster.audit.tables import deliveries, findings, history, sightings
from filedge_dagster.core.markers import Disposition

_MOVES_ROWS = EventKind.COMMITTED, EventKind.IMPORTED, EventKind.RECOVERED, EventKind.RETRACTED


class TableChange(NamedTuple):
    """A delivery whose rows came or left, as it is now."""

    delivery_id: str
    path: str
    disposition: Disposition | None
    rows: int | None


class SourceArrivals(NamedTuple):
    """How many files a source has delivered, and the newest of them, with its manifest's text."""

    files: int
    newest: Sighting


class Activity(EntryRepository):
    def position(self) -> ShownAudit:
        """Returns where the audit stands now. Its cost does not grow with the history."""
        watermarks = StateStore(self.connection, self.entry).all(Watermark)
        sequences = sorted((scope, mark.table, mark.sequence) for scope, mark in watermarks.items())
        standing = findings.c.pipeline == self.entry, STANDING
        # A tick shows silence and lateness itself, since a run would make the assets look fresh.
        others = findings.c.topic.not_in((Topic.SILENCE, Topic.CALENDAR, Topic.RECONCILIATION))
        return ShownAudit(
            markers=_digest([mark for mark in sequences if mark[2]]),
            files=self._tally(sightings, sightings.c.pipeline == self.entry, PRESENT),
            findings=self._tally(findings, *standing, others),
            refusals=self._tally(deliveries, deliveries.c.pipeline == self.entry, STANDING_FAILURE),
            differences=self._tally(findings, *standing, findings.c.topic == Topic.RECONCILIATION),
            history_id=self.connection.scalar(sa.select(sa.func.max(history.c.id))) or 0,
            sighting_id=self.connection.scalar(sa.select(sa.func.max(sightings.c.id))) or 0,
        )

    def table_changes(self, after: int) -> list[TableChange]:
        """Returns the deliveries that changed the table after this line of the history, newest first."""
        same = (deliveries.c.delivery_id == history.c.delivery_id) & (deliveries.c.pipeline == self.entry)
        had_rows = (history.c.event != EventKind.RETRACTED) | (deliveries.c.row_count > 0)
        query = sa.select(*deliveries.c["delivery_id", "path", "disposition", "row_count"])
        query = query.join_from(history, deliveries, same).order_by(history.c.id.desc())
        query = query.where(history.c.id > after, self._owns(history), history.c.event.in_(_MOVES_ROWS))
        rows = self.connection.execute(query.where(had_rows, deliveries.c.disposition.is_not(None)))
        return list(dict.fromkeys(map(TableChange._make, rows)))

    def arrivals_by_source(self, after: int, limit: int) -> list[SourceArrivals]:
        """Returns what came after the sighting with this id, from the sources that delivered last."""
        newest = sa.func.max(sightings.c.id)
        query = sa.select(newest, sa.func.count(sightings.c.delivery_id.distinct()))
        query = query.where(sightings.c.id > after, self._owns(sightings))
        query = query.where(sightings.c.manifest_version.is_not(None))
        query = query.group_by(*sightings.c["source_type", "source_name"]).order_by(newest.desc())
        counts = {row[0]: row[1] for row in self.connection.execute(query.limit(limit))}
        rows = self._among(sa.select(*COLUMNS, sightings.c.payload), sightings.c.id, counts)
        return [SourceArrivals(counts[seen.id], seen) for seen in map(as_sighting, rows)]

    def has_ranges(self) -> bool:
        """Whether any delivery's source range has been chained."""
        chained = sa.exists().where(sightings.c.range_stream.is_not(None), self._owns(sightings))
        return bool(self.connection.scalar(sa.select(chained)))

    def _tally(self, table: sa.Table, *conditions: Any) -> str:
        """Returns a text that changes when rows come or go, and is empty if there are none."""
        query = sa.select(sa.func.count(), sa.func.sum(table.c.id)).where(*conditions)
        count, total = self.connection.execute(query).one()
        return f"{count} {total}" if count else ""


def _digest(values: Sequence[Any]) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16] if values else ""
