"""The columns by which changes apply, and the SQL that compares them."""

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import ORDER_COLUMN, ChangeKeys
from filedge_dagster.destinations.sql.columns import MappedColumn
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.names import PREFIX, quote
from filedge_dagster.destinations.sql.schema_diff import TableLayout

DELIVERY = f"{PREFIX}delivery"
"""Numbers the deliveries of one call from 0, in the order of arrival. What was there before is below 0."""
STORED = -1
"""The `DELIVERY` of a row of the table, or of a delete that is remembered."""
RANK = f"{PREFIX}rank"


class ChangeColumns:
    """The keys and the sequence of one call of `DestinationTable.apply`."""

    def __init__(self, db: SqlDatabase, layout: TableLayout, by: ChangeKeys) -> None:
        self.db = db
        self.layout = layout
        self.target = db.in_schema(db.table)
        self.keys = [self._stored(name) for name in dict.fromkeys(by.keys)]
        self.stores_sequence = by.sequence != ORDER_COLUMN
        self.sequence = (
            self._stored(by.sequence) if self.stores_sequence else self.extra(ORDER_COLUMN, pa.string())
        )
        if not self.sequence.storage.sorts:
            raise self._mismatch(f"column {by.sequence!r} cannot be the sequence: its values have no order")

    def extra(self, name: str, kind: pa.DataType) -> MappedColumn:
        """A column of our own tables."""
        return MappedColumn(name, name, self.db.storage(pa.field(name, kind)))

    def value(self, column: MappedColumn, alias: str) -> str:
        """A value for sorting and grouping."""
        return self.db.comparable(f"{alias}.{quote(column.name)}", column)

    def key_values(self, alias: str) -> str:
        return ", ".join(self.value(key, alias) for key in self.keys)

    def key_list(self, alias: str) -> str:
        return ", ".join(self._key(key, alias) for key in self.keys)

    def same_key(self, left: str, right: str) -> str:
        return " AND ".join(f"{self._key(key, left)} = {self._key(key, right)}" for key in self.keys)

    def _key(self, key: MappedColumn, alias: str) -> str:
        """A key for testing equality. It has no collation, which would keep the indexes from being used.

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
        raise self._mismatch(f"changes apply by column {field!r}, which is not in the data or has no values")

    def _mismatch(self, difference: str) -> BadInput:
        return BadInput("schema_mismatch", f"table {self.db.qualified_name}: {difference}")


def names(columns: list[MappedColumn], alias: str = "") -> str:
    """The columns as a list in SQL."""
    return ", ".join(f"{alias and alias + '.'}{quote(column.name)}" for column in columns)
