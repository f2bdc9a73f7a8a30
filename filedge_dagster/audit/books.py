"""All that the audit holds on one entry."""

from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.deliveries import Deliveries
from filedge_dagster.audit.findings import Findings
from filedge_dagster.audit.outbox import Outbox
from filedge_dagster.audit.shelf import Shelf
from filedge_dagster.audit.sightings import Sightings
from filedge_dagster.audit.tables import memos


class Memos(Shelf):
    """Small JSON values that one run leaves for the next."""

    def get(self, key: str) -> Any:
        return self.connection.scalar(sa.select(memos.c.value).where(*self._is(key)))

    def set(self, key: str, value: Any) -> None:
        if not self.connection.execute(memos.update().where(*self._is(key)).values(value=value)).rowcount:
            self._insert(memos, [{"key": key, "value": value}])

    def _is(self, key: str) -> tuple[sa.ColumnElement[bool], ...]:
        return memos.c.pipeline == self.entry, memos.c.key == key


class Books:
    """One entry's records, within one transaction."""

    def __init__(self, connection: sa.Connection, entry: str) -> None:
        self.connection = connection
        self.deliveries = Deliveries(connection, entry)
        self.sightings = Sightings(connection, entry)
        self.findings = Findings(connection, entry)
        self.outbox = Outbox(connection, entry)
        self.memos = Memos(connection, entry)
