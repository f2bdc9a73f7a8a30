"""Implements `DestinationTable` in the SQL that all three databases share."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import HASH_COLUMN, ChangeKeys, DestinationTable, TableColumn
from filedge_dagster.destinations.sql import markers as marker_rows
from filedge_dagster.destinations.sql.arrays import INSTANT
from filedge_dagster.destinations.sql.cdc import side_table
from filedge_dagster.destinations.sql.column_records import RECORD_TABLE, ColumnRecords
from filedge_dagster.destinations.sql.columns import ExistingColumn
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.names import MARKER_TABLE, literal
from filedge_dagster.destinations.sql.schema_diff import SchemaDiff, TableLayout


class SqlTable(DestinationTable):
    def __init__(self, db: SqlDatabase, name: str) -> None:
        self.name = name
        self.qualified_name = db.qualified_name
        self._db = db
        self._sql = db.target
        self._our_markers = f"{db.marker_table} WHERE table_name = {literal(db.table_key)}"
        self._markers_exist = False
        self._in_transaction = False
        self._write_failed = False
        self._layout: TableLayout | None = None
        self._records = ColumnRecords(db)
        self._has_records = False
        self._removed_rows = False

    def columns(self) -> list[TableColumn] | None:
        found = self._db.describe(self._db.table)
        return None if found is None else [TableColumn(column.name, column.type) for column in found]

    def markers(self, ids: Collection[str] | None = None) -> dict[str, Marker]:
        return self._select_markers("" if ids is None else f"AND delivery_id IN {self._sql_list(ids)}")

    def markers_after(self, sequence: int) -> dict[str, Marker]:
        return self._select_markers(f'AND "sequence" > {sequence:d}')

    def has_rows(self) -> bool:
        return self.columns() is not None and self._db.has_rows()

    def row_count(self) -> int:
        return int(self._db.query(f"SELECT count(*) FROM {self._sql}")[0][0]) if self.columns() else 0

    def rows_by_hash(self) -> dict[str, int]:
        if not self._has_hashes():
            return {}
        counts = f"SELECT {HASH_COLUMN}, count(*) FROM {self._sql} WHERE {HASH_COLUMN} IS NOT NULL GROUP BY 1"
        return dict(self._db.query(counts))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            raise RuntimeError("transactions do not nest")
        if not self._has_markers():
            self._create_once(MARKER_TABLE, marker_rows.definition(self._db))
            self._markers_exist = True
        if not self._has_records:
            self._begin_records()
        self._in_transaction, self._write_failed, self._removed_rows = True, False, False
        try:
            with self._atomically():
                yield
                if self._write_failed:
                    raise RuntimeError("a write failed in this transaction, so it cannot be committed")
        except BaseException:
            self._layout = None
            raise
        finally:
            self._in_transaction = False

    def prepare(self, schema: pa.Schema) -> list[str]:
        existing, records, layout = self._diff(schema)
        with self._writing() as db:
            if (layout.missing or layout.records != records) and db.lock_definition():
                existing, records, layout = self._diff(schema)
            if existing is None:
                self._create(layout)
            else:
                for column in layout.retyped:
                    db.retype(column)
                for column in layout.missing:
                    db.execute(f"ALTER TABLE {self._sql} ADD COLUMN {column.definition}")
            if layout.records != records:
                self._records.write(layout.records)
        self._layout = layout
        return [] if existing is None else [c.field for c in layout.missing if c in layout.fields]

    def append(self, batches: Iterable[pa.Table], ingested_at: datetime) -> None:
        with self._writing_rows() as db:
            layout = self._prepared()
            stamp = {layout.time: pa.chunked_array([[ingested_at]], INSTANT)}
            db.insert(self._sql, [*layout.fields, layout.hash], batches, stamp)

    def apply(self, batches: Iterable[pa.Table], by: ChangeKeys, ingested_at: datetime) -> None:
        from filedge_dagster.destinations.sql.cdc.apply import ChangeApplier

        with self._writing_rows() as db:
            ChangeApplier(db, self._prepared(), by).apply(batches, pa.chunked_array([[ingested_at]], INSTANT))

    def delete(self, hashes: Collection[str]) -> int:
        with self._writing() as db:
            if not hashes or not self._has_hashes():
                return 0
            side_table.forget_deliveries(db, listed := self._sql_list(hashes))
            return self._remove(f"WHERE {HASH_COLUMN} IN {listed}")

    def clear(self) -> None:
        self._clear("")

    def clear_loaded(self) -> None:
        self._clear(f"WHERE {HASH_COLUMN} IS NOT NULL")

    def mark(self, changes: Sequence[tuple[Marker | None, Marker]]) -> None:
        with self._writing() as db:
            if not changes:
                return
            listed = self._sql_list({marker.delivery_id for _, marker in changes})
            stored = self._select_markers(f"AND delivery_id IN {listed} ORDER BY delivery_id {db.for_update}")
            rows = marker_rows.to_rows(db.table_key, marker_rows.markers_to_write(stored, changes))
            if stored:
                db.execute(f"DELETE FROM {self._our_markers} AND delivery_id IN {self._sql_list(stored)}")
            db.insert(db.marker_table, marker_rows.columns(db), [rows], {})

    @contextmanager
    def _atomically(self) -> Iterator[None]:
        try:
            self._db.begin()
            yield
            self._db.commit()
        except BaseException:
            self._db.rollback()
            raise

    @contextmanager
    def _writing(self) -> Iterator[SqlDatabase]:
        """Guards a write. After one fails, the transaction can only be rolled back."""
        if not self._in_transaction:
            raise RuntimeError("writing needs a transaction")
        if self._write_failed:
            raise RuntimeError("a write failed in this transaction, so it must be rolled back")
        try:
            yield self._db
        except BaseException:
            self._write_failed = True
            raise

    @contextmanager
    def _writing_rows(self) -> Iterator[SqlDatabase]:
        try:
            with self._writing() as db, db.writing_rows():
                yield db
        except MemoryError:
            raise BadInput("value_rejected", "the rows do not fit in memory") from None

    def _clear(self, where: str) -> None:
        with self._writing() as db:
            if self._has_hashes():  # The rows of any other table are not ours to remove.
                self._remove(where)  # In Postgres, TRUNCATE would block readers or show them no rows.
            side_table.drop(db)

    def _remove(self, where: str) -> int:
        count = self._db.execute(f"DELETE FROM {self._sql} {where}")
        self._removed_rows |= count > 0
        return count

    def _diff(self, schema: pa.Schema) -> tuple[list[ExistingColumn] | None, dict[str, str], TableLayout]:
        existing = self._db.describe(self._db.table)
        records = self._records.read() if existing else {}
        return existing, records, SchemaDiff(self._db, existing, records, self._removed_rows).layout(schema)

    def _begin_records(self) -> None:
        """Records the columns of a table that has no records, before any of its rows can be removed."""
        db, records = self._db, self._records
        if not db.has_beside_markers(RECORD_TABLE):
            self._create_once(RECORD_TABLE, [records.definition()])
        if (existing := db.describe(db.table)) and not records.read():
            with self._atomically():
                db.lock_definition()
                if not records.read():
                    if former := self._has_hashes() and records.former_key():
                        side_table.inherit(db, former)
                    records.write((records.read(former) if former else {}) or records.infer(existing))
        self._has_records = True

    def _create(self, layout: TableLayout) -> None:
        self._db.create_schema()
        side_table.drop(self._db)
        ours = [f"{column.definition} NOT NULL" for column in (layout.hash, layout.time)]
        listed = ", ".join([*(column.definition for column in layout.fields), *ours])
        self._db.execute(f"CREATE TABLE {self._sql} ({listed})")

    def _prepared(self) -> TableLayout:
        if self._layout is None:
            raise RuntimeError("call prepare first")
        return self._layout

    def _sql_list(self, hashes: Collection[str]) -> str:
        """A subquery that lists these texts from one JSON literal, since long SQL lists are slow to parse."""
        return f"({self._db.json_texts(literal(json.dumps(list(hashes))))})"

    def _has_hashes(self) -> bool:
        return any(self._db.column_key(column.name) == HASH_COLUMN for column in self.columns() or [])

    def _has_markers(self) -> bool:
        if not self._markers_exist and self._db.has_beside_markers(MARKER_TABLE):
            marker_rows.migrate(self._db, self._atomically)
            self._markers_exist = True
        return self._markers_exist

    def _select_markers(self, clauses: str) -> dict[str, Marker]:
        if not self._has_markers():
            return {}
        rows = self._db.query(f"SELECT {marker_rows.SELECT_LIST} FROM {self._our_markers} {clauses}")
        # Sorted here: ORDER BY would lead SQLite to walk the whole index of sequences.
        found = sorted(map(marker_rows.from_row, rows), key=lambda marker: marker.sequence)
        return {marker.delivery_id: marker for marker in found}

    def _create_once(self, table: str, statements: list[str]) -> None:
        """Creates a table that all runs share, in its own transaction so that a long load blocks nobody."""
        with self._atomically():
            self._db.lock_markers()
            for statement in () if self._db.has_beside_markers(table) else statements:
                self._db.execute(statement)
