"""Finds a table in a warehouse, and the tables of ours that go with it."""

import hashlib
from contextlib import suppress

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.markers import MARKER_SCHEMA
from filedge_dagster.destinations.names import PREFIX
from filedge_dagster.destinations.warehouse import replacement
from filedge_dagster.destinations.warehouse.client import WarehouseClient
from filedge_dagster.destinations.warehouse.head import HeadRow, HeadTable
from filedge_dagster.destinations.warehouse.statements import StoredTable


class TableSet:
    """A table with its head, markers and remembered changes, as they were last seen.

    No two tables share any of them, since both services lock or abort a transaction by whole tables.
    """

    def __init__(self, client: WarehouseClient, name: str) -> None:
        self.client, self.name = client, name
        self._digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]
        self._markers_name = f"{PREFIX}markers_{self._digest}"
        self.heads = HeadTable(client, f"{PREFIX}head_{self._digest}")
        self.head = HeadRow()
        self.rows: StoredTable | None = None
        self.keys: StoredTable | None = None
        self.markers: StoredTable | None = None

    def keys_name(self, head: int) -> str:
        """Returns the name for a table of remembered changes that the commit with this head creates."""
        return f"{PREFIX}keys_{self._digest}_{head:x}"

    def refresh(self) -> None:
        """Reads the head, and then the rest, which is therefore never older than it."""
        client, head = self.client, self.heads.read()
        rows = StoredTable.find(client, self.name)
        while rows and any(map(replacement.is_passing, rows.columns)):
            if (latest := self.heads.read()) == head:
                rows = replacement.complete(client, rows, head)
                break
            head, rows = latest, StoredTable.find(client, self.name)
        self.head, self.rows = head, rows
        self.keys = StoredTable.find(client, head.keys_table) if head.keys_table else None
        self.markers = self.markers or StoredTable.find(client, self._markers_name)

    def create_bookkeeping(self) -> None:
        if self.markers is None:
            with self.client.creating(self._markers_name):
                self.client.create_table(self._markers_name, MARKER_SCHEMA)
            self.markers = StoredTable.find(self.client, self._markers_name)
        if self.markers is None:
            place = f"table {self.client.namespace}.{self._markers_name}"
            raise Unavailable("destination_unavailable", f"{place} was dropped, or this role may not see it")
        self.heads.create()

    def advance(self, head: HeadRow) -> None:
        """Follows a commit of ours, and does the DDL that had to wait for it."""
        former, self.head = self.head.keys_table, head
        if head.keys_table and head.keys_table != former:
            self.keys = StoredTable.find(self.client, head.keys_table)
            if former:
                with suppress(Unavailable):
                    self.client.drop_table(former)
        self.rows = self.rows and replacement.complete(self.client, self.rows, head)
