"""Turns the rows of many deliveries into few batches, each row carrying its delivery's hash."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from sys import byteorder
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.read_ahead import read_ahead
from filedge_dagster.destinations.contract import DELETE_COLUMN, HASH_COLUMN, ORDER_COLUMN
from filedge_dagster.pipeline.load.source import LoadedRows, Slice
from filedge_dagster.readers.contract import ReadAgain

AHEAD_BYTES = 24 << 20


class DeliveryReadError(Exception):
    """One delivery spoilt the transaction."""

    def __init__(self, delivery_id: str, cause: object) -> None:
        self.delivery_id = delivery_id
        self.cause = cause


Counts = list[tuple[Marker, int]]
"""The delivery, and the number of rows, of each stretch of a batch."""


class _Span(NamedTuple):
    """Neighbouring rows of one table."""

    table: pa.Table
    start: int
    counts: Counts


def stamped(
    loads: Sequence[tuple[Marker, LoadedRows]], *, as_upserts: bool
) -> Generator[pa.Table, None, None]:
    """Yields the rows with their hashes and, `as_upserts`, as changes in the order of their files."""
    with closing(stretches(loads)) as batches:
        for batch, counts in batches:
            indices = stretch_numbers(counts)
            if as_upserts:
                positions = pa.array([marker.position for marker, _ in counts], pa.string())
                batch = batch.append_column(ORDER_COLUMN, positions.take(indices))
                batch = batch.append_column(DELETE_COLUMN, pa.repeat(False, len(batch)))
            hashes = pa.array([marker.content_hash for marker, _ in counts], pa.string())
            yield batch.append_column(
                HASH_COLUMN, pa.DictionaryArray.from_arrays(indices, hashes, safe=False)
            )


def stretch_numbers(counts: Counts) -> pa.Array:
    """Returns the number of each row's stretch."""
    codes = b"".join(code.to_bytes(4, byteorder) * rows for code, (_, rows) in enumerate(counts))
    return pa.Array.from_buffers(pa.int32(), len(codes) // 4, [None, pa.py_buffer(codes)])


def stretches(loads: Sequence[tuple[Marker, LoadedRows]]) -> Generator[tuple[pa.Table, Counts], None, None]:
    """Yields the rows in order, without those that a marker skips. Neighbours in one table stay one batch.

    Streams are read on another thread, ahead of the caller and across the ends of files.
    """
    if all(isinstance(loaded.rows, Slice) for _, loaded in loads):
        return _stretches(loads)
    return read_ahead(_stretches(loads), lambda stretch: stretch[0].get_total_buffer_size(), AHEAD_BYTES)


def _stretches(loads: Sequence[tuple[Marker, LoadedRows]]) -> Generator[tuple[pa.Table, Counts], None, None]:
    span, end = None, 0
    for marker, loaded in loads:
        rows = loaded.rows
        start = rows.start + marker.skipped_rows if isinstance(rows, Slice) else 0
        if span and not (isinstance(rows, Slice) and rows.table is span.table and start == end):
            yield span.table.slice(span.start, end - span.start), span.counts
            span = None
        if isinstance(rows, Slice):
            span, end = span or _Span(rows.table, start, []), start + marker.rows
            span.counts.append((marker, marker.rows))
            continue
        try:
            skipped = Counter[str]()
            for item in rows():
                owner, batch = item if isinstance(item, tuple) else (marker, item)
                wanted = batch.slice(min(owner.skipped_rows - skipped[owner.delivery_id], len(batch)))
                skipped[owner.delivery_id] += len(batch) - len(wanted)
                yield wanted, [(owner, len(wanted))]
        except (ReadAgain, Unavailable, ConfigError):
            raise
        except Exception as error:  # Whatever a reader raises is about that file alone.
            raise DeliveryReadError(marker.delivery_id, error) from error
    if span:
        yield span.table.slice(span.start, end - span.start), span.counts
