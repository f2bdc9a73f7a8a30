"""Implements `Load` on a `PackageStore`: it stages rows, and collects the package that commits them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, ChangeKeys, Drift, MarkerChange, RowKey
from filedge_dagster.destinations.guarded_load import GuardedLoad
from filedge_dagster.destinations.packages.head import HeadCommitter
from filedge_dagster.destinations.packages.pending import PendingPart
from filedge_dagster.destinations.packages.rows import count_rows, stored_filters
from filedge_dagster.destinations.packages.store import Clear, LoadPackage, PackageStore, Part
from filedge_dagster.destinations.schema.arrays import INSTANT, regroup
from filedge_dagster.destinations.schema.columns import ExistingColumn, MappedColumn, named, no_values
from filedge_dagster.destinations.schema.diff import SchemaDiff, TableLayout
from filedge_dagster.destinations.schema.records import NO_TYPE_YET, infer_records

if TYPE_CHECKING:
    from filedge_dagster.destinations.packages.changes import ChangeMerger

BATCH_ROWS, BATCH_BYTES = 262_144, 16 << 20


class PackageLoad(GuardedLoad[PackageStore]):
    def __init__(self, table: HeadCommitter, drift: Drift) -> None:
        self._table = table
        self._store = store = table.store
        self._base = base = table.state
        self._drift = drift
        self._rows, self._keys = PendingPart(store, Part.ROWS), PendingPart(store, Part.KEYS)
        existing = self._rows.change.columns
        self._records = (base.records or infer_records(store, existing)) if existing else {}
        self._filled: set[str] = set()
        """The columns whose type the staged rows depend on."""
        self._merger: ChangeMerger | None = None
        self._removed_rows = self._is_sent = self.is_committed = False
        super().__init__(self._store)

    def clear(self, *, only_loaded: bool = False) -> None:
        with self._writing() as store:
            # The rows of a table without hashes are not ours to remove.
            if named(self._rows.change.columns or [], [HASH_COLUMN], store.column_key):
                self._rows.change.clear = Clear.LOADED if only_loaded else Clear.ALL
                self._removed_rows = store.has_rows()
            self._keys.change.clear = Clear.ALL

    def remove(self, keys: Collection[RowKey]) -> int:
        with self._writing() as store:
            if not keys or self._rows.change.clear is not Clear.NOTHING:
                return 0
            filters = stored_filters(store, dict.fromkeys(keys))
            if count := sum(count_rows(store, filters).values()):
                self._rows.change.removals += [wanted.values for wanted in filters]
                self._removed_rows = True
            if self._keys.is_stored and (whole := [key.content_hash for key in keys if not key.values]):
                self._keys.change.removals.append(pa.table({HASH_COLUMN: whole}))
            return count

    def stage(
        self,
        schema: pa.Schema,
        batches: Iterable[pa.Table],
        ingested_at: datetime,
        by: ChangeKeys | None = None,
    ) -> None:
        layout = self.prepare(schema)
        with self._writing() as store:
            grouped = batches if by else regroup(batches, BATCH_ROWS, BATCH_BYTES)
            rest = (batch for batch in grouped if len(batch))
            if (first := next(rest, None)) is None:
                return
            typed = [c for c in layout.fields if self._has_type(c)]
            self._filled |= {column.name for column in typed}
            moment = layout.time.values(pa.chunked_array([[ingested_at]], INSTANT))
            if by:
                from filedge_dagster.destinations.packages.changes import ChangeMerger

                self._merger = self._merger or ChangeMerger(store, self._rows, self._keys, by)
                self._merger.apply(layout, schema, chain([first], rest), moment)
            else:
                self._stage_rows(_stored(batch, typed, layout, moment[0]) for batch in chain([first], rest))

    def commit(self, markers: Sequence[MarkerChange] = ()) -> None:
        with self._writing():
            written = self._table.check_markers(markers)
            if self._merger:
                self._merger.finish(self._stage_rows)
            state = self._base.following(self._records)
            self._is_usable, self._is_sent = False, True
            self._table.commit(LoadPackage(self._base, state, self._rows.change, self._keys.change, written))
        self.is_committed = True

    def close(self) -> None:
        """Drops what was staged, unless a commit was tried, which decides that for itself."""
        self._is_usable = False
        if self._merger:
            self._merger.close()
        if not self._is_sent:
            self._store.release([*self._rows.change.staged, *self._keys.change.staged], landed=False)

    def prepare(self, schema: pa.Schema) -> TableLayout:
        """Works out the columns that the table needs for rows of `schema`."""
        with self._writing() as store:
            change = self._rows.change
            diff = SchemaDiff(
                store,
                change.columns,
                self._records,
                self._drift,
                emptied=self._removed_rows,
                has_values=lambda name: name in self._filled or self._rows.has_values(name),
            )
            layout = diff.layout(schema)
            for column in layout.widened:
                if column.name in self._filled:
                    raise store.mismatch(f"the files differ in the type of column {column.field!r}")
            if layout.is_new:
                self._keys.change.clear = Clear.ALL
            changed = {c.name: _described(c) for c in (*layout.retyped, *layout.widened)}
            kept = [changed.get(column.name, column) for column in change.columns or []]
            kept = [c._replace(nullable=True) if c.name in layout.relaxed else c for c in kept]
            change.columns, self._records = [*kept, *map(_described, layout.missing)], layout.records
        return layout

    def _has_type(self, column: MappedColumn) -> bool:
        """Whether a field has a type of its own. Others are not staged, so their column can still change."""
        is_waiting = self._records.get(self._store.column_key(column.name)) == NO_TYPE_YET
        return column.storage.convert is not no_values and not is_waiting

    def _stage_rows(self, batches: Iterable[pa.Table]) -> None:
        required = [c.name for c in self._rows.change.columns or [] if not c.nullable and not c.generated]

        def checked() -> Iterator[pa.Table]:
            for batch in batches:
                for name in required:
                    if name not in batch.column_names or batch[name].null_count:
                        raise BadInput("value_rejected", f"column {name!r}: the table does not allow NULL")
                yield batch

        self._rows.stage(checked())


def _described(column: MappedColumn) -> ExistingColumn:
    return ExistingColumn(column.name, column.storage.type, False, True, column.storage.arrow)


def _stored(batch: pa.Table, fields: list[MappedColumn], layout: TableLayout, moment: pa.Scalar) -> pa.Table:
    arrays = [*(c.values(batch[c.field]) for c in fields), batch[HASH_COLUMN], pa.repeat(moment, len(batch))]
    return pa.table(arrays, [column.name for column in (*fields, layout.hash, layout.time)])
