"""Reads Parquet in batches of bounded size."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from filedge_dagster.core.compression import grows_too_much
from filedge_dagster.core.parquet_footer import column_chunks
from filedge_dagster.readers.arrays import TEXT_TYPES, bounds, longest
from filedge_dagster.readers.formats.parquet_bands import bands, column_bands, joined_bands
from filedge_dagster.readers.formats.payload import PeekableStream, binary_payload, check_growth
from filedge_dagster.readers.formats.typed_tables import DAMAGE, ROW_BYTES, cell_blocks, check_shape
from filedge_dagster.readers.names import listed
from filedge_dagster.readers.scan import CellBlock, FileScan

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 17
_DIRECT_COLUMNS, _DIRECT_BYTES = 100, 96 << 20
"""A row group with more columns and more bytes than these is read in bands."""


def read(stream: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    return cell_blocks(tables(stream, scan), scan)


def tables(content: PeekableStream, scan: FileScan) -> Iterator[pa.Table]:
    """Yields an empty table with the file's schema, and then its rows. Yields nothing for a blank file."""
    with binary_payload(content, scan) as stream:
        if stream is None:
            return
        with stream.decoding(scan, "Parquet", *DAMAGE), _refusing_encryption(stream, scan):
            file = _open(stream)
            check_shape(file.schema_arrow, scan)
            batching = _BatchReader(stream, file, scan)
            file = _with_exact_times(stream, file, batching, scan)
            empty = set() if scan.settings.columns else _columns_without_values(file, batching)
            schema = pa.schema(
                pa.field(field.name, pa.null()) if field.name in empty else field.with_nullable(True)
                for field in file.schema_arrow
            )
            yield pa.Table.from_batches([], schema)
            rows = 0
            for batch in batching.read(file):
                rows += batch.num_rows
                columns = zip(schema.names, batch.columns, strict=True)
                arrays = [pa.nulls(len(batch)) if name in empty else column for name, column in columns]
                yield pa.Table.from_arrays(arrays, schema=schema)
            if rows != file.metadata.num_rows:
                raise ValueError(f"its footer's row count is {file.metadata.num_rows}, and it has {rows}")


@contextmanager
def _refusing_encryption(stream: PeekableStream, scan: FileScan) -> Iterator[None]:
    refusal = scan.refuse("wrong_format", "the Parquet file is encrypted. Ask for it without encryption")
    if stream.peek(4) == b"PARE":
        raise refusal
    try:
        yield
    except OSError as error:
        # Where only the columns are encrypted, Arrow has no other way to say so.
        if "crypt" in str(error).lower():
            raise refusal from None
        raise


def _open(stream: PeekableStream, **options: Any) -> ParquetFile:
    options |= {"buffer_size": 1 << 18, "pre_buffer": False, "page_checksum_verification": True}
    return ParquetFile(pa.PythonFile(stream, mode="r"), **options)


class _BatchReader:
    """Reads a file in batches of bounded size, and refuses one that grows too much before any row loads."""

    def __init__(self, stream: PeekableStream, file: ParquetFile, scan: FileScan) -> None:
        self._scan, self._size, footer = scan, stream.size(), file.metadata
        groups = [
            (max(footer.row_group(number).num_rows, 1), column_chunks(footer, number, self._size))
            for number in range(file.num_row_groups)
        ]
        chunks = [chunk for _, group in groups for chunk in group]
        pages = sum(chunk.total_uncompressed_size for chunk in chunks)
        values = max(sum(chunk.num_values for chunk in chunks), ROW_BYTES * sum(rows for rows, _ in groups))
        # No text is longer than the pages that hold it.
        texts = (chunk for chunk in chunks if chunk.physical_type.endswith("BYTE_ARRAY"))
        self._most = pages + values + sum(chunk.total_uncompressed_size * chunk.num_values for chunk in texts)
        check_growth(scan, self._size, max(pages, values), self._most)
        stored = [
            sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in group) // rows
            for rows, group in groups
        ]
        scan.check_limit("line_bytes", "its rows are longer", max(stored, default=0))
        self._is_wide = [
            len(group) > _DIRECT_COLUMNS and sum(c.total_uncompressed_size for c in group) > _DIRECT_BYTES
            for _, group in groups
        ]
        self._batch_rows, expected = [], pages
        for number, (rows, group) in enumerate(groups):
            repeated = _repeated_bytes(stream, footer, number, group, rows)
            check_growth(scan, self._size, repeated, self._most)
            self._batch_rows.append(max(1, min(_BATCH_ROWS, _BATCH_BYTES // (stored[number] + repeated + 1))))
            expected += repeated * rows
        if grows_too_much(self._size, expected, scan.settings.limits):
            deque(self.read(file), maxlen=0)

    def read(self, file: ParquetFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        decoded = 0
        for number in range(len(self._batch_rows)):
            for batch in self._row_group(file, number, columns):
                batch.validate(full=True)
                decoded += sum(map(_text_bytes, _leaves(batch.columns)))
                check_growth(self._scan, self._size, decoded, self._most)
                yield batch

    def _row_group(
        self, file: ParquetFile, number: int, columns: list[str] | None
    ) -> Iterator[pa.RecordBatch]:
        read = partial(file.iter_batches, self._batch_rows[number], [number], use_threads=False)
        parts = column_bands(file.schema_arrow) if self._is_wide[number] and columns is None else [columns]
        if len(parts) == 1:
            yield from read(columns)
        else:
            yield from joined_bands([read(part) for part in parts], encrypted=bool(self._scan.settings.pgp))


def _repeated_bytes(stream: PeekableStream, footer: Any, number: int, chunks: list[Any], rows: int) -> int:
    """The most bytes that one row of this row group can take once its dictionary values are decoded."""
    texts = (chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page)
    coded = [each for each in texts if each.total_uncompressed_size * min(rows, _BATCH_ROWS) > _BATCH_BYTES]
    if not coded:
        return 0
    paths, length = [chunk.path_in_schema for chunk in coded], 0
    probe = _open(stream, metadata=footer, read_dictionary=paths)
    for band in bands(paths):
        batch = next(probe.iter_batches(1, row_groups=[number], columns=band, use_threads=False), None)
        leaves = _leaves(() if batch is None else batch.columns)
        length += sum(longest(leaf.dictionary) for leaf in leaves if pa.types.is_dictionary(leaf.type))
    return length * max(1, int(max(chunk.num_values for chunk in coded)) // rows)


def _text_bytes(leaf: pa.Array) -> int:
    """The total length of the text in an array. Nulls and numbers count as nothing, being cheap to store."""
    is_coded = pa.types.is_dictionary(leaf.type)
    values = leaf.dictionary if is_coded else leaf
    if values.type not in TEXT_TYPES and not pa.types.is_fixed_size_binary(values.type):
        return 0
    lengths = pc.binary_length(values)
    return pc.sum(pc.take(lengths, leaf.indices) if is_coded else lengths).as_py() or 0


def _leaves(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """The arrays of plain values within structs, lists and maps."""
    for array in arrays:
        if isinstance(array, pa.ExtensionArray):
            yield from _leaves([array.storage])
        elif pa.types.is_nested(array.type):
            yield from _leaves(array.flatten() if pa.types.is_struct(array.type) else [array.values])
        else:
            yield array


def _with_exact_times(
    stream: PeekableStream, file: ParquetFile, batching: _BatchReader, scan: FileScan
) -> ParquetFile:
    """Returns the file, opened with the unit in which no INT96 time changes.

    Arrow reads INT96 as nanoseconds, which wrap around outside the years 1677 to 2262, or as microseconds,
    which drop digits. Reading both shows which of the two is exact.
    """
    paths = [column.path for column in file.schema if column.physical_type == "INT96"]
    if scan.settings.columns:
        names = file.schema_arrow.names
        declared = [f"{names[places[0]]}." for places in scan.matcher.match(names).values()]
        paths = [path for path in paths if f"{path}.".startswith(tuple(declared))]
    if not paths:
        return file
    coarse = _open(stream, metadata=file.metadata, coerce_int96_timestamp_unit="us")
    wraps = has_nanoseconds = False
    for pair in zip(batching.read(file, paths), batching.read(coarse, paths), strict=True):
        for leaves in zip(*(_leaves(batch.columns) for batch in pair), strict=True):
            if pa.types.is_timestamp(leaves[0].type):
                nanos, micros = (leaf.view(pa.int64()) for leaf in leaves)
                wraps |= any(abs(bound or 0) >= 2**63 // 1000 for bound in bounds(micros))
                differ = pc.not_equal(nanos, pc.multiply(micros, 1000))
                has_nanoseconds |= bool(differ.true_count)
    if wraps and has_nanoseconds:
        cause = f"its INT96 times ({listed(paths)}) have both nanoseconds and years outside 1677 to 2262"
        raise scan.refuse("unsupported_column", f"{cause}, which no type holds. Export them in microseconds")
    return file if has_nanoseconds else coarse


def _columns_without_values(file: ParquetFile, batching: _BatchReader) -> set[str]:
    """The columns that are null in every row, so that their type is only their writer's guess.

    The footer's statistics would say so too, but pyarrow aborts the process if they are damaged.
    """
    return {
        name for band in column_bands(file.schema_arrow) for name in _without_values(file, batching, band)
    }


def _without_values(file: ParquetFile, batching: _BatchReader, band: list[str] | None) -> set[str]:
    first = next(file.iter_batches(1, columns=band, use_threads=False), None)
    if first is None:
        return set()
    empty = {name for at, name in enumerate(first.schema.names) if first.column(at).null_count}
    for batch in batching.read(file, sorted(empty)) if empty else ():
        columns = zip(batch.schema.names, batch.columns, strict=True)
        empty &= {name for name, column in columns if column.null_count == len(column)}
        if not empty:
            break
    return empty
