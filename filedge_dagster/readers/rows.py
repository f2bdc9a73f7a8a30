"""Turns cells into typed, protected rows, and says which rows are bad and why."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.readers import kernels, protect
from filedge_dagster.readers.contract import CODE_COLUMN
from filedge_dagster.readers.convert import Problem
from filedge_dagster.readers.kernels import Array, call
from filedge_dagster.readers.plan import Plan, converter_for
from filedge_dagster.readers.scan import UNSPLIT, Cells, listed, shown

_EMPTY = Problem("missing_value", "has no value. Set required: false to allow that")
_BAD_SEAL = Problem("invalid_value", "was withheld, or protected with another key. Put the clear value back")


class Fault(NamedTuple):
    """One bad cell or row. Nothing in it shows the clear value of a protected column."""

    row_number: int
    """From 1 for the first data row."""
    line: int
    column: str | None
    code: str
    message: str
    fatal: bool


class Typed:
    """A block of rows after conversion, the bad ones still among them."""

    def __init__(self, cells: Cells, typist: "Typist") -> None:
        self.cells = cells
        self._typist = typist
        self._plan = typist.plan
        self.arrays: list[Array] = []
        self.problems: dict[int, list[tuple[Column, Problem]]] = {}
        self._records: Sequence[dict[str, Any]] | None = None

    @property
    def clean(self) -> bool:
        return not self.problems and not self.cells.ragged

    def good_rows(self) -> pa.Table:
        arrays = self.arrays
        if self.problems:
            good = pa.array([row not in self.problems for row in range(self.cells.rows)], pa.bool_())
            arrays = [call("filter", array, good) for array in arrays]
        return pa.Table.from_arrays(arrays, schema=self._plan.batch_schema)

    def bad_rows(self, rows_before: int) -> Iterator[tuple[list[Fault], int | str]]:
        """The faults of each bad row in order, with its place in the block or, if it is ragged, its text."""
        lines = self.cells.lines()
        ragged = {row.line: row for row in self.cells.ragged}
        places = {lines[row]: row for row in self.problems}
        for number, line in enumerate(sorted([*lines, *ragged]), rows_before + 1):
            if line in ragged:
                yield (
                    [Fault(number, line, None, "wrong_cell_count", ragged[line].cause, False)],
                    ragged[line].text,
                )
            elif (row := places.get(line)) is not None:
                faults = [
                    Fault(
                        number,
                        line,
                        column.source,
                        found.code,
                        self._message(row, column, found),
                        found.fatal,
                    )
                    for column, found in self.problems[row]
                ]
                yield faults, row

    def _message(self, row: int, column: Column, problem: Problem) -> str:
        if problem is _EMPTY:
            return f"column {shown(column.source)} {problem.cause}"
        secret = column.source in self._plan.wanted.secret
        value = "the protected value" if secret else shown(_written(self.cells.columns[column.source], row))
        return f"column {shown(column.source)}: {value} {problem.cause}"

    def for_quarantine(self, row: int | str) -> dict[str, Any]:
        """A bad row as the file has it, as far as that is safe, and able to load again on its own."""
        wanted, cells = self._plan.wanted, self.cells
        if isinstance(row, str):
            # Any cell of a ragged row may be a protected one.
            text = protect.WITHHELD if wanted.secret else row
            return {**dict.fromkeys(wanted.types), UNSPLIT: text}
        if cells.records:
            self._records = self._records or cells.records()
            record = dict(self._records[row])
        else:
            record = {name: _written(array, row) for name, array in {**cells.others, **cells.columns}.items()}
            record = {name: record[name] for name in (*cells.columns, *cells.others)}
        bad = {column.source for column, _ in self.problems[row]}
        for converter, array in zip(self._typist.converters, self.arrays, strict=True):
            column = converter.column
            if converter.custom() and column.source not in bad | wanted.secret:
                # Among a few repaired rows, nothing may be left to show the column's custom.
                record[column.source] = array[row].as_py()
        if wanted.secret:
            # An undeclared key may be a protected one that is misspelt.
            record = {name: value for name, value in record.items() if name in wanted.types}
        for source in wanted.secret & record.keys():
            if record[source] not in (None, ""):
                record[source] = protect.WITHHELD if source in bad else self._token(source, row)
        return record

    def _token(self, source: str, row: int) -> str:
        sealed = []
        for column, array in zip(self._plan.wanted.columns, self.arrays, strict=True):
            if column.source == source:
                if not column.protected:
                    return protect.WITHHELD
                sealed.append(self._plan.protectors[column.dest].seal(array[row].as_py()))
        return protect.token(sealed)


def _written(array: Array, row: int) -> Any:
    if pa.types.is_temporal(array.type):
        return kernels.cast(array[row : row + 1], pa.string())[0].as_py()
    try:
        return array[row].as_py()
    except (ValueError, OverflowError):
        return str(array[row : row + 1])


class Typist:
    """Types the rows of one file, remembering each column's custom."""

    def __init__(self, plan: Plan, delimiter: str | None) -> None:
        self.plan = plan
        self.converters = [converter_for(column, plan.settings, delimiter) for column in plan.wanted.columns]

    def survey(self, blocks: Iterator[Cells]) -> None:
        for cells in blocks:
            for converter in self.converters:
                texts = cells.columns.get(converter.column.source)
                if texts is not None and texts.type == pa.string():
                    native = cells.native.get(converter.column.source)
                    converter.survey(
                        texts if native is None else call("filter", texts, call("invert", native))
                    )
        for converter in self.converters:
            converter.settle()

    def customs(self) -> dict[str, dict[str, str]]:
        return {each.column.source: each.custom() for each in self.converters if each.custom()}

    def type(self, cells: Cells) -> Typed:
        """Raises `NeedsSurvey` if `survey` must come first."""
        typed = Typed(cells, self)
        for converter in self.converters:
            column = converter.column
            written = cells.columns.get(column.source)
            if written is None:
                written = pa.nulls(cells.rows, pa.string())
            tokens: dict[int, str] = {}
            if column.protected and written.type == pa.string():
                written, tokens = _without_tokens(written)
            values, problems = converter.convert(written, cells.native.get(column.source))
            if column.required and values.null_count:
                empty = kernels.positions(call("is_null", values))
                problems = {row: _EMPTY for row in empty if row not in tokens} | problems
            if column.dest == CODE_COLUMN:
                problems |= self._unlisted_codes(values)
            if column.protected:
                values = self._protected(column, values, written, tokens, problems)
            typed.arrays.append(values)
            for row, problem in problems.items():
                typed.problems.setdefault(row, []).append((column, problem))
        return typed

    def _unlisted_codes(self, values: Array) -> dict[int, Problem]:
        allowed = sorted(self.plan.codes.allowed if self.plan.codes else ())
        problem = Problem("unknown_operation", f"is not among cdc.operations ({listed(allowed)})", fatal=True)
        return dict.fromkeys(kernels.positions(call("invert", kernels.is_in(values, allowed))), problem)

    def _protected(
        self,
        column: Column,
        values: Array,
        written: Array,
        tokens: dict[int, str],
        problems: dict[int, Problem],
    ) -> Array:
        if (protector := self.plan.protectors.get(column.dest)) is None:
            return pa.repeat(protect.WITHHELD, len(values))
        texts = (
            kernels.cast(written, pa.string()).to_pylist()
            if column.type == "timestamp"
            else [None] * len(values)
        )
        stored: list[str | None] = list(map(protector.protect, values.to_pylist(), texts))
        for row, token in tokens.items():
            stored[row] = protector.unseal(token)
            if stored[row] is None:
                problems[row] = _BAD_SEAL
        return pa.array(stored, pa.string())


def _without_tokens(written: Array) -> tuple[Array, dict[int, str]]:
    """Take out the values that come back from a quarantine file already protected."""
    sealed = kernels.matches(written, f'^"?{protect.SEALED}')
    if not sealed.true_count:
        return written, {}
    tokens = {row: written[row].as_py().strip('"') for row in kernels.positions(sealed)}
    return kernels.only_where(call("invert", sealed), written), tokens
