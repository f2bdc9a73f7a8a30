"""The inputs and results of a `Reader`."""

from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow as pa

from filedge_dagster.config.entries import Cdc
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding

CODE_COLUMN = "_filedge_code"
DOUBTS = frozenset(
    {
        "ambiguous_number",
        "columns_changed",
        "missing_footer",
        "rows_above_header",
        "subtotal_row",
        "totals_row",
    }
)
"""The error codes that `requeue --accept` overrides."""


class SourceFile(NamedTuple):
    """A file to read. `name` is its path in the landing folder. A stream must seek, and is not closed."""

    name: str
    content_hash: str
    content: bytes | BinaryIO
    accepted: bool = False
    """Whether someone ran `requeue --accept`, which turns off the checks in `DOUBTS`."""


@dataclass(slots=True)
class ReadReport:
    """The counts, inferred settings and warnings from reading one file."""

    rows: int = 0
    """Rows given to the caller."""
    quarantined_rows: int = 0
    quarantine_path: str | None = None
    blank: bool = False
    """The file holds nothing, not even a header or a schema."""
    ends_in_mid_line: bool = False
    """It is a text file whose last line has no line end."""
    dialect: dict[str, Any] = field(default_factory=dict)
    """The settings that were inferred from the file, as JSON values under their config keys."""
    warnings: list[Finding] = field(default_factory=list)


class ReadAgain(Exception):
    """Tells the caller to drop its batches and read again, because later rows changed how values read."""


class WholeFile(NamedTuple):
    """A file read into memory. Its rows are `table.slice(start, report.rows)`, as files may share `table`."""

    table: pa.Table
    start: int
    report: ReadReport


class TooLarge:
    """The result for a file that decompresses to too much for memory. The caller must stream it."""


class CodeColumn(NamedTuple):
    """The column of a change file that says what each row does. Each batch has it, as `CODE_COLUMN`."""

    source: str
    allowed: frozenset[str]
    """An empty or absent code counts as `""`."""
    deletes: frozenset[str] = frozenset()
    identifying: frozenset[str] = frozenset()
    """The sources of the keys and the sequence, which are all that a delete needs."""

    @classmethod
    def of(cls, cdc: Cdc) -> Self:
        deletes = frozenset(map(str, cdc.operations.delete))
        identifying = frozenset({*cdc.keys, cdc.sequence_by})
        return cls(cdc.operation_column, cdc.operations.codes, deletes, identifying)


class MissingColumns(BadInput):
    """The header lacks required columns."""

    sources: tuple[str, ...] = ()
