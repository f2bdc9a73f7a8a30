"""Reads error cells, padded numbers, merged cells and the size of each sheet from an .ods file's XML."""

import re
import zipfile
from typing import Any

from filedge_dagster.readers.formats.excel.number_formats import PaddedNumber
from filedge_dagster.readers.formats.excel.survey import CellNotes
from filedge_dagster.readers.formats.excel.xlsx_parts import UNCALCULATED, Attributes, parse_part

_CELLS = ("table:table-cell", "table:covered-table-cell")
_PADDED = re.compile(r"0[0-9][0-9 ./-]*")
_MOST_REPEATED = 10_000_000


def ods_notes(archive: zipfile.ZipFile) -> list[CellNotes]:
    """Returns the notes for each sheet. Raises whatever damage happens to cause."""
    survey = _ContentSurvey()
    parse_part(archive, archive.getinfo("content.xml"), survey.start, survey.end, survey.texts.append)
    return survey.sheets


class _ContentSurvey:
    """Follows `content.xml`, in which one row or cell may stand for any number of equal ones."""

    def __init__(self) -> None:
        self.sheets: list[CellNotes] = []
        self.texts: list[str] = []
        self._cell: Attributes = {}
        self._rows, self._column = range(1, 1), 0
        self._spaces = self._corrected = 0

    def start(self, name: str, attributes: Attributes) -> None:
        if name in _CELLS:
            self._cell, self._spaces = attributes, 0
            self.texts.clear()
        elif name == "text:s":
            self._spaces += _count(attributes, "text:c")
        elif name == "table:table-row":
            first = self._rows.stop
            self._rows, self._column = (
                range(first, first + _count(attributes, "table:number-rows-repeated")),
                0,
            )
        elif name == "table:table":
            self.sheets.append(CellNotes())
            self._rows = range(1, 1)

    def end(self, name: str) -> None:
        if name == "office:annotation":
            self.texts.clear()
        if name not in _CELLS:
            return
        cell, rows, notes, text = self._cell, self._rows, self.sheets[-1], "".join(self.texts).strip()
        columns = range(self._column, self._column + _count(cell, "table:number-columns-repeated"))
        self._column = columns.stop
        correction = _correction(cell, text)
        if correction is None and not any(key.startswith("office:") for key in cell):
            return
        notes.add(rows[-1], columns[-1])
        size = len(text) + self._spaces + len(cell.get("office:string-value", ""))
        notes.text_bytes += size * len(rows) * len(columns)
        if correction is not None:
            self._corrected += len(rows) * len(columns) - 1
            if self._corrected > _MOST_REPEATED:
                raise ValueError("an error or a code is repeated over millions of cells")
            for row in rows:
                notes.corrections[row].update(dict.fromkeys(columns, correction))
        down, across = (_count(cell, f"table:number-{kind}-spanned") for kind in ("rows", "columns"))
        if down * across > 1:
            notes.merges.append(((rows[0] - 1, columns[0]), (rows[0] + down - 2, columns[0] + across - 1)))


def _count(attributes: Attributes, key: str) -> int:
    if (count := int(attributes.get(key, 1))) < 1:
        raise ValueError("something is repeated less than once")
    return count


def _correction(cell: Attributes, text: str) -> Any:
    """Returns a cell's value if calamine would give another, or else None."""
    if cell.get("calcext:value-type") == "error":
        return text or "#N/A"
    if "office:value-type" not in cell:
        return text or (UNCALCULATED if "table:formula" in cell and "office:value" not in cell else None)
    written = cell.get("office:value", "")
    if written.isdecimal() and len(written) > 15:
        return int(written)
    if written.isdecimal() and _PADDED.fullmatch(text) and int(re.sub(r"\D", "", text)) == int(written):
        return PaddedNumber(float(written), text)
    return None
