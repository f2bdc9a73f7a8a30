"""Finds where the records and cells of CSV text begin and end.

Arrow reads on past an open or stray quote without an error, so text must fit this grammar before Arrow sees
it. Every pattern here takes linear time.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

import pyarrow as pa

from filedge_dagster.readers.arrays import found_in, matches
from filedge_dagster.readers.formats.text import count_lines

_END = r"(?:\r\n|\n|\r)"
_SAMPLE_BYTES = 1 << 14
_BYTES_PER_QUOTE = 50


class Quotes(Enum):
    """How some text uses quotes. Unless they are `LOOSE`, it is whole records that Arrow reads correctly."""

    WITHIN_LINES = auto()
    """Each record is one line."""
    ACROSS_LINES = auto()
    LOOSE = auto()
    """It has escapes, padding around quotes, or a quote that is open or astray."""


class CsvGrammar:
    """The patterns for one dialect. `escape` makes a quote, a separator, a line end or itself plain text."""

    def __init__(self, delimiter: str, quoting: bool, escape: str | None = None) -> None:
        self.delimiter = delimiter
        self.quoting = quoting
        self._escape = escape.encode() if escape else None
        mark = rf"\x{ord(delimiter):02x}"
        bare, inner = rf"[^{mark}\r\n]*+", r'(?:[^"]++|"")*+'
        if escape:
            sign = rf"\x{ord(escape):02x}"
            pair = rf"{sign}(?:\r\n|[\s\S])"
            bare, inner = rf"(?:[^{mark}{sign}\r\n]++|{pair})*+", rf'(?:[^"{sign}]++|""|{pair})*+'
            escaped = rf'{sign}(["{mark}{sign}\r\n])'
            self._in_bare = re.compile(escaped.encode())
            self._in_quoted = re.compile(f'{escaped}|"(")'.encode())
        pad = "" if delimiter == " " else " *+"
        # Spaces around a quoted cell are padding. A quote elsewhere in a cell is an ordinary character.
        cell = rf'(?:{pad}"{inner}"{pad}|(?!{pad}"){bare})' if quoting else bare
        record = rf"{cell}(?:{mark}{cell})*+{_END}"
        self._cell = re.compile(rf"({cell})[{mark}\r\n]".encode())
        self._record = re.compile(record.encode())
        self._records = re.compile(rf"(?:{record})*+".encode())
        unfinished = rf'(?:{pad}"{inner}|(?!{pad}"){bare})' if escape else rf'{pad}"{inner}'
        self._open = re.compile(rf"(?:{cell}{mark})*+{unfinished}\Z".encode())
        self._quoted_cell = rf'(?m)(?:^|{mark})"[^\r\n]*"(?:{mark}|\r|$)'
        start = rf'[^" {mark}\r\n]'
        bare_strict = rf" *(?:{start}[^{mark}\r\n]*)?" if pad else rf"(?:{start}[^{mark}\r\n]*)?"
        self._strict = rf'\A(?:(?:"(?:[^"]|"")*"|{bare_strict})[{mark}\r\n])*\z'
        self._one_line_each = self._strict.replace('[^"]|', r'[^"\r\n]|')
        # RE2 takes as long for every byte. This skips from quote to quote, which is faster if they are few.
        self._few_quotes = re.compile(
            rf'[^"]*+(?:(?<![^{mark}\r\n])(?:"[^"\r\n]*+")++[{mark}\r\n][^"]*+)*+'.encode()
        )

    def has_quotes(self, data: bytes) -> bool:
        return self.quoting and (b'"' in data or self._has_escapes(data))

    def _has_escapes(self, data: bytes) -> bool:
        return self._escape is not None and self._escape in data

    def quotes_some_cell(self, data: bytes) -> bool:
        """Whether a cell starts and ends with a quote, so that quotes are no ordinary text here."""
        return found_in(data, self._quoted_cell)

    def quotes_of(self, data: bytes) -> Quotes:
        """Classifies the quotes in text that ends with a line end."""
        if not self.has_quotes(data):
            return Quotes.WITHIN_LINES
        if self._has_escapes(data):
            return Quotes.LOOSE
        has_few = data.count(b'"', 0, _SAMPLE_BYTES) * _BYTES_PER_QUOTE < _SAMPLE_BYTES
        if (has_few and self._few_quotes.fullmatch(data)) or found_in(data, self._one_line_each):
            return Quotes.WITHIN_LINES
        return Quotes.ACROSS_LINES if found_in(data, self._strict) else Quotes.LOOSE

    def whole_records(self, data: bytes) -> int:
        """How many bytes at the start are whole records."""
        found = self._records.match(data)
        return found.end() if found else 0

    def count_records(self, texts: list[bytes]) -> list[int]:
        """The records in each text, empty lines included. 0 for a text that is not all whole records."""
        if not any(map(self.has_quotes, texts)):
            return list(map(count_lines, texts))
        array = pa.array(texts, pa.binary())
        counts = []
        for text, simple in zip(texts, matches(array, self._one_line_each).to_pylist(), strict=True):
            if simple and not self._has_escapes(text):
                counts.append(count_lines(text))
            else:
                counts.append(len(self._record.findall(text)) if self.whole_records(text) == len(text) else 0)
        return counts

    def ends_inside_quotes(self, record: bytes) -> bool:
        return bool(self._open.match(record))

    def record_at(self, data: bytes, start: int) -> bytes | None:
        found = self._record.match(data, start)
        return found[0] if found else None

    def split(self, data: bytes) -> list[bytes]:
        """The records of `data`, which must be whole, with their line ends. An empty line is one."""
        return self._record.findall(data) if self.has_quotes(data) else data.splitlines(keepends=True)

    def records(self, data: bytes, line: int) -> Iterator[tuple[int, bytes]]:
        """Each record with its line, leaving out lines with nothing on them, as Arrow does."""
        quoted = self.has_quotes(data)
        for record in self.split(data):
            if record[0] not in b"\r\n":
                yield line, record
            line += count_lines(record) if quoted else 1

    def cells(self, record: bytes, most: int) -> list[str]:
        """The cells of one record, stopping after `most` and one more."""
        if not self.has_quotes(record):
            return record.rstrip(b"\r\n").decode().split(self.delimiter, most)
        cells: list[str] = []
        for found in self._cell.finditer(record.rstrip(b"\r\n") + b"\n"):
            cells.append(self._value(found[1]).decode())
            if len(cells) > most:
                break
        return cells

    def _value(self, cell: bytes) -> bytes:
        inner = cell.strip(b" ")
        if inner[:1] != b'"':
            return self._in_bare.sub(rb"\1", cell) if self._escape else cell
        text = inner[1:-1]
        return self._in_quoted.sub(rb"\1\2", text) if self._escape else text.replace(b'""', b'"')

    def normalized(self, data: bytes, skip_space: bool) -> bytes:
        """Rewrites whole records for Arrow, on the same lines, without escapes or padding around quotes.

        With `skip_space`, the space after each separator goes too.
        """
        if not self.has_quotes(data):
            mark = self.delimiter.encode()
            return data.replace(mark + b" ", mark) if skip_space else data

        def normalize(found: re.Match[bytes]) -> bytes:
            cell = found[1].strip(b" ")
            if cell[:1] != b'"':
                after_mark = found.start() and data[found.start() - 1] == ord(self.delimiter)
                cell = found[1].removeprefix(b" ") if skip_space and after_mark else found[1]
            if self._has_escapes(cell):
                cell = b'"' + self._value(cell).replace(b'"', b'""') + b'"'
            return cell + found[0][-1:]

        return self._cell.sub(normalize, data)


grammar_for = lru_cache(maxsize=64)(CsvGrammar)
