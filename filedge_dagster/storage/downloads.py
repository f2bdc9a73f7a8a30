"""Keeps downloaded files on disk between hashing and loading, which saves downloading them twice."""

import shutil
import threading
from functools import cached_property
from typing import BinaryIO

from filedge_dagster.envelopes import Spool
from filedge_dagster.storage.hashing import chunks

KEPT_BYTES = 4 << 30


class Downloads:
    """Copies by key, one after another in a temporary file without a name. Threads may share it."""

    def __init__(self) -> None:
        # Only a spool on disk can be read while another thread writes to it.
        self._spool = Spool(encrypted=False, starts_in_memory=False)
        self._places: dict[str, tuple[int, int]] = {}
        self._is_full = False
        self._lock = threading.Lock()

    @cached_property
    def _room(self) -> int:
        import tempfile

        return min(KEPT_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)

    def keep(self, key: str, stream: BinaryIO, size: int) -> None:
        """Copies a stream if all copies then fit in `KEPT_BYTES`, and in a quarter of the free disk."""
        with self._lock:
            start = self._spool.size
            if self._is_full or key in self._places or start + size > self._room:
                return
            stream.seek(0)
            try:
                for chunk in chunks(stream):
                    self._spool.write(chunk)
            except OSError:
                self._is_full, self._places = True, {}  # The files are downloaded again.
            else:
                self._places[key] = start, size

    def open(self, key: str) -> BinaryIO | None:
        with self._lock:
            return self._spool.reader(*place) if (place := self._places.get(key)) else None
