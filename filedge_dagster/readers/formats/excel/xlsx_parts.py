"""Reads number formats, error cells, formulas and the size of each sheet from an .xlsx file's XML.

calamine gives no number formats, takes an error or a formula without a result for an empty cell, and
allocates the whole rectangle around a sheet's cells.
"""

import io
import posixpath
import re
import zipfile
from array import array
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, BinaryIO, NoReturn
from xml.parsers import expat

from filedge_dagster.readers.formats.excel import number_formats
from filedge_dagster.readers.formats.excel.number_formats import NumberFormat, formatted_value, parse_format

Attributes = dict[str, str]
Handler = Callable[..., None] | None

UNCALCULATED = "=(no saved result)"
LAST_COLUMN = 16_384
_EXACT_DIGITS = 15
_POSITIONS = re.compile(
    rb"(<!\[CDATA\[.*?]]>|<!--.*?-->)|</?(?:\w+:)?(?:row|dimension)\b[^<>]*>"
    rb"""|(<(?:\w+:)?c\b[^<>]*?)\sr\s*=\s*["'][^"']*["']""",
    re.DOTALL,
)


def parse_part(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, start: Handler, end: Handler, text: Handler
) -> None:
    """Calls the handlers for the XML in one part of a workbook."""
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_entities
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = text
    with archive.open(member) as stream:
        while block := stream.read(1 << 20):
            if b"\0" in block:
                raise ValueError("a part is not in UTF-8, and calamine would take it for empty")
            parser.Parse(block)
    parser.Parse(b"", True)


class XlsxPackage:
    """The parts of an .xlsx file. Its methods raise whatever a damaged part happens to cause."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_part_name(member.filename): member for member in archive.infolist()}
        main = self._relations("")["officeDocument"]
        self._related = self._relations(main)
        book = self._elements(main, "sheet", "workbookPr", "calcPr")
        sheets = (found for tag, found in book if tag == "sheet")
        self._sheet_ids = [{_local(key): found[key] for key in found}["id"] for found in sheets]
        flags = {key for _, found in book for key, value in found.items() if value in ("1", "true")}
        self.from_1904 = "date1904" in flags
        self.asks_for_calculation = "fullCalcOnLoad" in flags

    def sheet_part(self, tab: int) -> str:
        return self._related[self._sheet_ids[tab]]

    @cached_property
    def formats(self) -> dict[str, NumberFormat]:
        """The formats that change what a number means, by the `s` attribute of a cell."""
        styles = self._elements(self._related.get("styles"), "numFmt", "cellXfs", "xf", "dxfs")
        known: dict[int, NumberFormat | None] = dict(number_formats.BUILT_IN)
        section, numbers = "", []
        for tag, found in styles:
            if tag == "numFmt" and not section:
                known[int(found["numFmtId"])] = parse_format(found.get("formatCode", ""))
            elif tag == "xf" and section == "cellXfs":
                numbers.append(int(found.get("numFmtId", 0)))
            elif tag in ("cellXfs", "dxfs"):
                section = tag
        return {str(style): kept for style, number in enumerate(numbers) if (kept := known.get(number))}

    @cached_property
    def string_sizes(self) -> "array[int]":
        """The length of each shared string, which calamine copies into every cell that has it."""
        sizes = array("q", [0])

        def start(name: str, _: Attributes) -> None:
            if _local(name) == "si":
                sizes.append(0)

        def count(text: str) -> None:
            sizes[-1] += len(text)

        self.parse(self._related.get("sharedStrings"), start, None, count)
        return sizes[1:]

    def with_cells_in_one_row(self, part: str) -> BinaryIO:
        """A copy of the workbook with all cells of one sheet in a single row, which needs little memory."""
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as archive:
            for name, member in self._members.items():
                if name.endswith((".xml", ".rels")):
                    data = self._archive.read(member)
                    data = _POSITIONS.sub(rb"\1\2", data) if name == part else data
                    archive.writestr(member.filename, data)
        copy.seek(0)
        return copy

    def parse(self, part: str | None, start: Handler, end: Handler = None, text: Handler = None) -> None:
        """Calls the handlers for a part's XML, if the file has that part."""
        if part in self._members:
            parse_part(self._archive, self._members[part], start, end, text)

    def _elements(self, part: str | None, *tags: str) -> list[tuple[str, Attributes]]:
        found = []

        def start(name: str, attributes: Attributes) -> None:
            if _local(name) in tags:
                found.append((_local(name), attributes))

        self.parse(part, start)
        return found

    def _relations(self, part: str) -> dict[str, str]:
        """The parts that `part` refers to, by the relation's id and by the last word of its type."""
        folder, name = posixpath.split(part)
        return {
            key: _part_name(posixpath.join(folder, found["Target"].replace("\\", "/")))
            for _, found in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
            for key in (found["Id"], found.get("Type", "").rpartition("/")[2])
        }


class SheetSurvey:
    """What one pass over a sheet's XML shows. Rows count from 1, and columns from 0."""

    def __init__(self, package: XlsxPackage, part: str) -> None:
        self.rows, self.columns = array("l"), array("h")
        """The position of each cell, in the file's order."""
        self.corrections: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        """By row and column, the values that calamine gives wrongly or not at all."""
        self.filled = self.last_row = self.last_column = self.shared_bytes = 0
        self._package = package
        self._row, self._column = 0, -1
        self._cell: Attributes = {}
        self._children: set[str] = set()
        self._text: list[str] = []
        self._zero_formulas: list[tuple[int, int]] = []
        self._calculated = not package.asks_for_calculation
        package.parse(part, self._start, self._end, self._text.append)
        # Libraries that cannot calculate save 0 for every formula, and ask the spreadsheet to do it.
        for row, column in () if self._calculated else self._zero_formulas:
            self.corrections[row][column] = UNCALCULATED

    def correct(self, number: int, values: dict[int, Any]) -> None:
        """Puts the true values into a row that calamine gave."""
        values.update(self.corrections.get(number, ()))

    def _start(self, name: str, attributes: Attributes) -> None:
        tag = _local(name)
        self._text.clear()
        if tag == "c":
            self._cell, self._children = attributes, set()
            row, self._column = self._row, self._column + 1
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                row, self._column = int(reference[len(letters) :]), _column_number(letters)
            if self._column >= LAST_COLUMN:
                raise ValueError("a row has more cells than a sheet has columns")
            self.rows.append(row)
            self.columns.append(self._column)
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), -1
        else:
            self._children.add(tag)

    def _end(self, name: str) -> None:
        tag = _local(name)
        if tag == "v":
            self._note_value("".join(self._text).strip())
        elif tag == "c" and self._children:
            self.filled += 1
            if self.rows[-1] > self.last_row:
                self.last_row = self.rows[-1]
            if self._column > self.last_column:
                self.last_column = self._column
            if "f" in self._children and self._children.isdisjoint(("v", "is")):
                self._correct(UNCALCULATED)

    def _note_value(self, text: str) -> None:
        kind = self._cell.get("t", "n")
        if not text:
            if kind != "str":
                self._children.discard("v")
            return
        if not self._calculated and "f" in self._children:
            self._zero_formulas.append((self.rows[-1], self._column))
            self._calculated = text != "0"
        if kind == "s":
            self.shared_bytes += self._package.string_sizes[int(text)]
        elif kind == "e":
            self._correct(text)
        elif kind != "n":
            return
        elif len(text) > _EXACT_DIGITS and text.removeprefix("-").isdecimal():
            self._correct(int(text))
        elif number_format := self._package.formats.get(self._cell.get("s", "0")):
            self._correct(formatted_value(float(text), number_format, self._package.from_1904))

    def _correct(self, value: Any) -> None:
        self.corrections[self.rows[-1]][self._column] = value


@cache
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError("a cell has no valid position")
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1])) - 1


def _local(name: str) -> str:
    return name.rpartition(":")[2] if ":" in name else name


def _part_name(path: str) -> str:
    """Normalises a part's path. Letter case does not matter in part names."""
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/").lower()


def _refuse_entities(*_: object) -> NoReturn:
    raise ValueError("a part has a document type, which no spreadsheet writes")
