"""Runs statements and bulk inserts on a DuckDB connection."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations import files
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.duckdb import types
from filedge_dagster.destinations.duckdb.errors import cause, is_out_of_memory, rejection
from filedge_dagster.destinations.duckdb.session import DuckDBSession
from filedge_dagster.destinations.names import MARKER_TABLE, fold, literal, quote, split_name
from filedge_dagster.destinations.schema.arrays import exact_size, regroup
from filedge_dagster.destinations.schema.columns import ExistingColumn, MappedColumn, names
from filedge_dagster.destinations.sql.database import Columns, Constants, SqlDatabase

_ROW_GROUP = 122_880
_VECTOR = 2048
_EVICTED_MIB = 64
_EVICT_EVERY_BYTES = 96 << 20
_BATCH = "_filedge_batch"
_CANNOT_ALTER = (duckdb.DependencyException, duckdb.ProgrammingError, duckdb.TransactionException)


class DuckDB(SqlDatabase):
    uses_indexes = False  # Scans are quick, and an index must fit in memory.
    caps_memory = True
    """Whether a bulk insert lowers the memory limit."""
    storage = staticmethod(types.storage)
    filedge_storage = staticmethod(types.filedge_storage)

    def __init__(self, session: DuckDBSession, name: str) -> None:
        self._session = session
        self._connection = session.connection
        self._catalog = session.catalog
        self._capped = False
        self._cap_mib = self._since_eviction = 0
        self._in_bulk = False
        self._deleted = 0
        self._has_new_rows = False
        self._written = self._widest_row = 0
        schema, self.table = split_name(name)
        self._schema = schema or "main"
        self.table_key = fold(f"{self._schema}.{self.table}")
        self._ours = f"lower(schema_name || '.' || table_name) = lower({literal(self.table_key)})"
        self.qualified_name = f"{self._catalog}.{self._schema}.{self.table}"
        self.marker_schema = (self._catalog, "main")
        self.marker_table = quote(*self.marker_schema, MARKER_TABLE)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql).fetchall()

    def scan(self, schema: pa.Schema, source: str) -> Iterator[pa.Table]:
        listed = (
            f"CAST({quote(f.name)} AS TEXT)" if f.type == pa.string() else quote(f.name) for f in schema
        )
        for batch in self.tables(f"SELECT {', '.join(listed)} {source}"):
            yield batch.rename_columns(schema.names).cast(schema)

    def tables(self, sql: str) -> Iterator[pa.Table]:
        """Yields the rows of a query as Arrow."""
        with self._errors():
            reader: pa.RecordBatchReader = self._connection.sql(sql).to_arrow_reader(_ROW_GROUP)
            for batch in reader:
                yield pa.Table.from_batches([batch])

    def execute(self, sql: str) -> int:
        self._session.forget_catalog()
        rows = self.query(sql)
        count = int(rows[0][0]) if rows else 0
        if sql.startswith("DELETE"):
            self._deleted += count
        return count

    def insert(self, into: str, columns: Columns, batches: Iterable[pa.Table], constants: Constants) -> None:
        every = [*columns, *constants]
        aliases = [f"_filedge_{place}" for place in range(len(every))]
        statement = f"INSERT INTO {into} ({names(every)}) FROM {_BATCH}"
        same = [column.values(value)[0] for column, value in constants.items()]
        for number, batch in enumerate(regroup(batches, _ROW_GROUP // 2, 8 << 20)):
            if batch.column(0).num_chunks > batch.num_rows // _VECTOR + 2:
                batch = batch.combine_chunks()
            arrays = [batch[c.field] if c.field == HASH_COLUMN else c.values(batch[c.field]) for c in columns]
            rows = pa.table([*arrays, *(pa.repeat(value, batch.num_rows) for value in same)], aliases)
            size = exact_size(rows)
            self._written += size
            self._widest_row = max(self._widest_row, size // rows.num_rows)
            if number == 2:  # More than one row group, or than 16 MiB.
                self._in_bulk = True
                indexed = f"SELECT 1 FROM duckdb_tables() WHERE {self._ours} AND index_count > 0"
                self._capped = self.caps_memory and into == self.target and not self.query(indexed)
            if self._capped:
                self._cap_memory(rows, size)
            with self._errors(every):
                # A bare stream, since a Table makes DuckDB import pyarrow.dataset.
                self._connection.register(_BATCH, rows.__arrow_c_stream__())
                self._connection.execute(statement)
                self._connection.unregister(_BATCH)

    def begin(self) -> None:
        self._has_new_rows, self._written, self._widest_row = False, 0, 0
        self.execute("BEGIN")

    def commit(self) -> None:
        # A checkpoint closes gaps by writing row groups anew, which can cost half as much again as a bulk
        # load. So it gets work in step with the rows deleted, and small loads tidy up a little each.
        tasks = 4 * self._deleted // _ROW_GROUP + (0 if self._in_bulk else 2)
        self._lift_cap()  # The commit may write earlier rows anew, whose size is unknown.
        self.execute(f"SET max_vacuum_tasks = {tasks}; COMMIT")

    def rollback(self) -> None:
        self._session.forget_catalog()
        with suppress(duckdb.Error):
            self._connection.execute("ROLLBACK")
        with suppress(Unavailable):
            self._lift_cap()

    def in_schema(self, table: str) -> str:
        return quote(self._catalog, self._schema, table)

    def describe(self, table: str) -> list[ExistingColumn] | None:
        return self._describe(self._schema, table) or None

    def has_beside_markers(self, table: str) -> bool:
        return bool(self._describe("main", table))

    def marker_width(self) -> int:
        return len(self._describe("main", MARKER_TABLE))

    def alter_column(self, name: str, change: str, refusal: Callable[[str], BadInput]) -> None:
        """Alters with the table's indexes dropped, since DuckDB alters no table that has one."""
        indexes = self.query(f"SELECT index_name, sql FROM duckdb_indexes() WHERE {self._ours}")
        try:
            for index, _ in indexes:
                self.execute(f"DROP INDEX {self.in_schema(index)}")
            super().alter_column(name, change, refusal)
            for _, statement in indexes:
                self.execute(statement)
        except Unavailable as error:
            if isinstance(error.__cause__, _CANNOT_ALTER):
                raise refusal(cause(error.__cause__)) from None
            raise

    def writing_rows(self) -> AbstractContextManager[None]:
        self._has_new_rows = True
        return super().writing_rows()

    def json_texts(self, array: str) -> str:
        return f"""SELECT unnest(from_json({array}, '["VARCHAR"]'))"""

    def create_schema(self) -> None:
        if fold(self._schema) != "main":
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self._catalog, self._schema)}")

    def temporary(self, table: str) -> str:
        return f"temp.main.{table}"

    def same_type(self, wanted: str, existing: str) -> bool:
        if "STRUCT(" in wanted and "STRUCT(" in existing:  # An insert matches members by name.
            parse = self._connection.sqltype
            return _unordered(parse(wanted)) == _unordered(parse(existing))
        return wanted == existing

    def _cap_memory(self, rows: pa.Table, size: int) -> None:
        """Sets a memory limit that fits this batch, since DuckDB caches all it writes up to its limit."""
        buffers = sum(len(column.chunk(0).buffers()) for column in rows.columns)
        vector = min(_VECTOR * self._widest_row, self._written)  # It compresses this many rows at once.
        # An append holds one block of 256 KiB for each buffer. The rest of a row group may spill to disk.
        needed = 64 + buffers // 4 + ((8 * size + 2 * vector) >> 20)
        self._since_eviction += size
        if needed > self._cap_mib or self._since_eviction > _EVICT_EVERY_BYTES:
            self._cap_mib, self._since_eviction = max(needed + 16, self._cap_mib), 0
            # Inserts take a fifth longer with a full cache. Lowering the limit for a moment evicts some.
            limits = self._cap_mib - _EVICTED_MIB, self._cap_mib
            self.execute("; ".join(f"SET memory_limit = '{limit}MiB'" for limit in limits))

    def _lift_cap(self) -> None:
        if self._cap_mib:
            self._capped, self._cap_mib = False, 0
            self.execute("RESET memory_limit")

    def _describe(self, schema: str, table: str) -> list[ExistingColumn]:
        # SQL's lower() also folds letters that DuckDB keeps apart in names, so `fold` has the last word.
        rows = self._session.ask_catalog(f"""
            SELECT schema_name, table_name, column_name, data_type, column_default IS NOT NULL, is_nullable
            FROM duckdb_columns()
            WHERE database_name = {literal(self._catalog)} AND lower(table_name) = lower({literal(table)})
            ORDER BY column_index""")
        wanted = fold(schema), fold(table)
        return [ExistingColumn(*row[2:]) for row in rows if (fold(row[0]), fold(row[1])) == wanted]

    def _keys(self) -> str:
        """Describes the table's keys for a message, using a new transaction since ours has failed."""
        with self._errors(), self._connection.cursor() as cursor:
            rows = cursor.execute(f"""
                SELECT constraint_text FROM duckdb_constraints()
                WHERE {self._ours} AND constraint_type IN ('UNIQUE', 'PRIMARY KEY', 'FOREIGN KEY')
                UNION ALL SELECT expressions FROM duckdb_indexes()
                WHERE {self._ours} AND is_unique""").fetchall()
        return f". The table has {', '.join(row[0] for row in rows)}" if rows else ""

    @contextmanager
    def _errors(self, columns: Sequence[MappedColumn] = ()) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if detail := rejection(error, columns):
                breaks_key = isinstance(error, duckdb.IntegrityError | duckdb.TransactionException)
                raise BadInput("value_rejected", detail + (self._keys() if breaks_key else "")) from None
            if self._has_new_rows and is_out_of_memory(error):
                raise BadInput("value_rejected", "the rows do not fit in DuckDB's memory") from None
            raise files.unavailable(self._session.path, cause(error)) from error


def _unordered(kind: Any) -> object:
    """A DuckDB type in a form that ignores the order of a struct's members."""
    if kind.id in ("struct", "list", "map"):
        return kind.id, {name: _unordered(member) for name, member in kind.children}
    return str(kind)
