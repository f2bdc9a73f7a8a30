"""Talks to Snowflake. Any DDL there commits the open transaction, so none is ever left open."""

import math
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa
import snowflake.connector
from snowflake.connector import DictCursor, ProgrammingError, SnowflakeConnection
from snowflake.connector.cursor import SnowflakeCursor

from filedge_dagster.config.connectors.warehouses import SnowflakeConnector
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.destinations.errors import as_unavailable
from filedge_dagster.destinations.names import quote
from filedge_dagster.destinations.snowflake.types import described, spell
from filedge_dagster.destinations.warehouse.client import (
    PAGE_ROWS,
    Statement,
    WarehouseClient,
    WarehouseColumn,
)

_NOT_FOUND = 2003
_DATA_ERRORS = range(100_000, 101_000)
"""The numbers of the errors about a value. Their messages quote it."""
_PARQUET = "TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()"


class SnowflakeClient(WarehouseClient):
    def __init__(self, connector: SnowflakeConnector) -> None:
        self.namespace = ".".join(connector.namespace)
        self.wait_seconds = connector.lock_timeout_seconds
        self.max_value_bytes = {pa.string(): 16 << 20, pa.binary(): 8 << 20}
        self._connector = connector
        self._credentials = _credentials()
        self._connection: SnowflakeConnection | None = None
        self._stage: str | None = None

    @contextmanager
    def errors(self) -> Iterator[None]:
        hidden = [value for name, value in self._credentials.items() if name != "private_key_file"]
        with as_unavailable(self.namespace, hidden):
            try:
                yield
            except snowflake.connector.Error as error:
                if error.errno in _DATA_ERRORS:
                    raise RuntimeError(_without_values(error)) from None
                raise

    def quote(self, name: str) -> str:
        return quote(name)

    def table(self, name: str) -> str:
        return quote(name)

    def placeholder(self, name: str) -> str:
        return "?"

    def cast(self, sql: str, kind: pa.DataType) -> str:
        return f"CAST({sql} AS {spell(kind)})"

    def selected(self, sql: str, kind: pa.DataType) -> str:
        """Returns SQL that fetches times as counts, which need no conversion in Python and no zone."""
        return f"DATE_PART(EPOCH_MICROSECOND, {sql})" if pa.types.is_timestamp(kind) else sql

    def describe(self, table: str) -> list[WarehouseColumn] | None:
        with self.errors(), self._session().cursor(DictCursor) as cursor:
            try:
                cursor.execute(f"DESCRIBE TABLE {quote(table)}")
            except ProgrammingError as error:
                if error.errno == _NOT_FOUND:
                    return None
                raise
            return [described(row) for row in cursor.fetchall() if row["kind"] == "COLUMN"]

    def execute(self, sql: str) -> None:
        with self.errors():
            self._run(Statement(sql))

    def pages(self, query: Statement) -> Iterator[Sequence[Sequence[Any]]]:
        with self.errors():
            cursor = self._run(query)
            while page := cursor.fetchmany(PAGE_ROWS):
                yield page

    def create_table(self, table: str, schema: pa.Schema) -> None:
        self.execute(f"CREATE TABLE IF NOT EXISTS {quote(table)} ({', '.join(_definitions(schema))})")

    def add_columns(self, table: str, schema: pa.Schema) -> None:
        for definition in _definitions(schema):
            self.execute(f"ALTER TABLE {quote(table)} ADD COLUMN IF NOT EXISTS {definition}")

    def drop_table(self, table: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS {quote(table)}")

    def create_staging_table(self, table: str, schema: pa.Schema) -> None:
        self.execute(f"CREATE TEMPORARY TABLE {quote(table)} ({', '.join(_definitions(schema))})")

    def upload(self, table: str, schema: pa.Schema, parquet: IO[bytes]) -> int:
        if self._stage is None:
            stage = f"_FILEDGE_FILES_{secrets.token_hex(12).upper()}"
            self.execute(f"CREATE TEMPORARY STAGE {stage}")
            self._stage = stage
        file = f"{secrets.token_hex(12)}.parquet"
        values = ", ".join(f"$1:{quote(field.name)}::{spell(field.type)}" for field in schema)
        with self.errors(), self._session().cursor(DictCursor) as cursor:
            cursor.execute(f"PUT 'file://{file}' @{self._stage} AUTO_COMPRESS = FALSE", file_stream=parquet)
            cursor.execute(
                f"COPY INTO {quote(table)} FROM (SELECT {values} FROM @{self._stage}/{file}) "
                f"FILE_FORMAT = ({_PARQUET}) ON_ERROR = ABORT_STATEMENT PURGE = TRUE"
            )
            return sum(int(row.get("rows_loaded", 0)) for row in cursor.fetchall())

    def transact(self, guard: Statement, statements: Sequence[Statement]) -> None:
        with self.errors(), self._transaction():
            if self._run(guard).rowcount != 1:
                raise MarkerConflict(f"{self.namespace}: another run has committed")
            try:
                for statement in statements:
                    self._run(statement)
            except snowflake.connector.Error as error:
                if error.errno in _DATA_ERRORS and (error.sqlstate or "").startswith(("22", "23")):
                    raise BadInput("value_rejected", _without_values(error)) from None
                raise

    def await_transaction(self, lock: str) -> None:
        self.execute(lock)  # A read would not wait, and in a new session it may lag.

    def close(self) -> None:
        connection, self._connection, self._stage = self._connection, None, None
        if connection:
            with suppress(Unavailable), self.errors():
                connection.close(retry=False)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Commits or rolls back. If a statement got no answer it ends the session instead.

        That statement may still be on its way, and after a rollback it would commit by itself.
        """
        has_ended = False
        try:
            self._run(Statement("BEGIN"))
            try:
                yield
            except (ProgrammingError, MarkerConflict, BadInput):
                self._run(Statement("ROLLBACK"))
                has_ended = True
                raise
            self._run(Statement("COMMIT"))
            has_ended = True
        finally:
            if not has_ended:
                self.close()

    def _run(self, statement: Statement) -> SnowflakeCursor:
        cursor = self._session().cursor()
        cursor.execute(statement.sql, list(statement.parameters.values()) or None)
        return cursor

    def _session(self) -> SnowflakeConnection:
        if self._connection is None:
            given = self._connector
            optional = {"role": given.role, "host": given.host, "port": given.port}
            self._connection = snowflake.connector.connect(
                account=given.account,
                user=given.user,
                warehouse=given.warehouse,
                database=given.database,
                schema=given.schema_name,
                protocol=given.protocol,
                **{name: value for name, value in optional.items() if value},
                **self._credentials,
                autocommit=True,
                paramstyle="qmark",
                validate_default_parameters=True,
                login_timeout=max(math.ceil(self.wait_seconds), 30),
                backoff_policy=self._pauses,
                platform_detection_timeout_seconds=0.0,
                log_imported_packages_in_telemetry=False,
                session_parameters={
                    "CLIENT_TELEMETRY_ENABLED": False,
                    "LOCK_TIMEOUT": math.ceil(self.wait_seconds),
                    "TIMEZONE": "UTC",
                    **{f"{kind}_INPUT_FORMAT": "AUTO" for kind in ("DATE", "TIME", "TIMESTAMP")},
                },
            )
        return self._connection

    def _pauses(self) -> Iterator[int]:
        """Yields the seconds between the tries of a request, and then gives up.

        The library would try for ever, and its own limit would also cancel a long statement.
        """
        pause, waited = 1, 0
        while waited <= self.wait_seconds:
            yield pause
            waited, pause = waited + pause, min(2 * pause, 8)
        raise TimeoutError(f"Snowflake kept failing for {self.wait_seconds:g} s (lock_timeout_seconds)")


def _credentials() -> dict[str, str]:
    if key := os.environ.get("SNOWFLAKE_PRIVATE_KEY_PATH"):
        passphrase = os.environ.get("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE")
        return {"private_key_file": key} | ({"private_key_file_pwd": passphrase} if passphrase else {})
    if password := os.environ.get("SNOWFLAKE_PASSWORD"):
        return {"password": password}
    detail = "connector: snowflake needs SNOWFLAKE_PRIVATE_KEY_PATH or SNOWFLAKE_PASSWORD in the environment"
    raise ConfigError("invalid_config", detail)


def _definitions(schema: pa.Schema) -> list[str]:
    return [f"{quote(field.name)} {spell(field.type)}" for field in schema]


def _without_values(error: snowflake.connector.Error) -> str:
    return f"Snowflake refused a value (error {error.errno}). See query {error.sfqid} in its history"
