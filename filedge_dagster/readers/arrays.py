"""Arrow's compute functions, without the cost of importing `pyarrow.compute`."""

from typing import Any

import pyarrow as pa

try:
    # `pyarrow.compute` spends some 60 ms on writing wrappers and docstrings around this module.
    from pyarrow import _compute as compute
except ImportError:
    from pyarrow import compute

Array = Any
"""A `pa.Array`. pyarrow ships no types that mypy can use."""


def call(name: str, *arguments: Any, options: Any = None) -> Any:
    return compute.call_function(name, list(arguments), options)


def cast(array: Array, target: pa.DataType) -> Array:
    """A cast that raises `ArrowInvalid` where it would cut a value."""
    return array if array.type == target else call("cast", array, options=compute.CastOptions.safe(target))


def matches(array: Array, pattern: str) -> Array:
    return call("match_substring_regex", array, options=compute.MatchSubstringOptions(pattern))


def extracted(texts: Array, pattern: str) -> Array:
    """What the pattern's one named group matches first in each value."""
    return call("extract_regex", texts, options=compute.ExtractRegexOptions(pattern)).flatten()[0]


def substrings(texts: Array, start: int, stop: int) -> Array:
    return call("utf8_slice_codeunits", texts, options=compute.SliceOptions(start, stop))


def byte_slices(data: Array, start: int, stop: int) -> Array:
    return call("binary_slice", data, options=compute.SliceOptions(start, stop))


def is_in(array: Array, words: list[str]) -> Array:
    return call("is_in", array, options=compute.SetLookupOptions(pa.array(words, pa.string())))


def only_where(mask: Array, array: Array) -> Array:
    """The array with null wherever the mask is not true."""
    return call("if_else", mask, array, pa.scalar(None, array.type))


def positions(mask: Array) -> list[int]:
    return list(call("indices_nonzero", mask).to_pylist())


def bounds(array: Array) -> tuple[Any, Any]:
    found = call("min_max", array)
    return found["min"].as_py(), found["max"].as_py()


def longest(texts: Array) -> int:
    return int(call("max", call("binary_length", texts)).as_py() or 0)


def characters(texts: Array) -> bytes:
    """The bytes of all values, end to end. A slice may bring those of its neighbours."""
    data = texts.buffers()[2]
    return b"" if data is None else bytes(data.to_pybytes())


def single(column: pa.ChunkedArray) -> Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def arrow_file(data: bytes) -> pa.BufferReader:
    """A copy that Arrow owns. Its reading threads would need the interpreter to free ours, even at exit."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return pa.BufferReader(buffer)


def found_in(data: bytes, pattern: str) -> bool:
    """Search with RE2, which takes linear time and lets other threads run."""
    return bool(matches(_as_one_value(data, pa.binary()), pattern).true_count)


def is_utf8(data: bytes) -> bool:
    """Several times quicker than decoding, and lets other threads run."""
    try:
        _as_one_value(data, pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def lines_of(data: bytes) -> Array:
    """The lines of UTF-8 text that ends in a line feed."""
    lines = call("split_pattern", _as_one_value(data, pa.string()), options=compute.SplitPatternOptions("\n"))
    return lines.values[:-1]


def _as_one_value(data: bytes, kind: pa.DataType) -> Array:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(kind, 1, [None, offsets, pa.py_buffer(data)])
