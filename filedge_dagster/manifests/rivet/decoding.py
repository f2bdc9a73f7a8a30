"""Decodes a part's bytes into Arrow tables of bounded size."""

import csv
import io
import itertools
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import webencodings

from filedge_dagster.core.compression import grows_too_much, growth_refusal
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import MIB, Limits
from filedge_dagster.core.parquet_footer import column_chunks
from filedge_dagster.manifests.rivet.cells import storage_type
from filedge_dagster.manifests.rivet.parts import OpenPart

BATCH_ROWS = 1 << 16
BATCH_BYTES = 16 * MIB
_WORST_BATCH_BYTES = 128 * MIB
_WIDEST_FIXED_CELL = 48
_QUOTED_ROW = re.compile(r"(?<=columns, got )(\d+):.*", re.DOTALL)


class PartDecoder(ABC):
    """The rows of one part. Faults are `BadInput`: `part_unreadable`, `part_rows_mismatch` or a limit."""

    schema: pa.Schema
    """Every field is nullable and has no metadata."""

    def __init__(self, opened: OpenPart, limits: Limits) -> None:
        self._opened, self._limits = opened, limits
        with self._blaming_the_part():
            fields = self._read_fields()
        for name, times in Counter(name for name, _ in fields).most_common(1):
            if times > 1:
                raise self._fault("part_unreadable", f"the column {name!r} appears {times} times")
        self.schema = pa.schema(fields)

    def tables(self) -> Iterator[pa.Table]:
        rows = 0
        with self._blaming_the_part():
            for columns in self._read_columns():
                table = pa.Table.from_arrays(columns, schema=self.schema)
                rows += table.num_rows
                yield table
        self._check_rows(rows)

    @abstractmethod
    def _read_fields(self) -> list[tuple[str, pa.DataType]]: ...

    @abstractmethod
    def _read_columns(self) -> Iterator[list[Any]]: ...

    def _check_rows(self, rows: int) -> None:
        if rows != (declared := self._opened.part.rows):
            raise self._fault(
                "part_rows_mismatch", f"it has {rows:,} rows, but the manifest declares {declared:,}"
            )

    def _fault(self, code: str, cause: str) -> BadInput:
        return BadInput(code, f"{self._opened.location}: {cause}")

    @contextmanager
    def _blaming_the_part(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeDecodeError, csv.Error) as error:
            # The bytes are in memory or come through a guard with errors of its own, so this is no I/O fault.
            cause = ascii(_QUOTED_ROW.sub(r"\1", str(error)).strip()[:300])[1:-1]
            raise self._fault("part_unreadable", cause) from error


class _ParquetDecoder(PartDecoder):
    def _read_fields(self) -> list[tuple[str, pa.DataType]]:
        self._file = self._open()
        return [(field.name, field.type) for field in self._file.schema_arrow]

    def _read_columns(self) -> Iterator[list[Any]]:
        metadata = self._file.metadata
        self._check_rows(metadata.num_rows)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._check_growth(sum(group.total_byte_size for group in groups))
        decoded = 0
        for index, group in enumerate(groups):
            for batch in self._file.iter_batches(self._batch_rows(index, group), [index], use_threads=False):
                # Fixed-width cells are left out: a wide table of nulls is large only once it is in memory.
                decoded += 8 * len(batch) + sum(map(_variable_bytes, batch.columns))
                self._check_growth(decoded)
                yield batch.columns

    def _open(self, **options: Any) -> Any:
        return pq.ParquetFile(self._opened.source, buffer_size=MIB, pre_buffer=False, **options)

    def _batch_rows(self, index: int, group: Any) -> int:
        leaves = column_chunks(self._file.metadata, index, self._opened.part.size_bytes)
        values, count = sum(leaf.num_values for leaf in leaves), max(group.num_rows, 1)
        list_elements = values - count * len(leaves)
        self._check_growth(8 * list_elements)
        rows = min(BATCH_ROWS, BATCH_BYTES * count // max(8 * values + group.total_byte_size, 1))
        # A dictionary stores a value once, however many rows it fills, so the sizes above say too little.
        repeating = [
            leaf for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.has_dictionary_page
        ]
        if sum(leaf.num_values * leaf.total_uncompressed_size for leaf in repeating) > _WORST_BATCH_BYTES:
            worst = sum(
                leaf.num_values * self._longest_value(index, leaf.path_in_schema) for leaf in repeating
            )
            rows = min(rows, _WORST_BATCH_BYTES * count // max(worst, 1))
        return max(int(rows), 1)

    def _longest_value(self, index: int, leaf: str) -> int:
        """The size of the longest value in a column's dictionary."""
        probe = self._open(
            metadata=self._file.metadata, read_dictionary=[leaf], arrow_extensions_enabled=False
        )
        for batch in probe.iter_batches(1, [index], [leaf], use_threads=False):
            values = batch.column(0)
            while pa.types.is_list(values.type):
                values = values.values
            if pa.types.is_dictionary(values.type):
                return pc.max(pc.binary_length(values.dictionary)).as_py() or 0
            break
        return 0

    def _check_growth(self, unpacked: int) -> None:
        size = self._opened.part.size_bytes
        if grows_too_much(size, unpacked, self._limits):
            enough = max(unpacked, self._most_decoded_bytes()) // size + 1
            raise growth_refusal(self._opened.location, self._limits, enough)

    def _most_decoded_bytes(self) -> int:
        """An upper bound on what `_read_columns` counts, found without decoding the rows."""
        metadata, total = self._file.metadata, 0
        for index in range(metadata.num_row_groups):
            total += metadata.row_group(index).total_byte_size
            for leaf in column_chunks(metadata, index, self._opened.part.size_bytes):
                longest = leaf.total_uncompressed_size if leaf.physical_type == "BYTE_ARRAY" else 0
                if leaf.has_dictionary_page and 0 < longest <= _WORST_BATCH_BYTES:
                    longest = self._longest_value(index, leaf.path_in_schema)
                total += leaf.num_values * (_WIDEST_FIXED_CELL + longest)
        return total


class _CsvDecoder(PartDecoder):
    """Every column is text. An empty field is NULL, and `""` is the empty text."""

    def _read_fields(self) -> list[tuple[str, pa.DataType]]:
        self._chunks = self._whole_records()
        first = next(self._chunks, b"")
        end = first.find(b"\n")
        while end >= 0 and first.count(b'"', 0, end) % 2:
            end = first.find(b"\n", end + 1)
        self._header, self._rest = first[: end + 1], first[end + 1 :]
        header, _ = webencodings.decode(self._header, webencodings.UTF8, "strict")
        names = next(csv.reader(io.StringIO(header, newline="")), None)
        if not names:
            raise self._fault("part_unreadable", "it has no header")
        return [(name, pa.string()) for name in names]

    def _read_columns(self) -> Iterator[list[Any]]:
        from pyarrow import csv as arrow_csv

        parse = arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
        convert = arrow_csv.ConvertOptions(
            column_types=self.schema,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        for chunk in filter(None, itertools.chain([self._rest], self._chunks)):
            # With the header in front, a first value that starts with a byte order mark keeps it.
            content = self._header + chunk
            read = arrow_csv.ReadOptions(use_threads=False, block_size=len(content) + 1)
            table = arrow_csv.read_csv(pa.BufferReader(content), read, parse, convert)
            if table.schema != self.schema:
                raise self._fault("part_unreadable", "its header is not well-formed CSV")
            yield table.columns

    def _whole_records(self) -> Iterator[bytes]:
        """Pieces that end with a record: at a line end with an even number of quotes before it."""
        limit, pending = self._limits.line_bytes, b""
        while block := self._opened.source.read(min(BATCH_BYTES // 4, max(limit + 1 - len(pending), 1))):
            pending += block
            end, quotes = len(pending), pending.count(b'"')
            while (line_end := pending.rfind(b"\n", 0, end)) >= 0:
                quotes -= pending.count(b'"', line_end, end)
                if quotes % 2 == 0:
                    yield pending[: line_end + 1]
                    pending = pending[line_end + 1 :]
                    break
                end = pending.rfind(b'"', 0, line_end)
            if len(pending) > limit:
                cause = f"a record is longer than limits.line_bytes ({limit:,})"
                remedy = f"Set it to {self._opened.part.size_bytes}, the part's size, to read this part"
                raise self._fault("limit_exceeded", f"{cause}. {remedy}")
        if pending.count(b'"') % 2:
            raise self._fault("part_unreadable", "it ends inside a quoted field")
        if pending:
            yield pending + b"\n"


DECODERS: dict[str, type[PartDecoder]] = {"parquet": _ParquetDecoder, "csv": _CsvDecoder}


def _is_variable(data_type: pa.DataType) -> bool:
    return storage_type(data_type) in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def _variable_bytes(column: pa.Array) -> int:
    if pa.types.is_nested(column.type):
        return int(column.nbytes)
    return max(int(column.nbytes) - 8 * len(column), 0) if _is_variable(column.type) else 0
