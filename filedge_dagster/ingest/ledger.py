"""The destination's markers, and how the audit is brought into line with them."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from filedge_dagster.audit import filedge
from filedge_dagster.audit.books import Books
from filedge_dagster.audit.records import ACCEPTED, Delivery, Event, Sighting, now
from filedge_dagster.config.entries import LoadingEntry, Pipeline
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.contract import Marker, MarkerConflict, Table
from filedge_dagster.ingest.run import UNFINISHED, Run

log = logging.getLogger(__name__)

WATERMARK = "markers"
"""The memo of how far the audit has followed the markers. Each share counts by itself, and has its own."""
CONFLICT_TRIES = 50
Change = tuple[Marker | None, Marker]


class Ledger:
    """Markers are the truth about the table. The audit keeps a copy, in case the destination is lost."""

    def __init__(self, run: Run, entry: LoadingEntry, table: Table, *, by_key: bool) -> None:
        self.table = table
        self._run = run
        self._entry = entry
        self._by_key = by_key
        self._markers: dict[str, Marker | None] = {}
        self._live: set[str] | None = None
        self._sequence = 0
        self._watermark: dict[str, Any] = {}
        self._memo = f"{WATERMARK} {run.shard}" if run.shard else WATERMARK

    def fetch(self, hashes: Iterable[str]) -> None:
        """Read these markers in one go."""
        if unknown := set(hashes).difference(self._markers):
            self._markers |= dict.fromkeys(unknown) | self.table.markers(unknown)

    def get(self, content_hash: str) -> Marker | None:
        if content_hash not in self._markers:
            self.fetch([content_hash])
        return self._markers[content_hash]

    def live(self) -> list[Marker]:
        if self._live is None:
            markers = self.table.markers()
            self._markers |= markers
            self._live = {marker.content_hash for marker in markers.values() if marker.state == "live"}
        return sorted(filter(None, map(self.get, self._live)), key=lambda marker: marker.sequence)

    def forget(self) -> None:
        """Another run has written markers."""
        self._markers, self._live = {}, None
        self._sequence = max(self._sequence, self.table.marker_summary()[1])

    def change(self, marker: Marker) -> Change:
        """What `Table.mark` needs to write a marker. Each change takes a new sequence, so none is missed."""
        before = self.get(marker.content_hash)
        self._sequence = max(self._sequence, before.sequence if before else 0) + 1
        return before, marker._replace(sequence=self._sequence)

    def committed(self, changes: Sequence[Change]) -> None:
        for before, marker in changes:
            self._markers[marker.content_hash] = marker
            self._watermark["count"] += before is None
            self._watermark.update(sequence=marker.sequence, hash=marker.content_hash)
            if self._live is not None:
                (self._live.add if marker.state == "live" else self._live.discard)(marker.content_hash)

    def write(self, markers: Iterable[Marker], leaving: Collection[str] = ()) -> list[Marker]:
        """Change markers in a transaction of their own, and remove the rows of `leaving` with it."""
        if changes := [self.change(marker) for marker in markers]:
            with self.table.transaction():
                if leaving:
                    self.table.delete(leaving)
                self.table.mark(changes)
            self.committed(changes)
        return [marker for _, marker in changes]

    def save_watermark(self, books: Books) -> None:
        """Call this in the audit transaction that records the latest changes."""
        books.memos.set(self._memo, self._watermark)
        books.memos.set(UNFINISHED, True)

    def sync(self) -> None:
        """Repair whatever a crash, a lost audit, a lost destination or a dropped table left behind."""
        for _ in range(CONFLICT_TRIES):
            try:
                return self._sync()
            except MarkerConflict:
                self.forget()
        raise Unavailable(
            "destination_unavailable", f"{self.table.qualified_name}: its markers keep changing"
        )

    def _sync(self) -> None:
        with self._run.reading() as books:
            saved = books.memos.get(self._memo) or {}
            inherited = filedge.committed_count(books.connection)
        count, highest = self.table.marker_summary()
        self._sequence = max(highest, saved.get("sequence", 0))
        markers = self.table.markers_after(saved["sequence"] - 1) if saved.get("hash") else {}
        in_step = (
            saved.get("hash") in markers
            and saved["count"] <= count
            and (saved["table"], saved["filedge"]) == (self.table.qualified_name, inherited)
        )
        # Markers are read before the table is looked for: another run may be creating both.
        if not in_step or self.table.columns() is None:
            markers = self.table.markers()
            count = len(markers)
        exists = self.table.columns() is not None
        self._markers |= markers
        self._watermark = {"table": self.table.qualified_name, "filedge": inherited, "count": count}
        if last := max(markers.values(), key=lambda marker: marker.sequence, default=None):
            self._watermark.update(sequence=last.sequence, hash=last.content_hash)
        missed = [] if in_step else self._missed(markers, exists, take_over=inherited is not None)
        named = {marker.content_hash for marker in missed}
        repairs = ([] if exists else _dropped(m for h, m in markers.items() if h not in named)) + missed
        leaving = [m.content_hash for m in missed if m.state != "live" and m.content_hash in markers]
        if lost := sum(not marker.in_table for marker in repairs):
            log.warning("%s has lost the rows of %d deliveries. Loading them again", self.table.name, lost)
        markers |= {m.content_hash: m for m in self.write(repairs, () if self._by_key else leaving)}
        if markers and self._watermark != saved:
            self._catch_up(markers)

    def _missed(self, markers: dict[str, Marker], exists: bool, *, take_over: bool) -> list[Marker]:
        """Markers for what only the audit remembers, and for rows that are in the table without one."""
        rows = self.table.rows_by_hash() if exists else {}
        if take_over and isinstance(self._entry, Pipeline):
            from filedge_dagster.ingest.takeover import take_over_from_filedge

            take_over_from_filedge(self._run, self._entry, rows)
        with self._run.reading() as books:
            remembered = books.deliveries.marked()
            strays = [h for h in rows if h not in markers and h not in remembered]
            known = books.deliveries.get(strays)
        # Changes by key overwrite one another, so a table that lost only its markers cannot be checked.
        trusted, repairs = self._by_key and exists and not markers, []
        for delivery in sorted(remembered.values(), key=lambda delivery: delivery.sequence or 0):
            ours, theirs = marker_of(delivery), markers.get(delivery.content_hash)
            self._sequence = max(self._sequence, ours.sequence)
            # A marker that is behind the audit is from a backup that was restored.
            if theirs is None or (theirs.sequence < ours.sequence and theirs.state != ours.state):
                there = delivery.state == "COMMITTED" and (
                    ours.content_hash in rows or trusted or not ours.rows
                )
                repairs.append(ours._replace(in_table=there or ours.state != "live"))
        for h in strays:
            path, size = (known[h].path, known[h].size) if h in known else ("", None)
            repairs.append(Marker(h, rows[h], path, size, 0, "live", now()))
        self._markers |= {marker.content_hash: markers.get(marker.content_hash) for marker in repairs}
        return repairs

    def _catch_up(self, markers: dict[str, Marker]) -> None:
        with self._run.writing() as books:
            known = books.deliveries.get(markers)
            new, changed, rediscovered, unrecorded = [], [], [], []
            for marker in sorted(markers.values(), key=lambda marker: marker.sequence):
                if (delivery := known.get(marker.content_hash)) is None:
                    delivery = Delivery(marker.content_hash, marker.path, marker.size, now(), now())
                    new.append(delivery)
                elif self._is_current(delivery, marker):
                    continue
                else:
                    changed.append(delivery)
                if delivery.sequence is None and delivery.claimed_at is None:
                    rediscovered.append(marker)
                elif delivery.state != "COMMITTED" and marker.state == "live" and marker.in_table:
                    unrecorded.append(marker)
                self._run.result.reclaimed += delivery.state == "PROCESSING"
                mirror(delivery, marker, self.table.name)
            books.deliveries.add(new)
            books.deliveries.save(changed)
            events = (_recovery(markers[delivery.content_hash]) for delivery in new + changed)
            books.deliveries.note(events, self._run.run_id)
            _remember_paths(books, rediscovered)
            _credit_paths(books, unrecorded)
            self.save_watermark(books)

    def _is_current(self, delivery: Delivery, marker: Marker) -> bool:
        if delivery.state == "PROCESSING" and not self._run.inherits(delivery):
            return True  # The run that claimed it is about to record it.
        if self._run.shard and (delivery.sequence or 0) > marker.sequence:
            return True  # Another share has changed it since the marker was read.
        return (delivery.sequence, delivery.disposition) == (marker.sequence, marker.state)


def mirror(delivery: Delivery, marker: Marker, table: str) -> None:
    """Make an audit record say what the marker says."""
    delivery.disposition, delivery.sequence, delivery.dest_table = marker.state, marker.sequence, table
    delivery.scope, delivery.event_time = marker.scope or None, marker.event_time
    delivery.grew_into, delivery.committed_at = marker.grew_into, marker.committed_at
    delivery.path, delivery.row_count = marker.path or delivery.path, marker.rows
    delivery.size = delivery.size if marker.size is None else marker.size
    delivery.retryable, delivery.group_limit, delivery.mishaps = False, None, 0
    if marker.state == "live" and not marker.in_table:
        delivery.state = "PENDING"
    elif marker.state == "retracted" and delivery.error_message:
        delivery.state = "FAILED"
    else:
        delivery.state, delivery.error_message = "COMMITTED", None


def marker_of(delivery: Delivery) -> Marker:
    return Marker(
        delivery.content_hash,
        delivery.row_count or 0,
        delivery.path,
        delivery.size,
        delivery.sequence or 0,
        delivery.disposition or "live",
        delivery.committed_at or now(),
        scope=delivery.scope or "",
        event_time=delivery.event_time,
        grew_into=delivery.grew_into,
    )


def _dropped(markers: Iterable[Marker]) -> list[Marker]:
    """The live markers of a table that is gone, in order, to be loaded again."""
    live = sorted(
        (marker for marker in markers if marker.state == "live"), key=lambda marker: marker.sequence
    )
    if not any(marker.in_table and marker.rows for marker in live):
        return []
    return [marker._replace(in_table=marker.in_table and not marker.rows) for marker in live]


def _recovery(marker: Marker) -> Event:
    state = marker.state if marker.in_table else "to be loaded again"
    return Event(marker.content_hash, "recovered", marker.path, f"the destination's marker says: {state}")


def _credit_paths(books: Books, markers: list[Marker]) -> None:
    """Loads that died before they were recorded. Their files may change before a run gets to them."""
    seen, gone, still_open = books.sightings.of([marker.content_hash for marker in markers]), [], []
    for marker in markers:
        there = [s for s in seen[marker.content_hash] if s.path == marker.path]
        if there and there[-1].outcome not in ACCEPTED:
            if there[-1].present:
                still_open.append(marker)
            else:
                there[-1].outcome = "loaded"
                gone.append(there[-1])
    books.sightings.save_outcomes(gone)
    books.sightings.add(list(map(_recovered, still_open)))


def _remember_paths(books: Books, markers: list[Marker]) -> None:
    """Loads that the audit never knew of: their files were not sent again, and their paths are taken."""
    seen = books.sightings.of([marker.content_hash for marker in markers])
    books.sightings.not_resent(s for sightings in seen.values() for s in sightings if s.outcome is None)
    books.sightings.add([_recovered(marker) for marker in markers if marker.path])


def _recovered(marker: Marker) -> Sighting:
    place = marker.path, marker.content_hash, marker.size, marker.committed_at
    return Sighting(*place, present=False, resent=False, outcome="recovered")
