"""Parses many small, clean text files in one Arrow call.

Each file's rows are counted from its own bytes, and the sum must equal what Arrow found. A file with anything
unusual is left to be read alone, so that its error names the right file and line.
"""

from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate

import pyarrow as pa

from filedge_dagster.core.batch_columns import UNDECIDED, has_metadata
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.arrays import is_utf8
from filedge_dagster.readers.contract import ReadReport, SourceFile, WholeFile
from filedge_dagster.readers.formats.data_lines import between_records, counting_lines
from filedge_dagster.readers.formats.group import FileGroup, SmallFile
from filedge_dagster.readers.formats.registry import is_repaired_rows
from filedge_dagster.readers.formats.text import count_lines
from filedge_dagster.readers.new_columns import added_columns
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows import footer, subtotals, totals
from filedge_dagster.readers.rows.control_totals import exact_sum
from filedge_dagster.readers.rows.conversion import ConvertedBlock, RowConverter
from filedge_dagster.readers.rows.sums import typed_values
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types.converter import NeedsSurvey

SMALL_BYTES = 1 << 20
_PART_BYTES = 2 << 20
"""How much is parsed in one call. More would leave the processor's cache, and take fresh memory."""
_SPLIT_WAYS = 8


class SmallFileBatcher:
    """Collects files, and reads those with the same header together."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan = plan
        self._groups: dict[object, FileGroup] = {}
        self._last: FileGroup | None = None
        self._payloads: dict[int, bytes] = {}
        """By place, the files that must be read again if they bring columns to add."""
        self._wider: dict[ReadPlan, SmallFileBatcher] = {}

    def add(self, place: int, scan: FileScan, data: bytes) -> None:
        """Adds a file to its group, unless it is large, empty or faulty."""
        plan = self._plan
        if not plan.format.group or len(data) > SMALL_BYTES or is_repaired_rows(data, scan):
            return
        with suppress(BadInput):
            text = _decoded(data, scan)
            if footer.may_be_data(scan):
                return
            if self._last is None or not self._last.accepts(text):
                shared = FileScan(scan.name, scan.settings, scan.matcher)
                group = plan.format.load(plan.format.group)(shared, text)
                self._last = self._groups.setdefault((group.top, *shared.report.dialect.items()), group)
            if file := self._small_file(place, scan, text, self._last):
                self._last.files.append(file)
            if scan.settings.on_new_column == "add":
                self._payloads[place] = data

    def _small_file(self, place: int, scan: FileScan, text: bytes, group: FileGroup) -> SmallFile | None:
        """A file's rows as its group joins them. None if it has no row, or must be read alone."""
        origins, body = self._plan.origins, text[len(group.top) :]
        if scan.settings.rows_matching:
            if origins.has_lines:
                return None
            body = group.only_rows(body, scan)
        needs_no_copy = body.endswith(b"\n") and body[0] not in b"\r\n" and body[-2] not in b"\r\n"
        rows = body if needs_no_copy else body.strip(b"\r\n") + b"\n"
        if rows.isspace():
            return None
        if not origins.columns:
            return SmallFile(place, scan, rows)
        lines = range(0)
        if origins.has_lines:
            first = 1 + count_lines(text[: len(text) - len(body.lstrip(b"\r\n"))])
            lines = range(first, first + count_lines(rows))
        return None if scan.is_redrop else SmallFile(place, scan, rows, 0, origins.values(scan), lines)

    def read(self) -> Iterator[tuple[int, WholeFile]]:
        """Yields the place and the rows of each file that could be read with others."""
        for group in self._groups.values():
            files = group.counted()
            if self._plan.origins.has_lines:
                files = [file for file in files if file.rows == len(file.lines)]
            parts = list(_in_parts(files))
            with ThreadPoolExecutor(2, "filedge-parser") as parsers:
                converted = (parsers.map if len(parts) > 1 else map)(partial(self._convert, group), parts)
                for part, typed in zip(parts, converted, strict=True):
                    yield from self._divide(group, part, typed) if typed else self._split(group, part)
        for batcher in self._wider.values():
            yield from batcher.read()

    def _read(self, group: FileGroup, files: Sequence[SmallFile]) -> Iterator[tuple[int, WholeFile]]:
        """Reads the files together or, if that fails, in ever smaller parts."""
        typed = self._convert(group, files)
        return self._divide(group, files, typed) if typed else self._split(group, files)

    def _split(self, group: FileGroup, files: Sequence[SmallFile]) -> Iterator[tuple[int, WholeFile]]:
        if (step := -(-len(files) // _SPLIT_WAYS)) < 2:
            return  # Each file is read alone.
        for start in range(0, len(files), step):
            yield from self._read(group, files[start : start + step])

    def _convert(self, group: FileGroup, files: Sequence[SmallFile]) -> ConvertedBlock | None:
        """The typed rows of all the files. None unless every row is good and the counts agree."""
        if len(files) < 2:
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
        table, origins = typed.good_rows(), self._plan.origins
        counts = [file.rows for file in files]
        spans = list(zip(accumulate(counts, initial=0), counts, strict=False))
        if len(kinds := self._by_kind_of_times(table, files, spans)) > 1:
            for alike in kinds:
                yield from self._read(group, alike)
            return
        if origins.columns:
            owners = [(file.values or {}, file.rows) for file in files]
            table = origins.added_to(table, owners, lambda: [line for file in files for line in file.lines])
        columns = dict(zip((column.dest for column in group.scan.matcher.columns), typed.arrays, strict=True))
        alone = _needing_own_read(typed, spans, group.scan)
        for number, (file, (start, _)) in enumerate(zip(files, spans, strict=True)):
            if number not in alone and group.describe(file, typed.cells, start):
                with suppress(BadInput):
                    scan = file.scan
                    scan.check_columns()
                    if file.place in self._payloads and self._passed_on(file):
                        continue
                    scan.report.rows = file.rows
                    for dest in scan.summed:
                        scan.report.totals[dest] = exact_sum(columns[dest].slice(start, file.rows))
                    yield file.place, WholeFile(table, start, scan.finish())

    def _by_kind_of_times(
        self, table: pa.Table, files: Sequence[SmallFile], spans: Sequence[tuple[int, int]]
    ) -> list[list[SmallFile]]:
        """Sorts files apart whose undecided timestamp columns differ in being empty, or in having a zone."""
        times = (table[field.name] for field in self._plan.batch_schema if has_metadata(field, UNDECIDED))
        sparse = [column for column in times if 0 < column.null_count < len(column)]
        outside = [column.dest for column in self._plan.origins.columns if column.type == "timestamp"]
        kinds: dict[object, list[SmallFile]] = {}
        for file, span in zip(files, spans, strict=True) if sparse or outside else ():
            empty = [column.slice(*span).null_count == file.rows for column in sparse]
            stated = ((file.values or {})[dest] for dest in outside)
            kinds.setdefault((*empty, *(time and bool(time.tzinfo) for time in stated)), []).append(file)
        return list(kinds.values())

    def _passed_on(self, file: SmallFile) -> bool:
        """Gives a file with columns to add to a batcher that loads them. Returns False if it has none."""
        scan = file.scan
        if (plan := self._plan.with_added(added_columns(self._plan, scan, {}))) is self._plan:
            return False
        source = SourceFile(
            scan.name, "", b"", False, scan.member, scan.provenance, scan.summed, scan.counts_lines
        )
        batcher = self._wider.setdefault(plan, SmallFileBatcher(plan))
        batcher.add(file.place, plan.new_scan(source), self._payloads[file.place])
        return True


def _in_parts(files: Sequence[SmallFile]) -> Iterator[Sequence[SmallFile]]:
    """Yields runs of files of about `_PART_BYTES`. The last takes in a rest that is smaller."""
    ends = list(accumulate(len(file.body) for file in files))
    start = 0
    while start < len(files):
        before = ends[start] - len(files[start].body)
        is_last = ends[-1] - before < 2 * _PART_BYTES
        end = len(files) if is_last else bisect_right(ends, before + _PART_BYTES) + 1
        yield files[start:end]
        start = end


def _decoded(data: bytes, scan: FileScan) -> bytes:
    """A file's text without its records and its footer.

    Plain UTF-8 takes a shortcut, as there may be many files.
    """
    settings = scan.settings
    is_all_data = not (
        settings.skip_footer or settings.header_record or settings.trailer_record or scan.counts_lines
    )
    is_plain = is_all_data and settings.encoding in (None, "utf-8") and b"\0" not in data
    is_whole = len(data) <= settings.limits.line_bytes and data.endswith(b"\n")
    if is_plain and is_whole and not data.startswith(BOM_UTF8) and is_utf8(data):
        scan.report.dialect["encoding"] = "utf-8"
        return data
    return b"".join(counting_lines(between_records(iter([data]), scan), scan))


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
