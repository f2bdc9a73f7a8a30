"""Puts files in order of time: snapshots by their dates, and corrections by their versions."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Self

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.paths import natural_order
from filedge_dagster.pipeline.plan.name_dates import ORDERS, Order, readings


class Snapshot(NamedTuple):
    """A file that waits, or a delivery that has a marker, with what places it in time."""

    delivery_id: str
    path: str
    """The path whose date or version counts."""
    event_time: datetime | None
    arrived_at: datetime
    sighting: Sighting | None = None

    @classmethod
    def of_marker(cls, marker: Marker) -> Self:
        arrived_at = marker.arrived_at or marker.committed_at
        return cls(marker.delivery_id, marker.dated_path or marker.path, marker.event_time, arrived_at)

    @classmethod
    def of_file(cls, file: Sighting) -> Self:
        return cls(file.delivery_id, file.path, file.provenance.event_time, file.arrival, file)

    def written_to(self, marker: Marker) -> Marker:
        """Returns the marker with this place in time."""
        dated_path = self.path if self.path != marker.path else None
        return marker._replace(event_time=self.event_time, dated_path=dated_path, arrived_at=self.arrived_at)


TimeKey = Callable[[Snapshot], Any]
"""Gives one of the things that order snapshots, or None if a snapshot does not tell it."""


def time_keys(order: Order) -> list[TimeKey]:
    return [
        lambda s: s.event_time,
        lambda s: (found := readings(s.path).get(order)) and found.days,
        lambda s: (found := readings(s.path).get(order)) and found.time,
    ]


def date_orders(snapshots: Sequence[Snapshot]) -> Sequence[Order]:
    """Returns the ways of reading the dates that fit all the names."""
    dated = [found for snapshot in snapshots if (found := readings(snapshot.path))]
    return [order for order in ORDERS if all(order in found for found in dated)] or ORDERS


def arrival_order(snapshot: Snapshot) -> tuple[object, ...]:
    return snapshot.arrived_at, natural_order(snapshot.path)


def newest(snapshots: Sequence[Snapshot], keys: Sequence[TimeKey]) -> Snapshot:
    """Compares by each key in turn, as far as it is known, and then by arrival."""
    for key in keys:
        latest = max(filter(None, map(key, snapshots)), default=None)
        snapshots = [snapshot for snapshot in snapshots if key(snapshot) in (None, latest)]
    last = max(snapshot.arrived_at for snapshot in snapshots)
    return max((s for s in snapshots if s.arrived_at == last), key=arrival_order)


class DateOrder:
    """The order of snapshots: by event time, then by the dates in their names, then by arrival."""

    def winners(self, snapshots: Sequence[Snapshot]) -> list[Snapshot]:
        """Returns the newest under each way of reading the names."""
        found = (newest(snapshots, time_keys(order)) for order in date_orders(snapshots))
        return list({id(winner): winner for winner in found}.values())

    def of_file(self, sighting: Sighting, own: Marker | None) -> Snapshot:
        """Places a file in time. A copy that says nothing about its own time has that of its original."""
        snapshot = Snapshot.of_file(sighting)
        if not own or snapshot.event_time or readings(sighting.path):
            return snapshot
        path = original if readings(original := own.dated_path or own.path) else sighting.path
        return snapshot._replace(path=path, event_time=own.event_time)

    def names_same_time(self, copy: str, original: str) -> bool:
        return readings(copy) in ({}, readings(original))


class VersionOrder:
    """The order of corrections: by the `version` in their paths, then by event time, then by arrival."""

    def __init__(self, path_regex: str | None) -> None:
        self._search = re.compile(path_regex or "").search

    def version(self, path: str) -> list[str | int]:
        """Returns a sort key, under which `10` comes after `9`, and `1.10` after `1.9`."""
        text = (found := self._search(path)) and found.groupdict().get("version")
        return natural_order(text or "0")[0]

    def winners(self, snapshots: Sequence[Snapshot]) -> list[Snapshot]:
        return [newest(snapshots, [lambda s: self.version(s.path), lambda s: s.event_time])]

    def of_file(self, sighting: Sighting, own: Marker | None) -> Snapshot:
        return Snapshot.of_file(sighting)

    def names_same_time(self, copy: str, original: str) -> bool:
        return self.version(copy) == self.version(original)
