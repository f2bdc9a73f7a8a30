"""Finds the gaps and overlaps among the ranges of one stream."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from filedge_dagster.audit.records import Sighting
from filedge_dagster.completeness.ranges import NULL, UNSTATED, Cursors, Offsets, RangeStream, cursor_sides
from filedge_dagster.core.findings import Finding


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


def offset_faults(spans: Collection[Offsets]) -> Iterator[Gap]:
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


def cursor_overlaps(pages: list[Cursors]) -> Iterator[Gap]:
    first_with: dict[tuple[str, str], Sighting] = {}
    for page in pages:
        for side, cursor, other in [
            (*key, first_with.setdefault(key, page.sighting)) for key in cursor_sides(page)
        ]:
            if other.delivery_id != page.sighting.delivery_id:
                message = f"{other.path} and {page.sighting.path} both have {side} {cursor}"
                yield Gap("range_overlap", page.start, page.end, message, page.sighting)
                break


def cursor_gaps(pages: list[Cursors], doubled: set[int]) -> Iterator[Gap]:
    """Follows each chain from the page that nothing leads to. Between two chains lies a gap."""
    leaving: dict[str, list[int]] = defaultdict(list)
    for index, page in enumerate(pages):
        if page.start != page.end:
            leaving[page.start].append(index)
    ends = {page.end for page in pages if page.start != page.end} - {NULL, UNSTATED}
    starts, chains = {*leaving, NULL}, []
    for index, head in enumerate(pages):
        is_idle_within = head.start == head.end and head.start in starts
        if head.start in ends or is_idle_within or id(head.sighting) in doubled:
            continue
        ends.add(head.start)
        reached = leaving.pop(head.start, [index])
        for step in reached:
            if pages[step].end not in (NULL, UNSTATED):
                reached += leaving.pop(pages[step].end, ())
        # Where a chain forks, it goes on from the branch that was produced last.
        tips = [step for step in reached if pages[step].end == NULL or pages[step].end not in starts]
        chains.append((head, pages[max(tips or reached)]))
    for (_, tail), (head, _) in pairwise(chains):
        if UNSTATED not in (tail.end, head.start):
            message = f"nothing covers the stretch from cursor {tail.end} to cursor {head.start}"
            yield Gap("range_gap", tail.end, head.start, message, head.sighting)
