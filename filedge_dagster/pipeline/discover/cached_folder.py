"""A view of a folder that answers from the audit for manifests that have not changed."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from filedge_dagster.audit.state import ManifestCopy
from filedge_dagster.config.entries import Entry
from filedge_dagster.config.observed import Corpus
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.manifests.documents import RawManifest
from filedge_dagster.pipeline.context import RunContext

COPY_BYTES = 1 << 20
_MANIFESTS = (".json", ".yaml", ".yml", "_SUCCESS")


class CachedFolder(Folder):
    """Never keeps data, nor a manifest that is large or holds a credential: those are requested each time."""

    def __init__(
        self, folder: Folder, listing: Listing, copies: Mapping[str, ManifestCopy], entry: Entry
    ) -> None:
        self.location, self.remote = folder.location, folder.remote
        self.settle_at_least = folder.settle_at_least
        self.fresh: dict[str, ManifestCopy] = {}
        self._folder = folder
        self._listing = listing
        self._copies = copies
        self._endings: tuple[str, ...] = (*_MANIFESTS, ".csv") if isinstance(entry, Corpus) else _MANIFESTS
        if isinstance(entry, Rivet) and entry.concealed:  # A cursor may be a value of a concealed column.
            self._endings = ("_SUCCESS",)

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
            self.fresh[path] = ManifestCopy(info.signature, text)
        return io.BytesIO(content)

    def read(self, path: str, limit: int) -> bytes:
        info = self._listing.files.get(path)
        direct = not self.remote or (info and info.size > limit)
        return self._folder.read(path, limit) if direct else super().read(path, limit)


@contextmanager
def cached_folder(context: RunContext, listing: Listing) -> Iterator[CachedFolder]:
    """The folder to read manifests from. What is newly read is kept on leaving."""
    folder, entry = context.folder, context.entry
    if not folder.remote:
        yield CachedFolder(folder, listing, {}, entry)
        return
    with context.reading() as session:
        copies = session.state.all(ManifestCopy)
    view = CachedFolder(folder, listing, copies, entry)
    yield view
    with context.writing() as session:
        session.state.replace(ManifestCopy, view.fresh, copies.keys() - listing.files.keys())
