"""The table on one sheet of a workbook."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from filedge_dagster.readers import header
from filedge_dagster.readers.json_values import Number
from filedge_dagster.readers.scan import Cells, Scan, listed, shown
from filedge_dagster.readers.unpack import Tap, check_growth
from filedge_dagster.readers.workbook import UNCALCULATED, Padded, Row, Workbook, open_workbook

_BLOCK_CELLS = 100_000
_BLOCK_BYTES = 8 << 20


def text_of(value: Any, types: set[str]) -> str | None:
    if value is None or type(value) is str:
        return value or None
    if isinstance(value, Padded) and "string" in types:
        return value.shown
    if isinstance(value, bool):
        return str(value).lower() if "json" in types else str(value)
    if isinstance(value, float) and types != {"float"} and abs(value) < 1e15:
        # A spreadsheet works to 15 digits. The rest is noise, as in 0.30000000000000004.
        return f"{value:.15g}"
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def candidate(row: Row) -> header.Candidate:
    return header.Candidate(row[0], [text_of(value, {"string"}) or "" for value in row[1]])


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
    wanted = scan.wanted
    matched = {name: wanted.match(top.names).keys() for name, top in found.items()}
    fit = [name for name in found if wanted.required <= matched[name]]
    # One word on a sheet of notes is no rival to a header.
    complete = {name: found[name] for name in [name for name in fit if len(matched[name]) > 1] or fit}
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
            if place in sources and value is UNCALCULATED:
                cause = (
                    f"{shown(sources[place])} is a formula without a result. Save the file in a spreadsheet"
                )
                raise scan.refuse("formula_without_value", cause, number)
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
