"""Many small, clean text files in one Arrow call.

Each file's rows are counted from its own bytes, and the sum must be what Arrow found. Whatever is unusual is
left to be read alone, which also gives the error its file and line.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import Reading, ReadReport
from filedge_dagster.readers.convert import NeedsSurvey
from filedge_dagster.readers.formats import is_repaired_rows
from filedge_dagster.readers.plan import Plan
from filedge_dagster.readers.rows import Typist
from filedge_dagster.readers.scan import Cells, Scan
from filedge_dagster.readers.text import text_blocks, with_line_feeds
from filedge_dagster.readers.totals import warn_of_totals

SMALL_BYTES = 1 << 20
_GROUP_BYTES = 64 << 20
_WAYS = 8


class Member(NamedTuple):
    place: int
    scan: Scan
    body: bytes
    rows: int


class Together:
    """Collects files, and reads those with the same top lines as one."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._groups: dict[bytes, _Group] = {}
        self._last: _Group | None = None

    def add(self, place: int, scan: Scan, data: bytes) -> None:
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

    def read(self) -> Iterator[tuple[int, Reading]]:
        for group in self._groups.values():
            yield from self._read(group, group.members())

    def _text(self, data: bytes, scan: Scan) -> bytes:
        settings = scan.settings
        plain = settings.encoding in (None, "utf-8") and len(data) <= settings.limits.line_bytes
        if plain and data.endswith(b"\n") and data.isascii() and b"\0" not in data:
            scan.report.dialect["encoding"] = "utf-8"
            return data
        return b"".join(text_blocks(iter([data]), scan))

    def _group_of(self, text: bytes, name: str) -> "_Group":
        if self._last is None or not self._last.starts(text):
            plan = self._plan
            kind = {"ndjson": _Ndjson, "fixed_width": _FixedWidth}.get(str(plan.settings.format), _Delimited)
            group = kind(Scan(name, plan.settings, plan.wanted), text)
            self._last = self._groups.setdefault(group.top, group)
        return self._last

    def _read(self, group: "_Group", members: Sequence[Member]) -> Iterator[tuple[int, Reading]]:
        if len(members) < 2:
            return
        readings = self._as_one(group, members) if sum(len(m.body) for m in members) <= _GROUP_BYTES else None
        if readings is not None:
            yield from readings
            return
        step = -(-len(members) // _WAYS)
        for start in range(0, len(members), step):
            yield from self._read(group, members[start : start + step])

    def _as_one(self, group: "_Group", members: Sequence[Member]) -> list[tuple[int, Reading]] | None:
        rows = sum(member.rows for member in members)
        try:
            cells = group.parse(members, rows)
            if cells is None or cells.rows != rows:
                return None
            typed = Typist(self._plan, group.scan.report.dialect.get("delimiter")).type(cells)
        except (BadInput, NeedsSurvey):
            return None
        if not typed.clean:
            return None
        table = typed.good_rows()
        starts = accumulate((member.rows for member in members), initial=0)
        read = [
            (m, start) for m, start in zip(members, starts, strict=False) if group.describe(m, cells, start)
        ]
        if read:
            warn_of_totals(table, [start + m.rows - 1 for m, start in read], [m.scan for m, _ in read])
        for member, _ in read:
            member.scan.report.rows = member.rows
        return [(member.place, Reading(table, start, member.scan.finish())) for member, start in read]


class _Group:
    top = b""
    """The bytes above the first row, which all members have."""

    def __init__(self, scan: Scan, text: bytes) -> None:
        self.scan = scan
        self.files: list[tuple[int, Scan, bytes]] = []

    def starts(self, text: bytes) -> bool:
        return True

    def members(self) -> list[Member]:
        files = ((place, scan, with_line_feeds(body)) for place, scan, body in self.files)
        return [Member(place, scan, body, body.count(b"\n")) for place, scan, body in files]

    def parse(self, members: Sequence[Member], rows: int) -> Cells | None:
        """A file never has more rows than were counted, so if the sums agree then each count does."""
        raise NotImplementedError

    def describe(self, member: Member, cells: Cells, start: int) -> bool:
        """Fill in a member's report. False if it must be read alone after all."""
        raise NotImplementedError

    def scratch(self) -> Scan:
        return replace(self.scan, report=ReadReport(), undeclared={})


class _FixedWidth(_Group):
    def parse(self, members: Sequence[Member], rows: int) -> Cells | None:
        from filedge_dagster.readers.fixed_width import parse_lines

        if self.scan.settings.header_row:
            return None
        return parse_lines(b"".join(member.body for member in members), self.scratch(), 1)[0]

    def describe(self, member: Member, cells: Cells, start: int) -> bool:
        from filedge_dagster.readers.fixed_width import is_header

        return not is_header(cells.columns, start)


class _Ndjson(_Group):
    def parse(self, members: Sequence[Member], rows: int) -> Cells | None:
        from filedge_dagster.readers.ndjson import Parser

        return Parser(self.scratch()).by_arrow(b"".join(member.body for member in members), rows, 1)

    def describe(self, member: Member, cells: Cells, start: int) -> bool:
        for key, column in cells.others.items():
            if column.slice(start, member.rows).null_count < member.rows:
                member.scan.note_undeclared([key])
            elif json.dumps(key, ensure_ascii=False).encode() in member.body:
                return False
        # A file with no value in any declared column may have none of them.
        columns = (column.slice(start, member.rows) for column in cells.columns.values())
        return bool(self.scan.wanted.required) or any(column.null_count < member.rows for column in columns)


class _Delimited(_Group):
    def __init__(self, scan: Scan, text: bytes) -> None:
        from filedge_dagster.readers.delimited import find_layout

        super().__init__(scan, text)
        self._layout = find_layout(text, scan)
        self.top = text[: self._layout.body_start]
        # With fewer names, a better header might follow in some file.
        self._certain = len(self._layout.places) >= min(2, len(scan.wanted.types))

    def starts(self, text: bytes) -> bool:
        return self._certain and text.startswith(self.top)

    def members(self) -> list[Member]:
        counts = self._layout.grammar.count_records([body for _, _, body in self.files])
        return [Member(*file, rows) for file, rows in zip(self.files, counts, strict=True) if rows]

    def parse(self, members: Sequence[Member], rows: int) -> Cells | None:
        from filedge_dagster.readers.delimited import parse_rows

        data, layout = b"".join(member.body for member in members), self._layout
        if layout.skip_space or not layout.grammar.is_strict(data):
            data = layout.grammar.tidied(data, layout.skip_space)
        return parse_rows(data, layout, self.scratch(), 1)[0]

    def describe(self, member: Member, cells: Cells, start: int) -> bool:
        scan, shared = member.scan, self.scan
        scan.report.dialect.update(shared.report.dialect)
        scan.report.warnings.extend(replace(warning, path=scan.name) for warning in shared.report.warnings)
        for name, column in cells.others.items():
            if name in shared.undeclared or column.slice(start, member.rows).null_count < member.rows:
                scan.note_undeclared([name])
        return True
