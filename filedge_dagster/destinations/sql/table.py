"""Implements `DestinationTable` in the SQL that DuckDB, SQLite and Postgres share."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import HASH_COLUMN, DestinationTable, Drift, RowKey, TableColumn
from filedge_dagster.destinations.names import MARKER_TABLE
from filedge_dagster.destinations.schema.columns import named
from filedge_dagster.destinations.schema.diff import SchemaDiff
from filedge_dagster.destinations.schema.records import infer_records
from filedge_dagster.destinations.schema.row_filters import row_filters
from filedge_dagster.destinations.sql import markers as marker_table
from filedge_dagster.destinations.sql import rows
from filedge_dagster.destinations.sql.cdc import side_table
from filedge_dagster.destinations.sql.column_records import RECORD_TABLE, ColumnRecords
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.load import SqlLoad


class SqlTable(DestinationTable):
    def __init__(self, db: SqlDatabase, name: str) -> None:
        self.name = name
        self.qualified_name = db.qualified_name
        self._db = db
        self._sql = db.target
        self._markers_exist = False
        self._records = ColumnRecords(db)
        self._has_records = False

    def columns(self) -> list[TableColumn] | None:
        found = self._db.describe(self._db.table)
        return None if found is None else [TableColumn(column.name, column.type) for column in found]

    def markers(self, ids: Collection[str] | None = None) -> dict[str, Marker]:
        return self._select_markers(
            "" if ids is None else f"AND delivery_id IN {rows.text_list(self._db, ids)}"
        )

    def markers_after(self, sequence: int) -> dict[str, Marker]:
        return self._select_markers(f'AND "sequence" > {sequence:d}')

    def has_rows(self) -> bool:
        return self.columns() is not None and self._db.has_rows()

    def row_count(self) -> int:
        return int(self._db.query(f"SELECT count(*) FROM {self._sql}")[0][0]) if self.columns() else 0

    def rows_by_hash(self) -> dict[str, int]:
        if not self._db.has_hashes():
            return {}
        counts = f"SELECT {HASH_COLUMN}, count(*) FROM {self._sql} WHERE {HASH_COLUMN} IS NOT NULL GROUP BY 1"
        return dict(self._db.query(counts))

    def count_rows(self, keys: Sequence[RowKey]) -> list[int]:
        db = self._db
        counts: dict[int, int] = {}
        for wanted in row_filters(db, db.describe(db.table) or [], keys):
            counts.update(wanted.counts([rows.count_groups(db, wanted)]))
        return [counts.get(place, 0) for place in range(len(keys))]

    def scan(self, where: RowKey, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        db = self._db
        existing = db.describe(db.table) or []
        if selected := named(existing, columns, lambda name: db.column_key(db.column_name(name))):
            for wanted in row_filters(db, existing, [where]):
                yield from rows.select(db, selected, next(rows.conditions(db, wanted)))

    def schema_changes(self, declared: pa.Schema) -> list[str]:
        db, records = self._db, {}
        if existing := db.describe(db.table):
            records = self._records.read() if db.has_beside_markers(RECORD_TABLE) else {}
            records = records or infer_records(db, existing)
        return SchemaDiff(db, existing, records, Drift.DECLARED).layout(declared).changes

    def evolve(self, declared: pa.Schema) -> list[str]:
        if self.columns() is None:
            return self.schema_changes(declared)
        with self.begin(Drift.DECLARED) as load:
            changes = load.prepare(declared).changes
            load.commit()
        return changes

    @contextmanager
    def begin(self, drift: Drift = Drift.DATA) -> Iterator[SqlLoad]:
        if not self._has_markers():
            self._create_once(MARKER_TABLE, marker_table.definition(self._db))
            self._markers_exist = True
        if not self._has_records:
            self._begin_records()
        load = SqlLoad(self._db, drift)
        try:
            self._db.begin()
            yield load
        finally:
            if not load.is_committed:
                self._db.rollback()

    def _begin_records(self) -> None:
        """Records the columns of a table that has no records, before any of its rows can be removed."""
        db, records = self._db, self._records
        if not db.has_beside_markers(RECORD_TABLE):
            self._create_once(RECORD_TABLE, [records.definition()])
        if (existing := db.describe(db.table)) and not records.read():
            with db.transaction():
                db.lock_definition()
                if not records.read():
                    if former := db.has_hashes() and records.former_key():
                        side_table.inherit(db, former)
                    records.write((records.read(former) if former else {}) or infer_records(db, existing))
        self._has_records = True

    def _has_markers(self) -> bool:
        if not self._markers_exist and self._db.has_beside_markers(MARKER_TABLE):
            marker_table.migrate(self._db)
            self._markers_exist = True
        return self._markers_exist

    def _select_markers(self, clauses: str) -> dict[str, Marker]:
        return marker_table.select(self._db, clauses) if self._has_markers() else {}

    def _create_once(self, table: str, statements: list[str]) -> None:
        """Creates a table that all runs share, in its own transaction so that a long load blocks nobody."""
        with self._db.transaction():
            self._db.lock_markers()
            for statement in () if self._db.has_beside_markers(table) else statements:
                self._db.execute(statement)
