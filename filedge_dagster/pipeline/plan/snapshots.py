"""Plans files that take one another's place. Only the newest is written.

Under `truncate` they compete for the whole table, and under `replace_by` for the rows with their values.
"""

from collections.abc import Sequence
from posixpath import basename, dirname

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.pipeline.plan import doubts
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal, departure, new_marker, superseded
from filedge_dagster.pipeline.plan.additions import Addition, with_evidence
from filedge_dagster.pipeline.plan.claims import obstacle
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.members import with_members
from filedge_dagster.pipeline.plan.ordering import DateOrder, Snapshot, VersionOrder


class SnapshotPlanner:
    """Plans the files that compete for one place. `live` are the deliveries that have it now."""

    def __init__(self, live: Sequence[Marker], facts: Facts, pipeline: Pipeline) -> None:
        self._live, self._facts, self._pipeline = live, facts, pipeline
        self._is_whole_table = not pipeline.replace_by
        self._order = DateOrder() if self._is_whole_table else VersionOrder(pipeline.path_regex)
        self._plan = Plan()

    def plan(self, arrivals: Sequence[Sighting]) -> Plan:
        plan, facts = self._plan, self._facts
        copied = {
            dirname(s.path) for s in arrivals if (own := facts.own(s)) and own.is_live and _has_name(own, s)
        }
        in_parts = doubts.deliveries_in_parts(arrivals, self._live, facts)
        contenders, refills = [], []
        for sighting in arrivals:
            own = facts.own(sighting)
            reloading = facts.reloading == sighting.delivery_id
            if own and own.is_retracted and not reloading:
                plan.add(Commit(sighting))
            elif refusal := in_parts.get(sighting.id) or self._obstacle(sighting):
                plan.refusals.append(refusal)
                if removal := Addition(sighting, facts, self._pipeline).remove_cut_rows(refusal):
                    plan.add(removal)
            elif reloading and own and own.is_live:
                return Plan([self._refill(sighting)])
            elif reloading and self._is_whole_table:
                return Plan([self._replace(sighting)])
            elif reloading or not (own and self._is_known(sighting, own, copied)):
                contenders.append(sighting)
            elif own.is_lost:
                refills.append(sighting)
            else:
                plan.add(self._keep(sighting), [own.delivery_id])
        if plan.commits:
            return plan  # A late sidecar may have moved the current snapshot in time.
        if contenders:
            self._plan_contest(contenders)
        if not plan.commits:
            for sighting in sorted(refills, key=lambda s: facts.markers[s.delivery_id].load_order):
                plan.add(self._refill(sighting), facts.member_ids.get(sighting.id, ()))
        return plan

    def _obstacle(self, sighting: Sighting) -> Refusal | None:
        facts, pipeline, named = self._facts, self._pipeline, self._facts.named(sighting)
        if refusal := obstacle(sighting, facts, pipeline):
            return refusal
        is_reused = named and not named.is_retracted and named.payload_hash != sighting.payload_hash
        if named and is_reused and named is not facts.own(sighting) and pipeline.on_reused_name == "fail":
            return None if facts.is_accepted(sighting) else doubts.name_reused(sighting, named, pipeline)
        return None

    def _plan_contest(self, sightings: list[Sighting]) -> None:
        """Lets the newest of these files take the place, unless the one that has it is newer still."""
        plan, facts = self._plan, self._facts
        partial = [self._pass_partial_upload(sighting) for sighting in sightings]
        for commit in filter(None, partial):
            plan.add(commit)
        if any(partial):
            return
        waiting = list(map(self._of_file, sightings))
        winners = self._order.winners([*map(Snapshot.of_marker, self._live), *waiting])
        arrived = [winner.sighting for winner in winners if winner.sighting]
        is_ambiguous = len({sighting.delivery_id for sighting in arrived}) > 1
        if is_ambiguous and not (arrived := list(filter(facts.is_accepted, sightings))[-1:]):
            plan.refusals += doubts.ambiguous_order(sightings, "Run `requeue --accept` on the newest")
        elif arrived:
            plan.add(self._win(arrived[0], [s for s in sightings if s is not arrived[0]]))
        else:
            for sighting in sightings:
                is_needed = (own := facts.own(sighting)) and own.is_lost
                commit = self._refill(sighting) if is_needed else self._outdate(sighting, winners[0])
                plan.add(commit, [sighting.delivery_id])

    def _win(self, sighting: Sighting, losers: list[Sighting]) -> Commit:
        """Gives a file the place, and records in the same commit that the others lost."""
        facts, winner, own = self._facts, self._of_file(sighting), self._facts.own(sighting)
        is_in_table = own and own.in_table and list(self._live) == [own]
        commit = self._keep(sighting, is_newest=True) if is_in_table else self._replace(sighting)
        if not self._is_whole_table:
            return commit  # The others are planned once it has loaded. Each may have to come back.
        riders = [self._outdate(loser, winner) for loser in losers]
        for refused, finding in (*facts.failed, *((r.sighting, r.finding) for r in self._plan.refusals)):
            # Marking these now keeps them out for good, even if they pass after the audit is lost.
            is_older = any(found is winner for found in self._order.winners([winner, self._of_file(refused)]))
            if is_older and not facts.own(refused) and refused.delivery_id != winner.delivery_id:
                is_doubtful = finding.code == "ambiguous_order"
                riders.append(self._outdate(refused, winner)._replace(concludes=is_doubtful))
        return commit._replace(riders=riders)

    def _is_known(self, sighting: Sighting, own: Marker, copied_folders: set[str]) -> bool:
        """Whether this very file has had its turn: it is at a known path, or in a copy of a known folder."""
        time = sighting.provenance.event_time
        if own.cause is Cause.UNFIT:
            return False
        if time and (own.event_time is None or time > own.event_time):
            earlier = (m for m in self._live if m is not own and m.event_time and m.event_time < time)
            if any(earlier):
                return False  # It was exported again.
        if sighting.path in own.names or not sighting.present:
            return True
        is_copy = any(sighting.path.endswith(f"/{name}") for name in own.names) or (
            _has_name(own, sighting) and dirname(sighting.path) in copied_folders
        )
        return is_copy and self._order.names_same_time(sighting.path, own.dated_path or own.path)

    def _of_file(self, sighting: Sighting) -> Snapshot:
        return self._order.of_file(sighting, self._facts.own(sighting))

    def _replace(self, sighting: Sighting) -> Commit:
        facts, own = self._facts, self._facts.own(sighting)
        marker = self._of_file(sighting).written_to(new_marker(sighting, facts))
        others = [other for other in self._live if other is not own]
        leaving = [m for other in others for m in departure(superseded(other, Cause.OUTDATED), facts)[0]]
        leaving += departure(own, facts)[0][1:] if own else []
        commit = Commit(sighting, marker._replace(skipped_rows=0, members=()), leaving, takes_name=True)
        if self._is_whole_table:
            return commit._replace(clears=True)
        return commit._replace(removes=[*leaving, own] if own else leaving)

    def _refill(self, sighting: Sighting) -> Commit:
        """Loads a live delivery again. After a change of write mode, it may be one of several."""
        facts, own = self._facts, self._facts.markers[sighting.delivery_id]
        kept = [marker for marker in departure(own, facts)[0][1:] if marker.cause is not Cause.ORIGIN_LEFT]
        commit = Commit(sighting, new_marker(sighting, facts), kept, removes=[own, *kept], takes_name=True)
        return with_members(commit, facts, self._pipeline) if own.members else commit

    def _keep(self, sighting: Sighting, *, is_newest: bool = False) -> Commit:
        """Accepts a file whose delivery has a marker, and notes what it says about that delivery's time."""
        own, time = self._facts.markers[sighting.delivery_id], sighting.provenance.event_time
        marker = with_evidence(own, sighting)
        if time and (own.event_time is None or time > own.event_time or own.names == (sighting.path,)):
            marker = marker._replace(event_time=time)
        if is_newest:
            marker = marker._replace(dated_path=self._of_file(sighting).path, arrived_at=sighting.arrival)
        return Commit(sighting, updates=[marker] if marker != own else [], takes_name=True)

    def _outdate(self, sighting: Sighting, newer: Snapshot) -> Commit:
        """Records an older file as superseded, without reading it."""
        own, note = self._facts.own(sighting), f"older than {newer.path}, which stays"
        if sighting.delivery_id == newer.delivery_id or (own and (self._is_whole_table or own.is_live)):
            return Commit(sighting, takes_name=True)
        marker = own or new_marker(sighting, self._facts)
        if own:  # Its best place counts, should it have to come back.
            (best,) = self._order.winners([Snapshot.of_marker(own), self._of_file(sighting)])
            marker = best.written_to(own)
        return Commit(sighting, leaving=[superseded(marker, Cause.OUTDATED)], takes_name=True, note=note)

    def _pass_partial_upload(self, sighting: Sighting) -> Commit | None:
        """Passes over a file that is the start of what was loaded under its name, cut in mid-line."""
        facts, current = self._facts, self._facts.named(sighting)
        if not (current and current.is_live):
            return None
        if facts.start(sighting.delivery_id, current.delivery_id) is not Start.CUT:
            return None
        marker = superseded(new_marker(sighting, facts), Cause.GREW, current.delivery_id)
        return Commit(
            sighting,
            updates=[] if facts.own(sighting) else [marker],
            note=f"the start of {current.path}, which is loaded",
            findings=doubts.partial_upload(sighting, current),
        )


def _has_name(marker: Marker, sighting: Sighting) -> bool:
    """Whether a delivery is known under this file's name, in another folder."""
    others = (name for name in marker.names if name != sighting.path)
    return basename(sighting.path) in map(basename, others)
