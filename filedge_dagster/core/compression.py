"""Recognizes gzip, bzip2, xz and zstd, and decompresses them within the limits."""

import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits

BLOCK_BYTES = 2 << 20
MAGIC_BYTES = 10
HIGHEST_RATIO = {"gzip": 1_100, "bzip2": 50_000_000, "xz": 8_000, "zstd": 45_000}
"""No stream of these formats can grow more, so a hint with this ratio works without reading to the end."""
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18)"
)
_PACKED_BYTES = 64 << 10
_LZMA_MEMORY = 300 << 20
"""`xz -9` needs 65 MiB to decompress, and the highest preset of 7-Zip 257 MiB."""


def compression_of(head: bytes) -> str | None:
    """Returns `gzip`, `bzip2`, `xz`, `zstd` or None, going by a file's first `MAGIC_BYTES`."""
    return match.lastgroup if (match := _MAGIC.match(head)) else None


def grows_too_much(packed: int, unpacked: int, limits: Limits) -> bool:
    """Whether `packed` bytes that decompress to `unpacked` are past the limits."""
    return unpacked > max(limits.decompression_free_bytes, packed * limits.decompression_ratio)


def growth_refusal(name: str, limits: Limits, working_ratio: int) -> BadInput:
    """The error for a file that grows too much. `working_ratio` is a limit under which it loads."""
    cause = f"it grows more than {limits.decompression_ratio:,} times when unpacked"
    remedy = f"If you trust it, set limits.decompression_ratio: {working_ratio}"
    return BadInput("limit_exceeded", f"{name}: {cause}. {remedy}")


def decompressed(
    stream: BinaryIO, name: str, limits: Limits, block_bytes: int = BLOCK_BYTES
) -> Iterator[bytes]:
    """Yields the decompressed blocks of `stream`, from its position on, through all members or frames.

    A stream that is not compressed gives its own bytes. It need not be seekable, and is not closed. Raises
    `BadInput` (`corrupt_file` or `limit_exceeded`), or whatever the stream itself raises.
    """
    packed = _CountingStream(stream)
    compression = compression_of(packed.head)
    if not compression:
        yield from iter(lambda: packed.read(block_bytes), b"")
        return
    size = 0
    try:
        with _decoder(packed, compression) as payload:
            while block := payload.read(block_bytes):
                size += len(block)
                if grows_too_much(packed.size, size, limits):
                    raise growth_refusal(name, limits, HIGHEST_RATIO[compression])
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        if packed.failure:
            raise packed.failure from None
        cause = f"cut off, damaged or not {compression}. Ask for the file again"
        raise BadInput("corrupt_file", f"{name}: {cause}") from None


def _decoder(packed: "_CountingStream", compression: str) -> Any:
    if compression == "gzip":
        # Arrow refuses the zeros with which block-based transfers pad a gzip file.
        import gzip

        return gzip.GzipFile(fileobj=packed, mode="rb")
    if compression == "bzip2":
        from bz2 import BZ2Decompressor

        return ConcatenatedStreams(packed.read, BZ2Decompressor)
    if compression == "xz":
        return ConcatenatedStreams(packed.read, lzma_decoder)
    import pyarrow as pa

    return pa.input_stream(packed, compression=compression)


def lzma_decoder(container: int = lzma.FORMAT_XZ) -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(container, memlimit=_LZMA_MEMORY)


class ConcatenatedStreams(io.RawIOBase):
    """Decompresses bzip2 or LZMA streams that follow one another, with or without zeros between them.

    `bz2.open` and `lzma.open` take a damaged later stream for the end of the file, and raise nothing.
    """

    def __init__(
        self, read: Callable[[int], bytes], new_decoder: Callable[[], Any], first: bytes = b""
    ) -> None:
        self._read = read
        self._new_decoder = new_decoder
        self._decoder = new_decoder()
        self._packed = first

    def read(self, size: int = -1) -> bytes:
        parts = []
        while size > 0:
            if self._decoder is None:
                self._packed = self._packed.lstrip(b"\0")
                if self._packed:
                    self._decoder = self._new_decoder()
            if not self._packed and (self._decoder is None or self._decoder.needs_input):
                self._packed = self._read(_PACKED_BYTES)
                if not self._packed and self._decoder:
                    raise EOFError
                if not self._packed:
                    break
            if self._decoder:
                parts.append(self._decoder.decompress(self._packed, size))
                size, self._packed = size - len(parts[-1]), self._decoder.unused_data
                self._decoder = None if self._decoder.eof else self._decoder
        return b"".join(parts)


class _CountingStream(io.RawIOBase):
    """Counts the bytes read from a stream, and keeps its error apart from the decoder's."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: BaseException | None = None
        self.head = b""
        while len(self.head) < MAGIC_BYTES and (part := stream.read(MAGIC_BYTES - len(self.head))):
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
