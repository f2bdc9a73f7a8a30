"""Finds a last row of totals, or a trailer, which would load as one more row and double every sum."""

import re
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import matches, positions
from filedge_dagster.readers.rows.conversion import RowError
from filedge_dagster.readers.rows.sums import (
    FilledCell,
    RunningSums,
    filled_cell,
    is_sum,
    last_row,
    ordered_columns,
)
from filedge_dagster.readers.scan import CellBlock, FileScan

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
LABEL = re.compile(rf"(?i)(?:^|[^a-z]){_TOTAL}(?:[^a-z]|$)|^[^a-z0-9]*(?:{_TRAILER})")
_NO_NUMBER = "[A-DF-Za-df-z]"


def is_checked(scan: FileScan) -> bool:
    """Whether totals and subtotals fail this file."""
    return scan.settings.skip_footer != 0 and not scan.accepted


def possible_totals(cells: CellBlock, rows: Sequence[int], scan: FileScan) -> set[int]:
    """Returns the indexes into `rows` of the rows that may be totals. All cells must fit their types."""
    places = pa.array(rows, pa.int64())
    found: set[int] = set()
    has_gap, has_label = pa.repeat(False, len(rows)), pa.repeat(False, len(rows))
    for name, column in ordered_columns(cells, scan).items():
        last = pc.take(column, places)
        empty = pc.is_null(last)
        if last.type == pa.string():
            empty = pc.coalesce(matches(last, r"^\s*$"), True)
            if name not in scan.matcher.numeric:
                found.update(positions(matches(last, LABEL.pattern)))
                has_label = pc.or_(has_label, pc.coalesce(matches(last, _NO_NUMBER), False))
        has_gap = pc.or_(has_gap, empty)
    return found.union(positions(pc.and_not(has_gap, has_label)))


class TotalsCheck:
    """Tells whether the last row of a file is a total of those above it."""

    def __init__(self, seen: RunningSums) -> None:
        self._seen, self._scan = seen, seen.scan

    def last_row_error(self, fits_types: bool) -> RowError | None:
        """Returns the error that the latest block's last row is if no other block follows."""
        cells, has_footer = self._seen.recent[-1][0], self._scan.settings.skip_footer
        ragged = cells.ragged[-1] if cells.ragged else None
        if ragged and cells.rows and cells.lines()[-1] > ragged.line:
            ragged = None
        if ragged:
            row = [filled_cell(None, text) for text in ragged.cells if text.strip()]
        else:
            row = last_row(cells, self._scan)
        if (
            not row
            or self._scan.settings.trailer_record
            or not self._is_totals(row, cells.rows - (not ragged))
        ):
            return None
        hint = "Raise skip_footer to drop it" if has_footer else "Set skip_footer: 1 to drop it"
        if self._scan.settings.is_self_describing:
            hint, has_footer = "Export the file without it", None
        if fits_types and not (ragged or has_footer):
            hint += ", or skip_footer: 0 if it is data"
        cause = f"the last row looks like a total or a trailer. {hint}"
        line = ragged.line if ragged else cells.lines()[-1]
        return RowError(self._seen.rows, line, None, "totals_row", cause, True)

    def _is_totals(self, row: list[FilledCell], above: int) -> bool:
        """Whether `row` is a total or a trailer. `above` counts the rows of its block above it."""
        labels = [cell for cell in row if not cell.readings]
        if not labels:
            return not self._scan.settings.is_self_describing and self._is_unlabelled_total(row, above)
        label = next((cell for cell in labels if LABEL.search(cell.text)), None)
        if label is None:
            return False
        if label is row[0] and _JUST_TOTAL.search(label.text):
            return True
        if label.text in self._seen.nearest(label.column, above):
            # A word that other rows have too, as in a column of `Total` and `Partial`, is a value.
            return False
        if label is labels[0] and _JUST_TOTAL.search(label.text):
            return True
        sums, count = self._seen.sums(above), self._seen.rows - 1
        # A number to the left of the label is the row's key.
        figures = row[row.index(label) + 1 :] or ([] if row[0].readings else row)
        if any(is_sum(cell, sums, rounded=True) for cell in figures):
            return True
        if not count and len(label.text) < 3 and (label.text.islower() or len(labels) > 1):
            # With no rows to count, a code such as `z` is too weak a sign of a trailer.
            return False
        # A trailer may count itself, and the header.
        counts = {count} if re.search(_TOTAL, label.text, re.IGNORECASE) else {count, count + 1, count + 2}
        stated = {Decimal(digits) for digits in re.findall("[0-9]+", label.text)}
        return label is row[0] and not counts.isdisjoint(stated.union(*(cell.readings for cell in figures)))

    def _is_unlabelled_total(self, row: list[FilledCell], above: int) -> bool:
        """Whether a row of only numbers has gaps that other rows fill, and sums or counts those rows."""
        columns = ordered_columns(self._seen.recent[-1][0], self._scan)
        filled = {cell.column for cell in row}
        if len(filled) == len(columns) or None in filled:
            return False
        used = [name for name in columns if set(self._seen.nearest(name, above)) - {None, ""}]
        if filled.issuperset(used):
            return False
        sums, count = self._seen.sums(above), self._seen.rows - 1
        if used[0] not in filled:
            return any(is_sum(cell, sums) or count in cell.readings for cell in row)
        # The first cell may be a key, as 3 is after 1 and 2.
        is_next = self._seen.is_next_key(row[0], above)
        return count > 1 and not is_next and all(is_sum(cell, sums) for cell in row)
