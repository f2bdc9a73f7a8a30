"""One file of any size, as typed tables of bounded size."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import pyarrow as pa

from filedge_dagster.readers.arrays import single
from filedge_dagster.readers.batches import joined, with_unchanged
from filedge_dagster.readers.contract import CODE_COLUMN, CodeColumn, ReadAgain, ReadReport, SourceFile
from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.payload import PeekableStream
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows.conversion import ConvertedBlock, RowConverter, RowError
from filedge_dagster.readers.rows.quarantine import QuarantineFile
from filedge_dagster.readers.rows.totals import TotalsCheck
from filedge_dagster.readers.rows.unchanged import without_unavailable
from filedge_dagster.readers.scan import CellBlock, FileScan, shown
from filedge_dagster.readers.types.converter import NeedsSurvey

BATCH_BYTES = 16 << 20


class RowStream:
    """A file that is being read. `report` is complete once `batches()` is exhausted."""

    def __init__(
        self,
        plan: ReadPlan,
        source: SourceFile,
        dry_run: bool,
        on_error: Callable[[RowError], None] | None = None,
    ) -> None:
        self._plan = plan
        self._source = source
        self._dry_run = dry_run
        self._on_error = on_error
        self._row_converter: RowConverter | None = None
        self.scan = self._new_scan()

    @property
    def report(self) -> ReadReport:
        return self.scan.report

    @cached_property
    def schema(self) -> pa.Schema:
        """The reader's schema or, for Parquet without columns, the file's own, which may raise `BadInput`."""
        if self._plan.schema is not None:
            return self._plan.schema
        empty = next(self._parquet_tables(self._new_scan()), None)
        return pa.schema([]) if empty is None else empty.schema

    def batches(self) -> Iterator[pa.Table]:
        """The rows from the start. Raises `BadInput`, or once `ReadAgain`: then call this again."""
        given = False
        try:
            for table in _regrouped(self.tables()):
                given = True
                yield table
        except ReadAgain:
            if given:
                raise
            yield from _regrouped(self.tables())

    def tables(self) -> Iterator[pa.Table]:
        """The rows block by block. It raises `ReadAgain` even if it has given none."""
        scan = self.scan = self._new_scan()
        try:
            yield from self._untyped_parquet(scan) if self._plan.schema is None else self._typed(scan)
        except NeedsSurvey:
            assert self._row_converter
            self._row_converter.survey(read_cells(self._source.content, self._new_scan()))
            raise ReadAgain from None
        scan.finish()

    def _new_scan(self) -> FileScan:
        return FileScan(
            self._source.name, self._plan.settings, self._plan.matcher, accepted=self._source.accepted
        )

    def _typed(self, scan: FileScan) -> Iterator[pa.Table]:
        settings, quarantine, seen = scan.settings.quarantine, None, 0
        if settings.enabled and not self._plan.codes:
            quarantine = QuarantineFile(settings, self._source, scan, self._dry_run)
        try:
            for typed in self._typed_blocks(scan):
                if not typed.clean:
                    self._handle_bad_rows(typed, seen, quarantine)
                seen += typed.cells.rows + len(typed.cells.ragged)
                table = typed.good_rows()
                scan.report.rows += table.num_rows
                yield table
            if quarantine:
                quarantine.finish()
        finally:
            if quarantine:
                quarantine.discard()
        if self._row_converter and (inferred_settings := self._row_converter.inferred_settings()):
            scan.report.dialect["columns"] = inferred_settings

    def _typed_blocks(self, scan: FileScan) -> Iterator[ConvertedBlock]:
        """Each block after conversion. Refuses a file whose columns changed, or that ends in totals."""
        totals = TotalsCheck(scan)
        blocks = (cells for cells in read_cells(self._source.content, scan) if cells.rows or cells.ragged)
        cells = next(blocks, None)
        while cells:
            scan.check_columns()
            self._row_converter = self._row_converter or RowConverter(self._plan, scan)
            typed = self._row_converter.type(cells)
            # Totals are named before their block's bad rows, since a label seldom fits its column.
            error = totals.add(typed)
            following = next(blocks, None) if error else None
            if error and not following and not self._on_error:
                raise scan.refuse(error.code, error.message, error.line)
            yield typed
            if error and not following and self._on_error:
                self._on_error(error)
            cells = following or next(blocks, None)
        scan.check_columns()

    def _handle_bad_rows(
        self, typed: ConvertedBlock, rows_before: int, quarantine: QuarantineFile | None
    ) -> None:
        for errors, row in typed.bad_rows(rows_before):
            worst = max(errors, key=lambda error: error.fatal)
            if self._on_error:
                for error in errors:
                    self._on_error(error)
            elif quarantine and not worst.fatal:
                quarantine.add(worst, typed.for_quarantine(row, self.scan))
            else:
                raise self.scan.refuse(worst.code, worst.message, worst.line)

    def _parquet_tables(self, scan: FileScan) -> Iterator[pa.Table]:
        from filedge_dagster.readers.formats.parquet import parquet_tables

        for number, table in enumerate(parquet_tables(PeekableStream(self._source.content), scan)):
            names = [] if number else [name.lower() for name in table.column_names]
            if len(set(names)) < len(names):
                name = next(name for name in names if names.count(name) > 1)
                raise scan.refuse("repeated_header", f"it has the column {shown(name)} more than once")
            yield table

    def _untyped_parquet(self, scan: FileScan) -> Iterator[pa.Table]:
        for table in self._parquet_tables(scan):
            if self._plan.codes:
                table = self._with_codes(table, self._plan.codes, scan)
            scan.report.rows += table.num_rows
            yield table

    def _with_codes(self, table: pa.Table, codes: CodeColumn, scan: FileScan) -> pa.Table:
        found = scan.matcher.match(table.column_names)
        if not found and "" not in codes.allowed:
            raise header.no_header(scan, table.column_names, "Check cdc.operation_column")
        first = scan.report.rows + 1
        columns = {source: single(table.column(places[0])) for source, places in found.items()}
        typed = RowConverter(self._plan, scan).type(
            CellBlock(len(table), columns, partial(range, first, first + len(table)))
        )
        if not typed.clean:
            self._handle_bad_rows(typed, first - 1, None)
        unchanged = {}
        for at, field in enumerate(table.schema):
            values, marked = without_unavailable(single(table.column(at)))
            if marked is not None:
                table, unchanged[field.name] = table.set_column(at, field, values), marked
        table = table.append_column(self._plan.batch_schema.field(CODE_COLUMN), typed.arrays[0])
        return with_unchanged(table, unchanged)


def _regrouped(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Small blocks parse faster, and large batches load faster."""
    held, size = [], 0
    for table in tables:
        if table.num_rows:
            held.append(table)
            size += table.get_total_buffer_size()
        if size >= BATCH_BYTES:
            yield joined(held)
            held, size = [], 0
    if held:
        yield joined(held)
