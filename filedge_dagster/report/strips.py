"""Lays out each stream's ranges as a strip. Places along a strip run from 0 to 1."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from filedge_dagster.audit.findings import stored_key
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.completeness.faults import Gap
from filedge_dagster.completeness.ranges import Cursors, Offsets, RangeStream, in_time_order
from filedge_dagster.core.redact import redact

MAX_SEAMS = 120
"""The most files that get a line between them. More lines would hide the strip."""

Recorded = Mapping[str, str | None]
"""The keys of an entry's range findings, each with the reason for which it was acknowledged."""


class StripLayout(NamedTuple):
    first: str
    last: str
    starts: list[float]
    place: Callable[[Gap], tuple[float, float]]


def strips(session: AuditSession, entry: str, recorded: Recorded) -> Iterator[dict[str, Any]]:
    chains = Chains(session.ranges.all())
    for stream in chains.streams():
        # An overlap is drawn only if it has a finding, because snapshots are allowed to overlap.
        faults = [
            gap
            for gap in chains.faults(stream)
            if gap.code == "range_gap" or stored_key(gap.finding(stream)) in recorded
        ]
        if spans := [*chains.offsets.get(stream, {}).values()]:
            own = [gap for gap in faults if isinstance(gap.first, int)]
            yield _strip(entry, stream, _by_offset(spans), own, recorded)
        if pages := sorted(chains.cursors.get(stream, {}).values(), key=in_time_order):
            own = [gap for gap in faults if isinstance(gap.first, str)]
            yield _strip(entry, stream, _by_page(pages, own), own, recorded)


def seams(starts: list[float]) -> list[float]:
    return [round(start, 4) for start in starts] if len(starts) <= MAX_SEAMS else []


def _by_offset(spans: list[Offsets]) -> StripLayout:
    low, high = min(span.first for span in spans), max(span.maybe_last for span in spans)
    length = max(1, high - low + 1)

    def place(gap: Gap) -> tuple[float, float]:
        return (int(gap.first) - low) / length, (int(gap.last) - int(gap.first) + 1) / length

    starts = [(span.first - low) / length for span in spans]
    return StripLayout(f"offset {low}", str(max(low, high)), starts, place)


def _by_page(pages: list[Cursors], faults: list[Gap]) -> StripLayout:
    """Gives each page and each gap the same width, since the distance between cursors is unknown."""
    after_gap = {gap.sighting.id for gap in faults if gap.code == "range_gap"}
    slots, length = {}, 0
    for page in pages:
        length += page.sighting.id in after_gap
        slots[page.sighting.id] = length
        length += 1

    def place(gap: Gap) -> tuple[float, float]:
        return (slots[gap.sighting.id] - (gap.code == "range_gap")) / length, 1 / length

    starts = [slot / length for slot in slots.values()]
    return StripLayout(redact(f"cursor {pages[0].start}"), redact(pages[-1].end), starts, place)


def _strip(
    entry: str, stream: RangeStream, layout: StripLayout, faults: list[Gap], recorded: Recorded
) -> dict[str, Any]:
    marks = [
        {
            "code": gap.code,
            "place": [round(number, 5) for number in layout.place(gap)],
            "message": redact(gap.message),
            "reason": recorded.get(stored_key(gap.finding(stream))),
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
