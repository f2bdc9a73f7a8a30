"""Reads the history that Filedge left in the same database. Its table is never written."""

import json
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.records import Delivery, Sighting, now
from filedge_dagster.audit.tables import OWNER
from filedge_dagster.core.masking import mask_json
from filedge_dagster.core.provenance import Provenance, parse_instant
from filedge_dagster.core.redact import redact

TABLE = "etl_file_audit"


class Heirloom(NamedTuple):
    """One of Filedge's records. `folder` is its `--dir`, as it was typed."""

    folder: str | None
    delivery: Delivery
    sighting: Sighting


def committed_count(connection: sa.Connection) -> int | None:
    """None if Filedge has no table here."""
    if not sa.inspect(connection).has_table(TABLE):
        return None
    return int(connection.scalar(sa.text(f"select count(*) from {TABLE} where state = 'COMMITTED'")))


def records(connection: sa.Connection) -> list[Heirloom]:
    """What Filedge committed or failed, in the order in which it finished."""
    query = f"select * from {TABLE} where state in ('COMMITTED', 'FAILED') order by updated_at, id"
    return [_convert(dict(row)) for row in connection.execute(sa.text(query)).mappings()]


def _convert(row: dict[str, Any]) -> Heirloom:
    created, updated = _instant(row["created_at"]) or now(), _instant(row["updated_at"]) or now()
    committed = row["state"] == "COMMITTED"
    delivery = Delivery(row["content_hash"], row["filename"], None, created, updated, row["state"])
    delivery.attempt_count, delivery.run_id = row["attempt_count"], row.get("run_id")
    delivery.error_message = None if committed else redact(row.get("error_message") or "")
    delivery.row_count, delivery.claimed_at = row.get("row_count"), _instant(row.get("claimed_at"))
    delivery.quarantined_row_count = row.get("quarantined_row_count")
    delivery.quarantine_path = row.get("quarantine_path")
    delivery.committed_at = updated if committed else None
    sighting = Sighting(row["filename"], row["content_hash"], None, created, present=False, resent=False)
    sighting.outcome = "recovered" if committed else "failed"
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
    return Heirloom(row.get("source_dir"), delivery, sighting)


def _iso(value: Any) -> str | None:
    return value.isoformat() if isinstance(value, datetime) else value and str(value)


def _instant(value: Any) -> datetime | None:
    return parse_instant(_iso(value) or "")
