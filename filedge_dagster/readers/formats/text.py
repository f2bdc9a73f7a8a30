"""Decodes a file's bytes into blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import webencodings

from filedge_dagster.readers.arrays import is_utf8
from filedge_dagster.readers.scan import FileScan

_MOST_MEASURED = 256 << 20
_CODECS = {None: "utf-8", "utf-8-sig": "utf-8", "utf-16": "utf-16-le"}
"""The codec for text without a byte order mark, where it is not the one that `encoding` names."""
_WIDE_CODECS = "utf-16-le, utf-16-be or utf-32"
_NOT_TEXT = {
    b"PAR1\x15": "a Parquet file; set format: parquet",
    b"PK\x03\x04": "a workbook; set format: excel",
    b"\xd0\xcf\x11\xe0": "an .xls workbook; set format: excel",
    b"Obj\x01": "an Avro file; set format: avro",
    b"%PDF-": "a PDF",
}
# UTF-16 and UTF-32 can pass for valid text in a narrower encoding, with NUL between the letters.
_WIDE_TEXT = re.compile(rb"\0{0,3}(?:[^\0]\0{1,3}){3}")


def count_lines(data: bytes) -> int:
    """Counts the line ends in `data`: LF, CRLF and CR."""
    feeds = data.count(b"\n")
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def text_blocks(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    """Yields UTF-8 blocks that end in a line end. The caller must advance `scan.line`, which errors cite."""
    head = next(blocks, b"")
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise scan.refuse("wrong_format", f"not text, but {kind}")
    dialect = scan.report.dialect
    dialect["encoding"] = _CODECS.get(scan.settings.encoding, scan.settings.encoding)
    try:
        for block in _whole_lines(_as_utf8(head, blocks, scan), scan):
            if not block.isascii() and not is_utf8(block):
                block.decode()  # Raises an error that gives the position.
            if scan.line == 1 and not scan.settings.encoding and _WIDE_TEXT.match(block):
                cause = "not UTF-8, because there are NUL bytes between its letters"
                raise scan.refuse("invalid_encoding", f"{cause}. Set encoding: {_WIDE_CODECS}", 1)
            scan.report.ends_in_mid_line = not block.endswith((b"\n", b"\r"))
            yield block + b"\n" if scan.report.ends_in_mid_line else block
    except UnicodeError as error:
        line, name = scan.next_line, dialect["encoding"]
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start].decode(error.encoding, "ignore").encode())
            name = name if error.encoding == "charmap" else error.encoding
        cause = f"not {name} text, or cut off. Set encoding to the one it was saved in"
        hint = _WIDE_CODECS if _WIDE_TEXT.match(head) else "Excel's CSV is often cp1252"
        raise scan.refuse("invalid_encoding", f"{cause}: {hint}", line) from None


def _as_utf8(head: bytes, blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    """Decodes by the byte order mark, or else by `encoding`. UTF-8 passes through for the caller to check."""
    name = scan.report.dialect["encoding"]
    if name.startswith("utf-32"):
        # webencodings has no UTF-32, and would take its mark for that of UTF-16.
        yield from map(str.encode, codecs.iterdecode(chain([head], blocks), name))
        return
    first_end = head.find(b"\n", 3) + 1
    fallback = webencodings.Encoding(name, codecs.lookup(name))
    parts = chain([head[:first_end], head[first_end:]], blocks)
    texts, used = webencodings.iter_decode(parts, fallback, errors="strict")
    scan.report.dialect["encoding"] = used.codec_info.name
    if used.codec_info.name == "utf-8" and first_end:
        # Decoding more than the first line would only give the same bytes again.
        yield next(texts).encode() + head[first_end:]
        yield from blocks
    else:
        yield from map(str.encode, texts)


def _whole_lines(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        if len(rest) + len(block) > scan.settings.limits.line_bytes:
            _check_lengths(rest + block, blocks, scan)
        # A carriage return at the very end may be half of a line end.
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield rest + memoryview(block)[:end]
        rest = block[end:] if end else rest + block
    if rest := rest.removesuffix(b"\x1a"):
        yield rest


def _check_lengths(data: bytes, following: Iterator[bytes], scan: FileScan) -> None:
    limit = scan.settings.limits.line_bytes
    start = 0
    while start + limit < len(data):
        end = max(data.rfind(mark, start, start + limit + 1) for mark in (b"\n", b"\r"))
        if end < 0:
            line = scan.next_line + count_lines(data[:start])
            enough = _longest_line(chain([data], following)) or scan.most_text_bytes()
            raise scan.past_limit("line_bytes", "longer", enough, line)
        start = end + 1


def _longest_line(blocks: Iterable[bytes]) -> int:
    """The length of the longest line, without holding it. 0 if there is too much text to measure quickly."""
    longest = current = total = 0
    for block in blocks:
        first, *others = map(len, with_line_feeds(block).split(b"\n"))
        longest = max([longest, current + first, *others])
        current = others[-1] if others else current + first
        if (total := total + len(block)) > _MOST_MEASURED:
            return 0
    return longest
