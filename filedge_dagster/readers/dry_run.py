"""Reads one file without loading it: all its bad rows for `validate`, or a few rows for `preview`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import CodeColumn, MissingColumns, ReadReport, SourceFile
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.inference.detect import detect_table, text_scan
from filedge_dagster.readers.names import ColumnMatcher
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows.conversion import RowError
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.stream import RowStream
from filedge_dagster.readers.unwrap import unwrapped

MOST_FAILURES = 10_000
_ABOUT_COLUMNS = {"columns_changed", "no_declared_columns", "repeated_header", "rows_above_header"}
_LISTED_CODES = _ABOUT_COLUMNS | {
    "ambiguous_width",
    "header_missing",
    "missing_footer",
    "path_mismatch",
    "short_line",
    "subtotal_row",
    "trailer_missing",
    "wrong_cell_count",
}
"""The errors that `check_file` lists as failures. Any other means that the file cannot be checked."""


@dataclass
class ValidationResult:
    rows: int = 0
    failures: list[dict[str, object]] = field(default_factory=list)
    """`row`, `line`, `column`, `error` and, in an archive, `member`. Checking stops after `MOST_FAILURES`."""
    undeclared: list[str] = field(default_factory=list)
    dialect: dict[str, object] = field(default_factory=dict)
    reports: list[tuple[str | None, ReadReport]] = field(default_factory=list)
    """The report of the file, or of each member by name, that was read to its end without a failure."""


class _StopChecking(Exception):
    """Enough rows or failures have been seen."""


def check_file(
    source: SourceFile, settings: ReadSettings, codes: CodeColumn | None, most_rows: int | None
) -> ValidationResult:
    """Reads as a load would, but goes on past bad rows and needs no column keys. Raises `BadInput`."""
    plan, whole = ReadPlan(settings, codes, use_keys=False), ValidationResult()
    for inner in unwrapped(source, settings, distinct=True):
        checked = _check_payload(inner, plan, most_rows and most_rows - whole.rows)
        member = {} if inner.member is None else {"member": inner.member}
        whole.rows += checked.rows
        whole.failures += [failure | member for failure in checked.failures]
        whole.reports += checked.reports
        whole.undeclared = list(dict.fromkeys(whole.undeclared + checked.undeclared))
        whole.dialect = whole.dialect or checked.dialect
        if whole.rows == most_rows or len(whole.failures) >= MOST_FAILURES:
            break
    return whole


def _check_payload(source: SourceFile, plan: ReadPlan, most_rows: int | None) -> ValidationResult:
    checked = ValidationResult()
    bad_rows: set[int] = set()

    def fail(error: str, row: int | None = None, line: int | None = None, column: str | None = None) -> None:
        checked.failures.append({"row": row, "line": line, "column": column, "error": error})

    def note(error: RowError) -> None:
        if (most_rows and error.row_number > most_rows) or len(checked.failures) >= MOST_FAILURES:
            checked.rows = error.row_number - 1
            raise _StopChecking
        if error.code != "totals_row":
            bad_rows.add(error.row_number)
        fail(f"{error.code}: {error.message}", error.row_number, error.line, error.column)

    def read(tables: Iterator[pa.Table]) -> None:
        checked.failures.clear()
        bad_rows.clear()
        with suppress(_StopChecking):
            for _ in tables:
                checked.rows = stream.report.rows + len(bad_rows)
                if most_rows and checked.rows >= most_rows:
                    return
            if not checked.failures:
                checked.reports.append((source.member, stream.report))

    stream = RowStream(plan, source, dry_run=True)
    stream.on_error = note
    try:
        stream.consume(read)
    except MissingColumns as error:
        for name in error.sources:
            fail(str(error), column=name)
    except BadInput as error:
        if error.code not in _LISTED_CODES:
            raise
        fail(str(error))
    checked.rows = min(checked.rows, most_rows or checked.rows)
    checked.undeclared, checked.dialect = list(stream.scan.undeclared), stream.report.dialect
    return checked


def first_rows(
    source: SourceFile, settings: ReadSettings, start: int, count: int
) -> tuple[list[str], list[list[str | None]]]:
    """Returns the names and `count` rows as text from row `start` (from 1), with protected values masked."""
    # Rows are shown even if a load would refuse the file until it is accepted.
    scan = FileScan(
        source.name, settings, ColumnMatcher(settings.columns), accepted=True, member=source.member
    )
    if not settings.row_columns:
        found = detect_table(accepted := source._replace(accepted=True), settings)
        scan = text_scan(accepted, found.settings, found.names)
    rows: list[list[str | None]] = []
    skip = start - 1
    for cells in read_cells(source.content, scan) if scan.matcher.columns else ():
        lines = cells.lines()[skip : skip + count - len(rows)]
        for ragged in cells.ragged:
            if cells.rows > skip and (len(rows) + len(lines) < count or ragged.line < lines[-1]):
                raise scan.refuse("wrong_cell_count", ragged.cause, ragged.line)
        texts = []
        for name in scan.matcher.types:
            values = cells.column(name)[skip : skip + len(lines)].cast(pa.string()).to_pylist()
            texts.append([value and "***" for value in values] if name in scan.matcher.protected else values)
        rows += map(list, zip(*texts, strict=True))
        skip = max(0, skip - cells.rows)
        if len(rows) >= count:
            break
    return list(scan.matcher.types), rows
