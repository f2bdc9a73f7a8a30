"""Bytes in any common encoding, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers import kernels
from filedge_dagster.readers.scan import Scan

_WORTH_ARROW = 1 << 16
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PAR1\x15": "a Parquet file; set format: parquet",
    b"PK\x03\x04": "a workbook or a zip archive; set format: excel, or unpack it",
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook; save it as plain .xlsx",
    b"\xfd7zXZ": "packed with xz; use gzip or zstd",
    b"BZh91AY": "packed with bzip2; use gzip or zstd",
    b"\x1f\x8b\x08": "packed twice",
    b"%PDF-": "a PDF",
}
# Western text has no long runs of high bytes, as Cyrillic or CJK has, and no pairs that spell UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x9e][\x80-\xbf]")
# The accents of Excel's "CSV (MS-DOS)" and "CSV (Macintosh)" would be signs and capitals within a word.
_DOS_OR_MAC = re.compile(
    rb"[\x82-\x84\x86-\x8a\x8c\x8e\x9f\xa1\xa2\xa4\xbf]"
    rb"(?:(?<=[a-z][\x82\x88-\x8a\x8c\x8e\x9f])|(?<=[A-Za-z][^\x8a\x8c\x8e])[a-z])"
)
_CUT_UTF8 = re.compile(rb"(?:[\xc2-\xc5\xd0\xd1]|[\xe0-\xf4][\x80-\xbf]{1,2})\Z")


def count_lines(data: bytes) -> int:
    """The line ends in `data`, of all three kinds."""
    feeds = data.count(b"\n")
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def text_blocks(blocks: Iterator[bytes], scan: Scan) -> Iterator[bytes]:
    """Each block ends in a line end. The caller keeps `scan.line` up to date, for the errors raised here."""
    head = next(blocks, b"")
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise scan.refuse("wrong_format", f"not text, but {kind}")
    encoding = _encoding_at(head, scan.settings.encoding)
    scan.report.dialect["encoding"] = encoding or "utf-8"
    if encoding in (None, "utf-8", "utf-8-sig"):
        lines = _whole_lines(chain([head.removeprefix(codecs.BOM_UTF8)], blocks), scan)
        lines = _utf8_or_western(lines, scan, may_be_western=encoding is None)
    else:
        lines = _whole_lines(_recoded(chain([head], blocks), str(encoding), scan), scan)
    for block in lines:
        scan.report.ends_in_mid_line = not block.endswith((b"\n", b"\r"))
        yield block + b"\n" if scan.report.ends_in_mid_line else block


def _encoding_at(head: bytes, declared: str | None) -> str | None:
    marked = next((name for mark, name in _MARKS if head.startswith(mark)), None)
    if declared not in (None, "utf-16"):
        return marked if marked == "utf-8-sig" else declared
    if marked:
        return marked
    even, odd = head[:400:2].count(0), head[1:400:2].count(0)
    if declared or max(even, odd) > max(min(len(head), 400) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _recoded(blocks: Iterable[bytes], encoding: str, scan: Scan) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for number, block in enumerate(blocks):
            text = decoder.decode(block)
            yield (text if number else text.removeprefix("\ufeff")).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        read = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line = scan.line + count_lines(read.replace(b"\0", b""))
        raise scan.refuse(
            "invalid_encoding", f"not {encoding} text, or cut off. Set encoding", line
        ) from None


def _whole_lines(blocks: Iterable[bytes], scan: Scan) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        data = rest + block
        _check_lengths(data, scan)
        # A carriage return at the very end may be half of a line end.
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        rest = data[end:]
        if end:
            yield data[:end]
    if rest := rest.removesuffix(b"\x1a"):
        yield rest


def _check_lengths(data: bytes, scan: Scan) -> None:
    limit = scan.settings.limits.line_bytes
    start = 0
    while start + limit < len(data):
        end = max(data.rfind(mark, start, start + limit + 1) for mark in (b"\n", b"\r"))
        if end < 0:
            raise scan.past_limit("line_bytes", "longer", scan.line + count_lines(data[:start]))
        start = end + 1


def _utf8_or_western(blocks: Iterable[bytes], scan: Scan, may_be_western: bool) -> Iterator[bytes]:
    """ASCII reads the same either way, so the choice can wait for the first other byte."""
    western = False
    for block in blocks:
        if block.isascii():
            yield block
            continue
        if not western:
            try:
                if len(block) < _WORTH_ARROW or not kernels.is_utf8(block):
                    block.decode()
            except UnicodeDecodeError as error:
                if not may_be_western or _CUT_UTF8.match(block, error.start):
                    raise _undecodable(scan, block, error.start, "not UTF-8, or cut off") from None
                western = True
                scan.report.dialect["encoding"] = "cp1252"
            else:
                may_be_western = False
        yield _from_western(block, scan) if western else block


def _from_western(block: bytes, scan: Scan) -> bytes:
    cause = "the file is neither all UTF-8 nor all Windows-1252"
    if foreign := _NOT_WESTERN.search(block):
        raise _undecodable(scan, block, foreign.start(), cause)
    if foreign := _DOS_OR_MAC.search(block):
        cause = "this could be cp850 (MS-DOS) or mac_roman as well as cp1252 (Windows)"
        raise _undecodable(scan, block, foreign.start(), cause)
    try:
        return block.decode("cp1252").encode()
    except UnicodeDecodeError as error:
        raise _undecodable(scan, block, error.start, cause) from None


def _undecodable(scan: Scan, block: bytes, at: int, cause: str) -> BadInput:
    return scan.refuse("invalid_encoding", f"{cause}. Set encoding", scan.line + count_lines(block[:at]))
