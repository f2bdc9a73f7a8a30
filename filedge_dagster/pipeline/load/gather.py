"""Looks up, by index, the facts that bear on some files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from filedge_dagster.audit.records import Sighting, State
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.gaps import nearby_ranges
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.fingerprint import Fingerprint, Start
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.core.members import distinct
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.identity import Content, delivery_ids
from filedge_dagster.pipeline.load.values import DeliveryValues
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.ordering import Snapshot
from filedge_dagster.pipeline.plan.upserts import Timeline
from filedge_dagster.storage.content import Contents

_REDROP = re.compile(r"\.([0-9a-f]{12})\.redrop\.ndjson(\.gz|\.zst)?$")
_RECENT = 100
"""How many of the latest files of an `upsert` pipeline are looked at first. Most arrivals come after them."""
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
        facts.failed = _failed(session)
        facts.markers = session.markers.get({s.delivery_id for s, _ in facts.failed}) | facts.markers
    return facts


def _failed(session: AuditSession) -> list[tuple[Sighting, Finding]]:
    refused = session.deliveries.unfinished(State.FAILED)
    errors = {d.delivery_id: d.error for d in refused if d.error and not d.retracted}
    seen = session.sightings.of(errors)
    return [(sighting, error) for id_, error in errors.items() for sighting in seen[id_]]


def add_related_markers(session: AuditSession, markers: dict[str, Marker]) -> None:
    """Adds these deliveries' members, the versions that they grew into, and those that depend on any."""
    fresh = dict(markers)
    while fresh:
        longer = {m.grew_into for m in fresh.values() if m.cause is Cause.GREW and m.grew_into}
        members = {member for marker in fresh.values() for member in marker.members}
        found = session.markers.get((longer | members) - markers.keys()) | session.markers.dependants(fresh)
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
        self._compares_lines = pipeline.has_lines and not pipeline.replaces_files
        self._values = DeliveryValues(pipeline, contents)
        self._compared: dict[Pair, Start | None] = {}

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        context, pipeline = self._context, self._pipeline
        with context.reading() as session:
            names = session.markers.by_name([sighting.path for sighting in arrivals])
            ids = {*names.values(), *(sighting.delivery_id for sighting in arrivals)}
            facts = common_facts(session, arrivals, ids, live=pipeline.write_mode == "truncate")
            # A refused snapshot takes its name when a newer one loads.
            earlier = session.markers.by_name([sighting.path for sighting, _ in facts.failed])
            facts.markers = session.markers.get(set(earlier.values())) | facts.markers
            facts.names, facts.reloading = names | earlier, reloading
            if pipeline.replace_by:  # The parts of one delivery may have been refused in earlier runs.
                facts.failed = _failed(session)
            facts.origins = _origins(session, facts)
            unsettled = [s for s in arrivals if reloading or not _was_accepted_here(s, facts)]
            self._values.add_to(facts, {s.id for s in arrivals if _is_applied_here(s, facts)})
            _add_rival_versions(session, facts, pipeline)
            _add_members(session, facts, pipeline)
            if context.share:
                facts.rivals = [s for s in session.sightings.open() if not context.owns(s.path)]
            if self._compares_lines and session.markers.any_live():
                fingerprints = [sighting.fingerprint for sighting in unsettled if sighting.fingerprint]
                facts.markers = session.markers.sharing_lines(fingerprints) | facts.markers
            add_related_markers(session, facts.markers)
            facts.ranges = nearby_ranges(session, () if pipeline.replaces_files else unsettled)
            pairs = set(self._candidates(facts, unsettled))
            files = {sighting.delivery_id: sighting for sighting in (*facts.rivals, *arrivals)}
            wanted = {long for _, long in pairs - self._compared.keys()} - files.keys()
            if self._pipeline.on_reused_name == "replace":
                wanted.update(id_ for id_ in names.values() if facts.markers[id_].rows)
            present = session.sightings.of(wanted)
        # An archived file still stands for its path, until other bytes land there.
        taken = {sighting.path for sighting in arrivals}
        facts.present_at = {
            id_: [s.path for s in seen if s.present or s.path not in taken] for id_, seen in present.items()
        }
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
            # Files whose paths give other values hold other rows, however alike their lines are.
            values = {id_: marker.column_values for id_, marker in facts.markers.items()}
            values |= {s.delivery_id: s.path_values for s in (*facts.rivals, *arrivals)}
            columns = [column.dest for column in self._pipeline.columns if column.origin == "path"]
            alike: dict[object, dict[str, Fingerprint]] = defaultdict(dict)
            for id_, fingerprint in (live | new).items():
                alike[tuple(map((values[id_] or {}).get, columns))][id_] = fingerprint
            for fingerprints in alike.values():
                yield from (pair for pair in _sharing_lines(fingerprints) if not new.keys().isdisjoint(pair))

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


def _is_applied_here(sighting: Sighting, facts: Facts) -> bool:
    """Whether a file has been accepted at its path, and is not to be read again."""
    own = facts.own(sighting)
    return bool(own and own is facts.named(sighting) and not own.is_lost and not facts.reloading)


def _add_rival_versions(session: AuditSession, facts: Facts, pipeline: Pipeline) -> None:
    """Adds the markers that the arrivals must be put in order with, under `replace_by` or `upsert`."""
    facts.markers = session.markers.in_scopes(set(facts.scopes.values())) | facts.markers
    if pipeline.write_mode == "upsert":
        waiting, latest = list(map(Snapshot.of_file, facts.arrivals)), session.markers.latest_upserts(_RECENT)
        if len(latest) == _RECENT and not all(map(Timeline(list(latest.values()), waiting).reaches, waiting)):
            latest = session.markers.latest_upserts(None)
        facts.markers = latest | facts.markers


def _add_members(session: AuditSession, facts: Facts, pipeline: Pipeline) -> None:
    """Identifies the members of the arrivals that have several, and adds their markers."""
    archives = [
        s
        for s in facts.arrivals
        if len(distinct(s.members)) > 1
        if not pipeline.replaces_files or ((own := facts.own(s)) and own.members)
    ]
    contents = [
        Content("", member.content_hash, member.payload_hash, s.path_values)
        for s in archives
        for member in s.members or ()
    ]
    ids = delivery_ids(pipeline, session, contents)
    unused = iter(ids)
    facts.member_ids = {s.id: list(islice(unused, len(s.members or ()))) for s in archives}
    facts.markers = session.markers.get(ids) | facts.markers
    is_name_reused = any(facts.named(s) not in (None, facts.own(s)) for s in facts.arrivals)
    if pipeline.on_reused_name == "replace" and is_name_reused:
        facts.markers = session.markers.with_members() | facts.markers


def _origins(session: AuditSession, facts: Facts) -> dict[str, str]:
    """Finds, by the hash in its name, the delivery that each redrop file came from."""
    origins = {}
    for sighting in facts.arrivals:
        if ".redrop." in sighting.path and (named := _REDROP.search(sighting.path)):
            ids = session.sightings.ids_by_hash_start(named[1])
            markers = session.markers.get(ids)
            facts.markers = markers | facts.markers
            if ids:
                origins[sighting.path] = max(markers or ids)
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
