"""Splits NDJSON into cells. Arrow parses the blocks whose shape is known, and Python the others."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from filedge_dagster.readers.arrays import arrow_file, found_in, lines_of, single
from filedge_dagster.readers.formats.group import FileGroup, SmallFile
from filedge_dagster.readers.formats.ndjson.shape import RecordShape
from filedge_dagster.readers.formats.records.cells import RecordMapper
from filedge_dagster.readers.formats.records.paths import Record
from filedge_dagster.readers.formats.records.renames import RenameCheck, are_alike
from filedge_dagster.readers.formats.text import with_line_feeds
from filedge_dagster.readers.scan import UNSPLIT, CellBlock, FileScan
from filedge_dagster.readers.types import json_values

# `}` before and `{` after every line feed prove that no object spans two lines.
_ODD_LINE = r"\A[^{]|[^}]\n|\n[^{]"
_LONG_NUMBER = r"[0-9.]{16}|[0-9][eE]-[0-9]{3}"
_MOST_CELLS = 4_000_000
_ARROW_BLOCK = 1 << 20
_SAMPLED_LINES = 20


def read(blocks: Iterator[bytes], scan: FileScan) -> Iterator[CellBlock]:
    parser, renames = NdjsonParser(scan), RenameCheck(scan)
    scan.report.blank = True
    for block in blocks:
        for data, lines in parser.pieces(with_line_feeds(block)):
            if not data.isspace():
                scan.report.blank = False
                cells = parser.by_arrow(data, lines, scan.line) or parser.by_python(data, scan.line)
                renames.add(parser.records(data, scan.line))
                yield cells
            scan.line += lines
    if not scan.report.blank:
        parser.mapper.check_found()
    renames.finish()


class NdjsonGroup(FileGroup):
    def parse(self, data: bytes, files: Sequence[SmallFile], scan: FileScan) -> CellBlock | None:
        return NdjsonParser(scan).by_arrow(data, sum(file.rows for file in files), 1)

    def describe(self, file: SmallFile, cells: CellBlock, start: int) -> bool:
        for key, column in cells.others.items():
            if column.slice(start, file.rows).null_count < file.rows:
                file.scan.note_undeclared([key])
            elif json.dumps(key, ensure_ascii=False).encode() in file.body:
                return False
        # A declared key without a value, beside an undeclared one like it, may have been renamed.
        alike = (old for new in file.scan.undeclared for old in cells.columns if are_alike(old, new))
        return all(cells.columns[old].slice(start, file.rows).null_count < file.rows for old in alike)


class NdjsonParser:
    """Parses the blocks of one file, and learns the shape of its records for Arrow."""

    def __init__(self, scan: FileScan) -> None:
        self._scan = scan
        self._shape = RecordShape()
        self.mapper = RecordMapper(scan)

    def pieces(self, data: bytes) -> Iterator[tuple[bytes, int]]:
        """Yields the block with its line count, split where sparse rows would make too large a table."""
        lines = data.count(b"\n")
        if lines < 2 or lines * max(self._shape.fields, len(self._scan.matcher.types)) <= _MOST_CELLS:
            yield data, lines
            return
        middle = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n") + 1
        yield from self.pieces(data[:middle])
        yield from self.pieces(data[middle:])

    def by_arrow(self, data: bytes, lines: int, line: int) -> CellBlock | None:
        """Parses with Arrow. Returns None, leaving it to `by_python`, if Arrow fails or may alter a value."""
        if any("json" in types for types in self._scan.matcher.types.values()):
            return None
        if data.endswith(b"\n\n"):
            trimmed = data.rstrip(b"\n") + b"\n"
            data, lines = trimmed, lines - (len(data) - len(trimmed))
        long_numbers = found_in(data, f"{_ODD_LINE}|{_LONG_NUMBER}")
        if long_numbers and found_in(data, _ODD_LINE):
            return None
        if not self._shape.keys:
            self._learn_from_sample(data)
        names = tuple(self._shape.keys)
        if any(map(self.mapper.paths.passes_through, names)):
            return None
        found = {source: names[places[0]] for source, places in self._scan.matcher.match(names).items()}
        keys = {source: source for source in self._scan.matcher.types} | found
        if not names or (keys and not found) or UNSPLIT in names or len(set(keys.values())) < len(keys):
            return None
        schema = self._shape.schema(keys, self._scan.matcher)
        if schema is None or lines * self._shape.fields > 8 * _MOST_CELLS:
            return None
        try:
            table = arrow_json.read_json(
                arrow_file(data),
                arrow_json.ReadOptions(use_threads=len(data) > 4 * _ARROW_BLOCK, block_size=_ARROW_BLOCK),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
            )
            if b"\\" in data:
                table.validate(full=True)
        except pa.ArrowException:
            return None
        if table.num_rows != lines:
            return None
        self.mapper.match(names, line)
        columns = {source: single(table[key]) for source, key in keys.items()}
        if _has_an_empty_row(list(columns.values())):
            return None
        native = {}
        for source, column in columns.items():
            if column.type == pa.float64() and long_numbers:
                columns[source] = _as_written(data, keys[source], column)
                if columns[source] is None:
                    return None
                native[source] = pc.is_valid(column)
        others = {key: table[key] for key in self._shape.keys if key not in keys.values()}
        numbers = range(line, line + lines)
        return CellBlock(lines, columns, lambda: numbers, native, others, lambda: [*self.records(data, line)])

    def by_python(self, data: bytes, line: int) -> CellBlock:
        """Parses line by line, and raises `BadInput` for the first line that is wrong."""
        records = dict(self._parse_lines(data, line))
        self._shape.learn(records.values())
        return self.mapper.cells(records)

    def records(self, data: bytes, line: int) -> Iterator[Record]:
        """Yields the block's records one by one, with their declared keys spelt as declared."""
        return (self.mapper.named(record, number) for number, record in self._parse_lines(data, line))

    def _parse_lines(self, data: bytes, line: int) -> Iterator[tuple[int, Record]]:
        for number, raw in enumerate(io.BytesIO(data), line):
            if not (text := raw.decode().strip(" \t\n\ufeff")):
                continue
            try:
                record = json_values.parse(text, self._scan.settings.limits.nesting, allow_nan=True)
            except json_values.TooDeep as error:
                raise self._scan.refuse("limit_exceeded", str(error), number) from None
            except ValueError as error:
                raise self._malformed(f"not JSON: {error}", text, number) from None
            if type(record) is not dict:
                raise self._malformed("not a JSON object", text, number)
            yield number, record

    def _malformed(self, cause: str, text: str, line: int) -> Exception:
        hint = "Each line must be one whole object"
        if text[0] == "[":
            hint += ". For an array, set format: json"
        elif text == "{":
            hint += ". For a document with an array inside, set format: json"
        return self._scan.refuse("malformed_json", f"{cause}. {hint}", line)

    def _learn_from_sample(self, data: bytes) -> None:
        """Learns the shape from lines spread over the block."""
        starts = {data.rfind(b"\n", 0, len(data) * n // _SAMPLED_LINES) + 1 for n in range(_SAMPLED_LINES)}
        texts = (data[start : data.find(b"\n", start)].decode() for start in sorted(starts))
        with suppress(ValueError, json_values.TooDeep):
            nesting = self._scan.settings.limits.nesting
            self._shape.learn(json_values.parse(text, nesting, allow_nan=True) for text in texts)


def _has_an_empty_row(columns: list[pa.Array]) -> bool:
    all_have_nulls = columns and all(column.null_count for column in columns)
    return bool(all_have_nulls and reduce(pc.and_, map(pc.is_null, columns)).true_count)


def _as_written(data: bytes, key: str, parsed: pa.Array) -> pa.Array | None:
    """The text of each number under `key`, to check for lost digits. None if it cannot be picked out."""
    name = re.sub(r"([^\w ])", lambda found: rf"\x{{{ord(found[0]):x}}}", json.dumps(key, ensure_ascii=False))
    texts = pc.extract_regex(lines_of(data), name + r"\s*:\s*(?P<text>-?[0-9][-+0-9.eE]*)").flatten()[0]
    with suppress(pa.ArrowInvalid):
        return texts if texts.cast(pa.float64()).equals(parsed) else None
    return None
