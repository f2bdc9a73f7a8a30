"""Drops the last lines of a text file, for `skip_footer`.

Empty lines at the very end are not counted. Those within the footer are.
"""

from collections.abc import Iterator

from filedge_dagster.readers.formats.text import count_lines
from filedge_dagster.readers.scan import FileScan


def text_without_footer(blocks: Iterator[bytes], scan: FileScan) -> Iterator[bytes]:
    """Blocks of whole lines. The footer goes before it is parsed, since it need not fit the format."""
    count = scan.settings.skip_footer
    if not count:
        yield from blocks
        return
    filler = b' \t\r\n,;|"' + (scan.settings.delimiter or "").encode()
    held = b""
    for block in blocks:
        held += block
        end = len(held.rstrip(filler))
        for _ in range(count):
            end = _start_of_line(held, end - 1) if end else 0
        body, held = held[:end], held[end:]
        scan.held_lines = count_lines(held)
        if len(held) > scan.settings.limits.line_bytes:
            raise scan.past_limit("line_bytes", "the footer is longer")
        if body:
            yield body


def _start_of_line(data: bytes, at: int) -> int:
    """Where the line starts that holds the byte at `at`, which may be part of its line end."""
    at -= data[at - 1 : at + 1] == b"\r\n"
    feed = data.rfind(b"\n", 0, at)
    return max(feed, data.rfind(b"\r", feed + 1, at)) + 1
