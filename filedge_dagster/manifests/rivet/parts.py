"""Opens parts so that only bytes that match the manifest's hashes can be read."""

import base64
import errno
import hashlib
import io
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import xxhash

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder
from filedge_dagster.manifests.rivet.model import RivetPart
from filedge_dagster.manifests.rivet.prefixes import unreadable, unsafe_part
from filedge_dagster.manifests.rivet.runs import RivetRun

IN_MEMORY_BYTES = 32 << 20
BLOCK_BYTES = 256 << 10
_PARALLEL_DOWNLOADS = 6


@dataclass
class OpenPart:
    """A part whose size and hashes match the manifest. `source` reads its bytes, and must be closed."""

    part: RivetPart
    location: str
    source: Any


def has_known_fingerprint(part: RivetPart) -> bool:
    """Whether the part has a fingerprint, and its algorithm is XXH3."""
    algorithm, named, _ = part.content_fingerprint.partition(":")
    return algorithm == "xxh3" if named else bool(algorithm)


def locate_part(folder: Folder, run: RivetRun, part: RivetPart) -> str:
    return folder.locate(run.part_path(part) or run.path)


def open_part(folder: Folder, run: RivetRun, part: RivetPart) -> OpenPart:
    """Opens and hashes a part. Raises `BadInput` if it is missing or differs, or else `Unavailable`."""
    path, location = run.part_path(part), locate_part(folder, run, part)
    if path is None:
        raise BadInput("unsafe_path", f"{location}: {unsafe_part(folder, run, part).message}")
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(folder.open(path))
            size = stream.seek(0, io.SEEK_END)
            if size != part.size_bytes:
                cause = f"it has {size:,} bytes, but run {run.run_id} declares {part.size_bytes:,}"
                raise BadInput("part_size_mismatch", f"{location}: {cause}")
            stream.seek(0)
            if size <= IN_MEMORY_BYTES:
                content = stream.read(size + 1)
                _check_hashes(iter([content]), part, location)
                return OpenPart(part, location, pa.BufferReader(content))
            blocks = _check_hashes(iter(lambda: stream.read(BLOCK_BYTES), b""), part, location)
            stack.pop_all()
            return OpenPart(part, location, _VerifiedStream(stream, size, blocks, folder, path))
    except OSError as error:
        if _means_absent(error):
            cause = f"no such file, though run {run.run_id} lists it"
            raise BadInput("part_missing", f"{location}: {cause}") from error
        raise unreadable(folder, path, error) from error


def open_parts(
    folder: Folder, run: RivetRun, parts: list[RivetPart]
) -> Generator[tuple[RivetPart, OpenPart | BadInput], None, None]:
    """Yields each part in order, opened or with its error. A part is closed when the next is requested.

    The following parts are fetched and hashed in the background.
    """
    ahead = _PARALLEL_DOWNLOADS if folder.remote else 1
    waiting = deque(parts)
    started: deque[tuple[RivetPart, Future[OpenPart]]] = deque()
    with ThreadPoolExecutor(ahead) as pool:
        try:
            while waiting or started:
                while waiting and len(started) <= ahead:
                    part = waiting.popleft()
                    started.append((part, pool.submit(open_part, folder, run, part)))
                part, future = started[0]
                error = future.exception()
                yield part, error if isinstance(error, BadInput) else future.result()
                _discard(started.popleft()[1])
        finally:
            for _, future in started:
                _discard(future)


def _discard(future: Future[OpenPart]) -> None:
    if not future.cancel() and not future.exception():
        future.result().source.close()


def _means_absent(error: OSError) -> bool:
    absent = FileNotFoundError | NotADirectoryError | IsADirectoryError
    return isinstance(error, absent) or error.errno in (errno.ENAMETOOLONG, errno.ELOOP)


def _check_hashes(blocks: Iterator[bytes], part: RivetPart, location: str) -> list[int]:
    """Compares the whole with the manifest, and returns a hash of each block."""
    xxh3, md5, block_hashes = xxhash.xxh3_64(), hashlib.md5(usedforsecurity=False), []
    for block in blocks:
        xxh3.update(block)
        if part.content_md5:
            md5.update(block)
        block_hashes.append(xxhash.xxh3_64_intdigest(block))
    claims = []
    if has_known_fingerprint(part):
        claims.append(("fingerprint", f"xxh3:{xxh3.hexdigest()}", part.content_fingerprint))
    if part.content_md5:
        claims.append(("MD5", base64.b64encode(md5.digest()).decode(), part.content_md5))
    for name, actual, declared in claims:
        if actual != declared:
            cause = f"its {name} is {actual}, but the manifest declares {declared:.80}"
            raise BadInput("part_fingerprint_mismatch", f"{location}: {cause}")
    return block_hashes


class _VerifiedStream(io.RawIOBase):
    """Reads a part that is too large for memory, checking that no block has changed since it was hashed."""

    def __init__(self, stream: BinaryIO, size: int, blocks: list[int], folder: Folder, path: str) -> None:
        self._stream, self._size, self._blocks = stream, size, blocks
        self._folder, self._path = folder, path
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if not 0 <= start < end:
            return b""
        first, skip = divmod(start, BLOCK_BYTES)
        content = b"".join(map(self._block, range(first, (end - 1) // BLOCK_BYTES + 1)))
        self._position = end
        return content[skip : skip + end - start]

    def close(self) -> None:
        self._stream.close()
        super().close()

    def _block(self, index: int) -> bytes:
        try:
            self._stream.seek(index * BLOCK_BYTES)
            block = self._stream.read(BLOCK_BYTES)
        except OSError as error:
            raise unreadable(self._folder, self._path, error) from error
        if index >= len(self._blocks) or xxhash.xxh3_64_intdigest(block) != self._blocks[index]:
            location = self._folder.locate(self._path)
            raise BadInput("part_fingerprint_mismatch", f"{location}: it changed while it was read")
        return block
