"""CSV and TSV."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from filedge_dagster.readers.arrays import arrow_file, characters, is_in, positions, single
from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.delimited.grammar import CsvGrammar, grammar_for
from filedge_dagster.readers.formats.delimited.layout import CsvLayout, find_layout
from filedge_dagster.readers.formats.text import count_lines
from filedge_dagster.readers.scan import MAX_COLUMNS, CellBlock, FileScan, RaggedRow

_HEAD_BYTES = 1 << 20
_ESCAPE_HINT = "If a backslash escapes its quotes, set escape: '\\'"


def read_delimited(blocks: Iterator[bytes], scan: FileScan) -> Iterator[CellBlock]:
    head = read_head(blocks, scan)
    if not head:
        scan.report.blank = True
        return
    layout = find_layout(head, scan)
    grammar = layout.grammar
    line = scan.line + count_lines(head[: layout.body_start])
    rest = b""

    def bad_quote(cause: str) -> Exception:
        return scan.refuse("bad_quoting", f"{cause}. {_quoting_hint(head + rest, grammar, scan)}", line)

    for block in chain([head[layout.body_start :]], blocks):
        data, rest = rest + block, b""
        strict = grammar.is_strict(data)
        if not strict:
            end = grammar.whole_records(data)
            data, rest = data[:end], data[end:]
            strict = grammar.is_strict(data)
        if data:
            if layout.skip_space or not strict:
                data = grammar.normalized(data, layout.skip_space)
            cells, lines = parse_rows(data, layout, scan, line)
            yield cells
            line += lines
        if rest and not grammar.ends_inside_quotes(rest):
            raise bad_quote("a quote is left open, or text follows a closing quote")
        if len(rest) > scan.settings.limits.line_bytes:
            raise scan.past_limit("line_bytes", "a quote stays open for longer", line)
        scan.line = line + count_lines(rest)
    if rest:
        raise bad_quote("a quote is opened and never closed")


def _quoting_hint(sample: bytes, grammar: CsvGrammar, scan: FileScan) -> str:
    """The remedy for bad quoting. `quoting: false` would store the quotes of rightly quoted cells."""
    if b'\\"' in sample and not scan.settings.escape:
        return _ESCAPE_HINT
    if grammar.quotes_some_cell(sample):
        return "Close the quote, and write each quote within a quoted cell twice"
    return "If quotes are ordinary text, set quoting: false"


def read_head(blocks: Iterator[bytes], scan: FileScan) -> bytes:
    """Enough of the file to hold its header, starting at `scan.line`. Empty if the file is blank."""
    head, start = b"", scan.line
    for block in blocks:
        if head or not block.isspace():
            head += block
        else:
            start += count_lines(block)
        if len(head) >= _HEAD_BYTES:
            break
        scan.line = start + count_lines(head)
    scan.line = start
    return head


def parse_rows(data: bytes, layout: CsvLayout, scan: FileScan, line: int) -> tuple[CellBlock, int]:
    """The cells of whole, strictly quoted records that start on `line`, and how many lines they take."""
    # `normalized` has undone the escapes.
    grammar, width = grammar_for(layout.grammar.delimiter, layout.grammar.quoting), len(layout.names)
    layout = replace(layout, grammar=grammar)
    ragged: list[RaggedRow] = []
    numbers: list[int] | None = None
    if columns := _split_if_even(data, layout):
        lines = _lines_taken(data, columns)
    else:
        even, numbers, ragged = _separate_ragged(data, layout, scan, line)
        columns, lines = _split(even, layout), count_lines(data)
    if len(data) > scan.settings.limits.line_bytes and lines > len(columns[0]):
        for number, record in grammar.records(data, line):
            if len(record.rstrip(b"\r\n")) > scan.settings.limits.line_bytes:
                longest = max(len(each) for _, each in grammar.records(data, line))
                raise scan.past_limit("line_bytes", "the record is longer", number, longest)

    def all_lines() -> list[int]:
        return numbers if numbers is not None else [number for number, _ in grammar.records(data, line)]

    for row in _like_the_header(columns, layout):
        if header.repeats(layout.names, [column[row].as_py() or "" for column in columns]):
            raise header.repeated_header(scan, all_lines()[row])
    filled = _filled_rows(columns)
    if filled is not None:
        columns = [pc.filter(column, filled) for column in columns]

    def kept_lines() -> list[int]:
        found = all_lines()
        return found if filled is None else [found[row] for row in positions(filled)]

    others = {}
    for place in sorted(set(range(width - layout.extra_separator)) - set(layout.places.values())):
        if name := layout.names[place].strip():
            others[name] = columns[place]
        elif columns[place].null_count < len(columns[place]):
            others[header.unnamed(place)] = columns[place]
            scan.note_undeclared([header.unnamed(place)])
    declared = {source: columns[place] for source, place in layout.places.items()}
    return CellBlock(len(columns[0]), declared, kept_lines, others=others, ragged=ragged), lines


def _split_if_even(data: bytes, layout: CsvLayout) -> list[pa.Array] | None:
    """The columns, or None if some record has too many or too few cells."""
    try:
        columns = _split(data, layout)
    except pa.ArrowInvalid:
        return None
    return None if layout.extra_separator and characters(columns[-1]).strip() else columns


def _split(data: bytes, layout: CsvLayout) -> list[pa.Array]:
    names = list(map(str, range(len(layout.names))))
    if not data or data.startswith(b"\xef\xbb\xbf"):
        # Arrow refuses empty input, and would take U+FEFF for a byte order mark.
        data = b"\n" + data
    quote: Any = '"' if layout.grammar.has_quotes(data) else False
    table = csv.read_csv(
        arrow_file(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=layout.grammar.delimiter, quote_char=quote, newlines_in_values=bool(quote)
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return [single(column) for column in table.columns]


def _lines_taken(data: bytes, columns: list[pa.Array]) -> int:
    """Where cells and separators make up every byte, each row is one line, and counting is spared."""
    rows = len(columns[0])
    in_cells = sum(column.buffers()[2].size for column in columns) if rows else 0
    per_row = len(columns) + data.endswith(b"\r\n")
    return rows if len(data) == in_cells + rows * per_row and b'"' not in data else count_lines(data)


def _separate_ragged(
    data: bytes, layout: CsvLayout, scan: FileScan, line: int
) -> tuple[bytes, list[int], list[RaggedRow]]:
    """The records with as many cells as the header, their lines, and the other records that are not empty."""
    grammar, width = layout.grammar, len(layout.names)
    even, numbers, ragged = [], [], []
    last_line = line + count_lines(data)
    for number, record in grammar.records(data, line):
        cells = grammar.cells(record, MAX_COLUMNS)
        if len(cells) == width and not (layout.extra_separator and cells[-1].strip()):
            even.append(record.rstrip(b"\r\n") + b"\n")
            numbers.append(number)
        elif any(map(str.strip, cells)):
            if header.repeats(layout.names, cells):
                raise header.repeated_header(scan, number)
            is_last = number + count_lines(record) == last_line and not scan.settings.skip_footer
            cause = _wrong_count(record, len(cells), layout, scan)
            if is_last and len(cells) < width:
                cause += ". If it is a footer, set skip_footer"
                if scan.report.ends_in_mid_line:
                    raise scan.refuse("wrong_cell_count", f"{cause}. If not, the file is cut off", number)
            ragged.append(RaggedRow(number, cause, record.rstrip(b"\r\n").decode(), cells))
    return b"".join(even), numbers, ragged


def _wrong_count(record: bytes, count: int, layout: CsvLayout, scan: FileScan) -> str:
    """What is wrong with a record of `count` cells, and the remedy."""
    width = len(layout.names) - layout.extra_separator
    against = f"{width} columns are declared" if scan.settings.header_row == 0 else f"the header has {width}"
    cause = f"the row has {count} cells and {against}"
    if layout.extra_separator and count == width:
        return "the row does not end in a separator, as those above it do"
    if b'\\"' in record and not scan.settings.escape:
        return f"{cause}. {_ESCAPE_HINT}"
    return (
        f"{cause}. A value with {layout.grammar.delimiter!r} in it needs quotes" if count > width else cause
    )


def _like_the_header(columns: list[pa.Array], layout: CsvLayout) -> list[int]:
    """The rows that may repeat the header. The first cell is no help, as it may carry a byte order mark."""
    mask = None
    for place in range(len(columns) - 1, 0, -1):
        if name := layout.names[place].strip():
            spellings = {layout.names[place], name, name.lower(), name.upper(), name.title()}
            same = is_in(columns[place], list(spellings))
            mask = same if mask is None else pc.and_(mask, same)
            if not mask.true_count:
                return []
    return [] if mask is None else positions(mask)


def _filled_rows(columns: list[pa.Array]) -> pa.Array | None:
    """Which rows hold more than white space. None if all do."""
    for column in columns:
        if not column.null_count and not any(map(characters(column).__contains__, (b" ", b"\t"))):
            return None
    filled = None
    for column in columns:
        has_text = pc.coalesce(pc.invert(pc.ascii_is_space(column)), False)
        filled = has_text if filled is None else pc.or_(filled, has_text)
        if not filled.false_count:
            return None
    return filled
