"""Finds where the table starts and ends in a file that no config describes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import pyarrow.compute as pc

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.arrays import matches
from filedge_dagster.readers.formats.header import HeaderCandidate, width
from filedge_dagster.readers.names import shape
from filedge_dagster.readers.scan import CellBlock, FileScan

Kind = Literal["empty", "year", "date", "number", "text"]

_NO_VALUE = r"(?i:n/?a|null|none|nan|unknown|tbd|\\N|-*)"
_FIGURE = r"[-+(]?[$€£]?[0-9][-+0-9 .,:/'TZ]*[%)]?"
_KINDS: dict[Kind, re.Pattern[str]] = {
    "empty": re.compile(_NO_VALUE),
    "year": re.compile(r"(19|20)[0-9]{2}"),
    "date": re.compile(r"[0-9]{4}-[0-9]{2}\b.*|[0-9]+([-./])[0-9]+\1[0-9]+\b.*"),
    "number": re.compile(_FIGURE),
}
_FIGURES = {"year", "date", "number"}
_NOTE = re.compile(
    r"(?i)^\W*(totals?|end of|(report )?(generated|printed|exported)|(sources?|notes?) ?:|page [0-9]|"
    r"[0-9]+ (rows?|records?)\b|(rows|records|count) ?:|©)"
)
_FOOTER_ROWS = 10


class TableStart(NamedTuple):
    first_row: HeaderCandidate
    is_header: bool


def find_start(rows: Sequence[HeaderCandidate], scan: FileScan, first_line: int) -> TableStart | None:
    """Finds the table's first row among a file's first rows. `first_line` is the first line with text.

    Raises `BadInput` (`ambiguous_header`, `several_tables`) where the rows have more than one reading.
    """
    scan.check_width(max((len(row.names) for row in rows), default=0))
    blank = {row.line for row in rows if not width(row)}
    rows = [row for row in rows if row.line not in blank]
    if scan.settings.header_row:
        top = max((row for row in rows if row.line == scan.settings.header_row), key=width, default=None)
        return top and TableStart(top, True)
    if not rows:
        return None
    rows, start = _table_rows(rows)
    if scan.settings.header_row == 0:
        return TableStart(rows[0], False)
    try:
        return _judge_start(rows, start, scan, first_line < rows[0].line and first_line not in blank)
    except BadInput:
        if not scan.accepted:
            raise
        return TableStart(rows[start], True)


def _judge_start(rows: list[HeaderCandidate], start: int, scan: FileScan, broken_above: bool) -> TableStart:
    """Decides whether the table starts at `rows[start]` or next to it, and whether with a header."""
    top, below = rows[start], rows[start + 1 :]
    _refuse_table_above(rows[:start], scan)
    names, values = _evidence(top, below)
    if names and values:
        raise _unclear(scan, "it could be the header or a row of data", top.line)
    if values:
        if start and width(rows[start - 1]) > 1 and len(rows[start - 1].names) == len(top.names):
            # The header leaves some columns unnamed.
            return TableStart(rows[start - 1], True)
        if start or broken_above:
            raise _unclear(scan, "data starts here, and no header above it fits its columns", top.line)
        return TableStart(top, False)
    if len(below) > 2 and _is_header(below[0], below[1:]):
        if below[0].line == top.line + 1 or width(below[0]) < width(top) - 1:
            cause = "it looks like a header, and the next like a second header or a row of units"
            raise _unclear(scan, cause, top.line)
        return TableStart(below[0], True)
    return TableStart(top, True)


def _table_rows(rows: list[HeaderCandidate]) -> tuple[list[HeaderCandidate], int]:
    """Returns the rows under the most consistent separator, and the index of the first full one."""
    split = [row for row in rows if len(row.names) > 1]
    lines, split_lines = {row.line for row in rows}, {row.line for row in split}
    if max(lines) not in split_lines and 2 * len(split_lines) < len(lines) and min(lines) not in split_lines:
        return [row for row in rows if row.delimiter == rows[0].delimiter], 0
    shapes = Counter((row.delimiter, len(row.names)) for row in split)
    # Where a comma and another sign split as many rows, the comma is a decimal mark.
    delimiter, _ = max(shapes, key=lambda found: (shapes[found], found[0] != ",", found[1]))
    sizes = [size for sign, size in shapes if sign == delimiter]
    cells = max(sizes, key=lambda size: (shapes[delimiter, size] * size, -size))
    rows = [row for row in rows if row.delimiter == delimiter]
    # A separator at the end of each row, or of the header alone, makes no column.
    fitting = [at for at, row in enumerate(rows) if _fits(row, cells)]
    widest = max(width(rows[at]) for at in fitting)
    full = [at for at in fitting if width(rows[at]) >= min(widest, max(2, widest - 1))]
    for at in full:
        if width(rows[at]) == widest:
            return rows, at if _is_header(rows[at], rows[at + 1 :]) else full[0]
    return rows, full[0]


def _fits(row: HeaderCandidate, cells: int) -> bool:
    if len(row.names) == cells - 1:
        return width(row) == cells - 1 > 1
    return len(row.names) >= cells and not any(map(str.strip, row.names[cells:]))


def _kind(cell: str) -> Kind:
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell.strip())), "text")


def _evidence(row: HeaderCandidate, below: Sequence[HeaderCandidate]) -> tuple[int, int]:
    """Counts the cells of a row that look like column names, and those that look like values."""
    below = [other for other in below[:20] if other.names != row.names and 2 * width(other) > width(row)]
    names = figures = texts = 0
    years = sum(_kind(cell) == "year" for cell in row.names)
    for place, cell in enumerate(row.names):
        cells = [other.names[place] for other in below if place < len(other.names)]
        kind, kinds = _kind(cell), set(map(_kind, cells)) - {"empty"}
        if kind == "empty":
            continue
        if kind not in _FIGURES:
            names += bool(kinds) and kinds <= _FIGURES and not cell.strip()[0].isdigit()
            coded = sum(map(str.isdigit, cell)) > 1 and set(map(shape, cells)) == {shape(cell)}
            is_email = bool(cells) and all("@" in text[1:] for text in (cell, *cells))
            texts += cell in cells or coded or is_email
        elif kinds and kind not in kinds and (kind == "date" or (kind == "year" and (years > 1 or names))):
            # Reports have a column for each year or day.
            names += 1
        else:
            figures += 1
    return names, figures or (0 if names else texts)


def _is_header(row: HeaderCandidate, below: Sequence[HeaderCandidate]) -> bool:
    names, values = _evidence(row, below)
    return bool(names) and not values


def _refuse_table_above(titles: Sequence[HeaderCandidate], scan: FileScan) -> None:
    for cells, group in groupby(titles, key=width):
        top, *below = group
        if cells > 1 and len(below) > (cells == 2) and _is_header(top, below):
            cause = "a table starts here, and another further down. Put each in its own file"
            raise scan.refuse("several_tables", f"{cause}, or give --header-row for the last", top.line)


def _unclear(scan: FileScan, cause: str, line: int) -> BadInput:
    remedy = f"Leave one whole header, or give --header-row with its {scan.unit}, or with 0 if there is none"
    return scan.refuse("ambiguous_header", f"{cause}. {remedy}", line)


class _TailRow(NamedTuple):
    line: int
    cells: dict[str, str]
    """Its texts by column. A row with too many or too few cells has all its text under the empty name."""
    after_gap: bool


def find_footer(blocks: Iterable[CellBlock], scan: FileScan) -> list[int]:
    """Returns candidates for `skip_footer`: first the one that drops the closing notes, then ever more rows.

    Raises `BadInput` (`several_tables`) if a second table starts.
    """
    tail: list[_TailRow] = []
    # For each column that starts with figures, the line of its first other value, or 0.
    figures: dict[str, int] = {}
    others: set[str] = set()
    breaks: dict[int, _TailRow] = {}
    for block in blocks:
        lines = block.lines()
        for name, column in block.columns.items():
            if name in others or figures.get(name):
                continue
            odd = pc.invert(matches(column, rf"^\s*({_FIGURE}|{_NO_VALUE})\s*$"))
            at = pc.indices_nonzero(odd)[0].as_py() if odd.true_count else len(column)
            if name in figures or matches(column[:at], "[0-9]").true_count:
                figures[name] = lines[at] if at < len(column) else 0
                if at < len(column):
                    breaks[lines[at]] = _row_at(block, lines, at)
            elif at < len(column):
                others.add(name)
        last = [_row_at(block, lines, at) for at in range(max(0, block.rows - _FOOTER_ROWS), block.rows)]
        ragged = [_TailRow(row.line, {"": row.text}, False) for row in block.ragged[-_FOOTER_ROWS:]]
        tail = sorted([*tail, *last, *ragged], key=lambda row: row.line)[-_FOOTER_ROWS:]
    footer = _notes(tail, figures, list(scan.matcher.types))
    end = tail[-len(footer) - 1].line if tail else 0
    for line, row in sorted(breaks.items()):
        changed = [name for name in row.cells if figures.get(name) == line]
        is_header = not any(_kind(cell) in _FIGURES for cell in row.cells.values())
        if line < end and is_header and (row.after_gap or len(changed) > 1):
            cause = "a second table, or a heading, starts here. Put each table in its own file"
            raise scan.refuse("several_tables", cause, line)
    sizes = [0, *(tail[-1].line - row.line + 1 for row in reversed(tail))]
    return sizes[len(footer) :]


def _row_at(block: CellBlock, lines: Sequence[int], at: int) -> _TailRow:
    cells = {name: text for name, column in block.columns.items() if (text := column[at].as_py())}
    follows_directly = not at or lines[at] == lines[at - 1] + 1
    above = (column[at - 1].as_py() or "" for column in block.columns.values())
    is_gap = not follows_directly and not any("\n" in text for text in above)
    return _TailRow(lines[at], cells, is_gap)


def _notes(tail: list[_TailRow], figures: dict[str, int], names: list[str]) -> list[_TailRow]:
    """Returns the closing notes: the last rows of one cell each, from the first that clearly is a note."""
    start = len(tail)
    while start > 1 and len(tail[start - 1].cells) == 1 and len(names) > 1:
        start -= 1
    for at in range(start, len(tail)):
        ((name, text),) = tail[at].cells.items()
        is_ragged = not name
        among_figures = (name or names[0]) in figures and figures[name or names[0]] in (0, tail[at].line)
        has_gap = tail[at].line > tail[at - 1].line + 1 if is_ragged else tail[at].after_gap
        is_phrase = bool(re.match(r"\W*[^\W\d]+[ :]", text))
        if _NOTE.match(text) or (is_phrase and (among_figures or has_gap)):
            return tail[at:]
    return []
