"""Finds out which files, or members of archives, start with the lines of others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Fingerprint, Start, plain_text
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.core.members import Member
from filedge_dagster.pipeline.plan.facts import Facts, Starts
from filedge_dagster.pipeline.plan.members import members_by_id
from filedge_dagster.storage.content import Contents, FileChanged
from filedge_dagster.storage.hashing import chunks
from filedge_dagster.storage.starts import find_starts

Pair = tuple[str, str]
"""The ids of a delivery that may be the start of another, and of that other."""
NewMembers = dict[str, tuple[Sighting, Member]]
"""The members whose rows are yet to load, by id, each with its archive."""


class Comparer:
    """Remembers, for later rounds, which pairs it has compared."""

    def __init__(self, pipeline: Pipeline, contents: Contents) -> None:
        self._pipeline = pipeline
        self._contents = contents
        self.compares_lines = pipeline.has_lines and not pipeline.replaces_files
        self._compared: dict[Pair, Start | None] = {}

    def new_members(self, facts: Facts, arrivals: Sequence[Sighting]) -> NewMembers:
        if not (self.compares_lines and self._pipeline.write_mode == "append"):
            return {}
        return {
            id_: (sighting, member)
            for sighting in arrivals
            for id_, member in members_by_id(sighting, facts).items()
            if id_ not in facts.markers or facts.markers[id_].cause is Cause.REPLACED
        }

    def files_to_read(self, pairs: Collection[Pair], facts: Facts) -> set[str]:
        """Returns the deliveries that hold the longer side of a pair which has not been compared."""
        longer = {pair[1] for pair in pairs if pair not in self._compared}
        return longer.union(m.container for id_ in longer if (m := facts.markers.get(id_)) and m.container)

    def starts(
        self, pairs: set[Pair], facts: Facts, files: dict[str, Sighting], members: NewMembers
    ) -> Starts:
        """Compares the pairs. `files` has, by delivery id, those that can still be read."""
        self._compare(pairs - self._compared.keys(), facts, files, members)
        starts: dict[str, dict[str, Start]] = defaultdict(dict)
        for short, long in sorted(pairs):
            if start := self._compared[short, long]:
                starts[long][short] = start
        return dict(starts)

    def candidates(self, facts: Facts, arrivals: Sequence[Sighting], members: NewMembers) -> Iterator[Pair]:
        """Pairs each file with what its name held, and with whatever has the same first lines."""
        for sighting in arrivals:
            if named := facts.named(sighting):
                for other in {named.delivery_id, facts.longest(named).delivery_id} - {sighting.delivery_id}:
                    is_shorter = _is_shorter(facts.markers[other], sighting)
                    yield (other, sighting.delivery_id) if is_shorter else (sighting.delivery_id, other)
        if self.compares_lines:
            new = {s.delivery_id: s.fingerprint for s in (*facts.rivals, *arrivals) if s.fingerprint}
            new |= {id_: member.fingerprint for id_, (_, member) in members.items()}
            live = {
                id_: m.fingerprint
                for id_, m in facts.markers.items()
                if m.fingerprint and m.is_live and m.rows
            }
            # Files whose paths give other values hold other rows, however alike their lines are.
            values = {id_: marker.column_values for id_, marker in facts.markers.items()}
            values |= {s.delivery_id: s.path_values for s in (*facts.rivals, *arrivals)}
            values |= {id_: archive.path_values for id_, (archive, _) in members.items()}
            columns = [column.dest for column in self._pipeline.columns if column.origin == "path"]
            alike: dict[object, dict[str, Fingerprint]] = defaultdict(dict)
            for id_, fingerprint in (live | new).items():
                alike[tuple(map((values[id_] or {}).get, columns))][id_] = fingerprint
            for fingerprints in alike.values():
                yield from (pair for pair in _sharing_lines(fingerprints) if not new.keys().isdisjoint(pair))

    def _compare(
        self, pairs: Iterable[Pair], facts: Facts, files: dict[str, Sighting], members: NewMembers
    ) -> None:
        """Compares each pair: by reading the longer file if it is still there, else by fingerprints."""
        by_longer = defaultdict(list)
        for short, long in pairs:
            by_longer[long].append(short)

        def fingerprint(id_: str) -> Fingerprint | None:
            return (
                (id_ in files and files[id_].fingerprint)
                or (id_ in members and members[id_][1].fingerprint)
                or (id_ in facts.markers and facts.markers[id_].fingerprint)
                or None
            )

        archives: dict[str, Sighting] = {}
        wanted: dict[str, dict[str, dict[str, int | None]]] = defaultdict(dict)
        for long in by_longer.keys() - files.keys():
            container = facts.markers[long].container if long in facts.markers else None
            archive = members[long][0] if long in members else files.get(container or "")
            if archive and (longer := fingerprint(long)):
                archives[archive.delivery_id] = archive
                starts = filter(None, map(fingerprint, by_longer[long]))
                wanted[archive.delivery_id][longer.payload_hash] = {f.payload_hash: f.size for f in starts}
        in_members: dict[str, dict[str, Start]] = defaultdict(dict)
        for id_, archive in archives.items():
            for payload_hash, found_starts in self._member_starts(archive, wanted[id_]).items():
                in_members[payload_hash] |= found_starts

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
            if read is None and longer:
                read = in_members.get(longer.payload_hash)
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

    def _member_starts(
        self, archive: Sighting, sizes: Mapping[str, Mapping[str, int | None]]
    ) -> dict[str, dict[str, Start]]:
        """As `_starts`, for several members by their payload hashes, in one pass over their archive."""
        names = {m.payload_hash: m.name for m in archive.members or () if m.payload_hash in sizes}
        found = {}
        with (
            suppress(OSError, BadInput, FileChanged),
            self._contents.open_members(archive, names.values()) as members,
        ):
            for member, stream in members:
                first, rest = plain_text(chunks(stream))
                found[member.payload_hash] = find_starts(chain([first], rest), sizes[member.payload_hash])
        return found


def _is_shorter(marker: Marker, sighting: Sighting) -> bool:
    """Compares the payloads' sizes. A marker from before fingerprints has at most its landed size."""
    payload_size = sighting.fingerprint.size if sighting.fingerprint else sighting.size or 0
    if marker.fingerprint:
        return marker.fingerprint.size < payload_size
    return (marker.size or 0) < max(payload_size, sighting.size or 0)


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
