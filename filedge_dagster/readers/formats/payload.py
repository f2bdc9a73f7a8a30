"""Gives a file's payload: its bytes, decompressed within the limits if they are compressed."""

import errno
import io
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, cast

from filedge_dagster.core import compression
from filedge_dagster.core.compression import BLOCK_BYTES, MAGIC_BYTES, compression_of, decompressed
from filedge_dagster.readers.scan import FileScan

_LARGEST_FILE = 1 << 43
_LARGEST_READ = 64 << 20
_UNMEASURED_BYTES = 8 << 20


class PeekableStream(io.RawIOBase):
    """Wraps a file for the parsing libraries, and tells a storage error from damaged content."""

    def __init__(self, content: bytes | BinaryIO) -> None:
        self._stream = io.BytesIO(content) if isinstance(content, bytes) else content
        self.failure: BaseException | None = None
        """What the storage raised, which a library may have swallowed."""
        self._stream.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        """Leaves the stream open, because its owner may read it again."""

    def peek(self, size: int) -> bytes:
        """Returns the next bytes without moving past them."""
        head = self.read(size)
        self.seek(-len(head), io.SEEK_CUR)
        return head

    def read(self, size: int | None = -1) -> bytes:
        parts, left = [], _LARGEST_FILE if size is None or size < 0 else size
        while left and (part := self._call("read", min(left, _LARGEST_READ))):
            parts.append(part)
            left -= len(part)
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return int(self._call("tell"))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            self._call("seek", 0, whence)
            offset += self.tell()
        if not 0 <= offset < _LARGEST_FILE:
            raise OSError("an offset lies outside the file")
        self._call("seek", offset)
        return offset

    def size(self) -> int:
        """Returns the file's size, and rewinds it."""
        size = self.seek(0, io.SEEK_END)
        self.seek(0)
        return size

    @contextmanager
    def decoding(self, scan: FileScan, what: str, *errors: type[Exception]) -> Iterator[None]:
        """Turns a library's `errors` into `corrupt_file`, unless the storage failed or the disk is full."""
        expected: tuple[type[Exception], ...] = (OSError, *errors)
        try:
            yield
        except expected as error:
            if self.failure:
                raise self.failure from None
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            detail = f" ({str(error).strip()[:200]!r})" if scan.may_show_text else ""
            cause = f"cut off, damaged or not {what}{detail}. Ask for the file again, or check format"
            raise scan.refuse("corrupt_file", cause) from None

    def _call(self, method: str, *arguments: int) -> Any:
        try:
            return getattr(self._stream, method)(*arguments)
        except BaseException as error:
            self.failure = error
            raise


def check_growth(scan: FileScan, packed: int, unpacked: int, most: int = 0) -> None:
    """Refuses a file that expands too much. If `unpacked` is only a part, `most` bounds the whole."""
    if compression.grows_too_much(packed, unpacked, scan.settings.limits):
        raise compression.growth_refusal(scan.name, scan.settings.limits, max(unpacked, most) // packed + 1)


def blocks(stream: PeekableStream, scan: FileScan) -> Iterator[bytes]:
    """Yields the file's payload in blocks."""
    raw, limits, codec = (
        cast(BinaryIO, stream),
        scan.settings.limits,
        compression_of(stream.peek(MAGIC_BYTES)),
    )

    def measure(name: str = scan.name) -> int:  # A reference to `scan` would keep the file in memory.
        stream.seek(0)
        return sum(map(len, decompressed(raw, name, limits))) if codec else stream.size()

    scan.measure_payload = measure
    if not codec:
        yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
        return
    scan.report.dialect["compression"] = codec
    size, measured = 0, False
    for block in decompressed(raw, scan.name, limits):
        size += len(block)
        if not measured and size > max(_UNMEASURED_BYTES, stream.tell() * limits.decompression_ratio // 2):
            # Decompressing is far quicker than parsing and loading, so a possible bomb is measured first.
            position, measured = stream.tell(), True
            measure()
            stream.seek(position)
        yield block


@contextmanager
def binary_payload(stream: PeekableStream, scan: FileScan) -> Iterator[PeekableStream | None]:
    """Gives the payload with random access, for formats whose index is at the end. None if it is blank."""
    scan.unit = "row"
    with ExitStack() as stack:
        if compression_of(stream.peek(MAGIC_BYTES)):
            spool = stack.enter_context(tempfile.TemporaryFile())
            spool.writelines(blocks(stream, scan))
            stream = PeekableStream(spool)
        scan.report.blank = _is_blank(stream)
        yield None if scan.report.blank else stream


def _is_blank(stream: PeekableStream) -> bool:
    if stream.peek(8).removeprefix(b"\xef\xbb\xbf").strip():
        return False
    first = stream.read(BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf")
    blank = not first.strip() and not any(map(bytes.strip, iter(lambda: stream.read(BLOCK_BYTES), b"")))
    stream.seek(0)
    return blank
