"""Finds the cells of a change file that stand for "as it was"."""

import base64

import pyarrow as pa

from filedge_dagster.readers import arrays as kernels
from filedge_dagster.readers.arrays import Array, call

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
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def without_unavailable(cells: Array) -> tuple[Array, Array | None]:
    """The cells with null for Debezium's mark of an unchanged value, and where it stood, if anywhere."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if kind not in _TEXT_TYPES or not (marked := kernels.is_in(cells, _FORMS)).true_count:
        return cells, None
    return kernels.only_where(call("invert", marked), cells), marked
