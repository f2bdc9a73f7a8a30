"""Dry looks at one file: all its bad rows, or a few rows as they are written."""

from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import CodeColumn, MissingColumns, ReadAgain, SourceFile
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.inference.detect import detect_table, text_columns
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows.conversion import RowError
from filedge_dagster.readers.scan import ColumnMatcher, FileScan
from filedge_dagster.readers.stream import RowStream

MOST_FAILURES = 10_000
_ABOUT_ROWS = {
    "ambiguous_width",
    "columns_changed",
    "no_declared_columns",
    "repeated_header",
    "rows_above_header",
    "short_line",
    "wrong_cell_count",
}


@dataclass
class ValidationResult:
    rows: int = 0
    failures: list[dict[str, object]] = field(default_factory=list)
    """`row`, `line`, `column` and `error`. Checking stops after `MOST_FAILURES`."""
    undeclared: list[str] = field(default_factory=list)
    dialect: dict[str, object] = field(default_factory=dict)


class _StopChecking(Exception):
    pass


def check_file(
    source: SourceFile, settings: ReadSettings, codes: CodeColumn | None, most_rows: int | None
) -> ValidationResult:
    """Read as a load would, but past bad rows and without keys. Raises `BadInput` if it cannot."""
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

    def read() -> None:
        with suppress(_StopChecking):
            for _ in stream.tables():
                checked.rows = stream.report.rows + len(bad_rows)
                if most_rows and checked.rows >= most_rows:
                    break

    stream = RowStream(ReadPlan(settings, codes, use_keys=False), source, dry_run=True, on_error=note)
    try:
        try:
            read()
        except ReadAgain:
            checked.failures.clear()
            bad_rows.clear()
            read()
    except MissingColumns as error:
        for name in error.sources:
            fail(str(error), column=name)
    except BadInput as error:
        if error.code not in _ABOUT_ROWS:
            raise
        fail(str(error))
    checked.rows = min(checked.rows, most_rows or checked.rows)
    checked.undeclared, checked.dialect = list(stream.scan.undeclared), stream.report.dialect
    return checked


def first_rows(
    source: SourceFile, settings: ReadSettings, start: int, count: int
) -> tuple[list[str], list[list[str | None]]]:
    """Column names, and `count` rows as text from row `start` (from 1), protected values masked."""
    columns = settings.columns
    if not columns:
        settings, names, _ = detect_table(source._replace(accepted=True), settings)
        columns = tuple(text_columns(names))
    # Rows are shown as they are written, even if a load would doubt them.
    scan = FileScan(source.name, settings, ColumnMatcher(columns), accepted=True)
    rows: list[list[str | None]] = []
    skip = start - 1
    for cells in read_cells(source.content, scan) if columns else ():
        lines = cells.lines()[skip : skip + count - len(rows)]
        for ragged in cells.ragged:
            if cells.rows > skip and (len(rows) + len(lines) < count or ragged.line < lines[-1]):
                raise scan.refuse("wrong_cell_count", ragged.cause, ragged.line)
        texts = []
        for name in scan.matcher.types:
            part = cells.columns.get(name, pa.nulls(cells.rows))[skip : skip + len(lines)]
            values = pc.cast(part, pa.string()).to_pylist()
            texts.append([value and "***" for value in values] if name in scan.matcher.protected else values)
        rows += map(list, zip(*texts, strict=True))
        skip = max(0, skip - cells.rows)
        if len(rows) >= count:
            break
    return list(scan.matcher.types), rows
