"""Turns the rows of many deliveries into few batches, each row carrying its delivery's hash."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from sys import byteorder

import pyarrow as pa

from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.ingest.steps import Parcel, Slice
from filedge_dagster.readers.contract import ReadAgain

AHEAD_BYTES = 12 << 20


class Blamed(Exception):
    """One delivery spoilt the transaction."""

    def __init__(self, parcel: Parcel, cause: Exception) -> None:
        self.parcel = parcel
        self.cause = cause


def stamped(
    parcels: Sequence[Parcel], shape: Callable[[pa.Table], pa.Table] | None
) -> Generator[pa.Table, None, None]:
    """The parcels' rows in order, after `shape`. Neighbours in one table stay one batch."""
    for neighbours in _runs(parcels):
        first = neighbours[0]
        if isinstance(first.rows, Slice):
            counts = [(p.step.content_hash, p.step.report.rows) for p in neighbours if p.step.report]
            if total := sum(rows for _, rows in counts):
                batch = first.rows.table.slice(first.rows.start, total)
                yield _with_hashes(shape(batch) if shape else batch, counts)
        elif first.rows:
            try:
                with closing(_ahead(first.rows())) as batches:
                    for batch in batches:
                        yield _with_hashes(
                            shape(batch) if shape else batch, [(first.step.content_hash, len(batch))]
                        )
            except (ReadAgain, Unavailable, ConfigError):
                raise
            except Exception as error:  # Whatever a reader raises is about that file alone.
                raise Blamed(first, error) from error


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


def _runs(parcels: Sequence[Parcel]) -> Iterator[list[Parcel]]:
    run: list[Parcel] = []
    for parcel in parcels:
        if run and not _follows(run[-1], parcel):
            yield run
            run = []
        run.append(parcel)
    if run:
        yield run


def _follows(before: Parcel, parcel: Parcel) -> bool:
    if not (isinstance(before.rows, Slice) and isinstance(parcel.rows, Slice) and before.step.report):
        return False
    return (
        before.rows.table is parcel.rows.table
        and before.rows.start + before.step.report.rows == parcel.rows.start
    )


def _with_hashes(batch: pa.Table, counts: Sequence[tuple[str, int]]) -> pa.Table:
    codes = b"".join(code.to_bytes(4, byteorder) * rows for code, (_, rows) in enumerate(counts))
    indices = pa.Array.from_buffers(pa.int32(), len(batch), [None, pa.py_buffer(codes)])
    hashes = pa.array([content_hash for content_hash, _ in counts], pa.string())
    return batch.append_column(HASH_COLUMN, pa.DictionaryArray.from_arrays(indices, hashes, safe=False))
