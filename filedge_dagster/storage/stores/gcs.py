"""Google Cloud Storage, through its JSON API."""

import inspect
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from itertools import chain, islice
from typing import Any, BinaryIO

from filedge_dagster.core.errors import import_extra
from filedge_dagster.core.folder import FileInfo, Listing
from filedge_dagster.storage.stores import base
from filedge_dagster.storage.stores.base import Store, describe, name_taken, object_listing, write_whole

_AS_STORED = {"Accept-Encoding": "gzip"}
"""Without this header, the service unpacks an object that has `Content-Encoding: gzip`."""


class GcsStore(Store):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        session = options.get("session_kwargs", {})
        headers = {**session.get("headers", {}), "Accept-Encoding": "identity"}
        session = {**session, "headers": headers, "auto_decompress": False}
        self._files = _file_system()(**{**options, "session_kwargs": session, "use_listings_cache": False})
        self._bucket, _, self._prefix = f"{url.partition('://')[2].rstrip('/')}/".partition("/")

    def list(self, depth: int | None) -> Listing:
        objects, folders, token, start = dict[str, FileInfo](), list[str](), None, len(self._prefix)
        while True:
            page = self._page(delimiter="/" if depth == 1 else None, pageToken=token)
            objects |= {item["name"][start:]: _describe(item) for item in page.get("items", ())}
            folders += [prefix[start:] for prefix in page.get("prefixes", ())]
            if not (token := page.get("nextPageToken")):
                return object_listing(objects, folders, depth)

    def check_access(self) -> None:
        self._page(maxResults=1)

    def download(self, path: str, target: BinaryIO, listed: FileInfo | None) -> None:
        url = self._files.url(self._key(path))
        if listed and listed.size < base.RANGE_BYTES:
            target.write(self._files.call("GET", url, headers=_AS_STORED)[1])
            return
        item = self._object("GET", path, json_out=True)
        for start in range(0, int(item["size"]), base.RANGE_BYTES):
            headers = {**_AS_STORED, "Range": f"bytes={start}-{start + base.RANGE_BYTES - 1}"}
            target.write(self._files.call("GET", url, headers=headers, generation=item["generation"])[1])

    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        if self._files.exists(self._key(path)):  # The upload would be refused too, but only at its end.
            raise name_taken(path)
        rest = iter(chunks)
        if len(first := [*islice(rest, 2)]) < 2:
            self._files.pipe_file(self._key(path), b"".join(first), mode="create")
        else:
            write_whole(self._files.open(self._key(path), "xb"), chain(first, rest))

    def remove(self, path: str, signature: str) -> None:
        item = self._object("GET", path, json_out=True)
        if _describe(item).signature == signature:
            self._object("DELETE", path, ifGenerationMatch=item["generation"])

    def translate(self, error: Exception) -> Exception:
        # gcsfs gives the status 403 no type of its own.
        is_forbidden = isinstance(error, OSError) and str(error).startswith("Forbidden")
        is_refusal = is_forbidden or getattr(error, "code", None) in (400, 401)
        return PermissionError(str(error)) if is_refusal else error

    def forget_client(self) -> None:
        self._files.clear_instance_cache()

    def _key(self, path: str) -> str:
        return f"{self._bucket}/{self._prefix}{path}"

    def _page(self, **query: object) -> Any:
        return self._files.call("GET", "b/{}/o", self._bucket, prefix=self._prefix, json_out=True, **query)

    def _object(self, method: str, path: str, **query: object) -> Any:
        return self._files.call(method, "b/{}/o/{}", self._bucket, self._prefix + path, **query)


@cache
def _file_system() -> Any:
    """Returns gcsfs's class without its retries, which outlast a sensor's tick and log their URLs."""
    plain = import_extra("gcsfs", "gcs").core.GCSFileSystem
    return type(plain)("SingleAttemptGcs", (plain,), {"_request": inspect.unwrap(plain._request)})


def _describe(item: Mapping[str, Any]) -> FileInfo:
    return describe(int(item["size"]), item["etag"], datetime.fromisoformat(item["updated"]).timestamp())
