"""Turns the Arrow tables of a typed format, such as Parquet, into cells."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.readers.arrays import single
from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.payload import PeekableStream
from filedge_dagster.readers.names import shown
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types import json_values

ROW_BYTES = 8
"""The least that a row counts against the decompression limits. Each value counts as one byte."""
DAMAGE = (pa.ArrowException, ValueError, OverflowError)


def cell_blocks(tables: Iterable[pa.Table], scan: FileScan) -> Iterator[CellBlock]:
    """Yields the declared columns of each table."""
    first, names = 1, None
    places: dict[str, int] = {}
    for table in tables:
        if table.column_names != names:
            names = table.column_names
            if not scan.matcher.match(names):
                raise header.no_header(scan, names, "Check each source")
            places = header.place_columns(names, scan, None)
        columns = {source: _scalars(table, place, source, scan) for source, place in places.items()}
        yield CellBlock(table.num_rows, columns, partial(range, first, first + table.num_rows))
        first += table.num_rows


@contextmanager
def damage_of(stream: PeekableStream, scan: FileScan, what: str) -> Iterator[None]:
    """Turns any error into `corrupt_file`, for a library in which damage may cause any."""
    with stream.decoding(scan, what):
        try:
            yield
        except FiledgeError:
            raise
        except Exception as error:
            raise OSError(f"{type(error).__name__}: {error}") from error


def check_shape(schema: pa.Schema, scan: FileScan) -> None:
    """Refuses a schema that is too wide or too deep."""
    scan.check_width(len(schema))
    level, depth = schema.types, 0
    while level := [kind.field(at).type for kind in level for at in range(kind.num_fields)]:
        depth += 1
    scan.check_limit("nesting", "nested deeper", depth)


def _scalars(table: pa.Table, place: int, source: str, scan: FileScan) -> pa.Array:
    """A column as numbers, booleans, dates, timestamps or text."""
    column = single(table.column(place))
    kinds = pa.types
    try:
        if kinds.is_dictionary(column.type):
            column = column.dictionary_decode()
        if isinstance(column.type, pa.BaseExtensionType):
            if column.type == pa.uuid():
                return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
            column = column.storage
        if kinds.is_nested(column.type):
            values = column.to_pylist(maps_as_pydicts="strict")
            return pa.array([None if v is None else json_values.dump(v) for v in values], pa.string())
        if scan.settings.columns and scan.matcher.types[source] == {"string"}:
            column = _as_filedge_prints(column)
        if kinds.is_timestamp(column.type) and column.type.tz:
            return column.view(pa.timestamp(column.type.unit, "UTC"))
        typed = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean, kinds.is_timestamp)
        if kinds.is_date(column.type) or any(check(column.type) for check in typed):
            return column
        return pc.cast(column, pa.string())
    except (*DAMAGE, KeyError):
        cause = f"the {column.type} values of {shown(source)} are not text"
        hint = "Leave it out, or leave out columns to keep all types"
        raise scan.refuse("unsupported_column", f"{cause}. {hint}") from None


def _as_filedge_prints(column: pa.Array) -> pa.Array:
    """Prints typed values as Python does (`2.0`, not Arrow's `2`), so that hashes match Filedge's."""
    kind, kinds = column.type, pa.types
    is_time = kinds.is_time(kind) and kind.unit != "ns"
    if not (is_time or kinds.is_boolean(kind) or kinds.is_floating(kind) or kinds.is_timestamp(kind)):
        return column
    return pa.array([_printed(value) if value.is_valid else None for value in column], pa.string())


def _printed(value: pa.Scalar) -> str:
    try:
        return str(value.as_py())
    except DAMAGE:
        # Python has no nanoseconds and no year past 9999. Arrow's text keeps them.
        return str(value.cast(pa.string()))
