"""Splits CSV and TSV text into cells with Arrow, and sets aside rows with the wrong number of cells."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from filedge_dagster.readers.arrays import arrow_file, characters, is_in, positions, single
from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.delimited.grammar import CsvGrammar, Quotes, grammar_for
from filedge_dagster.readers.formats.delimited.layout import CsvLayout, find_layout
from filedge_dagster.readers.formats.group import FileGroup, SmallFile
from filedge_dagster.readers.formats.other_lines import only_rows
from filedge_dagster.readers.formats.text import count_lines
from filedge_dagster.readers.scan import MAX_COLUMNS, CellBlock, FileScan, RaggedRow

_HEAD_BYTES = 1 << 20
_ESCAPE_HINT = "If a backslash escapes its quotes, set escape: '\\'"


def read(blocks: Iterator[bytes], scan: FileScan) -> Iterator[CellBlock]:
    head = read_head(blocks, scan)
    if not head:
        scan.report.blank = True
        return
    layout = find_layout(head, scan)
    grammar = layout.grammar
    line = scan.line + count_lines(head[: layout.body_start])
    rest = b""
    _count_titles(head[: layout.body_start], scan)

    def bad_quote(cause: str) -> Exception:
        return scan.refuse("bad_quoting", f"{cause}. {_quoting_hint(head + rest, grammar, scan)}", line)

    def read_footer(data: bytes, scratch: FileScan) -> CellBlock | None:
        is_whole = grammar.whole_records(data) == len(data)
        return _parse(data, layout, scratch, scratch.line, grammar.quotes_of(data))[0] if is_whole else None

    scan.read_footer = read_footer
    for block in chain([head[layout.body_start :]], blocks):
        data, rest = rest + block, b""
        quotes = grammar.quotes_of(data)
        if quotes is Quotes.LOOSE:
            end = grammar.whole_records(data)
            data, rest = data[:end], data[end:]
            quotes = grammar.quotes_of(data)
        if data and scan.settings.rows_matching:
            data = only_rows(grammar.split(data), scan)
        if data:
            cells, lines = _parse(data, layout, scan, line, quotes)
            yield cells
            line += lines
        if rest and not grammar.ends_inside_quotes(rest):
            raise bad_quote("a quote is left open, or text follows a closing quote")
        if len(rest) > scan.settings.limits.line_bytes:
            what = "a quote may lack its closing quote, as it stays open for longer"
            raise scan.past_limit("line_bytes", what, scan.most_text_bytes(), line)
        scan.line = line + count_lines(rest)
    if rest:
        raise bad_quote("a quote is opened and never closed")


class DelimitedGroup(FileGroup):
    def __init__(self, scan: FileScan, text: bytes) -> None:
        super().__init__(scan, text)
        self._layout = find_layout(text, scan)
        self.top = text[: self._layout.body_start]
        # With fewer names a better header might follow. Without a header, each file shows its own separator.
        has_names = len(self._layout.places) >= min(2, len(scan.matcher.types))
        self._certain = has_names and scan.settings.header_row != 0

    def accepts(self, text: bytes) -> bool:
        return self._certain and text.startswith(self.top)

    def only_rows(self, body: bytes, scan: FileScan) -> bytes:
        grammar = self._layout.grammar
        if grammar.has_quotes(body) and grammar.whole_records(body) < len(body):
            raise scan.refuse("bad_quoting", "a quote is left open")
        _count_titles(self.top, scan)
        return only_rows(grammar.split(body), scan, keep_lines=False)

    def counted(self) -> list[SmallFile]:
        counts = self._layout.grammar.count_records([file.body for file in self.files])
        return [file._replace(rows=rows) for file, rows in zip(self.files, counts, strict=True) if rows]

    def parse(self, data: bytes, files: Sequence[SmallFile], scan: FileScan) -> CellBlock | None:
        return _parse(data, self._layout, scan, 1, self._layout.grammar.quotes_of(data))[0]

    def describe(self, file: SmallFile, cells: CellBlock, start: int) -> bool:
        scan, shared = file.scan, self.scan
        scan.report.dialect.update(shared.report.dialect)
        scan.absent, scan.names_are_certain = shared.absent, shared.names_are_certain
        for warning in shared.report.warnings:
            scan.warn(warning.code, warning.message)
        for name, column in cells.others.items():
            if name in shared.undeclared or column.slice(start, file.rows).null_count < file.rows:
                scan.note_undeclared([name])
        return True


def _count_titles(top: bytes, scan: FileScan) -> None:
    """Counts the lines above the header among those that `rows_matching` leaves out."""
    if scan.settings.rows_matching:
        scan.report.other_lines += sum(bool(line.strip()) for line in top.splitlines()[:-1])


def _quoting_hint(sample: bytes, grammar: CsvGrammar, scan: FileScan) -> str:
    """The remedy for bad quoting. It suggests `quoting: false` only if no cell is properly quoted."""
    if b'\\"' in sample and not scan.settings.escape:
        return _ESCAPE_HINT
    if grammar.quotes_some_cell(sample):
        return "Close the quote, and write each quote within a quoted cell twice"
    return "If quotes are ordinary text, set quoting: false"


def read_head(blocks: Iterator[bytes], scan: FileScan) -> bytes:
    """Reads enough of the file to hold its header, and moves `scan.line` there. Empty for a blank file."""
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


def _parse(
    data: bytes, layout: CsvLayout, scan: FileScan, line: int, quotes: Quotes
) -> tuple[CellBlock, int]:
    """Returns the cells of whole records that start on `line`, and how many lines they take."""
    if layout.skip_space or quotes is Quotes.LOOSE:
        data = layout.grammar.normalized(data, layout.skip_space)
    # No escapes are left in the text.
    grammar, width = grammar_for(layout.grammar.delimiter, layout.grammar.quoting), len(layout.names)
    layout = replace(layout, grammar=grammar)
    ragged: list[RaggedRow] = []
    numbers: list[int] | None = None
    # If an empty line is kept as a row of empty cells, the rows count the lines, which saves a pass.
    is_line_by_line = quotes is Quotes.WITHIN_LINES
    if columns := _split_if_even(data, layout, keep_empty_lines=is_line_by_line):
        lines = len(columns[0]) if is_line_by_line else count_lines(data)
    else:
        even, numbers, ragged = _separate_ragged(data, layout, scan, line)
        columns, lines = _split(even, layout), count_lines(data)
    rows, limit = len(columns[0]), scan.settings.limits.line_bytes
    may_be_long = len(data) > limit and lines > rows
    for number, record in grammar.records(data, line) if may_be_long else ():
        if len(record.rstrip(b"\r\n")) > limit:
            raise scan.past_limit("line_bytes", "the record is longer", scan.most_text_bytes(), number)

    def all_lines() -> Sequence[int]:
        if lines == rows:
            return range(line, line + lines)
        return numbers if numbers is not None else [number for number, _ in grammar.records(data, line)]

    for row in _like_the_header(columns, layout):
        if header.repeats(layout.names, [column[row].as_py() or "" for column in columns]):
            raise header.repeated_header(scan, all_lines()[row])
    filled = _filled_rows(columns)
    if filled is not None:
        columns = [pc.filter(column, filled) for column in columns]

    def kept_lines() -> Sequence[int]:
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


def _split_if_even(data: bytes, layout: CsvLayout, *, keep_empty_lines: bool) -> list[pa.Array] | None:
    """The columns, or None if some record has too many or too few cells."""
    try:
        columns = _split(data, layout, keep_empty_lines=keep_empty_lines)
    except pa.ArrowInvalid:
        return None
    return None if layout.extra_separator and characters(columns[-1]).strip() else columns


def _split(data: bytes, layout: CsvLayout, *, keep_empty_lines: bool = False) -> list[pa.Array]:
    names, delimiter = list(map(str, range(len(layout.names)))), layout.grammar.delimiter
    if not data:  # Arrow refuses that.
        return [pa.array([], pa.string()) for _ in names]
    if data.startswith(BOM_UTF8):  # Arrow drops one byte order mark, and this one is text.
        data = BOM_UTF8 + data
    quoted, types = layout.grammar.has_quotes(data), dict.fromkeys(names, pa.string())
    table = csv.read_csv(
        arrow_file(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            ignore_empty_lines=not keep_empty_lines,
        ),
        csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False),
    )
    return [single(column) for column in table.columns]


def _separate_ragged(
    data: bytes, layout: CsvLayout, scan: FileScan, line: int
) -> tuple[bytes, list[int], list[RaggedRow]]:
    """Returns the records that fit the header, their line numbers, and the other rows that are not blank."""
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
    against = f"the config declares {width}" if scan.settings.header_row == 0 else f"the header has {width}"
    cause = f"the row has {count} {'cell' if count == 1 else 'cells'} and {against}"
    if layout.extra_separator and count == width:
        return "the row does not end in a separator, as those above it do"
    if b'\\"' in record and not scan.settings.escape:
        return f"{cause}. {_ESCAPE_HINT}"
    hint = f". A value with {layout.grammar.delimiter!r} in it needs quotes"
    return cause + hint if count > width else cause


def _like_the_header(columns: list[pa.Array], layout: CsvLayout) -> list[int]:
    """The rows that may repeat the header. The first cell is ignored, as it may carry a byte order mark."""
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
