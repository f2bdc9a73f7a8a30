"""Reads loaded deliveries again from the folder or the archive, and changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing

import pyarrow as pa

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.batches import Counts, DeliveryReadError, stretches
from filedge_dagster.pipeline.load.failures import read_failure
from filedge_dagster.pipeline.load.groups import groups
from filedge_dagster.pipeline.load.source import LoadedRows, RowSource, Slice
from filedge_dagster.pipeline.plan.actions import Commit
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.readers import ReadAgain

GONE = "its file is neither in the folder nor in the archive"


class Originals:
    """The files of some of an entry's live markers. A member is read from any archive that has it."""

    def __init__(self, context: RunContext, source: RowSource, markers: Mapping[str, Marker]) -> None:
        self._context, self._source = context, source
        self._facts = Facts((), dict(markers))
        self.unreadable: dict[str, str] = {}
        """Why a marker's rows could not be read, by its id."""
        self.files: dict[str, Sighting] = {}
        """The file from which each marker's rows are read."""

    def read(
        self, ids: Collection[str], restart: Callable[[Sequence[str]], None]
    ) -> Iterator[tuple[pa.Table, Counts]]:
        """Yields these markers' rows. `restart` is told whose rows so far must be dropped."""
        commits, done = self._commits(ids), 0
        for group in groups(commits, {}, ordered=True):
            in_memory = []
            for commit, rows in zip(group, self._source.read(group, self._facts), strict=True):
                assert commit.load
                if isinstance(rows, Exception):
                    self._fail(commit, rows)
                elif not isinstance(rows.rows, Slice):
                    yield from self._stream(commit, rows, restart)
                elif rows.report().rows == commit.load.rows + commit.load.skipped_rows:
                    in_memory.append((commit.load, rows))
                else:
                    self.unreadable[commit.load.delivery_id] = "its file now reads as another number of rows"
            yield from stretches(in_memory)
            self._context.progress("Reading files", done := done + len(group), len(commits))

    def _stream(
        self, commit: Commit, rows: LoadedRows, restart: Callable[[Sequence[str]], None]
    ) -> Iterator[tuple[pa.Table, Counts]]:
        assert commit.load
        while True:
            try:
                with closing(stretches([(commit.load, rows)])) as batches:
                    yield from batches
                return
            except ReadAgain:
                restart(_ids(commit))
            except DeliveryReadError as error:
                restart(_ids(commit))
                self._fail(commit, error.cause)
                return

    def _fail(self, commit: Commit, cause: object) -> None:
        if isinstance(cause, Unavailable | ConfigError):
            raise cause
        assert commit.sighting
        finding = read_failure(commit.sighting, cause, self._context.folder).finding
        self.unreadable |= dict.fromkeys(_ids(commit), f"its file cannot be read ({finding.code})")

    def _commits(self, ids: Collection[str]) -> list[Commit]:
        facts = self._facts
        routes = {
            id_: [*filter(None, [facts.markers[id_].container]), id_, *facts.holders(id_)] for id_ in ids
        }
        with self._context.reading() as session:
            seen = session.sightings.of({id_ for route in routes.values() for id_ in route})
        chosen: dict[str, list[Marker]] = defaultdict(list)
        for id_, route in routes.items():
            if via := next((via for via in route if seen[via] and via in facts.markers), None):
                chosen[via].append(facts.markers[id_])
            else:
                self.unreadable[id_] = GONE
        commits, member_ids = [], {}
        for via, markers in chosen.items():
            marker = facts.markers[via]
            file = min(seen[via], key=lambda sighting: sighting.path != marker.path)
            self.files |= dict.fromkeys((m.delivery_id for m in markers), file)
            if marker.members:
                by_payload = {facts.markers[id_].payload_hash: id_ for id_ in marker.members}
                member_ids[file.id] = [
                    by_payload.get(m.payload_hash, marker.members[0]) for m in file.members or ()
                ]
            commits.append(Commit(file, marker, parts=markers if marker.members else ()))
        facts.member_ids = member_ids
        return sorted(commits, key=lambda commit: commit.load.load_order if commit.load else 0)


def _ids(commit: Commit) -> list[str]:
    assert commit.load
    return [marker.delivery_id for marker in commit.parts or [commit.load]]
