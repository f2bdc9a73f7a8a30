"""Lists, settles, hashes and moves the files in a directory or an object store."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from filedge_dagster.core.folder import WritableFolder
from filedge_dagster.storage.local import LocalFolder


def open_folder(
    location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> WritableFolder:
    """The folder at a path or an fsspec URL. Nothing is read until it is asked for."""
    location = os.fspath(location)
    if location.startswith("file://"):
        return LocalFolder(unquote(urlsplit(location).path))
    if "://" not in location:
        return LocalFolder(location)
    from filedge_dagster.storage.remote import RemoteFolder

    return RemoteFolder(location, storage_options or {})
