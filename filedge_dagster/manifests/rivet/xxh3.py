"""XXH3-64 of a whole column, folded into one number.

A call for each cell costs far more than the hash. For inputs of 4 to 32 bytes the algorithm is a short run of
64-bit operations with no branch, so cells of one such width are hashed as array arithmetic.
"""

import operator
import struct
from array import array
from collections.abc import Iterable
from functools import cache, reduce

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from filedge_dagster.manifests.rivet.cells import concatenate, each

MASK = (1 << 64) - 1
_FEW_CELLS = 500
_UNSIGNED = {8: pa.uint64(), 4: pa.uint32(), 2: pa.uint16(), 1: pa.uint8()}
_SECRET: tuple[int, ...] = struct.unpack(
    "<7Q",
    bytes.fromhex(
        "b8fe6c3923a44bbe 7c01812cf721ad1c ded46de9839097db 7240a4a4b7b3671f"
        "cb79e64eccc0e578 825ad07dccff7221 b8084674f743248e"
    ),
)
"""The start of the algorithm's default secret."""


def fold(cells: pa.Array, keys: pa.Array | None, *, xor: bool) -> int:
    """The sum modulo 2^64, or the XOR, of the hashes of arrays of bytes: each key, if any, then its cell.

    A null cell adds nothing. No key may be null.
    """
    pieces = [cells] if keys is None else [keys, cells]
    if cells.null_count:
        pieces = [piece.filter(cells.is_valid()) for piece in pieces]
    widths = [_common_width(piece) for piece in pieces] if len(pieces[0]) > _FEW_CELLS else [0]
    hashes: Iterable[int]
    if all(widths) and 4 <= sum(widths) <= 32:
        words = _hash(_Inputs(pieces, widths))
        hashes = words.as_array() if xor else [pc.sum(words.values).as_py()]
    else:
        whole = pieces[0] if keys is None else concatenate(*pieces)
        if all(widths) and sum(widths) < 4:
            values, counts = (field.to_pylist() for field in pc.value_counts(whole).flatten())
            times = [count % 2 for count in counts] if xor else counts
            hashes = map(operator.mul, map(xxh3_64_intdigest, values), times)
        else:
            hashes = map(xxh3_64_intdigest, each(whole))
    return reduce(operator.xor, hashes, 0) if xor else sum(hashes) & MASK


def _common_width(cells: pa.Array) -> int:
    """0 if they have none."""
    if pa.types.is_fixed_size_binary(cells.type):
        return int(cells.type.byte_width)
    shortest, longest = pc.min_max(pc.binary_length(cells)).as_py().values()
    return int(shortest) if shortest == longest else 0


@cache
def _scalar(number: int) -> pa.Scalar:
    return pa.scalar(number, pa.uint64())


class _Words:
    """An array of unsigned 64-bit numbers, with operators that wrap round."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    def _apply(self, name: str, other: "_Words | int") -> "_Words":
        right = _scalar(other) if isinstance(other, int) else other.values
        return _Words(pc.call_function(name, [self.values, right]))

    def __add__(self, other: "_Words | int") -> "_Words":
        return self._apply("add", other)

    def __mul__(self, other: "_Words | int") -> "_Words":
        return self._apply("multiply", other)

    def __and__(self, other: "_Words | int") -> "_Words":
        return self._apply("bit_wise_and", other)

    def __xor__(self, other: "_Words | int") -> "_Words":
        return self._apply("bit_wise_xor", other)

    def __rshift__(self, other: "_Words | int") -> "_Words":
        return self._apply("shift_right", other)

    def __lshift__(self, bits: int) -> "_Words":
        return self * (1 << bits) if bits else self

    def rotated(self, bits: int) -> "_Words":
        return (self << bits) ^ (self >> (64 - bits))

    def byte_swapped(self) -> "_Words":
        numbers = self.as_array()
        numbers.byteswap()
        return _Words(pa.Array.from_buffers(pa.uint64(), len(numbers), [None, pa.py_buffer(numbers)]))

    def as_array(self) -> "array[int]":
        values, numbers = self.values, array("Q")
        numbers.frombytes(memoryview(values.buffers()[1]).cast("B")[8 * values.offset :][: 8 * len(values)])
        return numbers


class _Inputs:
    """Byte strings of one width, held as a column of numbers for each stretch of up to 8 bytes."""

    def __init__(self, pieces: list[pa.Array], widths: list[int]) -> None:
        self.width = 0
        self._stretches: list[tuple[int, int, _Words]] = []
        for piece, width in zip(pieces, widths, strict=True):
            fixed, start = piece.cast(pa.binary(width)), 0
            while start < width:
                size = next(size for size in _UNSIGNED if size <= width - start)
                stretch = fixed if size == width else pc.binary_slice(fixed, start, start + size)
                words = _Words(stretch.view(_UNSIGNED[size]).cast(pa.uint64()))
                self._stretches.append((self.width, self.width + size, words))
                start += size
                self.width += size

    def word(self, at: int) -> _Words:
        """The 8 bytes from an offset on, as a little-endian number. Zeros follow the end."""
        shifted = (
            words << 8 * (start - at) if start >= at else words >> 8 * (at - start)
            for start, end, words in self._stretches
            if end > at and start < at + 8
        )
        return reduce(_Words.__add__, shifted)


def _hash(inputs: _Inputs) -> _Words:
    width, word = inputs.width, inputs.word
    if width <= 8:
        h = ((word(0) << 32) + word(width - 4)) ^ (_SECRET[1] ^ _SECRET[2])
        h = (h ^ h.rotated(49) ^ h.rotated(24)) * 0x9FB21C651E98DF25
        h = (h ^ ((h >> 35) + width)) * 0x9FB21C651E98DF25
        return h ^ (h >> 28)
    if width <= 16:
        low, high = word(0) ^ (_SECRET[3] ^ _SECRET[4]), word(width - 8) ^ (_SECRET[5] ^ _SECRET[6])
        h = low.byte_swapped() + high + _folded_product(low, high) + width
    else:
        h = _folded_product(word(0) ^ _SECRET[0], word(8) ^ _SECRET[1])
        h += _folded_product(word(width - 16) ^ _SECRET[2], word(width - 8) ^ _SECRET[3])
        h += (width * 0x9E3779B185EBCA87) & MASK
    h = (h ^ (h >> 37)) * 0x165667919E3779F9
    return h ^ (h >> 32)


def _folded_product(left: _Words, right: _Words) -> _Words:
    """The XOR of the halves of the 128-bit product. The upper one takes long multiplication."""
    half = 0xFFFFFFFF
    left_low, left_high, right_low, right_high = left & half, left >> 32, right & half, right >> 32
    first = left_high * right_low + ((left_low * right_low) >> 32)
    second = left_low * right_high + (first & half)
    upper = left_high * right_high + (first >> 32) + (second >> 32)
    return (left * right) ^ upper
