"""A landing folder on a mounted file system."""

import errno
import io
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.folder import FileInfo, Listing, WritableFolder, draft_of, is_private, stays_inside

# Without O_NONBLOCK, opening a file that was swapped for a pipe would hang.
_OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK
_SMALL_BYTES = 1 << 20


class LocalFolder(WritableFolder):
    """A local directory. Symbolic links are followed only to files inside it."""

    remote = False

    def __init__(self, path: str) -> None:
        self.location = os.path.realpath(path)

    def list(self, depth: int | None = None) -> Listing:
        files: dict[str, FileInfo] = {}
        listing = Listing(files, [], [])
        folders = [("", 1)]
        while folders:
            prefix, level = folders.pop()
            try:
                with os.scandir(self.locate(prefix)) as entries:
                    for entry in entries:
                        path = prefix + entry.name
                        if entry.is_file(follow_symlinks=False):
                            if info := _describe(entry):
                                files[path] = info
                        elif entry.is_symlink() and not self._holds(entry.path):
                            listing.unsafe_links.append(path)
                        elif entry.is_dir(follow_symlinks=False):
                            if depth is None or level < depth:
                                folders.append((f"{path}/", level + 1))
                            else:
                                listing.unscanned.append(path)
                        elif info := _describe(entry):
                            files[path] = info
            except OSError as error:
                if prefix and (isinstance(error, FileNotFoundError) or is_private(prefix)):
                    continue
                cause = f"cannot list {self.locate(prefix).rstrip('/')}: {error.strerror}"
                raise Unavailable("landing_unavailable", cause) from error
        return listing

    def open(self, path: str) -> BinaryIO:
        # A buffer size saves asking whether the file is a terminal.
        return open(self._descriptor(path)[0], "rb", io.DEFAULT_BUFFER_SIZE)

    def read(self, path: str, limit: int) -> bytes:
        # For a small file, making a buffered stream costs more than reading it.
        descriptor, size = self._descriptor(path)
        try:
            content = os.read(descriptor, size + 1) if size <= min(limit, _SMALL_BYTES) else None
        finally:
            os.close(descriptor)
        return content if content is not None and len(content) == size else super().read(path, limit)

    def create(self, path: str, chunks: Callable[[], Iterable[bytes]], origin: str) -> None:
        target, draft = self.locate(path), self.locate(draft_of(path, origin))
        _make_folder(os.path.dirname(target))
        self.discard_draft(path, origin)
        like = None if "://" in origin else os.stat(origin)
        mode = stat.S_IMODE(like.st_mode) & 0o666 if like else 0o666
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.writelines(chunks())
                file.flush()
                if like:
                    os.utime(draft, ns=(like.st_atime_ns, like.st_mtime_ns))
                os.fsync(file.fileno())
            _rename_unless_taken(draft, target)
        finally:
            self.discard_draft(path, origin)
        _sync(os.path.dirname(target))

    def discard_draft(self, path: str, origin: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.locate(draft_of(path, origin)))

    def remove(self, path: str, signature: str) -> None:
        # The file is set aside before the last look at it, so that one which lands meanwhile is not deleted.
        full, aside = self.locate(path), self.locate(draft_of(path, "leaving"))
        with suppress(FileNotFoundError):
            if not os.path.lexists(aside) and signature_of(os.stat(full)) == signature:
                os.rename(full, aside)
            found, (size, modified, _, inode) = os.stat(aside), map(int, signature.split(":"))
            if (found.st_size, found.st_mtime_ns, found.st_ino) != (size, modified, inode):
                with suppress(FileExistsError):  # The sender has replaced it once more.
                    _rename_unless_taken(aside, full)
            os.unlink(aside)

    def remove_empty_folders(self, path: str, top: str) -> None:
        with suppress(OSError):
            for folder in PurePosixPath(path).parents[:-1]:
                if folder.is_relative_to(top):
                    os.rmdir(self.locate(str(folder)))

    def _descriptor(self, path: str) -> tuple[int, int]:
        """Opens a regular file, and returns its descriptor and size."""
        full = self.locate(path)
        if not stays_inside(path) or ("/" in path and not self._holds(full)):
            raise self._unsafe(path)
        try:
            descriptor = os.open(full, _OPEN_FLAGS | os.O_NOFOLLOW)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            if not self._holds(full):
                raise self._unsafe(path) from error
            descriptor = os.open(full, _OPEN_FLAGS)
        if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(errno.ENOENT, "not a regular file", full)
        return descriptor, found.st_size

    def _holds(self, full: str) -> bool:
        return os.path.realpath(full).startswith(os.path.join(self.location, ""))


def _describe(entry: os.DirEntry[str]) -> FileInfo | None:
    try:
        found = entry.stat()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR):
            return None
        raise
    if not stat.S_ISREG(found.st_mode):
        return None
    return tuple.__new__(FileInfo, (found.st_size, found.st_mtime, found.st_ctime, signature_of(found)))


def signature_of(found: os.stat_result) -> str:
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"


def _rename_unless_taken(source: str, target: str) -> None:
    """Gives a file a new name, or raises `FileExistsError`. It may keep the old one too."""
    try:
        os.link(source, target)
    except OSError as error:  # Some file systems, such as SMB and FUSE mounts, have no hard links.
        if isinstance(error, FileExistsError) or os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "the name is taken", target) from None
        os.rename(source, target)


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_folder(parent := os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        _sync(parent)


def _sync(folder: str) -> None:
    """Makes a folder's new names survive a loss of power, where its file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
