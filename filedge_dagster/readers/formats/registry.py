"""Hands a file to the reader of its format."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import webencodings

from filedge_dagster.readers.formats.footer import text_without_footer
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.formats.text import text_blocks
from filedge_dagster.readers.scan import CellBlock, FileScan

REDROP_SUFFIX = ".redrop.ndjson"
_JSON_OBJECT = re.compile(r'\s*\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_OF_REPAIRED_ROWS = {"encoding": None, "skip_footer": 0}


def is_repaired_rows(head: bytes, scan: FileScan) -> bool:
    """Whether the file is rows back from quarantine, which are NDJSON whatever the pipeline's format."""
    settings = scan.settings
    expected = REDROP_SUFFIX in scan.name or (settings.quarantine.enabled and settings.format != "ndjson")
    return expected and bool(_JSON_OBJECT.match(webencodings.decode(head[:1024], webencodings.UTF8)[0]))


def read_cells(content: bytes | BinaryIO, scan: FileScan) -> Iterator[CellBlock]:
    # Each format is imported when it is first met, since start-up time counts.
    stream = PeekableStream(content)
    kind = scan.settings.format
    if is_repaired_rows(stream.peek(1024), scan):
        kind = scan.report.dialect["format"] = "ndjson"
        scan.settings = scan.settings.model_copy(update=_OF_REPAIRED_ROWS)
    if kind == "parquet":
        from filedge_dagster.readers.formats.parquet import read_parquet

        return read_parquet(stream, scan)
    if kind == "excel":
        from filedge_dagster.readers.formats.excel.parser import read_excel

        return read_excel(stream, scan)
    text = text_without_footer(text_blocks(blocks(stream, scan), scan), scan)
    if kind == "ndjson":
        from filedge_dagster.readers.formats.ndjson.parser import read_ndjson

        return read_ndjson(text, scan)
    if kind == "fixed_width":
        from filedge_dagster.readers.formats.fixed_width import read_fixed_width

        return read_fixed_width(text, scan)
    from filedge_dagster.readers.formats.delimited.parser import read_delimited

    return read_delimited(text, scan)
