"""The inputs and results of a `Reader`."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow as pa

from filedge_dagster.config.entries import Cdc
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import Provenance

CODE_COLUMN = "_filedge_code"
REDROP_SUFFIX = ".redrop.ndjson"
ORIGIN_PREFIX = "_filedge_from_"
"""In a quarantined row, this and a `dest` are the key of a value that came from outside the row."""
DOUBTS = frozenset(
    {
        "ambiguous_number",
        "columns_changed",
        "header_missing",
        "missing_footer",
        "records_not_found",
        "rows_above_header",
        "subtotal_row",
        "totals_row",
        "trailer_missing",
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
    member: str | None = None
    """The name within the archive or folder `name`, if `content` is one of its members."""
    provenance: Provenance | None = None
    """What its sidecar says, for the columns that are `from: manifest`."""
    totals: tuple[str, ...] = ()
    """The dests to sum, besides those that the header and trailer records claim."""
    count_lines: bool = False
    """Whether to count its lines, even if neither of those records claims them."""


class RecordClaim(NamedTuple):
    """What a header or trailer record states."""

    place: str
    """Such as `the trailer on line 4`."""
    groups: dict[str, str]
    """The text of the groups `record_count`, `line_count` and `sum_<dest>` that took part in the match."""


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
    lines: int | None = None
    """The number of the last line that is not blank. It may be None unless it is claimed or asked for."""
    other_lines: int = 0
    """Lines that `rows_matching` left out."""
    totals: dict[str, Decimal] = field(default_factory=dict)
    """The exact sum of each column that is claimed or asked for, by `dest`. Quarantined rows count."""
    claimed: list[RecordClaim] = field(default_factory=list)
    parts: list[tuple[str, "ReadReport"]] = field(default_factory=list)
    """In the sum of several members' reports, each member's name and own report."""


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
