"""Reaches the files below a URL through the Delta library's own client, so that one set of options does."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from deltalake.fs import DeltaStorageHandler

from filedge_dagster.destinations.lake.format import FileSystem

_PIECE_BYTES = 1 << 20


class ObjectStore(FileSystem):
    def __init__(self, url: str, options: dict[str, str]) -> None:
        self._handler = DeltaStorageHandler(url, options)

    def open(self, path: str) -> Any:
        return self._handler.open_input_file(path)

    @contextmanager
    def create(self, path: str) -> Iterator[Any]:
        stream = pa.BufferedOutputStream(self._handler.open_output_stream(path), 2 * _PIECE_BYTES)
        yield _InPieces(stream)
        stream.close()

    def delete(self, path: str) -> None:
        self._handler.delete_file(path)


class _InPieces(io.RawIOBase):
    """Writes pieces that fit a stream's buffer.

    Arrow passes on larger ones in a type that the library refuses.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._position = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        content = memoryview(data)
        for start in range(0, len(content), _PIECE_BYTES):
            self._stream.write(content[start : start + _PIECE_BYTES])
        self._position += len(content)
        return len(content)

    def tell(self) -> int:
        return self._position
