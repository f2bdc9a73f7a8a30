"""Questions across all entries. They use indexes only, so a large audit does not slow them."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit import deliveries as delivery_rows
from filedge_dagster.audit.findings import STANDING, UNCLEARED
from filedge_dagster.audit.records import FILE_TOPICS, Delivery, Sighting, State
from filedge_dagster.audit.repository import ENTRY
from filedge_dagster.audit.sightings import COLUMNS, PRESENT, WRAPPED, Sightings, as_sighting, filename
from filedge_dagster.audit.tables import (
    OWNER,
    alerts,
    deliveries,
    findings,
    history,
    marker_copies,
    sightings,
    totals,
)
from filedge_dagster.core.claims import claims_as_json
from filedge_dagster.core.provenance import Provenance

RECENT_FAILURES = 10
FINDINGS_SHOWN = 1000
_FAILED = sa.and_(delivery_rows.UNFINISHED, deliveries.c.state == "FAILED")
_STILL_THERE = sa.exists().where(
    sightings.c.delivery_id == deliveries.c.delivery_id,
    sightings.c.pipeline.concat("") == deliveries.c.pipeline,  # Keeps the database on the index by id.
    PRESENT,
)
_NOT_RETRACTED = deliveries.c.disposition.is_distinct_from("retracted")
STANDING_FAILURE = sa.and_(_FAILED, _STILL_THERE, _NOT_RETRACTED)
_STANDING_FAILURES = sa.select(sa.func.count()).where(STANDING_FAILURE, deliveries.c.pipeline == ENTRY)
_HAS_QUARANTINED = sa.text("quarantined_row_count > 0")
_ACKNOWLEDGED = sa.and_(UNCLEARED, findings.c.acknowledged_at.is_not(None))
_LATEST_FIRST = deliveries.c.updated_at.desc(), deliveries.c.id.desc()


class Match(NamedTuple):
    """A delivery that a name or hash refers to."""

    entry: str
    delivery_id: str
    content_hash: str
    path: str = ""


def status(
    connection: sa.Connection, entries: Collection[str] | None = None, *, only_these: bool = False
) -> dict[str, Any]:
    """Returns the audit's totals, and what stands.

    With `entries`, nothing of other entries stands: no run will ever clear that of a renamed one.
    With `only_these`, their past is left out of the counts and the latest failures too.
    """

    def ours(table: sa.Table) -> sa.ColumnElement[bool]:
        # `concat` keeps the database on the partial indexes.
        return sa.true() if entries is None else table.c.pipeline.concat("").in_(entries)

    def total(column: sa.ColumnElement[Any], *conditions: Any) -> int:
        return int(connection.scalar(sa.select(sa.func.sum(column)).where(*conditions)) or 0)

    counted = ours(deliveries) if only_these else sa.true()
    counts: dict[str, Any] = dict.fromkeys(map(str, State), 0)
    by_state = sa.select(deliveries.c.state, sa.func.count()).where(delivery_rows.UNFINISHED, counted)
    counts.update((state, n) for state, n in connection.execute(by_state.group_by(deliveries.c.state)))
    counts["COMMITTED"] = total(totals.c.deliveries, *[ours(totals)] * only_these) - sum(counts.values())
    listed = sa.select(*findings.c["id", "pipeline", "code", "severity", "path", "message", "raised_at"])
    listed = listed.where(STANDING, ours(findings))
    listed = listed.order_by(findings.c.severity, findings.c.topic.in_(FILE_TOPICS), findings.c.id)
    return counts | {
        "recent_failures": _recent_failures(connection, counted),
        "quarantined_rows": total(deliveries.c.quarantined_row_count, _HAS_QUARANTINED, counted),
        "standing_failures": _count(connection, deliveries, STANDING_FAILURE, ours(deliveries)),
        "findings": [dict(row) for row in connection.execute(listed.limit(FINDINGS_SHOWN)).mappings()],
        "standing_findings": _count(connection, findings, STANDING, ours(findings)),
        "unsent_alerts": _count(connection, alerts, alerts.c.sent_at.is_(None), ours(alerts)),
    }


def acknowledged_keys(connection: sa.Connection, entry: str) -> set[str]:
    """The stored keys of an entry's findings that were acknowledged, and have not cleared."""
    query = sa.select(findings.c.key).where(findings.c.pipeline == entry, _ACKNOWLEDGED)
    return set(connection.scalars(query))


def standing_failures(connection: sa.Connection, entry: str, limit: int) -> list[Delivery]:
    """The latest of an entry's failed deliveries that are still in its folder."""
    query = sa.select(*delivery_rows.COLUMNS).where(STANDING_FAILURE, deliveries.c.pipeline == entry)
    return [Delivery(*row) for row in connection.execute(query.order_by(*_LATEST_FIRST).limit(limit))]


def count_standing_failures(connection: sa.Connection, entry: str) -> int:
    return connection.scalar(_STANDING_FAILURES, {"entry": entry}) or 0


def _recent_failures(connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> list[dict[str, Any]]:
    query = sa.select(deliveries.c.pipeline, STANDING_FAILURE, *delivery_rows.COLUMNS).where(_FAILED, chosen)
    described = []
    rows: Sequence[Any] = connection.execute(query.order_by(*_LATEST_FIRST).limit(RECENT_FAILURES)).all()
    for entry, standing, *values in rows:
        delivery = Delivery(*values)
        seen = Sightings(connection, entry).of([delivery.delivery_id], only_present=False)[
            delivery.delivery_id
        ]
        owner = next((s.provenance for s in reversed(seen) if s.provenance.source), Provenance())
        failure: dict[str, Any] = {"filename": filename(delivery.path), "content_hash": delivery.content_hash}
        failure |= {"error_message": delivery.error_message} | {name: getattr(owner, name) for name in OWNER}
        described.append(
            failure
            | {
                "pipeline": entry,
                "path": delivery.path,
                "standing": bool(standing),
                "delivery_id": delivery.delivery_id,
                "column_values": delivery.column_values,
            }
        )
    return described


def requeueable(connection: sa.Connection, among: Collection[Match] | None) -> list[tuple[str, Delivery]]:
    """The failed or held deliveries among some, or else all failed ones that are still in their folders."""
    stuck = sa.and_(delivery_rows.UNFINISHED, deliveries.c.error_code.is_not(None))
    query = sa.select(deliveries.c.pipeline, *delivery_rows.COLUMNS).order_by(deliveries.c.id)
    rows = connection.execute(query.where(STANDING_FAILURE if among is None else stuck & _NOT_RETRACTED))
    wanted = {(match.entry, match.delivery_id) for match in among or ()}
    found = [(entry, Delivery(*values)) for entry, *values in rows]
    return [(entry, d) for entry, d in found if among is None or (entry, d.delivery_id) in wanted]


def is_among(entry: str, names: Collection[str]) -> bool:
    """Whether an entry has one of these names, or is an export `N/<folder>` of one that has."""
    return entry in names or entry.rpartition("/")[0] in names


def find(connection: sa.Connection, identifier: str, entries: Collection[str] = ()) -> list[Match]:
    """The deliveries with this name or path, or else with this hash or this start of a hash."""
    seen = sa.select(*sightings.c["pipeline", "delivery_id", "content_hash", "path"]).order_by(sightings.c.id)
    rows = connection.execute(seen.where(sightings.c.filename == filename(identifier))).all()
    if "/" in identifier:
        ending = [row for row in rows if f"/{identifier}".endswith(f"/{row.path}")]
        longest = max((len(row.path) for row in ending), default=0)
        rows = [row for row in ending if len(row.path) == longest]
    if not rows and re.fullmatch("[0-9a-f]{8,64}", start := identifier.lower()):
        bounds = start.ljust(64, "0"), start.ljust(64, "f")
        by_id = sa.select(*deliveries.c["pipeline", "delivery_id", "content_hash", "path"]).order_by(
            deliveries.c.id
        )
        rows = [
            *connection.execute(by_id.where(deliveries.c.delivery_id.between(*bounds))),
            *connection.execute(seen.where(WRAPPED, sightings.c.content_hash.between(*bounds))),
        ]
    found = {
        (row.pipeline, row.delivery_id): Match(row.pipeline, row.delivery_id, row.content_hash, row.path)
        for row in rows
    }
    return [match for match in found.values() if not entries or is_among(match.entry, entries)]


def find_archives(connection: sa.Connection, row_hash: str) -> list[Match]:
    """The archives and folders from which rows with this hash, that of a member, were loaded."""
    query = sa.select(*marker_copies.c["pipeline", "marker"]).where(marker_copies.c.row_hash == row_hash)
    containers = [(entry, marker.get("container")) for entry, marker in connection.execute(query)]
    return [match for entry, id_ in containers if id_ for match in find(connection, id_, [entry])]


def lineage(connection: sa.Connection, match: Match, name: str = "") -> dict[str, Any]:
    """All that is known of a delivery. Its manifest is the latest at `name`, if that is where it was seen."""
    entry, delivery_id = match.entry, match.delivery_id
    delivery = delivery_rows.Deliveries(connection, entry).get([delivery_id])[delivery_id]
    query = sa.select(*COLUMNS, *sightings.c["payload", "pruned_at"]).order_by(sightings.c.id)
    query = query.where(sightings.c.delivery_id == delivery_id, sightings.c.pipeline == entry)
    rows = connection.execute(query).all()
    seen = [as_sighting(row) for row in rows if row.archive_path or not row.pruned_at]
    events = sa.select(*history.c["at", "event", "run_id", "path", "detail", "actor"]).order_by(history.c.id)
    events = events.where(history.c.delivery_id == delivery_id, history.c.pipeline == entry)
    acknowledged = sa.select(
        *findings.c["id", "code", "path", "acknowledged_at", "reason", "actor", "subject"]
    )
    acknowledged = acknowledged.where(findings.c.pipeline == entry, _ACKNOWLEDGED).order_by(findings.c.id)
    paths = {sighting.path for sighting in seen}
    provenance = best_provenance(delivery, seen, name)
    return {
        "filename": filename(delivery.path),
        **{field: getattr(delivery, field) for field in _SHOWN},
        "source_manifest": provenance.as_json(),
        "manifest_payload": provenance.payload,
        "pipeline": entry,
        "sightings": [_describe(sighting) for sighting in seen],
        "history": [dict(row) for row in connection.execute(events).mappings()],
        "acknowledged_findings": [
            {key: value for key, value in row.items() if key != "subject"}
            for row in connection.execute(acknowledged).mappings()
            if row["subject"] in paths or row["path"] in paths
        ],
        "pruned_at": max((row.pruned_at for row in rows if row.pruned_at), default=None),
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
    *("created_at", "updated_at", "claimed_at", "delivery_id", "accepted", "column_values"),
)


def _describe(sighting: Sighting) -> dict[str, Any]:
    return {
        "path": sighting.path,
        "content_hash": sighting.content_hash,
        "seen_at": sighting.seen_at,
        "present": sighting.present,
        "outcome": sighting.outcome,
        "findings": [finding.as_json() for finding in sighting.findings],
        "source_manifest": sighting.provenance.as_json(),
        "claims": claims_as_json(sighting.claims),
        "members": [
            {"name": m.name, "content_hash": m.content_hash, "payload_hash": m.payload_hash, "size": m.size}
            for m in sighting.members or ()
        ],
        "archive_path": sighting.archive_path,
    }


def _count(connection: sa.Connection, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*conditions)) or 0
