"""The marker table: one for a database, keyed by table and content hash."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from filedge_dagster.destinations.arrays import INSTANT
from filedge_dagster.destinations.contract import Marker, MarkerConflict

MARKER_TABLE = "_filedge_markers"
MARKER_SCHEMA = pa.schema(
    [
        pa.field("table_name", pa.string(), nullable=False),
        pa.field("content_hash", pa.string(), nullable=False),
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
    ]
)
SELECT_LIST = ", ".join(
    f'CAST("{field.name}" AS TEXT)' if field.type == INSTANT else f'"{field.name}"'
    for field in list(MARKER_SCHEMA)[1:]
)
_ESCAPED = "\x01"


def from_row(row: Sequence[Any]) -> Marker:
    """The marker in a row of `SELECT_LIST`."""
    content_hash, rows, path, size, sequence, state, committed_at, in_table, scope, event_time, grew = row
    return Marker(
        content_hash,
        rows,
        _unescape(path),
        size,
        sequence,
        state,
        datetime.fromisoformat(committed_at),
        bool(in_table),
        _unescape(scope),
        event_time and datetime.fromisoformat(event_time),
        grew,
    )


def to_rows(table_key: str, markers: Sequence[Marker]) -> pa.Table:
    columns = dict(zip(MARKER_SCHEMA.names[1:], zip(*markers, strict=True), strict=True))
    texts = {name: [_escape(text) for text in columns[name]] for name in ("path", "scope")}
    return pa.table({"table_name": [table_key] * len(markers), **columns, **texts}, MARKER_SCHEMA)


def outcome(stored: dict[str, Marker], changes: Sequence[tuple[Marker | None, Marker]]) -> list[Marker]:
    """The markers to write, in the order of their hashes, so that two runs lock them in the same order."""
    result = dict(stored)
    for seen, marker in changes:
        if _version(result.get(marker.content_hash)) != _version(seen):
            raise MarkerConflict(f"another run changed the marker of {marker.content_hash}")
        result[marker.content_hash] = marker
    return [result[content_hash] for content_hash in sorted(result)]


def _version(marker: Marker | None) -> tuple[str, bool, int] | None:
    return marker and (marker.state, marker.in_table, marker.sequence)


def _escape(text: str) -> str:
    """A file's name need not be valid Unicode, and must still come back as it was."""
    if text.isprintable():
        return text
    return _ESCAPED + text.encode("unicode_escape").decode("ascii")


def _unescape(text: str) -> str:
    return text[1:].encode("ascii").decode("unicode_escape") if text.startswith(_ESCAPED) else text
