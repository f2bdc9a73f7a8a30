"""The paths at which an entry's deliveries were seen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.records import Known, Sighting
from filedge_dagster.audit.shelf import Shelf, columns_of
from filedge_dagster.audit.tables import deliveries, sightings, sources, storable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import Provenance

_OWN = [field.name for field in fields(Sighting)][:-3]
_PROVENANCE = [field.name for field in fields(Provenance)]
COLUMNS = [sightings.c[name] for name in (*_OWN, "findings", "id", *_PROVENANCE)]
_WITHOUT_PAYLOAD = COLUMNS[:-1]
# Spelt as in the partial indexes, which a bound value would not match.
PRESENT = sa.text("filedge_sightings.present")
_OPEN = sightings.c.outcome.is_(None)


def as_sighting(row: Sequence[Any]) -> Sighting:
    own = len(_OWN)
    findings = [Finding(**finding) for finding in row[own] or ()]
    return Sighting(*row[:own], findings, Provenance(*row[own + 2 :]), row[own + 1])  # type: ignore[call-arg]


def filename(path: str) -> str:
    return path.rpartition("/")[2]


class Sightings(Shelf):
    def known(self) -> dict[str, Known]:
        """What is in the folder, as far as the audit knows."""
        query = sa.select(
            sightings.c.path, sightings.c.id, sightings.c.signature, sightings.c.sidecar_signature
        )
        rows = self.connection.execute(query.where(self._mine, PRESENT)).all()
        return {row[0]: tuple.__new__(Known, row[1:]) for row in rows}

    def at(self, paths: Collection[str]) -> dict[str, list[Sighting]]:
        """All sightings at each path, oldest first."""
        found = defaultdict(list)
        query = self._select().order_by(sightings.c.id)
        for row in self._among(query, sightings.c.filename, {filename(storable(path)) for path in paths}):
            found[row[0]].append(as_sighting(row))
        return {path: _in_order(found[path]) for path in paths if path in found}

    def of(self, hashes: Collection[str]) -> dict[str, list[Sighting]]:
        """All sightings of each delivery, oldest first."""
        found = defaultdict(list)
        for row in self._among(self._select().order_by(sightings.c.id), sightings.c.content_hash, hashes):
            found[row[1]].append(as_sighting(row))
        return found

    def open(self) -> dict[str, str]:
        """The content hash at each path that no load has dealt with yet."""
        query = sa.select(sightings.c.path, sightings.c.content_hash).where(self._mine, _OPEN)
        return {row[0]: row[1] for row in self.connection.execute(query).all()}

    def with_ranges(self, *, superseded: bool) -> list[Sighting]:
        """The sound sightings that claim a range for a delivery that arrived, whether or not still there."""
        same = deliveries.c.content_hash == sightings.c.content_hash, deliveries.c.pipeline == self.entry
        left_out = ["retracted"] if superseded else ["retracted", "superseded"]
        query = (
            self._select()
            .join(deliveries, sa.and_(*same))
            .where(
                sightings.c.source_range.is_not(None),
                sa.func.coalesce(deliveries.c.disposition, "").not_in(left_out),
            )
            .where(sightings.c.outcome.in_(("loaded", "duplicate", "verified", "recovered")))
            .order_by(sightings.c.outcome != "recovered", sightings.c.id)
        )
        # A later sidecar corrects an earlier one, unless an empty file was written again for a new range.
        seen = map(as_sighting, self.connection.execute(query).all())
        latest = {(s.path, s.content_hash, s.provenance.record_count == 0 and s.modified): s for s in seen}
        return [sighting for sighting in latest.values() if not sighting.problem]

    def add(self, records: Sequence[Sighting]) -> None:
        columns = columns_of(records, _OWN) | columns_of([s.provenance for s in records], _PROVENANCE)
        columns |= {
            "filename": [filename(s.path) for s in records],
            "findings": list(map(_findings, records)),
        }
        self._insert_columns(sightings, columns)
        self.add_sources(
            (p.source_type, p.source_name)
            for p in map(attrgetter("provenance"), records)
            if p.manifest_version and p.source_type and p.source_name
        )

    def retire(self, records: Iterable[Sighting]) -> None:
        """Note that these are no longer there."""
        records = list(records)
        self._set(sightings, [s.id for s in records], present=False)
        self._set(sightings, [s.id for s in records if s.outcome is None], outcome="replaced")

    def save_outcomes(self, records: Iterable[Sighting]) -> None:
        plain = defaultdict(list)
        faulty = []
        for sighting in records:
            if sighting.findings:
                faulty.append(sighting)
            plain[sighting.outcome].append(sighting.id)
        self._update_columns(
            sightings, "id", [s.id for s in faulty], {"findings": list(map(_findings, faulty))}
        )
        for outcome, ids in plain.items():
            self._set(sightings, ids, outcome=outcome)

    def distrust(self, records: Iterable[Sighting]) -> None:
        """Have the next scan read these files again, whatever their signatures."""
        self._set(sightings, [sighting.id for sighting in records], signature="")

    def not_resent(self, records: Iterable[Sighting]) -> None:
        self._set(sightings, [sighting.id for sighting in records], resent=False)

    def sources(self) -> list[tuple[str, str]]:
        query = sa.select(sources.c.source_type, sources.c.source_name).where(
            sources.c.pipeline == self.entry
        )
        return sorted((kind, name) for kind, name in self.connection.execute(query))

    def add_sources(self, seen: Iterable[tuple[str, str]]) -> None:
        # Postgres cannot index a key of more than about 2,700 bytes.
        if short := {(kind[:200], name[:400]) for kind, name in seen}:
            new = short.difference(self.sources())
            self._insert(sources, [{"source_type": kind, "source_name": name} for kind, name in new])

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        return sightings.c.pipeline == self.entry

    def _select(self) -> sa.Select[Any]:
        return sa.select(*_WITHOUT_PAYLOAD).where(self._mine)


def _in_order(seen: list[Sighting]) -> list[Sighting]:
    """Those recovered from elsewhere were recorded late, so only their times can place them."""
    if any(sighting.outcome == "recovered" for sighting in seen):
        seen.sort(key=attrgetter("seen_at"))
    return sorted(seen, key=attrgetter("present"))


def _findings(sighting: Sighting) -> list[dict[str, str]] | None:
    return [finding.as_json() for finding in sighting.findings] or None
