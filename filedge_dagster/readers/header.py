"""Finds the header among a table's first rows, by the declared columns."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from filedge_dagster.readers.contract import MissingColumns
from filedge_dagster.readers.scan import Scan, fold, listed, shown

SEARCHED_ROWS = 200
FIGURE = re.compile(r"\s*[-+]?\d[-+\d\s.,:/TZ]*")


class Candidate(NamedTuple):
    """A row that may be the header. In a text file, each separator gives another."""

    line: int
    names: Sequence[str]
    delimiter: str = ""
    end: int = 0


def width(row: Candidate | None) -> int:
    """How many of its cells hold something."""
    return sum(bool(name.strip()) for name in row.names) if row else 0


def choose_header(candidates: Iterable[Candidate], scan: Scan) -> Candidate | None:
    """The first row that plainly is the header, or else the one with the most declared names."""
    wanted, fixed = scan.wanted, scan.settings.header_row
    seen: list[Candidate] = []
    best, most = None, 0
    for candidate in candidates:
        if fixed and candidate.line != fixed:
            continue
        scan.check_width(len(candidate.names), candidate.line)
        seen.append(candidate)
        found = wanted.match(candidate.names)
        if len(found) > most:
            best, most = candidate, len(found)
        if most >= min(2, len(wanted.types)) and best is candidate and wanted.required <= found.keys():
            break
    if best:
        _refuse_data_above(best, seen, scan)
    return best


def _refuse_data_above(header: Candidate, rows: Sequence[Candidate], scan: Scan) -> None:
    """Rows above the header are dropped as titles, which must not happen to data."""
    found = scan.wanted.match(header.names)
    typed = [found[name][0] for name in found if scan.wanted.types[name] - {"string", "json", "boolean"}]
    needed = [found[name][0] for name in found if name in scan.wanted.required]
    above = [row for row in rows if row.line < header.line and row.delimiter == header.delimiter]
    # Text gives no sign but its shape. One full row may be labels, and two cells a name and its value.
    filled = [row for row in above if 2 < len(header.names) == len(row.names) == width(row)]
    for row in above:
        cells = [*row.names, *[""] * (len(header.names) - len(row.names))]
        figures = [cells[place] for place in typed if cells[place].strip()]
        full = len(row.names) == len(header.names) and all(cells[place].strip() for place in needed)
        all_text = not typed and len(filled) > 1 and row is filled[0]
        if all_text or (full and figures and all(map(FIGURE.fullmatch, figures))):
            cause = (
                f"looks like data, but the header is on {scan.unit} {header.line}. Set header_row to skip it"
            )
            raise scan.refuse("rows_above_header", cause, row.line)


def no_header(scan: Scan, first_row: Sequence[str], hint: str) -> Exception:
    # Without a header, the first row is data.
    found = f" It starts with {listed(first_row)}." if first_row and not scan.wanted.secret else ""
    cause = f"it has none of the declared columns ({listed(scan.wanted.types)}).{found} {hint}"
    return scan.refuse("no_declared_columns", cause.strip())


def place_columns(names: Sequence[str], scan: Scan, line: int | None) -> dict[str, int]:
    """Where each declared column stands. Notes those that are undeclared or absent."""
    found = scan.wanted.match(names)
    owners: dict[int, str] = {}
    for source, places in found.items():
        if len(places) > 1:
            raise scan.refuse("repeated_header", f"the header has {shown(source)} more than once", line)
        if owners.setdefault(places[0], source) != source:
            cause = f"{shown(names[places[0]])} could be {shown(owners[places[0]])} or {shown(source)}"
            raise scan.refuse("missing_column", cause, line)
    absent = [source for source in scan.wanted.types if source not in found]
    if lacking := [source for source in absent if source in scan.wanted.required]:
        cause = f"the header lacks {listed(lacking)}. Correct its source, or set required: false"
        error = MissingColumns("missing_column", scan.refuse("missing_column", cause, line).detail)
        error.sources = tuple(lacking)
        raise error
    if absent:
        scan.warn("absent_columns", f"not in the file, so loaded as null: {listed(absent)}")
    scan.note_undeclared(name.strip() for at, name in enumerate(names) if at not in owners and name.strip())
    return {source: places[0] for source, places in found.items()}


def repeats(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether a row is the header again. With one column, it could as well be a value."""
    names = [fold(name) for name in header if name.strip()]
    return len(names) > 1 and names == [fold(cell).strip('"') for cell in cells if cell.strip()]


def repeated_header(scan: Scan, line: int) -> Exception:
    return scan.refuse("repeated_header", "the header is repeated, as when files are joined. Split it", line)


def unnamed(place: int) -> str:
    return f"(column {place + 1})"
