"""Azure Blob Storage and Data Lake Storage. adlfs signs in, and Azure's own client makes the requests."""

import errno
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from fsspec.asyn import sync

from filedge_dagster.core.errors import import_extra
from filedge_dagster.core.folder import FileInfo, Listing
from filedge_dagster.storage.stores.base import Store, describe, name_taken, object_listing

_ONCE = {"retry_total": 0}
"""Turns off the client's own retries, which take the whole minute that a sensor's tick has."""
_FOLDER_KEYS = ("hdi_isfolder", "is_directory")


class AzureStore(Store):
    settle_at_least = 0  # Append blobs, and files in Data Lake Storage, show while they are written.

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        adlfs = import_extra("adlfs", "azure")
        if "?" in url:
            raise ValueError("the URL may have no query. Give a SAS token as storage_options.sas_token")
        # abfs://container/prefix, or abfs://container@account.dfs.core.windows.net/prefix
        place, _, self._prefix = f"{url.partition('://')[2].rstrip('/')}/".partition("/")
        container, _, host = place.partition("@")
        account = {"account_name": host.partition(".")[0]} if host else {}
        self._files = adlfs.AzureBlobFileSystem(**{**account, **options})
        self._container = self._files.service_client.get_container_client(container)

    def list(self, depth: int | None) -> Listing:
        async def find() -> Any:
            walk = self._container.walk_blobs if depth == 1 else self._container.list_blobs
            return [blob async for blob in walk(self._prefix, include=["metadata"], **_ONCE)]

        found = {blob.name.removeprefix(self._prefix): blob for blob in sync(self._files.loop, find)}
        folders = {path for path, blob in found.items() if _is_folder(blob)}
        objects = {path: _describe(blob) for path, blob in found.items() if path not in folders}
        return object_listing(objects, folders, depth)

    def check_access(self) -> None:
        async def first() -> None:
            await anext(self._container.list_blobs(self._prefix, results_per_page=1, **_ONCE), None)

        sync(self._files.loop, first)

    def download(self, path: str, target: BinaryIO, listed: FileInfo | None) -> None:
        async def fetch() -> None:
            await (await self._blob(path).download_blob(decompress=False, **_ONCE)).readinto(target)

        sync(self._files.loop, fetch)

    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        # The client cannot draw on `chunks`, whose own requests would wait for the same event loop.
        with tempfile.TemporaryFile() as copy:
            copy.writelines(chunks)
            copy.seek(0)
            sync(self._files.loop, self._blob(path).upload_blob, copy, overwrite=False, **_ONCE)

    def remove(self, path: str, signature: str) -> None:
        from azure.core import MatchConditions

        blob = self._blob(path)
        found = sync(self._files.loop, blob.get_blob_properties, **_ONCE)
        if _describe(found).signature == signature:
            unchanged = {"etag": found.etag, "match_condition": MatchConditions.IfNotModified}
            sync(self._files.loop, blob.delete_blob, **unchanged, **_ONCE)

    def translate(self, error: Exception) -> Exception:
        from azure.core.exceptions import HttpResponseError

        if not isinstance(error, HttpResponseError) or not error.status_code:
            return error
        # The error's own text may quote the request's signature.
        code = getattr(error, "error_code", None)
        cause = f"status {error.status_code} ({getattr(code, 'value', code) or error.reason})"
        if code == "BlobAlreadyExists":
            return name_taken("")
        if error.status_code == 404:
            return FileNotFoundError(errno.ENOENT, cause)
        return PermissionError(cause) if error.status_code in (400, 401, 403, 409) else OSError(cause)

    def forget_client(self) -> None:
        self._files.clear_instance_cache()

    def _blob(self, path: str) -> Any:
        return self._container.get_blob_client(self._prefix + path)


def _is_folder(blob: Any) -> bool:
    """Whether an entry is a prefix, or the empty blob that stands for a folder."""
    if not hasattr(blob, "size"):
        return True
    marks = (value for key, value in (blob.metadata or {}).items() if key.lower() in _FOLDER_KEYS)
    return not blob.size and "true" in map(str.lower, marks)


def _describe(blob: Any) -> FileInfo:
    return describe(blob.size, '"{}"'.format(blob.etag.strip('"')), blob.last_modified.timestamp())
