"""Makes files on a local disk durable, which neither format's library does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from filedge_dagster.destinations.lake.format import FileSystem


def sync(path: Path) -> None:
    """Waits until a file, and its entry in its folder, are on disk."""
    for entry in (path, path.parent):
        descriptor = os.open(entry, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Creates a folder and those above it, durably."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder)


class Disk(FileSystem):
    def __init__(self, root: Path) -> None:
        self._root = root

    def open(self, path: str) -> Any:
        return pa.OSFile(str(self._root / path))

    @contextmanager
    def create(self, path: str) -> Iterator[Any]:
        file = self._root / path
        make_folder(file.parent)
        with pa.OSFile(str(file), "wb") as stream:
            yield stream
        sync(file)

    def delete(self, path: str) -> None:
        (self._root / path).unlink()
