"""Reads the members of an archive or folder as one delivery."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.members import Member
from filedge_dagster.readers import Reader, ReadReport, RowStream, SourceFile, WholeFile
from filedge_dagster.readers.reports import added_up
from filedge_dagster.storage.content import Contents

TOGETHER_BYTES = 16 << 20
"""Smaller members are read in memory, this many bytes of them at once."""


class WantedMember(NamedTuple):
    member: Member
    reader: Reader
    marker: Marker | None
    """The marker that its rows load under. None if it is read only to check the archive's claims."""
    may_fail: bool = False
    """Whether its faults are passed over, because it was retracted."""


class ArchiveRows:
    """The rows of some members, in the archive's order. `file` describes the archive to the readers."""

    def __init__(
        self, contents: Contents, sighting: Sighting, file: SourceFile, wanted: Iterable[WantedMember]
    ) -> None:
        self._contents, self._sighting, self._file = contents, sighting, file
        self._wanted = {item.member.name: item for item in wanted}
        self._streams: dict[str, RowStream] = {}
        self._reports: dict[str, ReadReport] = {}

    def batches(self) -> Iterator[tuple[Marker, pa.Table]]:
        """Yields each batch with its marker. Every member that loads gives at least one."""
        small: list[SourceFile] = []
        size = 0
        with self._contents.open_members(self._sighting, self._wanted) as members:
            for member, content in members:
                is_small = member.size <= TOGETHER_BYTES and self._wanted[member.name].marker
                if small and (not is_small or size > TOGETHER_BYTES):
                    yield from self._read_together(small)
                    small, size = [], 0
                if is_small:
                    small.append(self._file._replace(content=content.read(), member=member.name))
                    size += member.size
                else:
                    yield from self._stream(member.name, content)
        yield from self._read_together(small)

    def report(self) -> ReadReport:
        """Returns the sum of the members' reports, once all have been read."""
        return added_up([(name, self._reports.get(name, ReadReport())) for name in self._wanted])

    def _read_together(self, files: list[SourceFile]) -> Iterator[tuple[Marker, pa.Table]]:
        wanted = [self._wanted[str(file.member)] for file in files]
        readings = wanted[0].reader.read_whole(files) if files else ()
        for file, item, reading in zip(files, wanted, readings, strict=True):
            if isinstance(reading, BadInput):
                raise reading
            if isinstance(reading, WholeFile) and item.marker:
                self._reports[item.member.name] = reading.report
                yield item.marker, reading.table.slice(reading.start, reading.report.rows)
            else:
                yield from self._stream(item.member.name, file.content)

    def _stream(self, name: str, content: bytes | BinaryIO) -> Iterator[tuple[Marker, pa.Table]]:
        wanted = self._wanted[name]
        if name not in self._streams:
            self._streams[name] = wanted.reader.open(self._file._replace(content=content, member=name))
        stream = self._streams[name]
        stream.reopen(content)
        try:
            for batch in stream.batches():
                if wanted.marker:
                    yield wanted.marker, batch
            if wanted.marker and not stream.report.rows:
                yield wanted.marker, stream.schema.empty_table()
        except BadInput:
            if not wanted.may_fail:
                raise
        if not wanted.marker:
            stream.report.warnings.clear()
        self._reports[name] = stream.report
