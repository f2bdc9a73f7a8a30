"""Removes the lines of a text file that are not data: its header and trailer records, and its footer."""

import re
from collections.abc import Iterator
from itertools import chain

from filedge_dagster.config.patterns import is_claim
from filedge_dagster.readers.contract import RecordClaim
from filedge_dagster.readers.formats.other_lines import only_rows
from filedge_dagster.readers.formats.text import count_lines, text_blocks, with_line_feeds
from filedge_dagster.readers.scan import FileScan, FoundRecord

_LINE_END = re.compile(rb"\r\n|\n|\r")


def data_lines(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    """Decodes a payload, and yields its data as blocks of whole lines. The caller must advance `scan.line`.

    Lines that are left out above the last row become empty lines, so that line numbers stay true.
    """
    blocks = between_records(blocks, scan)
    # A row of CSV may take several lines, so its parser applies `rows_matching` itself.
    if scan.settings.rows_matching and scan.settings.format not in ("csv", "tsv"):
        return (only_rows(block.splitlines(keepends=True), scan) for block in blocks)
    return blocks


def between_records(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    """As `data_lines`, but without `rows_matching`."""
    blocks = text_blocks(blocks, scan)
    if scan.settings.header_record:
        blocks = _without_header_record(blocks, scan)
    count = scan.settings.skip_footer or int(bool(scan.settings.trailer_record or scan.counts_lines))
    return _without_last_lines(blocks, count, scan) if count else blocks


def counting_lines(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    """Yields the blocks and advances `scan.line`, for a caller that does not parse them."""
    for block in blocks:
        yield block
        scan.line += count_lines(block)


def _without_header_record(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    filler, line = _filler(scan), 1
    for block in blocks:
        at = len(block) - len(block.lstrip(filler))
        start = _start_of_line(block, at) if at < len(block) else at
        blank, block = count_lines(block[:start]), block[start:]
        line += blank
        if is_record := bool(block) and _note_record("header", block, line, scan):
            yield b"\n" * (blank + 1)
        elif blank:
            yield b"\n" * blank
        if block:
            yield from filter(None, chain([block[len(_first_line(block)) * is_record :]], blocks))
            return
    _note_record("header", b"", line, scan)


def _without_last_lines(blocks: Iterator[bytes], count: int, scan: FileScan) -> Iterator[bytes]:
    """Holds back the last `count` lines, and drops those that are the trailer record or the footer.

    Empty lines at the very end are not counted. Those within the footer are, and so is the trailer.
    """
    settings, report = scan.settings, scan.report
    filler, held, is_cut = _filler(scan), b"", False
    for block in blocks:
        held += block
        if settings.trailer_record:
            # A file that has its trailer is whole.
            is_cut, report.ends_in_mid_line = report.ends_in_mid_line, False
        end = len(held.rstrip(filler))
        for _ in range(count):
            end = _start_of_line(held, end - 1) if end else 0
        body, held = held[:end], held[end:]
        scan.held_lines = count_lines(held)
        if len(held) > settings.limits.line_bytes:
            raise scan.past_limit("line_bytes", "the footer is longer", scan.most_text_bytes())
        if body:
            yield body
    end = len(held.rstrip(filler))
    start = _start_of_line(held, end - 1) if end else len(held)
    report.lines = (
        scan.line + count_lines(held[:start])
        if end
        else max((r.line for r in scan.records.values()), default=0)
    )
    if settings.trailer_record and _note_record("trailer", held[start:], report.lines, scan):
        held = held[:start]
    elif is_cut:
        report.ends_in_mid_line = True
    if settings.skip_footer:
        scan.footer = with_line_feeds(held).splitlines(keepends=True)[:count]
    elif held:
        scan.held_lines = 0
        yield held


def _note_record(kind: str, data: bytes, line: int, scan: FileScan) -> bool:
    """Notes the first line of `data` as the header or trailer record, and returns whether it is one.

    Unless the file is accepted, it must be.
    """
    key, text = f"{kind}_record", _first_line(data).decode().rstrip("\r\n\x1a")
    if data and (found := re.match(getattr(scan.settings, key), text)):
        groups = found.groupdict()
        scan.records[kind] = FoundRecord(line, groups)
        if claims := {name: value for name, value in groups.items() if value is not None and is_claim(name)}:
            scan.report.claimed.append(RecordClaim(f"the {kind} on line {line}", claims))
        return True
    if scan.accepted:
        return False
    remedy = f"Have the whole file sent, or correct {key}"
    if not data:
        raise scan.refuse(f"{kind}_missing", f"no line is left for the {kind} record. {remedy}")
    cause = f"the {'first' if kind == 'header' else 'last'} line, {scan.quote(text)}, does not match {key}"
    raise scan.refuse(f"{kind}_missing", f"{cause}. {remedy}", line)


def _filler(scan: FileScan) -> bytes:
    """The bytes that a blank line may hold."""
    return b' \t\r\n\x1a,;|"' + (scan.settings.delimiter or "").encode()


def _first_line(data: bytes) -> bytes:
    end = _LINE_END.search(data)
    return data[: end.end()] if end else data


def _start_of_line(data: bytes, at: int) -> int:
    """Where the line starts that holds the byte at `at`, which may be part of its line end."""
    at -= data[at - 1 : at + 1] == b"\r\n"
    feed = data.rfind(b"\n", 0, at)
    return max(feed, data.rfind(b"\r", feed + 1, at)) + 1
