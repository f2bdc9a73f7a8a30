"""Finds and flags the cells with which Debezium marks a value that a change leaves as it was."""

import base64

import pyarrow as pa

from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.readers.arrays import TEXT_TYPES, is_in, null_where

_MARK = "__debezium_unavailable_value"
# Debezium writes it in the form of the column: text, bytes in base64, an array or a map.
_ENCODED = base64.b64encode(_MARK.encode()).decode()
_FORMS = [_MARK, f'"{_MARK}"', _ENCODED, f'"{_ENCODED}"', f'["{_MARK}"]']
_FORMS += [f'{{"{_MARK}":{space}"{_MARK}"}}' for space in ("", " ")]


def without_unavailable(cells: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """Returns the cells with null for each Debezium mark, and a mask of the marks if there are any."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if kind not in TEXT_TYPES or not (marked := is_in(cells, _FORMS)).true_count:
        return cells, None
    return null_where(marked, cells), marked


def with_unchanged(table: pa.Table, flags: dict[str, pa.Array]) -> pa.Table:
    """The table with a column for each `dest` in `flags`, true where the stored value is to stay."""
    for dest, mask in flags.items():
        table = table.append_column(pa.field(UNCHANGED_PREFIX + dest, pa.bool_(), nullable=False), mask)
    return table
