"""Encodes rows in the binary format of COPY, a column at a time.

It costs the server less than text, keeps floats bit for bit, and depends on none of its settings.
Each encoder takes an array in its plain type and gives the bytes of each value, or null.
"""

import array
import struct
import sys
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.destinations.schema.arrays import elements
from filedge_dagster.destinations.schema.text import join_lists, unscaled_digits

Encoder = Callable[[pa.Array], pa.Array]

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"
_DAYS_TO_2000 = 10_957
_MICROSECONDS_TO_2000 = _DAYS_TO_2000 * 86_400_000_000


def rows(columns: Sequence[pa.Array], constants: Sequence[pa.Array]) -> pa.Buffer:
    """The tuples of these encoded columns. Each ends with the single values of `constants`."""
    parts: list[pa.Array | bytes] = [struct.pack("!h", len(columns) + len(constants))]
    for column in columns:
        parts += _framed(column)
    parts.append(b"".join(_join(*_framed(value))[0].as_py() for value in constants))
    tuples = _join(*parts)
    _, offsets, data = tuples.buffers()
    return data.slice(0, memoryview(offsets).cast("i")[len(tuples)])


def number(kind: pa.DataType) -> Encoder:
    return lambda values: big_endian(values.cast(kind))


def boolean(values: pa.Array) -> pa.Array:
    return values.cast(pa.int8()).view(pa.binary(1))


def uuid(values: pa.Array) -> pa.Array:
    return values.storage


def date(values: pa.Array) -> pa.Array:
    return big_endian(pc.subtract_checked(values.view(pa.int32()), pa.scalar(_DAYS_TO_2000, pa.int32())))


def timestamp(values: pa.Array) -> pa.Array:
    return big_endian(pc.subtract_checked(values.view(pa.int64()), _MICROSECONDS_TO_2000))


def interval(values: pa.Array) -> pa.Array:
    return _null_like(values, _join(big_endian(values), bytes(8)))  # No days and no months.


def numeric(values: pa.Array) -> pa.Array:
    """Encodes a header and then base-10,000 digits. The server strips the zeros at both ends."""
    if pa.types.is_integer(values.type):
        values = values.cast(pa.decimal128(20, 0))
    scale = values.type.scale
    before, after = -(-(values.type.precision - scale) // 4), -(-scale // 4)
    text = unscaled_digits(values)
    padded = pc.ascii_lpad(pc.ascii_ltrim(text, "-"), 4 * before + scale, "0")
    padded = pc.ascii_rpad(padded, 4 * (before + after), "0").view(pa.binary())
    digits = [
        big_endian(pc.binary_slice(padded, start, start + 4).view(pa.string()).cast(pa.int16()))
        for start in range(0, 4 * (before + after), 4)
    ]
    negative, positive = (struct.pack("!hhHh", len(digits), before - 1, sign, scale) for sign in (0x4000, 0))
    return _null_like(values, _join(pc.if_else(pc.starts_with(text, "-"), negative, positive), *digits))


def array_of(element: Encoder | None, oid: int) -> Encoder:
    def encode(lists: pa.Array) -> pa.Array:
        offsets, values = elements(lists)
        body = join_lists(offsets, _join(*_framed(element(values) if element else values)), b"")
        length = big_endian(pc.list_value_length(lists))
        return _null_like(lists, _join(struct.pack("!iiI", 1, 1, oid), length, struct.pack("!i", 1), body))

    return encode


def big_endian(values: pa.Array) -> pa.Array:
    """Encodes fixed-width values, such as times of day, with their most significant byte first."""
    width = values.type.byte_width
    validity, data = values.buffers()
    skipped = values.offset % 8  # A validity bitmap can only be cut at a whole byte.
    start = values.offset - skipped
    words = array.array({2: "H", 4: "I", 8: "Q"}[width])
    words.frombytes(memoryview(data or b"")[start * width : (values.offset + len(values)) * width])
    if sys.byteorder == "little":
        words.byteswap()
    buffers = [validity.slice(start // 8) if values.null_count else None, pa.py_buffer(words)]
    return pa.Array.from_buffers(pa.binary(width), len(values), buffers, values.null_count, skipped)


def _framed(values: pa.Array) -> list[pa.Array | bytes]:
    """Each value's length, which is -1 for null, and its bytes."""
    if pa.types.is_fixed_size_binary(values.type) and not values.null_count:
        return [struct.pack("!i", values.type.byte_width), values]
    values = values.cast(pa.binary())
    return [big_endian(pc.binary_length(values).fill_null(-1)), values]


def _join(*parts: pa.Array | bytes) -> pa.Array:
    """The parts of each row end to end. A null adds nothing."""
    arrays = [part if isinstance(part, bytes) else part.cast(pa.binary()) for part in parts]
    return pc.binary_join_element_wise(*arrays, b"", null_handling="replace")


def _null_like(original: pa.Array, encoded: pa.Array) -> pa.Array:
    if not original.null_count:
        return encoded
    return pc.if_else(original.is_valid(), encoded, pa.scalar(None, pa.binary()))
