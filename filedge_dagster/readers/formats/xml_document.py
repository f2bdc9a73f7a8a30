"""Streams the records of an XML document: each element that `records` names, as values by their paths."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NoReturn
from xml.parsers import expat

from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.formats.records.cells import record_blocks
from filedge_dagster.readers.formats.records.paths import Record
from filedge_dagster.readers.formats.records.text import document_text
from filedge_dagster.readers.formats.records.xml_records import RecordBuilder, local_name
from filedge_dagster.readers.names import listed, shown
from filedge_dagster.readers.scan import MAX_COLUMNS, CellBlock, FileScan
from filedge_dagster.readers.types.json_values import TooDeep

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["']([-\w.]{1,40})""")
_ENTITY_IN_ATTRIBUTE = re.compile(r"""=\s*("[^"<]*|'[^'<]*)&(?!(amp|lt|gt|quot|apos);)[^\W\d][-\w.]*;""")
_CHUNK = 1 << 18


def read(stream: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    yield from record_blocks(XmlDocument(stream, scan).records(), scan)


class XmlDocument:
    """One pass over a document. Only the records of one chunk of text are held in memory."""

    def __init__(self, stream: PeekableStream, scan: FileScan) -> None:
        self._stream, self._scan = stream, scan
        self._wanted = scan.settings.records and "." + ".".join(
            map(local_name, re.split("[./]", scan.settings.records.strip("/")))
        )
        self._builder = RecordBuilder(scan, self._is_record, self._leave_record)
        self._open = [""]
        """The path of each open element outside the records."""
        self._has_dtd = self._has_content = False
        self._start = self._skipped_lines = 0
        """Where the open record starts, and the blank lines before the first tag."""
        self.elements: dict[str, int] = {}
        """How often each element occurs outside the records, by its path. A path starts with a dot."""
        self.attributes: dict[str, int] = {}
        """The most attributes that each of them has."""
        self.repeated: set[str] = set()
        """The paths of those that occur more than once in one parent."""
        self.with_text: set[str] = set()
        self._last_parent: dict[str, int] = {}
        parser = self._parser = expat.ParserCreate("utf-8", intern=None)
        parser.buffer_text = parser.specified_attributes = True
        parser.StartDoctypeDeclHandler = self._note_dtd
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        self._leave_record()

    def records(self) -> Iterator[tuple[Record, int]]:
        """Yields each record with its rough size. Raises `BadInput`."""
        scan, parser, done = self._scan, self._parser, self._builder.done
        scan.unit, scan.report.blank, scan.names_are_certain = "record", True, True
        fed, tail = 0, ""
        try:
            for text in self._chunks():
                data = text.encode(errors="surrogatepass")
                parser.Parse(data)
                # Under an unread DTD, expat silently drops an unknown entity from an attribute.
                if self._has_dtd and "&" in tail + text and _ENTITY_IN_ATTRIBUTE.search(tail + text):
                    self._refuse_entity()
                fed, tail = fed + len(data), text[-1000:]
                self._check_length(fed)
                yield from ((record, len(data) // len(done)) for record in done)
                done.clear()
            if scan.report.blank:
                return
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            place = f"line {error.lineno + self._skipped_lines}, column {error.offset + 1}"
            cause = f"cut off or not XML ({expat.ErrorString(error.code)}). Ask for the file again"
            raise scan.refuse("malformed_xml", f"{place}: {cause}") from None
        except TooDeep as error:
            raise scan.refuse("limit_exceeded", f"line {self._line}: {error}") from None
        yield from ((record, 0) for record in done)
        if self._has_content and not self._builder.count and not scan.accepted:
            self._report_no_records()

    @property
    def _line(self) -> int:
        return int(self._parser.CurrentLineNumber) + self._skipped_lines

    def _chunks(self) -> Iterator[str]:
        scan, payload = self._scan, blocks(self._stream, self._scan)
        head = next(payload, b"")
        encoding = scan.settings.encoding or self._declared_encoding(head)
        for text in document_text(chain([head], payload), scan, encoding):
            if scan.report.blank:
                # expat refuses white space before the declaration, which templates often leave there.
                self._skipped_lines += text.count("\n", 0, len(text) - len(text.lstrip()))
                text = text.lstrip()
                scan.report.blank = not text
            yield from (text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))

    def _declared_encoding(self, head: bytes) -> str | None:
        if not (found := _DECLARED_ENCODING.match(head)):
            return None
        name = found[1].decode()
        try:
            # A declaration that can be read as ASCII is not in UTF-16, though .NET often writes that.
            return codecs.lookup(name).name if "<".encode(name).endswith(b"<") else None
        except (LookupError, UnicodeError):
            cause = f"it declares the unknown encoding {shown(name)}. Set encoding"
            raise self._scan.refuse("invalid_encoding", cause) from None

    def _check_length(self, fed: int) -> None:
        start = self._start if self._builder.is_open else self._parser.CurrentByteIndex
        if fed - start > self._scan.settings.limits.line_bytes:
            enough, number = self._scan.most_text_bytes(), self._builder.count or None
            raise self._scan.past_limit("line_bytes", "a record or tag is longer", enough, number)

    def _is_record(self, path: str) -> bool:
        """Whether an element is a record, given its path from the innermost element outside the records."""
        return bool(self._wanted) and f"{self._open[-1]}.{path}".endswith(str(self._wanted))

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        parser, builder, name = self._parser, self._builder, local_name(name)
        if self._is_record(name):
            self._start = parser.CurrentByteIndex
            parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
            parser.CharacterDataHandler = builder.texts.append
            builder.open_record(name, attributes, len(self._open))
            return
        self._open.append(path := f"{self._open[-1]}.{name}")
        if len(self._open) - 1 > self._scan.settings.limits.nesting:
            raise TooDeep(self._scan.settings.limits.nesting, len(self._open) - 1)
        values = sum(not key.startswith(("xmlns", "xsi:")) for key in attributes)
        self._has_content |= values > 0 or len(self._open) > 2
        if path in self.elements or len(self.elements) < MAX_COLUMNS:
            self.elements[path] = self.elements.get(path, 0) + 1
            self.attributes[path] = max(values, self.attributes.get(path, 0))
            parent = self.elements.get(self._open[-2], 0)
            if self._last_parent.get(path) == parent:
                self.repeated.add(path)
            self._last_parent[path] = parent

    def _leave_record(self) -> None:
        parser = self._parser
        parser.StartElementHandler, parser.CharacterDataHandler = self._start_element, self._note_text
        parser.EndElementHandler = lambda _: self._open.pop()

    def _note_text(self, text: str) -> None:
        if not text.isspace() and self._open[-1] in self.elements:
            self._has_content = True
            self.with_text.add(self._open[-1])

    def _note_dtd(self, *_: Any) -> None:
        self._has_dtd = True

    def _refuse_entity(self, *_: Any) -> NoReturn:
        cause = "it declares or uses an entity, and none is fetched or expanded. Ask for the file without any"
        raise self._scan.refuse("malformed_xml", f"line {self._line}: {cause}")

    def _report_no_records(self) -> None:
        paths = sorted(self.elements, key=lambda path: (-self.elements[path], path.count(".")))
        names = listed(dict.fromkeys(path.rpartition(".")[2] for path in paths))
        cause = f"no element is named {shown(self._scan.settings.records)}. It has {names}"
        hint = "Set records to the right one. If a file may have no records, set expect_rows: {min: 0}"
        if not self._scan.settings.allows_no_records:
            raise self._scan.refuse("records_not_found", f"{cause}. {hint}")
        self._scan.warn("records_not_found", f"loaded without rows, as {cause}")
