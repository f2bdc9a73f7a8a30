"""The key and sequence columns by which changes apply, and the SQL that compares them."""

import pyarrow as pa

from filedge_dagster.destinations.contract import ORDER_COLUMN, ChangeKeys
from filedge_dagster.destinations.names import PREFIX, quote
from filedge_dagster.destinations.schema.columns import MappedColumn
from filedge_dagster.destinations.schema.diff import TableLayout
from filedge_dagster.destinations.sql.database import SqlDatabase

DELIVERY = f"{PREFIX}delivery"
"""Numbers the deliveries of one call from 0, in the order of arrival. Stored rows get numbers below 0."""
STORED = -1
"""The `DELIVERY` of a row of the table, or of a delete that is remembered."""
RANK = f"{PREFIX}rank"


class ChangeColumns:
    """The keys and the sequence of one call of `Load.stage`."""

    def __init__(self, db: SqlDatabase, layout: TableLayout, by: ChangeKeys) -> None:
        self.db = db
        self.layout = layout
        self.keys = [self._stored(name) for name in dict.fromkeys(by.keys)]
        self.unique = by.unique
        self.stores_sequence = by.sequence != ORDER_COLUMN
        unstored = db.column(ORDER_COLUMN, pa.string())
        self.sequence = self._stored(by.sequence) if self.stores_sequence else unstored
        if not self.sequence.storage.sorts:
            raise db.mismatch(f"column {by.sequence!r} cannot be the sequence: its values have no order")

    def value(self, column: MappedColumn, alias: str) -> str:
        """SQL for a column's value, for sorting and grouping."""
        return self.db.comparable(f"{alias}.{quote(column.name)}", column)

    def key_values(self, alias: str) -> str:
        return ", ".join(self.value(key, alias) for key in self.keys)

    def key_list(self, alias: str) -> str:
        return ", ".join(self._key(key, alias) for key in self.keys)

    def same_key(self, left: str, right: str) -> str:
        return " AND ".join(f"{self._key(key, left)} = {self._key(key, right)}" for key in self.keys)

    def _key(self, key: MappedColumn, alias: str) -> str:
        """SQL for a key in an equality test. It has no collation, which would stop indexes from being used.

        The alias `t` always stands for the user's table.
        """
        if not key.storage.sorts:
            return self.value(key, alias)
        sql = f"{alias}.{quote(key.name)}"
        return self.db.normalized(sql, key) if alias == "t" else sql

    def _stored(self, field: str) -> MappedColumn:
        for column in self.layout.fields:
            if column.field == field:
                return column
        raise self.db.mismatch(f"changes apply by column {field!r}, which is absent or has no values")
