"""Decides what one file does to a table that files add to, under `append` or `cdc`."""

from filedge_dagster.audit.records import Sighting
from filedge_dagster.completeness.chains import overlap_finding
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.pipeline.plan import doubts
from filedge_dagster.pipeline.plan.actions import (
    Commit,
    Refusal,
    departure,
    kept_rows,
    new_marker,
    superseded,
)
from filedge_dagster.pipeline.plan.claims import emptied, obstacle
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.members import orphans
from filedge_dagster.pipeline.plan.overlaps import shared_rows


class Addition:
    """One file, and what the facts say about its content and its name."""

    def __init__(self, sighting: Sighting, facts: Facts, pipeline: Pipeline) -> None:
        self.sighting, self.facts, self.pipeline = sighting, facts, pipeline
        self.id = sighting.delivery_id
        self.own = facts.own(sighting)
        self.named = facts.named(sighting)
        if self.named and self.named is not self.own and self.named.payload_hash == sighting.payload_hash:
            self.named = None  # It was taken for a copy, until the values in its path came to count.
        self.holder = self.named and facts.longest(self.named)
        """The delivery that now has the rows that came under this name."""
        self.versions = self._earlier_versions()
        self.base = self.versions[-1] if self.versions else None
        """The longest earlier version of this file, if the file has grown."""

    def decide(self) -> Commit | Refusal:
        own = self.own
        if own and own.is_retracted and not self._is_reload():
            if not _has_content(own):
                return Commit(self.sighting)
        elif refusal := obstacle(self.sighting, self.facts, self.pipeline):
            return refusal
        has_had_turn = own is self.named or not self.sighting.present
        if own and (has_had_turn or (own.is_live and self._is_reload())):
            return self._load([]) if own.is_lost or self._is_reload() else self._pass([], takes_name=False)
        if self._is_partial_upload():
            return self._pass_partial_upload()
        if refusal := self._refuse_name():
            return refusal
        leaving = self._leaving()
        return self._load(leaving) if self._needs_rows(leaving) else self._pass(leaving, takes_name=True)

    def relied_on(self) -> list[str]:
        """The deliveries on whose markers the decision rests."""
        markers = (self.named, self.holder, self.own and self.facts.longest(self.own))
        related = (
            other
            for other in self.facts.relatives(self.id)
            if other not in self.facts.markers or _has_content(self.facts.markers[other])
        )
        origin = self.facts.origins.get(self.sighting.path)
        holders = self.facts.holders(self.named.delivery_id) if self.named else ()
        return [
            self.id,
            *(m.delivery_id for m in markers if m),
            *related,
            *holders,
            *([origin] if origin else []),
        ]

    def remove_cut_rows(self, refusal: Refusal) -> Commit | None:
        """Removes the rows of an earlier version that stopped in mid-line, if the whole file is refused."""
        base = self.base
        is_unwanted = self.own and self.own.is_retracted
        if not base or not base.is_live or refusal.transient or is_unwanted or self.pipeline.by_key:
            return None
        if self.facts.start(base.delivery_id, self.id) is not Start.CUT:
            return None
        leaving, _ = departure(superseded(base, Cause.GREW, self.id), self.facts)
        note = f"it was cut short, and the whole of {self.sighting.path} is refused"
        return Commit(leaving=leaving, removes=leaving, note=note)

    def _is_reload(self) -> bool:
        return self.facts.reloading == self.id

    def _earlier_versions(self) -> list[Marker]:
        """The deliveries that came under this name and that this file starts with, shortest first."""
        if not (starts := self.facts.starts_with.get(self.id)):
            return []
        markers = (
            self.facts.markers.get(id_) for id_, start in starts.items() if start is not Start.UNPROVEN
        )
        versions = [
            marker
            for marker in markers
            if marker and _has_content(marker)
            if marker in (self.named, self.holder) or (marker.is_live and marker.path == self.sighting.path)
        ]
        return sorted(versions, key=lambda marker: marker.payload_size or 0)

    def _is_replacing(self) -> bool:
        """Whether the rows that came under this name leave, as `on_reused_name: replace` asks."""
        named = self.named
        if (
            self.pipeline.on_reused_name != "replace"
            or not named
            or not named.is_live
            or named in self.versions
        ):
            return False
        is_held_elsewhere = set(named.names).intersection(self.facts.present_at.get(named.delivery_id, ()))
        return not is_held_elsewhere and not self.facts.holders(named.delivery_id)

    def _is_partial_upload(self) -> bool:
        """Whether the file is only the start of what was loaded under its name, and those rows stay."""
        holder = self.holder
        if not holder or holder is self.own or holder.cause or not _has_content(holder):
            return False
        if self._is_replacing() or self.facts.ranges.follows_on(self.sighting, holder):
            return False
        is_earlier_version = self.own and self.facts.longest(self.own) is holder
        return bool(is_earlier_version) or self.facts.start(self.id, holder.delivery_id) in (
            Start.WHOLE_LINES,
            Start.CUT,
        )

    def _pass_partial_upload(self) -> Commit:
        sighting, own, holder = self.sighting, self.own, self.holder
        assert holder
        # Under `replace` the rows stay only for another path that holds them, so this one gives them up.
        takes_name = self.pipeline.on_reused_name == "replace" and holder.is_live
        if own and own.is_lost:
            return self._commit([], new_marker(sighting, self.facts), takes_name=takes_name)
        updates = (
            [] if own else [superseded(new_marker(sighting, self.facts), Cause.GREW, holder.delivery_id)]
        )
        findings = doubts.partial_upload(sighting, holder) if holder is self.named and not takes_name else []
        note = f"the start of {holder.path}, which is loaded"
        return Commit(sighting, updates=updates, takes_name=takes_name, note=note, findings=findings)

    def _refuse_name(self) -> Refusal | None:
        """Refuses other bytes under a known name, unless something says what they are to do."""
        base, holder, own, policy = self.base, self.holder, self.own, self.pipeline.on_reused_name
        if not holder or holder is own or self._is_reload():
            return None
        if base and base.is_retracted and base.quarantined_rows and not own:
            return doubts.grown_after_retraction(self.sighting, base)
        if not holder.is_live or not _has_content(holder) or self.facts.is_accepted(self.sighting):
            return None
        if base:
            is_fork = base is self.named and base is not holder
            return doubts.conflicting_growth(self.sighting, base, holder) if is_fork else None
        if policy == "append" and self.facts.start(self.id, holder.delivery_id):
            return doubts.unproven_start(self.sighting, holder)
        is_doubtful = policy is None and self.pipeline.write_mode == "append"
        if (
            is_doubtful
            and self.pipeline.holds_overlaps
            and (overlap := overlap_finding(self.sighting, self.facts.ranges, [holder.delivery_id]))
        ):
            return Refusal(self.sighting, overlap, held=True)  # Once that is settled, it may follow on.
        if policy == "fail" or (is_doubtful and not self.facts.ranges.follows_on(self.sighting, holder)):
            return doubts.name_reused(self.sighting, holder, self.pipeline)
        return None

    def _leaving(self) -> list[Marker]:
        """The new markers of the deliveries that give way to this one."""
        base, leaving = self.base, []
        if base and base.is_live and (self._is_reload() or not (self.own and self.own.is_retracted)):
            # A shorter version stays if its rows are the ones that the longest leaves out.
            grown = [base] if base.skipped_rows else [marker for marker in self.versions if marker.is_live]
            leaving = [superseded(marker, Cause.GREW, self.id) for marker in grown]
        if self.named and self._is_replacing() and _has_content(self.named):
            leaving.append(superseded(self.named, Cause.REPLACED))
        return leaving

    def _needs_rows(self, leaving: list[Marker]) -> bool:
        """Whether the file's rows must be written: they are new, lost, or replaced and back again."""
        if self.own is None or self.own.is_lost or self._is_reload():
            return True
        longest = self.facts.longest(self.own)
        is_leaving = any(marker.delivery_id == longest.delivery_id for marker in leaving)
        is_whole_version = self.base is not None and longest is self.own and self.own.cause is Cause.OUTDATED
        return is_leaving or is_whole_version or longest.cause is Cause.REPLACED

    def _load(self, leaving: list[Marker]) -> Commit | Refusal:
        sighting, facts, own, base = self.sighting, self.facts, self.own, self.base
        marker = new_marker(sighting, facts)
        is_new = not (own and own.is_live)
        if restored := facts.restoring:
            marker = marker._replace(skipped_rows=restored.skipped_rows)
            leaving = [*leaving, superseded(restored, Cause.GREW, self.id)]
        elif is_new and base:
            marker = marker._replace(skipped_rows=base.skipped_rows + (base.rows if base.is_retracted else 0))
        elif own:
            marker = marker._replace(skipped_rows=own.skipped_rows)
        if origin_id := facts.origins.get(sighting.path):
            if not (origin := facts.markers.get(origin_id)):
                return doubts.origin_not_loaded(sighting, origin_id)
            if not (origin := facts.longest(origin)).is_live:
                note = f"its rows were mended from {origin.path}, which has left the table"
                return Commit(
                    sighting, leaving=[superseded(marker, Cause.ORIGIN_LEFT)], takes_name=True, note=note
                )
            marker = marker._replace(origin=origin.delivery_id, position=origin.position)
        commit = self._commit(leaving, marker, takes_name=is_new or not self._is_reload())
        if not is_new or marker.accepted:
            return commit
        gone = [other.delivery_id for other in commit.leaving]
        gone += [member.delivery_id for other in commit.leaving for member in orphans(other, facts)]
        if self.pipeline.holds_overlaps and (overlap := overlap_finding(sighting, facts.ranges, gone)):
            return Refusal(sighting, overlap, held=True)
        return self._unless_overlapping(commit, gone) if self.pipeline.write_mode == "append" else commit

    def _unless_overlapping(self, commit: Commit, gone: list[str]) -> Commit | Refusal:
        """Refuses a file that would repeat all the lines of a live one, or whose lines a live one has."""
        facts, known_bytes = self.facts, (self.base and self.base.payload_size) or 0
        for id_, start in facts.starts_with.get(self.id, {}).items():
            other = facts.markers.get(id_)
            stays = other and other.is_live and id_ not in gone
            if (
                other
                and stays
                and other.rows >= shared_rows(start)
                and (other.payload_size or 0) > known_bytes
            ):
                return doubts.starts_with_live_file(self.sighting, other)
        for id_, start in facts.start_of.get(self.id, {}).items():
            other = facts.markers.get(id_)
            if start is Start.UNPROVEN and self.sighting.fingerprint and self.sighting.fingerprint.is_covered:
                continue  # The two are known to differ in this file's last line.
            if other and other.is_live and other.rows and id_ not in gone:
                if self.own and 0 < self.own.rows + self.own.skipped_rows <= other.skipped_rows:
                    continue  # The longer file left out these very rows, because they were retracted.
                refusal = doubts.start_of_live_file(self.sighting, other, proven=start is not Start.UNPROVEN)
                return commit._replace(refusal=refusal, refusal_rows=shared_rows(start))
        return commit

    def _pass(self, leaving: list[Marker], *, takes_name: bool) -> Commit | Refusal:
        """Accepts a file whose rows the table has, or is to go without."""
        own = self.own
        assert own
        if leaving and not self.sighting.size:
            return Refusal(self.sighting, emptied(self.sighting))
        # An empty file may come every day, and has no rows that a later file under its name could repeat.
        takes_name &= _has_content(own) or bool(leaving)
        commit = self._commit(leaving, None, takes_name=takes_name)
        described = with_evidence(own, self.sighting)
        return commit if described == own else commit._replace(updates=[*commit.updates, described])

    def _commit(self, leaving: list[Marker], load: Marker | None, *, takes_name: bool) -> Commit:
        gone, updates = kept_rows(self.own if load else None, self.facts), list[Marker]()
        for marker in leaving:
            is_whole = self.facts.start(marker.delivery_id, self.id) is Start.WHOLE_LINES
            with_it, staying = departure(marker, self.facts, self.id if is_whole else None)
            gone, updates = gone + with_it, updates + staying
        # Changes by key have overwritten one another, so no file's rows can be taken out.
        removes = [] if self.pipeline.by_key else [*gone, self.own] if load and self.own else gone
        return Commit(self.sighting, load, gone, updates, removes=removes, takes_name=takes_name)


def with_evidence(marker: Marker, sighting: Sighting) -> Marker:
    """A marker with what another look at its file adds: a missing fingerprint, or a late sidecar's range."""
    claim = (
        sighting.provenance.range_claim() if sighting.path == marker.path and not sighting.problem else None
    )
    return marker._replace(
        fingerprint=marker.fingerprint or sighting.fingerprint,
        path=marker.path or sighting.path,
        size=sighting.size if marker.size is None else marker.size,
        range_claim=claim if claim and marker.rows else marker.range_claim,
    )


def _has_content(marker: Marker) -> bool:
    return bool(marker.rows or marker.skipped_rows)
