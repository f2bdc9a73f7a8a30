"""Stores column records in a table beside the markers."""

from collections.abc import Mapping

from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.names import PREFIX, literal, quote
from filedge_dagster.destinations.sql.database import SqlDatabase

RECORD_TABLE = f"{PREFIX}columns"


class ColumnRecords:
    """The records of one table: the Arrow type of each column, by `SqlDatabase.column_key`."""

    def __init__(self, db: SqlDatabase) -> None:
        self._db = db
        self._sql = quote(*db.marker_schema, RECORD_TABLE)

    def definition(self) -> str:
        columns = "table_name TEXT NOT NULL, column_name TEXT NOT NULL, arrow_type TEXT NOT NULL"
        return f"CREATE TABLE {self._sql} ({columns})"

    def read(self, table_key: str | None = None) -> dict[str, str]:
        return dict(self._db.query(f"SELECT column_name, arrow_type FROM {self._rows(table_key)}"))

    def write(self, types: Mapping[str, str]) -> None:
        key = literal(self._db.table_key)
        rows = ", ".join(f"({key}, {literal(name)}, {literal(kind)})" for name, kind in types.items())
        self._db.execute(f"DELETE FROM {self._rows()}")
        self._db.execute(f"INSERT INTO {self._sql} VALUES {rows}")

    def former_key(self) -> str | None:
        """The table's key before it was renamed: that of a missing table whose markers match its rows."""
        db = self._db
        schema = db.table_key[: -len(db.table)]
        hashes = f"SELECT {HASH_COLUMN} FROM {db.target}"
        found = db.query(f"""
            SELECT table_name FROM {db.marker_table} WHERE content_hash IN ({hashes})
            GROUP BY 1 ORDER BY count(*) DESC, 1""")
        keys: list[str] = [row[0] for row in found if row[0].startswith(schema)]
        if db.table_key in keys:
            return None
        return next((key for key in keys if db.describe(key.removeprefix(schema)) is None), None)

    def _rows(self, table_key: str | None = None) -> str:
        return f"{self._sql} WHERE table_name = {literal(table_key or self._db.table_key)}"
