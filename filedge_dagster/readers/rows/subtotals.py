"""Finds subtotals between the rows, which would load as data and double every sum."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import matches, may_contain, positions
from filedge_dagster.readers.rows.sums import RunningSums, figures_in, is_rounded, ordered_columns
from filedge_dagster.readers.scan import CellBlock, FileScan

_WORDS = ("(?i)total", "(?i)summe")
"""Separate patterns, since RE2 searches far faster for one word than for alternatives."""
_LABEL = "(?i)(?:^|[^a-z])(?:(?:sub|grand)?total[est]?|(?:zwischen|teil|gesamt)?summe)(?:[^a-z]|$)"
_MOST_LABELS = 1000


def labelled_rows(cells: CellBlock, values: dict[str, pa.Array], scan: FileScan) -> dict[int, list[str]]:
    """Returns each row that is labelled as a total, with the columns of numbers to the right of its label."""
    columns, found = ordered_columns(cells, scan), dict[int, list[str]]()
    names = list(columns)
    for place, (name, column) in enumerate(columns.items(), 1):
        is_text = column.type in (pa.string(), pa.large_string())
        is_label = is_text and (name not in values or values[name].type == column.type)
        if is_label and place < len(names) and any(may_contain(column, word) for word in _WORDS):
            rows = positions(matches(column, _LABEL))
            right = (each for each in names[place:] if rows and each in values)
            if summed := [each for each in right if figures_in(values[each]) is not None]:
                found = dict.fromkeys(rows, summed) | found
    return found


class SubtotalsCheck:
    """Compares each row that is labelled as a total with the sum of the rows since the previous one."""

    def __init__(self, seen: RunningSums) -> None:
        self._seen = seen
        self._labels = 0
        self._last_row = 0
        """The number of the previous labelled row."""
        self._last_sums: dict[str, float] = {}
        """The sums up to and including that row."""
        self._agreeing: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}
        """For each column, the first line that sums two rows or more."""

    def check_block(self) -> None:
        """Checks the latest block."""
        seen = self._seen
        cells, values = seen.recent[-1]
        labelled = labelled_rows(cells, values, seen.scan) if self._labels < _MOST_LABELS else {}
        if not labelled:
            return
        rows, before, first = sorted(labelled)[:_MOST_LABELS], seen.sums(0), seen.rows - cells.rows + 1
        sizes = [
            first + row - 1 - (first + rows[at - 1] if at else self._last_row) for at, row in enumerate(rows)
        ]
        for name, column in values.items():
            if (figures := figures_in(column)) is None:
                continue
            figures = pc.fill_null(pc.cast(figures, pa.float64(), safe=False), 0.0)
            running = pc.cumulative_sum(figures, start=float(before[name])).take(rows).to_pylist()
            for row, size, number, total in zip(
                rows, sizes, figures.take(rows).to_pylist(), running, strict=True
            ):
                if name in labelled[row] and is_rounded(
                    number, total - number - self._last_sums.get(name, 0)
                ):
                    self._agreeing[name] += 1
                    if size > 1 and name not in self._first_lines:
                        self._first_lines[name] = cells.lines()[row]
                self._last_sums[name] = total
        self._labels, self._last_row = self._labels + len(rows), first + rows[-1]

    def finish(self) -> None:
        """Refuses the file if at least half of its labelled rows are such sums. Fewer may be chance."""
        scan = self._seen.scan
        for name, line in self._first_lines.items():
            if self._agreeing[name] * 2 >= self._labels:
                keep = "use requeue --accept" if scan.settings.skip_footer else "set skip_footer: 0"
                cause = "this row is a subtotal of those above it. Export the file without subtotals"
                raise scan.refuse("subtotal_row", f"{cause}, or {keep} if it is data", line)
