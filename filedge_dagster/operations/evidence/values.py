"""Compares every value in a table with the file that it was loaded from.

Each row becomes a digest, so memory stays flat. Where files add rows, a delivery must have the same digests
in its file and in the table. Where rows overwrite one another by key, the table's digests must be among those
of the file.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Origin
from filedge_dagster.config.entries import Entry, Pipeline
from filedge_dagster.config.rivet import Rivet, column_key
from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.row_keys import ANY_HASH, RowKey
from filedge_dagster.destinations.contract import DELETE_COLUMN, HASH_COLUMN, ORDER_COLUMN
from filedge_dagster.operations.evidence.digests import (
    Layout,
    digests,
    is_comparable,
    layout_of,
    scratch_database,
    stored_rows,
)
from filedge_dagster.operations.evidence.originals import Originals
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.batches import Counts, stretch_numbers
from filedge_dagster.pipeline.load.source import RowSource
from filedge_dagster.pipeline.reading_config import SHARED, ReadingConfig
from filedge_dagster.pipeline.row_keys import row_keys
from filedge_dagster.pipeline.table import TargetTable
from filedge_dagster.readers.names import fold

_DIFFERING = """
    SELECT owner FROM (
        SELECT owner, count(*) AS rows, sum(digest) AS total FROM in_files GROUP BY owner
    ) f FULL JOIN (
        SELECT owner, count(*) AS rows, sum(digest) AS total FROM in_table GROUP BY owner
    ) t USING (owner) WHERE f.rows IS DISTINCT FROM t.rows OR f.total IS DISTINCT FROM t.total"""
_NOT_IN_FILES = "SELECT DISTINCT owner FROM in_table ANTI JOIN in_files USING (owner, digest)"
_FEW = 20
"""The rows of up to this many deliveries are asked for one by one, and not found in a scan of the table."""


class ValueComparison:
    def __init__(
        self, context: RunContext, target: TargetTable, source: RowSource, markers: Mapping[str, Marker]
    ) -> None:
        self._context, self._target, self._markers = context, target, markers
        self._originals = Originals(context, source, markers)
        self._keys = dict(zip(markers, row_keys(markers.values(), ()), strict=True))
        self._layouts: dict[str, Layout] = {}
        self._left_out: dict[str, dict[str, str | None]] = defaultdict(dict)
        """By delivery id, the columns that are not compared, each with the reason if that is worth telling.
        """

    def findings(self, ids: Collection[str]) -> dict[str, Finding]:
        """Returns, by id, a finding for each delivery that differs or cannot be wholly compared."""
        with self._context.reading() as session:
            configs = session.state.all(ReadingConfig)
        today = self._target.reading_config
        configs[today.digest] = today
        for id_ in ids:
            if earlier := configs.get(self._markers[id_].read_with or ""):
                self._left_out[id_] |= dict.fromkeys(today.columns.keys() - earlier.columns.keys())
        differing = self._differing(ids)
        doubtful = []
        for id_ in differing:
            earlier = configs.get(self._markers[id_].read_with or "")
            if suspects := self._read_otherwise(id_, earlier, today):
                self._left_out[id_] |= suspects
                doubtful.append(id_)
        differing = (differing - set(doubtful)) | self._differing(doubtful)
        return {id_: finding for id_ in ids if (finding := self._finding(id_, id_ in differing))}

    def _read_otherwise(
        self, id_: str, earlier: ReadingConfig | None, today: ReadingConfig
    ) -> dict[str, str]:
        """Returns the columns that the config of a delivery's load may have read in another way."""
        names = [name for name, _ in self._layouts[id_]]
        reason = "the config has changed since it was loaded"
        late = dict.fromkeys(_columns_from(self._context.entry, "manifest"), "its sidecar may have changed")
        if earlier:
            then, now = (config.columns for config in (earlier, today))
            return late | {n: reason for n in names if then.get(n, then[SHARED]) != now.get(n, now[SHARED])}
        if self._markers[id_].read_with:
            return dict.fromkeys(names, reason)
        empty = set(names)
        for batch in stored_rows(self._target.table, self._keys[id_], names):
            empty = {name for name in empty if batch[name].null_count == len(batch)}
        return dict.fromkeys(empty, "it may have been declared after the load")

    def _finding(self, id_: str, differs: bool) -> Finding | None:
        marker = self._markers[id_]
        archive = self._markers.get(marker.container or "")
        path = (archive or marker).path or marker.content_hash
        if cause := self._originals.unreadable.get(id_):
            return Finding.warning(
                "cannot_verify", path, f"the values of {marker.path} were not compared: {cause}"
            )
        if differs:
            way_out = "`reload --all`" if self._target.by_key else "`reload`"
            cause = f"{self._target.table.qualified_name} has other values than {marker.path}"
            return Finding.error(
                "destination_values_mismatch", path, f"{cause}. To put the file's back, use {way_out}"
            )
        if reasons := [f"{name} ({reason})" for name, reason in self._left_out[id_].items() if reason]:
            cause = f"these columns of {marker.path} were not compared: {', '.join(reasons[:10])}"
            return Finding.warning("cannot_verify", path, cause)
        return None

    def _differing(self, ids: Collection[str]) -> set[str]:
        if not ids:
            return set()
        numbers = {id_: number for number, id_ in enumerate(ids)}
        with scratch_database() as database:
            for name in ("in_files", "in_table"):
                database.execute(f"CREATE TABLE {name} (owner INTEGER, digest UBIGINT)")
            while ids := self._digest_files(database, ids, numbers):
                _forget(database, [numbers[id_] for id_ in ids])
            readable = [
                id_ for id_ in numbers if id_ in self._layouts and id_ not in self._originals.unreadable
            ]
            self._digest_table(database, readable, numbers)
            found = {
                owner
                for (owner,) in database.sql(_NOT_IN_FILES if self._target.by_key else _DIFFERING).fetchall()
            }
        return {id_ for id_ in readable if numbers[id_] in found}

    def _digest_files(
        self, database: duckdb.DuckDBPyConnection, ids: Collection[str], numbers: Mapping[str, int]
    ) -> set[str]:
        """Stores the digests of the files' rows. Returns the deliveries to read again, with fewer columns."""
        layouts, again, rows = dict[str, Layout](), set[str](), Counter[str]()

        def restart(dropped: Sequence[str]) -> None:
            _forget(database, [numbers[id_] for id_ in dropped])
            for id_ in dropped:
                del rows[id_]

        for batch, counts in self._originals.read(ids, restart):
            owners = pa.array([numbers[m.delivery_id] for m, _ in counts], pa.int32()).take(
                stretch_numbers(counts)
            )
            alike = defaultdict(list)
            for id_, layout in self._layouts_in(batch, counts):
                again.update([id_] if layouts.setdefault(id_, layout) != layout else [])
                alike[layout].append(numbers[id_])
            rows.update({marker.delivery_id: count for marker, count in counts})
            for layout, own in alike.items():
                wanted = pc.is_in(owners, pa.array(own, pa.int32()))
                if DELETE_COLUMN in batch.column_names:
                    wanted = pc.and_not(wanted, batch[DELETE_COLUMN].combine_chunks())
                pairs = pa.table({"owner": owners, "digest": digests(database, batch, layout)})
                database.from_arrow(pairs.filter(wanted)).insert_into("in_files")
        for id_ in ids:
            if rows[id_] != self._markers[id_].rows:
                self._originals.unreadable.setdefault(id_, "its file now reads as another number of rows")
        for id_ in again:
            if layouts[id_] == self._layouts.get(id_):  # Reading it again has not settled its columns.
                self._originals.unreadable[id_] = "its columns change within it"
        self._layouts |= layouts
        return again - self._originals.unreadable.keys()

    def _layouts_in(self, batch: pa.Table, counts: Counts) -> Iterator[tuple[str, Layout]]:
        """Yields the columns by which each delivery in a batch can be compared."""
        entry, known = self._context.entry, dict[frozenset[str], Layout]()
        common = _never_compared(entry, batch.schema)
        flags = [name for name in batch.column_names if name.startswith(UNCHANGED_PREFIX)]
        for (marker, count), end in zip(counts, accumulate(count for _, count in counts), strict=True):
            left_out = self._left_out[marker.delivery_id]
            left_out |= common
            for flag in flags:
                if pc.any(batch[flag].slice(end - count, count)).as_py():
                    left_out[flag.removeprefix(UNCHANGED_PREFIX)] = "some changes leave it as it was"
            if (
                self._originals.files[marker.delivery_id].path
                != self._markers[marker.container or marker.delivery_id].path
            ):
                left_out |= dict.fromkeys(_columns_from(entry, "file"), "it is read from a copy")
            if (names := frozenset(left_out)) not in known:
                known[names] = layout_of(batch.schema, names)
            yield marker.delivery_id, known[names]

    def _digest_table(
        self, database: duckdb.DuckDBPyConnection, ids: Sequence[str], numbers: Mapping[str, int]
    ) -> None:
        carriers = Counter(marker.content_hash for marker in self._markers.values())
        alike = defaultdict(list)
        for id_ in ids:
            alike[self._layouts[id_]].append(id_)
        done, total = 0, sum(self._markers[id_].rows for id_ in ids)
        for layout, own in alike.items():
            apart = (
                own
                if len(own) <= _FEW < len(ids)
                else [i for i in own if carriers[self._keys[i].content_hash] > 1]
            )
            scans = [(self._keys[id_], [id_]) for id_ in apart]
            scans += [(RowKey(ANY_HASH), rest)] if (rest := list(set(own).difference(apart))) else []
            for key, found in scans:
                hashes = pa.array([self._keys[id_].content_hash for id_ in found])
                owners = pa.array([numbers[id_] for id_ in found], pa.int32())
                for batch in stored_rows(self._target.table, key, [HASH_COLUMN, *dict(layout)]):
                    owner = owners.take(pc.index_in(batch[HASH_COLUMN].cast(pa.string()), hashes))
                    pairs = pa.table({"owner": owner, "digest": digests(database, batch, layout)}).drop_null()
                    database.from_arrow(pairs).insert_into("in_table")
                    self._context.progress("Reading the table", min(done := done + len(pairs), total), total)


def _forget(database: duckdb.DuckDBPyConnection, owners: list[int]) -> None:
    database.execute("DELETE FROM in_files WHERE owner IN (SELECT unnest(?))", [owners])


def _never_compared(entry: Entry, schema: pa.Schema) -> dict[str, str | None]:
    """Returns the columns of a batch that are not stored, or cannot be compared with what is."""
    left_out: dict[str, str | None] = dict.fromkeys((DELETE_COLUMN, ORDER_COLUMN))
    for field in schema:
        if field.name.startswith(UNCHANGED_PREFIX):
            left_out[field.name] = None
        elif not is_comparable(field) and not pa.types.is_null(field.type):
            left_out[field.name] = "its type is not compared"
    declared = entry.columns if isinstance(entry, Pipeline | Rivet) else ()
    key = column_key if isinstance(entry, Rivet) else fold
    encrypted = {key(column.dest) for column in declared if column.encrypt}
    return left_out | {name: "it is encrypted" for name in schema.names if key(name) in encrypted}


def _columns_from(entry: Entry, origin: Origin) -> list[str]:
    return [column.dest for column in entry.columns_from(origin)] if isinstance(entry, Pipeline) else []
