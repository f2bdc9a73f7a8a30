"""Hashes landed files, and hands out only the bytes that were hashed."""

import hashlib
import io
import os
import re
import threading
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from filedge_dagster.core.compression import compression_of, decompressed
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import HEAD_BYTES, Fingerprint, Start
from filedge_dagster.core.folder import REQUESTS_AT_ONCE, Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.storage.local import signature_of

if TYPE_CHECKING:
    from filedge_dagster.storage.remote import RemoteFolder

T = TypeVar("T")
R = TypeVar("R")

CHUNK_BYTES = 1 << 20
KEPT_BYTES = 96 << 20
"""How much is kept in memory between hashing and loading, which saves reading it twice."""
KEPT_FILE_BYTES = 4 << 20
_WINDOWS_TEXT = re.compile(rb"\xef\xbb\xbf|[^\0\r\n]*+\r\n")
_LINE_EDGE = re.compile(rb"^|(?<=\n)|(?=\r?\n)")


class FileChanged(BadInput):
    """The file no longer holds the bytes that were hashed."""

    def __init__(self, where: str, what: str = "changed") -> None:
        super().__init__("file_changed", f"{where}: the file {what} before it was loaded")


class Contents:
    """The bytes in a folder. Safe to use from several threads."""

    def __init__(self, folder: Folder, limits: Limits) -> None:
        self.folder = folder
        self._limits = limits
        self._kept: dict[str, bytes] = {}
        self._room = KEPT_BYTES
        self._lock = threading.Lock()

    def hash(self, path: str, size: int, signature: str = "") -> tuple[str, Fingerprint | None]:
        """A file's SHA-256, and the fingerprint of its payload unless it cannot be decompressed.

        Raises `FileChanged` unless the file still is as it was listed.
        """
        with self._open(path) as stream:
            content = stream.read(size + 1 if size <= KEPT_FILE_BYTES else CHUNK_BYTES)
            is_whole = len(content) == size <= KEPT_FILE_BYTES
            landed = _Digest(chain([content], () if is_whole else _blocks(stream)))
            if compression_of(content):
                content_hash = landed.finish()
                stream.seek(0)
                try:
                    payload = Fingerprint.of(*_plain_text(decompressed(stream, path, self._limits)))
                except BadInput:
                    payload = None  # Reading it will say why.
            elif _is_windows_text(content):
                payload, content_hash = Fingerprint.of(*_plain_text(landed)), landed.finish()
            else:
                payload = Fingerprint.of(content, () if is_whole else _blocks(stream))
                content_hash, landed.size = payload.payload_hash, payload.size
            # A write in place keeps the size, and leaves us with part of each version.
            torn = (
                signature and not self.folder.remote and signature_of(os.fstat(stream.fileno())) != signature
            )
        if landed.size != size or torn:
            raise FileChanged(self.folder.locate(path))
        with self._lock:
            if is_whole and size <= self._room and content_hash not in self._kept:
                self._kept[content_hash] = content
                self._room -= size
        return content_hash, payload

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

    def stream(self, path: str, content_hash: str) -> "HashingStream":
        """A large file. It closes once nothing refers to it."""
        return HashingStream(self._open(path), content_hash, self.folder.locate(path))

    def payload(self, path: str, content_hash: str, *, raw: bool = False) -> Generator[bytes, None, None]:
        """Blocks of a file's payload, or with `raw` of the file itself."""
        kept = self._kept.get(content_hash)
        with self._open(path) if kept is None else io.BytesIO(kept) as stream:
            first, rest = (
                (b"", _blocks(stream)) if raw else _plain_text(decompressed(stream, path, self._limits))
            )
            yield from filter(None, chain([first], rest))

    def starts(
        self, path: str, content_hash: str, sizes: Mapping[str, int | None], *, raw: bool = False
    ) -> dict[str, Start]:
        """Which of some payloads, given by hash and size, a file starts with. Reads no more than it needs.

        Rows that Filedge loaded have no recorded size, so for those every line end is tried.
        """
        found, digest, position, last = {}, hashlib.sha256(), 0, b"\n"
        ends = sorted({size for size in sizes.values() if size is not None}, reverse=True)
        at_every_line = None in sizes.values()
        with closing(self.payload(path, content_hash, raw=raw)) as blocks:
            for block in blocks:
                cuts = (
                    {m.start() for m in _LINE_EDGE.finditer(block)} - {len(block)} if at_every_line else set()
                )
                while ends and ends[-1] < position + len(block):
                    cuts.add(ends.pop() - position)
                done, view = 0, memoryview(block)
                for cut in sorted(cuts):
                    digest.update(view[done:cut])
                    done = cut
                    if (prefix := digest.hexdigest()) in sizes:
                        around = (block[cut - 1 : cut] if cut else last) + block[cut : cut + 1]
                        found[prefix] = Start.WHOLE_LINES if b"\n" in around or b"\r" in around else Start.CUT
                if not (ends or at_every_line):
                    break
                digest.update(view[done:])
                position, last = position + len(block), block[-1:]
        return found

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


class HashingStream(io.RawIOBase):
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
        for block in _blocks(self._stream):
            self._digest.update(block)
            self._hashed += len(block)
        if self._digest.hexdigest() != self._content_hash:
            raise FileChanged(self._where)


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK_BYTES), b"")


class _Digest:
    """Hashes and counts blocks as they pass."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._digest = hashlib.sha256()
        self.size = 0

    def __iter__(self) -> Iterator[bytes]:
        for block in self._blocks:
            self._digest.update(block)
            self.size += len(block)
            yield block

    def finish(self) -> str:
        """Reads the blocks that are left, and returns the hash of all."""
        deque(self, maxlen=0)
        return self._digest.hexdigest()


def _is_windows_text(first: bytes) -> bool:
    """Whether a file starts with a UTF-8 byte order mark, or with a line of text that ends in CRLF."""
    return bool(_WINDOWS_TEXT.match(first, 0, HEAD_BYTES))


def _plain_text(blocks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Drops the byte order mark and carriage returns of Windows text.

    Returns the first block and the rest.
    """
    first, rest = b"", iter(blocks)
    while len(first) < 2 * HEAD_BYTES and (block := next(rest, None)) is not None:
        first += block
    if not _is_windows_text(first := first.removeprefix(BOM_UTF8)):
        return first, rest
    return first.replace(b"\r", b""), (block.replace(b"\r", b"") for block in rest)
