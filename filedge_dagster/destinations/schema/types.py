"""Works out which Arrow type a column holds, and which types hold all the values of another."""

import re

import pyarrow as pa

from filedge_dagster.destinations.schema.backend import TableBackend

types = pa.types
DECIMAL_DIGITS = re.compile(r"\w+\((\d+), ?(\d+)\)")
"""Matches the name of a decimal type, as every destination spells it."""
_WIDEST_FIRST = [
    pa.string(),
    *(pa.int64(), pa.int32(), pa.int16(), pa.int8(), pa.uint64(), pa.uint32(), pa.uint16(), pa.uint8()),
    *(pa.float64(), pa.float32(), pa.bool_(), pa.date32(), pa.binary(), pa.uuid()),
    *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in ("UTC", None)),
    *(kind(unit) for kind in (pa.time64, pa.duration) for unit in ("us", "ns")),
]


def held_type(db: TableBackend, column_type: str) -> pa.DataType | None:
    """Returns the widest Arrow type that is stored in columns of this type. None if it is nested or JSON."""
    candidates = _WIDEST_FIRST
    if (found := DECIMAL_DIGITS.fullmatch(column_type)) and 0 < (precision := int(found[1])) <= 76:
        decimal = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, int(found[2]))
        candidates = [decimal, *candidates]
    for kind in candidates:
        try:
            if db.same_type(db.storage(pa.field("", kind)).type, column_type):
                return kind
        except ValueError:
            continue
    return None


def holds_all(wide: pa.DataType, narrow: pa.DataType) -> bool:
    """Whether `wide` holds every value of the numeric type `narrow` exactly."""
    if types.is_floating(wide):
        is_small = types.is_integer(narrow) or types.is_floating(narrow)
        return bool(wide == pa.float64() and is_small and narrow.bit_width <= 32)
    if types.is_integer(wide):
        keeps_sign = types.is_signed_integer(wide) or types.is_unsigned_integer(narrow)
        return bool(types.is_integer(narrow) and keeps_sign and wide.bit_width > narrow.bit_width)
    if types.is_decimal(wide) and (digits := decimal_digits(narrow)):
        return bool(wide.precision - wide.scale >= digits[0] and wide.scale >= digits[1])
    return False


def decimal_digits(kind: pa.DataType) -> tuple[int, int] | None:
    """Returns the digits that an integer or a decimal type may have before and after the point."""
    if types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    if types.is_integer(kind):
        return len(str(2 ** (kind.bit_width - types.is_signed_integer(kind)))), 0
    return None
