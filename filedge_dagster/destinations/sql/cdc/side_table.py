"""The side table, which remembers the last change of each key, so that a deleted row stays deleted.

An entry counts only while the table agrees with it: a delete while the key has no row, and any other change
while the key's row has its hash.
"""

import hashlib

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.contract import DELETE_COLUMN, HASH_COLUMN
from filedge_dagster.destinations.names import PREFIX, quote
from filedge_dagster.destinations.schema.columns import MappedColumn, definitions, names
from filedge_dagster.destinations.sql.cdc.columns import ChangeColumns
from filedge_dagster.destinations.sql.database import SqlDatabase

_COPY = f"{PREFIX}copy"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def drop(db: SqlDatabase) -> None:
    """Drops the side table, which forgets all earlier changes."""
    if db.describe(name := table_name(db.table_key)) is not None:
        db.execute(f"DROP TABLE {db.in_schema(name)}")


def forget_deliveries(db: SqlDatabase, hashes: str) -> None:
    """Forgets the changes of the deliveries in `hashes`, which is SQL."""
    name = table_name(db.table_key)
    if any(column.name == HASH_COLUMN for column in db.describe(name) or []):
        db.execute(f"DELETE FROM {db.in_schema(name)} WHERE {HASH_COLUMN} IN {hashes}")


def inherit(db: SqlDatabase, former_key: str) -> None:
    """Takes over the side table that belongs to the table's former name."""
    if db.describe(former := table_name(former_key)) is not None:
        drop(db)
        db.execute(f"ALTER TABLE {db.in_schema(former)} RENAME TO {table_name(db.table_key)}")


def table_name(table_key: str) -> str:
    return f"{PREFIX}keys_{digest(table_key)}"


class SideTable:
    """The side table as one call of `Load.stage` needs it."""

    def __init__(self, by: ChangeColumns) -> None:
        self._by, self._db = by, by.db
        self._name = table_name(by.db.table_key)
        self.sql = by.db.in_schema(self._name)
        self.highest = by.sequence._replace(name=by.db.column_name(f"{PREFIX}highest_{by.sequence.field}"))
        self._types = {self._db.column_key(c.name): c.type for c in by.db.describe(self._name) or []}

    def origin(self, field: MappedColumn) -> MappedColumn:
        """The column with the sequence of the change that last gave a field a value."""
        return self._by.sequence._replace(name=f"{PREFIX}origin_{digest(self._db.column_key(field.name))}")

    def has_origin(self, field: MappedColumn) -> bool:
        return self.origin(field).name in self._types

    def has_column(self, name: str) -> bool:
        return self._db.column_key(name) in self._types

    def fits(self) -> bool:
        """Whether the side table has these keys and this sequence, in their present types."""
        wanted = {self._db.column_key(c.name): c.storage.type for c in (*self._by.keys, self.highest)}
        return wanted.items() <= self._types.items() and len(self._keys()) == len(self._by.keys)

    def prepare(self, tracked: list[MappedColumn]) -> None:
        """Creates or alters the side table, with an origin column for each field in `tracked`."""
        by, db = self._by, self._db
        ours = [db.column(DELETE_COLUMN, pa.bool_()), db.column(HASH_COLUMN, pa.string())]
        columns = [*by.keys, self.highest, *ours, *map(self.origin, tracked)]
        wanted = {db.column_key(column.name): column.storage.type for column in columns}
        keys = self._keys()
        if not self._types:
            self._create(columns)
        elif keys != {db.column_key(key.name) for key in by.keys} or not self.has_column(self.highest.name):
            self._refuse_to_forget(keys)
            drop(db)
            self._create(columns)
        elif wanted != self._types:
            self._refuse_unknown_zone()
            self._rebuild(columns)

    def _keys(self) -> set[str]:
        return {name for name in self._types if not name.startswith(PREFIX) and name != HASH_COLUMN}

    def _refuse_to_forget(self, keys: set[str]) -> None:
        """Refuses new keys or a new sequence if the side table knows more than the table shows."""
        db, has_flag = self._db, DELETE_COLUMN in self._types
        # The table itself shows the keys that have rows, and their sequence if it is stored.
        only_deletes = has_flag and self._by.stores_sequence
        entries = f"SELECT 1 FROM {self.sql} WHERE"
        if not db.query(f"{entries} {DELETE_COLUMN if only_deletes else 'TRUE'} LIMIT 1"):
            return
        if has_flag and not db.has_rows() and db.query(f"{entries} NOT {DELETE_COLUMN} LIMIT 1"):
            return  # Someone has emptied the table, which ends its memory.
        raise Unavailable(
            "schema_mismatch",
            f"table {db.qualified_name}: `keys` or `sequence_by` has changed since changes were applied by "
            f"{', '.join(map(repr, sorted(keys)))}, so a late change could bring back a deleted row. "
            "Restore the setting, or drop the table, and all change files in the landing folder apply again",
        )

    def _refuse_unknown_zone(self) -> None:
        """Refuses a sequence that has gained a time zone, if only the side table knows some local time."""
        db, by = self._db, self._by
        local, zoned = (
            {db.column("", pa.timestamp(unit, zone)).storage.type for unit in ("us", "ns")}
            for zone in (None, "UTC")
        )
        before = self._types[db.column_key(self.highest.name)]
        if before not in local - zoned or self.highest.storage.type not in zoned:
            return
        has_origins = any(map(self.has_origin, by.layout.fields))
        shown = (
            f"SELECT 1 FROM {db.target} t WHERE {by.same_key('t', 'm')} AND "
            f"t.{quote(by.sequence.name)} IS NOT NULL"
        )
        if has_origins or db.query(f"SELECT 1 FROM {self.sql} m WHERE NOT EXISTS ({shown}) LIMIT 1"):
            raise Unavailable(
                "schema_mismatch",
                f"table {db.qualified_name}: column {by.sequence.field!r} has gained a time zone, "
                "and earlier "
                "changes are remembered in local time, so a late change could bring back a deleted row. Drop "
                "the table, and all change files in the landing folder apply again. Or, if no older change "
                f"can still arrive, forget them with: DROP TABLE {self.sql}",
            )

    def _create(self, columns: list[MappedColumn]) -> None:
        db = self._db
        db.execute(f"CREATE TABLE {self.sql} ({definitions(columns)})")
        if all(key.storage.sorts for key in self._by.keys):
            for table in (self._name, db.table):
                db.index(table, [key.name for key in self._by.keys])

    def _rebuild(self, columns: list[MappedColumn]) -> None:
        """Recreates the side table with new or widened columns, and keeps its entries."""
        by, db, copy = self._by, self._db, self._db.temporary(_COPY)
        kept = [column for column in columns if self.has_column(column.name)]
        casts = ", ".join(db.cast(quote(column.name), column.storage.type) for column in kept)
        db.execute(f"CREATE TEMPORARY TABLE {_COPY} AS SELECT * FROM {self.sql}")
        drop(db)
        self._create(columns)
        db.execute(f"INSERT INTO {self.sql} ({names(kept)}) SELECT {casts} FROM {copy}")
        db.execute(f"DROP TABLE {copy}")
        if DELETE_COLUMN not in self._types:  # It has only keys and sequences, so the table tells the rest.
            db.execute(f"UPDATE {self.sql} SET {DELETE_COLUMN} = TRUE")
            db.execute(f"""
                UPDATE {self.sql} AS m SET {DELETE_COLUMN} = FALSE, {HASH_COLUMN} = t.{HASH_COLUMN}
                FROM {db.target} t WHERE {by.same_key("t", "m")}""")

    def forget_if_emptied(self) -> None:
        """Forgets all entries, deletes included, if the table has lost every row that they describe."""
        by, db = self._by, self._db
        live = f"NOT m.{DELETE_COLUMN}"
        agree = f"{by.same_key('t', 'm')} AND t.{HASH_COLUMN} = m.{HASH_COLUMN}"
        first = f"SELECT * FROM {self.sql} m WHERE {live} LIMIT 1"
        if not db.query(first):
            return
        for entries in (f"({first})", self.sql):  # One entry nearly always settles it.
            if db.query(f"SELECT 1 FROM {entries} m JOIN {db.target} t ON {agree} WHERE {live} LIMIT 1"):
                return
        db.execute(f"DELETE FROM {self.sql}")
