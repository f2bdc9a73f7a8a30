"""Lays out each stream's ranges as a strip. Places along a strip run from 0 to 1."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.tables import storable
from filedge_dagster.completeness.ranges import Chains, Cursors, Gap, Offsets, Stream, in_time_order
from filedge_dagster.core.redact import redact

MOST_SEAMS = 120
"""With more files than this, the lines between them would hide the strip."""

Recorded = Mapping[str, str | None]
"""The messages of an entry's range findings, each with the reason for which it was acknowledged."""


class Layout(NamedTuple):
    first: str
    last: str
    starts: list[float]
    place: Callable[[Gap], tuple[float, float]]


def strips(books: Books, entry: str, recorded: Recorded, *, has_superseded: bool) -> Iterator[dict[str, Any]]:
    chains = Chains(books.sightings.with_ranges(superseded=False))
    if has_superseded:
        # Replaced snapshots count as arrived. The audit lacks the write mode, but its findings show it.
        snapshots = Chains(books.sightings.with_ranges(superseded=True), snapshots=True)
        chains = min(chains, snapshots, key=lambda candidate: _disagreement(candidate, recorded))
    for stream in chains.streams():
        faults = chains.faults(stream)
        if spans := [*chains.offsets.get(stream, {}).values()]:
            own = [gap for gap in faults if isinstance(gap.first, int)]
            yield _strip(entry, stream, _by_offset(spans), own, recorded)
        if pages := sorted(chains.cursors.get(stream, {}).values(), key=in_time_order):
            own = [gap for gap in faults if isinstance(gap.first, str)]
            yield _strip(entry, stream, _by_page(pages, own), own, recorded)


def seams(starts: list[float]) -> list[float]:
    return [round(start, 4) for start in starts] if len(starts) <= MOST_SEAMS else []


def _disagreement(chains: Chains, recorded: Recorded) -> int:
    return len({storable(notice.finding.message) for notice in chains.notices()} ^ recorded.keys())


def _by_offset(spans: list[Offsets]) -> Layout:
    low, high = min(span.first for span in spans), max(span.maybe_last for span in spans)
    length = max(1, high - low + 1)

    def place(gap: Gap) -> tuple[float, float]:
        return (int(gap.first) - low) / length, (int(gap.last) - int(gap.first) + 1) / length

    starts = [(span.first - low) / length for span in spans]
    return Layout(f"offset {low}", str(max(low, high)), starts, place)


def _by_page(pages: list[Cursors], faults: list[Gap]) -> Layout:
    """Cursors have no distance, so each page and each gap gets the same width."""
    after_gap = {gap.sighting.id for gap in faults if gap.code == "range_gap"}
    slots, length = {}, 0
    for page in pages:
        length += page.sighting.id in after_gap
        slots[page.sighting.id] = length
        length += 1

    def place(gap: Gap) -> tuple[float, float]:
        return (slots[gap.sighting.id] - (gap.code == "range_gap")) / length, 1 / length

    starts = [slot / length for slot in slots.values()]
    return Layout(redact(f"cursor {pages[0].start}"), redact(pages[-1].end), starts, place)


def _strip(
    entry: str, stream: Stream, layout: Layout, faults: list[Gap], recorded: Recorded
) -> dict[str, Any]:
    marks = [
        {
            "code": gap.code,
            "place": [round(number, 5) for number in layout.place(gap)],
            "message": redact(gap.message),
            "reason": recorded.get(storable(gap.finding(stream).message)),
        }
        for gap in faults
    ]
    return {
        "entry": entry,
        "source": stream.source,
        "part": redact(stream.part),
        "first": layout.first,
        "last": layout.last,
        "extent": [len(layout.starts), "file"],
        "seams": seams(layout.starts),
        "marks": marks,
    }
