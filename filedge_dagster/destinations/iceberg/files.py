"""Reaches an Iceberg table's files through the catalog's `FileIO`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from io import BufferedWriter
from io import FileIO as LocalStream
from pathlib import Path
from typing import Any

from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO

from filedge_dagster.destinations.lake import disk
from filedge_dagster.destinations.lake.format import FileSystem


class IcebergFiles(FileSystem):
    def __init__(self, io: Callable[[], FileIO]) -> None:
        self._io = io

    def open(self, path: str) -> Any:
        return self._io().new_input(path).open()

    def create(self, path: str) -> AbstractContextManager[Any]:
        return self._io().new_output(path).create(overwrite=True)

    def delete(self, path: str) -> None:
        self._io().delete(path)


class DurableFileIO(PyArrowFileIO):
    """Syncs each local file as it is closed, so that the catalog never names one that a power cut loses."""

    def new_output(self, location: str) -> PyArrowFile:
        scheme, netloc, path = self.parse_location(location, self.properties)
        if scheme != "file":
            return super().new_output(location)
        return _DurableFile(location, path, self.fs_by_scheme(scheme, netloc))


class _DurableFile(PyArrowFile):
    def create(self, overwrite: bool = False) -> Any:
        disk.make_folder(Path(self._path).parent)
        return BufferedWriter(_SyncedStream(self._path, "wb" if overwrite else "xb"), 1 << 20)


class _SyncedStream(LocalStream):
    def close(self) -> None:
        if not self.closed:
            super().close()
            disk.sync(Path(str(self.name)))
