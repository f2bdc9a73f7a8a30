"""The base class with which a text format parses many small files as one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from filedge_dagster.readers.formats.other_lines import only_rows
from filedge_dagster.readers.formats.text import with_line_feeds
from filedge_dagster.readers.scan import CellBlock, FileScan


class SmallFile(NamedTuple):
    """A file in a group. `body` is its text below the header."""

    place: int
    scan: FileScan
    body: bytes
    rows: int = 0
    values: dict[str, Any] | None = None
    """Those of its columns that have `from`."""
    lines: range = range(0)
    """The line of each row, if a column needs it."""


class FileGroup(ABC):
    """Small files with the same header and dialect. `text` is the whole text of the first."""

    top = b""
    """The bytes above the first row, which all the files have."""

    def __init__(self, scan: FileScan, text: bytes) -> None:
        self.scan = scan
        self.files: list[SmallFile] = []

    def accepts(self, text: bytes) -> bool:
        """Whether a file certainly belongs to this group, so that its header need not be searched for."""
        return True

    def only_rows(self, body: bytes, scan: FileScan) -> bytes:
        """Returns a file's body without the lines that `rows_matching` leaves out. May raise `BadInput`."""
        return only_rows(body.splitlines(keepends=True), scan, keep_lines=False)

    def counted(self) -> list[SmallFile]:
        """The files with their rows counted. A count may be too high, but never too low."""
        bodies = ((file, with_line_feeds(file.body)) for file in self.files)
        return [SmallFile(f.place, f.scan, body, body.count(b"\n"), f.values, f.lines) for f, body in bodies]

    @abstractmethod
    def parse(self, data: bytes, files: Sequence[SmallFile], scan: FileScan) -> CellBlock | None:
        """Parses the joined bodies of `files` with a throwaway `scan`. None if they must be split up."""

    @abstractmethod
    def describe(self, file: SmallFile, cells: CellBlock, start: int) -> bool:
        """Fills in the report of the file whose rows begin at `start`. False if it must be read alone."""
