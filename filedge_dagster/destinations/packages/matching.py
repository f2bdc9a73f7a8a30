"""Finds the rows that equal some row of another table, in Arrow."""

from collections.abc import Iterable
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc


def matches(rows: pa.Table, match: pa.Table) -> pa.ChunkedArray:
    """Returns, for each row, whether it equals a row of `match` in all of its columns. NULL equals NULL."""
    ours = theirs = None
    for name in match.column_names:
        distinct = match[name].unique()
        here, there = _places(rows[name], distinct), _places(match[name], distinct)
        if theirs is not None:
            # Numbers the combinations so far, so that the numbers stay below the size of `match`.
            here = pc.add(pc.multiply(ours, len(distinct)), here)
            there = pc.add(pc.multiply(theirs, len(distinct)), there)
            distinct = there.unique()
            here, there = _places(here, distinct), _places(there, distinct)
        ours, theirs = here, there
    return pa.chunked_array([pa.repeat(True, len(rows))]) if ours is None else ours.is_valid()


def matches_any(rows: pa.Table, tables: Iterable[pa.Table]) -> pa.ChunkedArray:
    none = pa.chunked_array([pa.repeat(False, len(rows))])
    return reduce(pc.or_, (matches(rows, match) for match in tables), none)


def conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Returns the rows with exactly these fields. A column that they lack, or leave empty, takes any type."""
    present = set(rows.column_names)
    arrays = [
        _cast(rows[field.name], field.type) if field.name in present else pa.nulls(len(rows), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _cast(values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if values.null_count == len(values):
        return pa.chunked_array([pa.nulls(len(values), kind)])
    return values.cast(kind)


def _places(values: pa.ChunkedArray, distinct: pa.Array) -> pa.ChunkedArray:
    """Returns where each value is in `distinct`, and NULL where it is not."""
    if pa.types.is_dictionary(values.type) and not values.null_count:
        chunks = [_places(pa.chunked_array([c.dictionary]), distinct).take(c.indices) for c in values.chunks]
        return pa.chunked_array([piece for chunk in chunks for piece in chunk.chunks], pa.int64())
    return pc.index_in(_cast(values, distinct.type), distinct).cast(pa.int64())
