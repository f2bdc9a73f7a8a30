"""Maps Arrow types to those of Iceberg's format 2."""

import pyarrow as pa

from filedge_dagster.destinations.lake.types import spelled
from filedge_dagster.destinations.packages import types
from filedge_dagster.destinations.schema.columns import ColumnStorage

_NAMES = {
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    pa.time64("us"): "time",
    pa.timestamp("us", "UTC"): "timestamptz",
    pa.timestamp("us"): "timestamp",
}


def storage(field: pa.Field) -> ColumnStorage:
    return types.storage(field, _scalar, spell)


def spell(kind: pa.DataType) -> str:
    return spelled(kind, _NAMES, "list")


def with_small_offsets(field: pa.Field) -> pa.Field:
    """Returns a field with the plain string, binary and list types, in place of the library's large ones."""
    kind = field.type
    if pa.types.is_map(kind):
        kind = pa.map_(with_small_offsets(kind.key_field), with_small_offsets(kind.item_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(with_small_offsets, kind))
    elif pa.types.is_nested(kind):
        kind = pa.list_(with_small_offsets(kind.value_field))
    else:
        kind = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)
    return field.with_type(kind)


def _scalar(kind: pa.DataType) -> pa.DataType | None:
    if kind in (pa.int8(), pa.int16()):
        return pa.int32()
    return kind if kind in _NAMES or pa.types.is_decimal128(kind) else None
