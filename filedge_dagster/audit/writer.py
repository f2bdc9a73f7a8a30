"""Makes every change to the state of a delivery or sighting, and appends the history that explains it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from filedge_dagster.audit.ranges import ARRIVED
from filedge_dagster.audit.records import (
    Delivery,
    EventKind,
    HistoryEvent,
    Notice,
    Outcome,
    Sighting,
    State,
    now,
)
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause, Disposition, Marker

SHRINK = 8
"""After a death, the deliveries that were in flight are tried in groups this many times smaller."""


class Failure(NamedTuple):
    delivery: Delivery
    finding: Finding
    sighting: Sighting | None = None
    """None if the failure is already reported as a finding, so that it needs no alert of its own."""
    transient: bool = False
    """Whether another try may succeed although neither the file nor the config changes."""


class StateWriter:
    """Works within one audit transaction, for one run."""

    def __init__(self, session: AuditSession, run_id: str | None = None, actor: str | None = None) -> None:
        self._session = session
        self._run_id = run_id
        self._actor = actor

    def register(self, new: Sequence[Sighting], gone: Sequence[Sighting]) -> tuple[int, int]:
        """Records what came and went. Returns how many deliveries are new, and how many get another try."""
        session = self._session
        session.sightings.set(gone, present=False)
        session.sightings.set((s for s in gone if s.outcome is None), outcome=Outcome.REPLACED)
        session.sightings.add(new)
        first = {sighting.delivery_id: sighting for sighting in reversed(new)}
        known = session.deliveries.get(first)
        unknown = [s for s in new if s.delivery_id not in known and first[s.delivery_id] is s]
        deliveries = {sighting.delivery_id: _first_seen(sighting) for sighting in unknown}
        for id_, member in session.markers.get(deliveries).items():  # It came before, inside an archive.
            _follow(deliveries[id_], member, is_settled=False)
        session.deliveries.add(list(deliveries.values()))
        return len(unknown), self._retry(known.values())

    def relink(self, sighting: Sighting, delivery_id: str) -> None:
        """Moves a sighting to the delivery that it turned out to be, by its payload and its path's values."""
        mistaken, sighting.delivery_id = sighting.delivery_id, delivery_id
        self._session.sightings.set([sighting], delivery_id=delivery_id, path_values=sighting.path_values)
        if not self._session.deliveries.get([delivery_id]):
            self._session.deliveries.add([_first_seen(sighting)])
        if not self._session.sightings.of([mistaken], only_present=False):
            self._session.deliveries.remove({mistaken} - self._session.markers.get([mistaken]).keys())

    def merge(self, mistaken: str, sighting: Sighting) -> None:
        """Moves a file's history to its new delivery, if its earlier delivery never loaded."""
        session = self._session
        past = session.sightings.of([mistaken], only_present=False)[mistaken]
        if all(seen.path == sighting.path for seen in past) and not session.markers.get([mistaken]):
            session.sightings.set(past, delivery_id=sighting.delivery_id)
            session.deliveries.move_history(mistaken, sighting.delivery_id)
            session.deliveries.remove([mistaken])

    def reopen(self, sightings: Collection[Sighting]) -> int:
        """Has the planner look at these again. Returns how many failed deliveries get another try."""
        self._session.sightings.set(sightings, outcome=None, blocked_by=None)
        return self._retry(self._session.deliveries.get({s.delivery_id for s in sightings}).values())

    def requeue(self, deliveries: Sequence[Delivery], accept_reason: str | None = None) -> None:
        """Gives failed or held deliveries a fresh start. With a reason, they are accepted as they are."""
        for delivery in deliveries:
            _set_state(delivery, State.PENDING)
            delivery.attempt_count = delivery.retries_used = 0
            delivery.accepted |= accept_reason is not None
        kind = EventKind.REQUEUED if accept_reason is None else EventKind.ACCEPTED
        self._save(deliveries, (HistoryEvent(d.delivery_id, kind, d.path, accept_reason) for d in deliveries))
        # The cause may have been the sidecar's permissions, or a store's hiccup, which change no signature.
        self.force_rehash(self._present([delivery.delivery_id for delivery in deliveries]))

    def force_rehash(self, sightings: Iterable[Sighting]) -> None:
        """Has the next run read these files again, whatever their signatures."""
        self._session.sightings.set(sightings, signature="")

    def claim(self, ids: Collection[str], in_flight_count: int, worker: str | None) -> None:
        """Says what is about to be read, so that a death can be traced to it."""
        claim = {"claimed_by": worker, "run_id": self._run_id, "in_flight_count": in_flight_count}
        self._session.deliveries.set(ids, state=State.PROCESSING, claimed_at=now(), **claim)

    def release(self, ids: Collection[str] | None = None) -> None:
        """Gives up this run's claims, on some deliveries or all, so that none is taken for a death."""
        claimed = self._session.deliveries.unfinished(State.PROCESSING)
        self.rest([d for d in claimed if d.run_id == self._run_id and (ids is None or d.delivery_id in ids)])

    def reclaim(self, deliveries: Sequence[Delivery], retry_cap: int) -> list[Delivery]:
        """Takes back the claims of dead runs. Returns the deliveries that have killed a run too often."""
        events = []
        for delivery in deliveries:
            alone = delivery.in_flight_count == 1
            delivery.retries_used += alone
            delivery.attempt_count += alone and delivery.retries_used < retry_cap  # `fail` counts the last.
            delivery.group_limit = max(1, (delivery.in_flight_count or 1) // SHRINK)
            detail = f"run {delivery.run_id} died" + ("" if alone else ", with others in flight")
            events.append(HistoryEvent(delivery.delivery_id, EventKind.INTERRUPTED, delivery.path, detail))
        self._session.deliveries.add_history(events, self._run_id)
        self.rest(deliveries)
        return [d for d in deliveries if d.in_flight_count == 1 and d.retries_used >= retry_cap]

    def record(
        self,
        table: str | None,
        markers: Iterable[Marker],
        concluded: Sequence[Sighting] = (),
        events: Iterable[HistoryEvent] = (),
        dialects: Mapping[str, dict[str, object]] | None = None,
    ) -> None:
        """Copies markers that the destination has committed, and stores the outcomes that they explain."""
        session, markers = self._session, list(markers)
        ids = {record.delivery_id for records in (markers, concluded) for record in records}
        before = session.markers.get(ids)
        # Another share may have recorded a later change already.
        markers = [m for m in markers if before.get(m.delivery_id, m).sequence <= m.sequence]
        session.markers.store(markers, before)
        after = before | {marker.delivery_id: marker for marker in markers}
        known, settled = session.deliveries.get(ids), {(s.delivery_id, s.path) for s in concluded}
        new = [_delivery_of(m) for m in markers if m.delivery_id not in known and not m.is_only_a_member]
        for delivery in (*known.values(), *new):
            if marker := after.get(delivery.delivery_id):
                _follow(delivery, marker, (delivery.delivery_id, delivery.path) in settled)
                delivery.dest_table = table
                delivery.dialect = (dialects or {}).get(delivery.delivery_id, delivery.dialect) or None
        session.deliveries.add(new)
        self._save(list(known.values()), events)
        session.sightings.save_outcomes(concluded)
        session.ranges.count([s for s in concluded if _range_counts(after.get(s.delivery_id), s)])
        self._follow_changes(
            [m for m in markers if _standing(before.get(m.delivery_id)) != _standing(m)], before
        )

    def add_recovered(self, sightings: Sequence[Sighting]) -> None:
        """Records where deliveries were loaded from, for those that the audit knows from markers alone."""
        session = self._session
        session.sightings.add(sightings)
        markers = session.markers.get({s.delivery_id for s in sightings if s.provenance.source_range})
        self._count_ranges(markers.values())

    def import_deliveries(self, deliveries: Sequence[Delivery]) -> None:
        """Stores records that Filedge made, in place of any that were only registered."""
        self._session.deliveries.remove([delivery.delivery_id for delivery in deliveries])
        self._session.deliveries.add(deliveries)
        events = (
            HistoryEvent(d.delivery_id, EventKind.IMPORTED, d.path, d.error_detail or "from Filedge")
            for d in deliveries
        )
        self._session.deliveries.add_history(events, self._run_id)

    def verify(self, sightings: Sequence[Sighting], *, complete: bool) -> None:
        """Concludes the sightings of an entry without a table.

        Unless `complete`, they wait for a consumer.
        """
        deliveries = self._session.deliveries.get({sighting.delivery_id for sighting in sightings})
        for sighting in sightings:
            delivery = deliveries[sighting.delivery_id]
            _set_state(delivery, State.COMMITTED if complete else delivery.state)
            if complete:
                delivery.run_id, delivery.row_count = self._run_id, sighting.provenance.record_count
                delivery.committed_at = delivery.committed_at or now()
        sound = [sighting for sighting in sightings if complete and not sighting.problem]
        events = (HistoryEvent(s.delivery_id, EventKind.VERIFIED, s.path) for s in sound)
        self._save(list(deliveries.values()), events)
        self._session.sightings.save_outcomes(sightings)
        self._session.ranges.count(sightings)

    def acknowledge(self, delivery_id: str, path: str, rows: int | None) -> None:
        """Records that a consumer has dealt with a delivery."""
        delivery = self._session.deliveries.get([delivery_id])[delivery_id]
        if delivery.state is not State.COMMITTED:
            _set_state(delivery, State.COMMITTED)
            delivery.row_count, delivery.run_id, delivery.committed_at = rows, self._run_id, now()
            self._save([delivery], [HistoryEvent(delivery_id, EventKind.ACKNOWLEDGED, path)])

    def hold(self, held: Sequence[tuple[Sighting, Finding]]) -> list[tuple[Sighting, Finding]]:
        """Keeps deliveries PENDING while another is in their way. Returns those that were not held before."""
        deliveries = self._session.deliveries.get({sighting.delivery_id for sighting, _ in held})
        fresh = [(s, finding) for s, finding in held if not deliveries[s.delivery_id].held]
        for sighting, finding in held:
            _set_state(deliveries[sighting.delivery_id], State.PENDING, finding, held=True)
        events = (HistoryEvent(s.delivery_id, EventKind.HELD, s.path, str(finding)) for s, finding in fresh)
        self._save(list(deliveries.values()), events)
        self._session.sightings.set((sighting for sighting, _ in held), outcome=Outcome.HELD)
        return fresh

    def refuse(self, sightings: Sequence[Sighting], blockers: Mapping[int, str]) -> None:
        """Concludes sightings as failed.

        `blockers` has the delivery that caused a refusal, by sighting id.
        """
        for sighting in sightings:
            sighting.outcome = Outcome.FAILED
        self._session.sightings.save_outcomes(sightings)
        for sighting in sightings:
            if blocker := blockers.get(sighting.id):
                self._session.sightings.set([sighting], blocked_by=blocker)

    def fail(self, failures: Sequence[Failure], table: str | None, config: str, retry_cap: int) -> None:
        """Fails deliveries, and queues an alert for each that did not already fail in the same way."""
        alerts, events = [], []
        for delivery, finding, sighting, transient in failures:
            path = sighting.path if sighting else delivery.path
            if sighting and (delivery.path, delivery.error_code) != (path, finding.code):
                alerts.append(Notice(finding, path, sighting.provenance))
            _set_state(delivery, State.FAILED, finding)
            delivery.path, delivery.dest_table = path, table
            delivery.config, delivery.run_id = config, self._run_id
            delivery.attempt_count += 1
            delivery.retries_used += transient
            delivery.retryable = transient and delivery.retries_used < retry_cap
            events.append(HistoryEvent(delivery.delivery_id, EventKind.FAILED, path, str(finding)))
        self._save([failure.delivery for failure in failures], events)
        self._session.outbox.add(alerts)

    def _retry(self, deliveries: Iterable[Delivery]) -> int:
        """Makes failed deliveries PENDING. Their errors stay, so that the same failure is alerted once."""
        failed = [d for d in deliveries if d.state is State.FAILED and not d.retracted]
        for delivery in failed:
            delivery.state = State.PENDING
        self._session.deliveries.save(failed, "state")
        return len(failed)

    def rest(self, deliveries: Sequence[Delivery]) -> None:
        """Puts deliveries that are no longer being tried into the state that their markers say."""
        markers = self._session.markers.get([delivery.delivery_id for delivery in deliveries])
        for delivery in deliveries:
            marker = markers.get(delivery.delivery_id)
            if marker and not marker.is_lost:
                _set_state(delivery, State.COMMITTED)
            else:
                delivery.state = State.PENDING
        self._session.deliveries.save(deliveries)

    def _follow_changes(self, markers: Sequence[Marker], before: Mapping[str, Marker]) -> None:
        """Reopens the sightings, and recounts the ranges, that depend on markers whose standing changed."""
        changed = [marker for marker in markers if marker.delivery_id in before]
        waiting = self._session.sightings.blocked_by([marker.delivery_id for marker in markers])
        self.reopen(waiting + self._present([marker.delivery_id for marker in markers if marker.is_lost]))
        counted = self._session.ranges.of([marker.delivery_id for marker in changed])
        by_id = {marker.delivery_id: marker for marker in changed}
        self._session.ranges.withdraw(s for s in counted if not _range_counts(by_id[s.delivery_id], s))
        having = {sighting.delivery_id for sighting in counted}
        self._count_ranges(marker for marker in changed if marker.delivery_id not in having)

    def _count_ranges(self, markers: Iterable[Marker]) -> None:
        counting = [marker.delivery_id for marker in markers if _range_counts(marker)]
        seen = self._session.sightings.of(counting, only_present=False).values()
        self._session.ranges.count([s for sightings in seen for s in sightings if s.outcome in ARRIVED])

    def _present(self, ids: Collection[str]) -> list[Sighting]:
        return [sighting for seen in self._session.sightings.of(ids).values() for sighting in seen]

    def _save(self, deliveries: Sequence[Delivery], events: Iterable[HistoryEvent]) -> None:
        self._session.deliveries.save(deliveries)
        self._session.deliveries.add_history(events, self._run_id, self._actor)


def _set_state(delivery: Delivery, state: State, error: Finding | None = None, held: bool = False) -> None:
    delivery.state, delivery.held, delivery.retryable = state, held, False
    delivery.error_code, delivery.error_path, delivery.error_detail = (
        (error.code, error.path, error.message) if error else (None, None, None)
    )


def _first_seen(file: Sighting) -> Delivery:
    times = file.seen_at, file.seen_at
    return Delivery(
        file.delivery_id, file.content_hash, file.path, file.size, *times, column_values=file.path_values
    )


def _delivery_of(marker: Marker) -> Delivery:
    return Delivery(marker.delivery_id, marker.content_hash, marker.path, marker.size, now(), now())


def _follow(delivery: Delivery, marker: Marker, is_settled: bool) -> None:
    """Makes a delivery say what its marker says. `is_settled` means that the file at its path just passed.

    A failure stands unless the rows are in the table now, or the marker or that file has moved on.
    """
    was_live, has_failed = delivery.disposition is Disposition.LIVE, delivery.state is State.FAILED
    if marker.is_retracted and delivery.error and not delivery.held:
        _set_state(delivery, State.FAILED, delivery.error)
    elif marker.is_lost and not (has_failed and was_live):
        _set_state(delivery, State.PENDING)
    elif not marker.is_lost and (marker.is_live or was_live or is_settled or not has_failed):
        _set_state(delivery, State.COMMITTED)
        delivery.retries_used, delivery.group_limit = 0, None
    if delivery.state is not State.FAILED:
        delivery.path = marker.path or delivery.path
    delivery.disposition, delivery.committed_at = marker.state, marker.committed_at
    delivery.content_hash = marker.content_hash
    delivery.column_values = marker.column_values or delivery.column_values
    delivery.size = delivery.size if marker.size is None else marker.size
    delivery.row_count, delivery.accepted = marker.rows, delivery.accepted or marker.accepted
    delivery.quarantined_row_count, delivery.quarantine_path = marker.quarantined_rows, marker.quarantine_path


def _standing(marker: Marker | None) -> tuple[object, ...] | None:
    return marker and (marker.state, marker.cause, marker.is_lost)


def _range_counts(marker: Marker | None, sighting: Sighting | None = None) -> bool:
    """Whether a delivery's range has arrived. That of a replaced snapshot has, and so has an empty poll's."""
    if marker is None or marker.is_retracted:
        return False
    is_empty = sighting is not None and sighting.provenance.record_count == 0
    return marker.is_live or marker.cause is Cause.OUTDATED or is_empty
