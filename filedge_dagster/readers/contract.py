"""What goes into a reader and what comes out."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding

if TYPE_CHECKING:
    from filedge_dagster.config.entries import Cdc

CODE_COLUMN = "_filedge_code"
UNCHANGED_PREFIX = "_filedge_unchanged_"
"""With a column's `dest`, the name of a boolean column that is true where a change keeps the stored value."""
UNDECIDED = {b"undecided": b"1"}
"""The metadata of a timestamp field that has no value yet to show whether its times have a zone."""
DOUBTS = frozenset({"ambiguous_number", "columns_changed", "rows_above_header", "totals_row"})
"""The codes of the refusals that `SourceFile.accepted` passes."""


class SourceFile(NamedTuple):
    """A file to read. `name` is its path in the landing folder. A stream must seek, and is not closed."""

    name: str
    content_hash: str
    content: bytes | BinaryIO
    accepted: bool = False
    """Someone ran `requeue --accept`, so the file is read as it is, past the `DOUBTS`."""


@dataclass(slots=True)
class ReadReport:
    """What reading a whole file showed."""

    rows: int = 0
    """Rows given to the caller."""
    quarantined_rows: int = 0
    quarantine_path: str | None = None
    blank: bool = False
    """The file holds nothing, not even a header or a schema."""
    ends_in_mid_line: bool = False
    """It is a text file whose last line has no line end."""
    dialect: dict[str, Any] = field(default_factory=dict)
    """What was worked out, as JSON values, under the names of the settings that would override it."""
    warnings: list[Finding] = field(default_factory=list)


class ReadAgain(Exception):
    """A late part of the file changed how it must be read: drop the batches so far and ask for them again."""


class WholeFile(NamedTuple):
    """A whole file. Its rows are `table.slice(start, report.rows)`; other files may share `table`."""

    table: pa.Table
    start: int
    report: ReadReport


class TooLarge:
    """A file that unpacks past what should be held in memory. Stream it."""


class CodeColumn(NamedTuple):
    """The column of a change file that says what each row does. Each batch has it, as `CODE_COLUMN`."""

    source: str
    allowed: frozenset[str]
    """An empty or absent code counts as `""`."""
    deletes: frozenset[str] = frozenset()
    identifying: frozenset[str] = frozenset()
    """The sources of the keys and the sequence, which are all that a delete needs."""

    @classmethod
    def of(cls, cdc: "Cdc") -> Self:
        deletes = frozenset(map(str, cdc.operations.delete))
        return cls(
            cdc.operation_column, cdc.operations.codes, deletes, frozenset({*cdc.keys, cdc.sequence_by})
        )


class MissingColumns(BadInput):
    """The header lacks required columns."""

    sources: tuple[str, ...] = ()
