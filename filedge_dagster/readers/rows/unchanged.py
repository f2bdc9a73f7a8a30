"""Finds the cells of a change file that stand for "as it was"."""

import base64

import pyarrow as pa

from filedge_dagster.readers.arrays import TEXT_TYPES, is_in, null_where

_MARK = "__debezium_unavailable_value"
# Debezium writes it in the form of the column: text, bytes in base64, an array or a map.
_FORMS = [
    *(
        form.format(text)
        for text in (_MARK, base64.b64encode(_MARK.encode()).decode())
        for form in ("{}", '"{}"')
    ),
    f'["{_MARK}"]',
    f'{{"{_MARK}":"{_MARK}"}}',
    f'{{"{_MARK}": "{_MARK}"}}',
]


def without_unavailable(cells: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """The cells with null for Debezium's mark of an unchanged value, and where it stood, if anywhere."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if kind not in TEXT_TYPES or not (marked := is_in(cells, _FORMS)).true_count:
        return cells, None
    return null_where(marked, cells), marked
