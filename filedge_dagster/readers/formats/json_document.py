"""Streams the records of a JSON document: an array at its top, or at the path that `records` gives."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import ijson

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.formats.records.cells import record_blocks
from filedge_dagster.readers.formats.records.paths import Record
from filedge_dagster.readers.formats.records.text import document_text
from filedge_dagster.readers.names import listed, shown
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types.json_values import JsonNumber, TooDeep

CHUNK_BYTES = 1 << 16
_MOST_PATHS = 1000
_KINDS = {"start_map": "an object", "null": "null", "string": "text", "number": "a number"}
_SURROGATES = re.compile(r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)")
_OPEN_ESCAPE = re.compile(r"(\\u[dD][89abAB]..)?(\\(u.{0,3})?)?")
_SYNTAX_ERRORS = (ijson.JSONError, ArithmeticError, UnicodeError)
"""ijson also lets through the error of an exponent that `Decimal` cannot hold."""
_MOST_DIGITS = 4000
_LONG_NUMBER = re.compile(rf"[\s:,\[-][0-9]{{{_MOST_DIGITS + 1}}}")


def read(stream: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    yield from record_blocks(JsonDocument(stream, scan).records(), scan)


class JsonDocument:
    """One pass over a document. Only the record at hand is held in memory."""

    def __init__(self, stream: PeekableStream, scan: FileScan) -> None:
        self._stream, self._scan = stream, scan
        self._chunks = self._read_chunks()
        self._events: Iterator[tuple[str, Any]] = iter(())
        self._nesting = scan.settings.limits.nesting
        self._bytes = self._value_start = self._count = 0
        self._found = False
        self.arrays: dict[str, int] = {}
        """The number of objects in each array that was passed over, by its path."""

    def records(self) -> Iterator[tuple[Record, int]]:
        """Yields each record with its rough size. Raises `BadInput`."""
        scan, wanted = self._scan, self._scan.settings.records
        scan.unit, scan.report.blank = "record", True
        self._events = ijson.basic_parse(self, buf_size=CHUNK_BYTES)
        try:
            kind, _ = next(self._events)
            if kind == "start_array" and not wanted:
                yield from self._array_of_records(1)
            else:
                yield from self._search(kind, "", 1)
            next(self._events, None)
        except TooDeep as error:
            raise scan.refuse("limit_exceeded", str(error), self._count + 1) from None
        except _SYNTAX_ERRORS as error:
            if scan.report.blank:
                return
            raise self._syntax_error(error) from None
        finally:
            self._events = iter(())  # The garbage collector cannot see that ijson's parser refers to `self`.
        if not self._found and not scan.accepted:
            raise self._not_found(f"there is nothing at {shown(wanted)}" if wanted else "it is not an array")

    def read(self, size: int) -> bytes:
        """Gives ijson the next bytes, unless one record or value has become too long."""
        limit = self._scan.settings.limits.line_bytes
        if self._bytes - self._value_start > limit:
            enough = self._scan.most_text_bytes()
            raise self._scan.past_limit("line_bytes", "a record or value is longer", enough, self._count + 1)
        chunk = next(self._chunks, b"") if size else b""
        self._bytes += len(chunk)
        self._scan.report.blank &= not chunk.strip()
        return chunk

    def _read_chunks(self) -> Iterator[bytes]:
        scan, rest, tail = self._scan, "", " "
        self._stream.seek(0)
        for text in document_text(blocks(self._stream, scan), scan, scan.settings.encoding):
            rest = self._check_escapes(rest + text)
            tail = self._check_digits(tail + text)
            data = text.encode(errors="surrogatepass")
            yield from (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))

    def _check_digits(self, text: str) -> str:
        """Refuses a number too long for Python's `int`, on which ijson crashes. Returns the text's end."""
        step = _MOST_DIGITS // 2
        has_run = any(text[at : at + step].isdigit() for at in range(0, len(text) - step + 1, step))
        if has_run and _LONG_NUMBER.search(text):
            cause = f"a number has more than {_MOST_DIGITS:,} digits. This limit is fixed, so have it quoted"
            raise self._scan.refuse("limit_exceeded", cause)
        return text[-_MOST_DIGITS - 1 :]

    def _check_escapes(self, text: str) -> str:
        """Refuses half of a surrogate pair, which ijson would alter. Returns the text's unfinished end."""
        end = 0
        for found in _SURROGATES.finditer(text) if "\\" in text else ():
            if found[1] and _OPEN_ESCAPE.fullmatch(text, found.start()):
                return text[found.start() :]
            if found[1]:
                cause = "it holds half of a surrogate pair (an escape from \\ud800 to \\udfff), which is no"
                raise self._scan.refuse("invalid_encoding", f"{cause} character. Ask for the file again")
            end = found.end()
        return text[max(end, len(text) - 5) :]

    def _search(self, kind: str, path: str, depth: int) -> Iterator[tuple[Record, int]]:
        """Goes through a value that is not a record. Arrays on the way add no step to a path."""
        wanted = self._scan.settings.records
        if path == wanted:
            if kind == "null" and (self._scan.accepted or self._scan.settings.allows_no_records):
                self._found = True
                return
            if kind != "start_array":
                raise self._not_found(f"{shown(path)} is {_KINDS.get(kind, 'true or false')}, not an array")
            yield from self._array_of_records(depth)
            return
        if not kind.startswith("start_"):
            return
        if depth > self._nesting:
            raise TooDeep(self._nesting, depth)
        inner, followed = path, set()
        for event, value in self._events:
            self._value_start = self._bytes
            if event == "map_key":
                inner = f"{path}.{value}" if path else value
                if f"{wanted}.".startswith(f"{inner}."):
                    if inner in followed:
                        raise self._scan.refuse("malformed_json", f"it has the key {shown(inner)} twice")
                    followed.add(inner)
            elif event.startswith("end_"):
                return
            elif inner == wanted or event.startswith("start_"):
                is_listed = (kind, event) == ("start_array", "start_map")
                if is_listed and (path in self.arrays or len(self.arrays) < _MOST_PATHS):
                    self.arrays[path] = self.arrays.get(path, 0) + 1
                yield from self._search(event, inner, depth + 1)

    def _array_of_records(self, depth: int) -> Iterator[tuple[Record, int]]:
        self._found = True
        for event, _ in self._events:
            if event == "end_array":
                return
            if event != "start_map":
                cause = "not a JSON object. Each item of the array must be one"
                raise self._scan.refuse("malformed_json", cause, self._count + 1)
            record = self._object(depth + 1)
            size, self._value_start = self._bytes - self._value_start, self._bytes
            self._count += 1
            yield record, size

    def _object(self, depth: int) -> Record:
        if depth > self._nesting:
            raise TooDeep(self._nesting, depth)
        members: Record = {}
        events = self._events
        for event, key in events:
            if event == "end_map":
                break
            if key in members:
                raise self._scan.refuse("malformed_json", "an object has the same key twice", self._count + 1)
            event, value = next(events)
            members[key] = value if event == "string" else self._value(event, value, depth + 1)
        return members

    def _value(self, event: str, value: Any, depth: int) -> Any:
        if event == "number":
            return JsonNumber(value if type(value) is int else _digits(value))
        if event == "start_map":
            return self._object(depth)
        if event != "start_array":
            return value
        if depth > self._nesting:
            raise TooDeep(self._nesting, depth)
        items = []
        for event, item in self._events:
            if event == "end_array":
                break
            items.append(self._value(event, item, depth + 1))
        return items

    def _not_found(self, cause: str) -> BadInput:
        paths = sorted(self.arrays, key=self.arrays.__getitem__, reverse=True)
        if paths == [""]:
            hint = "It is itself an array of objects. If those are the records, remove records"
        elif paths := [path for path in paths if path]:
            hint = (
                f"It has arrays of objects at {listed(paths, self._scan.label)}. Set records to the right one"
            )
        else:
            hint = "Ask for a file with an array of records. For one object on each line, set format: ndjson"
        return self._scan.refuse("records_not_found", f"{cause}. {hint}")

    def _syntax_error(self, error: Exception) -> BadInput:
        """Returns the error with its line and column. ijson gives neither, so the text is parsed again."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events)
        line, column, done = 1, 0, 0
        with suppress(*_SYNTAX_ERRORS):
            for chunk in self._read_chunks():
                done += len(chunk)
                step = len(chunk) if done < self._bytes else 1
                for part in (chunk[at : at + step] for at in range(0, len(chunk), step)):
                    parser.send(part)
                    events.clear()
                    line, last = line + part.count(b"\n"), part.rpartition(b"\n")[2]
                    column = len(last) + (column if last == part else 0)
        # The later lines of ijson's message quote the file.
        what = str(error).removeprefix("b'").replace("\\n", "\n").partition("\n")[0]
        if not isinstance(error, ijson.JSONError):
            what = "a value is out of range"
        what = what.rpartition(" error: ")[2].rstrip(".")
        hint = "Ask for the file again"
        if "trailing" in what:
            hint = "For one object on each line, set format: ndjson"
        elif "invalid char in" in what:
            hint += ". JSON has no NaN, no Infinity and no single quotes"
        cause = f"line {line}, column {column + 1}: cut off or not JSON ({what}). {hint}"
        return self._scan.refuse("malformed_json", cause)


def _digits(number: Decimal) -> str:
    """Writes a number with all its digits, and with an exponent only if it must have had one."""
    text = str(number)
    return format(number, "f") if "E-" in text and number.adjusted() > -40 else text
