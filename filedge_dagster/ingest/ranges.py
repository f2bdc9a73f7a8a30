"""Chains the ranges that sidecars claim, and finds the gaps and overlaps between them."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from filedge_dagster.audit.records import Notice, Sighting
from filedge_dagster.findings import Finding
from filedge_dagster.landing.scan import natural_order
from filedge_dagster.redact import redact

_INTEGER = re.compile(r"-?\d{1,20}", re.ASCII)


class Offsets(NamedTuple):
    """`last` is surely covered. `maybe_last` is one more where `end_offset` could be inclusive too."""

    first: int
    last: int
    maybe_last: int
    sighting: Sighting


class Cursors(NamedTuple):
    """Opaque values, as JSON text."""

    start: str
    end: str
    sighting: Sighting


class Stream(NamedTuple):
    """What one chain covers: a partition of a topic, or an endpoint."""

    source: str
    part: str

    def __str__(self) -> str:
        return f"{self.source} {self.part}".strip()


class Gap(NamedTuple):
    """Missing or doubled offsets or cursors, found at `sighting`."""

    code: str
    first: int | str
    last: int | str
    message: str
    sighting: Sighting


class Chains:
    """The ranges of one pipeline."""

    def __init__(self, sightings: Iterable[Sighting] = ()) -> None:
        self.offsets: dict[Stream, dict[Any, Offsets]] = defaultdict(dict)
        self.cursors: dict[Stream, dict[Any, Cursors]] = defaultdict(dict)
        self._highest: dict[Stream, int] = {}
        self._by_cursor: dict[tuple[Stream, str, str], list[Cursors]] = defaultdict(list)
        for sighting in sightings:
            self.add(sighting)

    def add(self, sighting: Sighting) -> None:
        """A copy that claims the same range as its original is the same link."""
        stream, span = _parse(sighting)
        if isinstance(span, Offsets):
            self.offsets[stream].setdefault((sighting.content_hash, span.first, span.maybe_last), span)
            self._highest[stream] = max(self._highest.get(stream, span.last), span.last)
        elif span:
            self.cursors[stream].setdefault((sighting.content_hash, span.start, span.end), span)
            for side, cursor in _sides(span):
                self._by_cursor[stream, side, cursor].append(span)

    def overlap(self, sighting: Sighting, ignoring: Collection[str]) -> tuple[Sighting, str] | None:
        """A known range that this sighting's overlaps, and how, leaving out those of some deliveries."""
        stream, span = _parse(sighting)
        if isinstance(span, Offsets) and span.first <= self._highest.get(stream, span.first - 1):
            for other in self.offsets[stream].values():
                first, last = max(span.first, other.first), min(span.last, other.last)
                if first <= last and other.sighting.content_hash not in ignoring:
                    return (
                        other.sighting,
                        f"{stream}: offsets {first} to {last} are also in {other.sighting.path}",
                    )
        elif isinstance(span, Cursors):
            for side, cursor in _sides(span):
                for page in self._by_cursor.get((stream, side, cursor), ()):
                    if page.sighting.content_hash not in ignoring:
                        return page.sighting, f"{stream}: {page.sighting.path} also has {side} {cursor}"
        return None

    def faults(self, stream: Stream) -> list[Gap]:
        offsets, cursors = self.offsets.get(stream, {}).values(), self.cursors.get(stream, {}).values()
        return [*_offset_faults(offsets), *_cursor_faults(cursors)]

    def notices(self) -> list[Notice]:
        return [
            Notice(
                Finding.warning(gap.code, gap.sighting.path, f"{stream}: {gap.message}"),
                "",
                gap.sighting.provenance,
            )
            for stream in sorted({*self.offsets, *self.cursors})
            for gap in self.faults(stream)
        ]


def held_by(sighting: Sighting, loaded: Chains, leaving: Iterable[str] = ()) -> Finding | None:
    found = loaded.overlap(sighting, {sighting.content_hash, *leaving})
    return found and Finding.warning(
        "range_overlap", sighting.path, f"{found[1]}, so {sighting.path} is held"
    )


def describe_range(span: dict[str, Any] | None) -> str:
    """A range in a few words."""
    shown = {key: value for key, value in (span or {}).items() if not key.startswith("_")}
    if "start_offset" in shown and "end_offset" in shown:
        return f"{shown.get('topic', '')}/{shown.get('partition', '')} {shown['start_offset']}–{shown['end_offset']}"
    if "cursor_end" in shown:
        return redact(f"{shown.get('cursor_start')} → {shown['cursor_end']}")
    return ", ".join(f"{key}={value}" for key, value in shown.items())


def in_time_order(span: Cursors) -> tuple[Any, ...]:
    """Cursors cannot be compared, so chains are put in the order in which they were produced."""
    produced = span.sighting.provenance.event_time or span.sighting.seen_at
    return span.start != "null", produced, natural_order(span.sighting.path)


def _parse(sighting: Sighting) -> tuple[Stream, Offsets | Cursors | None]:
    provenance = sighting.provenance
    span, source = provenance.source_range or {}, provenance.source or ""
    first, end = _integer(span.get("start_offset")), _integer(span.get("end_offset"))
    if first is not None and end is not None:
        part = " ".join(f"{key} {span[key]}" for key in ("topic", "partition") if span.get(key) is not None)
        count = provenance.output_rows if provenance.record_count is None else provenance.record_count
        last = end if count == end - first + 1 else end - 1
        return Stream(source, part), Offsets(first, last, end - 1 if count == end - first else end, sighting)
    if "cursor_end" in span or "cursor_start" in span:
        start, stop = (_cursor(span.get(key)) for key in ("cursor_start", "cursor_end"))
        return Stream(source, str(span.get("endpoint") or "")), Cursors(start, stop, sighting)
    return Stream(source, ""), None


def _integer(value: Any) -> int | None:
    return (
        int(value) if type(value) is int or (isinstance(value, str) and _INTEGER.fullmatch(value)) else None
    )


def _cursor(value: Any) -> str:
    return "null" if value in (None, "") else json.dumps(str(value), ensure_ascii=False)


def _sides(span: Cursors) -> list[tuple[str, str]]:
    """The cursors that no other page may share. A poll that found nothing covers nothing."""
    if span.start == span.end:
        return []
    return [("cursor_start", span.start)] + [("cursor_end", span.end)] * (span.end != "null")


def _offset_faults(spans: Iterable[Offsets]) -> Iterator[Gap]:
    reach: Offsets | None = None
    for span in sorted(spans, key=lambda span: (span.first, span.last, span.sighting.id)):
        if reach and span.first > reach.maybe_last + 1:
            first, last = reach.maybe_last + 1, span.first - 1
            doubt = (
                f", and {first - 1} too if end_offset is exclusive" if reach.last < reach.maybe_last else ""
            )
            yield Gap(
                "range_gap", first, last, f"offsets {first} to {last} are missing{doubt}", span.sighting
            )
        elif reach and span.first <= (last := min(reach.last, span.last)):
            where = f"are in both {reach.sighting.path} and {span.sighting.path}"
            yield Gap(
                "range_overlap", span.first, last, f"offsets {span.first} to {last} {where}", span.sighting
            )
        if reach is None or (span.maybe_last, span.last) > (reach.maybe_last, reach.last):
            reach = span


def _cursor_faults(spans: Iterable[Cursors]) -> Iterator[Gap]:
    pages = sorted((span for span in spans if span.start != span.end), key=in_time_order)
    first_with: dict[tuple[str, str], Cursors] = {}
    doubled = set()
    for index, page in enumerate(pages):
        others = [
            (side, cursor, first_with.setdefault((side, cursor), page)) for side, cursor in _sides(page)
        ]
        if shared := next((other for other in others if other[2] is not page), None):
            side, cursor, other = shared
            message = f"{other.sighting.path} and {page.sighting.path} both have {side} {cursor}"
            doubled.add(index)
            yield Gap("range_overlap", page.start, page.end, message, page.sighting)
    heads = [p for i, p in enumerate(pages) if ("cursor_end", p.start) not in first_with and i not in doubled]
    for head, following in pairwise(heads):
        tail, visited = head, {head.start}
        while tail.end not in visited and tail.end != "null" and ("cursor_start", tail.end) in first_with:
            tail = first_with["cursor_start", tail.end]
            visited.add(tail.start)
        message = f"nothing covers the stretch from cursor {tail.end} to cursor {following.start}"
        yield Gap("range_gap", tail.end, following.start, message, following.sighting)
