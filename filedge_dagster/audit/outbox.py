"""Stores alerts until every address has received them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.records import Alert, Notice, now
from filedge_dagster.audit.repository import EntryRepository
from filedge_dagster.audit.tables import OWNER, alert_backoffs, alerts
from filedge_dagster.core.provenance import Provenance


class Backoff(NamedTuple):
    """How many sends in a row have failed at an address, and when the next may start."""

    failures: int = 0
    retry_at: datetime | None = None

    def is_active(self) -> bool:
        return self.retry_at is not None and now() < self.retry_at


class Outbox(EntryRepository):
    """One entry's alerts, and the back-offs of addresses, which all entries share."""

    def add(self, notices: Iterable[Notice]) -> None:
        rows: list[dict[str, Any]] = [
            {"code": finding.code, "path": finding.path, "message": finding.message}
            | {name: getattr(owner, name, None) for name in OWNER}
            for finding, _, owner in notices
        ]
        self._insert(alerts, rows, created_at=now())

    def unsent(self) -> list[Alert]:
        query = sa.select(alerts).where(alerts.c.pipeline == self.entry, alerts.c.sent_at.is_(None))
        return [
            Alert(row.id, self.entry, row.code, row.path, row.message, _owner(row), row.reached or [])
            for row in self.connection.execute(query.order_by(alerts.c.id))
        ]

    def mark_reached(self, records: Iterable[Alert], address_key: str) -> None:
        """Record that an address has these alerts, and end its back-off."""
        # Read again, since other addresses' senders write to the same rows.
        query = sa.select(alerts.c.id, alerts.c.reached)
        stored = self._among(query, alerts.c.id, [alert.id for alert in records])
        rows = [{"alert": id_, "reached": [*(reached or []), address_key]} for id_, reached in stored]
        self.connection.execute(alerts.update().where(alerts.c.id == sa.bindparam("alert")), rows)
        self.connection.execute(alert_backoffs.delete().where(alert_backoffs.c.address_key == address_key))

    def mark_sent(self, records: Iterable[Alert]) -> None:
        self._set(alerts, [alert.id for alert in records], sent_at=now())

    def backoff(self, address_key: str) -> Backoff:
        query = sa.select(alert_backoffs.c.failures, alert_backoffs.c.retry_at)
        row = self.connection.execute(query.where(alert_backoffs.c.address_key == address_key)).first()
        return Backoff(*row) if row else Backoff()

    def save_backoff(self, address_key: str, backoff: Backoff) -> None:
        from sqlalchemy.dialects import postgresql, sqlite  # Importing both would slow every start.

        insert = sqlite.insert if self.connection.dialect.name == "sqlite" else postgresql.insert
        row = insert(alert_backoffs).values(address_key=address_key, **backoff._asdict())
        self.connection.execute(
            row.on_conflict_do_update(index_elements=["address_key"], set_=backoff._asdict())
        )


def _owner(row: Any) -> Provenance:
    return Provenance(**{name: getattr(row, name) for name in OWNER})
