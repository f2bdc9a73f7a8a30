"""A file's bytes in blocks, with gzip and zstd undone and their growth bounded."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from filedge_dagster.core.compression import (
    BLOCK_BYTES,
    compression_of,
    decompressed,
    grows_too_much,
    growth_refusal,
)
from filedge_dagster.readers.scan import FileScan

_LARGEST_READ = 64 << 20
_UNMEASURED_BYTES = 8 << 20


class PeekableStream(io.RawIOBase):
    """A stream as libraries want it, which tells its own failures from those that its content causes."""

    def __init__(self, content: bytes | BinaryIO) -> None:
        self._stream = io.BytesIO(content) if isinstance(content, bytes) else content
        self._ahead = b""
        self._failure: BaseException | None = None
        self._stream.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        """The stream is the caller's, and may be read again."""

    def peek(self, size: int) -> bytes:
        head = self.read(size)
        self._ahead = head + self._ahead
        return head

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(BLOCK_BYTES), b""))
        parts = [self._ahead[:size]] if self._ahead else []
        size -= len(parts[0]) if parts else 0
        self._ahead = self._ahead[len(parts[0]) :] if parts else b""
        while size and (part := self._call("read", min(size, _LARGEST_READ))):
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return int(self._call("tell")) - len(self._ahead)

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == io.SEEK_END:
            self._call("seek", 0, io.SEEK_END)
            offset += self._call("tell")
        elif whence == io.SEEK_CUR:
            offset += self.tell()
        if not 0 <= offset < 1 << 43:
            raise OSError("an offset lies outside the file")
        self._ahead = b""
        self._call("seek", offset)
        return offset

    def size(self) -> int:
        size = self.seek(0, io.SEEK_END)
        self.seek(0)
        return size

    @contextmanager
    def decoding(self, scan: FileScan, what: str, *errors: type[Exception]) -> Iterator[None]:
        """Turn a library's `errors` into `corrupt_file`, unless the stream itself failed."""
        expected: tuple[type[Exception], ...] = (OSError, *errors)
        try:
            yield
        except expected as error:
            if self._failure:
                raise self._failure from None
            detail = "" if scan.matcher.protected else scan.reveal(repr(str(error).strip()[:200]))
            cause = f"cut off, damaged or not {what}{detail}. Ask for the file again, or check format"
            raise scan.refuse("corrupt_file", cause) from None

    def _call(self, method: str, *arguments: int) -> Any:
        try:
            return getattr(self._stream, method)(*arguments)
        except BaseException as error:
            self._failure = error
            raise


def check_limit(scan: FileScan, key: str, needed: int, what: str) -> None:
    """Refuse a file that needs more than the limit `key` allows, and name the value that it needs."""
    if needed > (limit := getattr(scan.settings.limits, key)):
        cause = f"{what} than limits.{key} ({limit:,}). If you trust the file, set limits.{key}: {needed}"
        raise scan.refuse("limit_exceeded", cause)


def check_growth(scan: FileScan, packed: int, unpacked: int, most: int = 0) -> None:
    """Refuse a file that grows too much. If only a part is `unpacked` yet, `most` bounds the whole."""
    if grows_too_much(packed, unpacked, scan.settings.limits):
        raise growth_refusal(scan.name, scan.settings.limits, max(unpacked, most) // packed + 1)


def blocks(stream: PeekableStream, scan: FileScan) -> Iterator[bytes]:
    """The file's payload, decompressed if it is gzip or zstd."""
    compression = compression_of(stream.peek(4))
    if not compression:
        yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
        return
    scan.report.dialect["compression"] = compression
    raw, limits = cast(BinaryIO, stream), scan.settings.limits
    size, measured = 0, False
    for block in decompressed(raw, scan.name, limits):
        size += len(block)
        if not measured and size > max(_UNMEASURED_BYTES, stream.tell() * limits.decompression_ratio // 2):
            # Decompressing is far quicker than parsing and loading, so what may be a bomb is measured first.
            position, measured = stream.tell(), True
            stream.seek(0)
            deque(decompressed(raw, scan.name, limits), maxlen=0)
            stream.seek(position)
        yield block


@contextmanager
def unpacked_file(stream: PeekableStream, scan: FileScan) -> Iterator[PeekableStream]:
    """The content with random access, for formats whose index is at the end."""
    if not compression_of(stream.peek(4)):
        yield stream
        return
    import tempfile

    with tempfile.TemporaryFile() as spool:
        spool.writelines(blocks(stream, scan))
        yield PeekableStream(spool)


def is_blank(stream: PeekableStream) -> bool:
    if stream.peek(8).removeprefix(b"\xef\xbb\xbf").strip():
        return False
    first = stream.read(BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf")
    blank = not first.strip() and not any(map(bytes.strip, iter(lambda: stream.read(BLOCK_BYTES), b"")))
    stream.seek(0)
    return blank
