"""Decides what each file does to the table, under the write mode and `on_reused_name`."""

from datetime import datetime

from filedge_dagster.audit.records import ACCEPTED, Sighting
from filedge_dagster.completeness.ranges import Chains, held_by
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.destinations.contract import Marker
from filedge_dagster.ingest.files.sidecars import Policy
from filedge_dagster.ingest.ledger import Ledger
from filedge_dagster.ingest.run import Run
from filedge_dagster.ingest.steps import Item, Plan, Step
from filedge_dagster.storage.content import Contents
from filedge_dagster.storage.scan import natural_order


class Planner:
    def __init__(self, run: Run, pipeline: Pipeline, ledger: Ledger, contents: Contents) -> None:
        self._run = run
        self._pipeline = pipeline
        self._ledger = ledger
        self._contents = contents
        self._policy = Policy(pipeline, contents.folder)

    def order(self, items: list[Item]) -> list[Item]:
        """Deliveries that lost their rows go first, as they went before. Then natural order."""
        free = self._pipeline.write_mode == "append"

        def key(item: Item) -> tuple[object, ...]:
            marker = self._ledger.get(item.sighting.content_hash)
            refill = marker.sequence if marker and not marker.in_table else float("inf")
            # Where order is free, files that were in flight at a death go last, and reused names go late, so
            # that a copy of the bytes that they grew from is in by then.
            limit = item.delivery.group_limit if free else None
            return (
                limit is not None,
                -(limit or 0),
                refill,
                free and bool(item.earlier),
                natural_order(item.sighting.path),
            )

        return sorted(items, key=key)

    def plan(self, items: list[Item]) -> Plan:
        plan, touched = Plan(), set[str]()
        loaded, planned = self._loaded_ranges(), Chains()
        for index, item in enumerate(items):
            involved = self._involved(item)
            waits = not touched.isdisjoint(involved) or bool(
                loaded and planned.overlap(item.sighting, involved)
            )
            if waits and self._pipeline.write_mode != "append":
                plan.later += items[index:]
                break
            if waits:
                plan.later.append(item)
                continue
            try:
                step = self._step(item)
            except BadInput as error:
                plan.refused.append((item, error))
                continue
            except OSError as error:
                plan.refused.append((item, FiledgeError("file_unreadable", f"{item.sighting.path}: {error}")))
                continue
            if loaded and (finding := self._overlap(step, loaded)):
                plan.held.append((item, finding))
                continue
            plan.steps.append(step)
            if step.action != "pass" or step.supersedes:
                touched |= {step.content_hash, *(marker.content_hash for marker in step.supersedes)}
                if loaded:
                    planned.add(item.sighting)
                if self._pipeline.write_mode == "truncate":
                    plan.later += items[index + 1 :]
                    break
        return plan

    def _involved(self, item: Item) -> set[str]:
        hashes = {item.sighting.content_hash}
        for sighting in item.earlier:
            hashes |= {sighting.content_hash, *(m.content_hash for m in self._growth(sighting.content_hash))}
        return hashes

    def _step(self, item: Item) -> Step:
        sighting, own = item.sighting, self._ledger.get(item.sighting.content_hash)
        self._policy.enforce(sighting, self._records(item, own))
        step = Step(item, "load" if own is None or not own.in_table else "pass")
        step.event_time = sighting.provenance.event_time
        if own and own.state == "retracted":
            return step
        predecessors = self._predecessors(item) if item.earlier else []
        if self._pipeline.write_mode == "truncate":
            self._refuse_reuse(step, predecessors[0] if predecessors else None)
            self._plan_snapshot(step, own)
        elif predecessors:
            self._plan_successor(step, own, predecessors)
        return step

    def _records(self, item: Item, own: Marker | None) -> int | None:
        """The number of records in a delivery that was read before, if that is known for sure."""
        quarantined = item.delivery.quarantined_row_count
        if not own or own.state != "live" or not own.in_table:
            return None
        if quarantined is None and (self._pipeline.quarantine.enabled or self._pipeline.write_mode == "cdc"):
            return None
        return own.rows + (quarantined or 0)

    def _predecessors(self, item: Item) -> list[Marker]:
        """The other bytes that were committed from this path since these last were, latest first."""
        found: list[Marker] = []
        last = None
        for sighting in (*item.earlier, item.sighting):
            committed = sighting.outcome in ACCEPTED or self._replaced_unrecorded(sighting, last)
            if committed and (marker := self._ledger.get(sighting.content_hash)):
                found = [] if sighting.content_hash == item.sighting.content_hash else [marker, *found]
                last = marker
        return found

    def _replaced_unrecorded(self, sighting: Sighting, last: Marker | None) -> bool:
        """A duplicate writes no marker, so if its run died, the only trace is that the earlier rows went."""
        if sighting.outcome != "replaced" or self._pipeline.on_reused_name != "replace":
            return False
        refused = sighting.problem and self._pipeline.source_manifest == "required"
        return last is not None and last.state == "superseded" and not last.grew_into and not refused

    def _growth(self, content_hash: str) -> list[Marker]:
        """A delivery's marker, and those of the longer files that it grew into."""
        chain, marker = [], self._ledger.get(content_hash)
        while marker and marker not in chain:
            chain.append(marker)
            marker = self._ledger.get(marker.grew_into) if marker.grew_into else None
        return chain

    def _plan_growth(self, step: Step, own: Marker | None, previous: Marker) -> bool:
        """Whether the file grew. If so, the rows that it grew from give way."""
        chain = self._growth(previous.content_hash)
        if own in chain:
            return True
        size, longest = step.item.sighting.size or 0, chain[-1]
        shorter = {m.content_hash: m.size for m in (previous, longest) if (m.size or 0) < size}
        prefixes = self._contents.prefixes(step.path, step.content_hash, shorter) if shorter else set()
        if previous.content_hash not in prefixes:
            return False
        if longest.state == "live" and longest.content_hash not in prefixes:
            cause = f"its first {previous.rows} rows are those of {longest.path}, which grew in another way"
            raise BadInput(
                "conflicting_growth", f"{step.path}: {cause}. Retract one of the two, then requeue"
            )
        if longest.state == "live":
            step.supersedes, step.grew = [longest], True
            step.removal = "nothing" if self._pipeline.write_mode == "cdc" else "superseded"
        return True

    def _refuse_reuse(self, step: Step, previous: Marker | None) -> None:
        if previous and previous.state != "retracted" and self._pipeline.on_reused_name == "fail":
            cause = f"on_reused_name is fail, and other bytes came under this name ({previous.content_hash})"
            raise BadInput("name_reused", f"{step.path}: {cause}")

    def _plan_successor(self, step: Step, own: Marker | None, predecessors: list[Marker]) -> None:
        replaces = self._pipeline.on_reused_name == "replace"
        # A placeholder without rows is the start of any file, and may stand between a file and its growth.
        previous = next((marker for marker in predecessors if marker.rows), None)
        if previous and not self._plan_growth(step, own, previous):
            self._refuse_reuse(step, previous)
            if replaces and previous.state == "live" and not self._is_held_elsewhere(previous):
                step.supersedes = [previous]
        if replaces and own and own.state == "superseded":
            # Earlier bytes are back, unless a longer file that stays has their rows.
            longest = self._growth(own.content_hash)[-1]
            if longest.state != "live" or longest in step.supersedes:
                step.action = "load"
        if step.supersedes and step.action == "pass" and not step.item.sighting.size:
            raise emptied(step.path)

    def _is_held_elsewhere(self, marker: Marker) -> bool:
        return any(sighting.present for sighting in self._sightings(marker))

    def _sightings(self, marker: Marker) -> list[Sighting]:
        with self._run.reading() as books:
            return books.sightings.of([marker.content_hash])[marker.content_hash]

    def _plan_snapshot(self, step: Step, own: Marker | None) -> None:
        sighting = step.item.sighting
        if own and own.state == "superseded" and sighting.resent and sighting.outcome not in ACCEPTED:
            step.action = "load"
        if step.action == "pass":
            return
        current = [marker for marker in self._ledger.live() if marker != own]
        # A live marker that waits for its rows was put there by `reload`, or by the loss of the table.
        if not (own and own.state == "live") and (newer := self._newer(step, current)):
            step.action, step.note = "pass" if own else "skip", f"older than {newer.path}, which stays"
        else:
            step.supersedes, step.removal = current, "everything"

    def _newer(self, step: Step, current: list[Marker]) -> Marker | None:
        """The snapshot in the table, if it is newer than this one."""
        delivery = step.item.delivery
        missed_its_turn = delivery.sequence is None and delivery.error_message
        for marker in current:
            ours, theirs = step.event_time, step.event_time and self._event_time(marker)
            if ours and theirs and ours != theirs:
                if ours < theirs:
                    return marker
            elif (
                missed_its_turn
                and delivery.created_at < marker.committed_at
                and natural_order(step.path) < natural_order(marker.path)
            ):
                return marker
        return None

    def _event_time(self, marker: Marker) -> datetime | None:
        """A sidecar may have come, or the same bytes been exported again, since the marker was written."""
        accepted = (sighting for sighting in self._sightings(marker) if sighting.outcome in ACCEPTED)
        latest = {s.path: time for s in accepted if (time := s.provenance.event_time)}
        return max(latest.values(), default=marker.event_time)

    def _loaded_ranges(self) -> Chains | None:
        if self._pipeline.on_overlap != "hold" or self._pipeline.write_mode == "truncate":
            return None
        with self._run.reading() as books:
            return Chains(books.sightings.with_ranges(superseded=False))

    def _overlap(self, step: Step, loaded: Chains) -> Finding | None:
        if step.action != "load" or self._ledger.get(step.content_hash):
            return None
        return held_by(step.item.sighting, loaded, [m.content_hash for m in step.supersedes])


def emptied(path: str) -> BadInput:
    return BadInput("empty_file", f"{path}: a file without any good content does not replace loaded rows")
