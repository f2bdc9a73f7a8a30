"""Reads a wide Parquet row group a few columns at a time, and joins them into rows through temporary files.

Arrow holds a page and a dictionary for each column that it reads, which for hundreds of columns is gigabytes.
"""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from filedge_dagster.envelopes import Spool

BAND_COLUMNS = 32
_MOST_BANDS = 64
"""Each band holds a file open."""


def bands(names: Sequence[str]) -> list[list[str]]:
    """Splits the names of columns into runs that are read together."""
    width = max(BAND_COLUMNS, -(-len(names) // _MOST_BANDS))
    return [list(names[start : start + width]) for start in range(0, len(names), width)]


def column_bands(schema: pa.Schema) -> Sequence[list[str] | None]:
    """Returns the bands of a schema. If names cannot select its columns, all are in one, which is None."""
    names = schema.names
    nested = tuple(f"{field.name}." for field in schema if pa.types.is_nested(field.type))
    is_ambiguous = len(set(names)) < len(names) or any(name.startswith(nested) for name in names)
    return [None] if is_ambiguous or not names else bands(names)


def joined_bands(parts: Sequence[Iterator[pa.RecordBatch]], *, encrypted: bool) -> Iterator[pa.RecordBatch]:
    """Yields the rows whose columns the parts give. Each part is read to its end before the next begins."""
    readers = [_spooled(part, Spool(encrypted=encrypted)) for part in parts]
    heads = [next(reader, None) for reader in readers]
    while left := [head for head in heads if head is not None]:
        if len(left) < len(heads):
            raise ValueError("its columns have different numbers of rows")
        rows = min(map(len, left))
        schema = pa.schema(field for head in left for field in head.schema)
        yield pa.RecordBatch.from_arrays(
            [column[:rows] for head in left for column in head.columns], schema=schema
        )
        heads = [
            head[rows:] if len(head) > rows else next(r, None) for head, r in zip(left, readers, strict=True)
        ]


def _spooled(batches: Iterator[pa.RecordBatch], spool: Spool) -> Iterator[pa.RecordBatch]:
    if (first := next(batches, None)) is None:
        return iter(())
    with (
        io.BufferedWriter(_SpoolWriter(spool), 1 << 20) as sink,
        pa.ipc.new_stream(sink, first.schema) as writer,
    ):
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
    stored: Iterator[pa.RecordBatch] = iter(pa.ipc.open_stream(spool.reader()))
    return stored


class _SpoolWriter(io.RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            self._spool.write(bytes(data))
        except OSError as error:
            cause = f"{error.strerror}. A wide Parquet file is read through TMPDIR, so give that more room"
            raise OSError(error.errno, cause) from None
        return len(data)
