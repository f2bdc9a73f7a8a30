"""An .xlsx file opened within limits, and the values in its sheets."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

from filedge_dagster.core.errors import FiledgeError, import_extra
from filedge_dagster.readers.scan import Scan, listed, shown
from filedge_dagster.readers.unpack import Tap, check_growth, is_blank, unpacked_file

Row = tuple[int, Sequence[Any]]

UNCALCULATED = "=(no saved result)"
_LAST_ROW = 1_048_576
_MOST_TAGS = 500_000
_PARSED_PARTS = re.compile(r"(?:worksheets/.*|sharedStrings|styles|workbook|Content_Types.)\.xml$|\.rels$")
_NO_RESULT = re.compile(rb"(?:</f>|<f [^<>]*/>)(?:<v ?/>|<v></v>|</c>)")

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
            archive = zipfile.ZipFile(tap)
            members = archive.infolist()
            check_growth(scan, self.size, sum(member.file_size for member in members))
            for member in members:
                check_growth(scan, member.compress_size, member.file_size)
            lacking = [self._look_through(archive, m) for m in members if _PARSED_PARTS.search(m.filename)]
            load = partial(openpyxl.load_workbook, tap, read_only=True, keep_links=False)
            book = load(data_only=True)
            self.sheets = {sheet.title: sheet for sheet in book.worksheets}
            self._tabs: list[str] = book.sheetnames
            self._formulas = load(data_only=False) if any(lacking) else None

    def _look_through(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
        """Refuse a part whose rows or texts are too large to hold. True if a formula may lack its result."""
        size = tags = 0
        lacking, tail = False, b""
        with archive.open(member) as part:
            while block := part.read(1 << 16):
                lacking = lacking or (b"<f" in block and bool(_NO_RESULT.search(tail + block)))
                tail = block[-200:]
                ends = b"row>" in block or b"si>" in block
                size, tags = (0, 0) if ends else (size + len(block), tags + block.count(b"<"))
                if size > self._scan.settings.limits.line_bytes:
                    raise self._scan.past_limit("line_bytes", f"a row in {shown(member.filename)} is longer")
                if tags > _MOST_TAGS:
                    cause = f"{shown(member.filename)} has more than {_MOST_TAGS:,} tags in one piece"
                    raise self._scan.refuse("limit_exceeded", cause)
        return lacking

    def chosen(self) -> list[str]:
        """The sheet that the settings name, or else all that are visible."""
        names = list(self.sheets)
        if self._scan.settings.excel is None:
            return [name for name in names if self.sheets[name].sheet_state == "visible"] or names
        sheet = self._scan.settings.excel.sheet
        # An index counts every tab, charts too. A number past the last tab is a name, such as 2026.
        tab = self._tabs[sheet] if isinstance(sheet, int) and 0 <= sheet < len(self._tabs) else str(sheet)
        found = [tab] if tab in self._tabs else [n for n in names if n.strip().lower() == tab.strip().lower()]
        if not found or found[0] not in names:
            raise self._scan.refuse(
                "missing_sheet", f"no sheet {sheet!r} among {listed(names)}. Set excel.sheet"
            )
        return found[:1]

    def rows(self, name: str) -> Iterator[Row]:
        """The rows that hold anything, with their numbers."""
        with self._decoding():
            formulas = _all_rows(self._formulas[name]) if self._formulas else repeat(())
            for number, (cells, written) in enumerate(
                zip(_all_rows(self.sheets[name]), formulas, strict=False), 1
            ):
                if number > _LAST_ROW:
                    raise self._scan.refuse("limit_exceeded", f"a sheet has at most {_LAST_ROW:,} rows")
                values = [_value(cell) for cell in cells]
                for place, cell in enumerate(written):
                    if cell.data_type == "f" and values[place] is None and cells[place].data_type == "n":
                        values[place] = UNCALCULATED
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


def _all_rows(sheet: Any) -> Iterator[Any]:
    # Some writers state too small a size, and openpyxl would stop there.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


class Padded(int):
    """A whole number that its cell shows with leading zeros, such as a postal code."""

    shown: str


def _value(cell: Any) -> Any:
    value = cell.value
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        value = Padded(value)
        value.shown = str(int(value)).zfill(len(cell.number_format))
    elif type(value) is str and "_x" in value:
        value = re.sub("_x(00[01][0-9A-F])_", lambda found: chr(int(found[1], 16)), value)
    return value


@contextmanager
def open_workbook(tap: Tap, scan: Scan) -> Iterator[Workbook | None]:
    """None if the file is blank."""
    scan.unit = "row"
    with unpacked_file(tap, scan) as tap:
        yield None if is_blank(tap) else Workbook(tap, scan)
