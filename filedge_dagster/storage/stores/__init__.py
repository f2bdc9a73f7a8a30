"""The clients of remote stores. Each makes single attempts, which `RemoteFolder` repeats and explains."""

from collections.abc import Mapping
from typing import Any

from filedge_dagster.storage.stores.azure import AzureStore
from filedge_dagster.storage.stores.base import Store
from filedge_dagster.storage.stores.gcs import GcsStore
from filedge_dagster.storage.stores.generic import FsspecStore, FtpStore
from filedge_dagster.storage.stores.s3 import S3Store
from filedge_dagster.storage.stores.sftp import SftpStore

_BY_SCHEME: dict[str, type[Store]] = {
    **dict.fromkeys(("s3", "s3a"), S3Store),
    **dict.fromkeys(("gs", "gcs"), GcsStore),
    **dict.fromkeys(("abfs", "abfss", "az"), AzureStore),
    **dict.fromkeys(("sftp", "ssh"), SftpStore),
    "ftp": FtpStore,
}


def open_store(url: str, options: Mapping[str, Any]) -> Store:
    """Returns the client for a folder's URL. Its library is imported only now."""
    return _BY_SCHEME.get(url.partition("://")[0], FsspecStore)(url, options)
