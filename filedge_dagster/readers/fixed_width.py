"""Lines whose values stand at fixed positions."""

from collections.abc import Iterator

from filedge_dagster.readers import kernels
from filedge_dagster.readers.kernels import Array, call
from filedge_dagster.readers.scan import Cells, Scan, fold
from filedge_dagster.readers.text import with_line_feeds


def read_fixed_width(blocks: Iterator[bytes], scan: Scan) -> Iterator[Cells]:
    scan.report.blank = True
    for block in blocks:
        cells, lines = parse_lines(with_line_feeds(block), scan, scan.line)
        scan.report.blank &= block.isspace()
        yield cells
        scan.line += lines


def parse_lines(data: bytes, scan: Scan, line: int) -> tuple[Cells, int]:
    """The cells of the lines that start at `line`, and how many lines there are."""
    lines = kernels.lines_of(data)
    count = len(lines)
    skipped = min(count, max(0, (scan.settings.header_row or 0) - line + 1))
    lines, line = lines[skipped:], line + skipped
    filled = call("not_equal", call("utf8_trim_whitespace", lines), "")
    if filled.false_count:
        lines = call("filter", lines, filled)

    def numbers() -> list[int]:
        return [line + row for row in kernels.positions(filled)]

    spans = {
        c.source: (c.start - 1, c.start - 1 + c.width) for c in scan.wanted.columns if c.start and c.width
    }
    width = max(end for _, end in spans.values())
    lengths = call("utf8_length", lines)
    short = call("less", lengths, width)
    if short.true_count:
        row = kernels.positions(short)[0]
        cause = f"the line has {lengths[row].as_py()} characters and the columns need {width}"
        raise scan.refuse("short_line", f"{cause}. Check each start and width", numbers()[row])
    columns = {
        source: call("utf8_trim_whitespace", kernels.substrings(lines, *span))
        for source, span in spans.items()
    }
    if len(lines) and is_header(columns, 0):
        cause = f"this is a header, not data. Set header_row: {numbers()[0]}"
        raise scan.refuse("repeated_header", cause, numbers()[0])
    return Cells(len(lines), columns, numbers), count


def is_header(columns: dict[str, Array], row: int) -> bool:
    return len(columns) > 1 and all(fold(cut[row].as_py()) == fold(name) for name, cut in columns.items())
