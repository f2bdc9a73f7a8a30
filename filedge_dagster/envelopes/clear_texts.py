"""Keeps decrypted files between hashing and loading, which saves decrypting them twice."""

import threading
from typing import TYPE_CHECKING

from filedge_dagster.envelopes.spool import IN_MEMORY_BYTES

if TYPE_CHECKING:
    from filedge_dagster.envelopes.pgp import ClearText

_MEMORY_BYTES = 64 << 20
_DISK_BYTES = 2 << 30
_OPEN_FILES = 64


class ClearTexts:
    """Clear texts by the hash of their landed file. One is added only while the others leave room."""

    def __init__(self) -> None:
        self._small: dict[str, ClearText] = {}
        self._large: dict[str, ClearText] = {}
        self._memory_left = _MEMORY_BYTES
        self._lock = threading.Lock()

    def get(self, content_hash: str) -> "ClearText | None":
        return self._small.get(content_hash) or self._large.get(content_hash)

    def keep(self, content_hash: str, clear: "ClearText") -> None:
        with self._lock:
            if clear.spool.size > IN_MEMORY_BYTES:
                on_disk = sum(other.spool.size for other in self._large.values())
                if on_disk < _DISK_BYTES and len(self._large) < _OPEN_FILES:
                    self._large[content_hash] = clear
            elif self._memory_left > 0:
                self._small[content_hash] = clear
                self._memory_left -= clear.spool.size

    def drop(self, content_hash: str) -> None:
        with self._lock:
            self._small.pop(content_hash, None)
            self._large.pop(content_hash, None)
