"""Finds out which events Dagster has stored, so that a crash neither doubles nor loses one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from filedge_dagster.audit.state import StateRecord
from filedge_dagster.pipeline.context import RunContext

IDENTITY = "filedge/identity"
"""The metadata key that holds an event's ID."""
_FIRST_PAGE = 10


@dataclass(frozen=True)
class StoredEvents(StateRecord):
    """The IDs of an asset's events in Dagster, newest first, up to one event. Scope: their type and key."""

    kind = "stored_events"

    newest: list[float] = field(default_factory=list)
    """That event's storage id and time. If Dagster no longer has it, this record is not used."""
    ids: list[str] = field(default_factory=list)


class ReportedEvents:
    """Reads Dagster's event log, but only as far back as an earlier run has read it."""

    def __init__(self, instance: dg.DagsterInstance, context: RunContext) -> None:
        self._instance, self._context = instance, context
        self._changed: dict[str, StoredEvents] = {}
        with context.reading() as session:
            self._known = session.state.all(StoredEvents)

    def ids(self, key: dg.AssetKey, *, observations: bool = False) -> list[str]:
        """Returns the IDs of an asset's materializations, or of its observations, newest first."""
        scope = f"{'observations' if observations else 'materializations'} {key.to_user_string()}"
        known, newest, ids = self._known.get(scope, StoredEvents()), list[float](), list[str]()
        for count, record in enumerate(self._records(key, observations)):  # noqa: B007
            newest = newest or [record.storage_id, record.timestamp]
            if [record.storage_id, record.timestamp] == known.newest:
                ids += known.ids
                break
            event = record.asset_observation if observations else record.asset_materialization
            if event and IDENTITY in event.metadata:
                ids.append(str(event.metadata[IDENTITY].value))
        if newest and count >= _FIRST_PAGE:
            self._known[scope] = self._changed[scope] = StoredEvents(newest, list(dict.fromkeys(ids)))
        return ids

    def save(self) -> None:
        if self._changed:
            with self._context.writing() as session:
                session.state.replace(StoredEvents, self._changed)

    def _records(self, key: dg.AssetKey, observations: bool) -> Iterator[Any]:
        fetch = self._instance.fetch_observations if observations else self._instance.fetch_materializations
        page = fetch(key, limit=_FIRST_PAGE)
        yield from page.records
        while page.has_more:
            page = fetch(key, limit=min(1000, 10 * len(page.records)), cursor=page.cursor)
            yield from page.records
