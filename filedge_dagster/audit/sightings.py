"""Stores the paths at which an entry's deliveries were seen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, fields
from datetime import datetime
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.records import KnownFile, Outcome, Sighting, State
from filedge_dagster.audit.repository import ENTRY, EntryRepository, columns_of
from filedge_dagster.audit.tables import deliveries, marker_names, sightings, sources
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.core.markers import unescape_path
from filedge_dagster.core.members import Member
from filedge_dagster.core.provenance import Provenance

_OWN = [field.name for field in fields(Sighting) if field.name != "provenance"]
_PROVENANCE = [field.name for field in fields(Provenance) if field.name != "payload"]
COLUMNS = [sightings.c[name] for name in (*_OWN, *_PROVENANCE)]
"""What `as_sighting` needs. A manifest's text is large, so a query that wants it adds `payload`."""
# Spelt as in the partial indexes, which a bound value would not match.
PRESENT = sa.text("filedge_sightings.present")
WRAPPED = sa.text("filedge_sightings.content_hash <> filedge_sightings.delivery_id")
_OPEN = sightings.c.outcome.is_(None)
_IS_PRESENT = sightings.c.present == sa.true()
_IS_AVAILABLE = _IS_PRESENT | sightings.c.archive_path.is_not(None)
_OF_ENTRY = sightings.c.pipeline == ENTRY
_KNOWN = sa.select(sa.type_coerce(sightings.c.path, sa.Text), *sightings.c[KnownFile._fields]).where(
    _OF_ENTRY, PRESENT
)
_ALL_OPEN = sa.select(*COLUMNS).where(_OF_ENTRY, _OPEN)
_UNIDENTIFIED = sa.select(sightings.c.path).where(_OF_ENTRY, _OPEN, sightings.c.fingerprint.is_(None))
_SOURCES = sa.select(*sources.c["source_type", "source_name"]).where(sources.c.pipeline == ENTRY)


def as_sighting(row: Sequence[Any]) -> Sighting:
    """Returns the sighting in a row that starts with `COLUMNS`. Its payload may follow them."""
    own, claimed = row[: len(_OWN)], row[len(_OWN) : len(COLUMNS) + 1]
    sighting = Sighting(*own, Provenance(*claimed))  # type: ignore[call-arg]
    stored: Any = sighting  # These fields are still JSON.
    sighting.findings = [Finding(**finding) for finding in stored.findings] if stored.findings else []
    sighting.fingerprint = stored.fingerprint and Fingerprint(*stored.fingerprint)
    sighting.members = stored.members and list(map(Member._make, stored.members))
    return sighting


def filename(path: str) -> str:
    return path.rpartition("/")[2]


class Sightings(EntryRepository):
    def known(self) -> dict[str, KnownFile]:
        """What is in the folder, as far as the audit knows, by path."""
        rows = self._run(_KNOWN).all()
        return {unescape_path(row[0]): tuple.__new__(KnownFile, row[1:]) for row in rows}

    def present_at(self, paths: Collection[str]) -> dict[str, Sighting]:
        found = self._find(sightings.c.path, paths, _IS_PRESENT)
        return {sighting.path: sighting for sighting in found}

    def ever_at(self, paths: Collection[str]) -> list[Sighting]:
        """Every sighting at these paths, oldest first."""
        return self._find(sightings.c.path, paths)

    def of(self, ids: Collection[str], *, only_present: bool = True) -> dict[str, list[Sighting]]:
        """The sightings of each delivery, oldest first. With `only_present`, those landed or archived."""
        found = defaultdict(list)
        for sighting in self._find(sightings.c.delivery_id, ids, *[_IS_AVAILABLE] * only_present):
            found[sighting.delivery_id].append(sighting)
        return found

    def available_ids(self) -> frozenset[str]:
        """The deliveries that have a file in the landing folder or the archive."""
        query = sa.select(sightings.c.delivery_id).where(self._mine, _IS_AVAILABLE)
        return frozenset(self.connection.scalars(query))

    def committed_before(self, moment: datetime) -> list[Sighting]:
        """The present sightings that passed, of committed deliveries, if both happened before `moment`."""
        committed = sa.exists().where(
            deliveries.c.delivery_id == sightings.c.delivery_id,
            self._owns(deliveries),
            deliveries.c.state == State.COMMITTED,
            sa.func.coalesce(deliveries.c.committed_at, deliveries.c.updated_at) <= moment,
        )
        arrived = sa.func.coalesce(sightings.c.arrived_at, sightings.c.seen_at) <= moment
        passed = sightings.c.outcome.in_([Outcome.LOADED, Outcome.DUPLICATE, Outcome.VERIFIED])
        rows = self.connection.execute(
            sa.select(*COLUMNS).where(self._mine, PRESENT, passed, arrived, committed)
        )
        return sorted(map(as_sighting, rows), key=attrgetter("id"))

    def archive_path_of(self, path: str, content_hash: str) -> str | None:
        """Where these bytes went from this path. None if they are there still, or again."""
        query = sa.select(sightings.c.archive_path).where(self._owns(sightings), sightings.c.path == path)
        query = query.where(sightings.c.content_hash == content_hash, _IS_AVAILABLE)
        best_first = query.order_by(sightings.c.present.desc(), sightings.c.id.desc())
        found: str | None = self.connection.scalar(best_first.limit(1))
        return found

    def archived_in_place(self, paths: Collection[str]) -> dict[str, str]:
        """For each of these paths that was archived under that same path, the hash of what went there."""
        query = sa.select(*sightings.c["path", "content_hash"]).where(self._owns(sightings))
        query = query.where(sightings.c.archive_path == sightings.c.path)
        return {row.path: row.content_hash for row in self._among(query, sightings.c.path, paths)}

    def open(self) -> list[Sighting]:
        """The sightings that wait for a load, oldest first."""
        return sorted(map(as_sighting, self._run(_ALL_OPEN).all()), key=attrgetter("id"))

    def open_without_fingerprint(self) -> frozenset[str]:
        """The paths of the files that wait for a load, and could not be unwrapped when they were hashed."""
        return frozenset(self._run(_UNIDENTIFIED).scalars())

    def paths_with(self, outcome: Outcome | None) -> list[str]:
        """The paths of the present sightings that have this outcome, or none yet."""
        which = (PRESENT, sightings.c.outcome == outcome) if outcome else (_OPEN,)
        return list(self.connection.scalars(sa.select(sightings.c.path).where(self._mine, *which)))

    def passed_over(self) -> list[str]:
        """The paths whose files were refused, or did not take the place of what came there before."""
        same_path = (marker_names.c.path == sightings.c.path) & (marker_names.c.pipeline == self.entry)
        other = sa.exists().where(same_path, marker_names.c.delivery_id != sightings.c.delivery_id)
        query = sa.select(sightings.c.path).where(self._mine, PRESENT)
        return list(self.connection.scalars(query.where(other | (sightings.c.outcome == Outcome.FAILED))))

    def ids_by_hash_start(self, digits: str) -> set[str]:
        """The deliveries of the landed files whose hashes start with these hex digits."""
        bounds, query = (digits.ljust(64, "0"), digits.ljust(64, "f")), sa.select(sightings.c.delivery_id)
        plain = query.where(self._owns(sightings), sightings.c.delivery_id.between(*bounds))
        wrapped = query.where(self._owns(sightings), WRAPPED, sightings.c.content_hash.between(*bounds))
        return set(self.connection.scalars(plain.union(wrapped)))

    def blocked_by(self, ids: Collection[str]) -> list[Sighting]:
        """The present sightings that were refused because of one of these deliveries."""
        return [sighting for sighting in self._find(sightings.c.blocked_by, ids) if sighting.present]

    def add(self, records: Sequence[Sighting]) -> None:
        claims = [sighting.provenance for sighting in records]
        columns = columns_of(records, _OWN) | columns_of(claims, [*_PROVENANCE, "payload"])
        del columns["id"]
        columns["filename"] = [filename(sighting.path) for sighting in records]
        columns["findings"] = list(map(_findings, records))
        self._insert_columns(sightings, columns)
        self.add_sources(
            (p.source_type, p.source_name)
            for p in claims
            if p.manifest_version and p.source_type and p.source_name
        )

    def set(self, records: Iterable[Sighting], **values: Any) -> None:
        self._set(sightings, [sighting.id for sighting in records], **values)

    def save_outcomes(self, records: Sequence[Sighting]) -> None:
        by_outcome: dict[Outcome | None, list[Sighting]] = defaultdict(list)
        for sighting in records:
            by_outcome[sighting.outcome].append(sighting)
        for outcome, alike in by_outcome.items():
            self.set(alike, outcome=outcome, blocked_by=None)
        self._save_claims([sighting for sighting in records if sighting.claims])
        faulty = [sighting for sighting in records if sighting.findings]
        self._update_columns(
            sightings, "id", [s.id for s in faulty], {"findings": list(map(_findings, faulty))}
        )

    def save_companions(self, records: Sequence[Sighting]) -> None:
        """Stores the claims and the companions' signature of sightings that are otherwise unchanged."""
        self._save_claims(records, "sidecar_signature")

    def save_archived(self, records: Sequence[Sighting]) -> None:
        """Records that files have left the landing folder for their `archive_path`."""
        self._update_columns(sightings, "id", [s.id for s in records], columns_of(records, ["archive_path"]))
        self.set(records, present=False)

    def sources(self) -> list[tuple[str, str]]:
        """The type and name of each source that a sound manifest has named."""
        return sorted((row.source_type, row.source_name) for row in self._run(_SOURCES))

    def add_sources(self, seen: Iterable[tuple[str, str]]) -> None:
        # Postgres cannot index a key of more than about 2,700 bytes.
        if short := {(kind[:200], name[:400]) for kind, name in seen}:
            new = short.difference(self.sources())
            self._insert(sources, [{"source_type": kind, "source_name": name} for kind, name in new])

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        return sightings.c.pipeline == self.entry

    def _save_claims(self, records: Sequence[Sighting], *more: str) -> None:
        self._update_columns(sightings, "id", [s.id for s in records], columns_of(records, ["claims", *more]))

    def _find(self, column: sa.Column[Any], values: Collection[str], *conditions: Any) -> list[Sighting]:
        if not values:
            return []
        query = sa.select(*COLUMNS).where(self._owns(sightings), *conditions)
        return sorted(map(as_sighting, self._among(query, column, values)), key=attrgetter("id"))


def _findings(sighting: Sighting) -> list[dict[str, str]] | None:
    return list(map(asdict, sighting.findings)) if sighting.findings else None
