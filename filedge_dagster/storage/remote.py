"""A landing folder in an object store or on a server: retries, and errors without credentials."""

import errno
import gzip
import io
import logging
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar, cast

import tenacity

from filedge_dagster.core.errors import ConfigError, FiledgeError, Unavailable
from filedge_dagster.core.folder import FileInfo, Listing, MissingFolder, WritableFolder, stays_inside
from filedge_dagster.core.redact import ENCODE_HINT, has_unencoded_password, redact_error, redact_url
from filedge_dagster.storage.secrets import redact_options
from filedge_dagster.storage.stores import open_store
from filedge_dagster.storage.stores.base import UnusableOptions

log = logging.getLogger(__name__)
T = TypeVar("T")

BACK_OFF_SECONDS = (0.2, 0.8, 3.2)
IN_MEMORY_BYTES = 8 << 20
_FINAL_ERRORS = (FileNotFoundError, FileExistsError, PermissionError, UnusableOptions, FiledgeError)


class RemoteFolder(WritableFolder):
    """A folder at a URL. Opening a file downloads it, so the same copy is hashed and parsed."""

    remote = True

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self._url, self._options, self.location = url, storage_options, redact_url(url.rstrip("/"))
        if has_unencoded_password(url):
            remedy = f"{ENCODE_HINT}, or move the password and the port to storage_options"
            cause = f"it is unclear where the password ends. {remedy}"
            raise ConfigError("invalid_config", f"{self.location}: {cause}")
        try:
            self._store = open_store(url, storage_options)
        except FiledgeError:
            raise
        except (ImportError, ValueError, TypeError, FileNotFoundError) as error:
            raise self._unusable(error) from None
        except Exception as error:  # noqa: BLE001 - Some clients sign in at once.
            raise Unavailable("landing_unavailable", f"{self.location}: {self._explain(error)}") from None
        self.settle_at_least = self._store.settle_at_least
        self._listed: dict[str, FileInfo] = {}

    def list(self, depth: int | None = None) -> Listing:
        try:
            listing = self._retry(lambda: self._store.list(depth))
        except FileNotFoundError:
            cause = f"cannot list {self.location}: no such bucket or folder"
            raise MissingFolder("landing_unavailable", cause) from None
        except OSError as error:
            raise self._down(error, "cannot list ") from None
        self._listed = dict(listing.files)
        return listing

    def expect(self, path: str, size: int) -> None:
        """Takes a file's size from an earlier listing, which saves asking for it."""
        self._listed[path] = FileInfo(size, 0, 0, "")

    def open(self, path: str) -> BinaryIO:
        return self._on_file(path, lambda: self._download(path))

    def read(self, path: str, limit: int) -> bytes:
        """Returns a manifest or companion, unpacked if it was uploaded with `Content-Encoding: gzip`."""
        if path in self._listed and self._listed[path].size > limit:
            raise self._too_large(path, limit)
        content = super().read(path, limit)
        with suppress(OSError, EOFError, zlib.error):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
        if len(content) > limit:
            raise self._too_large(path, limit)
        return content

    def create(self, path: str, chunks: Callable[[], Iterable[bytes]], origin: str) -> None:
        self._on_file(path, lambda: self._store.create(path, chunks(), origin))

    def discard_draft(self, path: str, origin: str) -> None:
        self._on_file(path, lambda: self._store.discard_draft(path, origin))

    def remove(self, path: str, signature: str) -> None:
        with suppress(FileNotFoundError):
            self._on_file(path, lambda: self._store.remove(path, signature))

    def remove_empty_folders(self, path: str, top: str) -> None:
        self._on_file(path, lambda: self._store.remove_empty_folders(path, top))

    def _download(self, path: str) -> BinaryIO:
        listed = self._listed.get(path)
        is_small = listed and listed.size < IN_MEMORY_BYTES
        copy = cast(BinaryIO, io.BytesIO() if is_small else tempfile.TemporaryFile())  # noqa: SIM115
        try:
            self._store.download(path, copy, listed)
        except BaseException:
            copy.close()
            raise
        copy.seek(0)
        return copy

    def _on_file(self, path: str, request: Callable[[], T]) -> T:
        """Makes a request about one file. A refusal is that file's only if the folder can still be listed."""
        if not stays_inside(path):
            raise self._unsafe(path)
        try:
            return self._retry(request)
        except PermissionError as refusal:
            try:
                self._retry(self._store.check_access)
            except OSError as error:
                raise self._down(error) from None
            raise PermissionError(errno.EACCES, self._explain(refusal.strerror or refusal)) from None

    def _retry(self, request: Callable[[], T]) -> T:
        """Makes a request, with back-off. Raises `Unavailable` if the store stays down."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, BACK_OFF_SECONDS)),
            stop=tenacity.stop_after_attempt(len(BACK_OFF_SECONDS) + 1),
            before_sleep=self._log_retry,
            reraise=True,
        )
        try:
            return retrying(lambda: self._attempt(request))
        except UnusableOptions as error:
            raise self._unusable(error) from None
        except _FINAL_ERRORS:
            raise
        except Exception as error:  # noqa: BLE001 - Each store's client has errors of its own.
            raise self._down(error) from None

    def _attempt(self, request: Callable[[], T]) -> T:
        try:
            return request()
        except Exception as error:  # noqa: BLE001
            raise self._store.translate(error) from None

    def _down(self, error: Exception, start: str = "") -> Unavailable:
        self._store.forget_client()
        return Unavailable("landing_unavailable", f"{start}{self.location}: {self._explain(error)}")

    def _unusable(self, error: Exception) -> ConfigError:
        return ConfigError("unsupported_store", f"{self.location}: {self._explain(error)}")

    def _explain(self, error: object) -> str:
        return redact_error(redact_options(str(error) or type(error).__name__, self._options), self._url)

    def _log_retry(self, state: tenacity.RetryCallState) -> None:
        cause = self._explain(state.outcome and state.outcome.exception())
        log.warning("%s: %s. Trying again in %s s", self.location, cause, state.upcoming_sleep)


def _may_pass(error: BaseException) -> bool:
    """Whether another try may succeed. It cannot while the local disk is full."""
    is_final = isinstance(error, _FINAL_ERRORS) or getattr(error, "errno", None) == errno.ENOSPC
    return isinstance(error, Exception) and not is_final
