"""Reads the history that Filedge left in the same database. Its table is never written."""

import json
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.records import Delivery, Outcome, Sighting, State, now
from filedge_dagster.audit.tables import OWNER
from filedge_dagster.core.masking import mask_json
from filedge_dagster.core.provenance import Provenance, parse_instant
from filedge_dagster.core.redact import redact

TABLE = "etl_file_audit"


class LegacyRecord(NamedTuple):
    """One of Filedge's records. `folder` is its `--dir`, as it was typed."""

    folder: str | None
    delivery: Delivery
    sighting: Sighting


def records(connection: sa.Connection) -> list[LegacyRecord]:
    """What Filedge committed or failed, in the order in which it finished. Empty if it has no table here."""
    if not sa.inspect(connection).has_table(TABLE):
        return []
    query = f"select * from {TABLE} where state in ('COMMITTED', 'FAILED') order by updated_at, id"
    return [_convert(dict(row)) for row in connection.execute(sa.text(query)).mappings()]


def _convert(row: dict[str, Any]) -> LegacyRecord:
    created, updated = _instant(row["created_at"]) or now(), _instant(row["updated_at"]) or now()
    content_hash, path, committed = row["content_hash"], row["filename"], row["state"] == "COMMITTED"
    delivery = Delivery(
        *(content_hash, content_hash, path, None, created, updated, State(row["state"])),
        error_code=None if committed else "load_failed",
        # Filedge's own message may quote a cell.
        error_detail=None if committed else f"Filedge could not load it. Its message is in {TABLE}",
        attempt_count=row["attempt_count"],
        run_id=row.get("run_id"),
        claimed_at=_instant(row.get("claimed_at")),
        row_count=row.get("row_count"),
        quarantined_row_count=row.get("quarantined_row_count"),
        quarantine_path=row.get("quarantine_path"),
        committed_at=updated if committed else None,
    )
    outcome = Outcome.RECOVERED if committed else Outcome.FAILED
    sighting = Sighting(
        path, content_hash, None, created, delivery_id=content_hash, present=False, outcome=outcome
    )
    if row.get("source_type"):
        count = row.get("manifest_record_count")
        owner: dict[str, Any] = {name: row.get(name) and redact(str(row[name])) for name in OWNER}
        sighting.provenance = Provenance(
            manifest_version=row.get("manifest_version") or "1",
            started_at=_iso(row.get("manifest_started_at")),
            finished_at=_iso(row.get("manifest_finished_at")),
            record_count=count if isinstance(count, int) else None,
            source_range=json.loads(mask_json(row.get("source_range") or "null")),
            payload=mask_json(row.get("manifest_payload") or "") or None,
            **owner,
        )
    return LegacyRecord(row.get("source_dir"), delivery, sighting)


def _iso(value: Any) -> str | None:
    return value.isoformat() if isinstance(value, datetime) else value and str(value)


def _instant(value: Any) -> datetime | None:
    return parse_instant(_iso(value) or "")
