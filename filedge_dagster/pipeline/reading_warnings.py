"""Follows up the warnings from reading that concern more than one file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from filedge_dagster.audit.records import Notice, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import StateRecord
from filedge_dagster.core.markers import Marker

_MOST_REMEMBERED = 5000


@dataclass(frozen=True)
class AlertedColumns(StateRecord):
    """The undeclared columns that have been alerted."""

    kind = "alerted_columns"

    names: list[str] = field(default_factory=list)


def follow_up_warnings(session: AuditSession, notices: Sequence[Notice], markers: Sequence[Marker]) -> None:
    """Alerts new columns and clears repaired rows. Call it once a commit has been recorded."""
    _alert_new_columns(session, notices)
    _clear_repaired(session, {marker.origin for marker in markers if marker.origin and marker.is_live})


def _clear_repaired(session: AuditSession, origins: set[str]) -> None:
    """Clears `rows_quarantined` on each of these deliveries whose bad rows have all come back."""
    if not origins:
        return
    files = {marker.container or id_ for id_, marker in session.markers.get(origins).items()}
    for origin in session.markers.get(files).values():
        mended = session.markers.dependants([origin.delivery_id, *origin.members])
        redrops = [marker for marker in mended.values() if marker.is_live]
        if sum(marker.rows + (marker.quarantined_rows or 0) for marker in redrops) >= (
            origin.quarantined_rows or 0
        ):
            session.findings.clear(Topic.READING, origin.path, "rows_quarantined")


def _alert_new_columns(session: AuditSession, notices: Sequence[Notice]) -> None:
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
