"""Maps Arrow types to Postgres's column types."""

import pyarrow as pa

from filedge_dagster.destinations.postgres import binary
from filedge_dagster.destinations.schema.arrays import is_json, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage, to_int32
from filedge_dagster.destinations.schema.text import exact_text

types = pa.types
_SMALLINT = (ColumnStorage("smallint", binary.number(pa.int16())), 21)
_INTEGER = (ColumnStorage("integer", binary.number(pa.int32())), 23)
_BIGINT = (ColumnStorage("bigint", binary.number(pa.int64())), 20)
_NUMERIC_OID = 1700
_SCALARS: dict[pa.DataType, tuple[ColumnStorage, int]] = {
    pa.bool_(): (ColumnStorage("boolean", binary.boolean), 16),
    pa.int8(): _SMALLINT,
    pa.uint8(): _SMALLINT,
    pa.int16(): _SMALLINT,
    pa.uint16(): _INTEGER,
    pa.int32(): _INTEGER,
    pa.uint32(): _BIGINT,
    pa.int64(): _BIGINT,
    pa.uint64(): (ColumnStorage("numeric(20,0)", binary.numeric), _NUMERIC_OID),
    pa.float32(): (ColumnStorage("real", binary.number(pa.float32())), 700),
    pa.float64(): (ColumnStorage("double precision", binary.number(pa.float64())), 701),
    pa.string(): (ColumnStorage("text"), 25),
    pa.binary(): (ColumnStorage("bytea"), 17),
    pa.date32(): (ColumnStorage("date", binary.date), 1082),
    pa.time64("us"): (ColumnStorage("time without time zone", binary.big_endian), 1083),
    pa.timestamp("us"): (ColumnStorage("timestamp without time zone", binary.timestamp), 1114),
    pa.timestamp("us", "UTC"): (ColumnStorage("timestamp with time zone", binary.timestamp), 1184),
    pa.duration("us"): (ColumnStorage("interval", binary.interval), 1186),
}


def storage(field: pa.Field) -> ColumnStorage:
    kind = plain_type(field.type)
    if is_json(field):
        return ColumnStorage("json", sorts=False)  # jsonb would reorder keys, and refuses \u0000.
    if found := _scalar(kind):
        return found[0]
    if types.is_list(kind) and (found := _scalar(kind.value_type)):
        element, oid = found
        return ColumnStorage(f"{element.type}[]", binary.array_of(element.convert, oid), sorts=False)
    if types.is_nested(kind):
        return ColumnStorage("json", exact_text, sorts=False)
    return ColumnStorage("text", exact_text, sorts=not types.is_duration(kind))


def filedge_storage(field: pa.Field) -> ColumnStorage | None:
    int32 = ColumnStorage("integer", lambda values: binary.number(pa.int32())(to_int32(values)))
    return int32 if plain_type(field.type) == pa.int64() else None


def _scalar(kind: pa.DataType) -> tuple[ColumnStorage, int] | None:
    """The storage of a type that Postgres has, and the OID by which an array names it."""
    if kind == pa.uuid():
        return ColumnStorage("uuid", binary.uuid), 2950
    if types.is_decimal(kind):
        return ColumnStorage(f"numeric({kind.precision},{kind.scale})", binary.numeric), _NUMERIC_OID
    return None if types.is_nested(kind) else _SCALARS.get(kind)
