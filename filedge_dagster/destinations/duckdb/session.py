"""A connection to DuckDB, which the tables in one file can take turns to use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from filedge_dagster.destinations import files
from filedge_dagster.destinations.duckdb.errors import cause


class DuckDBSession:
    """A connection with our settings. No other can write the file, so its catalog changes only through us."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path) -> None:
        self.connection = connection
        self.path = path
        self._answers: dict[str, list[tuple[Any, ...]]] = {}
        with self._errors():
            connection.execute(
                "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false"
            )
        self.catalog: str = self.ask_catalog("SELECT current_database()")[0][0]

    def ask_catalog(self, sql: str) -> list[tuple[Any, ...]]:
        """Returns the rows of a query on the catalog, and remembers them until `forget_catalog`."""
        if sql not in self._answers:
            with self._errors():
                self._answers[sql] = self.connection.execute(sql).fetchall()
        return self._answers[sql]

    def forget_catalog(self) -> None:
        self._answers.clear()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise files.unavailable(self.path, cause(error)) from error
