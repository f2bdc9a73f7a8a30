"""Checks, while a file is read, that it still holds the bytes that were hashed."""

import hashlib
import io
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from filedge_dagster.core.errors import BadInput

CHUNK_BYTES = 1 << 20


class FileChanged(BadInput):
    """The file no longer holds the bytes that were hashed."""

    def __init__(self, where: str, what: str = "changed") -> None:
        super().__init__("file_changed", f"{where}: the file {what} before it was loaded")


class HashingStream(io.RawIOBase):
    """A stream that hashes what is read from it, so that a large file is read only once while it loads."""

    def __init__(self, stream: BinaryIO, content_hash: str, where: str) -> None:
        self._stream = stream
        self._content_hash = content_hash
        self._where = where
        self._digest = hashlib.sha256()
        self._hashed = 0
        self.unwrapped: BinaryIO | None = None
        """What is inside this stream, if a reader cannot take its wrappings off."""

    @property
    def file(self) -> BinaryIO:
        """This stream, or what is inside it, as readers take it."""
        return self.unwrapped or cast(BinaryIO, self)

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
        """Hashes whatever was not read in order. Raises `FileChanged`."""
        self._stream.seek(self._hashed)
        for block in chunks(self._stream):
            self._digest.update(block)
            self._hashed += len(block)
        if self._digest.hexdigest() != self._content_hash:
            raise FileChanged(self._where)


def chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK_BYTES), b"")
