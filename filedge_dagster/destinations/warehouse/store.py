"""Implements `PackageStore` on a warehouse's client. A subclass adds the rules for types and names."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.markers import MARKER_SCHEMA, from_rows
from filedge_dagster.destinations.packages.state import TableState
from filedge_dagster.destinations.packages.store import LoadPackage, PackageStore, Part
from filedge_dagster.destinations.schema.columns import ExistingColumn
from filedge_dagster.destinations.warehouse import replacement
from filedge_dagster.destinations.warehouse.client import Statement, WarehouseClient
from filedge_dagster.destinations.warehouse.commit import PackageCommit, StagedRows
from filedge_dagster.destinations.warehouse.staging import StagingTable
from filedge_dagster.destinations.warehouse.statements import StatementWriter, StoredTable, is_small
from filedge_dagster.destinations.warehouse.tables import TableSet
from filedge_dagster.destinations.warehouse.types import check_values


class WarehouseStore(PackageStore):
    """One table of a warehouse. A plan made from reads that are newer than the head cannot commit."""

    def __init__(self, client: WarehouseClient, name: str) -> None:
        self.qualified_name = f"{client.namespace}.{name}"
        self._client = client
        self._tables = TableSet(client, name)
        self._row_count: int | None = None
        self._staged: dict[tuple[Part, pa.Schema], StagedRows] = {}
        self._new_keys_table: str | None = None

    def refresh(self) -> TableState:
        self._row_count = None
        self._tables.refresh()
        return self._tables.head.state

    def describe(self, part: Part) -> list[ExistingColumn] | None:
        if (table := self._table(part)) is None:
            return None
        return [
            ExistingColumn(name, c.type, c.generated, c.nullable, pa.string() if c.arrow is None else c.arrow)
            for name, c in table.columns.items()
            if not replacement.is_passing(name)
        ]

    def read_markers(self, ids: Collection[str] | None, after: int | None) -> list[Marker]:
        if (table := self._tables.markers) is None:
            return []
        match = None if ids is None else pa.table({"delivery_id": pa.array(list(ids), pa.string())})
        also = "" if after is None else f" AND {table.value('sequence')} > {after:d}"
        found = self._select(table, MARKER_SCHEMA.names, match, also)
        return [marker for rows in found for marker in from_rows(rows)]

    def row_count(self) -> int:
        if self._row_count is None:
            query = f"SELECT COUNT(*) FROM {self._client.table(self._tables.name)}"
            self._row_count = int(self._client.rows(query)[0][0])
        return self._row_count

    def has_values(self, column: str, *, only_loaded: bool = False) -> bool:
        if (table := self._tables.rows) is None:
            return False
        names = [column, HASH_COLUMN] if only_loaded else [column]
        where = " AND ".join(f"{table.value(name)} IS NOT NULL" for name in names)
        return bool(self._client.rows(f"SELECT 1 AS found FROM {table.aliased} WHERE {where} LIMIT 1"))

    def read(self, part: Part, columns: Sequence[str], match: pa.Table | None = None) -> Iterator[pa.Table]:
        if table := self._table(part):
            yield from self._select(table, columns, match)

    def count_by(self, columns: Sequence[str], match: pa.Table | None = None) -> Iterator[pa.Table]:
        if (table := self._tables.rows) is None:
            return
        schema = table.schema(columns).append(pa.field("count", pa.int64()))
        listed = table.selected(columns)
        query = f"SELECT {', '.join([*listed, 'COUNT(*)'])} FROM {table.aliased}"
        grouping = f" GROUP BY {', '.join(listed)}" if columns else ""
        with StatementWriter(self._client) as writer:
            # Counting every group costs less than staging many keys.
            for where in writer.conditions(table, match if match and is_small(match) else None):
                yield from self._client.read(
                    where._replace(sql=f"{query} WHERE {where.sql}{grouping}"), schema
                )

    def stage(self, part: Part, columns: Sequence[ExistingColumn], batches: Iterator[pa.Table]) -> StagedRows:
        """Adds to an earlier call's table where it can, so that files of many schemas make few uploads."""
        from filedge_dagster.destinations.packages.matching import conformed

        first = next(batches, None)
        given = set(first.column_names if first is not None else ())
        defaults = {column.name for column in columns if column.generated}
        schema = pa.schema((c.name, c.arrow) for c in columns if c.name in given or c.name not in defaults)
        staged = self._staged.setdefault((part, schema), StagedRows(StagingTable(self._client, schema)))
        table = self._table(part)
        lengths = {name: column.max_length for name, column in table.columns.items()} if table else {}
        batch = first
        while batch is not None:
            if len(batch):
                rows = conformed(batch, schema)
                for name, values in zip(rows.column_names, rows.columns, strict=True):
                    check_values(
                        name, values, self._client.max_value_bytes.get(values.type), lengths.get(name)
                    )
                staged.table.write(rows)
                # A column without values is left out, since it may yet take another type.
                staged.filled |= {n for n in given if n in defaults or rows[n].null_count < len(rows)}
            batch = next(batches, None)
        return staged

    def commit(self, package: LoadPackage) -> None:
        self._row_count = None
        with StatementWriter(self._client) as writer:
            commit = PackageCommit(self._tables, package, writer)
            self._new_keys_table = commit.new_keys_table
            commit.run()

    def settle(self, package: LoadPackage) -> TableState:
        self._tables.heads.await_commit()
        return self.refresh()

    def release(self, staged: Sequence[object], *, landed: bool | None) -> None:
        """Drops the staging tables whatever the outcome: a commit that still needs one is rolled back."""
        while self._staged:
            self._staged.popitem()[1].table.drop()
        unused, self._new_keys_table = self._new_keys_table, None
        if unused and landed is False:
            with suppress(Unavailable):
                self._client.drop_table(unused)

    def _table(self, part: Part) -> StoredTable | None:
        return self._tables.rows if part is Part.ROWS else self._tables.keys

    def _select(
        self, table: StoredTable, columns: Sequence[str], match: pa.Table | None, also: str = ""
    ) -> Iterator[pa.Table]:
        schema, listed = table.schema(columns), ", ".join(table.selected(columns))
        with StatementWriter(self._client) as writer:
            for sql, parameters in writer.conditions(table, match):
                query = Statement(f"SELECT {listed} FROM {table.aliased} WHERE {sql}{also}", parameters)
                yield from self._client.read(query, schema)
