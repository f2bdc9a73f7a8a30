"""The interface of a landing folder, local or remote. `storage.open_folder` returns one."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple

from filedge_dagster.core.errors import BadInput, Unavailable

REQUESTS_AT_ONCE = 16
"""How many requests to an object store may be under way together."""


class FileInfo(NamedTuple):
    """A listed file. `signature` changes whenever its bytes may have; times are Unix seconds."""

    size: int
    modified: float
    arrived: float
    signature: str


class Listing(NamedTuple):
    """Regular files by relative POSIX path, with the sub-folders not entered and the links not followed."""

    files: Mapping[str, FileInfo]
    unscanned: list[str]
    unsafe_links: list[str]


class MissingFolder(Unavailable):
    """A remote bucket or directory does not exist."""


class Folder(ABC):
    """A directory or an object-store prefix, read only. Paths are relative to it and never leave it."""

    location: str
    """The absolute path or URL, without credentials."""

    remote: bool
    """Whether each read is a request. The files' times then come from another clock than ours."""

    settle_at_least: float | None = 0
    """The fewest seconds for which a file must look the same to be read. None if files appear whole."""

    @abstractmethod
    def list(self, depth: int | None = None) -> Listing:
        """One fresh listing, `depth` levels deep (1 is the top level; None is all).

        Raises `Unavailable` if the folder is missing or unreadable.
        """

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A seekable stream. Raises `OSError`, or `BadInput` (`unsafe_path`) for a path leading outside."""

    def read(self, path: str, limit: int) -> bytes:
        """A whole file. Raises as `open` does, and `BadInput` (`limit_exceeded`) past `limit` bytes."""
        with self.open(path) as stream:
            content = stream.read(min(limit + 1, 1 << 16))
            if len(content) == 1 << 16:
                content += stream.read(limit + 1 - len(content))
        if len(content) > limit:
            raise self._too_large(path, limit)
        return content

    def locate(self, path: str) -> str:
        """The full path or URL of a file, for messages."""
        return f"{self.location.rstrip('/')}/{path}"

    def _unsafe(self, path: str) -> BadInput:
        return BadInput("unsafe_path", f"{path}: leads outside {self.location}")

    def _too_large(self, path: str, limit: int) -> BadInput:
        return BadInput("limit_exceeded", f"{self.locate(path)}: larger than the limit of {limit:,} bytes")


class WritableFolder(Folder):
    """A folder that files can be moved to and from. Each change happens whole or not at all."""

    @abstractmethod
    def create(self, path: str, chunks: Callable[[], Iterable[bytes]], origin: str) -> None:
        """Writes a new file durably, or raises `FileExistsError`. Nothing appears if `chunks` raises.

        `origin` is the full path or URL of the file that is copied. From disk to disk, the copy gets its
        permissions and modification time.
        """

    def discard_draft(self, path: str, origin: str) -> None:
        """Deletes what a `create` that was killed has left beside its finished file."""

    @abstractmethod
    def remove(self, path: str, signature: str) -> None:
        """Deletes a file if it still has this signature."""

    def remove_empty_folders(self, path: str, top: str) -> None:
        """Deletes the empty folders above a deleted file, up to and with `top`. Object stores have none."""


def draft_of(path: str, purpose: str) -> str:
    """Returns a hidden path beside `path`, the same for the same purpose, so that a retry finds it."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{hashlib.sha256(os.fsencode(f'{name} {purpose}')).hexdigest()[:16]}.tmp"


def stays_inside(path: str) -> bool:
    """Whether a path from a manifest is relative and has no `..` in it."""
    parts = path.replace("\\", "/").split("/")
    absolute = parts[0] == "" or parts[0].endswith(":")
    return not absolute and ".." not in parts and "\0" not in path


def is_private(prefix: str) -> bool:
    """Whether a folder is hidden or `lost+found`. It holds no deliveries, so it need not be readable."""
    return any(part.startswith((".", "_")) or part == "lost+found" for part in prefix.split("/"))


def sha256_of(stream: Any) -> str:
    """Returns the SHA-256 of a file that has just been opened, in hex."""
    return hashlib.file_digest(stream, "sha256").hexdigest()
