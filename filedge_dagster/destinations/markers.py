"""Turns markers into the rows that every destination stores, and checks changes to them."""

import json
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa

from filedge_dagster.core.markers import Marker, escape_path, unescape_path
from filedge_dagster.destinations.contract import MarkerChange, MarkerConflict
from filedge_dagster.destinations.schema.arrays import INSTANT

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
_FIELDS = {name: "rows" if name == "row_count" else name for name in MARKER_SCHEMA.names}
"""The field of `Marker` that each column holds. The others are in `details`, as a JSON object."""
_DETAILS = frozenset(Marker._fields).difference(_FIELDS.values())
_COMPACT = json.JSONEncoder(separators=(",", ":"))
_PATHS = ("path", "scope")
_VERSION = attrgetter("state", "in_table", "sequence")


def from_row(row: Sequence[Any]) -> Marker:
    """The marker in a row of `MARKER_SCHEMA`, whose times are ISO text."""
    values = dict(zip(_FIELDS.values(), row, strict=True))
    del values["table_name"]
    details = json.loads(values.pop("details"))
    return Marker.from_json(values | details | {name: unescape_path(values[name]) for name in _PATHS})


def to_rows(table_key: str, markers: Sequence[Marker]) -> pa.Table:
    fields = dict(zip(Marker._fields, zip(*markers, strict=True), strict=True))
    columns: dict[str, Any] = {column: fields.get(field) for column, field in _FIELDS.items()}
    columns |= {name: list(map(escape_path, fields[name])) for name in _PATHS}
    columns["table_name"] = [table_key] * len(markers)
    columns["details"] = list(map(_details, markers))
    return pa.table(columns, MARKER_SCHEMA)


def _details(marker: Marker) -> str:
    return _COMPACT.encode({name: value for name, value in marker.as_json().items() if name in _DETAILS})


def markers_to_write(stored: dict[str, Marker], changes: Sequence[MarkerChange]) -> list[Marker]:
    """Checks the changes against the stored markers, and sorts them so that all runs lock in one order."""
    result = dict(stored)
    for seen, marker in changes:
        current = result.get(marker.delivery_id)
        if (current and _VERSION(current)) != (seen and _VERSION(seen)):
            raise MarkerConflict(f"another run changed the marker of {marker.delivery_id}")
        result[marker.delivery_id] = marker
    return [result[delivery_id] for delivery_id in sorted(result)]


def from_rows(rows: pa.Table) -> list[Marker]:
    """The markers in a table with the columns of `MARKER_SCHEMA`."""
    columns = (
        rows[f.name].cast(f.type).cast(pa.string()) if f.type == INSTANT else rows[f.name]
        for f in MARKER_SCHEMA
    )
    return list(map(from_row, zip(*(column.to_pylist() for column in columns), strict=True)))


def in_sequence(markers: Iterable[Marker]) -> dict[str, Marker]:
    """Returns the markers by delivery id, in order of sequence."""
    return {marker.delivery_id: marker for marker in sorted(markers, key=attrgetter("sequence"))}
