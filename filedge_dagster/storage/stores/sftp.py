"""An SFTP server. sshfs connects, and asyncssh's client makes the requests, so no shell is needed."""

import errno
import os
import posixpath
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote, urlsplit

from fsspec.asyn import get_loop, sync
from fsspec.utils import tokenize

from filedge_dagster.core.errors import BadInput, import_extra
from filedge_dagster.core.folder import FileInfo, Listing, draft_of, is_private, stays_inside
from filedge_dagster.storage.hashing import FileChanged
from filedge_dagster.storage.stores.base import WHOLE_SECOND, Store, UnusableOptions, describe, name_taken

_READ_BYTES = 4 << 20
_PATIENCE = {"connect_timeout": 10, "keepalive_interval": 10}
_ANSWER_SECONDS = 300


class _Session(NamedTuple):
    files: Any
    """sshfs's file system. The connection closes once nothing refers to it."""
    client: Any


_sessions: dict[str, _Session] = {}
"""One connection for each login, which all folders and ticks share, as servers allow few."""
_lock = threading.Lock()


class SftpStore(Store):
    """Symbolic links are followed only to files inside the folder."""

    settle_at_least = WHOLE_SECOND

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._sshfs = import_extra("sshfs", "sftp")
        self._ssh = import_extra("asyncssh", "sftp")
        scheme, _, rest = url.partition("://")
        place, _, path = rest.partition("/")
        parts = urlsplit(f"{scheme}://{place}")
        login = {"username": parts.username, "password": parts.password}
        self._options: dict[str, Any] = {**_PATIENCE, "host": parts.hostname}
        self._options |= {key: unquote(value) for key, value in login.items() if value}
        self._options |= {"port": parts.port} if parts.port else {}
        # With None, which is sshfs's default, any host key would do. With (), ~/.ssh/known_hosts is read.
        self._options |= {**options, "known_hosts": options.get("known_hosts") or ()}
        self._options.pop("use_listings_cache", None)
        self._login = tokenize(os.getpid(), self._options)
        self._root = f".{path[1:]}" if f"{path}/".startswith("~/") else f"/{path}"
        self._real_root: str | None = None

    def list(self, depth: int | None) -> Listing:
        files: dict[str, FileInfo] = {}
        listing, folders = Listing(files, [], []), [("", 1)]
        while folders:
            prefix, level = folders.pop()
            for entry in self._entries(prefix):
                path, found = prefix + entry.filename, entry.attrs
                if entry.filename == "." or "/" in entry.filename or not stays_inside(path):
                    continue
                if stat.S_ISDIR(found.permissions):
                    if depth is None or level < depth:
                        folders.append((f"{path}/", level + 1))
                    else:
                        listing.unscanned.append(path)
                elif stat.S_ISLNK(found.permissions):
                    found = self._follow(path, listing)
                if found and stat.S_ISREG(found.permissions):
                    files[path] = _describe(found)
        return listing

    def download(self, path: str, target: BinaryIO, listed: FileInfo | None) -> None:
        real = self._resolve(path)
        if not stat.S_ISREG((found := self._ask("stat", real)).permissions):
            raise FileNotFoundError(errno.ENOENT, "not a regular file")
        with self._open(real, "rb") as file:
            for start in range(0, found.size, _READ_BYTES):
                target.write(self._wait(file.read, min(_READ_BYTES, found.size - start), start))
        # A write in place keeps the size, and leaves us with part of each version.
        seen = {_describe(found).signature, _describe(self._ask("stat", real)).signature}
        if len(seen.union([listed.signature] if listed and listed.signature else [])) > 1:
            raise FileChanged(path)

    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        full, draft = self._full(path), self._full(draft_of(path, origin))
        self._ask("makedirs", posixpath.dirname(full), exist_ok=True)
        try:
            with self._open(draft, "wb") as file:
                for chunk in chunks:
                    self._wait(file.write, chunk)
                with suppress(self._ssh.SFTPOpUnsupported):
                    self._wait(file.fsync)
            if self._ask("lexists", full):  # The protocol forbids renaming over a file, but some servers do.
                raise name_taken(path)
            self._ask("rename", draft, full)
        finally:
            self.discard_draft(path, origin)

    def discard_draft(self, path: str, origin: str) -> None:
        with suppress(self._ssh.SFTPNoSuchFile):
            self._ask("remove", self._full(draft_of(path, origin)))

    def remove(self, path: str, signature: str) -> None:
        if _describe(self._ask("stat", self._resolve(path))).signature == signature:
            self._ask("remove", self._full(path))

    def remove_empty_folders(self, path: str, top: str) -> None:
        with suppress(self._ssh.SFTPError):
            for folder in PurePosixPath(path).parents[:-1]:
                if folder.is_relative_to(top):
                    self._ask("rmdir", self._full(str(folder)))

    def translate(self, error: Exception) -> Exception:
        ssh = self._ssh
        if isinstance(error, ssh.SFTPNoSuchFile | ssh.SFTPNoSuchPath | ssh.SFTPNotADirectory):
            return FileNotFoundError(errno.ENOENT, error.reason)
        if isinstance(error, ssh.HostKeyNotVerifiable):
            remedy = "Check it with the server's owner, and add it to ~/.ssh/known_hosts"
            return PermissionError(
                f"the server's host key is unknown or has changed. {remedy}, "
                "or to the file that storage_options.known_hosts names"
            )
        is_refusal = isinstance(error, ssh.SFTPPermissionDenied | ssh.SFTPFailure)
        return PermissionError(str(error)) if is_refusal else error

    def forget_client(self) -> None:
        _sessions.pop(self._login, None)

    def _entries(self, prefix: str) -> Any:
        try:
            return self._ask("readdir", self._full(prefix))
        except self._ssh.SFTPError as error:
            cause = self.translate(error)
            is_gone, is_refused = isinstance(cause, FileNotFoundError), isinstance(cause, PermissionError)
            if prefix and (is_gone or (is_refused and is_private(prefix))):
                return []
            raise (PermissionError(f"{prefix}: {cause}") if prefix and is_refused else error) from None

    def _follow(self, path: str, listing: Listing) -> Any:
        """Returns the attributes of a link's target. Notes a link that leads outside, or cannot be read."""
        try:
            return self._ask("stat", self._resolve(path))
        except self._ssh.SFTPNoSuchFile:
            return None
        except (BadInput, self._ssh.SFTPPermissionDenied, self._ssh.SFTPFailure):
            listing.unsafe_links.append(path)
            return None

    def _resolve(self, path: str) -> str:
        """Returns a path on the server without links. Raises `BadInput` if it lies outside the folder."""
        self._real_root = self._real_root or self._ask("realpath", self._root).rstrip("/") + "/"
        real: str = self._ask("realpath", self._full(path))
        # Some servers resolve `..` but no links.
        if not f"{real}/".startswith(self._real_root) or self._ask("islink", real):
            raise BadInput("unsafe_path", f"{path}: a link leads outside the landing folder")
        return real

    def _full(self, path: str) -> str:
        return posixpath.join(self._root, path)

    @contextmanager
    def _open(self, full: str, mode: str) -> Iterator[Any]:
        file = self._ask("open", full, mode)
        try:
            yield file
        finally:
            self._wait(file.close)

    def _ask(self, request: str, *arguments: object, **keywords: object) -> Any:
        return self._wait(getattr(self._session().client, request), *arguments, **keywords)

    def _wait(self, request: Any, *arguments: object, **keywords: object) -> Any:
        async def answer() -> Any:
            return await request(*arguments, **keywords)

        return sync(get_loop(), answer, timeout=_ANSWER_SECONDS)

    def _session(self) -> _Session:
        with _lock:
            session = _sessions.get(self._login)
            if not session or session.files.client.is_closed():
                session = _sessions[self._login] = self._connect()
            return session

    def _connect(self) -> _Session:
        try:
            files = self._sshfs.SSHFileSystem(**{**self._options, "skip_instance_cache": True})
        except (FileNotFoundError, TypeError, ValueError) as error:
            raise UnusableOptions(str(error)) from None
        return _Session(files, self._wait(files.client.start_sftp_client, path_errors="surrogateescape"))


def _describe(found: Any) -> FileInfo:
    return describe(found.size, "", float(found.mtime or 0))
