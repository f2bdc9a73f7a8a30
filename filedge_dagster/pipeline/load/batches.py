"""Turns the rows of many deliveries into few batches, each row carrying its delivery's hash."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from sys import byteorder
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.pipeline.load.source import LoadedRows, Slice
from filedge_dagster.readers.contract import ReadAgain

AHEAD_BYTES = 12 << 20


class DeliveryReadError(Exception):
    """One delivery spoilt the transaction."""

    def __init__(self, delivery_id: str, cause: object) -> None:
        self.delivery_id = delivery_id
        self.cause = cause


class _Span(NamedTuple):
    """Neighbouring rows of one table, with the hash and number of rows of each delivery among them."""

    table: pa.Table
    start: int
    counts: list[tuple[str, int]]


def stamped(loads: Sequence[tuple[Marker, LoadedRows]]) -> Generator[pa.Table, None, None]:
    """The rows in order, without those that a marker skips. Neighbours in one table stay one batch."""
    span, end = None, 0
    for marker, loaded in loads:
        rows = loaded.rows
        start = rows.start + marker.skipped_rows if isinstance(rows, Slice) else 0
        if span and not (isinstance(rows, Slice) and rows.table is span.table and start == end):
            yield _with_hashes(span.table.slice(span.start, end - span.start), span.counts)
            span = None
        if isinstance(rows, Slice):
            span, end = span or _Span(rows.table, start, []), start + marker.rows
            span.counts.append((marker.content_hash, marker.rows))
            continue
        try:
            with closing(_ahead(rows())) as batches:
                skipped = 0
                for batch in batches:
                    wanted = batch.slice(min(marker.skipped_rows - skipped, len(batch)))
                    skipped += len(batch) - len(wanted)
                    yield _with_hashes(wanted, [(marker.content_hash, len(wanted))])
        except (ReadAgain, Unavailable, ConfigError):
            raise
        except Exception as error:  # Whatever a reader raises is about that file alone.
            raise DeliveryReadError(marker.delivery_id, error) from error
    if span:
        yield _with_hashes(span.table.slice(span.start, end - span.start), span.counts)


def _ahead(batches: Iterator[pa.Table]) -> Generator[pa.Table, None, None]:
    """Reads on while the database writes. Closing waits for the reader, so the stream can be used again."""

    def gather() -> list[pa.Table]:
        gathered, size = [], 0
        while size < AHEAD_BYTES and (batch := next(batches, None)) is not None:
            gathered.append(batch)
            size += batch.get_total_buffer_size()
        return gathered

    with ThreadPoolExecutor(1, "filedge-stream") as reader:
        coming = reader.submit(gather)
        while gathered := coming.result():
            coming = reader.submit(gather)
            yield from gathered


def _with_hashes(batch: pa.Table, counts: Sequence[tuple[str, int]]) -> pa.Table:
    codes = b"".join(code.to_bytes(4, byteorder) * rows for code, (_, rows) in enumerate(counts))
    indices = pa.Array.from_buffers(pa.int32(), len(batch), [None, pa.py_buffer(codes)])
    hashes = pa.array([content_hash for content_hash, _ in counts], pa.string())
    return batch.append_column(HASH_COLUMN, pa.DictionaryArray.from_arrays(indices, hashes, safe=False))
