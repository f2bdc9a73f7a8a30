"""What the readers of zip and tar share."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from filedge_dagster.core.errors import BadInput

_LARGEST_FILE = 1 << 43


class ArchiveEntry(NamedTuple):
    """One entry of an archive."""

    name: str
    is_file: bool
    """False for a folder, a symbolic link or a device."""
    size: int
    is_packed: bool
    """Whether it may be larger than the room that it takes in the archive."""
    blocks: Callable[[str], Iterator[bytes]]
    """Yields its bytes, given its place for messages."""


class ArchiveStream:
    """Wraps an archive for the standard library, and tells a storage error from damaged content."""

    def __init__(self, stream: BinaryIO, kind: str) -> None:
        self._stream = stream
        self._kind = kind
        self._failure: OSError | None = None
        self._read_header: Callable[[Callable[[int], bytes], int], bytes] | None = None

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            with self._storage():
                offset += self._stream.seek(0, whence)
        if not 0 <= offset < _LARGEST_FILE:
            raise OSError("an offset lies outside the file")
        with self._storage():
            return self._stream.seek(offset)

    def read(self, size: int = -1) -> bytes:
        with self._storage():
            return (
                self._read_header(self._stream.read, size) if self._read_header else self._stream.read(size)
            )

    @contextmanager
    def reading_headers(self, read: Callable[[Callable[[int], bytes], int], bytes]) -> Iterator[None]:
        """Sends reads through `read`, which bounds them, as the library trusts the sizes in headers."""
        self._read_header = read
        try:
            yield
        finally:
            self._read_header = None

    @contextmanager
    def decoding(self, place: str, *errors: type[Exception]) -> Iterator[None]:
        """Turns a library's `errors` into `corrupt_file`, unless the storage failed."""
        expected: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, OverflowError, *errors)
        try:
            yield
        except expected:
            if self._failure:
                raise self._failure from None
            cause = f"the {self._kind} archive is cut off or damaged. Ask for the file again"
            raise BadInput("corrupt_file", f"{place}: {cause}") from None

    @contextmanager
    def _storage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = error
            raise
