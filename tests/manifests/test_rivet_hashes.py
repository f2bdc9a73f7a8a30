"""The array arithmetic agrees with the xxHash library, and the cell encodings with Rivet."""

import operator
import random
from datetime import date
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest

from filedge_dagster.manifests.rivet import xxh3
from filedge_dagster.manifests.rivet.checksums import cell_bytes


@pytest.mark.parametrize("key_width", [0, 1, 2, 4, 8, 13, 16])
def test_every_width(key_width):
    chance = random.Random(key_width)
    for width in range(35):
        cells = [None if n % 9 == 0 else chance.randbytes(width) for n in range(700)] + [b"\xff" * width]
        keys = [chance.randbytes(key_width) for _ in cells]
        hashes = [xxh3_64_intdigest(k + c) for k, c in zip(keys[3:], cells[3:], strict=True) if c is not None]
        arrays = (
            pa.array(cells, pa.large_binary())[3:],
            pa.array(keys, pa.binary(key_width))[3:] if key_width else None,
        )
        assert xxh3.fold(*arrays, xor=False) == sum(hashes) % 2**64, width
        assert xxh3.fold(*arrays, xor=True) == reduce(operator.xor, hashes), width


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (1, pa.int64(), 3439722301264460078),
        (1, pa.uint64(), 3439722301264460078),
        (-2, pa.int32(), 8076795207839446699),
        ("é", pa.string(), 17839895020865391795),
        ("", pa.string(), 3244421341483603138),
        ([], pa.list_(pa.string()), 3244421341483603138),
        (True, pa.bool_(), 16226181191752404715),
        (1.5, pa.float64(), 2693614958850487384),
        (Decimal("-1.50"), pa.decimal128(12, 2), 11457283894679419608),
        (date(1970, 1, 2), pa.date32(), 15781232456890734344),
        (1_000_000, pa.timestamp("us", "UTC"), 3181700808144611680),
        ([1, None], pa.list_(pa.int32()), 5765536741826030603),
    ],
)
@pytest.mark.parametrize("times", [0, 1, 2, 1001])
def test_values_whose_hash_rivet_gave(value, kind, expected, times):
    cells = cell_bytes(pa.array([value, None] + [value] * times, kind)[1:])
    assert xxh3.fold(cells, None, xor=False) == expected * times % 2**64
    assert xxh3.fold(cells, None, xor=True) == expected * (times % 2)
