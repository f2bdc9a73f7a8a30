"""Implements `Load` as one SQL transaction, in which staging rows is inserting them."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, ChangeKeys, Drift, MarkerChange, RowKey
from filedge_dagster.destinations.guarded_load import GuardedLoad
from filedge_dagster.destinations.schema.arrays import INSTANT
from filedge_dagster.destinations.schema.diff import SchemaDiff, TableLayout
from filedge_dagster.destinations.schema.row_filters import row_filters
from filedge_dagster.destinations.sql import markers as marker_table
from filedge_dagster.destinations.sql.cdc import side_table
from filedge_dagster.destinations.sql.column_records import ColumnRecords
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.rows import conditions, text_list


class SqlLoad(GuardedLoad[SqlDatabase]):
    """The statements of a transaction that has begun."""

    def __init__(self, db: SqlDatabase, drift: Drift) -> None:
        self._db = db
        self._drift = drift
        self._records = ColumnRecords(db)
        super().__init__(db)
        self._removed_rows = False
        self.is_committed = False

    def clear(self, *, only_loaded: bool = False) -> None:
        with self._writing() as db:
            if db.has_hashes():  # The rows of any other table are not ours to remove.
                # In Postgres, TRUNCATE would block readers or show them no rows.
                self._delete(f"WHERE {HASH_COLUMN} IS NOT NULL" if only_loaded else "")
            side_table.drop(db)

    def remove(self, keys: Collection[RowKey]) -> int:
        with self._writing() as db:
            if not keys or not (filters := row_filters(db, db.describe(db.table) or [], keys)):
                return 0
            if whole := [key.content_hash for key in keys if not key.values]:
                side_table.forget_deliveries(db, text_list(db, whole))
            return sum(self._delete(f"WHERE {where}") for one in filters for where in conditions(db, one))

    def stage(
        self,
        schema: pa.Schema,
        batches: Iterable[pa.Table],
        ingested_at: datetime,
        by: ChangeKeys | None = None,
    ) -> None:
        layout, moment = self.prepare(schema), pa.chunked_array([[ingested_at]], INSTANT)
        try:
            with self._writing() as db, db.writing_rows():
                if by:
                    from filedge_dagster.destinations.sql.cdc.apply import ChangeApplier

                    ChangeApplier(db, layout, by).apply(batches, moment)
                else:
                    db.insert(db.target, [*layout.fields, layout.hash], batches, {layout.time: moment})
        except MemoryError:
            raise BadInput("value_rejected", "the rows do not fit in memory") from None

    def commit(self, markers: Sequence[MarkerChange] = ()) -> None:
        with self._writing() as db:
            if markers:
                marker_table.write(db, markers)
            db.commit()
        self._is_usable, self.is_committed = False, True

    def prepare(self, schema: pa.Schema) -> TableLayout:
        """Creates or alters the table for rows of `schema`."""
        with self._writing() as db:
            records, layout = self._diff(schema)
            if (layout.alters_table or layout.records != records) and db.lock_definition():
                records, layout = self._diff(schema)
            if layout.is_new:
                self._create(layout)
            else:
                self._alter(layout)
            if layout.records != records:
                self._records.write(layout.records)
        return layout

    def _delete(self, where: str) -> int:
        count = self._db.execute(f"DELETE FROM {self._db.target} {where}")
        self._removed_rows |= count > 0
        return count

    def _diff(self, schema: pa.Schema) -> tuple[dict[str, str], TableLayout]:
        existing = self._db.describe(self._db.table)
        records = self._records.read() if existing else {}
        diff = SchemaDiff(self._db, existing, records, self._drift, emptied=self._removed_rows)
        return records, diff.layout(schema)

    def _create(self, layout: TableLayout) -> None:
        self._db.create_schema()
        side_table.drop(self._db)
        ours = [f"{column.definition} NOT NULL" for column in (layout.hash, layout.time)]
        listed = ", ".join([*(column.definition for column in layout.fields), *ours])
        self._db.execute(f"CREATE TABLE {self._db.target} ({listed})")

    def _alter(self, layout: TableLayout) -> None:
        db = self._db
        for name in layout.relaxed:
            db.allow_nulls(name)
        for column in layout.widened:
            db.widen(column)
        for column in layout.retyped:
            db.retype(column)
        for column in layout.missing:
            db.execute(f"ALTER TABLE {db.target} ADD COLUMN {column.definition}")
