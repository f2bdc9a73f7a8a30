"""Selects rows in a lake's files, and reads as little of each file as it can."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.lake.format import DataFile
from filedge_dagster.destinations.packages.matching import matches_any

ReadFile = Callable[[DataFile, Sequence[str]], Iterator[pa.Table]]
"""Yields all of a file's rows in order, with exactly these columns."""


class Selection:
    """The rows that equal a row of one of some tables, or with `loaded` also those that have a hash."""

    def __init__(self, read: ReadFile, matches: Sequence[pa.Table], *, loaded: bool = False) -> None:
        self._read = read
        self._loaded = loaded
        self._matches = [(match, _sorted_hashes(match)) for match in matches]

    def may_be_in(self, file: DataFile) -> bool:
        return self._loaded or bool(self._possible(file))

    def mask(self, file: DataFile) -> bool | pa.ChunkedArray:
        """Returns which of the file's rows are selected, or else True for all and False for none."""
        possible = self._possible(file)
        if not possible and not self._loaded:
            return False
        is_by_hash = any(m.column_names == [HASH_COLUMN] and not m[HASH_COLUMN].null_count for m in possible)
        if (self._loaded and file.hashes.nulls == 0) or (is_by_hash and only_hash(file)):
            return True
        names = {name for match in possible for name in match.column_names}
        batches = list(self._read(file, sorted(names | {HASH_COLUMN} if self._loaded else names)))
        if not batches:
            return False
        rows = pa.concat_tables(batches)
        mask = matches_any(rows, possible)
        mask = pc.or_(mask, rows[HASH_COLUMN].is_valid()) if self._loaded else mask
        count = pc.sum(mask, min_count=0).as_py()
        return mask if 0 < count < len(mask) else bool(count)

    def _possible(self, file: DataFile) -> list[pa.Table]:
        _, low, high = file.hashes
        if not (isinstance(low, str) and isinstance(high, str)):
            return [match for match, _ in self._matches]
        # Another writer may have cut the upper bound short, without rounding it up.
        return [
            match
            for match, hashes in self._matches
            if hashes is None
            or ((at := bisect_left(hashes, low)) < len(hashes) and hashes[at][: len(high)] <= high)
        ]


def only_hash(file: DataFile) -> str | None:
    """Returns the hash of all the file's rows, if its metadata shows that they have the same."""
    nulls, low, high = file.hashes
    return (
        low if nulls == 0 and isinstance(low, str) and len(low) == 64 and low == high and file.rows else None
    )


def filtered(batches: Iterator[pa.Table], mask: pa.ChunkedArray) -> Iterator[pa.Table]:
    start = 0
    for batch in batches:
        yield batch.filter(mask.slice(start, len(batch)))
        start += len(batch)


def _sorted_hashes(match: pa.Table) -> list[str] | None:
    if HASH_COLUMN not in match.column_names or match[HASH_COLUMN].null_count:
        return None
    return sorted(match[HASH_COLUMN].to_pylist())
