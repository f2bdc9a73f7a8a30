"""Many small, clean text files in one Arrow call.

Each file's rows are counted from its own bytes, and the sum must be what Arrow found. Whatever is unusual is
left to be read alone, which also gives the error its file and line.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.batches import is_undecided
from filedge_dagster.readers.contract import ReadReport, WholeFile
from filedge_dagster.readers.formats.footer import text_without_footer
from filedge_dagster.readers.formats.registry import is_repaired_rows
from filedge_dagster.readers.formats.text import text_blocks, with_line_feeds
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows import totals
from filedge_dagster.readers.rows.conversion import RowConverter
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types.converter import NeedsSurvey

SMALL_BYTES = 1 << 20
_GROUP_BYTES = 64 << 20
_WAYS = 8


class SmallFile(NamedTuple):
    place: int
    scan: FileScan
    body: bytes
    rows: int


class SmallFileBatcher:
    """Collects files, and reads those with the same top lines as one."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan = plan
        self._groups: dict[object, _Group] = {}
        self._last: _Group | None = None

    def add(self, place: int, scan: FileScan, data: bytes) -> None:
        """Take a file if it may be fit. `read` says which were."""
        try:
            if len(data) <= SMALL_BYTES and not is_repaired_rows(data, scan):
                text = self._text(data, scan)
                group = self._group_of(text, scan.name)
                body = text[len(group.top) :].rstrip(b"\r\n")
                if body and not body.isspace():
                    group.files.append((place, scan, body + b"\n"))
        except BadInput:
            return

    def read(self) -> Iterator[tuple[int, WholeFile]]:
        for group in self._groups.values():
            yield from self._read(group, group.members())

    def _text(self, data: bytes, scan: FileScan) -> bytes:
        settings = scan.settings
        if settings.skip_footer:
            return b"".join(text_without_footer(text_blocks(iter([data]), scan), scan))
        plain = settings.encoding in (None, "utf-8") and len(data) <= settings.limits.line_bytes
        if plain and data.endswith(b"\n") and data.isascii() and b"\0" not in data:
            scan.report.dialect["encoding"] = "utf-8"
            return data
        return b"".join(text_blocks(iter([data]), scan))

    def _group_of(self, text: bytes, name: str) -> "_Group":
        if self._last is None or not self._last.starts(text):
            plan = self._plan
            kind = {"ndjson": _Ndjson, "fixed_width": _FixedWidth}.get(str(plan.settings.format), _Delimited)
            group = kind(FileScan(name, plan.settings, plan.matcher), text)
            self._last = self._groups.setdefault(group.key(), group)
        return self._last

    def _read(self, group: "_Group", members: Sequence[SmallFile]) -> Iterator[tuple[int, WholeFile]]:
        if len(members) < 2:
            return
        readings = (
            self._read_together(group, members) if sum(len(m.body) for m in members) <= _GROUP_BYTES else None
        )
        if readings is not None:
            yield from readings
            return
        step = -(-len(members) // _WAYS)
        for start in range(0, len(members), step):
            yield from self._read(group, members[start : start + step])

    def _read_together(
        self, group: "_Group", members: Sequence[SmallFile]
    ) -> list[tuple[int, WholeFile]] | None:
        rows = sum(member.rows for member in members)
        try:
            cells = group.parse(members, rows)
            if cells is None or cells.rows != rows:
                return None
            row_converter = RowConverter(self._plan, group.scan)
            typed = row_converter.type(cells)
        except (BadInput, NeedsSurvey):
            return None
        if not typed.clean:
            return None
        table = typed.good_rows()
        starts = list(accumulate((member.rows for member in members[:-1]), initial=0))
        if len(kinds := self._by_times_present(table, members, starts)) > 1:
            return [reading for alike in kinds for reading in self._read(group, alike)]
        doubtful = _needing_own_read(row_converter, cells, members, starts, group.scan)
        readings = []
        for number, (member, start) in enumerate(zip(members, starts, strict=True)):
            if number not in doubtful and group.describe(member, cells, start):
                try:
                    member.scan.check_columns()
                except BadInput:
                    continue
                member.scan.report.rows = member.rows
                readings.append((member.place, WholeFile(table, start, member.scan.finish())))
        return readings

    def _by_times_present(
        self, table: pa.Table, members: Sequence[SmallFile], starts: Sequence[int]
    ) -> list[Sequence[SmallFile]]:
        """Group the files by the timestamp columns that they leave empty, and so undecided."""
        columns = (table[field.name] for field in self._plan.batch_schema if is_undecided(field))
        sparse = [column for column in columns if 0 < column.null_count < len(column)]
        if not sparse:
            return [members]
        kinds: dict[tuple[bool, ...], list[SmallFile]] = {}
        for member, start in zip(members, starts, strict=True):
            empty = tuple(column.slice(start, member.rows).null_count == member.rows for column in sparse)
            kinds.setdefault(empty, []).append(member)
        return list(kinds.values())


def _needing_own_read(
    row_converter: RowConverter,
    cells: CellBlock,
    members: Sequence[SmallFile],
    starts: Sequence[int],
    scan: FileScan,
) -> set[int]:
    """The members that may end in totals, or whose values were settled by another file's."""
    spans = [(start, member.rows) for member, start in zip(members, starts, strict=True)]
    found: set[int] = set()
    if totals.is_checked(scan):
        found = totals.possible_totals(cells, [start + rows - 1 for start, rows in spans], scan)
    for converter in row_converter.converters:
        if masks := converter.needs_other_rows(cells.columns.get(converter.column.source)):
            unclear, proof = masks
            found.update(
                number
                for number, span in enumerate(spans)
                if unclear.slice(*span).true_count and not proof.slice(*span).true_count
            )
    return found


class _Group:
    top = b""
    """The bytes above the first row, which all members have."""

    def __init__(self, scan: FileScan, text: bytes) -> None:
        self.scan = scan
        self.files: list[tuple[int, FileScan, bytes]] = []

    def key(self) -> object:
        """What the files of one group have in common."""
        return self.top, *self.scan.report.dialect.items()

    def starts(self, text: bytes) -> bool:
        return True

    def members(self) -> list[SmallFile]:
        files = ((place, scan, with_line_feeds(body)) for place, scan, body in self.files)
        return [SmallFile(place, scan, body, body.count(b"\n")) for place, scan, body in files]

    def parse(self, members: Sequence[SmallFile], rows: int) -> CellBlock | None:
        """A file never has more rows than were counted, so if the sums agree then each count does."""
        raise NotImplementedError

    def describe(self, member: SmallFile, cells: CellBlock, start: int) -> bool:
        """Fill in a member's report. False if it must be read alone after all."""
        raise NotImplementedError

    def scratch(self) -> FileScan:
        return replace(self.scan, report=ReadReport(), undeclared={})


class _FixedWidth(_Group):
    def parse(self, members: Sequence[SmallFile], rows: int) -> CellBlock | None:
        from filedge_dagster.readers.formats.fixed_width import FixedWidthParser

        encodings = {member.scan.report.dialect["encoding"] for member in members}
        if self.scan.settings.header_row or len(encodings) > 1:
            return None
        scan, data = self.scratch(), b"".join(member.body for member in members)
        scan.report.dialect["encoding"] = encodings.pop()
        parser = FixedWidthParser(scan)
        cells, _ = parser.parse(data, 1)
        # Among lines of several lengths, a file that is padded in bytes would go unnoticed.
        return cells if len(parser.lengths) < 2 or data.isascii() else None

    def describe(self, member: SmallFile, cells: CellBlock, start: int) -> bool:
        from filedge_dagster.readers.formats.fixed_width import is_header

        return not is_header(cells.columns, start)


class _Ndjson(_Group):
    def parse(self, members: Sequence[SmallFile], rows: int) -> CellBlock | None:
        from filedge_dagster.readers.formats.ndjson.parser import NdjsonParser

        return NdjsonParser(self.scratch()).by_arrow(b"".join(member.body for member in members), rows, 1)

    def describe(self, member: SmallFile, cells: CellBlock, start: int) -> bool:
        for key, column in cells.others.items():
            if column.slice(start, member.rows).null_count < member.rows:
                member.scan.note_undeclared([key])
            elif json.dumps(key, ensure_ascii=False).encode() in member.body:
                return False
        return True


class _Delimited(_Group):
    def __init__(self, scan: FileScan, text: bytes) -> None:
        from filedge_dagster.readers.formats.delimited.layout import find_layout

        super().__init__(scan, text)
        self._layout = find_layout(text, scan)
        self.top = text[: self._layout.body_start]
        # With fewer names, a better header might follow in some file.
        self._certain = len(self._layout.places) >= min(2, len(scan.matcher.types))
        if scan.settings.header_row == 0:
            # Each file's own rows show its separator, and whether spaces pad its cells.
            self._certain = False

    def starts(self, text: bytes) -> bool:
        return self._certain and text.startswith(self.top)

    def members(self) -> list[SmallFile]:
        counts = self._layout.grammar.count_records([body for _, _, body in self.files])
        return [SmallFile(*file, rows) for file, rows in zip(self.files, counts, strict=True) if rows]

    def parse(self, members: Sequence[SmallFile], rows: int) -> CellBlock | None:
        from filedge_dagster.readers.formats.delimited.parser import parse_rows

        data, layout = b"".join(member.body for member in members), self._layout
        if layout.skip_space or not layout.grammar.is_strict(data):
            data = layout.grammar.normalized(data, layout.skip_space)
        return parse_rows(data, layout, self.scratch(), 1)[0]

    def describe(self, member: SmallFile, cells: CellBlock, start: int) -> bool:
        scan, shared = member.scan, self.scan
        scan.report.dialect.update(shared.report.dialect)
        scan.absent, scan.names_are_certain = shared.absent, shared.names_are_certain
        scan.report.warnings.extend(replace(warning, path=scan.name) for warning in shared.report.warnings)
        for name, column in cells.others.items():
            if name in shared.undeclared or column.slice(start, member.rows).null_count < member.rows:
                scan.note_undeclared([name])
        return True
