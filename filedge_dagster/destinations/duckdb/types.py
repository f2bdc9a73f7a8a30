"""Maps Arrow types to DuckDB's column types."""

import pyarrow as pa

from filedge_dagster.destinations.names import fold, quote
from filedge_dagster.destinations.schema.arrays import is_json, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage, to_int32

types = pa.types
_NAMES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint8(): "UTINYINT",
    pa.uint16(): "USMALLINT",
    pa.uint32(): "UINTEGER",
    pa.uint64(): "UBIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    pa.time64("ns"): "TIME_NS",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("ns"): "TIMESTAMP_NS",
    pa.timestamp("us", "UTC"): "TIMESTAMP WITH TIME ZONE",
    pa.timestamp("ns", "UTC"): "TIMESTAMPTZ_NS",
    pa.duration("us"): "INTERVAL",
}


def storage(field: pa.Field) -> ColumnStorage:
    kind = plain_type(field.type)
    if is_json(field):
        return ColumnStorage("JSON", sorts=False)
    if name := _native(kind):
        return ColumnStorage(name, sorts=not types.is_nested(kind))
    # Imported only here, since it imports pyarrow.compute, which a run with nothing to load does not need.
    from filedge_dagster.destinations.schema.text import exact_text

    return ColumnStorage("JSON" if types.is_nested(kind) else "VARCHAR", exact_text, sorts=False)


def filedge_storage(field: pa.Field) -> ColumnStorage | None:
    kind = plain_type(field.type)
    if kind == pa.int64():
        return ColumnStorage("INTEGER", to_int32)
    if kind == pa.timestamp("us", "UTC"):
        return ColumnStorage("TIMESTAMP", lambda array: array.view(pa.timestamp("us")))
    return None


def _native(kind: pa.DataType) -> str | None:
    """DuckDB's name for a type that it holds exactly."""
    if kind == pa.uuid():
        return "UUID"
    if types.is_decimal128(kind):
        return f"DECIMAL({kind.precision},{kind.scale})"
    if types.is_list(kind):
        element = _native(kind.value_type)
        return element and f"{element}[]"
    if types.is_map(kind):
        key, item = _native(kind.key_type), _native(kind.item_type)
        return key and item and f"MAP({key}, {item})"
    if types.is_struct(kind):
        members = {fold(field.name): (field.name, _native(field.type)) for field in kind}
        usable = all(name and "\0" not in name and member for name, member in members.values())
        if not usable or not 0 < len(members) == len(kind):
            return None
        return f"STRUCT({', '.join(f'{quote(name)} {member}' for name, member in members.values())})"
    return _NAMES.get(kind)
