"""Parses many small, clean text files in one Arrow call.

Each file's rows are counted from its own bytes, and the sum must equal what Arrow found. A file with anything
unusual is left to be read alone, so that its error names the right file and line.
"""

from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from filedge_dagster.core.batch_columns import UNDECIDED, has_metadata
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.arrays import is_utf8
from filedge_dagster.readers.contract import ReadReport, WholeFile
from filedge_dagster.readers.formats.group import FileGroup, SmallFile
from filedge_dagster.readers.formats.registry import is_repaired_rows
from filedge_dagster.readers.formats.text import text_blocks, without_footer
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows import footer, subtotals, totals
from filedge_dagster.readers.rows.conversion import ConvertedBlock, RowConverter
from filedge_dagster.readers.rows.sums import typed_values
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types.converter import NeedsSurvey

SMALL_BYTES = 1 << 20
_GROUP_BYTES = 64 << 20
_SPLIT_WAYS = 8


class SmallFileBatcher:
    """Collects files, and reads those with the same header together."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan = plan
        self._groups: dict[object, FileGroup] = {}
        self._last: FileGroup | None = None

    def add(self, place: int, scan: FileScan, data: bytes) -> None:
        """Adds a file to its group, unless it is large, empty or faulty."""
        if not self._plan.format.group or len(data) > SMALL_BYTES or is_repaired_rows(data, scan):
            return
        settings = scan.settings
        if self._plan.origins.columns or scan.summed or scan.counts_lines:
            return
        if settings.header_record or settings.trailer_record or settings.rows_matching:
            return
        with suppress(BadInput):
            text = _decoded(data, scan)
            if footer.may_be_data(scan):
                return
            if self._last is None or not self._last.accepts(text):
                shared = FileScan(scan.name, scan.settings, scan.matcher)
                group = self._plan.format.load(self._plan.format.group)(shared, text)
                self._last = self._groups.setdefault((group.top, *shared.report.dialect.items()), group)
            body = text[len(self._last.top) :].rstrip(b"\r\n")
            if body and not body.isspace():
                self._last.files.append(SmallFile(place, scan, body + b"\n"))

    def read(self) -> Iterator[tuple[int, WholeFile]]:
        """Yields the place and the rows of each file that could be read with others."""
        for group in self._groups.values():
            yield from self._read(group, group.counted())

    def _read(self, group: FileGroup, files: Sequence[SmallFile]) -> Iterator[tuple[int, WholeFile]]:
        """Reads the files together or, if that fails, in ever smaller parts."""
        if len(files) < 2:
            return
        if typed := self._convert(group, files):
            yield from self._divide(group, files, typed)
            return
        step = -(-len(files) // _SPLIT_WAYS)
        for start in range(0, len(files), step):
            yield from self._read(group, files[start : start + step])

    def _convert(self, group: FileGroup, files: Sequence[SmallFile]) -> ConvertedBlock | None:
        """The typed rows of all the files. None unless every row is good and the counts agree."""
        if sum(len(file.body) for file in files) > _GROUP_BYTES:
            return None
        with suppress(BadInput, NeedsSurvey):
            scratch = replace(group.scan, report=ReadReport(), undeclared={})
            cells = group.parse(b"".join(file.body for file in files), files, scratch)
            if cells and cells.rows == sum(file.rows for file in files):
                typed = RowConverter(self._plan, group.scan).convert(cells)
                return typed if typed.clean else None
        return None

    def _divide(
        self, group: FileGroup, files: Sequence[SmallFile], typed: ConvertedBlock
    ) -> Iterator[tuple[int, WholeFile]]:
        """Gives each file its slice of the rows, and its report."""
        table = typed.good_rows()
        counts = [file.rows for file in files]
        spans = list(zip(accumulate(counts, initial=0), counts, strict=False))
        # A file in which a timestamp column is empty must keep that column undecided.
        times = (table[field.name] for field in self._plan.batch_schema if has_metadata(field, UNDECIDED))
        sparse = [column for column in times if 0 < column.null_count < len(column)]
        kinds: dict[tuple[bool, ...], list[SmallFile]] = {}
        for file, span in zip(files, spans, strict=True) if sparse else ():
            empty = tuple(column.slice(*span).null_count == file.rows for column in sparse)
            kinds.setdefault(empty, []).append(file)
        if len(kinds) > 1:
            for alike in kinds.values():
                yield from self._read(group, alike)
            return
        alone = _needing_own_read(typed, spans, group.scan)
        for number, (file, (start, _)) in enumerate(zip(files, spans, strict=True)):
            if number not in alone and group.describe(file, typed.cells, start):
                with suppress(BadInput):
                    file.scan.check_columns()
                    file.scan.report.rows = file.rows
                    yield file.place, WholeFile(table, start, file.scan.finish())


def _decoded(data: bytes, scan: FileScan) -> bytes:
    """A file's text without its footer. Plain UTF-8 takes a shortcut, as there may be many files."""
    settings = scan.settings
    is_plain = settings.encoding in (None, "utf-8") and not settings.skip_footer and b"\0" not in data
    is_whole = len(data) <= settings.limits.line_bytes and data.endswith(b"\n")
    if is_plain and is_whole and not data.startswith(BOM_UTF8) and is_utf8(data):
        scan.report.dialect["encoding"] = "utf-8"
        return data
    return b"".join(without_footer(text_blocks(iter([data]), scan), scan))


def _needing_own_read(typed: ConvertedBlock, spans: Sequence[tuple[int, int]], scan: FileScan) -> set[int]:
    """The files that may hold totals, or whose decimal mark only another file proved."""
    found: set[int] = set()
    if totals.is_checked(scan):
        ends = [start + rows for start, rows in spans]
        found = totals.possible_totals(typed.cells, [end - 1 for end in ends], scan)
        labelled = subtotals.labelled_rows(typed.cells, typed_values(typed, scan), scan)
        found.update(bisect_right(ends, row) for row in labelled)
    for converter in typed.converters:
        if masks := converter.needs_other_rows(typed.cells.columns.get(converter.column.source)):
            unclear, proof = masks
            for number, span in enumerate(spans):
                if unclear.slice(*span).true_count and not proof.slice(*span).true_count:
                    found.add(number)
    return found
