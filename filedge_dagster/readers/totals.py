"""Notices a spreadsheet's row of totals, which would load as one more row and double every sum."""

from collections.abc import Sequence

import pyarrow as pa

from filedge_dagster.readers import kernels
from filedge_dagster.readers.scan import Scan

_LABEL = r"(?i)^\s*(grand |sub-?)?(totals?|sum|summe|gesamt|totaal|totale)\s*:?\s*$"


def warn_of_totals(table: pa.Table, last_rows: Sequence[int], scans: Sequence[Scan]) -> None:
    """`last_rows` has the place in `table` of each scanned file's last row. `Total` may be a real value."""
    if scans[0].settings.format in ("ndjson", "parquet"):
        return
    places = pa.array(last_rows, pa.int64())
    labelled: set[int] = set()
    for column in table.columns:
        if column.type == pa.string():
            cells = kernels.call("take", kernels.single(column), places)
            labelled.update(kernels.positions(kernels.matches(cells, _LABEL)))
    for file in labelled:
        scans[file].warn("totals_row", "the last row looks like a row of totals, and was loaded as data")
