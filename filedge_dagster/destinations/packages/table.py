"""Implements `DestinationTable` on a `PackageStore`."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import (
    HASH_COLUMN,
    DestinationTable,
    Drift,
    RowKey,
    TableColumn,
)
from filedge_dagster.destinations.markers import in_sequence
from filedge_dagster.destinations.packages.head import HeadCommitter
from filedge_dagster.destinations.packages.load import PackageLoad
from filedge_dagster.destinations.packages.rows import count_rows, stored_filters
from filedge_dagster.destinations.packages.store import PackageStore, Part
from filedge_dagster.destinations.schema.columns import named


class PackageTable(DestinationTable):
    def __init__(self, store: PackageStore, name: str) -> None:
        self.name = name
        self._store = store
        self._head = HeadCommitter(store)
        self.qualified_name = store.qualified_name

    def columns(self) -> list[TableColumn] | None:
        found = self._store.describe(Part.ROWS)
        return None if found is None else [TableColumn(column.name, column.type) for column in found]

    def markers(self, ids: Collection[str] | None = None) -> dict[str, Marker]:
        return in_sequence(self._store.read_markers(ids, None)) if ids or ids is None else {}

    def markers_after(self, sequence: int) -> dict[str, Marker]:
        return in_sequence(self._store.read_markers(None, sequence))

    def has_rows(self) -> bool:
        return self.columns() is not None and self._store.has_rows()

    def row_count(self) -> int:
        return self._store.row_count() if self.columns() else 0

    def rows_by_hash(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for column in named(self._store.describe(Part.ROWS) or [], [HASH_COLUMN], self._store.column_key):
            for group in self._store.count_by([column.name]):
                for content_hash, count in zip(
                    *(values.to_pylist() for values in group.columns), strict=True
                ):
                    counts[content_hash] += count
        return {content_hash: count for content_hash, count in counts.items() if content_hash is not None}

    def count_rows(self, keys: Sequence[RowKey]) -> list[int]:
        counts = count_rows(self._store, stored_filters(self._store, keys))
        return [counts.get(place, 0) for place in range(len(keys))]

    def scan(self, where: RowKey, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        store = self._store
        existing = store.describe(Part.ROWS) or []
        if selected := named(existing, columns, lambda name: store.column_key(store.column_name(name))):
            for wanted in stored_filters(store, [where]):
                match = wanted.values if wanted.values.num_columns else None
                yield from store.read(Part.ROWS, [column.name for column in selected], match)

    def schema_changes(self, declared: pa.Schema) -> list[str]:
        return PackageLoad(self._head, Drift.DECLARED).prepare(declared).changes

    def evolve(self, declared: pa.Schema) -> list[str]:
        with self.begin(Drift.DECLARED) as load:
            layout = load.prepare(declared)
            if layout.alters_table and not layout.is_new:
                load.commit()
        return layout.changes

    @contextmanager
    def begin(self, drift: Drift = Drift.DATA) -> Iterator[PackageLoad]:
        with closing(PackageLoad(self._head, drift)) as load:
            yield load
