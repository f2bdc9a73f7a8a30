"""Detects the format, column names and record count of a file that no config describes."""

import posixpath
import re
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from filedge_dagster.config.columns import Column
from filedge_dagster.config.formats import Excel, Format
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.data_lines import between_records
from filedge_dagster.readers.formats.delimited.layout import candidates
from filedge_dagster.readers.formats.delimited.parser import read_head
from filedge_dagster.readers.formats.excel.parser import sheet_candidates
from filedge_dagster.readers.formats.excel.workbook import Workbook
from filedge_dagster.readers.formats.header import width
from filedge_dagster.readers.formats.payload import PeekableStream, binary_payload, blocks
from filedge_dagster.readers.formats.registry import read_cells, reader_for
from filedge_dagster.readers.formats.text import text_blocks
from filedge_dagster.readers.inference.documents import json_arrays, with_records, xml_names
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.inference.table_bounds import TableStart, find_start
from filedge_dagster.readers.names import ColumnMatcher, listed
from filedge_dagster.readers.scan import FileScan

_ENDINGS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".ndjson": "ndjson",
    ".jsonl": "ndjson",
    ".json": "json",
    ".xml": "xml",
    ".parquet": "parquet",
    ".avro": "avro",
    ".orc": "orc",
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "excel"),
}
DATA_ENDINGS = frozenset(_ENDINGS)
_WRAPPED = re.compile(r"(.+)\.(?:gz|gzip|bz2|xz|zst|zstd|zip|pgp|gpg|asc)", re.IGNORECASE | re.DOTALL)


def text_scan(source: SourceFile, settings: ReadSettings, names: Collection[str] = ()) -> FileScan:
    """A scan that reads the columns with these names as they are written."""
    # A JSON reader says which values are JSON strings only for a column that is not a string.
    kind = "integer" if settings.format in ("ndjson", "json") else "string"
    kinds = dict.fromkeys(names, kind) | {c.source: c.type for c in settings.columns if c.source in names}
    columns = [Column.model_construct(source=n, dest=n, type=kinds[n], required=False) for n in kinds]
    matcher = ColumnMatcher(columns)
    return FileScan(source.name, settings, matcher, accepted=source.accepted, member=source.member)


def ending_of(name: str) -> str:
    """Returns the ending that says what a file holds: `.csv` for `a.csv.gz`, and `.zip` for `a.zip`."""
    while (found := _WRAPPED.fullmatch(name)) and posixpath.splitext(found[1])[1][1:2].isalpha():
        name = found[1]
    ending = posixpath.splitext(name)[1]
    return "" if ending[1:].isdecimal() else ending


def _format_by_name(source: SourceFile) -> Format | None:
    return _ENDINGS.get(ending_of(source.member or source.name).lower())


def format_of(source: SourceFile, settings: ReadSettings) -> Format:
    """Detects a file's format by its first bytes, and then by its name."""
    scan = text_scan(source, settings)
    head = next(blocks(PeekableStream(source.content), scan), b"")
    if head.startswith(b"PAR1\x15") or (head.startswith((b"PAR1", b"PARE")) and b"\0" in head):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"Obj\x01"):
        return "avro"
    if head.startswith(b"ORC") and re.search(rb"[\0-\x08]", head):
        return "orc"
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if re.match(rb"\[\s*(\{\s*[\"}]|\]\s*$)", text):
        return "json"
    if re.match(rb'\{\s*["}]', text):
        return "json" if _is_document(text, source, settings) else "ndjson"
    if re.match(rb"<[?!]|<[^\s<>]+[^<>]*(/>|>[^,;|\t])", text) and re.search(rb"<[?/]|/>", text):
        return "excel" if _format_by_name(source) == "excel" else "xml"
    by_name = _format_by_name(source)
    if by_name == "xml" and text.startswith(b"<"):
        return "xml"
    return by_name if by_name in ("tsv", "ndjson") else "csv"


def _is_document(text: bytes, source: SourceFile, settings: ReadSettings) -> bool:
    """Whether text that starts with an object is one document with its records inside, and not NDJSON."""
    if (
        settings.records
        or _format_by_name(source) == "ndjson"
        or re.match(rb"[^\r\n]*\}\s*[\r\n]\s*\{", text)
    ):
        return bool(settings.records)
    is_on_one_line = len(text.strip().splitlines()) == 1
    return (not is_on_one_line and not text.splitlines()[0].rstrip().endswith(b"}")) or bool(
        json_arrays(source, settings)
    )


class DetectedTable(NamedTuple):
    """The layout and the column names that the start of a file shows."""

    settings: ReadSettings
    """The settings under which a reader finds these columns."""
    names: list[str]
    """Empty if the file is blank."""
    quoted: frozenset[str] = frozenset()
    """The columns that quotes mark as text, in a file that leaves its numbers bare."""


def detect_table(source: SourceFile, settings: ReadSettings) -> DetectedTable:
    """Detects a file's format, layout and column names. For an accepted file, it guesses the header."""
    kind = None if settings.reader else settings.format or format_of(source, settings)
    settings = settings.model_copy(update={"format": kind})
    scan, stream = text_scan(source, settings), PeekableStream(source.content)
    if kind == "fixed_width":
        raise ConfigError("invalid_config", "a fixed-width file does not show its columns. Declare them")
    if settings.is_self_describing:
        empty = next(reader_for(settings).load("tables")(stream, scan), None)
        return DetectedTable(settings, [] if empty is None else empty.column_names)
    if kind in ("json", "xml") and not settings.records:
        scan = text_scan(source, settings := with_records([source], settings, Proposal()))
    if kind == "xml":
        return DetectedTable(settings, xml_names(source, settings))
    if kind in ("ndjson", "json", None):
        deque(read_cells(source.content, scan), maxlen=0)
        return DetectedTable(settings, list(scan.undeclared))
    return _detect_sheet(stream, scan) if kind == "excel" else _detect_delimited(stream, scan)


def _detect_sheet(stream: PeekableStream, scan: FileScan) -> DetectedTable:
    """The table on the sheet that has the widest one."""
    with binary_payload(stream, scan) as payload:
        book = payload and Workbook(payload, scan)
        sheets = {name: sheet_candidates(book.sheet(name), scan) for name in book.chosen()} if book else {}
    sheet = max(sheets, key=lambda name: max(map(width, sheets[name]), default=0), default=None)
    if sheet is None or not sheets[sheet]:
        return DetectedTable(scan.settings, [])
    cells = max(len(row.names) for row in sheets[sheet])
    rows = [row._replace(names=[*row.names, *[""] * (cells - len(row.names))]) for row in sheets[sheet]]
    if not (start := find_start(rows, scan, rows[0].line)):
        return DetectedTable(scan.settings, [])
    names = list(filter(None, start.first_row.names))
    alike = [name for name in sheets if any(names == list(filter(None, row.names)) for row in sheets[name])]
    if len(alike) > 1:
        raise scan.refuse("ambiguous_sheet", f"the same columns are on each of {listed(alike)}. Give --sheet")
    return _table_at(start, scan, excel=Excel(sheet=sheet))


def _detect_delimited(stream: PeekableStream, scan: FileScan) -> DetectedTable:
    has_records = scan.settings.header_record or scan.settings.trailer_record
    head = read_head((between_records if has_records else text_blocks)(blocks(stream, scan), scan), scan)
    rows = list(candidates(head, scan))
    bare_scan = replace(scan, settings=scan.settings.model_copy(update={"quoting": False, "escape": None}))
    bare = list(candidates(head, bare_scan))
    if bare and not rows:
        raise scan.refuse("bad_quoting", "no line can be split into cells. Fix its quotes")
    if not (start := find_start(rows, scan, bare[0].line if bare else 0)):
        return DetectedTable(scan.settings, [])
    found = _table_at(start, scan, delimiter=start.first_row.delimiter)
    top = start.first_row
    body = [row.names for row in bare if row.line > top.line and row.delimiter == top.delimiter]
    columns = zip(*(cells for cells in body if len(cells) == len(top.names)), strict=True)
    filled = [[cell.strip() for cell in column if cell.strip()] for column in columns]
    if not any(cell.lstrip("-").replace(".", "", 1).isdecimal() for column in filled for cell in column):
        return found
    names = [name.strip() for name in top.names] if start.is_header else found.names
    quoted = (name for name, cells in zip(names, filled, strict=True) if {c[0] for c in cells} == {'"'})
    return found._replace(quoted=frozenset(quoted))


def _table_at(start: TableStart, scan: FileScan, **found: Any) -> DetectedTable:
    cells = start.first_row.names
    if start.is_header:
        names = list(dict.fromkeys(name.strip() for name in cells if name.strip()))
    else:
        names = [f"column_{number}" for number in range(1, len(cells) + 1)]
    found["header_row"] = start.first_row.line if start.is_header else 0
    return DetectedTable(scan.settings.model_copy(update=found), names)


def count_records(source: SourceFile, limits: Limits) -> int | None:
    """Counts the records in a file of unknown format, without its header. None if they cannot be counted.

    Raises `BadInput` only for `limit_exceeded` and `corrupt_file`.
    """
    try:
        settings = ReadSettings(limits=limits)
        settings = settings.model_copy(update={"format": format_of(source, settings)})
        if settings.format == "xml" or (settings.format == "json" and json_arrays(source, settings)):
            return None  # Which of its elements or arrays are the records would be a guess.
        if settings.is_self_describing:
            read = reader_for(settings).load("tables")
            return sum(map(len, read(PeekableStream(source.content), text_scan(source, settings))))
        names: list[str] = []
        if settings.format not in ("ndjson", "json"):
            settings, names, _ = detect_table(source, settings)
            if not names:
                return 0
            if (
                len(names) == 1
                and settings.format != "excel"
                and _format_by_name(source) not in ("csv", "tsv")
            ):
                # Plain lines may be fixed width, with no header.
                return None
        count, scan = 0, text_scan(source, settings, names if settings.header_row == 0 else names[:1])
        for block in read_cells(source.content, scan):
            if block.ragged:
                return None
            count += block.rows
        return count
    except (BadInput, ConfigError) as error:
        if error.code in ("limit_exceeded", "corrupt_file"):
            raise
        return None
