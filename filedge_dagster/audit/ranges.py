"""Tracks which sightings' source ranges count, and indexes them so that only changes are chained."""

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.records import Outcome, RangeState, Sighting
from filedge_dagster.audit.repository import ENTRY, EntryRepository, columns_of
from filedge_dagster.audit.sightings import COLUMNS, as_sighting
from filedge_dagster.audit.tables import sightings

ARRIVED = (Outcome.LOADED, Outcome.DUPLICATE, Outcome.VERIFIED, Outcome.RECOVERED)
_COUNTS = sightings.c.range_state.in_((RangeState.NEW, RangeState.CHAINED))
_UNCHAINED = sa.select(*COLUMNS).where(
    sightings.c.pipeline == ENTRY,
    sa.text("filedge_sightings.range_state <> 'chained'"),
    sightings.c.range_state == sa.bindparam("state"),
)


class RangeKey(NamedTuple):
    """Where a range lies. Offsets sort as text. Cursors are digests, which can only be equal."""

    range_stream: str
    range_low: str
    range_high: str


class SourceRanges(EntryRepository):
    def count(self, records: Sequence[Sighting]) -> None:
        """Lets the ranges of these sightings count, in place of earlier claims about the same files.

        An empty file that is written again stands for a new range, so it corrects no earlier claim.
        """
        claims = {_file(s): s for s in records if s.provenance.source_range and not s.problem}
        ids = {s.delivery_id for s in claims.values() if s.provenance.record_count != 0}
        earlier = self._find(sightings.c.delivery_id, ids, _COUNTS)
        self.withdraw(s for s in earlier if claims.get(_file(s), s).id != s.id)
        self._set(sightings, [s.id for s in claims.values()], range_state=RangeState.NEW)

    def withdraw(self, records: Iterable[Sighting]) -> None:
        self._set(sightings, [sighting.id for sighting in records], range_state=RangeState.WITHDRAWN)

    def of(self, ids: Collection[str]) -> list[Sighting]:
        """The sightings of these deliveries whose ranges count."""
        return self._find(sightings.c.delivery_id, ids, _COUNTS)

    def all(self) -> list[Sighting]:
        return self._where(_COUNTS)

    def unchained(self, state: RangeState) -> list[Sighting]:
        return sorted(map(as_sighting, self._run(_UNCHAINED, state=state).all()), key=attrgetter("id"))

    def in_stream(self, stream: str) -> list[Sighting]:
        return self._where(sightings.c.range_stream == stream, _COUNTS)

    def reaching(self, stream: str, offset: str) -> list[Sighting]:
        """The chained ranges of offsets that end at `offset` or later."""
        return self._where(sightings.c.range_stream == stream, sightings.c.range_high >= offset, _COUNTS)

    def touching(self, stream: str, cursors: Collection[str]) -> list[Sighting]:
        """The chained ranges that start or end at one of these cursors."""
        ours = sightings.c.range_stream == stream, _COUNTS
        sides = (self._find(side, cursors, *ours) for side in sightings.c["range_low", "range_high"])
        return sorted({s.id: s for found in sides for s in found}.values(), key=attrgetter("id"))

    def mark_chained(self, keys: dict[int, RangeKey], withdrawn: Iterable[Sighting]) -> None:
        """Indexes the sightings with these ids, and drops withdrawn ones from the index."""
        columns = columns_of(list(keys.values()), RangeKey._fields)
        columns["range_state"] = [RangeState.CHAINED] * len(keys)
        self._update_columns(sightings, "id", list(keys), columns)
        self._set(sightings, [sighting.id for sighting in withdrawn], range_state=None, range_stream=None)

    def _where(self, *conditions: Any) -> list[Sighting]:
        rows = self.connection.execute(sa.select(*COLUMNS).where(self._owns(sightings), *conditions)).all()
        return sorted(map(as_sighting, rows), key=attrgetter("id"))

    def _find(self, column: sa.Column[Any], values: Collection[str], *conditions: Any) -> list[Sighting]:
        if not values:
            return []
        query = sa.select(*COLUMNS).where(self._owns(sightings), *conditions)
        return list(map(as_sighting, self._among(query, column, values)))


def _file(sighting: Sighting) -> tuple[object, ...]:
    is_empty = sighting.provenance.record_count == 0
    return sighting.path, sighting.delivery_id, is_empty and sighting.modified
