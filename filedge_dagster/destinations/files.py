"""Checks and locks a database that is one file, for DuckDB and SQLite."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.locks import file_lock


def database_path(connector: DatabaseConnector) -> Path:
    """The file's path with links followed, so that every name of a file leads to the same lock."""
    return Path(os.path.realpath(connector.file))


def unavailable(path: Path, cause: object) -> Unavailable:
    return Unavailable("destination_unavailable", f"{path}: {cause}")


@contextmanager
def os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unavailable(path, error.strerror or error) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Creates the file's folder, and holds the file's lock."""
    with os_errors(path):
        check_writable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(path.with_name(f"{path.name}.lock"), str(path)):
        yield


def check_folder(path: Path) -> None:
    """Checks that a folder can be written in, or else created."""
    folder = next(parent for parent in (path, *path.parents) if os.path.exists(parent))
    if not os.path.isdir(folder):
        raise unavailable(path, f"{folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise unavailable(path, f"no permission to write in {folder}")


def check_writable(path: Path) -> bool:
    """Checks that the file and its journal can be written, and returns whether the file has content yet."""
    check_folder(path.parent)
    if not os.path.exists(path):
        return False
    if not os.path.isfile(path):
        raise unavailable(path, "not a regular file")
    if not os.access(path, os.R_OK | os.W_OK):
        raise unavailable(path, "no permission to write to the file")
    return os.path.getsize(path) > 0
