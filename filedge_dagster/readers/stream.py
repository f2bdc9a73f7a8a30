"""Reads one file of any size as typed tables of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from typing import BinaryIO, TypeVar

import pyarrow as pa

from filedge_dagster.readers.arrays import single
from filedge_dagster.readers.batches import joined
from filedge_dagster.readers.contract import CODE_COLUMN, CodeColumn, ReadAgain, ReadReport, SourceFile
from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.payload import PeekableStream
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.names import fold, shown
from filedge_dagster.readers.new_columns import plan_for_new_columns, with_added_types
from filedge_dagster.readers.origins.columns import Values
from filedge_dagster.readers.origins.identity import read_records
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows.control_totals import added, exact_sums
from filedge_dagster.readers.rows.conversion import ConvertedBlock, RowConverter, RowError
from filedge_dagster.readers.rows.footer import dropped_data
from filedge_dagster.readers.rows.quarantine import QuarantineFile
from filedge_dagster.readers.rows.subtotals import SubtotalsCheck
from filedge_dagster.readers.rows.sums import RunningSums, typed_values
from filedge_dagster.readers.rows.totals import TotalsCheck, is_checked
from filedge_dagster.readers.rows.unchanged import with_unchanged, without_unavailable
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types.converter import NeedsSurvey

BATCH_BYTES = 2 << 20
T = TypeVar("T")


class RowStream:
    """A file that is being read. `report` is complete once `batches()` is exhausted."""

    def __init__(self, plan: ReadPlan, source: SourceFile, dry_run: bool) -> None:
        self._plan = plan = plan.for_source(source)
        self._source = source
        self._dry_run = dry_run
        self._is_prepared = False
        self._row_converter: RowConverter | None = None
        self.scan = plan.new_scan(source)
        self.on_error: Callable[[RowError], None] | None = None
        """If set, it receives each bad row, and reading goes on."""

    @property
    def report(self) -> ReadReport:
        return self.scan.report

    @cached_property
    def schema(self) -> pa.Schema:
        """The reader's schema, or a typed file's own if no columns are declared. May raise `BadInput`."""
        if self._plan.schema is not None:
            return self._plan.schema
        empty = next(self._own_tables(self._plan.new_scan(self._source)), None)
        if empty is None:
            return pa.schema([])
        return pa.schema([*self._without_shadowed(empty).schema, *self._plan.origins.fields])

    def reopen(self, content: bytes | BinaryIO) -> None:
        """Takes another stream of the same bytes, and keeps what a `ReadAgain` has learnt about them."""
        self._source = self._source._replace(content=content)

    def batches(self) -> Iterator[pa.Table]:
        """Yields the rows from the start. Raises `BadInput`, or at most once `ReadAgain`."""
        given = False
        try:
            for table in _regrouped(self.tables()):
                given = True
                yield table
        except ReadAgain:
            if given:
                raise
            yield from _regrouped(self.tables())

    def consume(self, function: Callable[[Iterator[pa.Table]], T]) -> T:
        """Returns what `function` makes of the file's tables, calling it anew after a `ReadAgain`."""
        with suppress(ReadAgain):
            return function(self.tables())
        return function(self.tables())

    def tables(self) -> Iterator[pa.Table]:
        """Yields the rows block by block. It may raise `ReadAgain` before it has yielded any."""
        self._prepare()
        scan = self.scan = self._plan.new_scan(self._source)
        scan.report.totals = dict.fromkeys(scan.summed, Decimal(0))
        try:
            yield from self._undeclared(scan) if self._plan.schema is None else self._typed(scan)
        except NeedsSurvey:
            assert self._row_converter
            self._row_converter.survey(read_cells(self._source.content, self._plan.new_scan(self._source)))
            raise ReadAgain from None
        scan.finish()

    def _prepare(self) -> None:
        """Finds out, once, what must be known before the first row: the trailer's values, and new columns."""
        plan, source = self._plan, self._source
        if self._is_prepared:
            return
        plan.origins.values(scan := plan.new_scan(source), "path")
        if plan.declared.columns_from("trailer"):
            read_records(source, scan)
            self._origin_values = plan.origins.values(scan, needs_manifest=not self._dry_run)
        if plan.schema is not None and plan.settings.on_new_column == "add":
            self._plan = plan_for_new_columns(plan, source)
        self._is_prepared = True

    @cached_property
    def _origin_values(self) -> Values:
        """The values from outside the rows. The header record must have been read."""
        return self._plan.origins.values(self.scan, needs_manifest=not self._dry_run)

    def _with_origins(self, table: pa.Table, lines: Callable[[], Sequence[int]]) -> pa.Table:
        return self._plan.origins.added_to(table, [(self._origin_values, len(table))], lines)

    def _without_shadowed(self, table: pa.Table) -> pa.Table:
        """A typed file's own columns, without those whose place a column with `from` takes."""
        dests = {fold(column.dest) for column in self._plan.origins.columns}
        shadowed = [name for name in table.column_names if fold(name) in dests]
        self.scan.note_undeclared(shadowed)
        return table.drop_columns(shadowed)

    def _typed(self, scan: FileScan) -> Iterator[pa.Table]:
        settings, quarantine, seen = scan.settings.quarantine, None, 0
        if settings.enabled and not self._plan.codes:
            quarantine = QuarantineFile(settings, self._source, scan, self._dry_run)
        try:
            for typed in self._typed_blocks(scan):
                self._handle_bad_rows(typed, seen, quarantine)
                seen += typed.cells.rows + len(typed.cells.ragged)
                for dest, total in exact_sums(typed, scan).items():
                    scan.report.totals[dest] = added([scan.report.totals[dest], total])
                table = self._with_origins(typed.good_rows(), typed.good_lines)
                scan.report.rows += table.num_rows
                yield table
            if quarantine:
                quarantine.finish()
        finally:
            if quarantine:
                quarantine.discard()
        if self._row_converter and (inferred := self._row_converter.inferred_settings()):
            scan.report.dialect["columns"] = inferred

    def _typed_blocks(self, scan: FileScan) -> Iterator[ConvertedBlock]:
        """Yields each block converted. Refuses a file whose columns changed, or that lacks its footer."""
        seen = RunningSums(scan)

        def convert(cells: CellBlock) -> ConvertedBlock:
            scan.check_columns()
            self._row_converter = self._row_converter or RowConverter(self._plan, scan)
            return self._row_converter.convert(cells)

        def add(typed: ConvertedBlock) -> bool:
            seen.add(typed.cells, typed_values(typed, scan))
            return typed.cells.rows - 1 not in typed.problems

        filled = (cells for cells in read_cells(self._source.content, scan) if cells.rows or cells.ragged)
        yield from self._without_totals(map(convert, filled), add, seen)
        scan.check_columns()
        for typed in map(convert, dropped_data(self._plan, seen)):
            add(typed)
            yield typed

    def _without_totals(
        self, blocks: Iterator[T], add: Callable[[T], bool], seen: RunningSums
    ) -> Iterator[T]:
        """Yields the blocks, and refuses a file that has totals or subtotals.

        `add` adds a block to `seen`, and returns whether its last row fits the types.
        """
        totals, subtotals, error = TotalsCheck(seen), SubtotalsCheck(seen), None
        block = next(blocks, None)
        while block is not None:
            rows, fits_types = seen.rows, add(block)
            if is_checked(seen.scan) and seen.rows > rows:
                subtotals.check_block()
                error = totals.last_row_error(fits_types)
            # Totals are reported first, since a label such as "Total" would also be a bad value.
            following = next(blocks, None) if error else None
            if error and following is None and not self.on_error:
                raise seen.scan.refuse(error.code, error.message, error.line)
            yield block
            block = next(blocks, None) if following is None else following
        if error and self.on_error:
            self.on_error(error)
        else:
            subtotals.finish()

    def _handle_bad_rows(self, typed: ConvertedBlock, seen: int, quarantine: QuarantineFile | None) -> None:
        for errors, row in () if typed.clean else typed.bad_rows(seen):
            worst = max(errors, key=lambda error: error.fatal)
            if self.on_error:
                for error in errors:
                    self.on_error(error)
            elif quarantine and not worst.fatal:
                origins = self._plan.origins.for_quarantine(self._origin_values, worst.line)
                quarantine.add(
                    worst, with_added_types(typed.for_quarantine(row, self.scan), self._plan) | origins
                )
            else:
                raise self.scan.refuse(worst.code, worst.message, worst.line)

    def _own_tables(self, scan: FileScan) -> Iterator[pa.Table]:
        read = self._plan.format.load("tables")
        for number, table in enumerate(read(PeekableStream(self._source.content), scan)):
            names = [] if number else [name.lower() for name in table.column_names]
            if len(set(names)) < len(names):
                name = next(name for name in names if names.count(name) > 1)
                raise scan.refuse("repeated_header", f"it has the column {shown(name)} more than once")
            yield table

    def _undeclared(self, scan: FileScan) -> Iterator[pa.Table]:
        seen = RunningSums(scan)

        def add(table: pa.Table) -> bool:
            columns = dict(zip(table.column_names, map(single, table.columns), strict=True))
            lines = partial(range, seen.rows + 1, seen.rows + 1 + len(table))
            seen.add(CellBlock(len(table), columns, lines), columns)
            return True

        for table in self._without_totals(self._own_tables(scan), add, seen):
            first = scan.report.rows + 1
            table = self._with_origins(
                self._without_shadowed(table), partial(range, first, first + len(table))
            )
            if self._plan.codes:
                table = self._with_codes(table, self._plan.codes, scan)
            scan.report.rows += table.num_rows
            yield table

    def _with_codes(self, table: pa.Table, codes: CodeColumn, scan: FileScan) -> pa.Table:
        """Adds the checked change codes and the flags for unchanged cells to a typed file's table."""
        found = scan.matcher.match(table.column_names)
        if not found and "" not in codes.allowed:
            raise header.no_header(scan, table.column_names, "Check cdc.operation_column")
        first = scan.report.rows + 1
        columns = {source: single(table.column(places[0])) for source, places in found.items()}
        cells = CellBlock(len(table), columns, partial(range, first, first + len(table)))
        typed = RowConverter(self._plan, scan).convert(cells)
        self._handle_bad_rows(typed, first - 1, None)
        unchanged = {}
        for at, field in enumerate(table.schema):
            values, marked = without_unavailable(single(table.column(at)))
            if marked is not None:
                table, unchanged[field.name] = table.set_column(at, field, values), marked
        table = table.append_column(self._plan.batch_schema.field(CODE_COLUMN), typed.arrays[0])
        return with_unchanged(table, unchanged)


def _regrouped(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Joins tables into batches of about `BATCH_BYTES`, since each batch has a fixed cost."""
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
