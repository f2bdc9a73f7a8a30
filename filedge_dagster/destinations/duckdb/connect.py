"""Opens a DuckDB file."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

import duckdb

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.destinations import files
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.duckdb.database import DuckDB
from filedge_dagster.destinations.duckdb.errors import cause
from filedge_dagster.destinations.duckdb.session import DuckDBSession
from filedge_dagster.destinations.retry import DatabaseBusy, retry_while_busy
from filedge_dagster.destinations.reuse import reusable
from filedge_dagster.destinations.sql.table import SqlTable

SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # With more, each insert leaves part-filled row groups that are compressed a second time.
    "threads": 1,
    # Compress each row group as it fills, while the next is being read, and not five at the commit.
    "write_buffer_row_group_count": 1,
    # A larger commit goes straight into the file. Closing would write it there from the log anyway.
    "wal_autocheckpoint": "4MB",
}
_HELD = ("Could not set lock", "different configuration", "already attached")


@contextmanager
def open_table(connector: DatabaseConnector, name: str, shared: bool) -> Iterator[DestinationTable]:
    path = files.database_path(connector)
    with reusable(path, lambda: _open_file(path, connector.lock_timeout_seconds)) as session:
        yield SqlTable(DuckDB(session, name), name)


@contextmanager
def _open_file(path: Path, timeout_seconds: float) -> Iterator[DuckDBSession]:
    with files.locked(path):
        if not files.check_writable(path):
            _create(path)
        with closing(retry_while_busy(lambda: _connect(path), timeout_seconds, str(path))) as connection:
            yield DuckDBSession(connection, path)


@contextmanager
def peek_table(connector: DatabaseConnector, name: str) -> Iterator[DestinationTable | None]:
    path, connection = files.database_path(connector), None
    if files.check_writable(path):
        with suppress(DatabaseBusy):
            connection = _connect(path, read_only=True)
    with closing(connection) if connection else nullcontext():
        yield SqlTable(DuckDB(DuckDBSession(connection, path), name), name) if connection else None


def probe(connector: DatabaseConnector) -> None:
    path = files.database_path(connector)
    if files.check_writable(path):
        with suppress(DatabaseBusy):  # It is in use, most likely by a load, and a run would wait for it.
            _connect(path, read_only=True).close()


def _connect(path: Path, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    settings = {**SETTINGS, "temp_directory": f"{path}.tmp"}
    try:
        # The prefix stops DuckDB from taking the file for SQLite, CSV or Parquet. It would end up in the
        # default name of the temporary folder too.
        return duckdb.connect(f"duckdb:{path}", read_only=read_only, config=settings)
    except duckdb.Error as error:
        if any(sign in str(error) for sign in _HELD):
            detail = f"another program holds {path}: {cause(error)}"
            raise DatabaseBusy("destination_locked", detail) from error
        raise files.unavailable(path, cause(error)) from error


def _create(path: Path) -> None:
    """Creates the file under another name first, because DuckDB cannot open one that a kill cut short."""
    draft = path.with_name(f".{path.name}.new")
    with files.os_errors(path):
        draft.unlink(missing_ok=True)
        _connect(draft).close()
        # The log of a database that was deleted must not be played into this one.
        for ending in (".wal", ".wal.checkpoint", ".checkpoint.wal", ".wal.recovery"):
            path.with_name(path.name + ending).unlink(missing_ok=True)
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
