"""XXH3-64 of a whole column, folded into one number.

A call for each cell costs far more than the hash. For inputs of 4 to 16 bytes the algorithm is a short run of
64-bit operations with no branch, so cells of one such width are hashed as array arithmetic.
"""

import operator
import struct
from array import array
from collections.abc import Iterable
from functools import cache, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

MASK = (1 << 64) - 1
_FEW_CELLS = 500
_SECRET = struct.unpack(
    "<6Q",
    bytes.fromhex(
        "7c01812cf721ad1c ded46de9839097db 7240a4a4b7b3671fcb79e64eccc0e578 825ad07dccff7221 b8084674f743248e"
    ),
)
"""Bytes 8 to 55 of the algorithm's default secret."""


def fold(cells: pa.Array, *, xor: bool) -> int:
    """The sum modulo 2^64, or the XOR, of the hashes of an array of bytes. Nulls add nothing."""
    cells = cells.drop_null()
    width = _common_width(cells) if len(cells) > _FEW_CELLS else None
    hashes: Iterable[int]
    if width is None or not 0 < width <= 16:
        hashes = map(xxh3_64_intdigest, cells.to_pylist())
    elif width < 4:
        values, counts = (field.to_pylist() for field in pc.value_counts(cells).flatten())
        hashes = map(operator.mul, map(xxh3_64_intdigest, values), (n % 2 for n in counts) if xor else counts)
    else:
        cells = cells.cast(pa.binary(width))
        words = (_hash_4_to_8 if width <= 8 else _hash_9_to_16)(cells, width)
        hashes = _as_array(words) if xor else [pc.sum(words.values).as_py()]
    return reduce(operator.xor, hashes, 0) if xor else sum(hashes) & MASK


def _common_width(cells: pa.Array) -> int | None:
    if pa.types.is_fixed_size_binary(cells.type):
        return int(cells.type.byte_width)
    shortest, longest = pc.min_max(pc.binary_length(cells)).as_py().values()
    return int(shortest) if shortest == longest else None


@cache
def _scalar(number: int) -> pa.Scalar:
    return pa.scalar(number, pa.uint64())


def _operator(name: str) -> Any:
    function = pc.get_function(name)

    def apply(left: "_Words", right: "_Words | int") -> "_Words":
        return _Words(
            function.call([left.values, _scalar(right) if isinstance(right, int) else right.values])
        )

    return apply


class _Words:
    """An array of unsigned 64-bit numbers, with operators that wrap round."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    __add__ = _operator("add")
    __mul__ = _operator("multiply")
    __and__ = _operator("bit_wise_and")
    __xor__ = _operator("bit_wise_xor")
    __rshift__ = _operator("shift_right")

    def __lshift__(self, bits: int) -> Any:
        # Arrow's multiplication is vectorised, and its shifts are not.
        return self * (1 << bits)

    def rotated(self, bits: int) -> Any:
        return (self << bits) ^ (self >> (64 - bits))


def _read(cells: pa.Array, start: int, size: int) -> Any:
    if size != cells.type.byte_width:
        cells = pc.binary_slice(cells, start, start + size)
    return _Words(cells.view(pa.uint64()) if size == 8 else cells.view(pa.uint32()).cast(pa.uint64()))


def _hash_4_to_8(cells: pa.Array, width: int) -> Any:
    if width == 8:
        h = _read(cells, 0, 8).rotated(32)
    else:
        h = (_read(cells, 0, 4) << 32) + _read(cells, width - 4, 4)
    h ^= _SECRET[0] ^ _SECRET[1]
    h = (h ^ h.rotated(49) ^ h.rotated(24)) * 0x9FB21C651E98DF25
    h = (h ^ ((h >> 35) + width)) * 0x9FB21C651E98DF25
    return h ^ (h >> 28)


def _hash_9_to_16(cells: pa.Array, width: int) -> Any:
    low = _read(cells, 0, 8) ^ (_SECRET[2] ^ _SECRET[3])
    high = _read(cells, width - 8, 8) ^ (_SECRET[4] ^ _SECRET[5])
    swapped = _as_array(low)
    swapped.byteswap()
    h = _Words(pa.Array.from_buffers(pa.uint64(), len(swapped), [None, pa.py_buffer(swapped)]))
    h = h + high + width + ((low * high) ^ _upper_product(low, high))
    h = (h ^ (h >> 37)) * 0x165667919E3779F9
    return h ^ (h >> 32)


def _upper_product(left: Any, right: Any) -> Any:
    """The upper 64 bits of the 128-bit product, by long multiplication of halves."""
    half = 0xFFFFFFFF
    left_low, left_high, right_low, right_high = left & half, left >> 32, right & half, right >> 32
    first = left_high * right_low + ((left_low * right_low) >> 32)
    second = left_low * right_high + (first & half)
    return left_high * right_high + (first >> 32) + (second >> 32)


def _as_array(words: _Words) -> "array[int]":
    values, numbers = words.values, array("Q")
    numbers.frombytes(memoryview(values.buffers()[1]).cast("B")[8 * values.offset :][: 8 * len(values)])
    return numbers
