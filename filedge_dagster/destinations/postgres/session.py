"""A Postgres connection that raises this package's errors.

It keeps no state between transactions, so it is safe behind a pooler in transaction mode.
"""

import re
import selectors
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors as codes
from psycopg.pq import TransactionStatus

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.core.locks import BEGIN_UNTIMED, advisory_key, advisory_lock
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.destinations.names import MARKER_TABLE, fold
from filedge_dagster.destinations.postgres import binary
from filedge_dagster.destinations.schema.columns import MappedColumn

_BEGIN = f"""{BEGIN_UNTIMED};
    SET LOCAL standard_conforming_strings = on; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 3; SET LOCAL jit = off;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"""
# Bad data, a constraint, a view's check, and a value or row past a limit or too large for memory.
_REJECTED = ("21", "22", "23", "27", "44", "53200", "54")
# The server's own troubles, even where they strike inside a trigger.
_OUTAGES = ("08", "25", "40", "53", "55", "57", "58", "XX")
_SEND_BYTES = 128 << 10


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class PostgresSession:
    def __init__(self, connection: psycopg.Connection[Any], shared: bool = False) -> None:
        self._connection = connection
        self.shared = shared
        self.database = connection.info.dbname
        self.where = f"Postgres at {connection.info.host}:{connection.info.port}/{self.database}"
        self.constraints: dict[str, list[str]] = {}
        """The columns of each constraint on the table, which the server's messages leave out."""
        self.lock_timeout_ms = 0
        self._lock_holder: psycopg.Connection[Any] | None = None
        self._writing_key = 0
        self.refusal: Callable[[str], BadInput] | None = None
        """While a column is altered, it makes the error for a view or a missing right that prevents that."""

    @contextmanager
    def locked(self, holder: psycopg.Connection[Any], schema: str, table: str) -> Iterator[None]:
        """Holds a table's lock on a second connection."""
        names = fold(schema), fold(table)
        with ExitStack() as stack:
            with self._errors():
                key = advisory_key("table", *names)
                stack.enter_context(advisory_lock(holder, key, f"{schema}.{table}", shared=self.shared))
            self._lock_holder, self._writing_key = holder, advisory_key("writing", *names)
            if not self.shared:  # A killed run's lock can end before its last transaction does.
                self.execute(f"SELECT pg_advisory_xact_lock({self._writing_key})")
            yield

    def begin(self) -> None:
        self._begin(f"SELECT pg_advisory_xact_lock_shared({self._writing_key});")

    def commit(self) -> None:
        """Commits, unless the table's lock was lost and another run may have started."""
        try:
            if self._lock_holder:
                self._lock_holder.execute("SELECT 1")
        except psycopg.Error:
            detail = f"{self.where}: the connection was lost that held the table's lock"
            raise Unavailable("destination_unavailable", detail) from None
        self.execute("COMMIT")

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._run(sql).fetchall()

    def execute(self, sql: str) -> int:
        with self._errors():
            return self._run(sql).rowcount

    def copy(self, sql: str, columns: Sequence[MappedColumn], tuples: memoryview) -> None:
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
        """Stops the statement that another thread is waiting for."""
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self._connection.execute("ROLLBACK")

    def close(self) -> None:
        self._connection.close()

    def _begin(self, first: str = "") -> None:
        with self._errors():
            self._connection.execute(f"{_BEGIN}; {first} SET LOCAL lock_timeout = {self.lock_timeout_ms}")

    def _run(self, sql: str) -> psycopg.Cursor[Any]:
        """Runs a statement in the open transaction, or else in one of its own that has our settings."""
        if self._connection.info.transaction_status != TransactionStatus.IDLE:
            return self._connection.execute(sql.encode())
        try:
            self._begin()
            cursor = self._connection.execute(sql.encode())
            self._connection.execute("COMMIT")
        except BaseException:
            self.rollback()
            raise
        return cursor

    @contextmanager
    def _errors(self, columns: Sequence[MappedColumn] = ()) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._translated(error, columns) from None  # The driver's message may quote values.

    def _translated(self, error: psycopg.Error, columns: Sequence[MappedColumn]) -> Exception:
        diag, state = error.diag, error.sqlstate or ""
        message = diag.message_primary or one_line(error)
        if diag.constraint_name == f"{MARKER_TABLE}_key":
            return MarkerConflict("another run wrote one of these markers first")
        if self.shared and isinstance(error, codes.DeadlockDetected):
            return MarkerConflict("another run was changing the same rows")
        if isinstance(error, codes.TooManyColumns):
            return BadInput("schema_mismatch", message)
        if self.refusal and state.startswith(("0A", "2B", "42")):
            return self.refusal(f"{message}. {diag.message_detail or ''}".strip(". "))
        trigger = re.search(r"^PL/\w+ function (\S+)", diag.context or "", re.MULTILINE)
        if trigger and (diag.source_function == "exec_stmt_raise" or not state.startswith(_OUTAGES)):
            return BadInput("value_rejected", f"the function {trigger[1]} refused a row (SQLSTATE {state})")
        if diag.source_function == "ExecWithCheckOptions" or message.startswith("invalid memory alloc"):
            return BadInput("value_rejected", message)
        if state.startswith(_REJECTED):
            return BadInput("value_rejected", self._rejection(error, message, columns))
        if isinstance(error, codes.LockNotAvailable):
            detail = "another program holds a lock on the table. Gave up after lock_timeout_seconds"
            return Unavailable("destination_locked", f"{self.where}: {detail}")
        lost = "the connection was lost: " if self._connection.closed else ""
        return Unavailable("destination_unavailable", f"{self.where}: {lost}{message}")

    def _rejection(self, error: psycopg.Error, message: str, columns: Sequence[MappedColumn]) -> str:
        """Describes a refused row by column and cause, without the server's text, which may quote values."""
        diag = error.diag
        if isinstance(error, codes.CharacterNotInRepertoire) and "0x00" in message:
            message = "Postgres text cannot hold a NUL character"
        elif message.endswith("for type json"):
            message = "malformed JSON"
        elif isinstance(error, psycopg.DataError):
            cause = re.sub(r"\B(?=[A-Z])", " ", type(error).__name__).lower()
            message = f"{cause} (SQLSTATE {error.sqlstate})"
        names = [diag.column_name] if diag.column_name else self.constraints.get(diag.constraint_name or "")
        names = names or [c.field for c in columns if (diag.context or "").endswith(f", column {c.name}")]
        return f"column {', '.join(map(repr, names))}: {message}" if names else message
