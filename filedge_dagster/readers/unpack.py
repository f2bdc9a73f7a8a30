"""A file's bytes in blocks, with gzip and zstd undone and their growth bounded."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from filedge_dagster.readers.scan import Scan

BLOCK_BYTES = 2 << 20
FREE_GROWTH = 64 << 20
_GZIP = b"\x1f\x8b"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")


class Tap(io.RawIOBase):
    """A stream as libraries want it, which tells its own failures from those that its content causes."""

    def __init__(self, content: bytes | BinaryIO) -> None:
        self._stream = io.BytesIO(content) if isinstance(content, bytes) else content
        self._ahead = b""
        self._failure: BaseException | None = None
        self.bytes_read = 0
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
        while size and (part := self._ask("read", min(size, FREE_GROWTH))):
            parts.append(part)
            size -= len(part)
            self.bytes_read += len(part)
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return int(self._ask("tell")) - len(self._ahead)

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == io.SEEK_END:
            self._ask("seek", 0, io.SEEK_END)
            offset += self._ask("tell")
        elif whence == io.SEEK_CUR:
            offset += self.tell()
        if not 0 <= offset < 1 << 43:
            raise OSError("an offset lies outside the file")
        self._ahead = b""
        self._ask("seek", offset)
        return offset

    def size(self) -> int:
        size = self.seek(0, io.SEEK_END)
        self.seek(0)
        return size

    @contextmanager
    def decoding(self, scan: Scan, what: str, *errors: type[Exception]) -> Iterator[None]:
        """Turn a library's `errors` into `corrupt_file`, unless the stream itself failed."""
        expected: tuple[type[Exception], ...] = (OSError, *errors)
        try:
            yield
        except expected as error:
            if self._failure:
                raise self._failure from None
            # A library's message may quote the content.
            cause = "" if scan.wanted.secret else f": {str(error).strip()[:200]!r}"
            raise scan.refuse("corrupt_file", f"cut off, damaged or not {what}{cause}") from None

    def _ask(self, method: str, *arguments: int) -> Any:
        try:
            return getattr(self._stream, method)(*arguments)
        except BaseException as error:
            self._failure = error
            raise


def compression_of(head: bytes) -> str | None:
    return "gzip" if head.startswith(_GZIP) else "zstd" if head.startswith(_ZSTD) else None


def check_growth(scan: Scan, packed: int, unpacked: int) -> None:
    if unpacked > FREE_GROWTH and unpacked > packed * scan.settings.limits.decompression_ratio:
        raise scan.past_limit("decompression_ratio", "it grows more when unpacked")


def blocks(tap: Tap, scan: Scan) -> Iterator[bytes]:
    compression = compression_of(tap.peek(4))
    if not compression:
        yield from iter(lambda: tap.read(BLOCK_BYTES), b"")
        return
    scan.report.dialect["compression"] = compression
    held: list[bytes] = []
    unpacked = 0
    with tap.decoding(scan, compression, EOFError, zlib.error, pa.ArrowException):
        stream = _unpacker(tap, compression)
        while block := stream.read(BLOCK_BYTES):
            held.append(block)
            unpacked += len(block)
            check_growth(scan, tap.bytes_read, unpacked)
            # What may turn out to be a bomb is held back, so that no time goes into parsing it.
            if unpacked <= tap.bytes_read * scan.settings.limits.decompression_ratio:
                while held:
                    yield held.pop(0)
    yield from held


def _unpacker(tap: Tap, compression: str) -> Any:
    if compression == "zstd":
        return pa.CompressedInputStream(pa.PythonFile(tap, mode="r"), "zstd")
    import gzip

    return gzip.GzipFile(fileobj=tap, mode="rb")


@contextmanager
def unpacked_file(tap: Tap, scan: Scan) -> Iterator[Tap]:
    """The content with random access, for formats whose index is at the end."""
    if not compression_of(tap.peek(4)):
        yield tap
        return
    import tempfile

    with tempfile.TemporaryFile() as spool:
        spool.writelines(blocks(tap, scan))
        yield Tap(spool)


def is_blank(tap: Tap) -> bool:
    if tap.peek(8).removeprefix(b"\xef\xbb\xbf").strip():
        return False
    first = tap.read(BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf")
    blank = not first.strip() and not any(map(bytes.strip, iter(lambda: tap.read(BLOCK_BYTES), b"")))
    tap.seek(0)
    return blank
