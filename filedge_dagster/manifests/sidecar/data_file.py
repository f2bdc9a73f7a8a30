"""The file that a producer writes a sidecar for: on a disk, or in any store that fsspec knows."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from filedge_dagster.core.atomic_write import write_atomically
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.folder import draft_of
from filedge_dagster.core.redact import ENCODE_HINT, has_unencoded_password, redact_error, redact_url

_OBJECT_STORES = frozenset({"s3", "gs", "gcs", "abfs", "az"})
"""An object appears there whole or not at all."""
_SECRET_OPTION = re.compile("pass|pwd|secret|token|key|credential|connection_string|auth", re.IGNORECASE)


class LocalDataFile:
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, path.name

    def measure(self) -> tuple[str, int]:
        """Returns the file's SHA-256 and size."""
        with self._path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest(), stream.tell()

    def write_beside(self, suffix: str, content: bytes) -> Path:
        write_atomically(target := self._path.with_name(self.name + suffix), content)
        return target


class RemoteDataFile:
    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        import fsspec

        self._url, self._location, self._options = url, redact_url(url), storage_options
        if has_unencoded_password(url):
            raise ConfigError("invalid_config", f"{self._location}: {ENCODE_HINT}")
        with self._translated():
            self._store, self._key = fsspec.core.url_to_fs(
                url, **{"use_listings_cache": False, **storage_options}
            )
        self.name: str = self._key.rpartition("/")[2]

    def measure(self) -> tuple[str, int]:
        """Returns the file's SHA-256 and size."""
        digest, size = hashlib.sha256(), 0
        with self._translated(), self._store.open(self._key, "rb") as stream:
            while block := stream.read(8 << 20):
                digest.update(block)
                size += len(block)
        return digest.hexdigest(), size

    def write_beside(self, suffix: str, content: bytes) -> str:
        """Writes a file whole, and returns its URL without a password."""
        store, key = self._store, self._key + suffix
        with self._translated():
            if _OBJECT_STORES.intersection(
                [store.protocol] if isinstance(store.protocol, str) else store.protocol
            ):
                store.pipe_file(key, content)
            else:
                draft = draft_of(key, uuid.uuid4().hex)
                try:
                    store.pipe_file(draft, content)
                    store.mv(draft, key)
                finally:
                    with suppress(OSError):
                        store.rm_file(draft)
        return self._location + suffix

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Replaces a client's error, which may quote a credential, with one that does not."""
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(f"{self._location}: no such file") from None
        except Exception as error:  # noqa: BLE001 - Each store's client has errors of its own.
            cause = str(error)
            for secret in sorted(_secrets(self._options), key=len, reverse=True):
                cause = cause.replace(secret, "***")
            detail = f"{self._location}: {redact_error(cause, self._url)}"
            if isinstance(error, ImportError | ValueError | TypeError):
                raise ConfigError("unsupported_store", detail) from None
            raise Unavailable("landing_unavailable", detail) from None


def data_file(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any]
) -> LocalDataFile | RemoteDataFile:
    location = os.fspath(path)
    if location.startswith("file://"):
        return LocalDataFile(Path(unquote(urlsplit(location).path)))
    return RemoteDataFile(location, storage_options) if "://" in location else LocalDataFile(Path(location))


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif value and isinstance(value, str) and _SECRET_OPTION.search(key):
            yield value
