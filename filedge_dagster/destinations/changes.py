"""Applies changes by key.

Changes go to a temporary table, are cut down to one winner for each key, and then replace the table's rows.
A side table remembers each key's highest sequence, so that a deleted row stays deleted.
"""

import hashlib
import logging
from collections.abc import Iterable, Iterator

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations import compute as pc
from filedge_dagster.destinations.arrays import plain, regroup
from filedge_dagster.destinations.columns import Column
from filedge_dagster.destinations.contract import DELETE_COLUMN, HASH_COLUMN, ORDER_COLUMN, ChangeKeys
from filedge_dagster.destinations.database import Database
from filedge_dagster.destinations.fitting import Layout
from filedge_dagster.destinations.names import PREFIX, quote

log = logging.getLogger(__name__)

_DELIVERY, _RANK = f"{PREFIX}delivery", f"{PREFIX}rank"
_STAGED, _WINNERS = f"{PREFIX}staged", f"{PREFIX}winners"


def side_table(db: Database) -> str:
    return f"{PREFIX}keys_{_digest(db.table_key)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def forget_changes(db: Database) -> None:
    if db.describe(side_table(db)) is not None:
        db.execute(f"DROP TABLE {db.in_schema(side_table(db))}")


class Changes:
    """One call of `Table.apply`."""

    def __init__(self, db: Database, layout: Layout, by: ChangeKeys) -> None:
        self.db = db
        self.layout = layout
        self.target = db.in_schema(db.table)
        self.side = db.in_schema(side_table(db))
        self.staged, self.winners = db.temporary(_STAGED), db.temporary(_WINNERS)
        self.unstored = [self._extra(DELETE_COLUMN, pa.bool_()), self._extra(_DELIVERY, pa.int64())]
        if by.sequence == ORDER_COLUMN:
            self.unstored.append(self._extra(ORDER_COLUMN, pa.string()))
        self.keys = [self._column(name) for name in dict.fromkeys(by.keys)]
        self.sequence = self._column(by.sequence)
        if not self.sequence.storage.sorts:
            raise self._mismatch(f"column {by.sequence!r} cannot be the sequence: its values have no order")
        self.highest = self.sequence._replace(name=db.column_name(f"{PREFIX}highest_{by.sequence}"))

    def apply(self, batches: Iterable[pa.Table], ingested_at: pa.Array) -> None:
        db, layout = self.db, self.layout
        columns = [*layout.fields, layout.hash, *self.unstored]
        definitions = ", ".join(column.definition for column in [*columns, layout.time])
        db.execute(f"CREATE TEMPORARY TABLE {_STAGED} ({definitions})")
        db.insert(self.staged, columns, self._numbered(batches), {layout.time: ingested_at})
        db.analyze(self.staged)
        self._refuse_ties()
        self._create_side_table()
        self._pick_winners()
        self._write()
        db.execute(f"DROP TABLE {self.staged}")
        db.execute(f"DROP TABLE {self.winners}")

    def _numbered(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The batches, checked for nulls, with each row's delivery numbered in the order of arrival."""
        numbers: dict[str, int] = {}
        for batch in regroup(batches, 65_536, 16 << 20):
            hashes = pa.concat_arrays([plain(chunk) for chunk in batch[HASH_COLUMN].chunks])
            for column in [*self.keys, self.sequence]:
                nulls = batch[column.field].is_null()
                if pc.any(nulls).as_py():
                    role = "key" if column in self.keys else "sequence"
                    delivery = hashes.filter(nulls)[0].as_py()
                    detail = f"column {column.field!r}: the {role} is null (delivery {delivery[:12]})"
                    raise BadInput("invalid_change", detail)
            encoded = hashes.dictionary_encode()
            order = [numbers.setdefault(found, len(numbers)) for found in encoded.dictionary.to_pylist()]
            yield batch.append_column(_DELIVERY, pa.array(order, pa.int64()).take(encoded.indices))

    def _refuse_ties(self) -> None:
        keys, sequence = self._list(self.keys, "s"), self._value(self.sequence, "s")
        repeats = (
            f"SELECT 1 FROM {self.staged} s GROUP BY {keys}, {sequence}, {_DELIVERY} HAVING count(*) > 1"
        )
        if not self.db.query(f"{repeats} LIMIT 1"):
            return
        shown = [*self.keys, self.layout.hash, self.sequence]
        compared = [*shown, *self.layout.fields, self.unstored[0]]
        values = ", ".join(f"{self._value(column, 's')} AS c{place}" for place, column in enumerate(compared))
        group = ", ".join(f"c{place}" for place in range(len(shown)))
        texts = ", ".join(f"CAST(c{place} AS TEXT)" for place in range(len(shown)))
        rank = f"rank() OVER (PARTITION BY {keys}, {_DELIVERY} ORDER BY {sequence} DESC)"
        ties = self.db.query(f"""
            SELECT {texts} FROM (
                SELECT DISTINCT {values} FROM (SELECT s.*, {rank} AS {_RANK} FROM {self.staged} s) s
                WHERE {_RANK} = 1
            ) d GROUP BY {group} HAVING count(*) > 1 LIMIT 1""")
        if ties:
            *key, delivery, highest = ties[0]
            named = ", ".join(f"{c.field} = {value[:80]!r}" for c, value in zip(self.keys, key, strict=True))
            detail = (
                f"different rows for the key {named} share its highest sequence, "
                f"{self.sequence.field} = {highest[:80]!r} (delivery {delivery[:12]})"
            )
            raise BadInput("invalid_change", detail)

    def _create_side_table(self) -> None:
        db, name = self.db, side_table(self.db)
        columns = [*self.keys, self.highest]
        if (existing := db.describe(name)) is not None:
            types = {db.column_key(column.name): column.type for column in existing}
            if types.keys() == {db.column_key(column.name) for column in columns}:
                if not all(db.same_type(c.storage.type, types[db.column_key(c.name)]) for c in columns):
                    self._retype_side_table()
                return
            log.warning(
                "The keys or the sequence of %s changed: earlier deletes are forgotten", db.qualified_name
            )
            forget_changes(db)
        db.execute(f"CREATE TABLE {self.side} ({', '.join(column.definition for column in columns)})")
        self._index()

    def _retype_side_table(self) -> None:
        """Follow a column that the user has widened, such as Filedge's INTEGER."""
        db, columns = self.db, [*self.keys, self.highest]
        names = ", ".join(quote(column.name) for column in columns)
        casts = ", ".join(f"CAST({quote(column.name)} AS {column.storage.type})" for column in columns)
        db.execute(f"CREATE TEMPORARY TABLE {_WINNERS} AS SELECT {names} FROM {self.side}")
        forget_changes(db)
        self._create_side_table()
        db.execute(f"INSERT INTO {self.side} ({names}) SELECT {casts} FROM {self.winners}")
        db.execute(f"DROP TABLE {self.winners}")

    def _index(self) -> None:
        name = side_table(self.db)
        if all(key.storage.sorts for key in self.keys):
            keys = ", ".join(quote(key.name) for key in self.keys)
            self.db.index(f"{name}_side", name, keys)
            self.db.index(f"{name}_{_digest(keys)}", self.db.table, keys)

    def _pick_winners(self) -> None:
        db, sequence = self.db, self._value(self.sequence, "s")
        order = f"PARTITION BY {self._list(self.keys, 's')} ORDER BY {sequence} DESC, {_DELIVERY} DESC"
        db.execute(f"""
            CREATE TEMPORARY TABLE {_WINNERS} AS SELECT * FROM (
                SELECT s.*, row_number() OVER ({order}) AS {_RANK} FROM {self.staged} s
            ) s WHERE {_RANK} = 1""")
        db.analyze(self.winners)
        self._drop_beaten(self.side, self.highest)
        if self.sequence in self.layout.fields:  # Rows that Filedge or `append` wrote have no memory.
            self._drop_beaten(self.target, self.sequence)

    def _drop_beaten(self, table: str, sequence: Column) -> None:
        same_key = " AND ".join(f"{self._key(key, 't', table)} = {self._key(key, 's')}" for key in self.keys)
        known = self.db.comparable(self.db.as_we_write(f"t.{quote(sequence.name)}", sequence), sequence)
        self.db.execute(f"""
            DELETE FROM {self.winners} AS w WHERE ({self._key_list("w")}) IN (
                SELECT {self._key_list("s")} FROM {self.winners} s JOIN {table} t ON {same_key}
                WHERE {known} > {self._value(self.sequence, "s")})""")

    def _write(self) -> None:
        db, layout = self.db, self.layout
        changed = f"SELECT {self._key_list('s')} FROM {self.winners} s"
        for table in (self.target, self.side):
            db.execute(f"DELETE FROM {table} AS t WHERE ({self._key_list('t', table)}) IN ({changed})")
        stored = ", ".join(quote(column.name) for column in [*layout.fields, layout.hash, layout.time])
        db.execute(f"""
            INSERT INTO {self.target} ({stored})
            SELECT {stored} FROM {self.winners} WHERE NOT {DELETE_COLUMN}""")
        keys = ", ".join(quote(key.name) for key in self.keys)
        db.execute(f"""
            INSERT INTO {self.side} ({keys}, {quote(self.highest.name)})
            SELECT {keys}, {quote(self.sequence.name)} FROM {self.winners}""")

    def _value(self, column: Column, alias: str) -> str:
        return self.db.comparable(f"{alias}.{quote(column.name)}", column)

    def _list(self, columns: list[Column], alias: str) -> str:
        return ", ".join(self._value(column, alias) for column in columns)

    def _key(self, key: Column, alias: str, table: str = "") -> str:
        """A key for testing equality. It has no collation, which would keep the indexes from being used."""
        if not key.storage.sorts:
            return self._value(key, alias)
        sql = f"{alias}.{quote(key.name)}"
        return self.db.as_we_write(sql, key) if table == self.target else sql

    def _key_list(self, alias: str, table: str = "") -> str:
        return ", ".join(self._key(key, alias, table) for key in self.keys)

    def _extra(self, name: str, kind: pa.DataType) -> Column:
        return Column(name, name, self.db.storage(pa.field(name, kind)))

    def _column(self, field: str) -> Column:
        for column in [*self.layout.fields, *self.unstored]:
            if column.field == field:
                return column
        raise self._mismatch(f"changes apply by column {field!r}, which is not in the data")

    def _mismatch(self, difference: str) -> BadInput:
        return BadInput("schema_mismatch", f"table {self.db.qualified_name}: {difference}")
