"""Finds the table on one sheet of a workbook, and splits it into cells."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.excel.number_formats import PaddedNumber
from filedge_dagster.readers.formats.excel.workbook import Row, Sheet, Workbook
from filedge_dagster.readers.formats.excel.xlsx_parts import UNCALCULATED
from filedge_dagster.readers.formats.header import HeaderCandidate
from filedge_dagster.readers.formats.payload import PeekableStream, binary_payload
from filedge_dagster.readers.names import listed, shown
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types.json_values import JsonNumber

_BLOCK_CELLS = 100_000
_BLOCK_BYTES = 8 << 20


def text_of(value: Any, types: set[str]) -> str | None:
    """A cell's value as the text from which a column of these types is converted."""
    if value is None or type(value) is str:
        return value or None
    if isinstance(value, PaddedNumber):
        return value.shown if "string" in types else text_of(value.number, types)
    if isinstance(value, bool):
        return str(value).lower() if "json" in types else str(value)
    if isinstance(value, float) and types != {"float"} and abs(value) < 1e15:
        # A spreadsheet works to 15 digits. The rest is noise, as in 0.30000000000000004.
        return f"{value:.15g}"
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def sheet_candidates(sheet: Sheet, scan: FileScan) -> list[HeaderCandidate]:
    """The first rows, as possible headers. A name that is merged downwards appears in each of its rows."""
    rows = islice(sheet.rows(), scan.settings.header_row or header.SEARCHED_ROWS)
    return [
        HeaderCandidate(number, [text_of(row.get(at), {"string"}) or "" for at in range(max(row) + 1)])
        for number, row in _unmerged(rows, sheet, ())
    ]


def _unmerged(rows: Iterable[Row], sheet: Sheet, across: Sequence[int]) -> Iterator[Row]:
    """Yields the rows with each merged value copied into all its rows, and into its columns in `across`."""
    merged: dict[int, tuple[int, Any]] = {}
    for number, values in rows:
        for last_row, columns in sheet.merges.get(number, ()):
            if (value := values.get(columns.start)) is not None:
                covered = across[bisect_left(across, columns.start) : bisect_left(across, columns.stop)]
                merged.update(dict.fromkeys((columns.start, *covered), (last_row, value)))
        if merged:
            merged = {column: entry for column, entry in merged.items() if entry[0] >= number}
            values.update((column, value) for column, (_, value) in merged.items())
        yield number, values


def read(stream: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    with binary_payload(stream, scan) as payload:
        found = payload and _find_table(Workbook(payload, scan), scan)
        if not found:
            scan.report.blank = True
            return
        name, sheet, top = found
        scan.report.dialect.update(excel={"sheet": name}, header_row=top.line)
        places = header.place_columns(top.names, scan, top.line)
        scan.read_footer = lambda row, scratch: _cells([row], top.names, places, scratch)
        block: list[Row] = []
        size = 0
        for row in _data_rows(sheet, top, places, scan):
            block.append(row)
            size += sum(len(value) for value in row[1].values() if type(value) is str)
            if size > _BLOCK_BYTES or len(block) * len(top.names) > _BLOCK_CELLS:
                yield _cells(block, top.names, places, scan)
                block, size = [], 0
        yield _cells(block, top.names, places, scan)


def _data_rows(sheet: Sheet, top: HeaderCandidate, places: dict[str, int], scan: FileScan) -> Iterator[Row]:
    """The rows between the header, which merged cells may extend downwards, and the footer."""
    merges = (merge for merge in sheet.merges.get(top.line, ()) if merge.columns.start in places.values())
    header_end = max((merge.last_row for merge in merges), default=top.line)
    named = [column for column, name in enumerate(top.names) if name.strip()]
    held: deque[Row] = deque()
    for row in _unmerged((row for row in sheet.rows() if row[0] > header_end), sheet, named):
        held.append(row)
        while held and held[0][0] <= row[0] - (scan.settings.skip_footer or 0):
            yield held.popleft()
    if held and held[-1][0] - held[0][0] + 1 == scan.settings.skip_footer:  # Otherwise it starts with a gap.
        scan.footer = list(held)


def _find_table(book: Workbook, scan: FileScan) -> tuple[str, Sheet, HeaderCandidate] | None:
    """The one sheet with the declared columns, and its header. None if every sheet is empty."""
    found, sheets, first = {}, {}, None
    for name in book.chosen():
        sheet = book.sheet(name)
        rows = sheet_candidates(sheet, scan)
        first = first or next(iter(rows), None)
        if top := header.choose_header(rows, scan):
            found[name], sheets[name] = top, sheet
    matcher = scan.matcher
    matched = {name: matcher.match(top.names).keys() for name, top in found.items()}
    fit = [name for name in found if matcher.required <= matched[name]]
    # A sheet of notes may contain one declared name by chance, so sheets with more names win.
    complete = {name: found[name] for name in [name for name in fit if len(matched[name]) > 1] or fit}
    if len(complete) > 1:
        cause = f"the columns are on each of {listed(complete)}. Set excel.sheet"
        raise scan.refuse("ambiguous_sheet", cause)
    if not found and first:
        raise header.no_header(scan, first.names, "Check each source, or set excel.sheet or header_row")
    return next(((name, sheets[name], top) for name, top in (complete or found).items()), None)


def _cells(block: list[Row], names: Sequence[str], places: dict[str, int], scan: FileScan) -> CellBlock:
    _check_rows(block, names, places, scan)
    values = {source: [row.get(place) for _, row in block] for source, place in places.items()}
    texts, native = {}, {}
    for source, column in values.items():
        types = scan.matcher.types[source]
        texts[source] = [text_of(value, types) for value in column]
        text_types = (str, PaddedNumber) if "string" in types else (str,)
        native[source] = pa.array([type(value) not in text_types for value in column], pa.bool_())
    others = {}
    for place in sorted({place for _, row in block for place in row} - set(places.values())):
        name = (names[place].strip() if place < len(names) else "") or header.unnamed(place)
        scan.note_undeclared([name])
        if place < len(names):
            others[name] = pa.array([text_of(row.get(place), {"string"}) for _, row in block], pa.string())

    def record(at: int) -> dict[str, Any]:
        found: dict[str, Any] = {source: column[at] for source, column in texts.items()}
        for source, text in found.items():
            if type(values[source][at]) in (int, float) and "string" not in scan.matcher.types[source]:
                found[source] = JsonNumber(text)
        return found

    columns = {source: pa.array(column, pa.string()) for source, column in texts.items()}
    lines, rows = [number for number, _ in block], len(block)
    return CellBlock(rows, columns, lambda: lines, native, others, lambda: list(map(record, range(rows))))


def _check_rows(block: list[Row], names: Sequence[str], places: dict[str, int], scan: FileScan) -> None:
    """Refuses a repeated header, and a formula without a result in a declared column."""
    for number, row in block:
        cells = list(row.values())
        if all(type(cell) is str for cell in cells) and header.repeats(names, cells):
            raise header.repeated_header(scan, number)
        for source in places if UNCALCULATED in cells else ():
            if row.get(places[source]) is UNCALCULATED:
                cause = f"{shown(source)} is a formula without a result. Save the file in a spreadsheet"
                raise scan.refuse("formula_without_value", cause, number)
