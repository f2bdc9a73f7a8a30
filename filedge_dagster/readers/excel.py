"""One sheet of an .xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from filedge_dagster.errors import FiledgeError, import_extra
from filedge_dagster.readers import header
from filedge_dagster.readers.json_values import Number
from filedge_dagster.readers.scan import Cells, Scan, listed, shown
from filedge_dagster.readers.unpack import Tap, check_growth, is_blank, unpacked_file

Row = tuple[int, Sequence[Any]]

_LAST_ROW = 1_048_576
_BLOCK_CELLS = 100_000
_BLOCK_BYTES = 8 << 20

# openpyxl warns of styles and extensions that it drops, none of which are values.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


class Workbook:
    def __init__(self, tap: Tap, scan: Scan) -> None:
        self._tap, self._scan = tap, scan
        self.size = tap.size()
        if tap.peek(4) == b"\xd0\xcf\x11\xe0":
            raise scan.refuse(
                "wrong_format", "an .xls or password-protected workbook. Save it as plain .xlsx"
            )
        openpyxl = import_extra("openpyxl", "excel")
        import_extra("defusedxml", "excel")
        with self._decoding():
            # zipfile never gives more than a member's stated size.
            members = zipfile.ZipFile(tap).infolist()
            check_growth(scan, self.size, sum(member.file_size for member in members))
            for member in members:
                check_growth(scan, member.compress_size, member.file_size)
            self._book = openpyxl.load_workbook(tap, read_only=True, data_only=True, keep_links=False)
            self.sheets = {sheet.title: sheet for sheet in self._book.worksheets}

    def chosen(self) -> list[str]:
        """The sheet that the settings name, or else all that are visible."""
        names = list(self.sheets)
        if self._scan.settings.excel is None:
            return [name for name in names if self.sheets[name].sheet_state == "visible"] or names
        sheet = self._scan.settings.excel.sheet
        if isinstance(sheet, int):
            found = names[sheet : sheet + 1] if sheet >= 0 else []
        else:
            found = (
                [sheet]
                if sheet in names
                else [n for n in names if n.strip().lower() == sheet.strip().lower()]
            )
        if not found:
            raise self._scan.refuse(
                "missing_sheet", f"no sheet {sheet!r} among {listed(names)}. Set excel.sheet"
            )
        return found[:1]

    def rows(self, name: str) -> Iterator[Row]:
        """The rows that hold anything, with their numbers."""
        with self._decoding():
            sheet = self.sheets[name]
            # Some writers state too small a size, and openpyxl would stop there.
            sheet.reset_dimensions()
            for number, cells in enumerate(sheet.iter_rows(), 1):
                if number > _LAST_ROW:
                    raise self._scan.refuse("limit_exceeded", f"a sheet has at most {_LAST_ROW:,} rows")
                values = [_value(cell) for cell in cells]
                while values and values[-1] is None:
                    values.pop()
                if any(value is not None and str(value).strip() for value in values):
                    yield number, values

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        with self._tap.decoding(self._scan, "an .xlsx workbook"):
            try:
                yield
            except (FiledgeError, MemoryError):
                raise
            except Exception as error:
                # openpyxl raises whatever a damaged part happens to cause.
                raise OSError(f"{type(error).__name__}: {error}") from error


class _Padded(int):
    """A whole number that its cell shows with leading zeros, such as a postal code."""

    shown: str


def _value(cell: Any) -> Any:
    value = cell.value
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        value = _Padded(value)
        value.shown = str(int(value)).zfill(len(cell.number_format))
    elif type(value) is str and "_x" in value:
        value = re.sub("_x(00[01][0-9A-F])_", lambda found: chr(int(found[1], 16)), value)
    return value


def text_of(value: Any, types: set[str]) -> str | None:
    if value is None or type(value) is str:
        return value or None
    if isinstance(value, _Padded) and "string" in types:
        return value.shown
    if isinstance(value, bool):
        return str(value).lower() if "json" in types else str(value)
    if isinstance(value, float) and types != {"float"} and abs(value) < 1e15:
        # A spreadsheet works to 15 digits. The rest is noise, as in 0.30000000000000004.
        return f"{value:.15g}"
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def candidate(row: Row) -> header.Candidate:
    return header.Candidate(row[0], [text_of(value, {"string"}) or "" for value in row[1]])


@contextmanager
def open_workbook(tap: Tap, scan: Scan) -> Iterator[Workbook | None]:
    """None if the file is blank."""
    scan.unit = "row"
    with unpacked_file(tap, scan) as tap:
        yield None if is_blank(tap) else Workbook(tap, scan)


def read_excel(tap: Tap, scan: Scan) -> Iterator[Cells]:
    with open_workbook(tap, scan) as book:
        found = book and _find_table(book, scan)
        if not book or not found:
            scan.report.blank = True
            return
        name, top = found
        scan.report.dialect.update(excel={"sheet": name}, header_row=top.line)
        places = header.place_columns(top.names, scan, top.line)
        block: list[Row] = []
        size = total = 0
        for row in chain(book.rows(name), [None]):
            if row and row[0] > top.line:
                block.append(row)
                size += sum(len(value) for value in row[1] if type(value) is str)
                check_growth(scan, book.size, total + size)
            if not row or size > _BLOCK_BYTES or len(block) * len(top.names) > _BLOCK_CELLS:
                yield _cells(block, top.names, places, scan)
                block, size, total = [], 0, total + size


def _find_table(book: Workbook, scan: Scan) -> tuple[str, header.Candidate] | None:
    """The one sheet with the declared columns, and its header. None if every sheet is empty."""
    found, first = {}, None
    for name in book.chosen():
        rows = list(map(candidate, islice(book.rows(name), scan.settings.header_row or header.SEARCHED_ROWS)))
        first = first or next(iter(rows), None)
        if top := header.choose_header(rows, scan):
            found[name] = top
    complete = {
        n: top for n, top in found.items() if scan.wanted.required <= scan.wanted.match(top.names).keys()
    }
    if len(complete) > 1:
        raise scan.refuse(
            "ambiguous_sheet", f"the columns are on each of {listed(complete)}. Set excel.sheet"
        )
    if not found and first:
        raise header.no_header(scan, first.names, "Check each source, or set excel.sheet or header_row")
    return next(iter((complete or found).items()), None)


def _cells(block: list[Row], names: Sequence[str], places: dict[str, int], scan: Scan) -> Cells:
    sources = {place: source for source, place in places.items()}
    records = []
    for number, values in block:
        if all(type(v) is str for v in values if v is not None) and header.repeats(
            names, [v or "" for v in values]
        ):
            raise header.repeated_header(scan, number)
        record = dict.fromkeys(places)
        for place, value in enumerate(values):
            if place in sources:
                record[sources[place]] = value
            elif value is not None:
                name = (names[place].strip() if place < len(names) else "") or header.unnamed(place)
                scan.note_undeclared([name])
                record[name] = value
        records.append(record)
    columns, native = {}, {}
    for source in places:
        values = [record[source] for record in records]
        texts = [text_of(value, scan.wanted.types[source]) for value in values]
        try:
            columns[source] = pa.array(texts, pa.string())
        except UnicodeEncodeError:
            raise scan.refuse("invalid_encoding", f"{shown(source)} holds text that is not Unicode") from None
        native[source] = pa.array([type(value) is not str for value in values], pa.bool_())
        for record, value, text in zip(records, values, texts, strict=True):
            if type(value) not in (int, float) or "string" in scan.wanted.types[source]:
                record[source] = text
            elif text:
                record[source] = Number(text)
    return Cells(
        len(block), columns, lambda: [number for number, _ in block], native, records=lambda: records
    )
