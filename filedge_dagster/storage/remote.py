"""A landing folder in an object store, through fsspec."""

import errno
import io
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
import tenacity

from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable, import_extra
from filedge_dagster.core.folder import (
    REQUESTS_AT_ONCE,
    FileInfo,
    Listing,
    WritableFolder,
    draft_of,
    stays_inside,
)
from filedge_dagster.core.redact import ENCODE_HINT, has_unencoded_password, redact_error, redact_url

log = logging.getLogger(__name__)
T = TypeVar("T")

BACK_OFF_SECONDS = (0.2, 0.8, 3.2)
IN_MEMORY_BYTES = 32 << 20
_FINAL_ERRORS = (FileNotFoundError, FileExistsError, PermissionError, BadInput)
_VERSION_KEYS = ("ETag", "etag", "generation", "VersionId")
_TIME_KEYS = ("LastModified", "last_modified", "updated", "mtime", "created")


class RemoteFolder(WritableFolder):
    """An fsspec prefix. Opening an object downloads it, so the same copy is hashed and parsed."""

    remote = True

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self._url, self.location = url, redact_url(url.rstrip("/"))
        if has_unencoded_password(url):
            remedy = f"{ENCODE_HINT}, or move the password and the port to storage_options"
            cause = f"it is unclear where the password ends. {remedy}"
            raise ConfigError("invalid_config", f"{self.location}: {cause}")
        self._is_s3 = url.startswith(("s3://", "s3a://"))
        if self._is_s3:
            import_extra("s3fs", "s3")
            client = {"max_pool_connections": REQUESTS_AT_ONCE, **storage_options.get("config_kwargs", {})}
            storage_options = {**storage_options, "config_kwargs": client}
        try:
            self._store, root = fsspec.core.url_to_fs(url, **{"use_listings_cache": False, **storage_options})
        except (ImportError, ValueError, TypeError) as error:
            raise ConfigError("unsupported_store", f"{self.location}: {self._explain(error)}") from None
        self._root = f"{root.rstrip('/')}/"
        self._sizes: dict[str, int] = {}
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, BACK_OFF_SECONDS)),
            stop=tenacity.stop_after_attempt(len(BACK_OFF_SECONDS) + 1),
            before_sleep=self._log_retry,
            reraise=True,
        )

    def list(self, depth: int | None = None) -> Listing:
        try:
            found = self._retry(lambda: self._find(depth))
        except OSError as error:
            cause = "no such bucket or folder" if type(error) is FileNotFoundError else self._explain(error)
            raise Unavailable("landing_unavailable", f"cannot list {self.location}: {cause}") from None
        files, unscanned = {}, set()
        for item in found:
            path = item["name"].removeprefix(self._root)
            if not item["name"].startswith(self._root) or not stays_inside(path):
                continue
            if item["type"] == "directory":
                if depth == 1:
                    unscanned.add(path.rstrip("/"))
            elif depth is not None and path.count("/") >= depth:
                unscanned.add("/".join(path.split("/")[:depth]))
            elif not path.endswith("/"):
                files[path] = _describe(item)
        self._sizes = {path: info.size for path, info in files.items()}
        return Listing(files, sorted(unscanned), [])

    def expect(self, path: str, size: int) -> None:
        """Takes an object's size from an earlier listing, which saves asking for it."""
        self._sizes[path] = size

    def open(self, path: str) -> BinaryIO:
        if (size := self._sizes.get(path, IN_MEMORY_BYTES)) < IN_MEMORY_BYTES:
            # Without a range, s3fs first asks for the size. An empty object has no range.
            start = 0 if size else None
            return io.BytesIO(self._retry(lambda: self._store.cat_file(self._key(path), start=start)))
        return self._retry(lambda: self._download(path))

    def read(self, path: str, limit: int) -> bytes:
        if self._sizes.get(path, 0) > limit:
            raise self._too_large(path, limit)
        return super().read(path, limit)

    def create(self, path: str, chunks: Callable[[], Iterable[bytes]], origin: str) -> None:
        if self._is_s3:
            self._retry(lambda: self._put_if_absent(path, chunks()))
        else:
            self._retry(lambda: self._put_by_renaming(path, chunks(), origin))

    def discard_draft(self, path: str, origin: str) -> None:
        if not self._is_s3:
            with suppress(FileNotFoundError):
                self._retry(lambda: self._store.rm_file(self._key(draft_of(path, origin))))

    def remove(self, path: str, signature: str) -> None:
        with suppress(FileNotFoundError):
            found = _describe(self._retry(lambda: self._store.info(self._key(path))))
            version, _, modified = signature.replace('"', "").rpartition(":")
            # A listing may give fractions of a second that a look at one object does not.
            if (
                found.signature.replace('"', "").startswith(f"{version}:")
                and abs(found.modified - float(modified)) < 1
            ):
                self._retry(lambda: self._store.rm_file(self._key(path)))

    def _put_if_absent(self, path: str, chunks: Iterable[bytes]) -> None:
        """An S3 object appears when it is closed, and then only if its key is free."""
        file = self._store.open(self._key(path), "xb")
        try:
            for chunk in chunks:
                file.write(chunk)
        except BaseException:
            file.closed = True
            file.discard()
            raise
        try:
            file.close()
        except OSError:
            if self._store.exists(self._key(path)):
                raise FileExistsError(errno.EEXIST, "the name is taken", self.locate(path)) from None
            raise

    def _put_by_renaming(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        key, draft = self._key(path), self._key(draft_of(path, origin))
        self._store.makedirs(key.rpartition("/")[0], exist_ok=True)
        try:
            with self._store.open(draft, "wb") as file:
                for chunk in chunks:
                    file.write(chunk)
            if self._store.exists(key):
                raise FileExistsError(errno.EEXIST, "the name is taken", self.locate(path))
            self._store.mv(draft, key)
        finally:
            self.discard_draft(path, origin)

    def _explain(self, error: object) -> str:
        return redact_error(str(error), self._url)

    def _key(self, path: str) -> str:
        if not stays_inside(path):
            raise self._unsafe(path)
        return self._root + path

    def _find(self, depth: int | None) -> Any:
        try:
            if depth == 1:
                return self._store.ls(self._root, detail=True)
            if found := self._store.find(self._root, detail=True):
                return found.values()
        except FileNotFoundError:
            pass
        except PermissionError:
            # Finding nothing, s3fs asks for an object of the prefix's own name, which lies outside it.
            if not self._is_s3 or self._has_s3_objects():
                raise
        self._require_bucket()
        return []

    def _require_bucket(self) -> None:
        """Raises `FileNotFoundError` without the bucket. A prefix itself exists only while it has objects."""
        if self._is_s3:
            self._has_s3_objects()
        else:
            with suppress(PermissionError):
                self._store.ls(self._root.lstrip("/").split("/")[0])

    def _has_s3_objects(self) -> bool:
        """Whether the prefix has any object. It needs no permission outside the prefix."""
        bucket, _, prefix = self._root.partition("/")
        return "Contents" in self._store.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)

    def _download(self, path: str) -> BinaryIO:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with self._store.open(self._key(path), "rb", cache_type="none") as stream:
                shutil.copyfileobj(stream, copy, IN_MEMORY_BYTES)
        except BaseException:
            copy.close()
            raise
        copy.seek(0)
        return cast(BinaryIO, copy)

    def _retry(self, request: Callable[[], T]) -> T:
        """Makes a request, with back-off. Raises `Unavailable` if the store stays down."""
        try:
            return self._retrying(request)
        except _FINAL_ERRORS:
            raise
        except Exception as error:  # noqa: BLE001 - Each store's client has errors of its own.
            raise Unavailable("landing_unavailable", f"{self.location}: {self._explain(error)}") from None

    def _log_retry(self, state: tenacity.RetryCallState) -> None:
        cause = self._explain(state.outcome and state.outcome.exception())
        log.warning("%s: %s. Trying again in %s s", self.location, cause, state.upcoming_sleep)


def _may_pass(error: BaseException) -> bool:
    """Whether another try may succeed. It cannot while the local disk is full."""
    is_final = isinstance(error, _FINAL_ERRORS) or getattr(error, "errno", None) == errno.ENOSPC
    return isinstance(error, Exception) and not is_final


def _describe(item: Mapping[str, Any]) -> FileInfo:
    stamp = next((item[key] for key in _TIME_KEYS if item.get(key)), 0)
    if isinstance(stamp, str):
        stamp = datetime.fromisoformat(stamp)
    modified = stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)
    version = next((item[key] for key in _VERSION_KEYS if item.get(key)), "")
    return FileInfo(item["size"], modified, modified, f"{item['size']}:{version}:{modified}")
