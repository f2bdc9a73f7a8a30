"""The files of ours that a lake table's head names: its state, its markers and its memory of keys.

Neither format commits two tables at once, so these files are written first and never changed. They count only
once a committed head names them. Nothing refers to those of a commit that lost.
"""

import json
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.lake.format import TableFormat
from filedge_dagster.destinations.markers import from_rows, to_rows
from filedge_dagster.destinations.packages.state import REMEMBERED_HEADS, TableState


class Segment(NamedTuple):
    """A Parquet file of markers. It overrides the segments before it."""

    name: str
    markers: int
    last_sequence: int


@dataclass(frozen=True)
class Bookkeeping:
    """The content of one head's file."""

    state: TableState = field(default_factory=TableState)
    segments: Sequence[Segment] = ()
    key_files: Sequence[str] = ()
    key_schema: pa.Schema | None = None
    retired: Sequence[Sequence[str]] = ()
    """For each recent commit, the files that it outdated. A run that is behind may still read them."""

    @property
    def names(self) -> set[str]:
        own = [state_name(self.state.head)] if self.state.head else []
        return {*own, *(segment.name for segment in self.segments), *self.key_files}

    def succeeding(self, earlier: Self) -> tuple[Self, Sequence[str]]:
        """Returns this with the files that it outdates on record, and the files that can now be deleted."""
        retired = [*earlier.retired, sorted(earlier.names - self.names)]
        expired = [name for names in retired[:-REMEMBERED_HEADS] for name in names]
        return replace(self, retired=retired[-REMEMBERED_HEADS:]), expired

    def write(self, table: TableFormat) -> None:
        values = {
            "state": self.state.to_json(),
            "segments": self.segments,
            "key_files": self.key_files,
            "key_schema": self.key_schema and self.key_schema.serialize().hex().decode(),
            "retired": self.retired,
        }
        with table.file_system.create(table.own_path(state_name(self.state.head))) as stream:
            stream.write(json.dumps(values).encode())

    @classmethod
    def read(cls, table: TableFormat, head: int) -> Self:
        with table.file_system.open(table.own_path(state_name(head))) as stream:
            values = json.loads(stream.read())
        schema = values["key_schema"] and pa.ipc.read_schema(
            pa.py_buffer(bytes.fromhex(values["key_schema"]))
        )
        segments = list(map(Segment._make, values["segments"]))
        return cls(
            TableState.from_json(values["state"]), segments, values["key_files"], schema, values["retired"]
        )


def state_name(head: int) -> str:
    return f"head-{head:016x}.json"


def new_name(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}.parquet"


class MarkerSegments:
    """Reads and writes segments. Each is over twice the size of the next, so there are few."""

    def __init__(self, table: TableFormat) -> None:
        self._table = table
        self._cache: dict[str, pa.Table] = {}

    def read(
        self, segments: Sequence[Segment], ids: Collection[str] | None, after: int | None
    ) -> list[Marker]:
        self._cache = {s.name: self._cache[s.name] for s in segments if s.name in self._cache}
        # A marker's sequence only rises, so an older version lies below the one that overrides it.
        needed = [segment for segment in segments if after is None or segment.last_sequence > after]
        found = {m.delivery_id: m for rows in self._rows(needed, ids, after) for m in from_rows(rows)}
        return list(found.values())

    def add(self, segments: Sequence[Segment], markers: Sequence[Marker], name: str) -> list[Segment]:
        """Writes a segment with these markers and those of the smaller segments, and returns the new list."""
        import pyarrow.compute as pc

        kept, rows = list(segments), to_rows("", markers)
        while kept and kept[-1].markers <= 2 * len(rows):
            older = self._load(kept.pop())
            is_overridden = pc.is_in(older["delivery_id"], rows["delivery_id"].combine_chunks())
            rows = pa.concat_tables([older.filter(pc.invert(is_overridden)), rows])
        with self._table.file_system.create(self._table.own_path(name)) as stream:
            pq.write_table(rows, stream, compression="zstd")
        self._cache[name] = rows
        return [*kept, Segment(name, len(rows), pc.max(rows["sequence"]).as_py())]

    def _rows(
        self, segments: list[Segment], ids: Collection[str] | None, after: int | None
    ) -> Iterator[pa.Table]:
        import pyarrow.compute as pc

        wanted = None if ids is None else pa.array(list(ids), pa.string())
        for rows in map(self._load, segments):
            rows = rows if wanted is None else rows.filter(pc.is_in(rows["delivery_id"], wanted))
            yield rows if after is None else rows.filter(pc.greater(rows["sequence"], after))

    def _load(self, segment: Segment) -> pa.Table:
        if segment.name not in self._cache:
            with self._table.file_system.open(self._table.own_path(segment.name)) as stream:
                self._cache[segment.name] = pq.ParquetFile(stream).read(use_threads=False)
        return self._cache[segment.name]
