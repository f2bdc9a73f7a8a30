"""Keeps a table's head in a table of one row. Every commit updates that row first."""

import json
from dataclasses import dataclass, field

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.packages.state import TableState
from filedge_dagster.destinations.warehouse.client import Statement, WarehouseClient
from filedge_dagster.destinations.warehouse.statements import StatementWriter


@dataclass(frozen=True)
class HeadRow:
    state: TableState = field(default_factory=TableState)
    keys_table: str | None = None
    """The table that remembers changes by key."""
    replaced: dict[str, str] = field(default_factory=dict)
    """The names of the columns that this commit replaced, by the tag of each one's successor."""


class HeadTable:
    def __init__(self, client: WarehouseClient, name: str) -> None:
        self._client, self._name = client, name
        self._table = client.table(name)
        self._exists = False

    def read(self) -> HeadRow:
        self._exists = self._exists or self._client.describe(self._name) is not None
        if not self._exists:
            return HeadRow()
        rows = self._client.rows(f"SELECT state, details FROM {self._table}")
        if len(rows) != 1:
            place = f"table {self._client.namespace}.{self._name}"
            raise Unavailable("destination_unavailable", f"{place} has {len(rows)} rows, not one. Drop it")
        state, details = rows[0]
        return HeadRow(TableState.from_json(state), **json.loads(details)) if state else HeadRow()

    def create(self) -> None:
        """Creates the table with its row in one statement, so that two runs cannot each insert one."""
        if not self._exists:
            number, text = self._client.cast("0", pa.int64()), self._client.cast("NULL", pa.string())
            row = f"SELECT {number} AS head, {text} AS state, {text} AS details"
            with self._client.creating(self._name):
                self._client.execute(f"CREATE TABLE IF NOT EXISTS {self._table} AS {row}")
            self._exists = True

    def update(self, writer: StatementWriter, expected: int, row: HeadRow) -> Statement:
        """Returns the statement that writes `row`, if the head is the expected one."""
        parameters: dict[str, str] = {}
        state = writer.bind(row.state.to_json(), parameters)
        details = writer.bind(
            json.dumps({"keys_table": row.keys_table, "replaced": row.replaced}), parameters
        )
        changes = f"head = {row.state.head:d}, state = {state}, details = {details}"
        return Statement(f"UPDATE {self._table} SET {changes} WHERE head = {expected:d}", parameters)

    def await_commit(self) -> None:
        """Waits for a commit that may still be under way."""
        if self._exists:
            self._client.await_transaction(f"UPDATE {self._table} SET head = head WHERE TRUE")
