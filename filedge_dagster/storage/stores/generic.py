"""Any store that fsspec knows, through the methods that all its file systems have."""

import ftplib
import shutil
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, BinaryIO

import fsspec

from filedge_dagster.core.folder import FileInfo, Listing, draft_of
from filedge_dagster.storage.stores import base
from filedge_dagster.storage.stores.base import Store, describe, name_taken, object_listing

_VERSION_KEYS = ("ETag", "etag", "generation", "VersionId", "modify")
_TIME_KEYS = ("LastModified", "last_modified", "updated", "mtime", "created")


class FsspecStore(Store):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._files, root = fsspec.core.url_to_fs(url, **{**options, "use_listings_cache": False})
        self._root = f"{root.rstrip('/')}/"
        self.settle_at_least = None if url.startswith("memory://") else base.WHOLE_SECOND

    def list(self, depth: int | None) -> Listing:
        found = {
            item["name"].removeprefix(self._root): item
            for item in self._find(depth)
            if item["name"].startswith(self._root)
        }
        objects = {path: self._describe(item) for path, item in found.items() if item["type"] == "file"}
        return object_listing(objects, (p for p, item in found.items() if item["type"] == "directory"), depth)

    def download(self, path: str, target: BinaryIO, listed: FileInfo | None) -> None:
        if listed and listed.size < base.RANGE_BYTES:
            # Without a range, s3fs first asks for the size. An empty object has no range.
            target.write(self._files.cat_file(self._root + path, start=0 if listed.size else None))
        else:
            with self._files.open(self._root + path, "rb", cache_type="none") as stream:
                shutil.copyfileobj(stream, target, base.RANGE_BYTES)

    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        key, draft = self._root + path, self._root + draft_of(path, origin)
        self._files.makedirs(key.rpartition("/")[0], exist_ok=True)
        try:
            with self._files.open(draft, "wb") as file:
                for chunk in chunks:
                    file.write(chunk)
            if self._files.exists(key):
                raise name_taken(path)
            self._files.mv(draft, key)
        finally:
            self.discard_draft(path, origin)

    def discard_draft(self, path: str, origin: str) -> None:
        if self._files.exists(draft := self._root + draft_of(path, origin)):
            self._files.rm_file(draft)

    def remove(self, path: str, signature: str) -> None:
        found = self._describe(self._files.info(self._root + path))
        version, _, modified = signature.replace('"', "").rpartition(":")
        # A listing may give fractions of a second that a look at one object does not.
        if (
            found.signature.replace('"', "").startswith(f"{version}:")
            and abs(found.modified - float(modified)) < 1
        ):
            self._files.rm_file(self._root + path)

    def forget_client(self) -> None:
        self._files.clear_instance_cache()

    def _find(self, depth: int | None) -> Any:
        with suppress(FileNotFoundError):
            if depth == 1:
                return self._files.ls(self._root, detail=True)
            if found := self._files.find(self._root, detail=True):
                return found.values()
        self._require_bucket()
        return []

    def _require_bucket(self) -> None:
        """Raises `FileNotFoundError` without the bucket. A prefix itself exists only while it has objects."""
        with suppress(PermissionError):
            self._files.ls(self._root.lstrip("/").split("/")[0])

    def _describe(self, item: Mapping[str, Any]) -> FileInfo:
        stamp = next((item[key] for key in _TIME_KEYS if item.get(key)), 0)
        if isinstance(stamp, str):
            stamp = datetime.fromisoformat(stamp)
        modified = stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)
        return describe(
            item["size"], next((item[key] for key in _VERSION_KEYS if item.get(key)), ""), modified
        )


class FtpStore(FsspecStore):
    """An FTP server. Its connection serves one request at a time, and is not cached, as idle ones drop."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, {**options, "skip_instance_cache": True})
        self._lock = threading.RLock()

    def list(self, depth: int | None) -> Listing:
        with self._lock:
            return super().list(depth)

    def download(self, path: str, target: BinaryIO, listed: FileInfo | None) -> None:
        with self._lock:
            try:  # fsspec's own method would report every fault as a missing file.
                self._files.ftp.retrbinary(f"RETR {self._root}{path}", target.write)
            except ftplib.error_perm:
                self._files.info(self._root + path)  # The same answer stands for "missing" and "forbidden".
                raise

    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        with self._lock:
            super().create(path, chunks, origin)

    def discard_draft(self, path: str, origin: str) -> None:
        with self._lock:
            super().discard_draft(path, origin)

    def remove(self, path: str, signature: str) -> None:
        with self._lock:
            super().remove(path, signature)

    def translate(self, error: Exception) -> Exception:
        return PermissionError(str(error)) if isinstance(error, ftplib.error_perm) else error

    def _require_bucket(self) -> None:
        self._files.ls(self._root)

    def _describe(self, item: Mapping[str, Any]) -> FileInfo:
        with suppress(ValueError):  # A server without the command MLSD gives no exact time.
            modified = datetime.strptime(item.get("modify", "")[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            item = {**item, "mtime": modified}
        return super()._describe(item)
