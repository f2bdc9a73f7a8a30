"""A private DuckDB in memory, in which changes are merged for destinations that cannot do it themselves."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

from filedge_dagster.destinations.duckdb.connect import SETTINGS
from filedge_dagster.destinations.duckdb.database import DuckDB

_MEMORY_LIMIT = "1GB"
_BATCH_ROWS = 122_880


class ScratchDatabase(DuckDB):
    """What does not fit in its memory spills into `folder`. Messages name the real table."""

    caps_memory = False

    def __init__(self, folder: Path, qualified_name: str) -> None:
        settings = {**SETTINGS, "temp_directory": str(folder), "memory_limit": _MEMORY_LIMIT}
        super().__init__(duckdb.connect(":memory:", config=settings), folder, "scratch")
        self.qualified_name = qualified_name

    def tables(self, sql: str) -> Iterator[pa.Table]:
        """Yields the rows of a query as Arrow."""
        with self._errors():
            reader: pa.RecordBatchReader = self._connection.execute(sql).to_arrow_reader(_BATCH_ROWS)
            for batch in reader:
                yield pa.Table.from_batches([batch])

    def close(self) -> None:
        self._connection.close()
