"""A Postgres connection that raises this package's errors."""

import selectors
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors as codes

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations.columns import Column
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.destinations.markers import MARKER_TABLE
from filedge_dagster.destinations.postgres import binary

# Bad data, a constraint, a view's check, a value or row past a limit, and an error that a trigger raised.
_REJECTED = ("22", "23", "44", "54", "P0")
_SEND_BYTES = 128 << 10


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class Session:
    def __init__(self, connection: psycopg.Connection[Any], shared: bool = False) -> None:
        self._connection = connection
        self.shared = shared
        self.database = connection.info.dbname
        self.where = f"Postgres at {connection.info.host}:{connection.info.port}/{self.database}"
        self.constraints: dict[str, list[str]] = {}
        """The columns of each constraint on the table, which the server's messages leave out."""

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql.encode()).fetchall()

    def execute(self, sql: str) -> int:
        with self._errors():
            return self._connection.execute(sql.encode()).rowcount

    def copy(self, sql: str, columns: Sequence[Column], tuples: memoryview) -> None:
        with (
            self._errors(columns),
            selectors.DefaultSelector() as selector,
            self._connection.cursor() as cursor,
            cursor.copy(sql.encode()) as copy,
        ):
            link = self._connection.pgconn
            selector.register(link.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            copy.write(binary.HEADER)
            for start in range(0, len(tuples), _SEND_BYTES):
                copy.write(tuples[start : start + _SEND_BYTES])
                # Otherwise libpq gathers all that is unsent, and moves it in memory after each send.
                while link.flush():
                    if any(events & selectors.EVENT_READ for _, events in selector.select()):
                        link.consume_input()
            copy.write(binary.TRAILER)

    def cancel(self) -> None:
        """Stop the statement that another thread is waiting for."""
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self._connection.execute("ROLLBACK")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _errors(self, columns: Sequence[Column] = ()) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._translated(error, columns) from error

    def _translated(self, error: psycopg.Error, columns: Sequence[Column]) -> Exception:
        message = error.diag.message_primary or one_line(error)
        if error.diag.constraint_name == f"{MARKER_TABLE}_key":
            return MarkerConflict("another run wrote one of these markers first")
        if self.shared and isinstance(error, codes.DeadlockDetected):
            return MarkerConflict("another run was changing the same rows")
        if isinstance(error, codes.TooManyColumns):
            return BadInput("schema_mismatch", message)
        if (error.sqlstate or "").startswith(_REJECTED):
            return BadInput("value_rejected", self._rejection(error, message, columns))
        if isinstance(error, codes.LockNotAvailable):
            detail = "another program holds a lock on the table. Gave up after lock_timeout_seconds"
            return Unavailable("destination_locked", f"{self.where}: {detail}")
        lost = "the connection was lost: " if self._connection.closed else ""
        return Unavailable("destination_unavailable", f"{self.where}: {lost}{message}")

    def _rejection(self, error: psycopg.Error, message: str, columns: Sequence[Column]) -> str:
        diag = error.diag
        if isinstance(error, codes.CharacterNotInRepertoire) and "0x00" in message:
            message = "Postgres text cannot hold a NUL character"
        elif diag.message_detail and isinstance(error, codes.UniqueViolation | codes.ForeignKeyViolation):
            message = f"{message}. {diag.message_detail}"
        names = [diag.column_name] if diag.column_name else self.constraints.get(diag.constraint_name or "")
        names = names or [c.field for c in columns if (diag.context or "").endswith(f", column {c.name}")]
        return f"column {', '.join(map(repr, names))}: {message}" if names else message
