"""Hashes landed files, and hands out only the bytes that were hashed."""

import hashlib
import io
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder
from filedge_dagster.storage.local import signature_of

if TYPE_CHECKING:
    from filedge_dagster.storage.remote import RemoteFolder

T = TypeVar("T")
R = TypeVar("R")

CHUNK_BYTES = 1 << 20
KEPT_BYTES = 96 << 20
"""How much is kept in memory between hashing and loading, which saves reading it twice."""
KEPT_FILE_BYTES = 4 << 20
REQUESTS_AT_ONCE = 16


class FileChanged(BadInput):
    """The file no longer holds the bytes that were hashed."""

    def __init__(self, where: str, what: str = "changed") -> None:
        super().__init__("file_changed", f"{where}: the file {what} before it was loaded")


class Contents:
    """The bytes in a folder. Safe to use from several threads."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._kept: dict[str, bytes] = {}
        self._room = KEPT_BYTES
        self._lock = threading.Lock()

    def hash(self, path: str, size: int, signature: str = "") -> tuple[str, int]:
        """The SHA-256 and size of a file. Raises `FileChanged` unless it still is as it was listed."""
        with self._open(path) as stream:
            head = stream.read(size + 1) if size <= KEPT_FILE_BYTES else b""
            digest = hashlib.sha256(head)
            found = len(head) if size <= KEPT_FILE_BYTES else _feed(digest, stream)
            # A write in place keeps the size, and leaves us with part of each version.
            torn = (
                signature and not self.folder.remote and signature_of(os.fstat(stream.fileno())) != signature
            )
        if found != size or torn:
            raise FileChanged(self.folder.locate(path))
        content_hash = digest.hexdigest()
        with self._lock:
            if len(head) == size <= self._room and content_hash not in self._kept:
                self._kept[content_hash] = head
                self._room -= size
        return content_hash, size

    def read(self, path: str, content_hash: str, size: int) -> bytes:
        """A whole file. Raises `FileChanged`."""
        if (content := self._kept.pop(content_hash, None)) is not None:
            return content
        if self.folder.remote:
            cast("RemoteFolder", self.folder).expect(path, size)
        with self._open(path) as stream:
            content = stream.read(size + 1)
        if hashlib.sha256(content).hexdigest() != content_hash:
            raise FileChanged(self.folder.locate(path))
        return content

    def stream(self, path: str, content_hash: str) -> "Witness":
        """A large file. It closes once nothing refers to it."""
        return Witness(self._open(path), content_hash, self.folder.locate(path))

    def prefixes(self, path: str, content_hash: str, earlier: Mapping[str, int | None]) -> set[str]:
        """Those of the `earlier` hashes, each with its size if known, whose bytes this file starts with."""
        kept = self._kept.get(content_hash)
        with self._open(path) if kept is None else io.BytesIO(kept) as stream:
            digest = hashlib.sha256()
            if None in earlier.values():
                found = _line_prefixes(digest, stream, earlier)
            else:
                found = set()
                for size in sorted({size or 0 for size in earlier.values()}):
                    _feed(digest, stream, size - stream.tell())
                    found.add(digest.hexdigest())
                _feed(digest, stream)
        if digest.hexdigest() != content_hash:
            raise FileChanged(self.folder.locate(path))
        return found & earlier.keys()

    def each(self, work: Callable[[T], R], items: Sequence[T], total_bytes: int = 0) -> Iterator[R]:
        """`map`, on threads where that pays: for requests to a store, and for hashing large files."""
        if len(items) < 2 or not (self.folder.remote or total_bytes > CHUNK_BYTES * len(items)):
            yield from map(work, items)
            return
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE if self.folder.remote else 4)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)

    def _open(self, path: str) -> BinaryIO:
        try:
            return self.folder.open(path)
        except FileNotFoundError as error:
            raise FileChanged(self.folder.locate(path), "vanished") from error


class Witness(io.RawIOBase):
    """A stream that hashes what is read from it, so that a large file is read only once while it loads."""

    def __init__(self, stream: BinaryIO, content_hash: str, where: str) -> None:
        self._stream = stream
        self._content_hash = content_hash
        self._where = where
        self._digest = hashlib.sha256()
        self._hashed = 0

    @property
    def file(self) -> BinaryIO:
        """This stream, as readers take it."""
        return cast(BinaryIO, self)

    def close(self) -> None:
        self._stream.close()
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def read(self, size: int | None = -1) -> bytes:
        position = self._stream.tell()
        content = self._stream.read(-1 if size is None else size)
        if position == 0:
            self._digest, self._hashed = hashlib.sha256(), 0
        if position == self._hashed:
            self._digest.update(content)
            self._hashed += len(content)
        elif position < self._hashed:
            # These bytes were read twice and may differ, so `confirm` must look at them again.
            self._digest, self._hashed = hashlib.sha256(), 0
        return content

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        content = self.read(len(view))
        view[: len(content)] = content
        return len(content)

    def confirm(self) -> None:
        """Hash whatever was not read in order. Raises `FileChanged`."""
        self._stream.seek(self._hashed)
        self._hashed += _feed(self._digest, self._stream)
        if self._digest.hexdigest() != self._content_hash:
            raise FileChanged(self._where)


def _feed(digest: "hashlib._Hash", stream: BinaryIO, limit: int = 1 << 62) -> int:
    fed = 0
    while chunk := stream.read(min(CHUNK_BYTES, limit - fed)):
        digest.update(chunk)
        fed += len(chunk)
    return fed


def _line_prefixes(digest: "hashlib._Hash", stream: BinaryIO, wanted: Collection[str]) -> set[str]:
    """Rows that Filedge loaded have no recorded size, so every line end is tried."""
    found = set()
    while line := stream.readline(CHUNK_BYTES):
        text = line.rstrip(b"\r\n")
        for piece in (text, line[len(text) :]):
            digest.update(piece)
            if (prefix := digest.hexdigest()) in wanted:
                found.add(prefix)
    return found
