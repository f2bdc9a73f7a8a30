"""Applies changes by key for a `PackageStore`, with the SQL that the databases run.

The stored rows and remembered changes of the keys at hand are copied to a scratch DuckDB, and the changes
apply there. The package then removes those keys and adds what the scratch tables hold.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.destinations.contract import DELETE_COLUMN, HASH_COLUMN, ChangeKeys
from filedge_dagster.destinations.duckdb.scratch import ScratchDatabase
from filedge_dagster.destinations.errors import as_unavailable
from filedge_dagster.destinations.names import PREFIX, quote
from filedge_dagster.destinations.packages.matching import conformed, matches_any
from filedge_dagster.destinations.packages.pending import PendingPart
from filedge_dagster.destinations.packages.store import Clear, PackageStore
from filedge_dagster.destinations.schema.arrays import plain_type
from filedge_dagster.destinations.schema.columns import ExistingColumn, MappedColumn, definitions, names
from filedge_dagster.destinations.schema.diff import TableLayout
from filedge_dagster.destinations.sql.cdc import side_table
from filedge_dagster.destinations.sql.cdc.apply import ChangeApplier

_TOUCHED = f"{PREFIX}touched"


class ChangeMerger:
    """Merges all the changes of one load."""

    def __init__(self, store: PackageStore, rows: PendingPart, keys: PendingPart, by: ChangeKeys) -> None:
        self._store, self._rows, self._keys, self._by = store, rows, keys, by
        self._resources = ExitStack()
        with as_unavailable("the folder for temporary files", ()):
            folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="filedge-"))
        self._db = self._resources.enter_context(closing(ScratchDatabase(Path(folder), store.qualified_name)))
        self._side = side_table.table_name(self._db.table_key)
        self._key_columns: list[ExistingColumn] = []
        self._sequence_type = pa.string()
        self._has_copied_all = False
        self._early_removals = len(rows.change.removals), len(keys.change.removals)

    def apply(
        self, layout: TableLayout, schema: pa.Schema, batches: Iterable[pa.Table], moment: pa.ChunkedArray
    ) -> None:
        db, columns = self._db, {column.name: column for column in self._columns()}
        if db.describe(db.table) is None:
            self._create_tables()
        else:
            self._alter_table(layout, columns)

        def in_scratch(column: MappedColumn) -> MappedColumn:
            storage = db.storage(pa.field("", columns[column.name].arrow))
            if column.field in schema.names and plain_type(schema.field(column.field).type) != pa.string():
                # Text that stands in for another type is not parsed as a log position.
                storage = storage._replace(convert=storage.convert or (lambda values: values))
            return column._replace(storage=storage._replace(sorts=storage.sorts and column.storage.sorts))

        def stored(batch: pa.Table) -> pa.Table:
            for column in layout.fields:
                field = pa.field(column.field, columns[column.name].arrow)
                values = conformed(
                    pa.table({field.name: column.values(batch[field.name])}), pa.schema([field])
                )
                batch = batch.set_column(batch.schema.get_field_index(field.name), field, values.column(0))
            return batch

        scratch_layout = layout._replace(
            fields=list(map(in_scratch, layout.fields)),
            hash=in_scratch(layout.hash),
            time=in_scratch(layout.time),
        )
        applier = ChangeApplier(db, scratch_layout, self._by, self._copy_stored)
        self._key_columns = [columns[key.name] for key in applier.by.keys]
        if applier.by.stores_sequence:
            self._sequence_type = columns[applier.by.sequence.name].arrow
        if nested := [key.name for key in self._key_columns if pa.types.is_nested(key.arrow)]:
            raise self._store.mismatch(f"column {nested[0]!r} cannot be a key: its values are nested")
        with db.writing_rows():
            applier.apply(map(stored, batches), moment)

    def finish(self, stage_rows: Callable[[Iterator[pa.Table]], None]) -> None:
        """Adds the outcome to the load's package."""
        db, rows, keys = self._db, self._rows, self._keys
        listed = ", ".join(quote(key.name) for key in self._key_columns)
        ours = f"({listed}) IN (SELECT {listed} FROM {_TOUCHED})"
        stage_rows(self._results(db.table, self._columns(), ours, rows, self._early_removals[0]))
        if self._has_copied_all:
            keys.change.clear = Clear.ALL
        kept = keys.stored_columns if keys.is_stored else []
        remembered = [self._remembered(column.name) for column in db.describe(self._side) or []]
        keys.change.columns = [*kept, *(c for c in remembered if all(c.name != k.name for k in kept))]
        keys.stage(self._results(self._side, remembered, "TRUE", keys, self._early_removals[1]))
        touched = self._key_table(f"SELECT {listed} FROM {_TOUCHED}")
        for part in (rows, keys):
            if part.is_stored and set(touched.column_names) <= {c.name for c in part.stored_columns}:
                part.change.removals.append(touched)

    def close(self) -> None:
        self._resources.close()

    def _columns(self) -> list[ExistingColumn]:
        """The table's columns that a changed row carries over. The destination fills the generated ones."""
        ours = (column for column in self._rows.change.columns or [])
        return [column for column in ours if not (column.generated and column.name.lower() == "_id")]

    def _mapped(self, columns: Iterable[ExistingColumn]) -> list[MappedColumn]:
        return [self._db.column(column.name, column.arrow) for column in columns]

    def _create_tables(self) -> None:
        db, keys = self._db, self._keys
        db.execute(f"CREATE TABLE {db.target} ({definitions(self._mapped(self._columns()))})")
        is_empty = not (self._rows.stored_columns and self._store.has_rows())
        live = pa.table({DELETE_COLUMN: [False]})
        if is_empty and any(map(len, keys.read([DELETE_COLUMN], live))):
            keys.change.clear = Clear.ALL  # Someone has emptied the table, which ends its memory.
        if keys.is_stored:
            db.execute(f"CREATE TABLE {self._side} ({definitions(self._mapped(keys.stored_columns))})")

    def _alter_table(self, layout: TableLayout, columns: dict[str, ExistingColumn]) -> None:
        db = self._db
        present = {column.name: column.type for column in db.describe(db.table) or []}
        widened = {column.name for column in layout.widened}
        for column in self._mapped(columns.values()):
            if column.name not in present:
                db.execute(f"ALTER TABLE {db.target} ADD COLUMN {column.definition}")
            elif not db.same_type(column.storage.type, present[column.name]):
                db.widen(column) if column.name in widened else db.retype(column)

    def _copy_stored(self, applier: ChangeApplier) -> None:
        """Copies what is stored for the keys of the staged changes, unless an earlier call did."""
        db, keys, listed = self._db, self._keys, names(applier.by.keys)
        is_first = db.describe(_TOUCHED) is None
        db.execute(f"CREATE TABLE IF NOT EXISTS {_TOUCHED} ({definitions(applier.by.keys)})")
        new = f"SELECT {listed} FROM {applier.staged} EXCEPT SELECT {listed} FROM {_TOUCHED}"
        match: pa.Table | None = self._key_table(new)
        db.execute(f"INSERT INTO {_TOUCHED} {new}")
        if is_first and keys.is_stored and not applier.side.fits():
            # Whether other keys or types are safe depends on all that is remembered.
            match, self._has_copied_all = None, True
        elif self._has_copied_all or not match:
            return
        for table, part, columns in (
            (db.target, self._rows, self._columns()),
            (self._side, keys, [c for c in keys.stored_columns if applier.side.has_column(c.name)]),
        ):
            schema = pa.schema((column.name, column.arrow) for column in columns)
            stored = (conformed(batch, schema) for batch in part.read(schema.names, match))
            db.insert(table, self._mapped(columns), stored, {})

    def _key_table(self, sql: str) -> pa.Table:
        schema = pa.schema((key.name, key.arrow) for key in self._key_columns)
        return pa.concat_tables([schema.empty_table(), *(conformed(b, schema) for b in self._db.tables(sql))])

    def _remembered(self, name: str) -> ExistingColumn:
        known = {DELETE_COLUMN: pa.bool_(), HASH_COLUMN: pa.string()}
        kind = (known | {key.name: key.arrow for key in self._key_columns}).get(name, self._sequence_type)
        return ExistingColumn(name, self._store.storage(pa.field(name, kind)).type, False, True, kind)

    def _results(
        self, table: str, columns: list[ExistingColumn], where: str, part: PendingPart, early_removals: int
    ) -> Iterator[pa.Table]:
        """Yields a scratch table's rows, without those that the load has removed since they were copied."""
        schema = pa.schema((column.name, column.arrow) for column in columns)
        late = part.change.removals[early_removals:]
        for batch in self._db.tables(f"SELECT * FROM {table} WHERE {where}"):
            batch = conformed(batch, schema)
            yield batch.filter(pc.invert(matches_any(batch, late))) if late else batch
