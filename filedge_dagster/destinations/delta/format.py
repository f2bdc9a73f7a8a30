"""A Delta table, whose head is the version of an application transaction in its log."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import (
    CommitProperties,
    DeltaTable,
    PostCommitHookProperties,
    Schema,
    TableFeatures,
    Transaction,
)
from deltalake.exceptions import CommitFailedError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.redact import redact_url
from filedge_dagster.destinations.contract import HASH_COLUMN, MarkerConflict
from filedge_dagster.destinations.delta import types
from filedge_dagster.destinations.delta.object_store import ObjectStore
from filedge_dagster.destinations.delta.statistics import statistics
from filedge_dagster.destinations.errors import secrets_in
from filedge_dagster.destinations.lake import disk
from filedge_dagster.destinations.lake.format import Bounds, DataFile, NewFile, TableFormat
from filedge_dagster.destinations.lake.parquet import by_name, read_file

APP_ID = "filedge-dagster"
OWN_FOLDER = "_filedge"
"""`VACUUM` passes over folders that start with `_`."""
_NEW_TABLE = {"delta.dataSkippingNumIndexedCols": "-1"}
"""The hash is among the last columns, and by default only the first 32 have statistics."""
_LOCAL_TIMES = "timestampNtz"


class DeltaFormat(TableFormat):
    compression = "snappy"
    storage = staticmethod(types.storage)
    spell = staticmethod(types.spell)

    def __init__(self, location: str, options: dict[str, str]) -> None:
        self.qualified_name = redact_url(location)
        self.secrets = secrets_in(options)
        self._location, self._options = location, options
        self._folder = None if "://" in location else Path(location)
        self.file_system = disk.Disk(self._folder) if self._folder else ObjectStore(location, options)
        self.schema = None
        self._table: DeltaTable | None = None
        self._next_schema = pa.schema([])
        self._files: list[DataFile] | None = None

    def refresh(self) -> int:
        return self._move_to(self._latest())

    def data_files(self) -> list[DataFile]:
        if self._files is None:
            actions = pa.table(self._table.get_add_actions()) if self._table else pa.table({"path": []})
            self._files = [
                DataFile(unquote(path), rows, Bounds(*hashes), (path, size))
                for path, size, rows, *hashes in zip(
                    *(_values(actions, name) for name in ("path", "size_bytes", "num_records")),
                    *(_values(actions, name, HASH_COLUMN) for name in ("null_count", "min", "max")),
                    strict=True,
                )
            ]
        return self._files

    def read(self, file: DataFile, names: Sequence[str]) -> Iterator[pa.Table]:
        return read_file(self.file_system, file.path, by_name(names))

    def alter(self, schema: pa.Schema) -> pa.Schema:
        self._next_schema = schema
        return schema

    def data_path(self, name: str) -> str:
        return name

    def own_path(self, name: str) -> str:
        return f"{OWN_FOLDER}/{name}"

    def abandon(self) -> None:
        self._next_schema = pa.schema([])

    def commit(
        self, base: int, head: int, added: Sequence[NewFile], removed: Sequence[DataFile] | None
    ) -> None:
        schema, now = self._next_schema, time.time_ns() // 1_000_000
        adds = [AddAction(file.path, file.size, {}, now, True, statistics(file, schema)) for file in added]
        # The library would otherwise try again on top of a rival's commit.
        properties = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(APP_ID, head)])
        table = self._latest()
        self._check_unchanged(table, base, same_files=removed is not None)
        try:
            if table is None:
                create_table_with_add_actions(
                    self._location,
                    Schema.from_arrow(schema),
                    adds,
                    configuration=_NEW_TABLE,
                    storage_options=self._options,
                    commit_properties=properties,
                )
            else:
                mode = self._alter_first(table, base)
                gone = [] if mode == "overwrite" else [file.entry for file in removed or []]
                table.create_write_transaction(
                    [*adds, *(RemoveAction(unquote(path), True, now, size, {}) for path, size in gone)],
                    mode,
                    schema,
                    commit_properties=properties,
                    post_commithook_properties=PostCommitHookProperties(),
                )
        except CommitFailedError as error:
            if self._has_grown(table):
                raise self._conflict() from error
            raise
        version = table.version() + 1 if table else 0
        self._sync_log(version)
        if self._move_to(DeltaTable(self._location, version, self._options)) != head:
            raise self._conflict()

    def _alter_first(self, table: DeltaTable, base: int) -> str:
        """Makes the changes that a write would ignore or get wrong, and returns the mode of the write."""
        schema, present = self._next_schema, list(self.schema or [])
        once, version = CommitProperties(max_commit_retries=0), table.version()
        mode = "append" if list(schema)[: len(present)] == present else "overwrite"
        if mode == "append" and len(schema) > len(present):
            new = Schema.from_arrow(pa.schema(list(schema)[len(present) :]))
            table.alter.add_columns(new.fields, commit_properties=once)
        elif (
            mode == "overwrite"
            and "timestamp_ntz" in Schema.from_arrow(schema).to_json()
            and _LOCAL_TIMES not in (table.protocol().reader_features or [])
        ):
            # An overwrite brings the type without the feature, and no reader then opens the table.
            table.alter.add_feature(TableFeatures.TimestampWithoutTimezone, True, commit_properties=once)
        else:
            return mode
        self._sync_log(version + 1)
        if table.version() != version + 1 or _head(table) != base:
            raise self._conflict()
        return mode

    def _check_unchanged(self, latest: DeltaTable | None, base: int, *, same_files: bool) -> None:
        """Lets an append follow other programs' commits, if they leave the head and the columns alone."""
        ours = self._table
        if ours is None or latest is None:
            is_same = ours is latest
        else:
            is_same = (
                (latest.metadata().id, _head(latest)) == (ours.metadata().id, base)
                and latest.schema() == ours.schema()
                and (latest.version() == ours.version() or not same_files)
            )
        if not is_same:
            raise self._conflict()

    def _has_grown(self, table: DeltaTable | None) -> bool:
        latest = self._latest()
        return latest is not None and (table is None or latest.version() > table.version())

    def _conflict(self) -> MarkerConflict:
        return MarkerConflict(f"{self.qualified_name}: another writer has committed meanwhile")

    def _sync_log(self, version: int) -> None:
        if self._folder:
            disk.sync(self._folder / "_delta_log" / f"{version:020d}.json")
            disk.sync(self._folder / "_delta_log")

    def _latest(self) -> DeltaTable | None:
        if self._folder:
            try:  # The library takes a folder that it may not read for a missing table.
                (self._folder / "_delta_log").stat()
            except FileNotFoundError:
                return None
        try:
            table = DeltaTable(self._location, storage_options=self._options)
        except TableNotFoundError:
            return None
        if feature := next(_unsupported(table), None):
            detail = f"the table has {feature}, which is not supported. Load into a table without that"
            raise Unavailable("schema_mismatch", f"table {self.qualified_name}: {detail}")
        return table

    def _move_to(self, table: DeltaTable | None) -> int:
        self._table, self._files = table, None
        self.schema = pa.schema(table.schema().to_arrow()) if table else None
        return _head(table) if table else 0


def _head(table: DeltaTable) -> int:
    return table.transaction_version(APP_ID) or 0


def _unsupported(table: DeltaTable) -> Iterator[str]:
    """Yields the table's features that our own reading and writing would break, or that lose the head."""
    metadata = table.metadata()
    settings, notes = (
        metadata.configuration,
        [key for field in table.schema().fields for key in field.metadata],
    )
    found = {
        "partitions": metadata.partition_columns,
        "`delta.setTransactionRetentionDuration`": "delta.setTransactionRetentionDuration" in settings,
        "column mapping": settings.get("delta.columnMapping.mode", "none") != "none",
        "deletion vectors": "deletionVectors" in (table.protocol().reader_features or []),
        "constraints": "delta.invariants" in notes
        or any(k.startswith("delta.constraints.") for k in settings),
        "generated columns": any(
            k.startswith(("delta.generationExpression", "delta.identity")) for k in notes
        ),
    }
    return (name for name, is_there in found.items() if is_there)


def _values(actions: pa.Table, name: str, member: str | None = None) -> list[Any]:
    """Returns a column of the add actions, or one member of it, with None for what the log lacks."""
    if name in actions.column_names:
        column = actions[name]
        if member is None:
            return list(column.to_pylist())
        if pa.types.is_struct(column.type) and (place := column.type.get_field_index(member)) >= 0:
            return list(column.flatten()[place].to_pylist())
    return [None] * len(actions)
