"""Writes and reads a lake's Parquet files, a row group at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.lake.format import Bounds, FileSystem, NewFile
from filedge_dagster.destinations.schema.arrays import exact_size
from filedge_dagster.destinations.schema.columns import rejecting_values

FILE_BYTES = 256 << 20
"""A file is closed once it holds this much, as measured in memory."""
HASHES = pa.dictionary(pa.int32(), pa.string())
_LONGEST_BOUND = 64
_READ_BYTES = 8 << 20


class FileWriter:
    """Writes batches that have the same columns into as many files as they need."""

    def __init__(
        self, file_system: FileSystem, schema: pa.Schema, new_path: Callable[[], str], compression: str
    ) -> None:
        """`schema` has the fields that the batches may have, as the files must carry them."""
        self._file_system = file_system
        self._schema = schema
        self._new_path = new_path
        self._compression = compression
        self._open = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._stream: Any = None
        self._bytes = 0
        self.paths: list[str] = []
        """Every file that was begun."""
        self.files: list[NewFile] = []

    def write(self, batch: pa.Table) -> None:
        if not len(batch):
            return
        batch = self._as_stored(batch)
        if self._writer is None:
            self.paths.append(self._new_path())
            self._stream = self._open.enter_context(self._file_system.create(self.paths[-1]))
            self._writer = pq.ParquetWriter(
                self._stream,
                batch.schema,
                compression=self._compression,
                store_schema=False,
                store_decimal_as_integer=True,
                dictionary_pagesize_limit=128 << 10,  # Values that hardly repeat are soon written plain.
            )
            self._open.callback(self._writer.close)
        self._writer.write_table(batch)
        self._bytes += exact_size(batch)
        if self._bytes >= FILE_BYTES:
            self.finish()

    def finish(self) -> None:
        """Closes the file that is being written."""
        if writer := self._writer:
            writer.close()
            metadata, size = writer.writer.metadata, self._stream.tell()
            self._open.close()
            self.files.append(
                NewFile(self.paths[-1], size, metadata.num_rows, _bounds(metadata, writer.schema))
            )
            self._writer, self._bytes = None, 0

    def abort(self) -> None:
        self._open.close()

    def _as_stored(self, batch: pa.Table) -> pa.Table:
        present = set(batch.column_names)
        fields = [
            f.with_type(HASHES) if f.name == HASH_COLUMN else f for f in self._schema if f.name in present
        ]
        arrays = []
        for field in fields:
            with rejecting_values(field.name):
                values = batch[field.name].cast(field.type)
            arrays.append(values.unify_dictionaries() if field.type == HASHES else values)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def read_file(
    file_system: FileSystem, path: str, select: Callable[[pa.Schema], Mapping[str, str]]
) -> Iterator[pa.Table]:
    """Yields a file's rows. `select` maps the file's names for the wanted columns to the table's."""
    with file_system.open(path) as stream:
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        names, metadata = select(file.schema_arrow), file.metadata
        hashes = [name for name in names if names[name] == HASH_COLUMN]
        if not names:
            yield pa.table({"": pa.nulls(metadata.num_rows)})
            return
        file = pq.ParquetFile(
            stream, metadata=metadata, read_dictionary=hashes, coerce_int96_timestamp_unit="us"
        )
        for group in range(metadata.num_row_groups):
            described = metadata.row_group(group)
            rows = described.num_rows * _READ_BYTES // max(described.total_byte_size, 1)
            # A name with a dot also selects the members of a struct, so the columns are selected twice.
            for batch in file.iter_batches(
                min(max(rows, 1), 262_144), [group], list(names), use_threads=False
            ):
                yield pa.Table.from_batches([batch]).select(list(names)).rename_columns(list(names.values()))


def by_name(names: Sequence[str]) -> Callable[[pa.Schema], Mapping[str, str]]:
    """Returns a `select` for files that spell their columns as the table does."""
    return lambda schema: {name: name for name in names if name in schema.names}


def _bounds(metadata: pq.FileMetaData, schema: pa.Schema) -> dict[str, Bounds]:
    """Returns the bounds of the columns that are not nested. Some types get only their count of nulls."""
    found, leaf = {}, 0
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    for field in schema:
        chunks = [group.column(leaf).statistics for group in groups]
        leaf += _leaves(field.type)
        if pa.types.is_nested(field.type) or not all(chunk and chunk.has_null_count for chunk in chunks):
            continue
        found[field.name] = Bounds(sum(chunk.null_count for chunk in chunks))
        filled = [chunk for chunk in chunks if chunk.num_values]
        if not filled or not all(chunk.has_min_max for chunk in filled):
            continue
        low, high = min(chunk.min_raw for chunk in filled), max(chunk.max_raw for chunk in filled)
        if field.type in (pa.string(), HASHES) and max(len(low), len(high)) <= _LONGEST_BOUND:
            found[field.name] = found[field.name]._replace(low=low.decode(), high=high.decode())
        elif (
            pa.types.is_integer(field.type)
            or pa.types.is_date(field.type)
            or pa.types.is_timestamp(field.type)
        ):
            found[field.name] = found[field.name]._replace(low=low, high=high)
    return found


def _leaves(kind: pa.DataType) -> int:
    return sum(_leaves(kind.field(place).type) for place in range(kind.num_fields)) or 1
