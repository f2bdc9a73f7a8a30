"""A private DuckDB in memory, in which changes are merged for destinations that cannot do it themselves."""

from pathlib import Path

import duckdb

from filedge_dagster.destinations.duckdb.connect import SETTINGS
from filedge_dagster.destinations.duckdb.database import DuckDB
from filedge_dagster.destinations.duckdb.session import DuckDBSession

_MEMORY_LIMIT = "1GB"


class ScratchDatabase(DuckDB):
    """What does not fit in its memory spills into `folder`. Messages name the real table."""

    caps_memory = False

    def __init__(self, folder: Path, qualified_name: str) -> None:
        settings = {**SETTINGS, "temp_directory": str(folder), "memory_limit": _MEMORY_LIMIT}
        super().__init__(DuckDBSession(duckdb.connect(":memory:", config=settings), folder), "scratch")
        self.qualified_name = qualified_name

    def close(self) -> None:
        self._connection.close()
