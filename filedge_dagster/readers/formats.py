"""Hands a file to the reader of its format."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import webencodings

from filedge_dagster.readers.footer import text_without_footer
from filedge_dagster.readers.scan import Cells, Scan
from filedge_dagster.readers.text import text_blocks
from filedge_dagster.readers.unpack import Tap, blocks

REDROP_SUFFIX = ".redrop.ndjson"
_JSON_OBJECT = re.compile(r'\s*\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_OF_REPAIRED_ROWS = {"encoding": None, "skip_footer": 0}


def is_repaired_rows(head: bytes, scan: Scan) -> bool:
    """Whether the file is rows back from quarantine, which are NDJSON whatever the pipeline's format."""
    settings = scan.settings
    expected = REDROP_SUFFIX in scan.name or (settings.quarantine.enabled and settings.format != "ndjson")
    return expected and bool(_JSON_OBJECT.match(webencodings.decode(head[:1024], webencodings.UTF8)[0]))


def read_cells(content: bytes | BinaryIO, scan: Scan) -> Iterator[Cells]:
    # Each format is imported when it is first met, since start-up time counts.
    tap = Tap(content)
    kind = scan.settings.format
    if is_repaired_rows(tap.peek(1024), scan):
        kind = scan.report.dialect["format"] = "ndjson"
        scan.settings = scan.settings.model_copy(update=_OF_REPAIRED_ROWS)
    if kind == "parquet":
        from filedge_dagster.readers.parquet import read_parquet

        return read_parquet(tap, scan)
    if kind == "excel":
        from filedge_dagster.readers.excel import read_excel

        return read_excel(tap, scan)
    text = text_without_footer(text_blocks(blocks(tap, scan), scan), scan)
    if kind == "ndjson":
        from filedge_dagster.readers.ndjson import read_ndjson

        return read_ndjson(text, scan)
    if kind == "fixed_width":
        from filedge_dagster.readers.fixed_width import read_fixed_width

        return read_fixed_width(text, scan)
    from filedge_dagster.readers.delimited import read_delimited

    return read_delimited(text, scan)
