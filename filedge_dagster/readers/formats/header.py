"""Finds the header among a table's first rows, by the declared columns."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from filedge_dagster.readers.contract import CODE_COLUMN, MissingColumns
from filedge_dagster.readers.names import fold, listed, shown
from filedge_dagster.readers.scan import RENAME_HINT, FileScan

SEARCHED_ROWS = 200
UNNAMED = re.compile(r"\(column [0-9]+\)")
FIGURE = re.compile(r"\s*[-+]?\d[-+\d\s.,:/TZ]*")


class HeaderCandidate(NamedTuple):
    """A row that may be the header. In a text file, each separator gives another."""

    line: int
    names: Sequence[str]
    delimiter: str = ""
    end: int = 0
    may_be_data: bool = True
    """False if `rows_matching` says that it is none."""


def width(row: HeaderCandidate) -> int:
    """Counts the cells of a row that are not blank."""
    return sum(bool(name.strip()) for name in row.names)


def choose_header(candidates: Iterable[HeaderCandidate], scan: FileScan) -> HeaderCandidate | None:
    """Returns the first row that clearly is the header, or else the one with the most declared names.

    With `header_row: 0`, it is the declared names on a line above the first.
    """
    matcher, fixed = scan.matcher, scan.settings.header_row
    if fixed == 0:
        return HeaderCandidate(0, list(matcher.types)) if any(map(width, candidates)) else None
    seen: list[HeaderCandidate] = []
    best, most = None, 0
    for candidate in candidates:
        if fixed and candidate.line != fixed:
            continue
        scan.check_width(len(candidate.names), candidate.line)
        seen.append(candidate)
        found = matcher.match(candidate.names)
        if len(found) > most:
            best, most = candidate, len(found)
        if most >= min(2, len(matcher.types)) and best is candidate and matcher.required <= found.keys():
            break
    if best and not scan.accepted:
        _refuse_data_above(best, seen, scan)
    return best


def _refuse_data_above(header: HeaderCandidate, rows: Sequence[HeaderCandidate], scan: FileScan) -> None:
    """Refuses a file with data above its header, which would otherwise be dropped as titles."""
    found = scan.matcher.match(header.names)
    typed = [found[name][0] for name in found if scan.matcher.types[name] - {"string", "json", "boolean"}]
    needed = [found[name][0] for name in found if name in scan.matcher.required]
    above = [row for row in rows if row.line < header.line and row.delimiter == header.delimiter]
    above = [row for row in above if row.may_be_data]
    # Rows of text count as data only if there are several of three or more cells. Fewer may be labels.
    filled = [row for row in above if 2 < len(header.names) == len(row.names) == width(row)]
    named = [place for place, name in enumerate(header.names) if name.strip()]
    # One declared name on a workbook's sheet of notes is no header.
    is_table = scan.settings.format != "excel" or len(found) >= min(2, len(scan.matcher.types))
    for row in above:
        cells = [*row.names, *[""] * (len(header.names) - len(row.names))]
        figures = [cells[place] for place in typed if cells[place].strip()]
        fits = not any(map(str.strip, cells[len(header.names) :]))
        has_needed = len(row.names) == len(header.names) and all(cells[place].strip() for place in needed)
        is_full = fits and all(cells[place].strip() for place in named)
        if (
            (is_table and is_full and row.line == header.line - 1)
            or (not typed and len(filled) > 1 and row is filled[0])
            or (has_needed and figures and all(map(FIGURE.fullmatch, figures)))
        ):
            cause = (
                f"looks like data, but the header is on {scan.unit} {header.line}. If it is data, move the "
                f"header to the top. If all above the header are titles, set header_row: {header.line}"
            )
            raise scan.refuse("rows_above_header", cause, row.line)


def no_header(scan: FileScan, first_row: Sequence[str], hint: str) -> Exception:
    """The error for a file without any declared column. Outside Parquet, `first_row` may be data."""
    show = shown if scan.settings.is_self_describing else scan.quote
    found = f" It starts with {listed(first_row, show)}." if first_row else ""
    if scan.settings.format in ("csv", "tsv", "excel") and len(first_row) == len(scan.matcher.types):
        found += " If it has no header, and these columns in this order, set header_row: 0."
    cause = f"it has none of the declared columns ({listed(scan.matcher.types)}).{found} {hint}"
    return scan.refuse("no_declared_columns", cause.strip())


def place_columns(names: Sequence[str], scan: FileScan, line: int | None) -> dict[str, int]:
    """Returns the position of each declared column, and notes the undeclared and absent ones on `scan`."""
    found = scan.matcher.match(names)
    owners: dict[int, str] = {}
    for source, places in found.items():
        if len(places) > 1:
            spellings = listed(names[place] for place in places)
            cause = f"the header has {shown(source)} more than once ({spellings}). Rename or remove one"
            raise scan.refuse("repeated_header", cause, line)
        if owners.setdefault(places[0], source) != source:
            cause = f"{shown(names[places[0]])} could be {shown(owners[places[0]])} or {shown(source)}"
            raise scan.refuse("missing_column", cause, line)
    scan.header = [owners.get(at) or name.strip() or unnamed(at) for at, name in enumerate(names)]
    scan.names_are_certain = len(found) > 1 or scan.settings.is_self_describing
    scan.note_undeclared(name.strip() for at, name in enumerate(names) if at not in owners and name.strip())
    scan.absent = [source for source in scan.matcher.types if source not in found]
    if lacking := [source for source in scan.absent if source in scan.matcher.required]:
        cause = f"the header lacks {listed(lacking)}. Correct its source, or set required: false"
        if scan.new_columns:
            cause = f"the header lacks {listed(lacking)} and has {listed(scan.new_columns, scan.label)}"
            cause += f". {RENAME_HINT}. If it is gone, remove it from columns"
        error = MissingColumns("missing_column", scan.refuse("missing_column", cause, line).detail)
        error.sources = tuple(lacking)
        raise error
    # A change file needs no column for its codes if it may leave them empty.
    stored = {column.source for column in scan.matcher.columns if column.dest != CODE_COLUMN}
    if nulls := [source for source in scan.absent if source in stored]:
        scan.warn("absent_columns", f"not in the file, so loaded as null: {listed(nulls)}")
    return {source: places[0] for source, places in found.items()}


def repeats(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether a row repeats the header. A single column never does, as its name could be a value."""
    names = [fold(name) for name in header if name.strip()]
    return len(names) > 1 and names == [fold(cell).strip('"') for cell in cells if cell.strip()]


def repeated_header(scan: FileScan, line: int) -> Exception:
    if scan.settings.header_row == 0:
        return scan.refuse("repeated_header", "this is a header, not data. Remove header_row: 0", line)
    return scan.refuse("repeated_header", "the header is repeated, as when files are joined. Split it", line)


def unnamed(place: int) -> str:
    return f"(column {place + 1})"
