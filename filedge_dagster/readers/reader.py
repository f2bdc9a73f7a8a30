"""The way in: a pipeline's settings, applied to its files."""

from collections.abc import Sequence

import pyarrow as pa

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.compression import compression_of
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.batches import joined
from filedge_dagster.readers.contract import (
    CODE_COLUMN,
    CodeColumn,
    ReadAgain,
    SourceFile,
    TooLarge,
    WholeFile,
)
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.small_files import SmallFileBatcher
from filedge_dagster.readers.stream import RowStream

HELD_BYTES = 128 << 20
"""What the compressed files of one `read_whole` call may unpack to, in all."""


class Reader:
    """Reads files into typed Arrow tables. Threads may share one.

    Raises `ConfigError` for a missing key or extra. With `codes`, quarantine is off. With `dry_run`, no
    quarantine file is written.
    """

    def __init__(
        self, settings: ReadSettings, *, codes: CodeColumn | None = None, dry_run: bool = False
    ) -> None:
        self._plan = ReadPlan(settings, codes)
        self._dry_run = dry_run
        self._is_text = settings.format not in ("parquet", "excel")

    @property
    def schema(self) -> pa.Schema | None:
        """The declared columns under their `dest` names. None for Parquet without columns.

        A timestamp without `timezone` is `UNDECIDED` here. Each table that is read has its own true schema.
        """
        return self._plan.schema

    def open(self, source: SourceFile) -> RowStream:
        return RowStream(self._plan, source, self._dry_run)

    def read_whole(self, sources: Sequence[SourceFile]) -> list[WholeFile | BadInput | TooLarge]:
        """One result for each source, whose content is in memory. Small clean files share one table."""
        plan, room = self._plan, HELD_BYTES
        results: dict[int, WholeFile | BadInput | TooLarge] = {}
        batcher = SmallFileBatcher(plan)
        for place, source in enumerate(sources if self._is_text else ()):
            scan = FileScan(source.name, plan.settings, plan.matcher, accepted=source.accepted)
            data = (
                source.content if isinstance(source.content, bytes) else PeekableStream(source.content).read()
            )
            if compression_of(data):
                try:
                    unpacked = _unpacked(data, scan, room)
                except BadInput as error:
                    results[place] = error.with_traceback(None)
                    continue
                if unpacked is None:
                    results[place] = TooLarge()
                    continue
                data, room = unpacked, room - len(unpacked)
            if len(sources) > 1 and not source.accepted:
                batcher.add(place, scan, data)
        results.update(batcher.read())
        for place, source in enumerate(sources):
            if place not in results:
                result = results[place] = self._read_alone(source, None if self._is_text else room)
                if isinstance(result, WholeFile) and not self._is_text:
                    room -= result.table.get_total_buffer_size()
        return [results[place] for place in range(len(sources))]

    def _read_alone(self, source: SourceFile, room: int | None) -> WholeFile | BadInput | TooLarge:
        stream = self.open(source)
        try:
            try:
                tables = _within(stream, room)
            except ReadAgain:
                tables = _within(stream, room)
        except BadInput as error:
            # The traceback would keep the file's blocks in memory.
            return error.with_traceback(None)
        if tables is None:
            return TooLarge()
        if tables:
            return WholeFile(joined(tables), 0, stream.report)
        fields = [*stream.schema, *(field for field in self._plan.batch_schema if field.name == CODE_COLUMN)]
        return WholeFile(pa.schema(fields).empty_table(), 0, stream.report)


def _within(stream: RowStream, room: int | None) -> list[pa.Table] | None:
    tables, size = [], 0
    for table in stream.tables():
        tables.append(table)
        size += table.get_total_buffer_size()
        if room is not None and size > room:
            return None
    return tables


def _unpacked(data: bytes, scan: FileScan, room: int) -> bytes | None:
    parts, size = [], 0
    for block in blocks(PeekableStream(data), scan):
        parts.append(block)
        size += len(block)
        if size > min(room, HELD_BYTES // 4):
            return None
    return b"".join(parts)
