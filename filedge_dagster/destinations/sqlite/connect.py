"""Opens a SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.destinations import files
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.names import fold
from filedge_dagster.destinations.retry import DatabaseBusy, has_given_up
from filedge_dagster.destinations.sql.table import SqlTable
from filedge_dagster.destinations.sqlite.database import SQLite, errors


@contextmanager
def open_table(connector: DatabaseConnector, name: str, shared: bool) -> Iterator[DestinationTable]:
    if fold(name).removeprefix("main.").startswith("sqlite_"):
        raise ConfigError("invalid_config", "dest_table: SQLite reserves names that start with sqlite_")
    path, timeout = files.database_path(connector), connector.lock_timeout_seconds
    # SQLite's own wait holds new readers off, so a stream of them cannot starve us. It is short, since
    # it logs nothing and ignores Ctrl-C.
    own_wait = 0 if has_given_up(str(path)) else min(timeout, 1)
    with files.locked(path), closing(_connect(path, own_wait)) as connection:
        yield SqlTable(SQLite(connection, path, name, timeout), name)


@contextmanager
def peek_table(connector: DatabaseConnector, name: str) -> Iterator[DestinationTable | None]:
    path, table = files.database_path(connector), None
    with ExitStack() as stack:
        if files.check_writable(path):
            connection = stack.enter_context(closing(_connect(path, 0)))
            with suppress(DatabaseBusy), errors(path):
                # The lock of a reader keeps a load from starting between our statements.
                connection.execute("BEGIN")
                connection.execute("SELECT count(*) FROM sqlite_master")
                table = SqlTable(SQLite(connection, path, name, 0), name)
        yield table


def probe(connector: DatabaseConnector) -> None:
    path = files.database_path(connector)
    if files.check_writable(path):
        # A file in use is most likely being loaded, and a run would wait for it.
        with closing(_connect(path, 0)) as connection, suppress(DatabaseBusy), errors(path):
            connection.execute("SELECT count(*) FROM sqlite_master")


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    with errors(path):
        return sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)
