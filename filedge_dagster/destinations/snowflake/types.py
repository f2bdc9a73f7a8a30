"""Maps Arrow types to Snowflake's, and reads the types that DESCRIBE TABLE reports."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from filedge_dagster.destinations.schema.arrays import INSTANT
from filedge_dagster.destinations.warehouse.client import WarehouseColumn
from filedge_dagster.destinations.warehouse.types import LOCAL_TIME

_NAMES = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "NUMBER(19,0)",
    pa.float64(): "FLOAT",
    pa.string(): "VARCHAR",
    pa.binary(): "BINARY",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    INSTANT: "TIMESTAMP_TZ",
    LOCAL_TIME: "TIMESTAMP_NTZ",
}
_KINDS = {name: kind for kind, name in _NAMES.items()} | {"TIMESTAMP_LTZ": INSTANT}
_REPORTED = re.compile(r"(\w+)(?:\((\d+)(?:,(\d+))?\))?( COLLATE '.+')?.*", re.DOTALL)


def spell(kind: pa.DataType) -> str:
    return f"NUMBER({kind.precision},{kind.scale})" if pa.types.is_decimal(kind) else _NAMES[kind]


def decimals(kind: pa.DataType) -> pa.DataType | None:
    """Returns a decimal's type. NUMBER(19,0) stands for 64-bit integers, so it gets a digit more."""
    if kind.precision > 38 or kind.scale > 37:
        return None
    return pa.decimal128(20, 0) if (kind.precision, kind.scale) == (19, 0) else kind


def described(row: Mapping[str, Any]) -> WarehouseColumn:
    """Returns the column in a row of DESCRIBE TABLE."""
    parts = _REPORTED.fullmatch(row["type"])
    name, size, scale, collation = parts.groups() if parts else ("", None, None, None)
    kind = _KINDS.get(name)
    if name == "NUMBER":
        kind = _KINDS.get(row["type"], pa.decimal128(int(size or 38), int(scale or 0)))
    elif name.startswith("TIME") and int(size or 9) < 6:  # It would round microseconds.
        kind = None
    return WarehouseColumn(
        row["name"],
        row["type"] if kind is None else spell(kind),
        kind,
        generated=row["default"] is not None,
        nullable=row["null?"] == "Y",
        max_length=int(size) if size and name in ("VARCHAR", "BINARY") else None,
        has_collation=bool(collation),
        has_policy=bool(row.get("policy name")),
    )
