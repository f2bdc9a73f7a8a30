"""The base class with which a text format parses many small files as one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from filedge_dagster.readers.formats.text import with_line_feeds
from filedge_dagster.readers.scan import CellBlock, FileScan


class SmallFile(NamedTuple):
    """A file in a group. `body` is its text below the header."""

    place: int
    scan: FileScan
    body: bytes
    rows: int = 0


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

    def counted(self) -> list[SmallFile]:
        """The files with their rows counted. A count may be too high, but never too low."""
        bodies = ((file, with_line_feeds(file.body)) for file in self.files)
        return [SmallFile(file.place, file.scan, body, body.count(b"\n")) for file, body in bodies]

    @abstractmethod
    def parse(self, data: bytes, files: Sequence[SmallFile], scan: FileScan) -> CellBlock | None:
        """Parses the joined bodies of `files` with a throwaway `scan`. None if they must be split up."""

    @abstractmethod
    def describe(self, file: SmallFile, cells: CellBlock, start: int) -> bool:
        """Fills in the report of the file whose rows begin at `start`. False if it must be read alone."""
