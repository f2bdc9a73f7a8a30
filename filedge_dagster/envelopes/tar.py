"""Lists and reads the entries of a tar archive, in one pass."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from tarfile import BLOCKSIZE, TarError, TarFile, TarInfo
from typing import BinaryIO, cast

from filedge_dagster.core.compression import BLOCK_BYTES
from filedge_dagster.envelopes.archive import ArchiveEntry, ArchiveStream
from filedge_dagster.envelopes.budget import Budget

_ERRORS = (TarError, RecursionError, IndexError)
_HEADER_BYTES = 1 << 20
"""The most that the headers of one entry may take, with its long name and extended attributes."""
_LONG_NUMBER = re.compile(rb"(?<!\d)\d{513}")
"""Older versions of the library take quadratic time over an extended header that has one."""


def tar_entries(stream: BinaryIO, place: str, budget: Budget) -> Iterator[ArchiveEntry]:
    """Yields the entries in the archive's order."""
    source, headers = ArchiveStream(stream, "tar"), _HeaderReader()
    earlier: dict[str, TarInfo] = {}
    with source.decoding(place, *_ERRORS):
        with source.reading_headers(headers.read):
            archive = TarFile(fileobj=cast(BinaryIO, source), encoding="utf-8", errors="backslashreplace")
        while True:
            with source.reading_headers(headers.read):
                info = archive.next()
            if info is None:
                break
            if info.size < 0 or archive.offset <= info.offset:
                raise TarError
            budget.add_entries(place, 1)
            headers.size = 0
            # A hard link is a file whose bytes are stored under an earlier name.
            stored = earlier[info.name] = earlier.get(info.linkname, info) if info.islnk() else info
            is_packed = stored is not info or stored.issparse()
            blocks = partial(_blocks, archive, source, stored)
            yield ArchiveEntry(info.name, stored.isreg(), stored.size, is_packed, blocks)
        # The library takes a cut or damaged header for the end, and stops at the first empty one.
        rest = iter(partial(source.read, BLOCK_BYTES), b"")
        if headers.last != bytes(BLOCKSIZE) or any(block.count(0) < len(block) for block in rest):
            raise TarError


class _HeaderReader:
    """Bounds the headers of one entry, and keeps the last that was read."""

    size = 0
    last = b""

    def read(self, read: Callable[[int], bytes], size: int) -> bytes:
        self.size += size
        if size < 0 or self.size > _HEADER_BYTES:
            raise TarError
        self.last = read(size)
        if size > BLOCKSIZE and _LONG_NUMBER.search(self.last):
            raise TarError
        return self.last


def _blocks(archive: TarFile, source: ArchiveStream, info: TarInfo, place: str) -> Iterator[bytes]:
    with source.decoding(place, *_ERRORS):
        stream = cast(BinaryIO, archive.extractfile(info))
        for offset in range(0, info.size, BLOCK_BYTES):
            yield stream.read(min(BLOCK_BYTES, info.size - offset))
