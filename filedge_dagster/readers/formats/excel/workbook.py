"""Opens a workbook within the limits, and gives the values in its sheets."""

import copy
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, NamedTuple

from filedge_dagster.core.errors import FiledgeError, import_extra
from filedge_dagster.readers.formats.excel.binary_parts import xls_notes, xlsb_notes
from filedge_dagster.readers.formats.excel.ods_parts import ods_notes
from filedge_dagster.readers.formats.excel.survey import CellNotes
from filedge_dagster.readers.formats.excel.xlsx_parts import SheetSurvey, XlsxPackage
from filedge_dagster.readers.formats.payload import PeekableStream, check_growth
from filedge_dagster.readers.names import listed, shown
from filedge_dagster.readers.scan import FileScan

Row = tuple[int, dict[int, Any]]
"""A row's number from 1, and its values by column from 0. Empty cells are left out."""

# What an XML tag costs in time and a cell in memory, counted in bytes against the limits.
_TAG_BYTES = 200
_CELL_BYTES = 100


class MergedRange(NamedTuple):
    """A range of merged cells. Its value is in its first cell."""

    last_row: int
    columns: range


class Sheet:
    """A sheet's values, in memory."""

    def __init__(
        self, cells: Any, survey: SheetSurvey | CellNotes, in_one_row: bool, book: "Workbook"
    ) -> None:
        self._cells, self._survey, self._in_one_row, self._book = cells, survey, in_one_row, book
        self.merges: defaultdict[int, list[MergedRange]] = defaultdict(list)
        """The merged ranges, by their first row."""
        others = survey.merges if isinstance(survey, CellNotes) else ()
        for (top, left), (bottom, right) in cells.merged_cell_ranges or others:
            self.merges[top + 1].append(MergedRange(bottom + 1, range(left, right + 1)))

    def rows(self) -> Iterator[Row]:
        """The rows that hold more than white space."""
        with self._book.decoding():
            for number, values in self._from_one_row() if self._in_one_row else self._from_grid():
                self._survey.correct(number, values)
                if any(type(value) is not str or value.strip() for value in values.values()):
                    yield number, values

    def _from_grid(self) -> Iterator[Row]:
        # calamine gives the empty rows above the first value, but not the empty columns before it.
        left = self._cells.start[1] if self._cells.start else 0
        grid = self._cells.iter_rows() if self._cells.start else ()
        rows = zip_longest(grid, range(self._survey.last_row), fillvalue=())
        for number, (cells, _) in enumerate(rows, 1):
            yield number, {column: value for column, value in enumerate(cells, left) if value != ""}

    def _from_one_row(self) -> Iterator[Row]:
        assert isinstance(self._survey, SheetSurvey)
        rows: dict[int, dict[int, Any]] = {number: {} for number in self._survey.corrections}
        values: list[Any] = next(iter(self._cells.to_python(skip_empty_area=False)), [])
        for number, column, value in zip(self._survey.rows, self._survey.columns, values, strict=False):
            if value != "":
                rows.setdefault(number, {})[column] = value
        yield from sorted(rows.items())


class Workbook:
    """An open .xlsx, .xls, .xlsb or .ods file whose size has been checked."""

    def __init__(self, stream: PeekableStream, scan: FileScan) -> None:
        self._stream, self._scan = stream, scan
        self._size = stream.size()
        self._calamine = import_extra("python_calamine", "excel")
        self._notes: list[CellNotes] | None = None
        if stream.peek(400).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            cause = "HTML or XML, as web applications export under the name .xls. Save it as .xlsx"
            raise scan.refuse("wrong_format", cause)
        with self.decoding():
            self._notes = self._open_xls() if stream.peek(4) == b"\xd0\xcf\x11\xe0" else self._open_zip()
            # calamine reads every sheet of an .xls or .ods file as it opens it.
            memory = sum(_CELL_BYTES * notes.cells + notes.text_bytes for notes in self._notes or ())
            scan.check_limit("sheet_bytes", "its sheets, each to its last cell, need more memory", memory)
            stream.seek(0)
            self._book = self._calamine.load_workbook(stream)

    def _open_xls(self) -> list[CellNotes]:
        self._scan.check_limit("sheet_bytes", "the workbook needs more memory", self._size)
        olefile = import_extra("olefile", "excel")
        file = olefile.OleFileIO(self._stream)
        if file.exists("EncryptedPackage"):
            raise self._protected()
        data = file.openstream("Workbook" if file.exists("Workbook") else "Book").read()
        if b"\x2f\x00" in (data[20:22], data[24:26]):  # FilePass follows the first or the second record.
            raise self._protected()
        return xls_notes(data)

    def _open_zip(self) -> list[CellNotes] | None:
        """Returns the notes of an .xlsb or .ods file, or None for an .xlsx file."""
        archive = zipfile.ZipFile(self._stream)
        self._check_parts(archive)
        names = set(archive.namelist())
        if "xl/workbook.bin" in names:
            return xlsb_notes(archive)
        if "content.xml" in names:
            if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read(
                "META-INF/manifest.xml"
            ):
                raise self._protected()
            return ods_notes(archive)
        self._package = XlsxPackage(archive)
        return None

    def _protected(self) -> Exception:
        return self._scan.refuse("wrong_format", "a password-protected workbook. Save it without a password")

    def chosen(self) -> list[str]:
        """The sheet that the settings name, or else all that are visible."""
        tabs, library = self._book.sheet_names, self._calamine
        sheets = [tab for tab in self._book.sheets_metadata if tab.typ == library.SheetTypeEnum.WorkSheet]
        names = [tab.name for tab in sheets]
        if self._scan.settings.excel is None:
            return [tab.name for tab in sheets if tab.visible == library.SheetVisibleEnum.Visible] or names
        sheet = self._scan.settings.excel.sheet
        # An index counts every tab, charts too. A number past the last tab is a name, such as 2026.
        tab = tabs[sheet] if isinstance(sheet, int) and 0 <= sheet < len(tabs) else str(sheet)
        found = [tab] if tab in tabs else [n for n in names if n.strip().lower() == tab.strip().lower()]
        if not found or found[0] not in names:
            cause = f"no sheet {sheet!r} among {listed(names)}. Set excel.sheet"
            raise self._scan.refuse("missing_sheet", cause)
        return found[:1]

    def sheet(self, name: str) -> Sheet:
        with self.decoding():
            if self._notes is not None:
                notes = self._notes[self._book.sheet_names.index(name)]
                return Sheet(self._book.get_sheet_by_name(name), notes, False, self)
            part = self._package.sheet_part(self._book.sheet_names.index(name))
            survey = SheetSurvey(self._package, part)
            check_growth(self._scan, self._size, survey.shared_bytes)
            memory = _CELL_BYTES * survey.filled + survey.shared_bytes
            self._scan.check_limit("sheet_bytes", f"the sheet {shown(name)} needs more memory", memory)
            # One stray cell far from the others would make calamine allocate gigabytes.
            sparse = survey.last_row * (survey.last_column + 1) > 4 * len(survey.rows) + 100_000
            book = self._book
            if sparse:
                book = self._calamine.load_workbook(self._package.with_cells_in_one_row(part))
            return Sheet(book.get_sheet_by_name(name), survey, sparse, self)

    def _check_parts(self, archive: zipfile.ZipFile) -> None:
        """Refuses a file that would take too long to parse, before anything parses it."""
        members = archive.infolist()
        cost = sum(member.file_size for member in members)
        most = cost * _TAG_BYTES
        for member in members:
            check_growth(self._scan, self._size, cost, most)
            # zipfile stops at the stated size and calamine does not. One more byte shows a false size.
            longer = copy.copy(member)
            longer.file_size += 1
            untagged = 0
            with archive.open(longer) as part:
                while block := part.read(1 << 16):
                    tags = block.count(b"<")
                    cost += tags * _TAG_BYTES
                    check_growth(self._scan, self._size, cost, most)
                    untagged = 0 if tags else untagged + len(block)
                    if untagged > self._scan.settings.limits.line_bytes and member.filename.endswith(".xml"):
                        self._scan.check_limit("line_bytes", "a cell is longer", member.file_size)
                if part.tell() > member.file_size:
                    raise ValueError("a part is larger than it says")

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Turns any error from a damaged part into `corrupt_file`."""
        with self._stream.decoding(self._scan, "a workbook"):
            try:
                yield
            except (FiledgeError, MemoryError):
                raise
            except BaseException as error:
                # A damaged part may cause any error. A panic in Rust has no class that can be imported.
                if isinstance(error, Exception) or type(error).__name__ == "PanicException":
                    raise OSError(f"{type(error).__name__}: {error}") from error
                raise
