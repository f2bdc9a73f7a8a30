"""Helpers for Arrow arrays that several readers use."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
matches = pc.match_substring_regex


def is_in(array: pa.Array, words: list[str]) -> pa.Array:
    return pc.is_in(array, pa.array(words, pa.string()))


def only_where(mask: pa.Array, array: pa.Array) -> pa.Array:
    """The array with null wherever the mask is not true."""
    return pc.if_else(mask, array, pa.scalar(None, array.type))


def null_where(mask: pa.Array, array: pa.Array) -> pa.Array:
    """The array with null wherever the mask is not false."""
    return pc.if_else(mask, pa.scalar(None, array.type), array)


def without(mask: pa.Array | None, array: pa.Array) -> pa.Array:
    """The array without the rows where the mask, if there is one, is true."""
    return array if mask is None else array.filter(pc.invert(mask))


def positions(mask: pa.Array) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist())


def bounds(array: pa.Array) -> tuple[Any, ...]:
    """The lowest and the highest value. Both are None if all values are null."""
    return tuple(pc.min_max(array).as_py().values())


def longest(texts: pa.Array) -> int:
    return int(pc.max(pc.binary_length(texts)).as_py() or 0)


def characters(texts: pa.Array) -> bytes:
    """The bytes of all values, end to end. For a slice, they may include values outside it."""
    data = texts.buffers()[2]
    return b"" if data is None else bytes(data.to_pybytes())


def single(column: pa.ChunkedArray) -> pa.Array:
    """The column as one array, without a copy if it has one chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def arrow_file(data: bytes) -> pa.BufferReader:
    """Copies `data` into Arrow's memory, because Arrow's threads cannot free Python's bytes at exit."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return pa.BufferReader(buffer)


def found_in(data: bytes | pa.Buffer, pattern: str) -> bool:
    """Searches `data` with RE2, which takes linear time and lets other threads run."""
    return bool(matches(_as_one_value(data, pa.binary()), pattern).true_count)


def may_contain(texts: pa.Array, pattern: str) -> bool:
    """Searches the bytes of all values at once. False proves that no value has a match."""
    data = texts.buffers()[2]
    return data is not None and found_in(data, pattern)


def is_utf8(data: bytes) -> bool:
    """Whether `data` is valid UTF-8. For large data, Arrow checks that faster than Python decodes it."""
    try:
        data.decode() if len(data) < 1 << 16 else _as_one_value(data, pa.string()).validate(full=True)
    except ValueError:
        return False
    return True


def lines_of(data: bytes) -> pa.Array:
    """The lines of UTF-8 text that ends in a line feed."""
    return pc.split_pattern(_as_one_value(data, pa.string()), "\n").values[:-1]


def _as_one_value(data: bytes | pa.Buffer, kind: pa.DataType) -> pa.Array:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(kind, 1, [None, offsets, pa.py_buffer(data)])
