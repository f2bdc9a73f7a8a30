"""Keeps the column sums and the latest rows of a file, which the checks for totals compare a row with."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import matches
from filedge_dagster.readers.rows.conversion import ConvertedBlock
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types import numbers

_AMOUNT = r"^-?(0|[1-9][0-9]{0,11})(\.[0-9]+)?$"
_LONGEST_LABEL = 200
_NEAREST_ROWS = 1000


class FilledCell(NamedTuple):
    """A cell that holds something. A ragged row's cells have no column."""

    column: str | None
    text: str
    readings: set[Decimal]
    """The numbers that the text may stand for. Empty for a label."""


def filled_cell(column: str | None, text: str) -> FilledCell:
    readings = (numbers.read(text, mark) for mark in numbers.MARKS)
    return FilledCell(column, text[:_LONGEST_LABEL], {each for each in readings if each is not None})


def ordered_columns(cells: CellBlock, scan: FileScan) -> dict[str, pa.Array]:
    """The columns of single values, in the file's order where that is known."""
    columns = {**cells.columns, **cells.others}
    names = [name for name in scan.header if name in columns] or list(cells.columns)
    return {name: columns[name] for name in names}


def last_row(cells: CellBlock, scan: FileScan) -> list[FilledCell]:
    """The filled cells of a block's last row. A time or a nested value is given as its type's name."""
    row = []
    for name, column in ordered_columns(cells, scan).items():
        if (value := column[-1]).is_valid:
            is_opaque = pa.types.is_temporal(column.type) or pa.types.is_nested(column.type)
            if (text := type(value).__name__ if is_opaque else str(value.as_py())).strip():
                row.append(filled_cell(name, text))
    return row


def typed_values(typed: ConvertedBlock, scan: FileScan) -> dict[str, pa.Array]:
    """The converted columns that are not protected, by their source."""
    pairs = zip(scan.matcher.columns, typed.arrays, strict=True)
    return {column.source: values for column, values in reversed(list(pairs)) if not column.protected}


def figures_in(values: pa.Array) -> pa.Array | None:
    """The numbers in a column. Amounts count even if they are declared as text."""
    kind, kinds = values.type, pa.types
    if kinds.is_integer(kind) or kinds.is_decimal128(kind) or kind in (pa.float32(), pa.float64()):
        return values
    if kind == pa.string() and not matches(values[:20], _AMOUNT).false_count:
        with suppress(pa.ArrowInvalid):
            return pc.cast(values, pa.float64())
    return None


def is_rounded(number: float, total: float) -> bool:
    """Whether `number` is `total`, perhaps rounded to a whole number, a tenth or a cent."""
    slack = 0.5 if number.is_integer() else 0.05 if round(number, 1) == number else 0.02
    return bool(total) and math.isclose(number, total, abs_tol=min(slack, abs(total) / 20) + 1e-9)


def is_sum(cell: FilledCell, sums: Counter[str], rounded: bool = False) -> bool:
    """Whether a cell holds the sum of its column or, in a ragged row, of any column."""
    totals: Iterable[float] = sums.values() if cell.column is None else [sums.get(cell.column, 0)]
    pairs = ((float(number), total) for total in totals if total for number in cell.readings)
    return any(is_rounded(*pair) if rounded else math.isclose(*pair, rel_tol=1e-11) for pair in pairs)


class RunningSums:
    """The blocks of one file so far. `above` counts rows of the latest block, and None means all of them."""

    def __init__(self, scan: FileScan) -> None:
        self.scan = scan
        self.rows = 0
        self.recent: list[tuple[CellBlock, dict[str, pa.Array]]] = []
        """The cells and the typed values of the last two blocks."""
        self._earlier: Counter[str] = Counter()

    def add(self, cells: CellBlock, values: dict[str, pa.Array]) -> None:
        self.rows += cells.rows + len(cells.ragged)
        self.recent.append((cells, values))
        if len(self.recent) > 2:
            _add_sums(self._earlier, self.recent.pop(0)[1], None)

    def sums(self, above: int | None = None) -> Counter[str]:
        """The sum of each column."""
        sums = self._earlier.copy()
        for block in self.recent:
            _add_sums(sums, block[1], above if block is self.recent[-1] else None)
        return sums

    def nearest(self, column: str | None, above: int | None = None) -> list[object]:
        """The column's cells in the nearest rows."""
        found: list[object] = []
        for cells, _ in self.recent:
            end = above if above is not None and cells is self.recent[-1][0] else cells.rows
            if (values := ordered_columns(cells, self.scan).get(column or "")) is not None:
                found += values[max(0, end - _NEAREST_ROWS) : end].to_pylist()
        return found

    def is_next_key(self, cell: FilledCell, above: int | None = None) -> bool:
        """Whether a cell is 1 more than the cell above it, as the key 3 is after 1 and 2."""
        previous = self.nearest(cell.column, above)[-1:] or [0]
        return any(number + 1 in cell.readings for number in filled_cell(None, str(previous[0])).readings)


def _add_sums(sums: Counter[str], values: dict[str, pa.Array], rows: int | None) -> None:
    columns = ((name, figures_in(column[:rows])) for name, column in values.items())
    sums.update({name: float(pc.sum(each).as_py() or 0) for name, each in columns if each is not None})
