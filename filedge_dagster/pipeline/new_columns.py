"""Alerts once for each column that a feed's files have and its config does not declare."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from filedge_dagster.audit.records import Notice
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import StateRecord

_MOST_REMEMBERED = 5000


@dataclass(frozen=True)
class AlertedColumns(StateRecord):
    """The undeclared columns that have been alerted."""

    kind = "alerted_columns"

    names: list[str] = field(default_factory=list)


def alert_new_columns(session: AuditSession, notices: Sequence[Notice]) -> None:
    """Queues an alert for each `undeclared_columns` warning that is the first to name some column."""
    warnings = [notice for notice in notices if notice.finding.code == "undeclared_columns"]
    if not warnings:
        return
    known, alerts = set(session.state.get(AlertedColumns).names), []
    for notice in warnings:
        names = json.loads(notice.finding.key or "[]")
        if len(known) < _MOST_REMEMBERED and not known.issuperset(names):
            known.update(names)
            alerts.append(notice)
    if alerts:
        session.state.put(AlertedColumns(sorted(known)))
        session.outbox.add(alerts)
