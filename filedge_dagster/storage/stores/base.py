"""The interface of a remote store's client, and what the clients share."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from filedge_dagster.core.folder import FileInfo, Listing, stays_inside

RANGE_BYTES = 32 << 20
"""The most that one request fetches."""
WHOLE_SECOND = 1.1
"""How long a file must look the same where times are whole seconds, for a write to change its time."""


class UnusableOptions(Exception):
    """A client cannot start with these `storage_options`. The text may hold their values."""


class Store(ABC):
    """One folder in a remote store. Paths are relative to it. Safe to use from several threads."""

    settle_at_least: float | None = None
    """See `Folder.settle_at_least`."""

    @abstractmethod
    def __init__(self, url: str, options: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def list(self, depth: int | None) -> Listing:
        """Returns a fresh listing. Raises `FileNotFoundError` without the bucket or directory."""

    def check_access(self) -> None:
        """Raises unless the credentials may list the folder."""
        self.list(1)

    @abstractmethod
    def download(self, path: str, target: BinaryIO, listed: FileInfo | None) -> None:
        """Writes the bytes of one version of a file as they are stored, whatever its `Content-Encoding`."""

    @abstractmethod
    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        """See `WritableFolder.create`."""

    def discard_draft(self, path: str, origin: str) -> None:  # noqa: B027
        """See `WritableFolder.discard_draft`. A store whose writes appear whole has no drafts."""

    @abstractmethod
    def remove(self, path: str, signature: str) -> None:
        """Deletes a file if it still has this signature."""

    def remove_empty_folders(self, path: str, top: str) -> None:  # noqa: B027
        """See `WritableFolder.remove_empty_folders`."""

    def translate(self, error: Exception) -> Exception:
        """Returns a client's error as a built-in one where trying again cannot help.

        `PermissionError` stands for every refusal, whether of one file or of the credentials.
        """
        return error

    @abstractmethod
    def forget_client(self) -> None:
        """Makes the next folder start with a new client, which reads its credentials again."""


def object_listing(objects: Mapping[str, FileInfo], folders: Iterable[str], depth: int | None) -> Listing:
    """Returns the listing of some objects and prefixes, without the empty objects that stand for folders."""
    unscanned = {folder.rstrip("/") for folder in folders if depth == 1 and stays_inside(folder)}
    parents = {path.rpartition("/")[0] for path in objects}
    parents = {parent[:n] for parent in parents for n, letter in enumerate(f"{parent}/") if letter == "/"}
    files = {}
    for path, info in objects.items():
        if not stays_inside(path):
            continue
        if depth is not None and path.count("/") >= depth:
            unscanned.add("/".join(path.split("/")[:depth]))
        elif not path.endswith("/") and (
            info.size or not (path in parents or path in unscanned or path.endswith("_$folder$"))
        ):
            files[path] = info
    return Listing(files, sorted(unscanned), [])


def describe(size: int, version: object, modified: float) -> FileInfo:
    return FileInfo(size, modified, modified, f"{size}:{version}:{modified}")


def name_taken(path: str) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "the name is taken", path)


def write_whole(file: Any, chunks: Iterable[bytes]) -> None:
    """Fills an fsspec file and closes it. If `chunks` raises, the upload is given up."""
    try:
        for chunk in chunks:
            file.write(chunk)
    except BaseException:
        file.closed = True
        file.discard()
        raise
    file.close()
