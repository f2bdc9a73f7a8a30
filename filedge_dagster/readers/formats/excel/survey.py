"""`CellNotes` holds what calamine leaves out of a sheet of an .xls, .xlsb or .ods workbook.

calamine gives no number formats, and takes an error for an empty cell. It also allocates the whole rectangle
around the cells, so the size must be known first.
"""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from filedge_dagster.readers.formats.excel.number_formats import NumberFormat, formatted_value

LAST_ROW = 1_048_576


class CellNotes:
    """The size of one sheet, and the cells that need correcting. Rows count from 1, and columns from 0."""

    def __init__(self) -> None:
        self.last_row = self.last_column = self.text_bytes = 0
        self.corrections: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        """By row and column, a cell's true value, or the format that pads its number with zeros."""
        self.merges: list[tuple[tuple[int, int], tuple[int, int]]] = []
        """The corners of each merged range, all from 0, where calamine gives none."""

    @property
    def cells(self) -> int:
        return self.last_row * (self.last_column + 1)

    def add(self, row: int, column: int, correction: Any = None) -> None:
        """Notes a cell that holds a value."""
        if row > self.last_row:
            if row > LAST_ROW:
                raise ValueError("a cell lies below the last row that a sheet can have")
            self.last_row = row
        if column > self.last_column:
            self.last_column = column
        if correction is not None:
            self.corrections[row][column] = correction

    def correct(self, number: int, values: dict[int, Any]) -> None:
        """Changes the values of a row to those that the same row gives in an .xlsx file."""
        for column, correction in self.corrections.get(number, {}).items():
            if not isinstance(correction, NumberFormat):
                values[column] = correction
            elif type(values.get(column)) in (int, float):
                values[column] = formatted_value(values[column], correction, False)
        for column, value in values.items():
            if type(value) is timedelta:
                values[column] = formatted_value(value / timedelta(days=1), NumberFormat("elapsed"), False)
            elif type(value) is float and 1e15 <= abs(value) <= 2**53:
                values[column] = int(value) if value.is_integer() else value
