"""Implements `PackageStore` on a table format. Rows are removed by writing their files anew without them."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN
from filedge_dagster.destinations.errors import as_unavailable
from filedge_dagster.destinations.lake.bookkeeping import Bookkeeping, MarkerSegments, new_name, state_name
from filedge_dagster.destinations.lake.format import Bounds, DataFile, NewFile, TableFormat
from filedge_dagster.destinations.lake.parquet import HASHES, FileWriter, by_name, read_file
from filedge_dagster.destinations.lake.selection import Selection, filtered, only_hash
from filedge_dagster.destinations.packages.matching import conformed
from filedge_dagster.destinations.packages.state import TableState
from filedge_dagster.destinations.packages.store import Clear, LoadPackage, PackageStore, Part, PartChange
from filedge_dagster.destinations.schema.arrays import INSTANT, regroup
from filedge_dagster.destinations.schema.columns import ColumnStorage, ExistingColumn

log = logging.getLogger(__name__)

_PLACEHOLDER = pa.schema({HASH_COLUMN: pa.string(), TIME_COLUMN: INSTANT})
"""The schema of a table that holds only a head, because markers came before any rows."""


class LakeStore(PackageStore):
    def __init__(self, table: TableFormat) -> None:
        self.qualified_name = table.qualified_name
        self._table = table
        self._own = Bookkeeping()
        self._segments = MarkerSegments(table)
        self._written: list[str] = []
        """The paths that the present load has written."""

    def storage(self, field: pa.Field) -> ColumnStorage:
        return self._table.storage(field)

    def column_key(self, name: str) -> str:
        return name.lower()  # Delta, and most readers of Iceberg, ignore the case of every letter.

    def refresh(self) -> TableState:
        with self._errors():
            head = self._table.refresh()
            try:
                self._own = Bookkeeping.read(self._table, head) if head else Bookkeeping()
            except FileNotFoundError:
                log.warning(
                    "%s has lost its markers. Recovering from the audit and the rows", self.qualified_name
                )
                self._own = Bookkeeping(TableState((head,)))
        return self._own.state

    def describe(self, part: Part) -> list[ExistingColumn] | None:
        schema = self._schema(part)
        if schema is None or (schema.names == _PLACEHOLDER.names and not self._own.state.records):
            return None
        return [ExistingColumn(f.name, self._table.spell(f.type), False, f.nullable, f.type) for f in schema]

    def read_markers(self, ids: Collection[str] | None, after: int | None) -> Iterable[Marker]:
        with self._errors():
            return self._segments.read(self._own.segments, ids, after)

    def row_count(self) -> int:
        with self._errors():
            count = self._table.row_count()
        names = self._table.schema.names[:1] if self._table.schema else []
        return sum(map(len, self.read(Part.ROWS, names))) if count is None else count

    def has_values(self, column: str, *, only_loaded: bool = False) -> bool:
        for batch in self.read(Part.ROWS, [*{column, HASH_COLUMN}] if only_loaded else [column]):
            values = batch[column].filter(batch[HASH_COLUMN].is_valid()) if only_loaded else batch[column]
            if values.null_count < len(values):
                return True
        return False

    def read(self, part: Part, columns: Sequence[str], match: pa.Table | None = None) -> Iterator[pa.Table]:
        selection = None if match is None else Selection(partial(self._read, part), [match])
        with self._errors():
            schema = pa.schema(map((self._schema(part) or _PLACEHOLDER).field, columns))
            for file in self._files(part):
                mask = selection.mask(file) if selection else True
                if mask is not False:
                    batches = self._read(part, file, columns)
                    for batch in batches if mask is True else filtered(batches, mask):
                        if len(batch):
                            yield conformed(batch, schema)

    def count_by(self, columns: Sequence[str], match: pa.Table | None = None) -> Iterator[pa.Table]:
        selection = None if match is None else Selection(partial(self._read, Part.ROWS), [match])
        with self._errors():
            for file in self._files(Part.ROWS):
                if selection and not selection.may_be_in(file):
                    continue
                if list(columns) == [HASH_COLUMN] and (content_hash := only_hash(file)):
                    yield pa.table([[content_hash], [file.rows]], [HASH_COLUMN, "count"])
                    continue
                for batch in self._read(Part.ROWS, file, columns):
                    numbered = batch.rename_columns([str(place) for place in range(len(columns))])
                    counts = numbered.group_by(numbered.column_names, use_threads=False).aggregate(
                        [([], "count_all")]
                    )
                    yield counts.select([*numbered.column_names, "count_all"])

    def stage(
        self, part: Part, columns: Sequence[ExistingColumn], batches: Iterator[pa.Table]
    ) -> list[NewFile]:
        table = self._table
        with self._errors():
            schema = self._schema_for(part, columns)
            if part is Part.ROWS:
                schema, new_path = table.alter(schema), lambda: table.data_path(new_name("part"))
            else:
                new_path = lambda: table.own_path(new_name("keys"))  # noqa: E731
        writer = FileWriter(table.file_system, schema, new_path, table.compression)
        try:
            for batch in batches:
                with self._errors():
                    writer.write(batch)
            with self._errors():
                writer.finish()
        finally:
            self._written += writer.paths
            with suppress(Unavailable), self._errors():
                writer.abort()
        return writer.files

    def commit(self, package: LoadPackage) -> None:
        table, own, rows, keys = self._table, self._own, package.rows, package.keys
        with self._errors():
            table.alter(
                self._schema_for(Part.ROWS, rows.columns) if rows.columns else table.schema or _PLACEHOLDER
            )
            added, removed = self._rewrite(Part.ROWS, rows)
            new_keys, old_keys = self._rewrite(Part.KEYS, keys)
            gone = {file.entry for file in old_keys or []}
            key_files = [name for name in own.key_files if name not in gone]
            key_files += [file.path.rpartition("/")[2] for file in new_keys]
            key_schema = self._schema_for(Part.KEYS, keys.columns or []) if key_files else None
            segments = own.segments
            if package.markers:
                self._written.append(table.own_path(name := new_name("markers")))
                segments = self._segments.add(segments, package.markers, name)
            changed = replace(
                own, state=package.state, segments=segments, key_files=key_files, key_schema=key_schema
            )
            changed, expired = changed.succeeding(own)
            self._written.append(table.own_path(state_name(package.state.head)))
            changed.write(table)
            table.commit(package.base.head, package.state.head, added, removed)
        self._own = changed
        self._delete(map(table.own_path, expired))

    def release(self, staged: Sequence[object], *, landed: bool | None) -> None:
        written, self._written = self._written, []
        self._table.abandon()
        if landed is False:
            self._delete(written)

    def _rewrite(self, part: Part, change: PartChange) -> tuple[list[NewFile], list[DataFile] | None]:
        """Rewrites the files that lose rows or change a type. Returns those to add and to remove."""
        added = [file for files in change.staged for file in files]
        before, schema = self._schema(part), self._schema_for(part, change.columns or [])
        is_retyped = bool(before and change.columns and list(schema)[: len(before)] != list(before))
        if not (change.removes_rows or is_retyped):
            return added, None
        if change.clear is Clear.ALL:
            return added, self._files(part)
        selection = Selection(partial(self._read, part), change.removals, loaded=change.clear is Clear.LOADED)
        removed: list[DataFile] = []

        def remaining() -> Iterator[pa.Table]:
            for file in self._files(part):
                mask = selection.mask(file)
                if mask is not False or is_retyped:
                    removed.append(file)
                    if mask is not True:
                        batches = self._read(part, file, before.names if before else [])
                        for batch in batches if mask is False else filtered(batches, pc.invert(mask)):
                            yield conformed(batch, _with_coded_hashes(schema))

        added += self.stage(part, change.columns or [], regroup(remaining(), 262_144, 16 << 20))
        return added, removed

    def _schema(self, part: Part) -> pa.Schema | None:
        return self._table.schema if part is Part.ROWS else self._own.key_schema

    def _schema_for(self, part: Part, columns: Sequence[ExistingColumn]) -> pa.Schema:
        """Returns the schema of these columns, in which a field keeps what the table says about it."""
        notes = {field.name: field.metadata for field in self._schema(part) or []}
        return pa.schema(pa.field(c.name, c.arrow, c.nullable, notes.get(c.name)) for c in columns)

    def _files(self, part: Part) -> list[DataFile]:
        if part is Part.ROWS:
            return self._table.data_files()
        return [
            DataFile(self._table.own_path(name), None, Bounds(None), name) for name in self._own.key_files
        ]

    def _read(self, part: Part, file: DataFile, names: Sequence[str]) -> Iterator[pa.Table]:
        """Yields all of a file's rows, in the types that the table has now."""
        table = self._table
        schema = _with_coded_hashes(pa.schema(map((self._schema(part) or _PLACEHOLDER).field, names)))
        is_ours = part is Part.KEYS
        for batch in (
            read_file(table.file_system, file.path, by_name(names)) if is_ours else table.read(file, names)
        ):
            yield conformed(batch, schema)

    def _delete(self, paths: Iterable[str]) -> None:
        with suppress(Unavailable), self._errors():  # What is left takes up space, and does no other harm.
            for path in paths:
                with suppress(FileNotFoundError):
                    self._table.file_system.delete(path)

    def _errors(self) -> AbstractContextManager[None]:
        return as_unavailable(self.qualified_name, self._table.secrets)


def _with_coded_hashes(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(HASHES) if field.name == HASH_COLUMN else field for field in schema)
