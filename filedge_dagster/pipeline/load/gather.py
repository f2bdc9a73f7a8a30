"""Looks up, by index, the facts that bear on some files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from filedge_dagster.audit.records import Sighting, State
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.gaps import nearby_ranges
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Fingerprint, Start
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.storage.content import Contents

_REDROP = re.compile(r"\.([0-9a-f]{12})\.redrop\.ndjson(\.gz|\.zst)?$")
Pair = tuple[str, str]
"""The ids of a delivery that may be the start of another, and of that other."""


def common_facts(
    session: AuditSession, arrivals: Sequence[Sighting], ids: Collection[str], *, live: bool
) -> Facts:
    """The facts that every planner needs: the markers with these ids, and with `live` all live ones too."""
    facts = Facts(arrivals, session.markers.get(ids) | (session.markers.live() if live else {}))
    deliveries = session.deliveries.accepted_or_interrupted({sighting.delivery_id for sighting in arrivals})
    facts.accepted = {delivery.delivery_id for delivery in deliveries if delivery.accepted}
    facts.group_limits = {d.delivery_id: d.group_limit for d in deliveries if d.group_limit}
    if live:
        refused = session.deliveries.unfinished(State.FAILED)
        failed = {d.delivery_id: d.error for d in refused if d.error and not d.retracted}
        seen = session.sightings.of(failed)
        facts.failed = [(sighting, error) for id_, error in failed.items() for sighting in seen[id_]]
        facts.markers = session.markers.get(failed) | facts.markers
    return facts


def add_related_markers(session: AuditSession, markers: dict[str, Marker]) -> None:
    """Adds the versions that these deliveries grew into, and the deliveries that depend on any of them."""
    fresh = dict(markers)
    while fresh:
        longer = {m.grew_into for m in fresh.values() if m.cause is Cause.GREW and m.grew_into}
        found = session.markers.get(longer - markers.keys()) | session.markers.dependants(fresh)
        fresh = {id_: marker for id_, marker in found.items() if id_ not in markers}
        markers |= fresh


class FileFacts:
    """Gathers the facts for a pipeline's files.

    It remembers, for later rounds, which files it has compared.
    """

    def __init__(self, context: RunContext, pipeline: Pipeline, contents: Contents) -> None:
        self._context = context
        self._pipeline = pipeline
        self._contents = contents
        self._compares_lines = pipeline.write_mode != "truncate" and pipeline.has_lines
        self._compared: dict[Pair, Start | None] = {}

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        context, snapshots = self._context, self._pipeline.write_mode == "truncate"
        with context.reading() as session:
            names = session.markers.by_name([sighting.path for sighting in arrivals])
            ids = {*names.values(), *(sighting.delivery_id for sighting in arrivals)}
            facts = common_facts(session, arrivals, ids, live=snapshots)
            # A refused snapshot takes its name when a newer one loads.
            earlier = session.markers.by_name([sighting.path for sighting, _ in facts.failed])
            facts.markers = session.markers.get(set(earlier.values())) | facts.markers
            facts.names, facts.reloading = names | earlier, reloading
            facts.origins = _origins(session, facts)
            unsettled = [s for s in arrivals if reloading or not _was_accepted_here(s, facts)]
            if context.share:
                facts.rivals = [s for s in session.sightings.open() if not context.owns(s.path)]
            if self._compares_lines and session.markers.any_live():
                fingerprints = [sighting.fingerprint for sighting in unsettled if sighting.fingerprint]
                facts.markers = session.markers.sharing_lines(fingerprints) | facts.markers
            add_related_markers(session, facts.markers)
            facts.ranges = nearby_ranges(session, () if snapshots else unsettled)
            pairs = set(self._candidates(facts, unsettled))
            files = {sighting.delivery_id: sighting for sighting in (*facts.rivals, *arrivals)}
            wanted = {long for _, long in pairs - self._compared.keys()} - files.keys()
            if self._pipeline.on_reused_name == "replace":
                wanted.update(id_ for id_ in names.values() if facts.markers[id_].rows)
            present = session.sightings.of(wanted)
        facts.present_at = {id_: [sighting.path for sighting in seen] for id_, seen in present.items()}
        self._compare(
            pairs - self._compared.keys(), facts, {id_: seen[0] for id_, seen in present.items()} | files
        )
        starts: dict[str, dict[str, Start]] = defaultdict(dict)
        for short, long in sorted(pairs):
            if start := self._compared[short, long]:
                starts[long][short] = start
        facts.starts_with = dict(starts)
        return facts

    def _candidates(self, facts: Facts, arrivals: Sequence[Sighting]) -> Iterator[Pair]:
        """Pairs each file with what its name held, and with whatever has the same first lines."""
        for sighting in arrivals:
            if named := facts.named(sighting):
                for other in {named.delivery_id, facts.longest(named).delivery_id} - {sighting.delivery_id}:
                    is_shorter = _is_shorter(facts.markers[other], sighting)
                    yield (other, sighting.delivery_id) if is_shorter else (sighting.delivery_id, other)
        if self._compares_lines:
            new = {s.delivery_id: s.fingerprint for s in (*facts.rivals, *arrivals) if s.fingerprint}
            live = {
                id_: m.fingerprint
                for id_, m in facts.markers.items()
                if m.fingerprint and m.is_live and m.rows
            }
            yield from (pair for pair in _sharing_lines(live | new) if not new.keys().isdisjoint(pair))

    def _compare(self, pairs: Iterable[Pair], facts: Facts, files: dict[str, Sighting]) -> None:
        """Compares each pair: by reading the longer file if it is still there, else by fingerprints."""
        by_longer = defaultdict(list)
        for short, long in pairs:
            by_longer[long].append(short)

        def fingerprint(id_: str) -> Fingerprint | None:
            return (
                (id_ in files and files[id_].fingerprint)
                or (id_ in facts.markers and facts.markers[id_].fingerprint)
                or None
            )

        for long, shorter in by_longer.items():
            longer, known = fingerprint(long), {short: fingerprint(short) for short in shorter}
            # A delivery from before fingerprints is known by the hash and size of its landed file.
            old = {
                id_: facts.markers[id_] for id_, found in known.items() if not found and id_ in facts.markers
            }
            hashes = {id_: found.payload_hash for id_, found in known.items() if found}
            hashes |= {id_: marker.content_hash for id_, marker in old.items()}
            sizes: dict[str, int | None] = {
                found.payload_hash: found.size for found in known.values() if found
            }
            read = self._starts(
                files.get(long), sizes, {marker.content_hash: marker.size for marker in old.values()}
            )
            for short, found in known.items():
                guess = found and longer and found.start_of(longer)
                self._compared[short, long] = guess if read is None else read.get(hashes.get(short, ""))

    def _starts(
        self, file: Sighting | None, payloads: dict[str, int | None], landed: dict[str, int | None]
    ) -> dict[str, Start] | None:
        """Which of some payloads, and of some landed files, a file starts with. None if it cannot be read."""
        if file is None:
            return None
        try:
            found = self._contents.starts(file.path, file.content_hash, payloads | landed)
            if landed and file.content_hash != file.payload_hash:
                found |= self._contents.starts(file.path, file.content_hash, landed, raw=True)
        except (OSError, BadInput):
            return None
        return found


def _is_shorter(marker: Marker, sighting: Sighting) -> bool:
    """Compares the payloads' sizes. A marker from before fingerprints has at most its landed size."""
    payload_size = sighting.fingerprint.size if sighting.fingerprint else sighting.size or 0
    if marker.fingerprint:
        return marker.fingerprint.size < payload_size
    return (marker.size or 0) < max(payload_size, sighting.size or 0)


def _was_accepted_here(sighting: Sighting, facts: Facts) -> bool:
    """Whether a file has been accepted at its path before, so that nothing need be compared with it."""
    own = facts.own(sighting)
    return bool(own and own.fingerprint and own is facts.named(sighting))


def _origins(session: AuditSession, facts: Facts) -> dict[str, str]:
    """Finds, by the hash in its name, the delivery that each redrop file came from."""
    origins = {}
    for sighting in facts.arrivals:
        if ".redrop." in sighting.path and (named := _REDROP.search(sighting.path)):
            for id_, marker in session.markers.get(session.sightings.ids_by_hash_start(named[1])).items():
                origins[sighting.path] = id_
                facts.markers.setdefault(id_, marker)
    return origins


def _sharing_lines(fingerprints: dict[str, Fingerprint]) -> Iterator[Pair]:
    """The pairs in which the shorter payload's first lines are those of the longer.

    Sorting brings them together.
    """
    entries = [(f.stem, False, id_) for id_, f in fingerprints.items() if f.stem]
    entries += [(f.head, True, id_) for id_, f in fingerprints.items()]
    stems: list[tuple[str, str]] = []
    for lines, is_head, id_ in sorted(entries):
        while stems and not lines.startswith(stems[-1][0]):
            stems.pop()
        if is_head:
            yield from (
                (short, id_) for _, short in stems if fingerprints[short].size < fingerprints[id_].size
            )
        else:
            stems.append((lines, id_))
