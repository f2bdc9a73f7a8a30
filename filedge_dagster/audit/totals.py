"""Keeps each entry's running totals, in the transactions that change its deliveries."""

from collections.abc import Iterable

import sqlalchemy as sa

from filedge_dagster.audit.records import Delivery, State
from filedge_dagster.audit.repository import EntryRepository
from filedge_dagster.audit.tables import totals


class Totals(EntryRepository):
    """Updates an entry's row of totals. Its writers take turns, so no change is lost."""

    def count(self, added: int) -> None:
        """Records that deliveries were added or, if the number is negative, removed."""
        if not added:
            return
        change = totals.update().where(self._mine).values(deliveries=totals.c.deliveries + added)
        if not self.connection.execute(change).rowcount:
            self.connection.execute(totals.insert().values(pipeline=self.entry, deliveries=added))

    def note_commits(self, records: Iterable[Delivery]) -> None:
        """Moves the time of the last commit on, if one of these deliveries has a later one."""
        times = (d.committed_at for d in records if d.state is State.COMMITTED and not d.retracted)
        if latest := max(filter(None, times), default=None):
            last = totals.c.last_committed_at
            change = totals.update().where(self._mine, last.is_(None) | (last < latest))
            self.connection.execute(change.values(last_committed_at=latest))

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        return totals.c.pipeline == self.entry
