"""Reads error cells, padded numbers and the size of each sheet from the records of .xls and .xlsb files.

Its functions raise whatever damage happens to cause.
"""

import posixpath
import zipfile
from collections.abc import Iterator
from struct import unpack_from
from xml.etree import ElementTree

from filedge_dagster.readers.formats.excel.number_formats import NumberFormat, parse_format
from filedge_dagster.readers.formats.excel.survey import CellNotes

_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}
_XLS_ROWS, _XLS_COLUMNS = 65_536, 256
# The types of record, named as in [MS-XLS] and [MS-XLSB].
_EOF, _FORMAT, _XF, _BOUND_SHEET, _DIMENSIONS, _SST = 0x0A, 0x41E, 0xE0, 0x85, 0x200, 0xFC
_FORMULA, _BOOL_ERR, _MUL_RK, _NUMBER, _RK, _LABELS = 0x06, 0x205, 0xBD, 0x203, 0x27E, (0xFD, 0x204, 0xD6)
_BRT_ROW, _BRT_SST_ITEM, _BRT_FMT, _BRT_XF, _BRT_BUNDLE_SH, _BRT_MERGE_CELL = 0, 19, 44, 47, 156, 176
_BRT_CELL_XFS, _BRT_CELL_ISST, _BRT_ERRORS, _BRT_VALUES = 617, 7, (3, 11), range(2, 12)


def xls_notes(data: bytes) -> list[CellNotes]:
    """Returns the notes for each tab, given the `Workbook` stream of an .xls file."""
    formats: dict[int, NumberFormat | None] = {}
    styles, starts, is_unicode = [], [], data[5] >= 6
    for kind, body in _xls_records(data, 0):
        if kind == _FORMAT:
            text = body[5 if is_unicode else 3 :]
            code = text.decode("utf-16-le" if is_unicode and body[4] & 1 else "latin-1", "replace")
            formats[unpack_from("<H", body)[0]] = _padding(code)
        elif kind == _XF:
            styles.append(unpack_from("<H", body, 2)[0])
        elif kind == _BOUND_SHEET:
            starts.append(unpack_from("<I", body)[0])
        elif kind == _SST and unpack_from("<I", body, 4)[0] > len(data):
            raise ValueError("it counts more strings than it can hold")
    if len(set(starts)) < len(starts):
        raise ValueError("two sheets start at the same place")
    paddings = {style: formats.get(number) for style, number in enumerate(styles)}
    return [_xls_sheet(data, start, paddings, is_unicode) for start in starts]


def _xls_sheet(data: bytes, start: int, paddings: dict[int, NumberFormat | None], is_new: bool) -> CellNotes:
    notes = CellNotes()
    for kind, body in _xls_records(data, start):
        if kind == _DIMENSIONS:
            top, bottom, _, right = unpack_from("<IIHH" if is_new else "<HHHH", body)
            if max(top, bottom) > _XLS_ROWS + 1 or right > _XLS_COLUMNS + 1 or top > bottom > 0:
                raise ValueError("a sheet says that it is larger than a sheet can be")
        elif kind == _MUL_RK:
            row, first = unpack_from("<HH", body)
            for column, at in enumerate(range(4, len(body) - 2, 6), first):
                notes.add(row + 1, column, paddings.get(unpack_from("<H", body, at)[0]))
        elif kind in (_NUMBER, _RK, _FORMULA, _BOOL_ERR, *_LABELS):
            row, column, style = unpack_from("<HHH", body)
            if kind == _BOOL_ERR and body[7]:
                notes.add(row + 1, column, _error(body[6]))
            elif kind == _FORMULA and body[6] == 2 and body[12:14] == b"\xff\xff":
                notes.add(row + 1, column, _error(body[8]))
            else:
                notes.add(row + 1, column, paddings.get(style))
    if notes.last_column >= _XLS_COLUMNS:
        raise ValueError("a row has more cells than a sheet has columns")
    return notes


def _xls_records(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Yields the records from a position up to the end of its section."""
    while True:
        kind, size = unpack_from("<HH", data, at)
        if kind == _EOF:
            return
        at += 4 + size
        yield kind, data[at - size : at]


def xlsb_notes(archive: zipfile.ZipFile) -> list[CellNotes]:
    """Returns the notes for each tab of an .xlsb file."""
    formats: dict[int, NumberFormat | None] = {}
    styles: list[int] = []
    for kind, body in _xlsb_records(archive, "xl/styles.bin"):
        if kind == _BRT_FMT:
            formats[unpack_from("<H", body)[0]] = _padding(_wide_text(body, 2))
        elif kind == _BRT_CELL_XFS:
            styles = []
        elif kind == _BRT_XF:
            styles.append(unpack_from("<H", body, 2)[0])
    paddings = {style: formats.get(number) for style, number in enumerate(styles)}
    strings = _xlsb_records(archive, "xl/sharedStrings.bin")
    sizes = [len(body) // 2 for kind, body in strings if kind == _BRT_SST_ITEM]
    relations = archive.read("xl/_rels/workbook.bin.rels")
    if b"<!DOCTYPE" in relations.replace(b"\0", b""):
        raise ValueError("a part has a document type, which no spreadsheet writes")
    targets = {each.attrib["Id"]: each.attrib["Target"] for each in ElementTree.fromstring(relations)}
    tabs = (body for kind, body in _xlsb_records(archive, "xl/workbook.bin") if kind == _BRT_BUNDLE_SH)
    parts = [posixpath.join("xl", targets[_wide_text(body, 8)]).lstrip("/") for body in tabs]
    notes = {part: _xlsb_sheet(_xlsb_records(archive, part), paddings, sizes) for part in set(parts)}
    return [notes[part] for part in parts]


def _xlsb_sheet(
    records: Iterator[tuple[int, bytes]], paddings: dict[int, NumberFormat | None], sizes: list[int]
) -> CellNotes:
    notes, row = CellNotes(), 1
    for kind, body in records:
        if kind == _BRT_ROW:
            row = unpack_from("<I", body)[0] + 1
        elif kind in _BRT_VALUES:
            column, style = unpack_from("<II", body)
            notes.add(row, column, _error(body[8]) if kind in _BRT_ERRORS else paddings.get(style & 0xFFFFFF))
            notes.text_bytes += sizes[unpack_from("<I", body, 8)[0]] if kind == _BRT_CELL_ISST else 0
        elif kind == _BRT_MERGE_CELL:
            top, bottom, left, right = unpack_from("<IIII", body)
            notes.merges.append(((top, left), (bottom, right)))
    return notes


def _xlsb_records(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[int, bytes]]:
    data, at = archive.read(part) if part in archive.namelist() else b"", 0
    while at < len(data):
        kind, at = _varint(data, at)
        size, at = _varint(data, at)
        at += size
        if at > len(data):
            raise ValueError("a record is longer than its part")
        yield kind, data[at - size : at]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns a number that is written in up to four groups of 7 bits, and the position after it."""
    number = 0
    for place in range(4):
        number |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            break
    return number, at + place + 1


def _wide_text(body: bytes, at: int) -> str:
    return body[at + 4 : at + 4 + 2 * unpack_from("<I", body, at)[0]].decode("utf-16-le", "replace")


def _padding(code: str) -> NumberFormat | None:
    found = parse_format(code)
    return found if found and found.kind == "padded" else None


def _error(code: int) -> str:
    return _ERRORS.get(code, "#N/A")
