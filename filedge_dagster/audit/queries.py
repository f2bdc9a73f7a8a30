"""Questions across all entries. They use indexes only, so a large audit does not slow them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from filedge_dagster.audit import deliveries as delivery_shelf
from filedge_dagster.audit.findings import STANDING
from filedge_dagster.audit.records import STATES, Delivery, Sighting
from filedge_dagster.audit.sightings import COLUMNS, PRESENT, Sightings, as_sighting, filename
from filedge_dagster.audit.tables import OWNER, alerts, deliveries, findings, history, sightings
from filedge_dagster.core.provenance import Provenance

RECENT_FAILURES = 10
FINDINGS_SHOWN = 1000
_FAILED = sa.and_(delivery_shelf.UNFINISHED, deliveries.c.state == "FAILED")
_STILL_THERE = sa.exists().where(
    sightings.c.content_hash == deliveries.c.content_hash,
    sightings.c.pipeline.concat("") == deliveries.c.pipeline,  # Keeps the planner on the index by hash.
    PRESENT,
)
_NOT_RETRACTED = deliveries.c.disposition.is_distinct_from("retracted")
STANDING_FAILURE = sa.and_(_FAILED, _STILL_THERE, _NOT_RETRACTED)


def status(connection: sa.Connection, entries: Collection[str] | None = None) -> dict[str, Any]:
    """With `entries`, nothing of other entries stands: no run will ever clear that of a renamed one."""

    def ours(table: sa.Table) -> sa.ColumnElement[bool]:
        # `concat` keeps the planner on the partial indexes.
        return sa.true() if entries is None else table.c.pipeline.concat("").in_(entries)

    counts: dict[str, Any] = dict.fromkeys(STATES, 0)
    by_state = sa.select(deliveries.c.state, sa.func.count()).where(delivery_shelf.UNFINISHED)
    counts.update((state, n) for state, n in connection.execute(by_state.group_by(deliveries.c.state)))
    counts["COMMITTED"] = _count(connection, deliveries) - sum(counts.values())
    quarantined = sa.select(sa.func.sum(deliveries.c.quarantined_row_count))
    listed = sa.select(*findings.c["id", "pipeline", "code", "severity", "path", "message", "raised_at"])
    listed = listed.where(STANDING, ours(findings))
    listed = listed.order_by(findings.c.severity, findings.c.subject != "", findings.c.id)
    return counts | {
        "recent_failures": failures(connection, _FAILED, RECENT_FAILURES),
        "quarantined_rows": int(
            connection.scalar(quarantined.where(sa.text("quarantined_row_count > 0"))) or 0
        ),
        "standing_failures": _count(connection, deliveries, STANDING_FAILURE, ours(deliveries)),
        "findings": [dict(row) for row in connection.execute(listed.limit(FINDINGS_SHOWN)).mappings()],
        "standing_findings": _count(connection, findings, STANDING, ours(findings)),
        "unsent_alerts": _count(connection, alerts, alerts.c.sent_at.is_(None), ours(alerts)),
    }


def standing_failures(connection: sa.Connection, entry: str, limit: int) -> tuple[int, list[dict[str, Any]]]:
    """How many of an entry's failed deliveries are still in its folder, and the latest of them."""
    condition = sa.and_(STANDING_FAILURE, deliveries.c.pipeline == entry)
    return _count(connection, deliveries, condition), failures(connection, condition, limit)


def failures(
    connection: sa.Connection, condition: sa.ColumnElement[bool], limit: int
) -> list[dict[str, Any]]:
    query = sa.select(*deliveries.c["pipeline", "content_hash", "path", "error_message"], STANDING_FAILURE)
    query = query.where(condition).order_by(deliveries.c.updated_at.desc(), deliveries.c.id.desc())
    described = []
    rows: Sequence[Any] = connection.execute(query.limit(limit)).all()
    for entry, content_hash, path, message, standing in rows:
        seen = Sightings(connection, entry).of([content_hash])[content_hash]
        owner = next((s.provenance for s in reversed(seen) if s.provenance.source), Provenance())
        failure = {"filename": filename(path), "content_hash": content_hash, "error_message": message}
        failure |= {name: getattr(owner, name) for name in OWNER}
        described.append(failure | {"pipeline": entry, "path": path, "standing": bool(standing)})
    return described


def requeueable(connection: sa.Connection, among: Collection[tuple[str, str]] | None) -> list[dict[str, Any]]:
    """The failed deliveries among some, given by entry and hash; or all that are still in their folders."""
    query = sa.select(*deliveries.c["pipeline", "content_hash", "path"]).order_by(deliveries.c.id)
    if among is None:
        return [dict(row) for row in connection.execute(query.where(STANDING_FAILURE)).mappings()]
    rows = connection.execute(query.where(_FAILED, _NOT_RETRACTED)).mappings()
    return [dict(row) for row in rows if (row["pipeline"], row["content_hash"]) in among]


def find(connection: sa.Connection, identifier: str, entries: Collection[str] = ()) -> list[tuple[str, str]]:
    """The entry and hash of each delivery with this hash, name or path, or else with this start of a hash."""
    by_name = sa.select(*sightings.c["pipeline", "content_hash", "path"]).order_by(sightings.c.id)
    rows = connection.execute(by_name.where(sightings.c.filename == filename(identifier))).all()
    if "/" in identifier:
        ending = [row for row in rows if f"/{identifier}".endswith(f"/{row.path}")]
        longest = max((len(row.path) for row in ending), default=0)
        rows = [row for row in ending if len(row.path) == longest]
    found = [(row.pipeline, row.content_hash) for row in rows]
    if not found and re.fullmatch("[0-9a-f]{8,64}", start := identifier.lower()):
        between = deliveries.c.content_hash.between(start.ljust(64, "0"), start.ljust(64, "f"))
        by_hash = (
            sa.select(*deliveries.c["pipeline", "content_hash"]).where(between).order_by(deliveries.c.id)
        )
        found = [(entry, content_hash) for entry, content_hash in connection.execute(by_hash)]
    return [match for match in dict.fromkeys(found) if not entries or match[0] in entries]


def lineage(connection: sa.Connection, entry: str, content_hash: str, name: str = "") -> dict[str, Any]:
    """All that is known of a delivery. Its manifest is the latest at `name`, if that is where it was seen."""
    delivery = delivery_shelf.Deliveries(connection, entry).get([content_hash])[content_hash]
    query = sa.select(*COLUMNS).where(sightings.c.content_hash == content_hash, sightings.c.pipeline == entry)
    seen = [as_sighting(row) for row in connection.execute(query.order_by(sightings.c.id))]
    events = sa.select(*history.c["at", "event", "run_id", "path", "detail"]).order_by(history.c.id)
    events = events.where(history.c.content_hash == content_hash, history.c.pipeline == entry)
    provenance = best_provenance(delivery, seen, name)
    return {
        "filename": filename(delivery.path),
        **{key: value for key, value in asdict(delivery).items() if key in _SHOWN},
        "source_manifest": provenance.as_json(),
        "manifest_payload": provenance.payload,
        "pipeline": entry,
        "sightings": [_describe(sighting) for sighting in seen],
        "history": [dict(row) for row in connection.execute(events).mappings()],
    }


def best_provenance(delivery: Delivery, seen: list[Sighting], name: str = "") -> Provenance:
    def merit(sighting: Sighting) -> tuple[bool, ...]:
        valid, asked_for = (
            bool(sighting.provenance.manifest_version),
            filename(sighting.path) == filename(name),
        )
        return valid, asked_for, not sighting.problem, sighting.path == delivery.path

    return max(reversed(seen), key=merit).provenance if seen else Provenance()


_SHOWN = (
    *("content_hash", "path", "size", "state", "disposition", "attempt_count", "error_message", "run_id"),
    *("row_count", "quarantined_row_count", "quarantine_path", "dialect", "dest_table"),
    *("created_at", "updated_at", "claimed_at"),
)


def _describe(sighting: Sighting) -> dict[str, Any]:
    return {
        "path": sighting.path,
        "seen_at": sighting.seen_at,
        "present": sighting.present,
        "outcome": sighting.outcome,
        "findings": [finding.as_json() for finding in sighting.findings],
        "source_manifest": sighting.provenance.as_json(),
    }


def _count(connection: sa.Connection, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*conditions)) or 0
