"""Keeps the findings about gaps and overlaps up to date, at a cost that follows what changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from filedge_dagster.audit.findings import stored_key
from filedge_dagster.audit.ranges import RangeKey
from filedge_dagster.audit.records import RangeState, Sighting, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import GapEdges
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.completeness.ranges import Cursors, Offsets, parse_range, range_key, short_digest
from filedge_dagster.core.findings import Finding

Keyed = list[tuple[RangeKey, Sighting]]


def nearby_ranges(session: AuditSession, sightings: Iterable[Sighting]) -> Chains:
    """The ranges that have arrived, as far as those of these files could overlap them or follow them."""
    streams = _by_stream(sightings)
    found = [s for keyed in streams.values() for s in _neighbours(session, keyed)]
    return Chains([*found, *session.ranges.unchained(RangeState.NEW)] if streams else ())


def chain_new_ranges(
    session: AuditSession, *, snapshots: bool, may_fill: Callable[[], bool]
) -> list[Finding]:
    """Chains the ranges that have come or gone since the last call, and returns the new findings.

    A stream is chained from its start only if the changes do more than extend it. New gaps are held back
    while `may_fill` says that files which could close them are still to be loaded.
    """
    new, withdrawn = (session.ranges.unchained(state) for state in (RangeState.NEW, RangeState.WITHDRAWN))
    if not new and not withdrawn:
        return []
    added, removed = _by_stream(new), _by_stream(withdrawn)
    standing, changed = session.findings.subjects(Topic.RANGES), {}
    for stream in added.keys() | removed.keys():
        if not _only_extends(session, added[stream], removed[stream], stream in standing, snapshots):
            ranges = {s.id: s for s in [*session.ranges.in_stream(stream), *(s for _, s in added[stream])]}
            changed[stream] = Chains((ranges[id_] for id_ in sorted(ranges)), snapshots=snapshots)
    notices = [notice for chains in changed.values() for notice in chains.notices()]
    known = session.findings.keys(Topic.RANGES)
    if (
        any(n.finding.code == "range_gap" and stored_key(n.finding) not in known for n in notices)
        and may_fill()
    ):
        return []
    keys = {sighting.id: key for keyed in added.values() for key, sighting in keyed}
    session.ranges.mark_chained(keys, [*withdrawn, *(s for s in new if s.id not in keys)])
    for stream, chains in changed.items():
        faults = (fault for name in chains.cursors for fault in chains.faults(name))
        edges = sorted({short_digest(str(edge)) for fault in faults for edge in (fault.first, fault.last)})
        session.state.update(GapEdges, stream, cursors=edges)
    return session.findings.settle(Topic.RANGES, notices, [*changed, ""])


def _by_stream(sightings: Iterable[Sighting]) -> defaultdict[str, Keyed]:
    streams = defaultdict(list)
    for sighting in sightings:
        if sighting.provenance.source_range and (key := range_key(sighting)):
            streams[key.range_stream].append((key, sighting))
    return streams


def _neighbours(session: AuditSession, keyed: Keyed) -> list[Sighting]:
    """The chained ranges that touch these, or for offsets all from there on."""
    first, sighting = keyed[0]
    match parse_range(sighting)[1]:
        case Offsets():
            return session.ranges.reaching(first.range_stream, min(key.range_low for key, _ in keyed))
        case Cursors():
            cursors = {cursor for key, _ in keyed for cursor in (key.range_low, key.range_high)}
            return session.ranges.touching(first.range_stream, cursors)
    return []


def _only_extends(
    session: AuditSession, added: Keyed, removed: Keyed, has_findings: bool, snapshots: bool
) -> bool:
    """Whether new ranges join the end of their stream without a fault, and so change no finding."""
    if not added:
        return False
    span = parse_range(added[0][1])[1]
    if not isinstance(span, Offsets | Cursors):
        return has_findings and not removed  # The stream is already known to be unusable.
    new_ids = {sighting.id for _, sighting in added}
    before = _by_stream(s for s in _neighbours(session, added) if s.id not in new_ids)[
        added[0][0].range_stream
    ]
    if not before or Chains((s for _, s in before + added), snapshots=snapshots).notices():
        return False
    if isinstance(span, Cursors):
        edges = session.state.get(GapEdges, added[0][0].range_stream).cursors
        return not removed and all(
            key.range_low not in edges and key.range_high not in edges for key, _ in added
        )
    low, high = min(key.range_low for key, _ in added), max(key.range_high for key, _ in added)
    is_covered = all(low <= key.range_low and key.range_high <= high for key, _ in removed)
    return is_covered and all(key.range_low < low for key, _ in before)
