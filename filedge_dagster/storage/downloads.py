"""Keeps downloaded files on disk between hashing and loading, which saves downloading them twice."""

import shutil
import threading
from typing import BinaryIO

from filedge_dagster.envelopes import Spool
from filedge_dagster.storage.hashing import chunks

KEPT_BYTES = 4 << 30
KEPT_FILES = 200
"""The most copies that are kept, since each holds a file descriptor."""


class Downloads:
    """Copies by content hash, in temporary files without names. Safe to use from several threads."""

    def __init__(self) -> None:
        self._copies: dict[str, Spool] = {}
        self._bytes = self._files = 0
        self._lock = threading.Lock()

    def keep(self, content_hash: str, stream: BinaryIO, size: int) -> None:
        """Copies a stream if all copies then fit in `KEPT_BYTES`, and in a quarter of the free disk."""
        import tempfile

        room = min(KEPT_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        with self._lock:
            if content_hash in self._copies or self._bytes + size > room or self._files >= KEPT_FILES:
                return
            self._bytes, self._files = self._bytes + size, self._files + 1
        copy = Spool(encrypted=False)
        stream.seek(0)
        try:
            for chunk in chunks(stream):
                copy.write(chunk)
        except OSError:
            return  # The disk is full after all, so the file is downloaded again.
        self._copies[content_hash] = copy

    def open(self, content_hash: str) -> BinaryIO | None:
        return copy.reader() if (copy := self._copies.get(content_hash)) else None
