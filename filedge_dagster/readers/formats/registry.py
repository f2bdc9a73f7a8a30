"""The table of file formats, and the dispatch of a file to the reader of its format."""

import re
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any, BinaryIO, NamedTuple

from filedge_dagster.config.formats import FormatSettings
from filedge_dagster.core.decoding import peek
from filedge_dagster.core.errors import ConfigError, import_extra
from filedge_dagster.readers.formats.data_lines import data_lines
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.scan import CellBlock, FileScan

_JSON_OBJECT = re.compile(r'\s*\{\s*"(?:[^"\\\n]|\\.)*"\s*:')


class FormatReader(NamedTuple):
    """Where a format's code is. Its module is imported on first use, to keep start-up short."""

    module: str
    """It has `read(content, scan)`, which yields `CellBlock`s, and for a typed format `tables` too."""
    is_text: bool = True
    """Whether `content` is blocks of whole UTF-8 lines. Otherwise it is a `PeekableStream`."""
    group: str | None = None
    """The module's `FileGroup` subclass, if it can parse many small files at once."""
    extra: tuple[str, str] | None = None
    """The optional module that it needs, and the extra that installs it."""
    seeks: bool = False
    """Whether it may read a file out of order."""

    def load(self, name: str) -> Any:
        return resolve_name(f"{__package__}.{self.module}:{name}")


FORMATS = {
    "csv": FormatReader("delimited.parser", group="DelimitedGroup"),
    "tsv": FormatReader("delimited.parser", group="DelimitedGroup"),
    "ndjson": FormatReader("ndjson.parser", group="NdjsonGroup"),
    "json": FormatReader("json_document", is_text=False),
    "xml": FormatReader("xml_document", is_text=False),
    "fixed_width": FormatReader("fixed_width", group="FixedWidthGroup"),
    "parquet": FormatReader("parquet", is_text=False, seeks=True),
    "avro": FormatReader("avro", is_text=False, extra=("fastavro", "avro")),
    "orc": FormatReader("orc", is_text=False, seeks=True),
    "reader": FormatReader("custom.parser", is_text=False, seeks=True),
    "excel": FormatReader("excel.parser", is_text=False, seeks=True, extra=("python_calamine", "excel")),
}


def reader_for(settings: FormatSettings) -> FormatReader:
    """Returns the reader that the settings name. Raises `ConfigError` if it cannot be imported or used."""
    found = FORMATS[str(settings.format_name)]
    if found.extra:
        import_extra(*found.extra)
    if settings.reader:
        resolve_name(f"{__package__}.custom.importing:import_reader")(settings.reader, settings.base)
    if settings.format == "xml" and not settings.records:
        raise ConfigError(
            "invalid_config", "records: needed for xml. `filedge-dagster inspect FILE` suggests it"
        )
    return found


def is_repaired_rows(head: bytes, scan: FileScan) -> bool:
    """Whether the file holds repaired rows from quarantine, which are NDJSON in a pipeline of any format."""
    settings = scan.settings
    may_be_json = settings.format_name in ("ndjson", "json", "reader")
    expected = scan.is_redrop or (settings.quarantine.enabled and not may_be_json)
    return expected and bool(_JSON_OBJECT.match(peek(head[:1024])))


def read_cells(content: bytes | BinaryIO, scan: FileScan) -> Iterator[CellBlock]:
    """Yields a file's cells in blocks, before they are typed."""
    stream, name = PeekableStream(content), str(scan.settings.format_name)
    if is_repaired_rows(stream.peek(1024), scan):
        name = scan.report.dialect["format"] = "ndjson"
        scan.settings = scan.settings.for_repaired_rows()
    read = FORMATS[name].load("read")
    if FORMATS[name].is_text:
        scan.read_footer = lambda line, scratch: next(read(iter([line]), scratch), None)
        yield from read(data_lines(blocks(stream, scan), scan), scan)
    else:
        yield from read(stream, scan)
