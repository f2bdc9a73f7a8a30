"""Runs statements and bulk inserts on a SQLite connection."""

import itertools
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations import files
from filedge_dagster.destinations.names import MARKER_TABLE, fold, literal, quote, split_name
from filedge_dagster.destinations.retry import DatabaseBusy, retry_while_busy
from filedge_dagster.destinations.schema.arrays import regroup
from filedge_dagster.destinations.schema.columns import ExistingColumn, MappedColumn, cannot_retype, names
from filedge_dagster.destinations.schema.types import DECIMAL_DIGITS
from filedge_dagster.destinations.sql.database import Columns, Constants, SqlDatabase
from filedge_dagster.destinations.sql.rows import PAGE_ROWS, as_table, select_list
from filedge_dagster.destinations.sqlite import types
from filedge_dagster.destinations.sqlite.alter import redefine_column


@contextmanager
def errors(path: Path, writing_rows: bool = False) -> Iterator[None]:
    """Turns SQLite's errors into ours. With `writing_rows`, a failed expression fails the delivery."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.DataError, OverflowError) as error:
        by_trigger = getattr(error, "sqlite_errorname", "") == "SQLITE_CONSTRAINT_TRIGGER"
        raise BadInput("value_rejected", "a trigger refused a row" if by_trigger else str(error)) from None
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise DatabaseBusy("destination_locked", f"another program holds {path}") from error
        if "too many columns" in str(error):
            raise BadInput("schema_mismatch", str(error)) from error
        if writing_rows and getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_ERROR:
            cause = re.split("['\"]", str(error))[0].strip(": ")  # What it quotes may be a value.
            raise BadInput("value_rejected", f"a trigger or an expression failed: {cause}") from None
        raise files.unavailable(path, error) from error
    except MemoryError as error:
        if writing_rows:
            raise
        raise files.unavailable(path, "out of memory") from error


class SQLite(SqlDatabase):
    or_abort = "OR ABORT"  # Overrides a constraint's own ON CONFLICT, which could drop rows silently.
    storage = staticmethod(types.storage)
    filedge_storage = staticmethod(types.filedge_storage)

    def __init__(self, connection: sqlite3.Connection, path: Path, name: str, timeout: float) -> None:
        self._connection = connection
        self._path = path
        self._timeout = timeout
        self._writing_rows = False
        self.marker_schema = ()
        self.marker_table = quote(MARKER_TABLE)
        self.table = self._locate(name)
        self.table_key = fold(self.table)
        self.qualified_name = f"{path.stem}.{self.table}"
        connection.create_collation("filedge_decimal", _compare_decimals)
        connection.create_function("filedge_utc", 1, _in_utc, deterministic=True)
        connection.create_function("filedge_scaled", 2, _with_scale, deterministic=True)
        if not connection.in_transaction:
            # FULL can lose the last commit in a power cut, when the journal's removal is not yet on disk.
            self.execute("PRAGMA synchronous = EXTRA")
        self.execute("PRAGMA cache_size = -32768")

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql)[0]

    def scan(self, schema: pa.Schema, source: str) -> Iterator[pa.Table]:
        sql = f"SELECT {select_list(schema)} {source}"
        with errors(self._path), closing(self._connection.execute(sql)) as cursor:
            while rows := cursor.fetchmany(PAGE_ROWS):
                yield as_table(rows, schema)

    def execute(self, sql: str) -> int:
        return self._run(sql)[1]

    def insert(self, into: str, columns: Columns, batches: Iterable[pa.Table], constants: Constants) -> None:
        every = [*columns, *constants]
        statement = f"INSERT OR ABORT INTO {into} ({names(every)}) VALUES ({', '.join('?' * len(every))})"
        same = [itertools.repeat(column.values(value)[0].as_py()) for column, value in constants.items()]
        for batch in regroup(batches, 16_384, 4 << 20):
            values = [column.values(batch[column.field]).to_pylist() for column in columns]
            with errors(self._path, self._writing_rows):
                self._connection.executemany(statement, zip(*values, *same, strict=False))

    def begin(self) -> None:
        # With a weaker lock, a reader that stays would make SQLite keep the whole load in memory.
        self.execute("BEGIN EXCLUSIVE")

    def rollback(self) -> None:
        with suppress(Unavailable), errors(self._path):
            self._connection.rollback()

    def in_schema(self, table: str) -> str:
        return quote(table)

    def describe(self, table: str) -> list[ExistingColumn] | None:
        rows = self.query(f"""
            SELECT name, upper(type), (pk AND upper(type) = 'INTEGER') OR dflt_value IS NOT NULL,
            NOT "notnull" FROM pragma_table_info({literal(table)}, 'main')""")
        return [ExistingColumn(row[0], row[1], bool(row[2]), bool(row[3])) for row in rows] or None

    def has_beside_markers(self, table: str) -> bool:
        return self.describe(table) is not None

    def indexed_columns(self, table: str) -> list[set[str]]:
        rows = self.query(f"""
            SELECT json_group_array(c.name)
            FROM pragma_index_list({literal(table)}) i, pragma_index_info(i.name) c
            WHERE NOT i.partial GROUP BY i.name""")
        return [set(json.loads(row[0])) for row in rows]

    def retype(self, column: MappedColumn) -> None:
        try:
            with self.writing_rows():
                self.execute(f"ALTER TABLE {self.target} DROP COLUMN {quote(column.name)}")
        except BadInput:
            raise cannot_retype(column.field)("an index, view or trigger uses it") from None
        self.execute(f"ALTER TABLE {self.target} ADD COLUMN {column.definition}")

    def widen(self, column: MappedColumn) -> None:
        redefine_column(self, column.name, column.storage.type)

    def allow_nulls(self, name: str) -> None:
        redefine_column(self, name, None)

    def cast(self, sql: str, column_type: str) -> str:
        digits = DECIMAL_DIGITS.fullmatch(column_type)
        return f"filedge_scaled({sql}, {digits[2]})" if digits else super().cast(sql, column_type)

    def equals(self, name: str, value: pa.Scalar) -> str:
        return super().equals(name, value.cast(pa.int64()) if value.type == pa.bool_() else value)

    def add_zone_statement(self, column: str) -> str:
        alter, name = f"ALTER TABLE {self.target}", quote(column)
        return f"{alter} RENAME {name} TO {quote(column + '_local')}; {alter} ADD {name} TIMESTAMPTZ_TEXT"

    @contextmanager
    def writing_rows(self) -> Iterator[None]:
        self._writing_rows = True
        try:
            yield
        finally:
            self._writing_rows = False

    def json_texts(self, array: str) -> str:
        return f"SELECT value FROM json_each({array})"

    def comparable(self, sql: str, column: MappedColumn) -> str:
        return f"{sql} COLLATE filedge_decimal" if column.storage.type.startswith(types.DECIMAL) else sql

    def normalized(self, sql: str, column: MappedColumn) -> str:
        if column.storage is types.FILEDGE_LOCAL_TIME:
            return f"replace(filedge_utc({sql}), '+00:00', '')"
        return f"filedge_utc({sql})" if column.storage is types.FILEDGE_INSTANT else sql

    def _locate(self, name: str) -> str:
        """The table that a name means: `main.t` is `t`, unless a table or its markers have the whole name."""
        schema, table = split_name(name)
        if fold(schema or "") != "main" or self.describe(name):
            return name
        marked = f"SELECT 1 FROM {self.marker_table} WHERE table_name = {literal(fold(name))} LIMIT 1"
        return name if self.describe(MARKER_TABLE) and self.query(marked) else table

    def _run(self, sql: str) -> tuple[list[tuple[Any, ...]], int]:
        def attempt() -> tuple[list[tuple[Any, ...]], int]:
            with errors(self._path, self._writing_rows):
                cursor = self._connection.execute(sql)
                return cursor.fetchall(), cursor.rowcount

        return retry_while_busy(attempt, self._timeout, str(self._path))


def _compare_decimals(left: str, right: str) -> int:
    return int(Decimal(left).compare(Decimal(right)))


def _with_scale(number: int | str | None, scale: int) -> str | None:
    return None if number is None else f"{Decimal(number):.{scale}f}"


def _in_utc(text: str | None) -> str | None:
    if text is None:
        return None
    moment = datetime.fromisoformat(text)
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
