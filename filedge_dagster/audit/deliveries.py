"""Stores an entry's deliveries and their history."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.records import REPAIRS, Delivery, HistoryEvent, State, now
from filedge_dagster.audit.repository import ENTRY, EntryRepository, columns_of
from filedge_dagster.audit.sightings import WRAPPED
from filedge_dagster.audit.tables import deliveries, history, sightings
from filedge_dagster.audit.totals import Totals

_FIELDS = [field.name for field in fields(Delivery)]
_FIXED = ("delivery_id", "created_at")
COLUMNS = [deliveries.c[name] for name in _FIELDS]
"""In the order of `Delivery`'s fields."""
UNFINISHED = sa.text("filedge_deliveries.state <> 'COMMITTED'")
"""Spelt as in the partial index, which a bound value would not match."""
_ALL_UNFINISHED = sa.select(*COLUMNS).where(deliveries.c.pipeline == ENTRY, UNFINISHED)
_IN_STATE = _ALL_UNFINISHED.where(deliveries.c.state == sa.bindparam("state"))
_HAS_OPEN_SIGHTING = sa.exists().where(
    sightings.c.delivery_id == deliveries.c.delivery_id,
    sightings.c.pipeline.concat("") == deliveries.c.pipeline,  # Keeps the database on the index by id.
    sightings.c.outcome.is_(None),
)
_STALLED = _ALL_UNFINISHED.where((deliveries.c.state != State.PENDING) | ~_HAS_OPEN_SIGHTING)


class Deliveries(EntryRepository):
    def get(self, ids: Collection[str]) -> dict[str, Delivery]:
        rows = self._among(self._select(), deliveries.c.delivery_id, ids) if ids else ()
        return {row[0]: Delivery(*row) for row in rows}

    def accepted_or_interrupted(self, ids: Collection[str]) -> list[Delivery]:
        """Those of the deliveries that were accepted by hand, or were in flight when a run died."""
        query = self._select().where(deliveries.c.accepted | deliveries.c.group_limit.is_not(None))
        return [Delivery(*row) for row in self._among(query, deliveries.c.delivery_id, ids)]

    def by_content_hash(self, hashes: Collection[str]) -> dict[str, Delivery | None]:
        """The delivery that a landed file with each hash belongs to, if the audit has seen one."""
        wrapped = sa.select(*sightings.c["content_hash", "delivery_id"]).where(self._owns(sightings), WRAPPED)
        ids = {h: h for h in hashes} | dict(self._among(wrapped, sightings.c.content_hash, hashes))
        known = self.get({*ids.values()})
        return {content_hash: known.get(delivery_id) for content_hash, delivery_id in ids.items()}

    def unfinished(self, state: State | None = None) -> list[Delivery]:
        """The deliveries in this state, or in any but COMMITTED, oldest first."""
        return _oldest_first(self._run(_IN_STATE, state=state) if state else self._run(_ALL_UNFINISHED))

    def stalled(self) -> list[Delivery]:
        """The unfinished deliveries, oldest first, except PENDING ones that have an open sighting."""
        return _oldest_first(self._run(_STALLED))

    def add(self, records: Sequence[Delivery]) -> None:
        self._insert_columns(deliveries, columns_of(records, _FIELDS))
        self._totals.count(len(records))
        self._totals.note_commits(records)

    def save(self, records: Sequence[Delivery], *names: str) -> None:
        """Writes these fields of each record, or all of them."""
        moment = now()
        for record in records:
            record.updated_at = moment
        changing = [
            name for name in _FIELDS if name in (*(names or _FIELDS), "updated_at") and name not in _FIXED
        ]
        columns = columns_of(records, changing)
        self._update_columns(deliveries, "delivery_id", [record.delivery_id for record in records], columns)
        self._totals.note_commits(records)

    def set(self, ids: Collection[str], **values: Any) -> None:
        for chosen in self._choosing(deliveries.c.delivery_id, ids):
            which = deliveries.c.pipeline == self.entry, chosen
            self.connection.execute(deliveries.update().where(*which).values(updated_at=now(), **values))

    def remove(self, ids: Collection[str]) -> None:
        self._totals.count(-len(self.get(ids)))
        self._delete(deliveries, "delivery_id", ids)

    def add_history(
        self, events: Iterable[HistoryEvent], run_id: str | None, actor: str | None = None
    ) -> None:
        """Appends events. Those that are repairs are put down to `actor`."""
        listed = list(events)
        columns = columns_of(listed, HistoryEvent._fields)
        columns["actor"] = [actor if event.event in REPAIRS else None for event in listed]
        self._insert_columns(
            history, columns | {"at": [now()] * len(listed), "run_id": [run_id] * len(listed)}
        )

    def move_history(self, from_id: str, to_id: str) -> None:
        which = history.c.delivery_id == from_id, self._owns(history)
        self.connection.execute(history.update().where(*which).values(delivery_id=to_id))

    @property
    def _totals(self) -> Totals:
        return Totals(self.connection, self.entry)

    def _select(self) -> sa.Select[Any]:
        return sa.select(*COLUMNS).where(deliveries.c.pipeline == self.entry)


def _oldest_first(rows: sa.Result[Any]) -> list[Delivery]:
    found: Sequence[Any] = rows.all()
    return sorted((Delivery(*row) for row in found), key=lambda delivery: delivery.created_at)
