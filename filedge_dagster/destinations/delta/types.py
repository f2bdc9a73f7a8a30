"""Maps Arrow types to Delta's. The library itself would cut nanoseconds and overflow unsigned integers."""

import pyarrow as pa

from filedge_dagster.destinations.lake.types import spelled
from filedge_dagster.destinations.packages import types
from filedge_dagster.destinations.schema.columns import ColumnStorage

_NAMES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "timestamp_ntz",
}


def storage(field: pa.Field) -> ColumnStorage:
    return types.storage(
        field, lambda kind: kind if kind in _NAMES or pa.types.is_decimal128(kind) else None, spell
    )


def spell(kind: pa.DataType) -> str:
    return spelled(kind, _NAMES, "array")
