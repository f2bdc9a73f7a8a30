"""Finds rows of a table among the rows of their file."""

from collections import defaultdict, deque
from collections.abc import Collection
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.destinations.names import likeness
from filedge_dagster.operations.evidence.digests import digests, layout_of

LINE, MEMBER = "_trace_line", "_trace_member"
"""The columns that give each of a file's rows its place."""


class Place(NamedTuple):
    line: int | None = None
    member: str | None = None


class LineSearch:
    """Looks for the `stored` rows, which were found by the columns `searched`, as a file's rows pass."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        stored: pa.Table,
        schema: pa.Schema,
        searched: Collection[str],
        left_out: Collection[str],
    ) -> None:
        # A column that is empty in the table may have been declared after the load.
        filled = {
            likeness(n): c
            for n, c in zip(stored.column_names, stored.columns, strict=True)
            if c.null_count < len(c)
        }
        self._layout = tuple(pair for pair in layout_of(schema, left_out) if likeness(pair[0]) in filled)
        self._searched = tuple(pair for pair in self._layout if likeness(pair[0]) in map(likeness, searched))
        stored = pa.table({LINE: pa.nulls(len(stored))} | {n: filled[likeness(n)] for n, _ in self._layout})
        self._database = database
        self._wanted = digests(database, stored, self._layout)
        self._condition = digests(database, stored, self._searched)[0]
        self._equal: dict[int, deque[Place]] = defaultdict(deque)
        self._alike: list[Place] = []

    def add(self, rows: pa.Table) -> None:
        rows = rows.filter(pc.equal(digests(self._database, rows, self._searched), self._condition))
        self._alike = [*self._alike, *_places(rows.slice(0, 2))][:2]
        found = digests(self._database, rows, self._layout)
        is_wanted = pc.is_in(found, self._wanted)
        for digest, place in zip(
            found.filter(is_wanted).to_pylist(), _places(rows.filter(is_wanted)), strict=True
        ):
            if len(self._equal[digest]) < len(self._wanted):
                self._equal[digest].append(place)

    def places(self) -> list[Place]:
        """Returns each stored row's place. An edited row is found only if no other can be meant."""
        only = self._alike[0] if len(self._alike) == len(self._wanted) == 1 else Place()
        places = [self._equal[d].popleft() if self._equal[d] else only for d in self._wanted.to_pylist()]
        return sorted(places, key=lambda place: (place.line is None, place.member or "", place.line or 0))


def _places(rows: pa.Table) -> list[Place]:
    return list(map(Place, rows[LINE].to_pylist(), rows[MEMBER].to_pylist()))
