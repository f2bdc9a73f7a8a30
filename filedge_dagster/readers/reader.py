"""`Reader` applies a pipeline's settings to its files."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.compression import compression_of
from filedge_dagster.core.errors import BadInput
from filedge_dagster.envelopes import Unwrapper
from filedge_dagster.readers.batches import joined
from filedge_dagster.readers.contract import CODE_COLUMN, CodeColumn, SourceFile, TooLarge, WholeFile
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.small_files import SmallFileBatcher
from filedge_dagster.readers.stream import RowStream

HELD_BYTES = 128 << 20
"""The total size to which the files of one `read_whole` call may decompress."""


class Reader:
    """Reads files into typed Arrow tables. Threads may share one.

    Raises `ConfigError` for a missing key or extra. With `codes`, quarantine is off. With `dry_run`, no
    quarantine file is written.
    """

    def __init__(
        self, settings: ReadSettings, *, codes: CodeColumn | None = None, dry_run: bool = False
    ) -> None:
        self._plan = ReadPlan(settings, codes)
        if not dry_run:
            Unwrapper(settings, settings.limits).check_keys()
        self._dry_run = dry_run
        self.seeks = self._plan.format.seeks
        """Whether it may read a file out of order."""
        self.schema = self._plan.schema
        """The declared fields, of which timestamps may be `UNDECIDED`. None for Parquet without columns."""

    def open(self, source: SourceFile) -> RowStream:
        """Starts to read one file of any size."""
        return RowStream(self._plan, source, self._dry_run)

    def read_whole(self, sources: Sequence[SourceFile]) -> list[WholeFile | BadInput | TooLarge]:
        """Reads files into memory, and returns one result for each. Small clean files share one table."""
        plan, room, is_text = self._plan, HELD_BYTES, self._plan.format.is_text
        results: dict[int, WholeFile | BadInput | TooLarge] = {}
        batcher, sources = SmallFileBatcher(plan), list(sources)
        for place, source in enumerate(sources if is_text else ()):
            scan, content = plan.new_scan(source), source.content
            if not isinstance(content, bytes) or compression_of(content):
                payload = _payload(content, scan, min(room, HELD_BYTES // 4))
                if not isinstance(payload, bytes):
                    results[place] = payload
                    continue
                if not scan.report.dialect:  # A stream may be costly to read again, as a decrypted one is.
                    sources[place] = source._replace(content=payload)
                content, room = payload, room - len(payload)
            if len(sources) > 1 and not source.accepted:
                batcher.add(place, scan, content)
        results.update(batcher.read())
        for place, source in enumerate(sources):
            if place not in results:
                result = results[place] = self._read_alone(source, math.inf if is_text else room)
                if isinstance(result, WholeFile):
                    room -= result.table.get_total_buffer_size()
        return [results[place] for place in range(len(sources))]

    def _read_alone(self, source: SourceFile, room: float) -> WholeFile | BadInput | TooLarge:
        stream = self.open(source)
        try:
            tables = stream.consume(lambda tables: _up_to(room, tables, pa.Table.get_total_buffer_size))
        except BadInput as error:
            return error.with_traceback(None)  # The traceback would keep the file's blocks in memory.
        if tables is None:
            return TooLarge()
        if tables:
            return WholeFile(joined(tables), 0, stream.report)
        fields = [*stream.schema, *(field for field in self._plan.batch_schema if field.name == CODE_COLUMN)]
        return WholeFile(pa.schema(fields).empty_table(), 0, stream.report)


def _up_to(room: float, parts: Iterable[Any], size_of: Callable[[Any], int]) -> list[Any] | None:
    """Collects the parts. Returns None as soon as they take more than `room` bytes."""
    kept = []
    for part in parts:
        kept.append(part)
        if (room := room - size_of(part)) < 0:
            return None
    return kept


def _payload(content: bytes | BinaryIO, scan: FileScan, room: int) -> bytes | BadInput | TooLarge:
    try:
        parts = _up_to(room, blocks(PeekableStream(content), scan), len)
    except BadInput as error:
        return error.with_traceback(None)
    return TooLarge() if parts is None else b"".join(parts)
