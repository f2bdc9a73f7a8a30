"""Damaged Parquet footers. An abort would end the whole test run, which is as clear a failure as any."""

import os
import random

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from tests.readers.support import parquet_file, refusal, rows

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1500"))
TABLE = pa.table(
    {"id": [1, 2, 3], "note": ["a", None, "b"], "l": [[1], None, []], "s": [{"a": "x"}, None, {}]}
)


def test_a_footer_that_would_abort_pyarrow():
    # The schema now says that `note` is required, and its chunk's statistics say otherwise.
    content = parquet_file(TABLE).replace(b"\x25\x02\x18\x04note", b"\x25\x00\x18\x04note")
    message = refusal(content, [], format="parquet", show_values=True)
    assert message.startswith("corrupt_file")
    assert "histogram" in message


@pytest.mark.parametrize("length", [0, 3])
def test_any_bytes_in_a_footer(length):
    sound = parquet_file(TABLE.slice(0, length), row_group_size=2, store_schema=False)
    footer = range(len(sound) - 8 - int.from_bytes(sound[-8:-4], "little"), len(sound) - 8)
    chance, refused = random.Random(length), 0
    for _ in range(ROUNDS):
        content = bytearray(sound)
        for at in chance.sample(footer, chance.choice([1, 1, 3])):
            content[at] = (
                chance.choice([0, 2, 4, content[at] + 16, content[at] - 16, chance.randrange(256)]) % 256
            )
        try:
            rows_read = len(rows(bytes(content), [], format="parquet"))
        except BadInput:
            refused += 1
        else:
            assert rows_read == length
    assert ROUNDS / 5 < refused < ROUNDS
