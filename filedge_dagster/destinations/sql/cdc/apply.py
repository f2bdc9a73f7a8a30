"""Applies changes by key, in four steps.

It stages the changes in a temporary table, adds what the table and its side table hold for their keys, picks
the last row of each key, and writes the winners that are new to both tables.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import DELETE_COLUMN, HASH_COLUMN, ChangeKeys
from filedge_dagster.destinations.names import PREFIX, quote
from filedge_dagster.destinations.schema.arrays import plain, regroup
from filedge_dagster.destinations.schema.columns import MappedColumn, definitions, names
from filedge_dagster.destinations.schema.diff import TableLayout
from filedge_dagster.destinations.sql.cdc.columns import DELIVERY, RANK, STORED, ChangeColumns
from filedge_dagster.destinations.sql.cdc.sequences import sort_key
from filedge_dagster.destinations.sql.cdc.side_table import SideTable, digest
from filedge_dagster.destinations.sql.database import SqlDatabase

_STAGED, _WINNERS, _SOURCES = f"{PREFIX}staged", f"{PREFIX}winners", f"{PREFIX}sources"
_COPIES = f"{PREFIX}copies"


class ChangeApplier:
    """Applies the changes of one call of `Load.stage`."""

    def __init__(
        self,
        db: SqlDatabase,
        layout: TableLayout,
        by: ChangeKeys,
        fetch: Callable[["ChangeApplier"], None] | None = None,
    ) -> None:
        """If `db` holds only a part of the table, `fetch` copies in what is stored for the staged keys."""
        self.fetch = fetch
        self.db = db
        self.layout = layout
        self.by = ChangeColumns(db, layout, by)
        self.side = SideTable(self.by)
        self.staged, self.winners = db.temporary(_STAGED), db.temporary(_WINNERS)
        self.flags: dict[MappedColumn, MappedColumn] = {}
        """For each field that some change leaves as it was, the staged column that says where."""

    def apply(self, batches: Iterable[pa.Table], ingested_at: pa.ChunkedArray) -> None:
        db, by = self.db, self.by
        if self._stage(batches, ingested_at):
            tracked = [f for f in self.layout.fields if f in self.flags or self.side.has_origin(f)]
            if self.fetch:
                self.fetch(self)
            self.side.prepare(tracked)
            if not self.fetch:
                self.side.forget_if_emptied()
            db.analyze(self.staged)
            self._stage_stored(tracked)
            position = sort_key(by, self.staged)
            self._refuse_ties(position)
            latest_first = f"{position} DESC NULLS LAST, {DELIVERY} DESC"
            self._pick_winners(latest_first)
            for place, field in enumerate(tracked):
                self._fill_unchanged(field, STORED - 1 - place, latest_first)
            self._write(tracked)
            db.execute(f"DROP TABLE {self.winners}")
        db.execute(f"DROP TABLE {self.staged}")

    def _stage(self, batches: Iterable[pa.Table], ingested_at: pa.ChunkedArray) -> bool:
        """Copies the changes to the temporary table, and returns whether there were any."""
        db, by, layout = self.db, self.by, self.layout
        ours = [layout.hash, db.column(DELETE_COLUMN, pa.bool_()), db.column(DELIVERY, pa.int64())]
        columns = [*layout.fields, *ours]
        if not by.stores_sequence:
            columns.append(by.sequence)
        db.execute(f"CREATE TEMPORARY TABLE {_STAGED} ({definitions([*columns, layout.time])})")
        numbers: dict[str, int] = {}
        for sent, alike in groupby(batches, lambda batch: batch.column_names):
            flags = [self._flag(f) for f in layout.fields if UNCHANGED_PREFIX + f.field in sent]
            rows = self._numbered(alike, numbers)
            db.insert(self.staged, [*columns, *flags], rows, {layout.time: ingested_at})
        return bool(numbers)

    def _flag(self, field: MappedColumn) -> MappedColumn:
        if field not in self.flags:
            flag = self.db.column(UNCHANGED_PREFIX + field.field, pa.bool_())
            self.flags[field] = flag._replace(name=UNCHANGED_PREFIX + digest(field.field))
            self.db.execute(f"ALTER TABLE {self.staged} ADD COLUMN {self.flags[field].definition}")
        return self.flags[field]

    def _numbered(self, batches: Iterable[pa.Table], numbers: dict[str, int]) -> Iterator[pa.Table]:
        """The batches, checked for nulls, with each row's delivery numbered in the order of arrival."""
        for batch in regroup(batches, 65_536, 16 << 20):
            hashes = pa.concat_arrays([plain(chunk) for chunk in batch[HASH_COLUMN].chunks])
            for column in [*self.by.keys, self.by.sequence]:
                nulls = batch[column.field].is_null()
                if pc.any(nulls).as_py():
                    role = "key" if column in self.by.keys else "sequence"
                    delivery = hashes.filter(nulls)[0].as_py()
                    detail = f"column {column.field!r}: the {role} is null (delivery {delivery[:12]})"
                    raise BadInput("invalid_change", detail)
            encoded = hashes.dictionary_encode()
            order = [numbers.setdefault(found, len(numbers)) for found in encoded.dictionary.to_pylist()]
            yield batch.append_column(DELIVERY, pa.array(order, pa.int64()).take(encoded.indices))

    def _stage_stored(self, tracked: list[MappedColumn]) -> None:
        """Stages the stored rows and remembered deletes of the changed keys, and the cells they may keep."""
        db, by, side = self.db, self.by, self.side

        def stage(number: int, deleted: str, values: dict[MappedColumn, str], source: str) -> None:
            listed = f"{DELIVERY}, {DELETE_COLUMN}, {names(values)}"
            selected = f"{number}, {deleted}, {', '.join(values.values())}"
            db.execute(f"INSERT INTO {self.staged} ({listed}) SELECT {selected} {source}")

        changed = f"SELECT {by.key_list('s')} FROM {self.staged} s"
        keys = {key: db.normalized(f"t.{quote(key.name)}", key) for key in by.keys}
        highest = sequence = f"m.{quote(side.highest.name)}"
        if by.stores_sequence:
            sequence = f"coalesce({db.normalized(f't.{quote(by.sequence.name)}', by.sequence)}, {highest})"
        rows = f"""
            FROM {db.target} t LEFT JOIN {side.sql} m
            ON {by.same_key("m", "t")} AND m.{HASH_COLUMN} = t.{HASH_COLUMN} AND NOT m.{DELETE_COLUMN}
            WHERE ({by.key_list("t")}) IN ({changed})"""
        deletes = f"""
            FROM {side.sql} m WHERE m.{DELETE_COLUMN} AND ({by.key_list("m")}) IN ({changed})
            AND NOT EXISTS (SELECT 1 FROM {db.target} t WHERE {by.same_key("t", "m")})"""
        stage(STORED, "FALSE", {by.sequence: sequence, **keys}, rows)
        stage(STORED, "TRUE", {by.sequence: highest, **{key: names([key], "m") for key in keys}}, deletes)
        for place, field in enumerate(tracked):
            origin = f"coalesce(m.{side.origin(field).name}, {sequence})"
            cells = {by.sequence: origin, field: names([field], "t"), **keys}
            stage(STORED - 1 - place, "FALSE", cells, rows)

    def _refuse_ties(self, position: str) -> None:
        """Refuses a delivery that has different rows at the highest sequence of one key."""
        by, keys = self.by, self.by.key_values("s")
        changes = f"{self.staged} s WHERE {DELIVERY} > {STORED}"
        repeated = f"GROUP BY {keys}, {position}{'' if by.unique else ', ' + DELIVERY} HAVING count(*) > 1"
        if not self.db.query(f"SELECT 1 FROM {changes} {repeated} LIMIT 1"):
            return
        if by.unique:
            raise BadInput(
                "duplicate_key",
                f"a value of the key ({', '.join(key.field for key in by.keys)}) is in the file twice. "
                "Have the sender send each key once, or use `write_mode: cdc` with a `sequence_by`",
            )
        grouped = [self.layout.hash, *by.keys]
        compared = [by.value(column, "s") for column in [*grouped, *self.layout.fields]]
        compared += [DELETE_COLUMN, *(f"coalesce({flag.name}, FALSE)" for flag in self.flags.values())]
        values = ", ".join(f"{value} AS c{place}" for place, value in enumerate(compared))
        group = ", ".join(f"c{place}" for place in range(len(grouped)))
        rank = f"rank() OVER (PARTITION BY {keys}, {DELIVERY} ORDER BY {position} DESC)"
        ties = self.db.query(f"""
            SELECT c0 FROM (
                SELECT DISTINCT {values} FROM (SELECT s.*, {rank} AS {RANK} FROM {changes}) s WHERE {RANK} = 1
            ) d GROUP BY {group} HAVING count(*) > 1 LIMIT 1""")
        if ties:
            detail = (
                f"different rows for one key ({', '.join(key.field for key in by.keys)}) share its highest "
                f"sequence in column {by.sequence.field!r} (delivery {ties[0][0][:12]}). "
                "Set `sequence_by` to a column that tells them apart"
            )
            raise BadInput("invalid_change", detail)

    def _pick_winners(self, latest_first: str) -> None:
        """Keeps each key's last row, with the number of rows that the table has for the key."""
        window = f"PARTITION BY {self.by.key_values('s')} ORDER BY {latest_first}"
        self.db.execute(f"""
            CREATE TEMPORARY TABLE {_WINNERS} AS SELECT * FROM (
                SELECT s.*, row_number() OVER ({window}) AS {RANK},
                    count(CASE WHEN {DELIVERY} = {STORED} AND NOT {DELETE_COLUMN} THEN 1 END)
                    OVER ({window} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS {_COPIES}
                FROM {self.staged} s WHERE {DELIVERY} >= {STORED}
            ) s WHERE {RANK} = 1""")
        self.db.analyze(self.winners)

    def _fill_unchanged(self, field: MappedColumn, stored_cells: int, latest_first: str) -> None:
        """Gives a field the value of the last change that had one, even if that change came late."""
        db, by, name = self.db, self.by, quote(field.name)
        sources, origin, sequence = db.temporary(_SOURCES), self.side.origin(field), quote(by.sequence.name)
        has_value = f"{self.flags[field].name} IS NOT TRUE" if field in self.flags else "TRUE"
        db.execute(f"""
            CREATE TEMPORARY TABLE {_SOURCES} AS SELECT * FROM (
                SELECT {names([*dict.fromkeys([*by.keys, by.sequence, field])])}, {DELIVERY}, {DELETE_COLUMN},
                    row_number() OVER (PARTITION BY {by.key_values("s")} ORDER BY {latest_first}) AS {RANK}
                FROM {self.staged} s
                WHERE {DELETE_COLUMN} OR {DELIVERY} = {stored_cells}
                OR ({DELIVERY} > {STORED} AND {has_value})
            ) s WHERE {RANK} = 1 AND NOT {DELETE_COLUMN}""")
        db.analyze(sources)
        joined = f"{self.winners} w LEFT JOIN {sources} s ON {by.same_key('s', 'w')}"
        if db.query(f"SELECT 1 FROM {joined} WHERE NOT w.{DELETE_COLUMN} AND s.{RANK} IS NULL LIMIT 1"):
            raise BadInput(
                "no_earlier_value",
                f"column {field.field!r}: a change leaves it as it was, and its key has no earlier value. "
                "Load the earlier changes or a snapshot first, and then requeue this file",
            )
        db.execute(f"ALTER TABLE {self.winners} ADD COLUMN {origin.definition}")
        db.execute(f"""
            UPDATE {self.winners} AS w SET {name} = s.{name}, {origin.name} = s.{sequence}
            FROM {sources} s WHERE {by.same_key("s", "w")}""")
        late = f"FROM {joined} WHERE w.{DELIVERY} = {STORED} AND s.{DELIVERY} > {STORED}"
        in_table, in_side = (f"{late} AND {by.same_key(alias, 's')}" for alias in "tm")
        db.execute(f"UPDATE {db.or_abort} {db.target} AS t SET {name} = s.{name} {in_table}")
        db.execute(f"UPDATE {self.side.sql} AS m SET {origin.name} = s.{sequence} {in_side}")
        db.execute(f"DROP TABLE {sources}")

    def _write(self, tracked: list[MappedColumn]) -> None:
        """Writes the new winners. A key that `append` left with several rows ends up with one."""
        db, by, layout, side = self.db, self.by, self.layout, self.side
        new = f"FROM {self.winners} w WHERE w.{DELIVERY} > {STORED}"
        changed = f"SELECT {by.key_list('w')} {new}"
        stored = [*layout.fields, layout.hash, layout.time]
        assignments = ", ".join(f"{quote(c.name)} = w.{quote(c.name)}" for c in stored if c not in by.keys)
        assignments += "".join(f", {quote(name)} = NULL" for name in layout.absent)
        db.execute(f"""
            DELETE FROM {db.target} AS t
            WHERE ({by.key_list("t")}) IN ({changed} AND ({DELETE_COLUMN} OR {_COPIES} > 1))""")
        db.execute(f"""
            UPDATE {db.or_abort} {db.target} AS t SET {assignments}
            {new} AND {_COPIES} = 1 AND NOT w.{DELETE_COLUMN} AND {by.same_key("t", "w")}""")
        db.execute(f"""
            INSERT {db.or_abort} INTO {db.target} ({names(stored)})
            SELECT {names(stored)} {new} AND {_COPIES} <> 1 AND NOT {DELETE_COLUMN}""")
        remembered = f"{names([*by.keys, *map(side.origin, tracked)])}, {DELETE_COLUMN}, {HASH_COLUMN}"
        db.execute(f"DELETE FROM {side.sql} AS m WHERE ({by.key_list('m')}) IN ({changed})")
        db.execute(f"""
            INSERT INTO {side.sql} ({remembered}, {quote(side.highest.name)})
            SELECT {remembered}, {quote(by.sequence.name)} {new}""")
