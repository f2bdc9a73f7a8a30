"""Finds how far a source's ranges reach without a gap, which is where its fetcher goes on."""

from collections.abc import Collection, Sequence

from filedge_dagster.audit.findings import stored_key
from filedge_dagster.audit.records import Sighting
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.completeness.ranges import NULL, UNSTATED, Cursors, RangeStream, in_time_order


def last_in_chain(
    sightings: Sequence[Sighting], acknowledged: Collection[str]
) -> dict[RangeStream, Sighting]:
    """Returns, for each stream, the last file before its first gap. An acknowledged gap is passed over.

    `acknowledged` has the stored keys of such findings.
    """
    chains, found = Chains(sightings), {}
    for stream in chains.streams():
        gaps = (fault for fault in chains.faults(stream) if fault.code == "range_gap")
        edge = next((g.first for g in gaps if stored_key(g.finding(stream)) not in acknowledged), None)
        if spans := chains.offsets.get(stream):
            before = (span for span in spans.values() if not isinstance(edge, int) or span.maybe_last < edge)
            found[stream] = max(before, key=lambda span: (span.maybe_last, span.last)).sighting
        else:
            pages = list(chains.cursors[stream].values())
            tips = [page for page in pages if page.end == edge] or _tips(pages) or pages
            found[stream] = max(tips, key=lambda page: in_time_order(page)[1:]).sighting
    return found


def _tips(pages: Sequence[Cursors]) -> list[Cursors]:
    """Returns the pages that no other goes on from."""
    starts = {page.start for page in pages if page.start != page.end} - {NULL, UNSTATED}
    return [page for page in pages if page.end not in starts]
