"""Recognizes gzip and zstd, and decompresses them within the limits."""

import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits

BLOCK_BYTES = 2 << 20
_GZIP = b"\x1f\x8b"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
# No stream of these formats can grow more, so a hint with this ratio works without reading to the end.
_HIGHEST_RATIO = {"gzip": 1_100, "zstd": 45_000}


def compression_of(head: bytes) -> str | None:
    """Returns `gzip`, `zstd` or None, going by a file's first four bytes."""
    return "gzip" if head.startswith(_GZIP) else "zstd" if head.startswith(_ZSTD) else None


def grows_too_much(packed: int, unpacked: int, limits: Limits) -> bool:
    """Whether `packed` bytes that decompress to `unpacked` are past the limits."""
    return unpacked > max(limits.decompression_free_bytes, packed * limits.decompression_ratio)


def growth_refusal(name: str, limits: Limits, working_ratio: int) -> BadInput:
    """The error for a file that grows too much. `working_ratio` is a limit under which it loads."""
    cause = f"it grows more than {limits.decompression_ratio:,} times when unpacked"
    remedy = f"If you trust it, set limits.decompression_ratio: {working_ratio}"
    return BadInput("limit_exceeded", f"{name}: {cause}. {remedy}")


def decompressed(stream: BinaryIO, name: str, limits: Limits) -> Iterator[bytes]:
    """Yields the decompressed blocks of `stream`, from its position on, through all members or frames.

    A stream that is not compressed gives its own bytes. It need not be seekable, and is not closed. Raises
    `BadInput` (`corrupt_file` or `limit_exceeded`), or whatever the stream itself raises.
    """
    packed = _CountingStream(stream)
    compression = compression_of(packed.head)
    if not compression:
        yield from iter(lambda: packed.read(BLOCK_BYTES), b"")
        return
    size = 0
    try:
        with _decoder(packed, compression) as payload:
            while block := payload.read(BLOCK_BYTES):
                size += len(block)
                if grows_too_much(packed.size, size, limits):
                    raise growth_refusal(name, limits, _HIGHEST_RATIO[compression])
                yield block
    except (OSError, EOFError, zlib.error):
        if packed.failure:
            raise packed.failure from None
        cause = f"cut off, damaged or not {compression}. Ask for the file again"
        raise BadInput("corrupt_file", f"{name}: {cause}") from None


def _decoder(packed: "_CountingStream", compression: str) -> Any:
    if compression == "gzip":
        # Arrow refuses the zeros with which block-based transfers pad a gzip file.
        import gzip

        return gzip.GzipFile(fileobj=packed, mode="rb")
    import pyarrow as pa

    return pa.input_stream(packed, compression=compression)


class _CountingStream(io.RawIOBase):
    """Counts the bytes read from a stream, and keeps its error apart from the decoder's."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: BaseException | None = None
        self.head = b""
        while len(self.head) < 4 and (part := stream.read(4 - len(self.head))):
            self.head += part
        self.size = len(self.head)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data, self.head = self.head[:size], self.head[size:]
        try:
            more = self._stream.read(size - len(data))
        except BaseException as error:
            self.failure = error
            raise
        self.size += len(more)
        return data + more
