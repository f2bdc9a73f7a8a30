"""Amazon S3 and the stores that speak its protocol."""

import errno
from collections.abc import Iterable, Mapping
from typing import Any

from filedge_dagster.core.errors import import_extra
from filedge_dagster.core.folder import REQUESTS_AT_ONCE
from filedge_dagster.storage.stores.base import name_taken, write_whole
from filedge_dagster.storage.stores.generic import FsspecStore


class S3Store(FsspecStore):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        import_extra("s3fs", "s3")
        client = {"max_pool_connections": REQUESTS_AT_ONCE, **options.get("config_kwargs", {})}
        super().__init__(url, {**options, "config_kwargs": client})
        self.settle_at_least = None

    def check_access(self) -> None:
        self._has_objects()

    def create(self, path: str, chunks: Iterable[bytes], origin: str) -> None:
        """Uploads an object, which appears when it is closed, and only if its key is free."""
        try:
            write_whole(self._files.open(self._root + path, "xb"), chunks)
        except OSError:
            if self._files.exists(self._root + path):
                raise name_taken(path) from None
            raise

    def discard_draft(self, path: str, origin: str) -> None:
        pass

    def translate(self, error: Exception) -> Exception:
        # This is the status 400, as for an object that is encrypted with its owner's key.
        is_refusal = isinstance(error, OSError) and error.errno == errno.EINVAL
        return PermissionError(*error.args) if is_refusal else error

    def _find(self, depth: int | None) -> Any:
        try:
            return super()._find(depth)
        except PermissionError:
            # Finding nothing, s3fs asks for an object of the prefix's own name, which lies outside it.
            if self._has_objects():
                raise
            return []

    def _require_bucket(self) -> None:
        self._has_objects()

    def _has_objects(self) -> bool:
        """Whether the prefix has any object. It needs no permission outside the prefix."""
        bucket, _, prefix = self._root.partition("/")
        return "Contents" in self._files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
