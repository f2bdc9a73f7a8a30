"""Stores markers in the marker table: one for a database, keyed by table and delivery id."""

from collections.abc import Sequence

import pyarrow as pa

from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import MarkerChange
from filedge_dagster.destinations.markers import (
    MARKER_SCHEMA,
    from_row,
    in_sequence,
    markers_to_write,
    to_rows,
)
from filedge_dagster.destinations.names import MARKER_TABLE, literal
from filedge_dagster.destinations.schema.arrays import INSTANT
from filedge_dagster.destinations.schema.columns import MappedColumn
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.rows import text_list

_SELECT_LIST = ", ".join(
    f'CAST("{field.name}" AS TEXT)' if field.type == INSTANT else f'"{field.name}"' for field in MARKER_SCHEMA
)


def select(db: SqlDatabase, clauses: str) -> dict[str, Marker]:
    """Returns the table's markers that meet further conditions."""
    # Sorted here: ORDER BY would lead SQLite to walk the whole index of sequences.
    return in_sequence(map(from_row, db.query(f"SELECT {_SELECT_LIST} FROM {_ours(db)} {clauses}")))


def write(db: SqlDatabase, changes: Sequence[MarkerChange]) -> None:
    """Writes markers, or raises `MarkerConflict` if one is not as it was seen."""
    listed = text_list(db, {marker.delivery_id for _, marker in changes})
    stored = select(db, f"AND delivery_id IN {listed} ORDER BY delivery_id {db.for_update}")
    rows = to_rows(db.table_key, markers_to_write(stored, changes))
    if stored:
        db.execute(f"DELETE FROM {_ours(db)} AND delivery_id IN {text_list(db, stored)}")
    db.insert(db.marker_table, columns(db), [rows], {})


def _ours(db: SqlDatabase) -> str:
    return f"{db.marker_table} WHERE table_name = {literal(db.table_key)}"


def columns(db: SqlDatabase) -> list[MappedColumn]:
    return [db.column(field.name, field.type) for field in MARKER_SCHEMA]


def definition(db: SqlDatabase) -> list[str]:
    """The statements that create the marker table."""
    listed = ", ".join(
        column.definition + ("" if field.nullable else " NOT NULL")
        for column, field in zip(columns(db), MARKER_SCHEMA, strict=True)
    )
    if not db.uses_indexes:
        return [f"CREATE TABLE {db.marker_table} ({listed})"]
    key = f"CONSTRAINT {MARKER_TABLE}_key PRIMARY KEY (table_name, delivery_id)"
    index = f'CREATE INDEX {MARKER_TABLE}_order ON {db.marker_table} (table_name, "sequence")'
    return [f"CREATE TABLE {db.marker_table} ({listed}, {key})", index]


def migrate(db: SqlDatabase) -> None:
    """Brings a marker table of format 1, which was keyed by content hash, to the present format."""
    if _is_current(db):
        return
    with db.transaction():
        db.lock_markers()
        if not _is_current(db):
            table, details = db.marker_table, literal('{"needs_upgrade":true}')
            db.execute(f"ALTER TABLE {table} RENAME COLUMN content_hash TO delivery_id")
            for name in ("content_hash", "details"):
                db.execute(f"ALTER TABLE {table} ADD COLUMN {db.column(name, pa.string()).definition}")
            db.execute(f"UPDATE {table} SET content_hash = delivery_id, details = {details}")


def _is_current(db: SqlDatabase) -> bool:
    return db.marker_width() >= len(MARKER_SCHEMA)
