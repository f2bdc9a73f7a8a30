"""A view of a folder that answers from the audit for manifests that have not changed."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from filedge_dagster.audit.copies import Copies, Copy
from filedge_dagster.config.entries import Corpus, Entry
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.ingest.run import Run
from filedge_dagster.manifests.shape import RawManifest

COPY_BYTES = 1 << 20
_MANIFESTS = (".json", ".yaml", ".yml", "_SUCCESS")


class Remembered(Folder):
    """Never keeps data, nor a manifest that is large or holds a credential: those are requested each time."""

    def __init__(self, folder: Folder, listing: Listing, copies: Mapping[str, Copy], entry: Entry) -> None:
        self.location, self.remote = folder.location, folder.remote
        self.fresh: dict[str, Copy] = {}
        self._folder = folder
        self._listing = listing
        self._copies = copies
        self._endings = (*_MANIFESTS, ".csv") if isinstance(entry, Corpus) else _MANIFESTS

    def keep_only(self, paths: Collection[str]) -> None:
        """Drop the copies of files that turned out not to be manifests."""
        self.fresh = {path: copy for path, copy in self.fresh.items() if path in paths}

    def list(self, depth: int | None = None) -> Listing:
        return self._listing

    def open(self, path: str) -> BinaryIO:
        info = self._listing.files.get(path)
        if not (self.remote and info and info.size <= COPY_BYTES and path.endswith(self._endings)):
            return self._folder.open(path)
        copy = self.fresh.get(path) or self._copies.get(path)
        if copy and copy.signature == info.signature:
            return io.BytesIO(copy.text.encode())
        with self._folder.open(path) as stream:
            content = stream.read(COPY_BYTES + 1)
        text = content.decode(errors="replace")
        exact = len(content) == info.size and text.encode() == content and "\0" not in text
        if exact and RawManifest(path, "", text).text == text:
            self.fresh[path] = Copy(info.signature, text)
        return io.BytesIO(content)

    def read(self, path: str, limit: int) -> bytes:
        info = self._listing.files.get(path)
        direct = not self.remote or (info and info.size > limit)
        return self._folder.read(path, limit) if direct else super().read(path, limit)


@contextmanager
def remembering(run: Run, folder: Folder, listing: Listing, entry: Entry) -> Iterator[Remembered]:
    """The folder to read manifests from. What is newly read is kept on leaving."""
    if not folder.remote:
        yield Remembered(folder, listing, {}, entry)
        return
    with run.reading() as books:
        copies = Copies(books.connection, run.name).all()
    view = Remembered(folder, listing, copies, entry)
    yield view
    with run.writing() as books:
        Copies(books.connection, run.name).update(view.fresh, copies.keys() - listing.files.keys())
