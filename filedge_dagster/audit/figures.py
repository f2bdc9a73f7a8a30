"""Each entry's figures, for `status` and for monitoring. No query here reads a committed delivery."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.deliveries import UNFINISHED
from filedge_dagster.audit.findings import STANDING
from filedge_dagster.audit.queries import STANDING_FAILURE, is_among
from filedge_dagster.audit.records import State
from filedge_dagster.audit.tables import alerts, deliveries, findings, totals


@dataclass
class EntryFigures:
    states: Counter[State] = field(default_factory=Counter)
    last_committed_at: datetime | None = None
    oldest_waiting_at: datetime | None = None
    """When the oldest PENDING or PROCESSING delivery arrived, or became due to be loaded again."""
    standing_failures: int = 0
    findings: Counter[str] = field(default_factory=Counter)
    """The standing findings, by severity."""
    unsent_alerts: int = 0

    def as_json(self) -> dict[str, Any]:
        times = {"last_committed_at": self.last_committed_at, "oldest_waiting_at": self.oldest_waiting_at}
        return {str(state): self.states[state] for state in State} | times


def entry_figures(connection: sa.Connection) -> dict[str, EntryFigures]:
    """Returns the figures of every entry that the audit has a delivery, a finding or an alert of."""
    found, count = defaultdict[str, EntryFigures](EntryFigures), sa.func.count()
    for entry, total, last_committed_at in connection.execute(sa.select(totals)):
        found[entry].states[State.COMMITTED], found[entry].last_committed_at = total, last_committed_at
    keys = deliveries.c.pipeline, deliveries.c.state
    for entry, state, number in connection.execute(sa.select(*keys, count).where(UNFINISHED).group_by(*keys)):
        found[entry].states.update({state: number, State.COMMITTED: -number})
    for entry, figures in found.items():
        if figures.states[State.PENDING] or figures.states[State.PROCESSING]:
            figures.oldest_waiting_at = _oldest_waiting(connection, entry)
    for entry, number in _by_entry(connection, deliveries, STANDING_FAILURE):
        found[entry].standing_failures = number
    for entry, severity, number in _by_entry(connection, findings, STANDING, findings.c.severity):
        found[entry].findings[severity] = number
    for entry, number in _by_entry(connection, alerts, alerts.c.sent_at.is_(None)):
        found[entry].unsent_alerts = number
    return dict(found)


def figures_of(found: dict[str, EntryFigures], names: Collection[str]) -> dict[str, EntryFigures]:
    """Returns the figures of these entries and their exports. One that has had nothing yet gets zeros."""
    known = {entry: figures for entry, figures in found.items() if is_among(entry, names)}
    with_exports = {entry.rpartition("/")[0] for entry in known}
    return {name: EntryFigures() for name in names if name not in with_exports} | known


def _oldest_waiting(connection: sa.Connection, entry: str) -> datetime | None:
    is_new = deliveries.c.disposition.is_(None)
    since = sa.case((is_new, deliveries.c.created_at), else_=deliveries.c.updated_at)
    waiting = deliveries.c.pipeline == entry, deliveries.c.state.in_([State.PENDING, State.PROCESSING])
    oldest: datetime | None = connection.scalar(sa.select(sa.func.min(since)).where(UNFINISHED, *waiting))
    return oldest


def _by_entry(
    connection: sa.Connection,
    table: sa.Table,
    condition: sa.ColumnElement[bool],
    *keys: sa.ColumnElement[Any],
) -> Sequence[Any]:
    query = sa.select(table.c.pipeline, *keys, sa.func.count()).where(condition)
    return connection.execute(query.group_by(table.c.pipeline, *keys)).all()
