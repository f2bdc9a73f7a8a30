"""An Iceberg table. Its head is a table property, because properties outlive expired snapshots."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa
from pyiceberg import manifest
from pyiceberg.catalog import Catalog
from pyiceberg.conversions import to_bytes
from pyiceberg.exceptions import (
    CommitFailedException,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table, Transaction
from pyiceberg.table.locations import load_location_provider
from pyiceberg.typedef import Record
from pyiceberg.types import PrimitiveType

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.contract import HASH_COLUMN, MarkerConflict
from filedge_dagster.destinations.iceberg import types
from filedge_dagster.destinations.iceberg.files import IcebergFiles
from filedge_dagster.destinations.lake.format import Bounds, DataFile, NewFile, TableFormat
from filedge_dagster.destinations.lake.parquet import read_file

HEAD = "filedge-dagster.head"
_FIELD_ID = b"PARQUET:field_id"
_NO_RETRIES = {"commit.retry.num-retries": "0"}


class IcebergFormat(TableFormat):
    compression = "zstd"
    storage = staticmethod(types.storage)
    spell = staticmethod(types.spell)

    def __init__(self, catalog: Catalog, identifier: str, secrets: Sequence[str]) -> None:
        self.qualified_name = identifier
        self.secrets = secrets
        self.file_system = IcebergFiles(self._io)
        self.schema = None
        self._catalog = catalog
        self._table: Table | None = None
        self._pending: Transaction | None = None
        self._new_io: FileIO | None = None
        self._files: list[DataFile] | None = None

    def refresh(self) -> int:
        try:
            table = self._catalog.load_table(self.qualified_name)
        except (NoSuchTableError, NoSuchNamespaceError):
            return self._move_to(None)
        if not table.spec().is_unpartitioned() or table.format_version > 2:
            feature = "format 3" if table.format_version > 2 else "partitions"
            detail = f"the table has {feature}, which is not supported. Load into a table without that"
            raise Unavailable("schema_mismatch", f"table {self.qualified_name}: {detail}")
        return self._move_to(table)

    def row_count(self) -> int | None:
        snapshot = self._table.current_snapshot() if self._table else None
        summary = snapshot.summary.additional_properties if snapshot and snapshot.summary else {}
        if summary.get("total-delete-files") == "0" and "total-records" in summary:
            return int(summary["total-records"])
        return super().row_count()

    def data_files(self) -> list[DataFile]:
        if self._files is None:
            tasks = self._table.scan().plan_files() if self._table else []
            hashes = (
                [f.field_id for f in self._table.schema().fields if f.name == HASH_COLUMN]
                if self._table
                else []
            )
            self._files = [_data_file(task, hashes[0] if hashes else -1) for task in tasks]
        return self._files

    def read(self, file: DataFile, names: Sequence[str]) -> Iterator[pa.Table]:
        assert self._table
        table, fields = self._table, [field for field in self._table.schema().fields if field.name in names]
        wanted = {str(field.field_id).encode(): field.name for field in fields}

        def by_id(schema: pa.Schema) -> Mapping[str, str]:
            ids = {field.name: (field.metadata or {}).get(_FIELD_ID) for field in schema}
            if None in ids.values():
                raise _NoFieldIds
            return {name: wanted[id_] for name, id_ in ids.items() if id_ in wanted}

        # The library holds a whole file in memory, so it reads only those that need its help.
        is_plain = file.entry.file.file_format == manifest.FileFormat.PARQUET and not file.entry.delete_files
        if is_plain and all(field.field_type.is_primitive for field in fields):
            with suppress(_NoFieldIds):
                yield from read_file(self.file_system, file.path, by_id)
                return
        scan = ArrowScan(table.metadata, table.io, Schema(*fields), AlwaysTrue())
        for batch in scan.to_record_batches([file.entry]):
            yield pa.Table.from_batches([batch])

    def alter(self, schema: pa.Schema) -> pa.Schema:
        if self._pending is None:
            self._pending = self._table.transaction() if self._table else self._create(schema)
        pending = self._pending
        before = _as_arrow(pending.table_metadata.schema(), with_ids=False)
        kept = {field.name for field in before if _is_like(field, schema)}
        if len(kept) < len(before):
            # A column with another type is a new one, and every file is written anew.
            with pending.update_schema() as update:
                for name in set(before.names) - kept:
                    update.delete_column((name,))
        if new := [field for field in schema if field.name not in kept]:
            with pending.update_schema() as update:
                for field in _with_fresh_ids(pa.schema(new)).fields:
                    update.add_column((field.name,), field.field_type, field.doc)
        if [field.name for field in pending.table_metadata.schema().fields] != schema.names:
            with pending.update_schema() as update:
                for name in reversed(schema.names):
                    update.move_first(name)
        return _as_arrow(pending.table_metadata.schema(), with_ids=True)

    def data_path(self, name: str) -> str:
        assert self._pending
        metadata = self._pending.table_metadata
        return load_location_provider(metadata.location, metadata.properties).new_data_location(name)

    def own_path(self, name: str) -> str:
        """Returns a path beside the table's location, where the removal of orphan files does not reach."""
        source = self._table.metadata if self._table else self._pending and self._pending.table_metadata
        assert source
        parent, _, folder = source.location.rstrip("/").rpartition("/")
        return f"{parent}/_filedge/{folder}/{name}"

    def abandon(self) -> None:
        self._pending = None

    def commit(
        self, base: int, head: int, added: Sequence[NewFile], removed: Sequence[DataFile] | None
    ) -> None:
        assert self._pending
        pending, schema = self._pending, self._pending.table_metadata.schema()
        # There is a snapshot even without files, since a commit of properties alone checks nothing.
        update = pending.update_snapshot()
        with update.overwrite() if removed else update.merge_append() as snapshot:
            for old in removed or []:
                snapshot.delete_data_file(old.entry.file)
            for new in added:
                snapshot.append_data_file(_entry(new, schema, pending.table_metadata.default_spec_id))
        pending.set_properties({HEAD: str(head)})
        if self._table:
            # The library would try again on top of a rival's commit. This reaches no other writer.
            metadata = self._table.metadata
            self._table.metadata = metadata.model_copy(
                update={"properties": metadata.properties | _NO_RETRIES}
            )
        try:
            table = pending.commit_transaction()
        except (CommitFailedException, TableAlreadyExistsError) as error:
            raise MarkerConflict(f"{self.qualified_name}: another writer has committed meanwhile") from error
        self._move_to(Table(table.name(), table.metadata, table.metadata_location, table.io, self._catalog))

    def _create(self, schema: pa.Schema) -> Transaction:
        namespace = Catalog.namespace_from(self.qualified_name)
        try:
            self._catalog.create_namespace_if_not_exists(namespace)
        except Exception:
            if not self._catalog.namespace_exists(namespace):  # Else a rival has just created it.
                raise
        try:
            pending = self._catalog.create_table_transaction(
                self.qualified_name, schema, properties={"commit.manifest-merge.enabled": "true"}
            )
        except TableAlreadyExistsError as error:
            raise MarkerConflict(f"{self.qualified_name}: another writer has created it meanwhile") from error
        self._new_io = pending._table.io
        return pending

    def _io(self) -> FileIO:
        io = self._table.io if self._table else self._new_io
        assert io
        return io

    def _move_to(self, table: Table | None) -> int:
        self._table, self._files = table, None
        self.schema = _as_arrow(table.schema(), with_ids=False) if table else None
        return int(table.properties.get(HEAD, 0)) if table else 0


class _NoFieldIds(Exception):
    """A file names its columns without their ids, so the table's name mapping is needed."""


def _as_arrow(schema: Schema, *, with_ids: bool) -> pa.Schema:
    return pa.schema(map(types.with_small_offsets, schema_to_pyarrow(schema, include_field_ids=with_ids)))


def _is_like(field: pa.Field, schema: pa.Schema) -> bool:
    """Whether `schema` has this field, with the same type and nullability."""
    if field.name not in schema.names:
        return False
    other = schema.field(field.name)
    return (types.spell(field.type), field.nullable) == (types.spell(other.type), other.nullable)


def _with_fresh_ids(schema: pa.Schema) -> Schema:
    return Catalog._convert_schema_if_needed(schema)


def _data_file(task: FileScanTask, hash_id: int) -> DataFile:
    file = task.file
    low, high = ((bounds or {}).get(hash_id) for bounds in (file.lower_bounds, file.upper_bounds))
    hashes = Bounds(
        (file.null_value_counts or {}).get(hash_id), *(b.decode() if b else None for b in (low, high))
    )
    return DataFile(file.file_path, None if task.delete_files else file.record_count, hashes, task)


def _entry(file: NewFile, schema: Schema, spec_id: int) -> manifest.DataFile:
    columns = [(field, file.bounds[field.name]) for field in schema.fields if field.name in file.bounds]
    lows, highs = {}, {}
    for field, (_, low, high) in columns:
        if low is not None and high is not None and isinstance(kind := field.field_type, PrimitiveType):
            lows[field.field_id], highs[field.field_id] = to_bytes(kind, low), to_bytes(kind, high)
    entry = manifest.DataFile.from_args(
        content=manifest.DataFileContent.DATA,
        file_path=file.path,
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=file.rows,
        file_size_in_bytes=file.size,
        value_counts={field.field_id: file.rows for field, _ in columns},
        null_value_counts={field.field_id: bounds.nulls for field, bounds in columns},
        lower_bounds=lows,
        upper_bounds=highs,
    )
    entry.spec_id = spec_id
    return entry
