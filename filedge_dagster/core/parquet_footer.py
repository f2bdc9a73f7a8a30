"""Reads the column chunks of a Parquet footer that may be damaged."""

import io
from contextlib import suppress
from typing import Any

import pyarrow.parquet as pq


def column_chunks(metadata: Any, row_group: int, size: int) -> list[Any]:
    """Returns one row group's chunks, in a file of `size` bytes. Raises `OSError` or `ArrowException`.

    pyarrow aborts the process if it is asked for a damaged chunk directly. Its reader makes the same checks
    but raises, so the reader is run first, on a stand-in file that stops it before any page is read.
    """
    group = metadata.row_group(row_group)
    if group.num_columns != metadata.num_columns:
        raise OSError(f"row group {row_group} has {group.num_columns} of {metadata.num_columns} columns")
    file = pq.ParquetFile(_NoPages(size), metadata=metadata, buffer_size=1, pre_buffer=False)
    with suppress(_PagesReached):
        next(file.iter_batches(1, [row_group], use_threads=False), None)
    return [group.column(leaf) for leaf in range(group.num_columns)]


class _PagesReached(Exception):
    pass


class _NoPages(io.RawIOBase):
    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        raise _PagesReached
