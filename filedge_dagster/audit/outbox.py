"""Stores alerts until every address has received them."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.records import Alert, Notice, now
from filedge_dagster.audit.shelf import Shelf
from filedge_dagster.audit.tables import OWNER, alerts
from filedge_dagster.core.provenance import Provenance


class Outbox(Shelf):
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

    def save_reached(self, records: Iterable[Alert]) -> None:
        if rows := [{"alert": alert.id, "reached": alert.reached} for alert in records]:
            self.connection.execute(alerts.update().where(alerts.c.id == sa.bindparam("alert")), rows)

    def mark_sent(self, records: Iterable[Alert]) -> None:
        self._set(alerts, [alert.id for alert in records], sent_at=now())


def _owner(row: Any) -> Provenance:
    return Provenance(**{name: getattr(row, name) for name in OWNER})
