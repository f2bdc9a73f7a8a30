"""Chains the ranges that sidecars claim, and finds the gaps and overlaps between them."""

import hashlib
import json
import re
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from filedge_dagster.audit.ranges import RangeKey
from filedge_dagster.audit.records import Notice, Outcome, Sighting
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.core.redact import redact

_INTEGER = re.compile(r"-?\d{1,20}", re.ASCII)
_FIRST = attrgetter("first")
_NULL = "null"
"""The cursor before a source's first page, and after its last."""
_UNSTATED = ""
"""A cursor that the sidecar leaves out. Nothing follows from it."""


class Offsets(NamedTuple):
    """`last` is surely covered. `maybe_last` is one more where `end_offset` could be inclusive too."""

    first: int
    last: int
    maybe_last: int
    end: int
    sighting: Sighting


class Cursors(NamedTuple):
    """Opaque values, as JSON text."""

    start: str
    end: str
    sighting: Sighting


class RangeStream(NamedTuple):
    """What one chain covers: a partition of a topic, or an endpoint."""

    source: str
    part: str

    def __str__(self) -> str:
        return f"{self.source} {self.part}".strip()

    def key(self, span: object) -> str:
        """Names the chain that a range of this stream belongs to. Each kind of range has its own."""
        return short_digest(ascii((*self, type(span).__name__)))


class Gap(NamedTuple):
    """Missing or doubled offsets or cursors, found at `sighting`."""

    code: str
    first: int | str
    last: int | str
    message: str
    sighting: Sighting

    def finding(self, stream: RangeStream) -> Finding:
        key = f"{stream} {self.first} {self.last}"
        return Finding.warning(self.code, self.sighting.path, f"{stream}: {self.message}", key)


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
                for side, cursor in _sides(span):
                    self._by_cursor[stream, side, cursor].append(span)
        elif span and stream not in self._unusable:
            message = f"{stream}: {span}, so ranges like that of {sighting.path} are not chained"
            finding = Finding.warning("cannot_verify", sighting.path, message, str(stream))
            self._unusable[stream] = Notice(finding, stream.key(span), sighting.provenance)

    def overlap(self, sighting: Sighting, ignoring: Collection[str]) -> tuple[Sighting, str] | None:
        """A known range that this sighting's overlaps, and how, leaving out those of some deliveries."""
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
            for side, cursor in _sides(span):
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
        if not isinstance(span, Cursors) or span.start in (_NULL, _UNSTATED):
            return False
        ends = [before.end] if stream == other and isinstance(before, Cursors) else []
        return span.start in ends or (stream, span.start) in self._ends

    def streams(self) -> list[RangeStream]:
        return sorted({*self.offsets, *self.cursors}, key=lambda stream: natural_order(str(stream)))

    def faults(self, stream: RangeStream) -> list[Gap]:
        offsets, cursors = self.offsets.get(stream, {}).values(), self.cursors.get(stream, {}).values()
        pages = sorted(cursors, key=in_time_order)
        overlaps = list(_cursor_overlaps(pages))
        doubled = {id(overlap.sighting) for overlap in overlaps}
        faults = [*_offset_faults(offsets), *overlaps, *_cursor_gaps(pages, doubled)]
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


def sighting_of(marker: Marker) -> Sighting:
    """What a marker remembers of the file that its delivery was loaded from."""
    sighting = Sighting(marker.path, marker.content_hash, marker.size, marker.committed_at, present=False)
    sighting.delivery_id, sighting.outcome = marker.delivery_id, Outcome.RECOVERED
    sighting.provenance = Provenance(**marker.range_claim or {})
    return sighting


def range_key(sighting: Sighting) -> RangeKey | None:
    """Where the audit's index has a file's range. None if it claims none of a kind that chains."""
    stream, span = parse_range(sighting)
    if isinstance(span, Offsets):
        return RangeKey(stream.key(span), f"{span.first:021}", f"{max(span.end, span.first) + 1:021}")
    if isinstance(span, Cursors):
        return RangeKey(stream.key(span), short_digest(span.start), short_digest(span.end))
    return RangeKey(stream.key(span), "", "") if span else None


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def describe_range(span: dict[str, Any] | None) -> str:
    """A range in a few words."""
    shown = {key: value for key, value in (span or {}).items() if not key.startswith("_")}
    if "start_offset" in shown and "end_offset" in shown:
        part = "/".join(str(shown[key]) for key in ("topic", "partition") if shown.get(key) is not None)
        return f"{part} {shown['start_offset']}–{shown['end_offset']}".strip()
    if keys := _cursor_keys(shown):
        return redact(" → ".join("…" if shown.get(key) in (None, "") else str(shown[key]) for key in keys))
    return ", ".join(f"{key}={value}" for key, value in shown.items())


def in_time_order(span: Cursors) -> tuple[Any, ...]:
    """Cursors cannot be compared, so chains are put in the order in which they were produced."""
    produced = span.sighting.provenance.event_time or span.sighting.seen_at
    return span.start != _NULL, produced, natural_order(span.sighting.path)


def parse_range(sighting: Sighting) -> tuple[RangeStream, Offsets | Cursors | str | None]:
    """A range; or why it cannot be used; or None, if the sidecar claims none of a kind that chains."""
    span, source = sighting.provenance.source_range or {}, sighting.provenance.source or ""
    if "start_offset" in span or "end_offset" in span:
        return RangeStream(source, _label(span, "topic", "partition")), _offsets(span, sighting)
    if keys := _cursor_keys(span):
        start, end = (_cursor(span[key]) if key in span else _UNSTATED for key in keys)
        part = span.get("endpoint") or _label(span, "resource", "cik", "taxonomy", "concept", "unit")
        return RangeStream(source, str(part)), Cursors(start, end, sighting)
    return RangeStream(source, ""), None


def _label(span: dict[str, Any], *keys: str) -> str:
    return " ".join(f"{key} {span[key]}" for key in keys if span.get(key) is not None)


def _offsets(span: dict[str, Any], sighting: Sighting) -> Offsets | str | None:
    claims = sighting.provenance
    count = claims.output_rows if claims.record_count is None else claims.record_count
    first, end = _integer(span.get("start_offset")), _integer(span.get("end_offset"))
    if first is None or end is None or first < 0:
        # Consumers write null or -1 for a poll that found nothing.
        return None if count == 0 else "start_offset and end_offset must be whole numbers from 0"
    if end < first - 1 or (end < first and count):
        return "end_offset lies before start_offset"
    last = end if end < first or count == end - first + 1 else end - 1
    return Offsets(first, last, last if count == end - first else end, end, sighting)


def _integer(value: Any) -> int | None:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else None
    return (
        int(value) if type(value) is int or (isinstance(value, str) and _INTEGER.fullmatch(value)) else None
    )


def _cursor_keys(span: dict[str, Any]) -> tuple[str, str] | None:
    if "cursor_start" in span or "cursor_end" in span:
        return "cursor_start", "cursor_end"
    return ("from", "to") if "cursor_param" in span else None  # As Filedge's own fetcher writes them.


def _cursor(value: Any) -> str:
    if value in (None, ""):
        return _NULL
    return json.dumps(
        value if isinstance(value, dict | list) else str(value), ensure_ascii=False, sort_keys=True
    )


def _sides(span: Cursors) -> list[tuple[str, str]]:
    """The cursors that no other page may share. A poll that found nothing covers nothing."""
    if span.start == span.end:
        return []
    start = [("cursor_start", span.start)] if span.start != _UNSTATED else []
    # Without a start, the same end may be a high-water mark that has not moved.
    return start + ([("cursor_end", span.end)] if start and span.end not in (_NULL, _UNSTATED) else [])


def _offset_faults(spans: Collection[Offsets]) -> Iterator[Gap]:
    # An inclusive range that compaction took one record from looks exclusive. Its producer's others tell.
    inclusive = {span.sighting.provenance.producer for span in spans if span.first <= span.last == span.end}
    reach: Offsets | None = None
    for span in sorted(spans, key=lambda span: (span.first, span.last, span.sighting.id)):
        if span.first <= span.maybe_last < span.end and span.sighting.provenance.producer in inclusive:
            span = span._replace(maybe_last=span.end)
        if reach and span.first > reach.maybe_last + 1:
            first, last = reach.maybe_last + 1, span.first - 1
            message = f"offsets {first} to {last} are missing"
            if reach.last < reach.maybe_last:
                message += f", and {first - 1} too if end_offset is exclusive"
            yield Gap("range_gap", first, last, message, span.sighting)
        elif reach and span.first <= (last := min(reach.last, span.last)):
            paths = f"{reach.sighting.path} and {span.sighting.path}"
            message = f"offsets {span.first} to {last} are in both {paths}"
            if reach.sighting.delivery_id != span.sighting.delivery_id:  # The same bytes load only once.
                yield Gap("range_overlap", span.first, last, message, span.sighting)
        if reach is None or (span.maybe_last, span.last) > (reach.maybe_last, reach.last):
            reach = span


def _cursor_overlaps(pages: list[Cursors]) -> Iterator[Gap]:
    first_with: dict[tuple[str, str], Sighting] = {}
    for page in pages:
        for side, cursor, other in [
            (*key, first_with.setdefault(key, page.sighting)) for key in _sides(page)
        ]:
            if other.delivery_id != page.sighting.delivery_id:
                message = f"{other.path} and {page.sighting.path} both have {side} {cursor}"
                yield Gap("range_overlap", page.start, page.end, message, page.sighting)
                break


def _cursor_gaps(pages: list[Cursors], doubled: set[int]) -> Iterator[Gap]:
    """Follows each chain from the page that nothing leads to. Between two chains lies a gap."""
    leaving: dict[str, list[int]] = defaultdict(list)
    for index, page in enumerate(pages):
        if page.start != page.end:
            leaving[page.start].append(index)
    ends = {page.end for page in pages if page.start != page.end} - {_NULL, _UNSTATED}
    starts, chains = {*leaving, _NULL}, []
    for index, head in enumerate(pages):
        is_idle_within = head.start == head.end and head.start in starts
        if head.start in ends or is_idle_within or id(head.sighting) in doubled:
            continue
        ends.add(head.start)
        reached = leaving.pop(head.start, [index])
        for step in reached:
            if pages[step].end not in (_NULL, _UNSTATED):
                reached += leaving.pop(pages[step].end, ())
        # Where a chain forks, it goes on from the branch that was produced last.
        tips = [step for step in reached if pages[step].end == _NULL or pages[step].end not in starts]
        chains.append((head, pages[max(tips or reached)]))
    for (_, tail), (head, _) in pairwise(chains):
        if _UNSTATED not in (tail.end, head.start):
            message = f"nothing covers the stretch from cursor {tail.end} to cursor {head.start}"
            yield Gap("range_gap", tail.end, head.start, message, head.sighting)
