"""Parquet, a few rows at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from filedge_dagster.core.parquet_footer import column_chunks
from filedge_dagster.readers import header, json_values, kernels
from filedge_dagster.readers.kernels import Array
from filedge_dagster.readers.scan import Cells, Scan, shown
from filedge_dagster.readers.unpack import Tap, check_growth, is_blank, unpacked_file

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 17
_DAMAGE = (pa.ArrowException, ValueError, OverflowError)


def read_parquet(tap: Tap, scan: Scan) -> Iterator[Cells]:
    """The declared columns."""
    first = 1
    places: dict[str, int] | None = None
    for table in parquet_tables(tap, scan):
        if places is None:
            if not scan.wanted.match(table.column_names):
                raise header.no_header(scan, table.column_names, "Check each source")
            places = header.place_columns(table.column_names, scan, None)
        columns = {source: _scalars(table, place, source, scan) for source, place in places.items()}
        others = {
            name: table.column(at) for at, name in enumerate(table.column_names) if name in scan.undeclared
        }
        yield Cells(table.num_rows, columns, partial(range, first, first + table.num_rows), others=others)
        first += table.num_rows


def _scalars(table: pa.Table, place: int, source: str, scan: Scan) -> Array:
    """A column as numbers, booleans, dates, timestamps or text."""
    column = kernels.single(table.column(place))
    kinds = pa.types
    try:
        if kinds.is_dictionary(column.type):
            column = column.dictionary_decode()
        if isinstance(column.type, pa.BaseExtensionType):
            is_uuid = column.type.extension_name == "arrow.uuid"
            column = (
                pa.array([v and str(v) for v in column.to_pylist()], pa.string())
                if is_uuid
                else column.storage
            )
        if kinds.is_nested(column.type):
            values = column.to_pylist(maps_as_pydicts="strict")
            return pa.array([None if v is None else json_values.dump(v) for v in values], pa.string())
        if scan.settings.columns and scan.wanted.types[source] == {"string"}:
            column = _as_filedge_prints(column)
        if kinds.is_timestamp(column.type) and column.type.tz:
            return column.view(pa.timestamp(column.type.unit, "UTC"))
        typed = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean, kinds.is_timestamp)
        if kinds.is_date(column.type) or any(check(column.type) for check in typed):
            return column
        return kernels.cast(column, pa.string())
    except (*_DAMAGE, KeyError):
        cause = f"the {column.type} values of {shown(source)} are not text"
        raise scan.refuse("unsupported_column", f"{cause}. Without columns, types are kept") from None


def _as_filedge_prints(column: Array) -> Array:
    """Arrow's text differs from Python's, as `2` does from `2.0`, and so would the hash of the value."""
    kind, kinds = column.type, pa.types
    is_time = kinds.is_time(kind) and kind.unit != "ns"
    if not (is_time or kinds.is_boolean(kind) or kinds.is_floating(kind) or kinds.is_timestamp(kind)):
        return column
    return pa.array([_printed(value) if value.is_valid else None for value in column], pa.string())


def _printed(value: pa.Scalar) -> str:
    try:
        return str(value.as_py())
    except _DAMAGE:
        # Python has no nanoseconds and no year past 9999. Arrow's text keeps them.
        return str(value.cast(pa.string()))


def parquet_tables(tap: Tap, scan: Scan) -> Iterator[pa.Table]:
    """An empty table with the file's schema, and then its rows. Nothing if the file is blank."""
    scan.unit = "row"
    with unpacked_file(tap, scan) as tap:
        if is_blank(tap):
            scan.report.blank = True
            return
        size, decoded, rows = tap.size(), 0, 0
        with tap.decoding(scan, "Parquet", *_DAMAGE):
            file = _open(tap)
            _check_shape(file.schema_arrow, scan)
            groups = [column_chunks(file.metadata, number, size) for number in range(file.num_row_groups)]
            check_growth(scan, size, sum(c.total_uncompressed_size for chunks in groups for c in chunks))
            schema = pa.schema([field.with_nullable(True) for field in file.schema_arrow])
            yield pa.Table.from_batches([], schema)
            for number, chunks in enumerate(groups):
                batch_rows = _batch_rows(tap, file, number, chunks, scan)
                for batch in file.iter_batches(batch_rows, row_groups=[number], use_threads=False):
                    decoded += batch.get_total_buffer_size()
                    rows += batch.num_rows
                    check_growth(scan, size, max(decoded, rows))
                    batch.validate(full=True)
                    yield pa.Table.from_arrays(batch.columns, schema=schema)
            if rows != file.metadata.num_rows:
                raise ValueError(f"its footer promises {file.metadata.num_rows} rows, and it has {rows}")


def _open(tap: Tap, **options: Any) -> parquet.ParquetFile:
    return parquet.ParquetFile(
        pa.PythonFile(tap, mode="r"),
        buffer_size=1 << 18,
        pre_buffer=False,
        page_checksum_verification=True,
        **options,
    )


def _check_shape(schema: pa.Schema, scan: Scan) -> None:
    scan.check_width(len(schema))
    level = schema.types
    for _ in range(scan.settings.limits.nesting):
        level = [kind.field(at).type for kind in level for at in range(kind.num_fields)]
    if level:
        raise scan.past_limit("nesting", "nested deeper")


def _batch_rows(tap: Tap, file: parquet.ParquetFile, number: int, chunks: list[Any], scan: Scan) -> int:
    """How many rows fit a batch, even if each repeats the longest value of a dictionary."""
    rows = max(file.metadata.row_group(number).num_rows, 1)
    row_bytes = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks) // rows
    coded = [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size * min(rows, _BATCH_ROWS) > _BATCH_BYTES
    ]
    if row_bytes > scan.settings.limits.line_bytes:
        raise scan.past_limit("line_bytes", "its rows are longer")
    if coded:
        probe = _open(tap, metadata=file.metadata, read_dictionary=coded)
        batch = next(probe.iter_batches(1, row_groups=[number], columns=coded, use_threads=False), None)
        per_row = max(chunk.num_values for chunk in chunks if chunk.path_in_schema in coded) // rows
        row_bytes += max(per_row, 1) * sum(map(_longest_entry, () if batch is None else batch.columns))
        check_growth(scan, tap.size(), row_bytes)
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES // max(row_bytes, 1)))


def _longest_entry(array: Array) -> int:
    if pa.types.is_dictionary(array.type):
        return kernels.longest(array.dictionary)
    if pa.types.is_struct(array.type):
        return sum(map(_longest_entry, array.flatten()))
    return _longest_entry(array.values) if pa.types.is_nested(array.type) else 0
