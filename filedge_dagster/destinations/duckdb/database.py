"""Statements and bulk inserts on a DuckDB connection."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations import files
from filedge_dagster.destinations.arrays import exact_size, regroup
from filedge_dagster.destinations.columns import Column, Existing, Storage
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.database import Database
from filedge_dagster.destinations.duckdb import types
from filedge_dagster.destinations.markers import MARKER_TABLE
from filedge_dagster.destinations.names import fold, literal, quote, split_name

_ROW_GROUP = 122_880
_VECTOR = 2048
_BATCH = "_filedge_batch"
_REJECTED = (duckdb.DataError, duckdb.IntegrityError, duckdb.InvalidInputException)


def cause(error: duckdb.Error) -> str:
    """The message without the statement and the stack that DuckDB adds."""
    return " ".join(re.split(r"\n+(?:LINE \d+:|Stack Trace:|Possible solutions:)", str(error))[0].split())


class DuckDB(Database):
    uses_indexes = False  # Scans are quick, and an index must fit in memory.

    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path, name: str) -> None:
        self._connection = connection
        self._path = path
        self._capped = False
        self._cap_mib = 0
        self._in_bulk = False
        self._deleted = 0
        schema, self.table = split_name(name)
        self._schema = schema or "main"
        self.table_key = fold(f"{self._schema}.{self.table}")
        self._ours = f"lower(schema_name || '.' || table_name) = lower({literal(self.table_key)})"
        self.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false")
        self._catalog: str = self.query("SELECT current_database()")[0][0]
        self.qualified_name = f"{self._catalog}.{self._schema}.{self.table}"
        self.marker_table = quote(self._catalog, "main", MARKER_TABLE)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql).fetchall()

    def execute(self, sql: str) -> int:
        rows = self.query(sql)
        count = int(rows[0][0]) if rows else 0
        if sql.startswith("DELETE"):
            self._deleted += count
        return count

    def insert(
        self, into: str, columns: Sequence[Column], batches: Iterable[pa.Table], same: Mapping[Column, Any]
    ) -> None:
        every = [*columns, *same]
        aliases = [f"_filedge_{place}" for place in range(len(every))]
        statement = f"INSERT INTO {into} ({', '.join(quote(column.name) for column in every)}) FROM {_BATCH}"
        constants = [column.values(pa.chunked_array([value]))[0] for column, value in same.items()]
        for number, batch in enumerate(regroup(batches, _ROW_GROUP, 32 << 20)):
            if batch.column(0).num_chunks > batch.num_rows // _VECTOR + 2:
                batch = batch.combine_chunks()
            arrays = [batch[c.field] if c.field == HASH_COLUMN else c.values(batch[c.field]) for c in columns]
            rows = pa.table([*arrays, *(pa.repeat(value, batch.num_rows) for value in constants)], aliases)
            if number == 1:
                self._in_bulk = True
                self._capped = into == self.in_schema(self.table) and not self._is_indexed()
            if self._capped:
                self._cap_memory(rows)
            with self._errors(every):
                # A bare stream, since a Table makes DuckDB import pyarrow.dataset.
                self._connection.register(_BATCH, rows.__arrow_c_stream__())
                self._connection.execute(statement)
                self._connection.unregister(_BATCH)

    def begin(self) -> None:
        self.execute("BEGIN")

    def commit(self) -> None:
        # A checkpoint closes gaps by writing row groups anew, which can cost half as much again as a bulk
        # load. So it gets work in step with the rows deleted, and small loads tidy up a little each.
        tasks = 4 * self._deleted // _ROW_GROUP + (0 if self._in_bulk else 2)
        self.execute(f"SET max_vacuum_tasks = {tasks}; COMMIT")
        self._lift_cap()

    def rollback(self) -> None:
        with suppress(duckdb.Error):
            self._connection.execute("ROLLBACK")
        with suppress(Unavailable):
            self._lift_cap()

    def in_schema(self, table: str) -> str:
        return quote(self._catalog, self._schema, table)

    def describe(self, table: str) -> list[Existing] | None:
        return self._describe(self._schema, table) or None

    def has_markers(self) -> bool:
        return bool(self._describe("main", MARKER_TABLE))

    def storage(self, field: pa.Field) -> Storage:
        return types.storage(field)

    def filedge_storage(self, field: pa.Field) -> Storage | None:
        return types.filedge_storage(field)

    def json_texts(self, array: str) -> str:
        return f"""SELECT unnest(from_json({array}, '["VARCHAR"]'))"""

    def create_schema(self) -> None:
        if fold(self._schema) != "main":
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self._catalog, self._schema)}")

    def temporary(self, table: str) -> str:
        return f"temp.main.{table}"

    def same_type(self, wanted: str, existing: str) -> bool:
        if "STRUCT(" in wanted and wanted != existing:  # DuckDB quotes only the member names that need it.
            wanted = self.query(f"SELECT typeof(CAST(NULL AS {wanted}))")[0][0]
        return wanted == existing

    def _is_indexed(self) -> bool:
        return bool(self.query(f"SELECT 1 FROM duckdb_tables() WHERE {self._ours} AND index_count > 0"))

    def _cap_memory(self, rows: pa.Table) -> None:
        """DuckDB keeps all that it writes cached, up to its limit. An index cannot do with a low one."""
        buffers = sum(len(column.chunk(0).buffers()) for column in rows.columns)
        needed = 48 + buffers + 4 * (exact_size(rows) >> 20)
        if needed > self._cap_mib:
            self._cap_mib = needed + 16
            self.execute(f"SET memory_limit = '{self._cap_mib}MiB'")

    def _lift_cap(self) -> None:
        """Only when the transaction has ended, since the commit compresses the last row group."""
        if self._cap_mib:
            self._capped, self._cap_mib = False, 0
            self.execute("RESET memory_limit")

    def _describe(self, schema: str, table: str) -> list[Existing]:
        # SQL's lower() also folds letters that DuckDB keeps apart in names, so `fold` has the last word.
        rows = self.query(f"""
            SELECT schema_name, table_name, column_name, data_type, column_default IS NOT NULL
            FROM duckdb_columns()
            WHERE database_name = {literal(self._catalog)} AND lower(table_name) = lower({literal(table)})
            ORDER BY column_index""")
        return [
            Existing(*row[2:]) for row in rows if (fold(row[0]), fold(row[1])) == (fold(schema), fold(table))
        ]

    def _unique_columns(self) -> str:
        """What DuckDB leaves out when two new rows clash. Our own transaction is dead, so ask in another."""
        with self._errors(), self._connection.cursor() as cursor:
            rows = cursor.execute(f"""
                SELECT constraint_text FROM duckdb_constraints()
                WHERE {self._ours} AND constraint_type IN ('UNIQUE', 'PRIMARY KEY')
                UNION ALL SELECT expressions FROM duckdb_indexes()
                WHERE {self._ours} AND is_unique""").fetchall()
        return f". The table has {', '.join(row[0] for row in rows)}" if rows else ""

    @contextmanager
    def _errors(self, columns: Sequence[Column] = ()) -> Iterator[None]:
        try:
            yield
        except _REJECTED as error:
            detail = cause(error)
            if found := re.search(r" when casting from source column \"?_filedge_(\d+)\"?", detail):
                detail = f"column {columns[int(found[1])].field!r}: {detail.replace(found[0], '')}"
            elif "Arrow map" in detail:
                maps = [column.field for column in columns if "MAP(" in column.storage.type]
                detail = f"column {' or '.join(map(repr, maps))}: {detail}"
            elif "UNIQUE constraint violation" in detail:
                detail += self._unique_columns()
            raise BadInput("value_rejected", detail) from error
        except duckdb.Error as error:
            if isinstance(error, duckdb.TransactionException) and "constraint violat" in str(error):
                raise BadInput("value_rejected", cause(error)) from error
            raise files.unavailable(self._path, cause(error)) from error
