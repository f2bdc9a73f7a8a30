"""Runs one table's statements and bulk inserts in Postgres."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.locks import advisory_key
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.destinations.names import MARKER_TABLE, literal, quote
from filedge_dagster.destinations.postgres import binary, types
from filedge_dagster.destinations.postgres.naming import TableLocation, shortened
from filedge_dagster.destinations.postgres.session import PostgresSession
from filedge_dagster.destinations.schema.arrays import INSTANT, plain_type, regroup
from filedge_dagster.destinations.schema.columns import ColumnStorage, ExistingColumn, MappedColumn, names
from filedge_dagster.destinations.sql.database import Columns, Constants, SqlDatabase
from filedge_dagster.destinations.sql.rows import PAGE_ROWS, as_table, select_list

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


class Postgres(SqlDatabase):
    for_update = "FOR UPDATE"
    storage = staticmethod(types.storage)

    def __init__(self, session: PostgresSession, place: TableLocation) -> None:
        self._session = session
        self._schema, self.table, self._marker_schema = place
        self.table_key = place.key
        self.qualified_name = f"{session.database}.{self.table_key}"
        self.marker_table = quote(place.marker_schema, MARKER_TABLE)
        self.marker_schema = (place.marker_schema,)
        self._oid = _oid(self._schema, self.table)
        session.constraints = dict(
            self.query(f"""
                SELECT conname, array_agg(CAST(attname AS text) ORDER BY attnum)
                FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_attribute
                ON attrelid = conrelid AND attnum = ANY (conkey) WHERE conrelid = {self._oid} GROUP BY 1""")
        )

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.query(sql)

    def scan(self, schema: pa.Schema, source: str) -> Iterator[pa.Table]:
        with self.transaction():
            self.execute(f"DECLARE scanned NO SCROLL CURSOR FOR SELECT {select_list(schema)} {source}")
            while rows := self.query(f"FETCH {PAGE_ROWS} FROM scanned"):
                yield as_table(rows, schema)

    def execute(self, sql: str) -> int:
        return self._session.execute(sql)

    def insert(self, into: str, columns: Columns, batches: Iterable[pa.Table], constants: Constants) -> None:
        """Sends one COPY for each group of rows on a second thread, while this one encodes the next."""
        every = [*columns, *constants]
        statement = f"COPY {into} ({names(every)}) FROM STDIN (FORMAT binary)"
        same = [_encoded(column, value) for column, value in constants.items()]
        sending: Future[None] | None = None
        with ThreadPoolExecutor(1, "filedge-copy") as sender:
            try:
                for batch in regroup(batches, 65_536, 8 << 20):
                    tuples = binary.rows([_encoded(c, batch[c.field]) for c in columns], same)
                    if sending:
                        sending.result()
                    sending = sender.submit(self._session.copy, statement, every, memoryview(tuples))
                if sending:
                    sending.result()
            except KeyboardInterrupt:
                self._session.cancel()
                raise

    def begin(self) -> None:
        self._session.begin()

    def commit(self) -> None:
        self._session.commit()

    def rollback(self) -> None:
        self._session.rollback()

    def lock_markers(self) -> None:
        self._lock("markers")

    def create_schema(self) -> None:
        exists = f"SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = {literal(self._schema)}"
        if not self.query(exists):
            self._lock("schema", self._schema)
            if not self.query(exists):
                self.execute(f"CREATE SCHEMA {quote(self._schema)}")

    def lock_definition(self) -> bool:
        if not self._session.shared:
            return False
        markers = _oid(self._marker_schema, MARKER_TABLE)
        ours = f"pid = pg_backend_pid() AND relation IN ({self._oid}, {markers})"
        writing = f"(relation = {self._oid} OR mode <> 'AccessShareLock')"
        key = advisory_key("definition", self.table_key)
        if not self.query(f"SELECT 1 FROM pg_catalog.pg_locks WHERE {ours} AND {writing}"):
            self._lock("definition", self.table_key)
        elif not self.query(f"SELECT pg_try_advisory_xact_lock({key})")[0][0]:
            # The run that has it is waiting for the locks that we hold, so we must give way.
            raise MarkerConflict("another run is changing the table's columns")
        return True

    def index(self, table: str, columns: list[str]) -> None:
        owned = f"SELECT 1 FROM pg_catalog.pg_class WHERE oid = {_oid(self._schema, table)}"
        if self.query(f"{owned} AND pg_has_role(relowner, 'USAGE')"):
            super().index(table, columns)

    def indexed_columns(self, table: str) -> list[set[str]]:
        rows = self.query(f"""
            SELECT array_agg(CAST(attname AS text)) FROM pg_catalog.pg_index JOIN pg_catalog.pg_attribute
            ON attrelid = indrelid AND attnum = ANY (indkey)
            WHERE indrelid = {_oid(self._schema, table)} AND indpred IS NULL GROUP BY indexrelid""")
        return [set(row[0]) for row in rows]

    def in_schema(self, table: str) -> str:
        return quote(self._schema, table)

    def describe(self, table: str) -> list[ExistingColumn] | None:
        rows = self.query(f"""
            SELECT attname, format_type(atttypid, atttypmod), atthasdef OR attidentity <> '', NOT attnotnull
            FROM pg_catalog.pg_attribute WHERE attrelid = {_oid(self._schema, table)}
            AND attnum > 0 AND NOT attisdropped ORDER BY attnum""")
        return [ExistingColumn(*row) for row in rows] or None

    def has_beside_markers(self, table: str) -> bool:
        return self.query(f"SELECT {_oid(self._marker_schema, table)}")[0][0] is not None

    def filedge_storage(self, field: pa.Field) -> ColumnStorage | None:
        if plain_type(field.type) == pa.timestamp("us"):
            # The server took Filedge's times without an offset to be in its own zone.
            zone = self.query("SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'TimeZone'")[0][0]
            is_utc = zone.removeprefix("Etc/") in ("UTC", "GMT")
            return types.storage(field.with_type(INSTANT)) if is_utc else None
        return types.filedge_storage(field)

    def alter_column(self, name: str, change: str, refusal: Callable[[str], BadInput]) -> None:
        self._session.refusal = refusal
        try:
            super().alter_column(name, change, refusal)
        finally:
            self._session.refusal = None

    def json_texts(self, array: str) -> str:
        return f"SELECT json_array_elements_text({array})"

    def temporary(self, table: str) -> str:
        return f"pg_temp.{table}"

    def analyze(self, table: str) -> None:
        self.execute(f"ANALYZE {table}")

    def column_name(self, field: str) -> str:
        return f"{field}_" if field in _SYSTEM_COLUMNS else shortened(super().column_name(field))

    def column_key(self, name: str) -> str:
        return name

    def comparable(self, sql: str, column: MappedColumn) -> str:
        return f'CAST({sql} AS text) COLLATE "C"' if column.storage.type in ("text", "json") else sql

    def _lock(self, *parts: str) -> None:
        """Takes an advisory lock for this transaction, and waits for it without a time limit."""
        limit = self.query("SHOW lock_timeout")[0][0]
        self.execute(f"""
            SET LOCAL lock_timeout = 0;
            SELECT pg_advisory_xact_lock({advisory_key(*parts)});
            SET LOCAL lock_timeout = {literal(limit)}""")


def _oid(schema: str, table: str) -> str:
    """SQL for a table's OID. Unlike `to_regclass`, it reads no cache, and so sees what was just committed."""
    return f"""(
        SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE nspname = {literal(schema)} AND relname = {literal(table)})"""


def _encoded(column: MappedColumn, data: pa.ChunkedArray) -> pa.Array:
    values = column.values(data)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
