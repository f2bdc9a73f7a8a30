"""Splits the deliveries into what the table needs at once, and what is unpacked when one is opened."""

import base64
import json
import zlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from itertools import count, islice
from typing import Any, NamedTuple

from filedge_dagster.audit.export import DeliveryDetail, DeliveryRow, SightingRow
from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.core.claims import StoredClaims
from filedge_dagster.core.members import Member
from filedge_dagster.report.rivet_strips import RivetIncrement, is_increment

CHUNK = 250
"""How many deliveries' details are compressed together."""
HASH_DIGITS = 12
"""How many digits of each hash the table has. Whole hashes would not compress."""
_COLUMNS = ("entry", "state", "owner", "time", "rows", "present", "hash", "run", "error", "id", "values")


def packed(value: Any) -> str:
    """Returns a value as compressed JSON in base64, which `page/data.js` reads."""
    text = json.dumps(value, check_circular=False, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), 3)).decode()


class _Place(NamedTuple):
    """Where a delivery was seen. Places sort in the order of their sightings."""

    sighting_id: int
    entry: str
    path: str
    position: int


class DeliveryCatalog:
    def __init__(self, details: Iterable[DeliveryDetail]) -> None:
        self.names: list[str | list[str]] = []
        """Each delivery's path, or all its paths if it has several."""
        self.chunks: list[str] = []
        self.with_ranges: set[str] = set()
        self.increments: list[RivetIncrement] = []
        self._loaded = 0
        self._committed: list[_Place] = []
        self._gone_failures: list[_Place] = []
        self._rows: list[tuple[Any, ...]] = []
        self._owners: dict[tuple[str, str], int] = defaultdict(count().__next__)
        remaining = iter(details)
        while chunk := list(islice(remaining, CHUNK)):
            for detail in chunk:
                self._list(detail)
            self.chunks.append(packed([_details(detail) for detail in chunk]))

    def index(self) -> dict[str, Any]:
        """Returns the table of deliveries, as one list for each column."""
        columns = {name: [row[n] for row in self._rows] for n, name in enumerate(_COLUMNS)}
        return {
            "columns": columns,
            "owners": [*self._owners],
            "chunk": CHUNK,
            "hashDigits": HASH_DIGITS,
            "loaded": self._loaded,
            "mended": self._mended(),
        }

    def _mended(self) -> dict[int, tuple[int, str]]:
        """Returns, for each failure whose file has gone, the next delivery that got in under its path."""
        later: dict[tuple[str, str], list[_Place]] = {(p.entry, p.path): [] for p in self._gone_failures}
        for place in self._committed:
            later.get((place.entry, place.path), []).append(place)
        for places in later.values():
            places.sort()
        return {
            failure.position: (places[index].position, failure.path)
            for failure in self._gone_failures
            if (index := bisect(places := later[failure.entry, failure.path], failure)) < len(places)
        }

    def _list(self, detail: DeliveryDetail) -> None:
        delivery, seen, _ = detail
        paths = list(dict.fromkeys([delivery.path, *(sighting.path for sighting in seen)]))
        self.names.append(paths if len(paths) > 1 else delivery.path)
        if delivery.pipeline not in self.with_ranges and any(sighting.source_range for sighting in seen):
            self.with_ranges.add(delivery.pipeline)
        if (delivery.state, delivery.disposition) == ("COMMITTED", "live"):
            self._loaded += delivery.row_count or 0
        places = (_Place(s.id, delivery.pipeline, s.path, len(self._rows)) for s in seen)
        if delivery.state == "COMMITTED":
            self._committed += places
        elif delivery.state == "FAILED" and not any(sighting.present for sighting in seen):
            self._gone_failures += places
        claim = _claim(delivery, seen)
        if claim and is_increment(delivery, claim):
            self.increments.append(RivetIncrement(delivery, claim._replace(payload=None)))
        source = f"{claim.source_type}/{claim.source_name}" if claim and _names_source(claim) else ""
        self._rows.append(
            (
                delivery.pipeline,
                _state(delivery),
                self._owners[source, (claim and claim.producer) or ""],
                int(delivery.created_at.timestamp()),
                delivery.row_count,
                int(any(sighting.present for sighting in seen)),
                delivery.content_hash[:HASH_DIGITS],
                (claim and claim.external_run_id) or "",
                delivery.error_message or "",
                _own_id(delivery)[:HASH_DIGITS],
                ", ".join(f"{name}={value}" for name, value in (delivery.column_values or {}).items()),
            )
        )


def _own_id(delivery: DeliveryRow) -> str:
    """Returns a delivery's id, or nothing if that is its hash."""
    return "" if delivery.delivery_id == delivery.content_hash else delivery.delivery_id


def _names_source(sighting: SightingRow) -> bool:
    return bool(sighting.source_type and sighting.source_name)


def _claim(delivery: DeliveryRow, seen: list[SightingRow]) -> SightingRow | None:
    """Returns the sighting that names a delivery's owner: the original file's, or failing that a copy's."""
    ranked = sorted(seen, key=lambda s: (_names_source(s), bool(s.producer), s.path == delivery.path))
    return ranked[-1] if ranked else None


def _state(delivery: DeliveryRow) -> str:
    if delivery.disposition == "retracted":
        return "retracted"
    if delivery.state == "COMMITTED":
        return "superseded" if delivery.disposition == "superseded" else "committed"
    return "held" if delivery.held else delivery.state.lower()


def _details(detail: DeliveryDetail) -> dict[str, Any]:
    delivery, seen, history = detail
    manifests: dict[str, int] = {}
    sightings = [
        (
            int(s.seen_at.timestamp()),
            s.path,
            s.present,
            s.outcome,
            describe_range(s.source_range),
            [f"{finding['code']}: {finding['message']}" for finding in s.findings or ()],
            _claims(s),
            s.archive_path,
            None if s.payload is None else manifests.setdefault(s.payload, len(manifests)),
        )
        for s in seen
    ]
    members = map(Member._make, next((s.members for s in seen if s.members), ()))
    return {
        "hash": delivery.content_hash,
        "id": _own_id(delivery),
        "rowValues": next((s.path_values for s in seen if s.path_values), {}),
        "members": [(member.name, member.size, member.content_hash) for member in members],
        "size": delivery.size,
        "attempts": delivery.attempt_count,
        "table": delivery.dest_table,
        "quarantined": delivery.quarantined_row_count,
        "quarantine": delivery.quarantine_path,
        "sightings": sightings,
        "manifests": [*manifests],
        "history": [(int(e.at.timestamp()), e.event, e.run_id, e.path, e.detail, e.actor) for e in history],
    }


def _claims(sighting: SightingRow) -> list[str]:
    """Returns a phrase for each claim of a companion, a header or a trailer, the false ones first."""
    stated = StoredClaims.from_json(sighting.claims).stated if sighting.claims else ()
    return [str(claim) for claim in sorted(stated, key=lambda claim: claim.holds is not False)]
