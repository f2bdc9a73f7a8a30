"""The layout of an archive, and the copying of landed files into it. Nothing there is ever overwritten."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import FileInfo, Folder, Listing, MissingFolder, WritableFolder, sha256_of
from filedge_dagster.storage.hashing import FileChanged
from filedge_dagster.storage.local import signature_of

VERSIONS = "_versions"
"""The folder for files whose paths are taken. Each set of them keeps its paths below a folder of its own."""
_PREFIX = re.compile(rf"{VERSIONS}/[0-9a-f]{{16}}/")
_CHUNK_BYTES = 1 << 20


class Archive:
    """Takes copies of the files in one listing of the landing folder. Safe to use from several threads."""

    def __init__(self, folder: WritableFolder, landing: Folder, listed: Mapping[str, FileInfo]) -> None:
        self.location = folder.location
        self._folder = folder
        self._landing = landing
        self._listed = listed

    def add(
        self, paths: Sequence[str], content_hash: str = "", *, is_taken: bool = False, is_folder: bool = False
    ) -> str:
        """Copies files that belong together, and returns the prefix of their paths in the archive.

        The prefix is empty, unless one of the paths holds other bytes or `is_taken` says so. A second call
        finds the copies, and makes no others. Unless `is_folder`, the first file must have `content_hash`.
        Raises `FileChanged` if a file is no longer as it was listed.
        """
        hashes = {paths[0]: content_hash} if content_hash and not is_folder else {}
        signatures = ascii([(path, self._listed[path].signature) for path in paths])
        versions = filter(None, [content_hash, hashlib.sha256(signatures.encode()).hexdigest()])
        prefixes = [*[""] * (not is_taken), *(f"{VERSIONS}/{version[:16]}/" for version in versions)]
        for prefix in prefixes:
            with suppress(FileExistsError, NotADirectoryError):
                for path in [path for path in paths if not self._has(prefix, path, hashes.get(path))]:
                    chunks = partial(self._read, path, hashes.get(path))
                    self._folder.create(prefix + path, chunks, self._landing.locate(path))
                return prefix
        taken = self._folder.locate(prefixes[-1])
        raise BadInput("archive_failed", f"{taken} holds other bytes under its name. Move those away")

    def _has(self, prefix: str, path: str, content_hash: str | None) -> bool:
        """Whether the archive has a copy of a file. Raises `FileExistsError` if it has other bytes there."""
        try:
            with self._folder.open(prefix + path) as stream:
                archived = sha256_of(stream)
        except FileNotFoundError:
            return False
        if archived != (content_hash or self._hash(path)):
            raise FileExistsError(prefix + path)
        self._folder.discard_draft(prefix + path, self._landing.locate(path))
        return True

    def _hash(self, path: str) -> str:
        digest = hashlib.sha256()
        for chunk in self._read(path, None):
            digest.update(chunk)
        return digest.hexdigest()

    def _read(self, path: str, content_hash: str | None) -> Iterator[bytes]:
        """Yields a landed file's bytes. At their end, raises `FileChanged` if the file has changed."""
        digest, size, listed = hashlib.sha256(), 0, self._listed[path]
        try:
            stream = self._landing.open(path)
        except FileNotFoundError as error:
            raise FileChanged(self._landing.locate(path), "vanished") from error
        with stream:
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
                size += len(chunk)
                yield chunk
            is_torn = not self._landing.remote and signature_of(os.fstat(stream.fileno())) != listed.signature
        if is_torn or size != listed.size or content_hash not in (None, digest.hexdigest()):
            raise FileChanged(self._landing.locate(path))


def list_by_prefix(folder: Folder) -> dict[str, Listing]:
    """Lists an archive. For each start of its paths, returns the files there by the paths they landed at."""
    groups: dict[str, dict[str, FileInfo]] = defaultdict(dict)
    try:
        files = folder.list().files if folder.remote or os.path.isdir(folder.location) else {}
    except MissingFolder:
        return {}
    for path, info in files.items():
        prefix = found[0] if (found := _PREFIX.match(path)) else ""
        groups[prefix][path.removeprefix(prefix)] = info
    return {prefix: Listing(files, [], []) for prefix, files in groups.items()}
