"""Arrow columns as arrays of bytes, which both of Rivet's content hashes are built from."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

BYTES = pa.large_binary()
_OBJECTS_AT_ONCE = 2048


def storage_type(data_type: pa.DataType) -> pa.DataType:
    """The type that Rivet hashes: UUID and JSON are extension types only to pyarrow."""
    return data_type.storage_type if isinstance(data_type, pa.BaseExtensionType) else data_type


def storage(column: Any) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def each(cells: pa.Array) -> Iterator[bytes]:
    """The values as Python objects, made a few at a time so that they stay in the processor's cache."""
    starts = range(0, len(cells), _OBJECTS_AT_ONCE)
    return chain.from_iterable(cells.slice(start, _OBJECTS_AT_ONCE).to_pylist() for start in starts)


def constant(value: bytes) -> pa.Scalar:
    return pa.scalar(value, BYTES)


def concatenate(*pieces: Any) -> pa.Array:
    """Joins the pieces row by row. The result is null where any piece is."""
    return pc.binary_join_element_wise(*(piece.cast(BYTES) for piece in pieces), constant(b""))


def u32(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.uint32()).view(pa.binary(4))


def framed(tag: int, values: pa.Array, null: bytes) -> pa.Array:
    """Returns each value prefixed with a tag byte and its length."""
    values = values.cast(BYTES)
    return concatenate(constant(bytes([tag])), u32(pc.binary_length(values)), values).fill_null(
        constant(null)
    )


def join_elements(lists: pa.Array, elements: pa.Array) -> pa.Array:
    """For each list, its elements end to end. `elements` stands in for `lists.values`."""
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays(lists.offsets.cast(pa.int64()), elements), constant(b"")
    )
    return pc.if_else(lists.is_valid(), joined, pa.scalar(None, BYTES))
