"""Commits one package to a warehouse: first the DDL and the uploads, then one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from filedge_dagster.destinations.contract import HASH_COLUMN, MarkerConflict
from filedge_dagster.destinations.markers import to_rows
from filedge_dagster.destinations.names import fold
from filedge_dagster.destinations.packages.store import Clear, LoadPackage, PartChange
from filedge_dagster.destinations.schema.columns import ExistingColumn, cannot_alter
from filedge_dagster.destinations.schema.records import NO_TYPE_YET
from filedge_dagster.destinations.warehouse import replacement
from filedge_dagster.destinations.warehouse.client import Statement, TransactionAborted
from filedge_dagster.destinations.warehouse.head import HeadRow
from filedge_dagster.destinations.warehouse.staging import StagingTable
from filedge_dagster.destinations.warehouse.statements import StatementWriter, StoredTable
from filedge_dagster.destinations.warehouse.tables import TableSet
from filedge_dagster.destinations.warehouse.types import is_exact_number


@dataclass(eq=False)
class StagedRows:
    """A staging table, and the columns that some of its rows have brought."""

    table: StagingTable
    filled: set[str] = field(default_factory=set)


class PackageCommit:
    def __init__(self, tables: TableSet, package: LoadPackage, writer: StatementWriter) -> None:
        self._tables, self._client = tables, tables.client
        self._package, self._writer = package, writer
        stored = tables.rows.columns if tables.rows else {}
        wanted = package.rows.columns or []
        self._added = [column for column in wanted if column.name not in stored]
        self._retyped = [c for c in wanted if c.name in stored and c.type != stored[c.name].type]
        replaced = replacement.tagged(package.state.head, (column.name for column in self._retyped))
        self._successors = replacement.successors(replaced)
        is_reshaped = package.keys.staged and not _has_shape(tables.keys, package.keys.columns or [])
        self.new_keys_table = tables.keys_name(package.state.head) if is_reshaped else None
        """The table that takes the place of the remembered changes, if they need other columns."""
        self._head = HeadRow(package.state, self.new_keys_table or tables.head.keys_table, replaced)

    def run(self) -> None:
        tables, package = self._tables, self._package
        for staged in (*package.rows.staged, *package.keys.staged):
            staged.table.flush()
        tables.create_bookkeeping()
        self._alter_table()
        statements = [*self._row_changes(), *self._key_changes(), *self._marker_changes()]
        self._transact(self._head, statements)
        tables.advance(self._head)

    def _alter_table(self) -> None:
        tables, client, before = self._tables, self._client, self._tables.rows
        relaxed = []
        if before:
            for column in (before.column(column.name) for column in self._retyped):
                if column.generated or column.has_policy:
                    cause = "it has a default or a policy, or is a key, partitioning or clustering column"
                    raise cannot_alter(column.name)(cause)
            optional = {c.name for c in self._package.rows.columns or [] if c.nullable} | {*self._successors}
            relaxed = [c.name for name, c in before.columns.items() if name in optional and not c.nullable]
        if not (self._added or self._retyped or relaxed):
            return
        self._announce()
        new = [*self._added, *(c._replace(name=self._successors[c.name]) for c in self._retyped)]
        if before is None:
            with client.creating(tables.name):
                client.create_table(tables.name, _schema(new))
        elif new:
            client.add_columns(tables.name, _schema(new))
        for name in relaxed:
            client.execute(
                f"ALTER TABLE {client.table(tables.name)} ALTER COLUMN {client.quote(name)} DROP NOT NULL"
            )
        tables.rows = StoredTable.find(client, tables.name)
        if not _has_columns(tables.rows, new):
            raise MarkerConflict(f"{client.namespace}.{tables.name}: another run has changed its columns")

    def _announce(self) -> None:
        """Records the new columns as untyped, so that they bind no later file if this commit never lands.

        It keeps the head, and fails if that has moved: an outdated plan must not alter the table.
        """
        tables, package = self._tables, self._package
        known = (package.base.records or package.state.records) if tables.rows else {}
        state = replace(package.base, records=known | {fold(c.name): NO_TYPE_YET for c in self._added})
        # A new table starts with no memory of earlier changes.
        forget = self._writer.deletes(tables.keys, None) if tables.keys and not tables.rows else []
        self._transact(replace(tables.head, state=state), forget)

    def _row_changes(self) -> list[Statement]:
        table, change, client = self._tables.rows, self._package.rows, self._client
        if table is None:
            return []
        statements = self._deletes(table, change)
        for column in self._retyped:
            # Only a wider decimal keeps values. Any other new type comes for a column that has none left.
            held = table.column(column.name).arrow
            if pa.types.is_decimal(column.arrow) and held is not None and is_exact_number(held):
                old, new = table.value(column.name), client.quote(self._successors[column.name])
                copy = f"SET {new} = {client.cast(old, column.arrow)} WHERE {old} IS NOT NULL"
                statements.append(Statement(f"UPDATE {table.aliased} {copy}"))
        names = {c.name: table.column(c.name).name for c in change.columns or []}
        return statements + self._inserts(table.name, change, names | self._successors)

    def _key_changes(self) -> list[Statement]:
        old, change, client = self._tables.keys, self._package.keys, self._client
        names = {column.name: column.name for column in change.columns or []}
        statements = self._deletes(old, change) if old else []
        if new := self.new_keys_table:
            client.create_table(new, _schema(change.columns or []))
            if old and change.clear is not Clear.ALL:
                listed = ", ".join(map(client.quote, old.columns))
                source = f"SELECT {', '.join(map(old.value, old.columns))} FROM {old.aliased}"
                statements.append(Statement(f"INSERT INTO {client.table(new)} ({listed}) {source}"))
        table = self._head.keys_table
        return statements + self._inserts(table, change, names) if table else statements

    def _marker_changes(self) -> list[Statement]:
        table, markers = self._tables.markers, self._package.markers
        if not (table and markers):
            return []
        rows = to_rows(self._tables.name, markers)
        return [
            *self._writer.deletes(table, rows.select(["delivery_id"])),
            self._writer.insert(table.name, rows),
        ]

    def _deletes(self, table: StoredTable, change: PartChange) -> list[Statement]:
        if change.clear is Clear.ALL:
            return self._writer.deletes(table, None)
        statements = [delete for match in change.removals for delete in self._writer.deletes(table, match)]
        if change.clear is Clear.LOADED:
            statements.append(
                Statement(f"DELETE FROM {table.aliased} WHERE {table.value(HASH_COLUMN)} IS NOT NULL")
            )
        return statements

    def _inserts(self, table: str, change: PartChange, targets: Mapping[str, str]) -> list[Statement]:
        return [
            self._writer.insert_staged(
                table, staged.table, {n: t for n, t in targets.items() if n in staged.filled}
            )
            for staged in dict.fromkeys(change.staged)
            if staged.filled
        ]

    def _transact(self, head: HeadRow, statements: Sequence[Statement]) -> None:
        """Commits, and tries again while the warehouse aborts the transaction and the head stays."""
        from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

        heads, expected = self._tables.heads, self._package.base.head

        def attempt() -> None:
            try:
                self._client.transact(heads.update(self._writer, expected, head), statements)
            except TransactionAborted:
                if heads.read().state.head != expected:
                    raise MarkerConflict(f"{self._tables.name}: another run has committed") from None
                raise

        Retrying(
            retry=retry_if_exception_type(TransactionAborted),
            stop=stop_after_delay(self._client.wait_seconds),
            wait=wait_random_exponential(max=15),
            reraise=True,
        )(attempt)


def _schema(columns: Iterable[ExistingColumn]) -> pa.Schema:
    return pa.schema((column.name, column.arrow) for column in columns)


def _has_columns(table: StoredTable | None, columns: Iterable[ExistingColumn]) -> bool:
    return table is not None and all(
        table.has(c.name) and table.column(c.name).type == c.type for c in columns
    )


def _has_shape(table: StoredTable | None, columns: Sequence[ExistingColumn]) -> bool:
    return table is not None and len(table.columns) == len(columns) and _has_columns(table, columns)
