"""An entry's deliveries, and their history."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.records import Delivery, Event, State, now
from filedge_dagster.audit.shelf import Shelf, columns_of
from filedge_dagster.audit.tables import deliveries, history

_FIELDS = [field.name for field in fields(Delivery)]
COLUMNS = [deliveries.c[name] for name in _FIELDS]
UNFINISHED = sa.text("filedge_deliveries.state <> 'COMMITTED'")
"""Spelt as in the partial index, which a bound value would not match."""


class Deliveries(Shelf):
    def get(self, hashes: Collection[str]) -> dict[str, Delivery]:
        rows = self._among(self._select(), deliveries.c.content_hash, hashes)
        return {row[0]: Delivery(*row) for row in rows}

    def unfinished(self, *states: State) -> list[Delivery]:
        query = self._select().where(UNFINISHED, deliveries.c.state.in_(states))
        return [Delivery(*row) for row in self.connection.execute(query.order_by(deliveries.c.id)).all()]

    def marked(self) -> dict[str, Delivery]:
        """Those that have a marker in the destination, or had one."""
        rows = self.connection.execute(self._select().where(deliveries.c.sequence.is_not(None)))
        return {row[0]: Delivery(*row) for row in rows}

    def add(self, records: Sequence[Delivery]) -> None:
        self._insert_columns(deliveries, columns_of(records, _FIELDS))

    def save(self, records: Sequence[Delivery], *names: str) -> None:
        """Write these fields of each record, or all of them."""
        moment = now()
        for record in records:
            record.updated_at = moment
        columns = columns_of(records, [*(names or _FIELDS[1:]), "updated_at"])
        self._update_columns(deliveries, "content_hash", [record.content_hash for record in records], columns)

    def release(self, records: Sequence[Delivery], run_id: str) -> None:
        """Make these PENDING, unless another run has claimed or finished them since."""
        for record in records:
            record.state = "PENDING"
        mine = deliveries.c.pipeline == self.entry, deliveries.c.run_id == run_id
        change = deliveries.update().where(*mine, deliveries.c.state == "PROCESSING").values(state="PENDING")
        rows = [{"hash": record.content_hash} for record in records]
        self.connection.execute(change.where(deliveries.c.content_hash == sa.bindparam("hash")), rows)

    def note(self, events: Iterable[Event], run_id: str | None) -> None:
        self._insert(history, [event._asdict() for event in events], at=now(), run_id=run_id)

    def last_failures(self, hashes: Collection[str]) -> dict[str, tuple[str, str]]:
        """The path and code of each delivery's failure, if nothing but retries has happened since."""
        query = sa.select(history.c.content_hash, history.c.event, history.c.path, history.c.detail)
        query = query.where(history.c.pipeline == self.entry, history.c.event != "interrupted")
        rows = self._among(query.order_by(history.c.id), history.c.content_hash, hashes)
        last = {row.content_hash: row for row in rows}
        return {h: (row.path, row.detail.split(":")[0]) for h, row in last.items() if row.event == "failed"}

    def _select(self) -> Any:
        return sa.select(*COLUMNS).where(deliveries.c.pipeline == self.entry)
