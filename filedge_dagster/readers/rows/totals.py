"""Finds a last row of totals, or a trailer, which would load as one more row and double every sum."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import matches, positions
from filedge_dagster.readers.rows.conversion import ConvertedBlock, RowError
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types import numbers

# These patterns are read by both RE2 and `re`.
_TOTAL = (
    "(?:grand ?|sub-? ?)?"
    "(?:totals?|totaal|totale|totalt|sum|summa|summe|gesamt(?:summe|ergebnis)?|合計|合计|итого)"
)
_TRAILER = (
    "(?:trl|tlr|trlr|trailer|footer|eof|end|(?:record|row)?[ _]?count|records|rows)(?:[^a-z]|$)"
    "|(?:t|tr|z)[0-9 ]*$|[0-9]+ (?:rows?|records?)"
)
_JUST_TOTAL = re.compile(rf"(?i)^[\s*]*{_TOTAL}[\s:*]*$")
_LABEL = re.compile(rf"(?i)(?:^|[^a-z]){_TOTAL}(?:[^a-z]|$)|^[^a-z0-9]*(?:{_TRAILER})")
_NO_NUMBER = "[A-DF-Za-df-z]"
_AMOUNT = r"^-?(0|[1-9][0-9]{0,11})(\.[0-9]+)?$"
_LONGEST_LABEL = 200


class _LastRowCell(NamedTuple):
    """A cell of the last row that holds something. A ragged row's cells have no column."""

    column: str | None
    text: str
    readings: set[Decimal]
    """The numbers that the text may stand for. Empty for a label."""


def _is_checked(scan: FileScan) -> bool:
    return scan.settings.skip_footer != 0 and scan.settings.format != "parquet" and not scan.accepted


def possible_totals(cells: CellBlock, rows: Sequence[int], scan: FileScan) -> set[int]:
    """Returns the indexes into `rows` of the rows that may be totals. All cells must fit their types."""
    if not _is_checked(scan):
        return set()
    places = pa.array(rows, pa.int64())
    found: set[int] = set()
    has_gap, has_label = pa.repeat(False, len(rows)), pa.repeat(False, len(rows))
    for name, column in _columns(cells, scan).items():
        last = pc.take(column, places)
        empty = pc.is_null(last)
        if last.type == pa.string():
            empty = pc.coalesce(matches(last, r"^\s*$"), True)
            if name not in scan.matcher.numeric:
                found.update(positions(matches(last, _LABEL.pattern)))
                has_label = pc.or_(has_label, pc.coalesce(matches(last, _NO_NUMBER), False))
        has_gap = pc.or_(has_gap, empty)
    return found.union(positions(pc.and_not(has_gap, has_label)))


def _columns(cells: CellBlock, scan: FileScan) -> dict[str, pa.Array]:
    """The columns of single values, in the file's order where that is known."""
    columns = {**cells.columns, **cells.others}
    names = [name for name in scan.header if name in columns] or list(cells.columns)
    return {name: columns[name] for name in names}


def _cell(column: str | None, text: str) -> _LastRowCell:
    readings = (numbers.read(text, mark) for mark in numbers.MARKS)
    return _LastRowCell(column, text[:_LONGEST_LABEL], {each for each in readings if each is not None})


class TotalsCheck:
    """Sums the blocks of one file, to tell whether its last row is a total of those above it."""

    def __init__(self, scan: FileScan) -> None:
        self._scan = scan
        self._rows = 0
        self._earlier_sums: Counter[str] = Counter()
        self._recent: list[ConvertedBlock] = []
        """The last two blocks. The sums hold the others."""

    def add(self, typed: ConvertedBlock) -> RowError | None:
        """Adds a block with rows. Returns the error that its last row is if no other block follows."""
        cells, has_footer = typed.cells, self._scan.settings.skip_footer
        if not _is_checked(self._scan):
            return None
        self._rows += cells.rows + len(cells.ragged)
        self._recent.append(typed)
        if len(self._recent) > 2:
            self._earlier_sums.update(self._block_sums(self._recent.pop(0), None))
        ragged = cells.ragged[-1] if cells.ragged else None
        if ragged and cells.rows and cells.lines()[-1] > ragged.line:
            ragged = None
        if ragged:
            row = [_cell(None, text) for text in ragged.cells if text.strip()]
        else:
            last = ((name, column[-1].as_py()) for name, column in _columns(cells, self._scan).items())
            row = [_cell(name, str(text)) for name, text in last if text is not None and str(text).strip()]
        if not row or not self._is_totals(row, cells.rows - (not ragged)):
            return None
        hint = "Raise skip_footer to drop it" if has_footer else "Set skip_footer: 1 to drop it"
        if not (ragged or cells.rows - 1 in typed.problems or has_footer):
            hint += ", or skip_footer: 0 if it is data"
        cause = f"the last row looks like a total or a trailer. {hint}"
        line = ragged.line if ragged else cells.lines()[-1]
        return RowError(self._rows, line, None, "totals_row", cause, True)

    def _is_totals(self, row: list[_LastRowCell], above: int) -> bool:
        """Whether `row` is a total or a trailer. `above` counts the rows of its block above it."""
        labels = [cell for cell in row if not cell.readings]
        if not labels:
            return self._is_unlabelled_total(row, above)
        label = next((cell for cell in labels if _LABEL.search(cell.text)), None)
        if label is None:
            return False
        if label is row[0] and _JUST_TOTAL.search(label.text):
            return True
        if label.text in self._above(label.column, above):
            # A word that other rows have too, as in a column of `Total` and `Partial`, is a value.
            return False
        if label is labels[0] and _JUST_TOTAL.search(label.text):
            return True
        sums, count = self._sums(above), self._rows - 1
        # A number to the left of the label is the row's key.
        figures = row[row.index(label) + 1 :] or ([] if row[0].readings else row)
        if any(_is_sum(cell, sums) for cell in figures):
            return True
        # A trailer may count itself, and the header.
        counts = {count} if re.search(_TOTAL, label.text, re.IGNORECASE) else {count, count + 1, count + 2}
        stated = {Decimal(digits) for digits in re.findall("[0-9]+", label.text)}
        return label is row[0] and not counts.isdisjoint(stated.union(*(cell.readings for cell in figures)))

    def _is_unlabelled_total(self, row: list[_LastRowCell], above: int) -> bool:
        """Whether a row of only numbers has gaps that other rows fill, and sums or counts those rows."""
        columns = _columns(self._recent[-1].cells, self._scan)
        filled = {cell.column for cell in row}
        if len(filled) == len(columns) or None in filled:
            return False
        used = [name for name in columns if set(self._above(name, above)) - {None, ""}]
        if filled.issuperset(used):
            return False
        sums, count = self._sums(above), self._rows - 1
        if used[0] not in filled:
            return any(_is_sum(cell, sums) or count in cell.readings for cell in row)
        # The first cell may be a key, as 3 is after 1 and 2.
        previous = _cell(None, str(self._above(used[0], above)[-1])).readings
        is_next = any(number + 1 in row[0].readings for number in previous)
        return count > 1 and not is_next and all(_is_sum(cell, sums) for cell in row)

    def _above(self, column: str | None, above: int) -> list[object]:
        """The column's cells in the nearest rows above the last one."""
        values: list[object] = []
        for typed in self._recent:
            end = above if typed is self._recent[-1] else typed.cells.rows
            if (cells := _columns(typed.cells, self._scan).get(column or "")) is not None:
                values += cells[max(0, end - 1000) : end].to_pylist()
        return values

    def _sums(self, above: int) -> Counter[str]:
        """The sum of each column over all the rows above the last one."""
        sums = self._earlier_sums.copy()
        for typed in self._recent:
            sums.update(self._block_sums(typed, above if typed is self._recent[-1] else None))
        return sums

    def _block_sums(self, typed: ConvertedBlock, rows: int | None) -> dict[str, Any]:
        sums = {}
        for column, values in zip(self._scan.matcher.columns, typed.arrays, strict=True):
            figures = None if column.protected or column.source in sums else _figures(values[:rows])
            if figures is not None:
                sums[column.source] = float(pc.sum(figures).as_py() or 0)
        return sums


def _figures(values: pa.Array) -> pa.Array | None:
    """The numbers in a column. Amounts count even if they are declared as text."""
    kinds = pa.types
    if kinds.is_integer(values.type) or kinds.is_floating(values.type) or kinds.is_decimal(values.type):
        return values
    if values.type == pa.string() and not matches(values[:20], _AMOUNT).false_count:
        with suppress(pa.ArrowInvalid):
            return pc.cast(values, pa.float64())
    return None


def _is_sum(cell: _LastRowCell, sums: Counter[str]) -> bool:
    totals = sums.values() if cell.column is None else [sums.get(cell.column, 0)]
    return any(math.isclose(n, total, rel_tol=1e-11) for total in totals if total for n in cell.readings)
