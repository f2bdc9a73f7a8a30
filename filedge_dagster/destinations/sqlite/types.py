"""Maps Arrow types to SQLite's column types.

A declared type with TEXT in its name stores text untouched. The rest of the name records what the text
means, so that a change of type is noticed.
"""

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.destinations.schema.arrays import in_nanoseconds, is_json, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage
from filedge_dagster.destinations.schema.text import exact_text

types = pa.types
DECIMAL = "DECIMAL_TEXT"
FILEDGE_INSTANT = ColumnStorage("TEXT", exact_text)
"""Filedge kept each timestamp's own offset, so these columns need care when they are compared."""
FILEDGE_LOCAL_TIME = ColumnStorage("TEXT", exact_text)


def storage(field: pa.Field) -> ColumnStorage:
    kind = plain_type(field.type)
    if is_json(field):
        return ColumnStorage("JSON_TEXT", sorts=False)
    if kind == pa.string():
        return ColumnStorage("TEXT")
    if kind == pa.binary():
        return ColumnStorage("BLOB")
    if kind == pa.bool_():
        return ColumnStorage("BOOLEAN")
    if kind == pa.uint64():
        return ColumnStorage(f"{DECIMAL}(20,0)", exact_text)
    if kind == pa.uuid():
        return ColumnStorage("UUID_TEXT", exact_text)
    if types.is_integer(kind):
        return ColumnStorage("INTEGER")
    if types.is_floating(kind):
        return ColumnStorage("REAL", _without_nan)
    if types.is_decimal(kind):
        return ColumnStorage(f"{DECIMAL}({kind.precision},{kind.scale})", exact_text)
    if types.is_nested(kind):
        return ColumnStorage("JSON_TEXT", exact_text, sorts=False)
    unit = "_NS" if in_nanoseconds(kind) else ""
    if types.is_timestamp(kind):
        return ColumnStorage(f"TIMESTAMP{'TZ' if kind.tz else ''}{unit}_TEXT", exact_text)
    if types.is_duration(kind):
        return ColumnStorage(f"DURATION{unit}_TEXT", exact_text, sorts=False)
    return ColumnStorage(f"{'DATE' if types.is_date(kind) else 'TIME'}{unit}_TEXT", exact_text)


def filedge_storage(field: pa.Field) -> ColumnStorage | None:
    return {
        pa.bool_(): ColumnStorage("INTEGER"),
        pa.date32(): ColumnStorage("TEXT", exact_text),
        pa.timestamp("us", "UTC"): FILEDGE_INSTANT,
        pa.timestamp("us"): FILEDGE_LOCAL_TIME,
    }.get(plain_type(field.type))


def _without_nan(array: pa.Array) -> pa.Array:
    if pc.any(pc.is_nan(array)).as_py():
        raise ValueError("SQLite cannot hold NaN, and would store NULL")
    return array
