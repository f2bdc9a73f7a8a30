"""Hashes landed files, and hands out only the bytes that were hashed."""

import hashlib
import io
import os
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, chain, takewhile
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol, TypeVar, cast

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Fingerprint, Start, hash_payload, plain_text
from filedge_dagster.core.folder import REQUESTS_AT_ONCE, FileInfo, Folder, sha256_of
from filedge_dagster.core.members import Member
from filedge_dagster.core.paths import natural_order
from filedge_dagster.envelopes import Payload, Spool, Unwrapper
from filedge_dagster.envelopes.inventory import Inventory
from filedge_dagster.storage.downloads import Downloads
from filedge_dagster.storage.hashing import CHUNK_BYTES as CHUNK_BYTES
from filedge_dagster.storage.hashing import FileChanged as FileChanged
from filedge_dagster.storage.hashing import HashingStream as HashingStream
from filedge_dagster.storage.hashing import chunks
from filedge_dagster.storage.local import signature_of
from filedge_dagster.storage.starts import find_starts

if TYPE_CHECKING:
    from filedge_dagster.storage.remote import RemoteFolder

T = TypeVar("T")
R = TypeVar("R")

KEPT_BYTES = 96 << 20
"""How much is kept in memory between hashing and loading, which saves reading it twice."""
KEPT_FILE_BYTES = 4 << 20


class Hashed(NamedTuple):
    """What identifies a landed file or folder."""

    content_hash: str
    fingerprint: Fingerprint | None
    """None if it cannot be unwrapped. Reading it then says why."""
    members: list[Member] | None = None
    """None unless it is an archive or a folder."""
    problem: BadInput | None = None
    """Why it cannot be unwrapped."""
    checksum_files: Sequence[str] = ()
    """The names of the checksum files inside an archive."""


class Delivered(Protocol):
    """A file or folder that has been hashed, such as a `Sighting`. A folder's path ends in `/`."""

    path: str
    content_hash: str
    members: Sequence[Member] | None


class Contents:
    """The bytes in a folder. Safe to use from several threads.

    Whatever unwraps a file raises `ConfigError` if a PGP key that it needs is missing or unusable.
    """

    def __init__(self, folder: Folder, settings: ReadSettings) -> None:
        self.folder = folder
        self.folder_of: Callable[[str, str], Folder] = lambda path, content_hash: folder
        """Returns the folder that holds a hashed file now, given its path and hash."""
        self.unwrapper = Unwrapper(settings, settings.limits)
        self.is_encrypted = settings.pgp is not None
        self._kept: dict[str, bytes] = {}
        self._room = KEPT_BYTES
        self._lock = threading.Lock()
        self._downloads = Downloads()

    def hash(self, path: str, size: int, signature: str = "") -> Hashed:
        """Identifies a file. Raises `FileChanged` unless it still is as it was listed."""
        inventory = Inventory(path, self.unwrapper.glob)
        content_hash = self._hash_into(inventory, path, size, signature)
        return Hashed(content_hash, *inventory.identify(), inventory.problem, inventory.checksum_files)

    def hash_folder(self, folder_path: str, files: Mapping[str, FileInfo]) -> Hashed:
        """Identifies the files below `folder_path`, which ends in `/`, as one delivery.

        Its hash is that of their `sha256sum` listing. A folder with a `problem` cannot be read later.
        """
        inventory, listing = Inventory(folder_path, self.unwrapper.glob), hashlib.sha256()
        for path in sorted(files, key=natural_order):
            name, info = path.removeprefix(folder_path), files[path]
            content_hash = self._hash_into(inventory, path, info.size, info.signature, name)
            listing.update(os.fsencode(f"{content_hash}  {name}\n"))
        return Hashed(listing.hexdigest(), *inventory.identify(), inventory.problem)

    def _hash_into(
        self, inventory: Inventory, path: str, size: int, signature: str, member: str | None = None
    ) -> str:
        """Adds a file's payloads to `inventory`, and returns its SHA-256."""
        with _open(self.folder, path) as stream:
            content = stream.read(size + 1 if size <= KEPT_FILE_BYTES else CHUNK_BYTES)
            is_whole = len(content) == size <= KEPT_FILE_BYTES
            if member is None and self.unwrapper.is_bare(content):
                rest = () if is_whole else chunks(stream)
                content_hash, read, fingerprint = hash_payload(chain([content], rest))
                inventory.add(None, content_hash, fingerprint)
            else:
                source = io.BytesIO(content) if is_whole else stream
                source.seek(0)
                content_hash, read = sha256_of(source), source.seek(0, io.SEEK_END)
                self.unwrapper.survey(source, inventory, member, content_hash)
            # A write in place keeps the size, and leaves us with part of each version.
            torn = (
                signature and not self.folder.remote and signature_of(os.fstat(stream.fileno())) != signature
            )
            if read != size or torn:
                self.unwrapper.forget(content_hash)
                raise FileChanged(self.folder.locate(path))
            if not (is_whole and member is None and self._keep(content_hash, content)) and self.folder.remote:
                self._downloads.keep(content_hash if member is None else _part_key(path), stream, size)
        return content_hash

    def _keep(self, content_hash: str, content: bytes) -> bool:
        """Keeps a file in memory, and returns whether there was room."""
        with self._lock:
            if content_hash not in self._kept and len(content) <= self._room:
                self._kept[content_hash] = content
                self._room -= len(content)
            return content_hash in self._kept

    def read(self, path: str, content_hash: str, size: int) -> bytes | BinaryIO:
        """Returns a whole file without members, as a `Reader` takes it. Raises `FileChanged`.

        If a reader cannot take its wrappings off, it is a stream that does so, and may raise `BadInput`.
        """
        if (content := self._kept.pop(content_hash, None)) is None:
            if (folder := self.folder_of(path, content_hash)).remote:
                cast("RemoteFolder", folder).expect(path, size)
            with self._reopen(path, content_hash, folder) as stream:
                content = stream.read(size + 1)
            if hashlib.sha256(content).hexdigest() != content_hash:
                raise FileChanged(self.folder.locate(path))
        if self.unwrapper.is_bare(content) or self.unwrapper.is_readable(io.BytesIO(content), path):
            return content
        return self.unwrapper.deferred(io.BytesIO(content), path, content_hash)

    def stream(self, path: str, content_hash: str) -> HashingStream:
        """Opens a large file without members. A `Reader` takes its `file`, which may raise `BadInput`."""
        landed = self.landed(path, content_hash)
        if not self.unwrapper.is_readable(landed.file, path):
            landed.unwrapped = self.unwrapper.deferred(landed.file, path, content_hash)
        return landed

    def landed(self, path: str, content_hash: str) -> HashingStream:
        """Opens a file as it landed. It closes once nothing refers to it."""
        stream = self._downloads.open(content_hash) or _open(self.folder_of(path, content_hash), path)
        return HashingStream(stream, content_hash, self.folder.locate(path))

    def copy(self, path: str, content_hash: str) -> BinaryIO:
        """Returns a private copy of a file, decrypted if the pipeline has `pgp`. Raises `BadInput`."""
        spool = Spool(encrypted=False)
        with self.landed(path, content_hash) as landed:
            for chunk in chunks(landed.file):
                spool.write(chunk)
            landed.confirm()
        return io.BufferedReader(cast(io.RawIOBase, self.unwrapper.decrypted(spool.reader(), path)))

    @contextmanager
    def open_members(
        self, delivered: Delivered, wanted: Collection[str]
    ) -> Iterator[Iterator[tuple[Member, BinaryIO]]]:
        """Gives the wanted members of an archive or folder in order, each with a seekable, clear stream.

        Read each before taking the next. Taking the next, or leaving the block, raises `FileChanged` unless
        the member held the bytes that were hashed.
        """
        names, where = set(wanted), self.folder.locate(delivered.path)
        left = {member.name: member for member in delivered.members or () if member.name in names}
        unconfirmed: list[HashingStream] = []

        def confirm() -> None:
            while unconfirmed:
                with _as_changed(where):
                    unconfirmed.pop().confirm()

        def members(payloads: Iterator[Payload]) -> Iterator[tuple[Member, BinaryIO]]:
            while left:
                with _as_changed(where):
                    payload = next(payloads, None)
                if payload is None:
                    raise FileChanged(where)
                if member := left.pop(payload.member or "", None):
                    unconfirmed.append(HashingStream(payload.stream, member.content_hash, where))
                    yield member, unconfirmed[-1].file
                    confirm()

        with closing(self._payloads(delivered, list(left))) as payloads:
            try:
                yield members(payloads)
            except BadInput:
                confirm()  # If the file has changed, that is the cause to report.
                raise
            confirm()

    def _payloads(self, delivered: Delivered, names: list[str]) -> Generator[Payload, None, None]:
        path, content_hash = delivered.path, delivered.content_hash
        if not path.endswith("/"):
            with self._reopen(path, content_hash) as stream:
                yield from self.unwrapper.named(stream, path, names, content_hash=content_hash)
            return
        folder, done = self.folder_of(path, content_hash), set[str]()
        for name in names:
            # The file is the shortest start of the name that opens. The rest is a name inside that archive.
            starts = list(accumulate(takewhile("..".__ne__, name.split("/")), "{}/{}".format))
            for start in starts if done.isdisjoint(starts) else ():
                part = path.removeprefix("./") + start
                try:
                    stream = self._downloads.open(_part_key(part)) or folder.open(part)
                except FileNotFoundError:
                    continue
                with stream:
                    inside = [name] if start == name else [n for n in names if n.startswith(f"{start}/")]
                    yield from self.unwrapper.named(stream, path, inside, member=start)
                done.add(start)
                break

    def payload(self, path: str, content_hash: str, *, raw: bool = False) -> Generator[bytes, None, None]:
        """Yields the blocks of a file's first payload, or with `raw` of the file itself."""
        with self._reopen(path, content_hash) as stream:
            if raw:
                yield from chunks(stream)
            else:
                first, rest = plain_text(
                    chunks(next(self.unwrapper.payloads(stream, path, content_hash)).stream)
                )
                yield from filter(None, chain([first], rest))

    def stored_members(self, path: str, content_hash: str, names: set[str]) -> Iterator[tuple[str, BinaryIO]]:
        """Yields some members of an archive by name, as it stores them. Read each before taking the next."""
        with self._reopen(path, content_hash) as stream:
            for payload in self.unwrapper.stored(stream, path, names, content_hash):
                yield payload.member or "", payload.stream

    def clear_digests(self, path: str, content_hash: str, algorithm: str) -> dict[str, str]:
        """Returns a digest of each unwrapped member by its name, which is `""` outside an archive."""
        with self._reopen(path, content_hash) as stream:
            return {
                payload.member or "": hashlib.file_digest(
                    cast(io.RawIOBase, payload.stream), algorithm
                ).hexdigest()
                for payload in self.unwrapper.payloads(stream, path, content_hash)
            }

    def starts(
        self, path: str, content_hash: str, sizes: Mapping[str, int | None], *, raw: bool = False
    ) -> dict[str, Start]:
        """Which of some payloads, given by hash and size, a file starts with. Reads no more than it needs."""
        with closing(self.payload(path, content_hash, raw=raw)) as blocks:
            return find_starts(blocks, sizes)

    def each(self, work: Callable[[T], R], items: Sequence[T], total_bytes: int = 0) -> Iterator[R]:
        """`map`, on threads where that pays: for requests to a store, and for hashing large files."""
        if len(items) < 2 or not (self.folder.remote or total_bytes > CHUNK_BYTES * len(items)):
            yield from map(work, items)
            return
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE if self.folder.remote else 4)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)

    def _reopen(self, path: str, content_hash: str, folder: Folder | None = None) -> BinaryIO:
        if (kept := self._kept.get(content_hash)) is not None:
            return io.BytesIO(kept)
        return self._downloads.open(content_hash) or _open(folder or self.folder_of(path, content_hash), path)


def _part_key(path: str) -> str:
    """Names the copy of a folder's part. The hashes of its members are checked when they are read."""
    return f"part {path}"


def _open(folder: Folder, path: str) -> BinaryIO:
    try:
        return folder.open(path)
    except FileNotFoundError as error:
        raise FileChanged(folder.locate(path), "vanished") from error


@contextmanager
def _as_changed(where: str) -> Iterator[None]:
    """Reports damage as a change, in a file that could be unwrapped when it was hashed."""
    try:
        yield
    except BadInput as error:
        if error.code == "corrupt_file":
            raise FileChanged(where) from None
        raise
