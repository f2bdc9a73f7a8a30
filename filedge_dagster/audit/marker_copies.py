"""Keeps an indexed copy of the destination's markers. Plans are made from it, and lost markers rebuilt."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit.repository import ENTRY, EntryRepository, chunks
from filedge_dagster.audit.tables import marker_copies, marker_names
from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.row_samples import starts_of

Markers = dict[str, Marker]
"""By delivery id."""
_STEMS_PER_STATEMENT = 200
_OF_ENTRY = marker_copies.c.pipeline == ENTRY
_LOST = sa.select(marker_copies.c.marker).where(_OF_ENTRY, sa.text("lost"))
_ANY_LIVE = sa.select(sa.exists().where(_OF_ENTRY, sa.text("live")))
_EXPECTS_ROWS = sa.select(sa.exists().where(_OF_ENTRY, sa.text("live AND NOT lost AND row_count > 0")))


class MarkerCopies(EntryRepository):
    def get(self, ids: Collection[str]) -> Markers:
        return self._find(marker_copies.c.delivery_id, ids)

    def all(self) -> Markers:
        return self._where(marker_copies.c.pipeline == self.entry)

    def live(self) -> Markers:
        return self._where(marker_copies.c.pipeline == self.entry, sa.text("live"))

    def lost(self) -> Markers:
        """The live markers whose rows must be loaded again."""
        return _parse(self._run(_LOST))

    def any_live(self) -> bool:
        return bool(self._run(_ANY_LIVE).scalar())

    def expects_rows(self) -> bool:
        """Whether any live delivery should have rows in the table."""
        return bool(self._run(_EXPECTS_ROWS).scalar())

    def by_name(self, paths: Collection[str]) -> dict[str, str]:
        """The id of the delivery that was last accepted at each path."""
        query = sa.select(*marker_names.c["path", "delivery_id"]).where(self._owns(marker_names))
        return dict(self._among(query, marker_names.c.path, paths))

    def with_payloads(self, hashes: Collection[str]) -> Markers:
        """The markers with these payloads whose ids are not their payloads' hashes."""
        return self._find(marker_copies.c.payload_hash, hashes)

    def with_row_hashes(self, hashes: Collection[str]) -> Markers:
        """Returns the markers of members, and of deliveries with path values, with these row hashes."""
        return self._find(marker_copies.c.row_hash, hashes)

    def in_scopes(self, scopes: Collection[str]) -> Markers:
        """Every version of these `replace_by` values."""
        return self._find(marker_copies.c.scope, scopes)

    def with_members(self) -> Markers:
        """The live archives and folders of several files."""
        return self._where(marker_copies.c.pipeline == self.entry, marker_copies.c.member_count.is_not(None))

    def take_uncounted(self) -> Markers:
        """Returns the markers that have changed since the last call, of those that a calendar may count."""
        uncounted = marker_copies.c.pipeline == self.entry, marker_copies.c.uncounted.is_not(None)
        change = marker_copies.update().where(*uncounted).values(uncounted=None)
        return _parse(self.connection.execute(change.returning(marker_copies.c.marker)))

    def latest_upserts(self, limit: int | None) -> Markers:
        """The markers with the highest positions."""
        position = marker_copies.c.position
        query = sa.select(marker_copies.c.marker).where(marker_copies.c.pipeline == self.entry)
        query = query.where(position.is_not(None)).order_by(position.desc()).limit(limit)
        return _parse(self.connection.execute(query))

    def dependants(self, ids: Collection[str]) -> Markers:
        """The markers whose rows leave with these deliveries: mended rows, and rows kept in their place."""
        return self._find(marker_copies.c.depends_on, ids)

    def sharing_lines(self, fingerprints: Collection[Fingerprint]) -> Markers:
        """The live markers whose first lines suggest that they start, or continue, one of these payloads."""
        keys = {key for fingerprint in fingerprints for key in fingerprint.index_keys()}
        stems = {fingerprint.stem for fingerprint in fingerprints} - {""}
        return self._find(marker_copies.c.head_key, keys) | self._starting(marker_copies.c.head, stems)

    def sharing_rows(self, samples: Collection[str]) -> Markers:
        """The live markers whose row samples start, or continue, one of these."""
        column, starts = marker_copies.c.row_samples, {start for each in samples for start in starts_of(each)}
        return self._find(column, starts) | self._starting(column, samples)

    def store(self, markers: Sequence[Marker], before: Mapping[str, Marker]) -> None:
        """Writes markers in place of those in `before`."""
        replaced = [before[marker.delivery_id] for marker in markers if marker.delivery_id in before]
        self._delete(marker_copies, "delivery_id", [marker.delivery_id for marker in replaced])
        self._insert(marker_copies, list(map(_row, markers)))
        had, have = _names(replaced), _names(markers)
        added = dict(have.items() - had.items())
        self._delete(marker_names, "path", [*added, *(had.keys() - have.keys())])
        self._insert(marker_names, [{"path": path, "delivery_id": id_} for path, id_ in added.items()])

    def _starting(self, column: sa.Column[Any], stems: Collection[str]) -> Markers:
        """The markers in which a column of hex digits starts with one of these."""
        found: Markers = {}
        for chunk in chunks(stems, _STEMS_PER_STATEMENT):
            rows = ", ".join(f"('{stem}')" for stem in chunk)
            stem = (
                sa.text(f"SELECT * FROM (VALUES {rows}) AS v").columns(column1=sa.Text).subquery().c.column1
            )
            found |= self._where(self._owns(marker_copies), column >= stem, column < stem.concat("g"))
        return found

    def _where(self, *conditions: Any) -> Markers:
        return _parse(self.connection.execute(sa.select(marker_copies.c.marker).where(*conditions)))

    def _find(self, column: sa.Column[Any], values: Collection[Any]) -> Markers:
        if not values:
            return {}
        query = sa.select(marker_copies.c.marker).where(self._owns(marker_copies))
        return _parse(self._among(query, column, values))


def _parse(rows: Iterable[Sequence[Any]]) -> Markers:
    return {values["delivery_id"]: Marker.from_json(values) for (values,) in rows}


def _names(markers: Iterable[Marker]) -> dict[str, str]:
    return {path: marker.delivery_id for marker in markers for path in marker.names}


def _row(marker: Marker) -> dict[str, Any]:
    fingerprint = marker.fingerprint
    payload = fingerprint and fingerprint.payload_hash
    indexed = fingerprint if fingerprint and fingerprint.head and marker.is_live and marker.rows else None
    return {
        "delivery_id": marker.delivery_id,
        "marker": marker.as_json(),
        "live": marker.is_live,
        "lost": marker.is_lost,
        "row_count": marker.rows,
        "payload_hash": None if payload == marker.delivery_id else payload,
        "depends_on": marker.origin if marker.is_live else marker.kept_for,
        "head": indexed and indexed.head,
        "head_key": indexed and indexed.index_key,
        "row_samples": marker.row_samples if marker.is_live else None,
        "row_hash": marker.content_hash if marker.row_values or marker.container else None,
        "scope": marker.scope if marker.column_values and marker.scope else None,
        "position": marker.position,
        "member_count": (marker.is_live and len(marker.members)) or None,
        "uncounted": bool(marker.column_values or marker.origin) or None,
    }
