"""Stores markers in the marker table: one for a database, keyed by table and delivery id."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Any

import pyarrow as pa

from filedge_dagster.core.markers import Marker, escape_path, unescape_path
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.destinations.sql.arrays import INSTANT
from filedge_dagster.destinations.sql.columns import MappedColumn
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.names import MARKER_TABLE, literal

MARKER_SCHEMA = pa.schema(
    [
        pa.field("table_name", pa.string(), nullable=False),
        pa.field("delivery_id", pa.string(), nullable=False),
        pa.field("row_count", pa.int64(), nullable=False),
        pa.field("path", pa.string(), nullable=False),
        pa.field("size", pa.int64()),
        pa.field("sequence", pa.int64(), nullable=False),
        pa.field("state", pa.string(), nullable=False),
        pa.field("committed_at", INSTANT, nullable=False),
        pa.field("in_table", pa.bool_(), nullable=False),
        pa.field("scope", pa.string(), nullable=False),
        pa.field("event_time", INSTANT),
        pa.field("grew_into", pa.string()),
        pa.field("content_hash", pa.string()),
        pa.field("details", pa.string()),
    ]
)
SELECT_LIST = ", ".join(
    f'CAST("{field.name}" AS TEXT)' if field.type == INSTANT else f'"{field.name}"' for field in MARKER_SCHEMA
)
_FIELDS = {name: "rows" if name == "row_count" else name for name in MARKER_SCHEMA.names}
"""The field of `Marker` that each column holds. The others are in `details`, as a JSON object."""
_DETAILS = [name for name in Marker._fields if name not in _FIELDS.values()]
_PATHS = ("path", "scope")
_VERSION = attrgetter("state", "in_table", "sequence")


def from_row(row: Sequence[Any]) -> Marker:
    """The marker in a row of `SELECT_LIST`."""
    values = dict(zip(_FIELDS.values(), row, strict=True))
    del values["table_name"]
    details = json.loads(values.pop("details"))
    return Marker.from_json(values | details | {name: unescape_path(values[name]) for name in _PATHS})


def to_rows(table_key: str, markers: Sequence[Marker]) -> pa.Table:
    fields = dict(zip(Marker._fields, zip(*markers, strict=True), strict=True))
    columns: dict[str, Any] = {column: fields.get(field) for column, field in _FIELDS.items()}
    columns |= {name: list(map(escape_path, fields[name])) for name in _PATHS}
    columns["table_name"] = [table_key] * len(markers)
    columns["details"] = [json.dumps(marker.as_json(_DETAILS), separators=(",", ":")) for marker in markers]
    return pa.table(columns, MARKER_SCHEMA)


def markers_to_write(
    stored: dict[str, Marker], changes: Sequence[tuple[Marker | None, Marker]]
) -> list[Marker]:
    """Checks the changes against the stored markers, and sorts them so that all runs lock in one order."""
    result = dict(stored)
    for seen, marker in changes:
        current = result.get(marker.delivery_id)
        if (current and _VERSION(current)) != (seen and _VERSION(seen)):
            raise MarkerConflict(f"another run changed the marker of {marker.delivery_id}")
        result[marker.delivery_id] = marker
    return [result[delivery_id] for delivery_id in sorted(result)]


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


def migrate(db: SqlDatabase, transaction: Callable[[], AbstractContextManager[None]]) -> None:
    """Brings a marker table of format 1, which was keyed by content hash, to the present format."""
    if _is_current(db):
        return
    with transaction():
        db.lock_markers()
        if not _is_current(db):
            table, details = db.marker_table, literal('{"needs_upgrade":true}')
            db.execute(f"ALTER TABLE {table} RENAME COLUMN content_hash TO delivery_id")
            for name in ("content_hash", "details"):
                db.execute(f"ALTER TABLE {table} ADD COLUMN {db.column(name, pa.string()).definition}")
            db.execute(f"UPDATE {table} SET content_hash = delivery_id, details = {details}")


def _is_current(db: SqlDatabase) -> bool:
    """Whether the marker table has all its columns, asked in SQL that all three databases take."""
    ((*columns,),) = db.query(f"SELECT m.* FROM (SELECT 1 AS one) o LEFT JOIN {db.marker_table} m ON 1 = 0")
    return len(columns) >= len(MARKER_SCHEMA)
