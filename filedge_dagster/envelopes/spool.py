"""Gives random access to bytes that are produced in order, without leaving clear text on disk."""

import io
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from filedge_dagster.core.errors import import_extra

IN_MEMORY_BYTES = 4 << 20
_AES_BLOCK = 16


class Spool:
    """Bytes that are appended, and read back at any offset.

    Past `IN_MEMORY_BYTES` they go to a temporary file without a name, which closes once nothing refers to
    the spool. With `encrypted`, that file is encrypted under a key that exists only in this object.
    """

    def __init__(self, *, encrypted: bool, starts_in_memory: bool = True) -> None:
        self.size = 0
        self._starts_in_memory = starts_in_memory
        self._key = os.urandom(32) if encrypted else None
        self._memory = bytearray()
        self._file: BinaryIO | None = None

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self._file is None:
            self._memory += data
            if self._starts_in_memory and self.size <= IN_MEMORY_BYTES:
                return
            import tempfile

            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            data, self._memory = bytes(self._memory), bytearray()
        self._file.write(self._crypt(data, self.size - len(data)))
        self._file.flush()

    def read_at(self, offset: int, size: int) -> bytes:
        if self._file is None:
            return bytes(memoryview(self._memory)[offset : offset + size])
        return self._crypt(
            os.pread(self._file.fileno(), max(0, min(size, self.size - offset)), offset), offset
        )

    def reader(self, start: int = 0, size: int | None = None) -> BinaryIO:
        """Returns an independent, seekable stream over `size` bytes from `start`, by default all so far."""
        return cast(BinaryIO, _SpoolReader(self, start, self.size - start if size is None else size))

    def _crypt(self, data: bytes, offset: int) -> bytes:
        """Encrypts or decrypts the bytes at an offset. In counter mode, the two are the same."""
        if self._key is None:
            return data
        ciphers = import_extra("cryptography.hazmat.primitives.ciphers", "pgp")
        counter, skipped = divmod(offset, _AES_BLOCK)
        mode = ciphers.modes.CTR(counter.to_bytes(_AES_BLOCK))
        cipher = ciphers.Cipher(ciphers.algorithms.AES(self._key), mode).encryptor()
        cipher.update(bytes(skipped))
        return cast(bytes, cipher.update(data))


class _PositionedStream(io.RawIOBase):
    """A read-only, seekable stream over `_read_at` and `_size`. A read is short only at the end."""

    _position = 0

    def _read_at(self, offset: int, size: int) -> bytes:
        """Returns up to `size` bytes, and none only at the end."""
        raise NotImplementedError

    def _size(self) -> int:
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self._size() if whence == io.SEEK_END else self._position if whence == io.SEEK_CUR else 0
        if offset < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = offset
        return offset

    def read(self, size: int | None = -1) -> bytes:
        parts, left = [], 1 << 62 if size is None or size < 0 else size
        while left and (part := self._read_at(self._position, left)):
            parts.append(part)
            self._position += len(part)
            left -= len(part)
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


class _SpoolReader(_PositionedStream):
    def __init__(self, spool: Spool, start: int, size: int) -> None:
        self._spool, self._start, self._length = spool, start, size

    def _read_at(self, offset: int, size: int) -> bytes:
        return self._spool.read_at(self._start + offset, max(0, min(size, self._length - offset)))

    def _size(self) -> int:
        return self._length


def seekable(produce: Callable[[], Iterator[bytes]], *, encrypted: bool) -> BinaryIO:
    """Returns a seekable stream over the blocks that `produce` yields, which it may call more than once.

    Reading in order, or again from the start, stores nothing. Any other access fills a `Spool`.
    """
    return cast(BinaryIO, _ReplayStream(produce, encrypted))


class _ReplayStream(_PositionedStream):
    def __init__(self, produce: Callable[[], Iterator[bytes]], encrypted: bool) -> None:
        self._produce = produce
        self._encrypted = encrypted
        self._spool: Spool | None = None
        self._blocks: Iterator[bytes] | None = None
        self._block = b""
        self._start = 0
        """The offset of `_block`."""

    def _read_at(self, offset: int, size: int) -> bytes:
        if self._spool or 0 < offset < self._start:
            return self._spooled().read_at(offset, size)
        if offset < self._start:
            self._rewind()
        while offset >= self._start + len(self._block):
            if not self._advance():
                return b""
        return self._block[offset - self._start : offset - self._start + size]

    def _size(self) -> int:
        return self._spooled().size

    def _rewind(self) -> None:
        self._blocks, self._block, self._start = None, b"", 0

    def _advance(self) -> bool:
        """Moves to the next block. At the end it returns False, and keeps the last."""
        self._blocks = self._blocks or self._produce()
        try:
            block = next(self._blocks, None)
        except BaseException:
            self._rewind()  # A generator that has raised would look like the end of the file.
            raise
        if block is not None:
            self._block, self._start = block, self._start + len(self._block)
        return block is not None

    def _spooled(self) -> Spool:
        if self._spool is None:
            if self._start:
                self._rewind()
            spool = Spool(encrypted=self._encrypted)
            spool.write(self._block)
            while self._advance():
                spool.write(self._block)
            self._spool = spool
            self._rewind()
        return self._spool
