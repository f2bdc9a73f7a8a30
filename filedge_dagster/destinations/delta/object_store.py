"""Reaches the files below a URL through the Delta library's own client, so that one set of options does."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deltalake.fs import DeltaStorageHandler

from filedge_dagster.destinations.lake.format import FileSystem


class ObjectStore(FileSystem):
    def __init__(self, url: str, options: dict[str, str]) -> None:
        self._handler = DeltaStorageHandler(url, options)

    def open(self, path: str) -> Any:
        return self._handler.open_input_file(path)

    @contextmanager
    def create(self, path: str) -> Iterator[Any]:
        stream = self._handler.open_output_stream(path)
        yield _BytesOnly(stream)
        stream.close()

    def delete(self, path: str) -> None:
        self._handler.delete_file(path)


class _BytesOnly(io.RawIOBase):
    """Copies what is written into `bytes`, since the library's stream takes no other buffer."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._position = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(content := bytes(data))
        self._position += len(content)
        return len(content)

    def tell(self) -> int:
        return self._position
