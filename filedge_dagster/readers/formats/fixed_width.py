"""Reads fixed-width text, whose values stand at the same positions in every line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import bounds, lines_of, positions
from filedge_dagster.readers.formats.group import FileGroup, SmallFile
from filedge_dagster.readers.formats.text import with_line_feeds
from filedge_dagster.readers.names import fold, shown
from filedge_dagster.readers.scan import CellBlock, FileScan


def read(blocks: Iterator[bytes], scan: FileScan) -> Iterator[CellBlock]:
    scan.report.blank = True
    parser = FixedWidthParser(scan)
    for block in blocks:
        cells, lines = parser.parse(with_line_feeds(block), scan.line)
        scan.report.blank &= block.isspace()
        yield cells
        scan.line += lines


class FixedWidthParser:
    """Cuts the lines of one file into cells, and checks that their lengths fit `width_unit`."""

    def __init__(self, scan: FileScan) -> None:
        self._scan = scan
        columns = scan.matcher.columns
        self._spans = {c.source: (c.start - 1, c.start - 1 + c.width) for c in columns if c.start and c.width}
        self._width = max(end for _, end in self._spans.values())
        self._numbers: Callable[[], Sequence[int]] = list
        """Returns the line number of each row of the block that is being parsed."""
        self._byte_lengths: set[int] = set()
        self.lengths: set[int] = set()
        """The shortest and longest line of each block so far, in characters."""

    @property
    def _encoding(self) -> str:
        return str(self._scan.report.dialect["encoding"])

    def parse(self, data: bytes, line: int) -> tuple[CellBlock, int]:
        """The cells of the lines that start at `line`, and how many lines there are."""
        scan = self._scan
        lines = lines_of(data)
        count = len(lines)
        skipped = min(count, max(0, (scan.settings.header_row or 0) - line + 1))
        lines, line = lines[skipped:], line + skipped
        filled = pc.not_equal(pc.utf8_trim_whitespace(lines), "")
        if filled.false_count:
            lines = pc.filter(lines, filled)

        numbers = self._numbers = lambda: [line + row for row in positions(filled)]

        if scan.settings.width_unit == "bytes":
            encoded = self._encoded(lines, data.isascii())
            self._refuse_short(lines, pc.binary_length(encoded))
            cuts = {source: self._cut_bytes(encoded, source) for source in self._spans}
        else:
            lengths = pc.utf8_length(lines)
            if scan.settings.width_unit is None and len(lines):
                self._refuse_byte_padding(lines, lengths, data.isascii())
            self._refuse_short(lines, lengths)
            cuts = {source: pc.utf8_slice_codeunits(lines, *span) for source, span in self._spans.items()}
        columns = {source: pc.utf8_trim_whitespace(cut) for source, cut in cuts.items()}
        if len(lines) and _is_header(columns, 0):
            cause = f"this is a header, not data. Set header_row: {numbers()[0]}"
            raise scan.refuse("repeated_header", cause, numbers()[0])
        return CellBlock(len(lines), columns, numbers), count

    def _encoded(self, lines: pa.Array, is_ascii: bool = False) -> pa.Array:
        """The lines in the file's own encoding."""
        if self._encoding == "utf-8" or (is_ascii and "A".encode(self._encoding) == b"A"):
            return lines.view(pa.binary())
        return pa.array([line.encode(self._encoding, "replace") for line in lines.to_pylist()], pa.binary())

    def _cut_bytes(self, encoded: pa.Array, source: str) -> pa.Array:
        cut = pc.binary_slice(encoded, *self._spans[source])
        if self._encoding == "utf-8":
            with suppress(pa.ArrowInvalid):
                return pc.cast(cut, pa.string())
        texts: list[str] = []
        try:
            texts.extend(value.decode(self._encoding) for value in cut.to_pylist())
        except UnicodeError:
            cause = f"{shown(source)} starts or ends within a character. Check start, width and width_unit"
            raise self._scan.refuse("invalid_encoding", cause, self._numbers()[len(texts)]) from None
        return pa.array(texts, pa.string())

    def _refuse_byte_padding(self, lines: pa.Array, lengths: pa.Array, is_ascii: bool) -> None:
        """Refuses lines that have one length in bytes but not in characters, as they were padded in bytes."""
        self.lengths.update(bounds(lengths))
        if len(self._byte_lengths) > 1:
            return
        self._byte_lengths.update(bounds(pc.binary_length(self._encoded(lines, is_ascii))))
        if len(self._byte_lengths) == 1 and len(self.lengths) > 1:
            row = next(iter(positions(pc.less(lengths, max(self.lengths)))), 0)
            cause = (
                "the lines have one length in bytes, but not in characters. Set width_unit: bytes if start "
                "and width count bytes, or else width_unit: characters"
            )
            raise self._scan.refuse("ambiguous_width", cause, self._numbers()[row])

    def _refuse_short(self, lines: pa.Array, lengths: pa.Array) -> None:
        short = pc.less(lengths, self._width)
        if not short.true_count:
            return
        row, unit = positions(short)[0], self._scan.settings.width_unit
        cause = f"the line has {lengths[row]} {unit or 'characters'} and the columns need {self._width}"
        hint = "Check each start and width"
        if unit is None and len(self._encoded(lines[row : row + 1])[0].as_py()) >= self._width:
            hint = "If start and width count bytes, set width_unit: bytes"
        elif row and not short[row:].false_count:
            hint = "If a footer starts here, set skip_footer"
        elif row == 0 and short.false_count:
            hint = "If it is a title, set header_row to the last line above the data"
        raise self._scan.refuse("short_line", f"{cause}. {hint}", self._numbers()[row])


class FixedWidthGroup(FileGroup):
    def parse(self, data: bytes, files: Sequence[SmallFile], scan: FileScan) -> CellBlock | None:
        encodings = {file.scan.report.dialect["encoding"] for file in files}
        if scan.settings.header_row or len(encodings) > 1:
            return None
        scan.report.dialect["encoding"] = encodings.pop()
        parser = FixedWidthParser(scan)
        cells, _ = parser.parse(data, 1)
        # Among lines of several lengths, a file that is padded in bytes would go unnoticed.
        return cells if len(parser.lengths) < 2 or data.isascii() else None

    def describe(self, file: SmallFile, cells: CellBlock, start: int) -> bool:
        return not _is_header(cells.columns, start)


def _is_header(columns: dict[str, pa.Array], row: int) -> bool:
    return len(columns) > 1 and all(fold(cut[row].as_py()) == fold(name) for name, cut in columns.items())
