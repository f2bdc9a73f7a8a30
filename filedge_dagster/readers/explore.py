"""Looks at a file that no config describes: its format, its column names and its number of records."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from filedge_dagster.config.columns import Column
from filedge_dagster.config.limits import Limits
from filedge_dagster.config.reading import Excel, Format, ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.readers import header
from filedge_dagster.readers.contract import Source
from filedge_dagster.readers.formats import read_cells
from filedge_dagster.readers.header import width
from filedge_dagster.readers.scan import Scan, Wanted
from filedge_dagster.readers.text import text_blocks
from filedge_dagster.readers.unpack import Tap, blocks

_ENDINGS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".ndjson": "ndjson",
    ".jsonl": "ndjson",
}


def _scan(source: Source, settings: ReadSettings, names: Iterable[str] = ()) -> Scan:
    return Scan(source.name, settings, Wanted(text_columns(names)))


def text_columns(names: Iterable[str]) -> list[Column]:
    return [Column.model_construct(source=name, dest=name, type="string", required=False) for name in names]


def _format_by_name(name: str) -> Format | None:
    ending = re.search(r"(\.\w+?)(\.gz|\.zst|\.zstd)?$", name.lower())
    return _ENDINGS.get(ending[1]) if ending else None


def format_of(source: Source, settings: ReadSettings) -> Format:
    """By the content first, and then by the name."""
    scan = _scan(source, settings)
    head = next(blocks(Tap(source.content), scan), b"")
    if head.startswith(b"PAR1\x15") or (head.startswith(b"PAR1") and b"\0" in head):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if re.match(rb'\[?\s*\{\s*["}]', head[:400].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")):
        return "ndjson"
    return _format_by_name(source.name) or "csv"


def discover(source: Source, settings: ReadSettings) -> tuple[ReadSettings, list[str]]:
    """The file's column names, and settings under which a reader finds them. No names if it is blank."""
    kind = settings.format or format_of(source, settings)
    settings = settings.model_copy(update={"format": kind})
    scan, tap = _scan(source, settings), Tap(source.content)
    if kind == "fixed_width":
        raise ConfigError("invalid_config", "a fixed-width file does not show its columns. Declare them")
    if kind == "parquet":
        from filedge_dagster.readers.parquet import parquet_tables

        empty = next(parquet_tables(tap, scan), None)
        return settings, [] if empty is None else empty.column_names
    if kind == "ndjson":
        for _ in read_cells(source.content, scan):
            pass
        return settings, list(scan.undeclared)
    found: dict[str, Any] = {}
    if kind == "excel":
        from filedge_dagster.readers.excel import candidates as sheet_candidates
        from filedge_dagster.readers.workbook import open_workbook

        with open_workbook(tap, scan) as book:
            tops = {
                name: _likely_header(sheet_candidates(book.sheet(name), scan), scan)
                for name in (book.chosen() if book else ())
                if book
            }
        sheet = max(tops, key=lambda name: width(tops[name]), default=None)
        top = None if sheet is None else tops[sheet]
        found["excel"] = sheet and Excel(sheet=sheet)
    else:
        from filedge_dagster.readers.delimited import read_head
        from filedge_dagster.readers.layout import candidates

        head = read_head(text_blocks(blocks(tap, scan), scan), scan)
        top = _likely_header(list(candidates(head, scan)), scan)
        if head and not top:
            raise scan.refuse("bad_quoting", "no line can be split into cells. Set quoting: false")
        found["delimiter"] = top and top.delimiter
    if top is None:
        return settings, []
    names = dict.fromkeys(name.strip() for name in top.names if name.strip())
    return settings.model_copy(update={**found, "header_row": top.line}), list(names)


def _likely_header(rows: Sequence[header.Candidate], scan: Scan) -> header.Candidate | None:
    """The first row that fills the table's width, under the separator that splits the most rows alike."""
    if scan.settings.header_row:
        return max((row for row in rows if row.line == scan.settings.header_row), key=width, default=None)
    scan.check_width(max((len(row.names) for row in rows), default=0))
    rows = [row for row in rows if width(row)]
    if not rows:
        return None
    split = [row for row in rows if len(row.names) > 1]
    lines, split_lines = {row.line for row in rows}, {row.line for row in split}
    if max(lines) not in split_lines and 2 * len(split_lines) < len(lines):
        return rows[0]
    shapes = Counter((row.delimiter, len(row.names)) for row in split)
    delimiter, cells = max(shapes, key=lambda shape: (shapes[shape], shape[1]))
    table = [row for row in split if row.delimiter == delimiter]
    widest = max(width(row) for row in table if len(row.names) == cells)
    full = (
        at for at, row in enumerate(table) if len(row.names) >= cells and width(row) >= max(2, widest - 1)
    )
    first = next(full, 0)
    # A full row with figures in it is data, under a header that leaves some columns unnamed.
    is_data = any(header.FIGURE.fullmatch(name) for name in table[first].names)
    return table[first - 1] if first and is_data and width(table[first - 1]) > 1 else table[first]


def count_records(source: Source, limits: Limits) -> int | None:
    """The records in a file of unknown format, without its header. None if that cannot be told.

    Raises `BadInput` only for `limit_exceeded` and `corrupt_file`.
    """
    try:
        settings = ReadSettings(limits=limits)
        settings = settings.model_copy(update={"format": format_of(source, settings)})
        if settings.format == "parquet":
            from filedge_dagster.readers.parquet import parquet_tables

            return sum(map(len, parquet_tables(Tap(source.content), _scan(source, settings))))
        names: list[str] = []
        if settings.format != "ndjson":
            settings, names = discover(source, settings)
            if not names:
                return 0
            if len(names) == 1 and settings.format != "excel" and not _format_by_name(source.name):
                # Plain lines may be fixed width, with no header.
                return None
        count = 0
        for block in read_cells(source.content, _scan(source, settings, names[:1])):
            if block.ragged:
                return None
            count += block.rows
        return count
    except ConfigError:
        return None
    except BadInput as error:
        if error.code in ("limit_exceeded", "corrupt_file"):
            raise
        return None
