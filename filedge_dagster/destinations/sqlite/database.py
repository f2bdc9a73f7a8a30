"""Statements and bulk inserts on a SQLite connection."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations import files
from filedge_dagster.destinations.arrays import regroup
from filedge_dagster.destinations.columns import Column, Existing, Storage
from filedge_dagster.destinations.database import Database
from filedge_dagster.destinations.markers import MARKER_TABLE
from filedge_dagster.destinations.names import fold, literal, quote, split_name
from filedge_dagster.destinations.sqlite import types
from filedge_dagster.destinations.waiting import NotYet, patiently


@contextmanager
def errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.DataError) as error:
        raise BadInput("value_rejected", str(error)) from error
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise NotYet("destination_locked", f"another program holds {path}") from error
        if "too many columns" in str(error):
            raise BadInput("schema_mismatch", str(error)) from error
        raise files.unavailable(path, error) from error
    except MemoryError as error:
        raise files.unavailable(path, "out of memory") from error


class SQLite(Database):
    def __init__(self, connection: sqlite3.Connection, path: Path, name: str, patience: float) -> None:
        self._connection = connection
        self._path = path
        self._patience = patience
        self.marker_table = quote(MARKER_TABLE)
        self.table = self._locate(name)
        self.table_key = fold(self.table)
        self.qualified_name = f"{path.stem}.{self.table}"
        connection.create_collation("filedge_decimal", _compare_decimals)
        connection.create_function("filedge_utc", 1, _in_utc, deterministic=True)
        # FULL can lose the last commit in a power cut, when the journal's removal is not yet on disk.
        self.execute("PRAGMA synchronous = EXTRA")
        self.execute("PRAGMA cache_size = -32768")

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql)[0]

    def execute(self, sql: str) -> int:
        return self._run(sql)[1]

    def insert(
        self, into: str, columns: Sequence[Column], batches: Iterable[pa.Table], same: Mapping[Column, Any]
    ) -> None:
        names = [quote(column.name) for column in [*columns, *same]]
        # OR ABORT overrides a constraint's own ON CONFLICT, which could drop rows without a word.
        statement = f"INSERT OR ABORT INTO {into} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        constants = [
            itertools.repeat(column.values(pa.chunked_array([value]))[0].as_py())
            for column, value in same.items()
        ]
        for batch in regroup(batches, 16_384, 4 << 20):
            values = [column.values(batch[column.field]).to_pylist() for column in columns]
            with errors(self._path):
                self._connection.executemany(statement, zip(*values, *constants, strict=False))

    def begin(self) -> None:
        # With a weaker lock, a reader that stays would make SQLite keep the whole load in memory.
        self.execute("BEGIN EXCLUSIVE")

    def rollback(self) -> None:
        with suppress(Unavailable), errors(self._path):
            self._connection.rollback()

    def in_schema(self, table: str) -> str:
        return quote(table)

    def describe(self, table: str) -> list[Existing] | None:
        rows = self.query(f"SELECT name, type, pk FROM pragma_table_info({literal(table)}, 'main')")
        return [
            Existing(name, kind.upper(), bool(key) and fold(kind) == "integer") for name, kind, key in rows
        ] or None

    def has_markers(self) -> bool:
        return self.describe(MARKER_TABLE) is not None

    def storage(self, field: pa.Field) -> Storage:
        return types.storage(field)

    def filedge_storage(self, field: pa.Field) -> Storage | None:
        return types.filedge_storage(field)

    def json_texts(self, array: str) -> str:
        return f"SELECT value FROM json_each({array})"

    def create_schema(self) -> None:
        """SQLite has no schemas."""

    def comparable(self, sql: str, column: Column) -> str:
        return f"{sql} COLLATE filedge_decimal" if column.storage.type.startswith(types.DECIMAL) else sql

    def as_we_write(self, sql: str, column: Column) -> str:
        return f"filedge_utc({sql})" if column.storage is types.FILEDGE_INSTANT else sql

    def _locate(self, name: str) -> str:
        """The table that a name means: `main.t` is `t`, unless a table or its markers have the whole name."""
        schema, table = split_name(name)
        if fold(schema or "") != "main" or self.describe(name):
            return name
        marked = f"SELECT 1 FROM {self.marker_table} WHERE table_name = {literal(fold(name))} LIMIT 1"
        return name if self.has_markers() and self.query(marked) else table

    def _run(self, sql: str) -> tuple[list[tuple[Any, ...]], int]:
        def attempt() -> tuple[list[tuple[Any, ...]], int]:
            with errors(self._path):
                cursor = self._connection.execute(sql)
                return cursor.fetchall(), cursor.rowcount

        return patiently(attempt, self._patience, str(self._path))


def _compare_decimals(left: str, right: str) -> int:
    return int(Decimal(left).compare(Decimal(right)))


def _in_utc(text: str | None) -> str | None:
    if text is None:
        return None
    moment = datetime.fromisoformat(text)
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
