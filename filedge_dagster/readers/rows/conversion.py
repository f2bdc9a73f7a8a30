"""Converts cells into typed, protected rows, and reports which rows are bad and why."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Column
from filedge_dagster.readers import protect
from filedge_dagster.readers.arrays import is_in, matches, null_where, positions, without
from filedge_dagster.readers.batches import table_of
from filedge_dagster.readers.contract import CODE_COLUMN, CodeColumn
from filedge_dagster.readers.names import listed, quote, shown
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows.unchanged import with_unchanged, without_unavailable
from filedge_dagster.readers.scan import UNSPLIT, CellBlock, FileScan
from filedge_dagster.readers.types.converter import CellProblem, Converter
from filedge_dagster.readers.types.date_columns import TimestampConverter
from filedge_dagster.readers.types.registry import converter_for
from filedge_dagster.readers.types.rules import RULE_VIOLATED

_EMPTY = CellProblem("missing_value", "has no value. Set required: false to allow that")
_NO_CODE = CellProblem("unknown_operation", 'has no code. To allow that, list "" under cdc.operations', True)
_NO_KEY = CellProblem("missing_value", "is marked as unavailable, but a change needs its key and sequence")
_BAD_SEAL = CellProblem("invalid_value", "was withheld, or protected with another key. Restore the value")


class RowError(NamedTuple):
    """One bad cell or row. Nothing in it shows the clear value of a protected column."""

    row_number: int
    """From 1 for the first data row."""
    line: int
    column: str | None
    code: str
    message: str
    fatal: bool


class ConvertedBlock:
    """A block of rows after conversion, including the bad ones."""

    def __init__(self, cells: CellBlock, plan: ReadPlan, converters: list[Converter]) -> None:
        self.cells = cells
        self.converters = converters
        self._plan = plan
        self.arrays: list[pa.Array] = []
        self.problems: dict[int, list[tuple[Column, CellProblem]]] = {}
        self.unchanged: dict[str, pa.Array] = {}
        """By `dest`, the rows of a change file that keep the stored value."""
        self._records: Sequence[dict[str, Any]] | None = None

    @property
    def clean(self) -> bool:
        return not self.problems and not self.cells.ragged

    def good_rows(self) -> pa.Table:
        arrays, unchanged = self.arrays, self.unchanged
        if self.problems:
            good = pa.array([row not in self.problems for row in range(self.cells.rows)], pa.bool_())
            arrays = [pc.filter(array, good) for array in arrays]
            unchanged = {dest: pc.filter(mask, good) for dest, mask in unchanged.items()}
        return with_unchanged(table_of(arrays, self._plan.batch_schema), unchanged)

    def good_lines(self) -> Sequence[int]:
        lines = self.cells.lines()
        return (
            [line for row, line in enumerate(lines) if row not in self.problems] if self.problems else lines
        )

    def bad_rows(self, rows_before: int) -> Iterator[tuple[list[RowError], int | str]]:
        """Yields the errors of each bad row, with its index in the block or, if it is ragged, its text."""
        lines = self.cells.lines()
        ragged = {row.line: row for row in self.cells.ragged}
        places = {lines[row]: row for row in self.problems}
        for number, line in enumerate(sorted([*lines, *ragged]), rows_before + 1):
            if found := ragged.get(line):
                yield [RowError(number, line, None, "wrong_cell_count", found.cause, False)], found.text
            elif (row := places.get(line)) is not None:
                yield [self._error(number, line, row, *problem) for problem in self.problems[row]], row

    def _error(self, number: int, line: int, row: int, column: Column, problem: CellProblem) -> RowError:
        if problem.code == "missing_value" or problem is _NO_CODE:
            value = ""
        elif column.source in self._plan.matcher.protected:
            value = ": the protected value"
        else:
            written = _written(self.cells.columns[column.source], row)
            value = f": {quote(written, self._plan.settings.show_values)}"
        message = f"column {shown(column.source)}{value} {problem.cause}"
        return RowError(number, line, column.source, problem.code, message, problem.fatal)

    def for_quarantine(self, row: int | str, scan: FileScan) -> dict[str, Any]:
        """Returns a bad row's declared columns, in a form that leaks nothing and can load again alone."""
        matcher, cells = self._plan.matcher, self.cells
        if scan.settings.pgp or isinstance(row, str):
            # Any cell of a ragged row may be a protected or an undeclared one.
            is_secret = scan.settings.pgp or matcher.protected or scan.undeclared
            return {**dict.fromkeys(matcher.types), UNSPLIT: protect.WITHHELD if is_secret else row}
        if cells.records:
            self._records = self._records or cells.records()
            record = {name: value for name, value in self._records[row].items() if name in matcher.types}
        else:
            record = {name: _written(array, row) for name, array in cells.columns.items()}
        bad = {column.source for column, _ in self.problems[row]}
        kept = {
            c.source for c, problem in self.problems[row] if problem.code != RULE_VIOLATED
        } | matcher.protected
        for converter, array in zip(self.converters, self.arrays, strict=True):
            source = converter.column.source
            if source in record and source not in kept and converter.depends_on_its_file(record[source]):
                record[source] = array[row].as_py()
        for source in matcher.protected & record.keys():
            if record[source] not in (None, ""):
                record[source] = protect.WITHHELD if source in bad else self._token(source, row)
        return record

    def _token(self, source: str, row: int) -> str:
        """The quarantine text for a protected value: one sealed part for each column that stores it."""
        sealed = []
        for column, array in zip(self._plan.matcher.columns, self.arrays, strict=True):
            if column.source == source:
                if not column.protected:
                    return protect.WITHHELD
                sealed.append(self._plan.protectors[column.dest].seal(array[row].as_py()))
        return protect.SEALED + ":".join(sealed)


def _written(array: pa.Array, row: int) -> Any:
    if pa.types.is_temporal(array.type):
        return pc.cast(array[row : row + 1], pa.string())[0].as_py()
    try:
        return array[row].as_py()
    except (ValueError, OverflowError):
        return str(array[row : row + 1])


class RowConverter:
    """Converts the blocks of one file, and remembers each column's date order and decimal mark."""

    def __init__(self, plan: ReadPlan, scan: FileScan) -> None:
        self.plan = plan
        self._accepted = scan.accepted
        self.converters = [converter_for(c, plan.settings, scan.separator) for c in plan.matcher.columns]

    def survey(self, blocks: Iterator[CellBlock]) -> None:
        """Infers each column's date order or decimal mark from the whole file."""
        for cells in blocks:
            for converter in self.converters:
                texts = cells.columns.get(converter.column.source)
                if texts is not None and texts.type == pa.string():
                    converter.survey(without(cells.native.get(converter.column.source), texts))
        for converter in self.converters:
            converter.finish_survey(self._accepted)

    def inferred_settings(self) -> dict[str, dict[str, str]]:
        return {each.column.source: each.inferred() for each in self.converters if each.inferred()}

    def convert(self, cells: CellBlock) -> ConvertedBlock:
        """Converts every column of a block. Raises `NeedsSurvey` if `survey` must come first."""
        typed = ConvertedBlock(cells, self.plan, self.converters)
        codes = self.plan.codes
        for converter in self.converters:
            column = converter.column
            written = cells.column(column.source)
            tokens: dict[int, str] = {}
            unchanged = None
            if codes and column.dest != CODE_COLUMN:
                written, unchanged = without_unavailable(written)
            if column.protected and written.type == pa.string():
                written, tokens = _without_tokens(written)
            values, problems = converter.convert(written, cells.native.get(column.source))
            if codes and column.dest == CODE_COLUMN:
                values = pc.coalesce(values, "")
                problems |= _unlisted_codes(values, codes)
            elif column.required and values.null_count:
                empty = self._lacking(cells, column, values, unchanged)
                problems = {row: _EMPTY for row in empty if row not in tokens} | problems
            if rules := self.plan.rules.get(column.dest):
                problems |= self._without_deletes(cells, column, rules.problems(values))
            if column.protected:
                values, bad_seals = self._protect(converter, values, written, tokens)
                problems |= dict.fromkeys(bad_seals, _BAD_SEAL)
            if codes and unchanged is not None:
                values = null_where(unchanged, values)
                typed.unchanged[column.dest] = unchanged
                if column.source in codes.identifying:
                    problems |= dict.fromkeys(positions(unchanged), _NO_KEY)
            typed.arrays.append(values)
            for row, problem in problems.items():
                typed.problems.setdefault(row, []).append((column, problem))
        return typed

    def _lacking(
        self, cells: CellBlock, column: Column, values: pa.Array, unchanged: pa.Array | None
    ) -> list[int]:
        """The rows that need a value in a required column, and have none."""
        empty, codes = pc.is_null(values), self.plan.codes
        if codes and column.source == codes.source and "" in codes.allowed:
            return []
        if codes and column.source not in codes.identifying:
            empty = pc.and_not(empty, _deletes(cells, codes))
        return positions(empty if unchanged is None else pc.and_not(empty, unchanged))

    def _without_deletes(
        self, cells: CellBlock, column: Column, problems: dict[int, CellProblem]
    ) -> dict[int, CellProblem]:
        """The problems, but not those of a delete's values that are never stored."""
        codes = self.plan.codes
        if not problems or not codes or column.source in codes.identifying:
            return problems
        deletes = set(positions(_deletes(cells, codes)))
        return {row: problem for row, problem in problems.items() if row not in deletes}

    def _protect(
        self, converter: Converter, values: pa.Array, written: pa.Array, tokens: dict[int, str]
    ) -> tuple[pa.Array, list[int]]:
        """Returns the protected values, and the rows whose token from quarantine has no valid seal."""
        if (protector := self.plan.protectors.get(converter.column.dest)) is None:
            return pa.repeat(protect.WITHHELD, len(values)), []
        is_time = isinstance(converter, TimestampConverter) and not converter.numeric_format
        texts = pc.cast(written, pa.string()) if is_time else pa.nulls(len(values))
        stored: list[str | None] = list(map(protector.protect, values.to_pylist(), texts.to_pylist()))
        for row, token in tokens.items():
            stored[row] = protector.unseal(token)
        return pa.array(stored, pa.string()), [row for row in tokens if stored[row] is None]


def _deletes(cells: CellBlock, codes: CodeColumn) -> pa.Array:
    return is_in(pc.coalesce(pc.cast(cells.column(codes.source), pa.string()), ""), list(codes.deletes))


def _unlisted_codes(values: pa.Array, codes: CodeColumn) -> dict[int, CellProblem]:
    allowed = sorted(codes.allowed)
    problem = CellProblem("unknown_operation", f"is not among cdc.operations ({listed(allowed)})", fatal=True)
    rows = positions(pc.invert(is_in(values, allowed)))
    return {row: problem if values[row].as_py() else _NO_CODE for row in rows}


def _without_tokens(written: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    """Separates the values that return from a quarantine file already protected."""
    sealed = matches(written, f'^"?{protect.SEALED}')
    if not sealed.true_count:
        return written, {}
    tokens = {row: written[row].as_py().strip('"') for row in positions(sealed)}
    return null_where(sealed, written), tokens
