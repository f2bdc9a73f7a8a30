"""Finds a CSV file's separator, header and row width in its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.delimited.grammar import CsvGrammar, grammar_for
from filedge_dagster.readers.formats.header import HeaderCandidate
from filedge_dagster.readers.formats.other_lines import is_row
from filedge_dagster.readers.names import listed
from filedge_dagster.readers.scan import MAX_COLUMNS, FileScan

_SEP_LINE = re.compile(rb'"?sep=([^"\r\n\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_LINE_END = re.compile(rb"\r\n|\n|\r")
_SAMPLED_ROWS = 20


@dataclass(frozen=True)
class CsvLayout:
    """How the rows of one file are laid out."""

    grammar: CsvGrammar
    names: list[str]
    """One for each cell of a row."""
    places: dict[str, int]
    skip_space: bool
    body_start: int
    extra_separator: bool
    """Each row ends in a separator that the header lacks, so its last cell must be empty."""


def _delimiters(head: bytes, scan: FileScan) -> tuple[str, int]:
    """The separators that the file may have, the likeliest first, and the length of its `sep=` line."""
    settings = scan.settings
    if sep_line := _SEP_LINE.match(head):
        return settings.delimiter or sep_line[1].decode(), sep_line.end()
    return settings.delimiter or ("\t,;|" if settings.format == "tsv" else ",;\t|"), 0


def _grammar(delimiter: str, scan: FileScan) -> CsvGrammar:
    return grammar_for(delimiter, scan.settings.quoting, scan.settings.escape)


def candidates(head: bytes, scan: FileScan) -> Iterator[HeaderCandidate]:
    """The first lines, each split at every separator that the file may have."""
    fixed = scan.settings.header_row
    delimiters, start = _delimiters(head, scan)
    line = scan.line + bool(start)
    last = fixed or line + header.SEARCHED_ROWS
    while line <= last and (line_end := _LINE_END.search(head, start)):
        if head[start : line_end.start()].strip() and line == (fixed or line):
            for delimiter in delimiters:
                grammar = _grammar(delimiter, scan)
                if record := grammar.record_at(head, start):
                    names = grammar.cells(record, MAX_COLUMNS)
                    yield HeaderCandidate(line, names, delimiter, start + len(record), is_row(record, scan))
        start, line = line_end.end(), line + 1


def find_layout(head: bytes, scan: FileScan) -> CsvLayout:
    """Finds the layout in the start of a file. Raises `BadInput` if the file lacks its columns."""
    found = _without_header(head, scan) if scan.settings.header_row == 0 else _with_header(head, scan)
    grammar, names = _grammar(found.delimiter, scan), list(found.names)
    places = header.place_columns(names, scan, found.line)
    skip_space = scan.settings.skip_initial_space
    if skip_space is None:
        skip_space = _is_spaced(head, found, grammar, scan) and not any(name[:1] == " " for name in places)
    scan.report.dialect.update(delimiter=found.delimiter, header_row=found.line)
    if skip_space:
        scan.report.dialect["skip_initial_space"] = True
    # All rows must agree, since an extra cell in only some may come from a separator inside a value.
    extra = _all_have(len(names) + 1, _rows(head, found.end, grammar, scan), last_is_empty=True)
    if extra:
        names.append("")
    elif not names[-1].strip() and _all_have(len(names) - 1, _rows(head, found.end, grammar, scan)):
        names.pop()
    return CsvLayout(grammar, names, places, skip_space, found.end, extra)


def _with_header(head: bytes, scan: FileScan) -> HeaderCandidate:
    if found := header.choose_header(candidates(head, scan), scan):
        return found
    first = min(candidates(head, scan), key=lambda row: (row.line, -len(row.names)), default=None)
    hint = "Check each source, or set delimiter, header_row or quoting"
    raise header.no_header(scan, first.names if first else (), hint)


def _without_header(head: bytes, scan: FileScan) -> HeaderCandidate:
    """The declared names, with the separator that gives the most rows a cell for each."""
    names = list(scan.matcher.types)
    delimiters, start = _delimiters(head, scan)
    fitting: Counter[str] = Counter()
    for delimiter in delimiters if len(names) > 1 and len(delimiters) > 1 else ():
        for cells in islice(_rows(head, start, _grammar(delimiter, scan), scan), _SAMPLED_ROWS):
            fitting[delimiter] += len(cells) >= len(names) and cells[len(names) :] in ([], [""])
    most = max(fitting.values(), default=0)
    best = [delimiter for delimiter in delimiters if fitting[delimiter] == most]
    if most and len(best) > 1 and not (scan.settings.format == "tsv" and best[0] == "\t"):
        raise scan.refuse("ambiguous_delimiter", f"its rows split at each of {listed(best)}. Set delimiter")
    if not most and len(names) > 1:
        best = [max(delimiters, key=lambda delimiter: head.count(delimiter.encode()))]
    return HeaderCandidate(0, names, best[0], start)


def _rows(head: bytes, start: int, grammar: CsvGrammar, scan: FileScan) -> Iterator[list[str]]:
    """The cells of each record from `start` on that is a row, and not empty."""
    while record := grammar.record_at(head, start):
        start += len(record)
        cells = grammar.cells(record, MAX_COLUMNS) if is_row(record, scan) else []
        if any(map(str.strip, cells)):
            yield cells


def _all_have(count: int, rows: Iterator[list[str]], last_is_empty: bool = False) -> bool:
    """Whether there are rows, and the first of them all have `count` cells."""
    sample = islice(rows, header.SEARCHED_ROWS)
    fits = (len(cells) == count and not (last_is_empty and cells[-1].strip()) for cells in sample)
    return next(fits, False) and all(fits)


def _is_spaced(head: bytes, found: HeaderCandidate, grammar: CsvGrammar, scan: FileScan) -> bool:
    """Whether a space follows every separator in the header or, if there is none, in the first rows."""
    if len(found.names) < 2:
        return False
    if found.line == 0:
        rows = islice(_rows(head, found.end, grammar, scan), _SAMPLED_ROWS)
        return all(cell[:1] == " " for cells in rows for cell in cells[1 : len(found.names)])
    line = head[: found.end].rstrip(b"\r\n").splitlines()[-1]
    return line.count(f"{found.delimiter} ".encode()) >= len(found.names) - 1
