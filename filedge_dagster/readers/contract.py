"""What goes into a reader and what comes out."""

from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding

CODE_COLUMN = "_filedge_code"


class Source(NamedTuple):
    """A file to read. `name` is its path in the landing folder. A stream must seek, and is not closed."""

    name: str
    content_hash: str
    content: bytes | BinaryIO


@dataclass(slots=True)
class ReadReport:
    """What reading a whole file showed."""

    rows: int = 0
    """Rows given to the caller."""
    quarantined_rows: int = 0
    quarantine_path: str | None = None
    blank: bool = False
    """The file holds nothing, not even a header or a schema."""
    dialect: dict[str, Any] = field(default_factory=dict)
    """What was worked out, as JSON values, under the names of the settings that would override it."""
    warnings: list[Finding] = field(default_factory=list)


class ReadAgain(Exception):
    """A late part of the file changed how it must be read: drop the batches so far and ask for them again."""


class Reading(NamedTuple):
    """A whole file. Its rows are `table.slice(start, report.rows)`; other files may share `table`."""

    table: pa.Table
    start: int
    report: ReadReport


class TooLarge:
    """A file that unpacks past what should be held in memory. Stream it."""


class CodeColumn(NamedTuple):
    """The column of a change file that says what each row does. It ends each batch, as `CODE_COLUMN`."""

    source: str
    allowed: frozenset[str]


class MissingColumns(BadInput):
    """The header lacks required columns."""

    sources: tuple[str, ...] = ()
