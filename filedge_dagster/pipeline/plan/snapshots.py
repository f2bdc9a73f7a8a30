"""Plans the files of a `truncate` pipeline. The table holds the newest snapshot, and only that is written."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from posixpath import basename, dirname
from typing import Any, NamedTuple

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.core.paths import natural_order
from filedge_dagster.pipeline.plan import doubts
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal, departure, new_marker, superseded
from filedge_dagster.pipeline.plan.additions import Addition, with_evidence
from filedge_dagster.pipeline.plan.claims import obstacle
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.name_dates import ORDERS, Order, readings


class Snapshot(NamedTuple):
    """A file that waits, or a delivery in the table, with what places it in time."""

    delivery_id: str
    path: str
    """The path whose date counts."""
    event_time: datetime | None
    arrived_at: datetime
    sighting: Sighting | None = None


def plan_snapshots(arrivals: Sequence[Sighting], facts: Facts, pipeline: Pipeline) -> Plan:
    plan = Plan()
    live = [marker for marker in facts.markers.values() if marker.is_live and not marker.origin]
    copied = {
        dirname(s.path) for s in arrivals if (own := facts.own(s)) and own.is_live and _has_name(own, s)
    }
    contenders, refills = [], []
    for sighting in arrivals:
        own = facts.own(sighting)
        reloading = facts.reloading == sighting.delivery_id
        if own and own.is_retracted and not reloading:
            plan.add(Commit(sighting))
        elif refusal := obstacle(sighting, facts, pipeline) or _refuse_name(sighting, facts, pipeline):
            plan.refusals.append(refusal)
            if removal := Addition(sighting, facts, pipeline).remove_cut_rows(refusal):
                plan.add(removal)
        elif reloading:
            return Plan(
                [_refill(sighting, facts) if own and own.is_live else _replace_table(sighting, facts)]
            )
        elif not (own and _is_known(sighting, own, live, copied)):
            contenders.append(sighting)
        elif own.is_lost:
            refills.append(sighting)
        else:
            plan.add(_keep(sighting, facts), [own.delivery_id])
    if plan.commits:
        return plan  # A late sidecar may have moved the current snapshot in time.
    if contenders:
        _plan_contest(plan, contenders, live, facts)
    if not plan.commits:
        for sighting in sorted(refills, key=lambda s: facts.markers[s.delivery_id].load_order):
            plan.add(_refill(sighting, facts))
    return plan


def newest(snapshots: Sequence[Snapshot], order: Order) -> Snapshot:
    """Compares by event time, then by the dates in the names, then by arrival, as far as each is known."""
    keys: list[Callable[[Snapshot], Any]] = [
        lambda s: s.event_time,
        lambda s: (found := readings(s.path).get(order)) and found.days,
        lambda s: (found := readings(s.path).get(order)) and found.time,
    ]
    for key in keys:
        latest = max(filter(None, map(key, snapshots)), default=None)
        snapshots = [snapshot for snapshot in snapshots if key(snapshot) in (None, latest)]
    last = max(snapshot.arrived_at for snapshot in snapshots)
    return max((s for s in snapshots if s.arrived_at == last), key=lambda s: natural_order(s.path))


def _winners(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """The newest snapshot under each way of reading the dates that fits all the names."""
    dated = [found for snapshot in snapshots if (found := readings(snapshot.path))]
    orders = [order for order in ORDERS if all(order in found for found in dated)] or ORDERS
    return list({id(winner): winner for winner in (newest(snapshots, order) for order in orders)}.values())


def _plan_contest(plan: Plan, sightings: list[Sighting], live: list[Marker], facts: Facts) -> None:
    """Lets the newest of these files replace the table, unless the table's snapshot is newer still."""
    partial = [
        s for s in sightings if (named := facts.named(s)) and named.is_live and _is_cut(s, named, facts)
    ]
    for sighting in partial:
        plan.add(_pass_partial_upload(sighting, facts))
    if partial:
        return
    current = [_of_marker(marker) for marker in live]
    waiting = [_of_file(sighting, facts) for sighting in sightings]
    winners = _winners(current + waiting)
    arrived = [winner.sighting for winner in winners if winner.sighting]
    is_ambiguous = len({sighting.delivery_id for sighting in arrived}) > 1
    if is_ambiguous and not (arrived := list(filter(facts.is_accepted, sightings))[-1:]):
        paths = [sighting.path for sighting in sightings[:4]]
        plan.refusals += [doubts.ambiguous_order(s, [p for p in paths if p != s.path]) for s in sightings]
        return
    if not arrived:
        for sighting in sightings:
            is_needed = (own := facts.own(sighting)) and own.is_lost
            commit = _refill(sighting, facts) if is_needed else _outdate(sighting, facts, winners[0])
            plan.add(commit, [sighting.delivery_id])
        return
    winner, own = _of_file(arrived[0], facts), facts.own(arrived[0])
    is_in_table = own and own.in_table and live == [own]
    commit = _keep(arrived[0], facts, is_newest=True) if is_in_table else _replace_table(arrived[0], facts)
    riders = [_outdate(sighting, facts, winner) for sighting in sightings if sighting is not arrived[0]]
    refused = [*facts.failed, *((r.sighting, r.finding) for r in plan.refusals)]
    for sighting, finding in refused:
        # Marking these now keeps them out for good, even if they pass after the audit is lost.
        is_doubtful = finding.code == "ambiguous_order"
        is_older = any(found is winner for found in _winners([winner, _of_file(sighting, facts)]))
        if is_older and not facts.own(sighting) and sighting.delivery_id != winner.delivery_id:
            riders.append(replace(_outdate(sighting, facts, winner), concludes=is_doubtful))
    plan.add(replace(commit, riders=riders))


def _is_known(sighting: Sighting, own: Marker, live: list[Marker], copied_folders: set[str]) -> bool:
    """Whether this very snapshot has had its turn: it is at a known path, or in a copy of a known folder."""
    time = sighting.provenance.event_time
    is_exported_again = time and (own.event_time is None or time > own.event_time)
    if (
        time
        and is_exported_again
        and any(m is not own and m.event_time and m.event_time < time for m in live)
    ):
        return False
    if sighting.path in own.names:
        return True
    is_copy = any(sighting.path.endswith(f"/{name}") for name in own.names) or (
        _has_name(own, sighting) and dirname(sighting.path) in copied_folders
    )
    return is_copy and readings(sighting.path) in ({}, readings(own.dated_path or own.path))


def _has_name(marker: Marker, sighting: Sighting) -> bool:
    """Whether a delivery is known under this file's name, in another folder."""
    others = (name for name in marker.names if name != sighting.path)
    return basename(sighting.path) in map(basename, others)


def _is_cut(sighting: Sighting, current: Marker, facts: Facts) -> bool:
    return facts.start(sighting.delivery_id, current.delivery_id) is Start.CUT


def _refuse_name(sighting: Sighting, facts: Facts, pipeline: Pipeline) -> Refusal | None:
    named = facts.named(sighting)
    if pipeline.on_reused_name != "fail" or not named or named.is_retracted or facts.is_accepted(sighting):
        return None
    return None if named is facts.own(sighting) else doubts.name_reused(sighting, named, pipeline)


def _of_marker(marker: Marker) -> Snapshot:
    arrived_at = marker.arrived_at or marker.committed_at
    return Snapshot(marker.delivery_id, marker.dated_path or marker.path, marker.event_time, arrived_at)


def _of_file(sighting: Sighting, facts: Facts) -> Snapshot:
    """A copy that says nothing about its own time has that of its original."""
    path, time, own = sighting.path, sighting.provenance.event_time, facts.own(sighting)
    if own and not time and not readings(path):
        time = own.event_time
        path = original if readings(original := own.dated_path or own.path) else path
    return Snapshot(sighting.delivery_id, path, time, sighting.arrival, sighting)


def _replace_table(sighting: Sighting, facts: Facts) -> Commit:
    snapshot, own = _of_file(sighting, facts), facts.own(sighting)
    marker = new_marker(sighting, facts)._replace(
        event_time=snapshot.event_time,
        dated_path=snapshot.path if snapshot.path != sighting.path else None,
        arrived_at=snapshot.arrived_at,
        skipped_rows=0,
    )
    others = [m for m in facts.markers.values() if m.is_live and not m.origin and m is not own]
    leaving = [m for other in others for m in departure(superseded(other, Cause.OUTDATED), facts)[0]]
    leaving += departure(own, facts)[0][1:] if own else []
    return Commit(sighting, marker, leaving, clears=True, takes_name=True)


def _refill(sighting: Sighting, facts: Facts) -> Commit:
    """Loads a live delivery again. After a change of write mode, it may be one of several."""
    own = facts.markers[sighting.delivery_id]
    kept = [marker for marker in departure(own, facts)[0][1:] if marker.cause is not Cause.ORIGIN_LEFT]
    removes = [marker.content_hash for marker in (own, *kept)]
    return Commit(sighting, new_marker(sighting, facts), kept, removes=removes, takes_name=True)


def _keep(sighting: Sighting, facts: Facts, *, is_newest: bool = False) -> Commit:
    """Accepts a file whose delivery has a marker, and notes what it says about that delivery's time."""
    own, time = facts.markers[sighting.delivery_id], sighting.provenance.event_time
    marker = with_evidence(own, sighting)
    if time and (own.event_time is None or time > own.event_time or own.names == (sighting.path,)):
        marker = marker._replace(event_time=time)
    if is_newest:
        marker = marker._replace(dated_path=_of_file(sighting, facts).path, arrived_at=sighting.arrival)
    return Commit(sighting, updates=[marker] if marker != own else [], takes_name=True)


def _outdate(sighting: Sighting, facts: Facts, newer: Snapshot) -> Commit:
    """Records an older snapshot as superseded, without reading it."""
    own = facts.own(sighting)
    if own or sighting.delivery_id == newer.delivery_id:
        return Commit(sighting, takes_name=True)
    marker = superseded(new_marker(sighting, facts), Cause.OUTDATED)
    return Commit(sighting, leaving=[marker], takes_name=True, note=f"older than {newer.path}, which stays")


def _pass_partial_upload(sighting: Sighting, facts: Facts) -> Commit:
    current = facts.named(sighting)
    assert current
    marker = superseded(new_marker(sighting, facts), Cause.GREW, current.delivery_id)
    updates, note = [] if facts.own(sighting) else [marker], f"the start of {current.path}, which is loaded"
    return Commit(sighting, updates=updates, note=note, findings=doubts.partial_upload(sighting, current))
