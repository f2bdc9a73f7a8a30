"""Holds a pipeline's ranges, stream by stream, and says how a new range fits among them."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any

from filedge_dagster.audit.records import Notice, Sighting
from filedge_dagster.completeness.faults import Gap, cursor_gaps, cursor_overlaps, offset_faults
from filedge_dagster.completeness.ranges import (
    NULL,
    UNSTATED,
    Cursors,
    Offsets,
    RangeStream,
    cursor_sides,
    in_time_order,
    parse_range,
    sighting_of,
)
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.paths import natural_order

_FIRST = attrgetter("first")


class Chains:
    """The ranges of one pipeline. `snapshots` replace one another, so theirs may overlap."""

    def __init__(self, sightings: Iterable[Sighting] = (), *, snapshots: bool = False) -> None:
        self._snapshots = snapshots
        self.offsets: dict[RangeStream, dict[Any, Offsets]] = defaultdict(dict)
        self.cursors: dict[RangeStream, dict[Any, Cursors]] = defaultdict(dict)
        self._by_first: dict[RangeStream, list[Offsets]] = defaultdict(list)
        self._widest: dict[RangeStream, int] = defaultdict(int)
        self._by_cursor: dict[tuple[RangeStream, str, str], list[Cursors]] = defaultdict(list)
        self._ends: set[tuple[RangeStream, str]] = set()
        self._unusable: dict[RangeStream, Notice] = {}
        for sighting in sightings:
            self.add(sighting)

    def add(self, sighting: Sighting) -> None:
        """A copy that claims the same range as its original is the same link."""
        stream, span = parse_range(sighting)
        if isinstance(span, Offsets):
            key = sighting.delivery_id, span.first, span.end
            if self.offsets[stream].setdefault(key, span) is span:
                insort(self._by_first[stream], span, key=_FIRST)
                self._widest[stream] = max(self._widest[stream], span.last - span.first)
        elif isinstance(span, Cursors):
            if self.cursors[stream].setdefault((sighting.delivery_id, span.start, span.end), span) is span:
                self._ends.add((stream, span.end))
                for side, cursor in cursor_sides(span):
                    self._by_cursor[stream, side, cursor].append(span)
        elif span and stream not in self._unusable:
            message = f"{stream}: {span}, so ranges like that of {sighting.path} are not chained"
            finding = Finding.warning("cannot_verify", sighting.path, message, str(stream))
            self._unusable[stream] = Notice(finding, stream.key(span), sighting.provenance)

    def overlap(self, sighting: Sighting, ignoring: Collection[str]) -> tuple[Sighting, str] | None:
        """A known range that this sighting's overlaps, and how, leaving out those of some deliveries."""
        if not (self.offsets or self.cursors):
            return None
        stream, span = parse_range(sighting)
        if isinstance(span, Offsets):
            known = self._by_first[stream]
            earliest = bisect_left(known, span.first - self._widest[stream], key=_FIRST)
            for other in known[earliest : bisect_right(known, span.last, key=_FIRST)]:
                first, last = max(span.first, other.first), min(span.last, other.last)
                if first <= last and other.sighting.delivery_id not in ignoring:
                    how = f"offsets {first} to {last} are also in {other.sighting.path}"
                    return other.sighting, f"{stream}: {how}"
        elif isinstance(span, Cursors):
            for side, cursor in cursor_sides(span):
                for page in self._by_cursor.get((stream, side, cursor), ()):
                    if page.sighting.delivery_id not in ignoring:
                        return page.sighting, f"{stream}: {page.sighting.path} also has {side} {cursor}"
        return None

    def follows_on(self, sighting: Sighting, earlier: Marker) -> bool:
        """Whether a file's range is new, and follows that of an earlier delivery or joins a known one."""
        if not earlier.range_claim or sighting.problem or self.overlap(sighting, ()):
            return False
        (stream, span), (other, before) = parse_range(sighting), parse_range(sighting_of(earlier))
        if isinstance(span, Offsets):
            if stream == other and isinstance(before, Offsets) and span.first > before.last:
                return True
            return any(known.last < span.first <= known.maybe_last + 1 for known in self._by_first[stream])
        if not isinstance(span, Cursors) or span.start in (NULL, UNSTATED):
            return False
        ends = [before.end] if stream == other and isinstance(before, Cursors) else []
        return span.start in ends or (stream, span.start) in self._ends

    def streams(self) -> list[RangeStream]:
        return sorted({*self.offsets, *self.cursors}, key=lambda stream: natural_order(str(stream)))

    def faults(self, stream: RangeStream) -> list[Gap]:
        offsets, cursors = self.offsets.get(stream, {}).values(), self.cursors.get(stream, {}).values()
        pages = sorted(cursors, key=in_time_order)
        overlaps = list(cursor_overlaps(pages))
        doubled = {id(overlap.sighting) for overlap in overlaps}
        faults = [*offset_faults(offsets), *overlaps, *cursor_gaps(pages, doubled)]
        return [fault for fault in faults if not (self._snapshots and fault.code == "range_overlap")]

    def notices(self) -> list[Notice]:
        faults = [
            Notice(gap.finding(stream), stream.key(parse_range(gap.sighting)[1]), gap.sighting.provenance)
            for stream in self.streams()
            for gap in self.faults(stream)
        ]
        return [*faults, *self._unusable.values()]


def overlap_finding(sighting: Sighting, loaded: Chains, leaving: Iterable[str] = ()) -> Finding | None:
    """The reason to hold a file whose range overlaps that of a delivery that stays."""
    if sighting.problem or not (found := loaded.overlap(sighting, {sighting.delivery_id, *leaving})):
        return None
    way_out = "Retract one of the two, or correct its sidecar. To load both, set `on_overlap: warn`"
    message = f"{found[1]}, so {sighting.path} is held. {way_out}"
    return Finding.error("range_overlap", sighting.path, message, sighting.delivery_id)
