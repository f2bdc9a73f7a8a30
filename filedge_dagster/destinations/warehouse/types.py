"""Maps Arrow types to a warehouse's, and checks that values are within its limits."""

from collections.abc import Callable
from datetime import date

import pyarrow as pa

from filedge_dagster.destinations.packages import types as package_types
from filedge_dagster.destinations.schema.arrays import INSTANT, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage, rejecting_values

types = pa.types
LOCAL_TIME = pa.timestamp("us")
_AS_THEY_ARE = (pa.bool_(), pa.string(), pa.binary(), pa.date32(), pa.time64("us"), INSTANT, LOCAL_TIME)
_DAYS = range((date.min - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days + 1)


def storage(
    field: pa.Field, decimals: package_types.Scalars, spell: Callable[[pa.DataType], str]
) -> ColumnStorage:
    """Returns the type that holds the field. `decimals` gives the one for a decimal, if there is one.

    Nested values and JSON are kept as text: BigQuery's arrays hold no NULL, and the JSON types of both
    services round numbers and drop repeated keys.
    """
    is_nested = types.is_nested(plain_type(field.type))

    def scalars(kind: pa.DataType) -> pa.DataType | None:
        if is_nested:
            return None
        if types.is_integer(kind):
            return pa.int64()
        if types.is_floating(kind):
            return pa.float64()
        return decimals(kind) if types.is_decimal(kind) else kind if kind in _AS_THEY_ARE else None

    return package_types.storage(field, scalars, spell)


def is_exact_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_decimal(kind))


def check_values(
    name: str, values: pa.ChunkedArray, max_bytes: int | None = None, max_length: int | None = None
) -> None:
    """Raises `value_rejected` for a value that the warehouse would refuse in words that quote it."""
    import pyarrow.compute as pc

    if values.null_count == len(values):
        return
    kind = values.type
    with rejecting_values(name):
        if types.is_date(kind) or types.is_timestamp(kind):
            counter, per_day = (pa.int32(), 1) if types.is_date(kind) else (pa.int64(), 86_400_000_000)
            ends = pc.min_max(values.cast(counter)).as_py().values()
            if any(end // per_day not in _DAYS for end in ends):
                raise ValueError("a date is outside the years 1 to 9999")
        elif max_bytes:
            if (longest := pc.max(pc.binary_length(values)).as_py()) > max_bytes:
                raise ValueError(f"a value is larger than the {max_bytes >> 20} MiB that a cell can hold")
            is_long = max_length and longest > max_length
            if is_long and (kind == pa.binary() or pc.max(pc.utf8_length(values)).as_py() > max_length):
                raise ValueError(f"a value is longer than the table's limit of {max_length}. Raise that")
