"""Sums up a file's rows in a short text, so that a file which repeats another's has that text as its start.

The text has a checksum of each of the first rows, and then of ever fewer. The last sampled row lies past
80% of the rows.
"""

import hashlib
from collections.abc import Iterator

FIRST_DIGITS = 12
"""Hex digits for the first row, which alone must tell a file of one row from all others."""
_DIGITS = 4


def sampled_rows(start: int, end: int) -> Iterator[int]:
    """Yields the indexes of the rows that are sampled, from `start` and before `end`."""
    row = 0
    while row < end:
        if row >= start:
            yield row
        row = max(row + 1, row * 5 // 4)


def with_row(samples: str, values: tuple[object, ...]) -> str:
    """Returns the samples with those of one more row."""
    digest = hashlib.sha256(ascii(values).encode()).hexdigest()
    return samples + digest[: _DIGITS if samples else FIRST_DIGITS]


def starts_of(samples: str) -> list[str]:
    """Returns the samples that any start of these rows may have."""
    return [samples[:end] for end in range(FIRST_DIGITS, len(samples) + 1, _DIGITS)]
