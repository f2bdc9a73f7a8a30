"""Adds what the planner needs, and turns the state that was kept in messages and memos into data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)
DELIVERIES, SIGHTINGS, COPIES = "filedge_deliveries", "filedge_sightings", "filedge_marker_copies"
ARRIVED = ("loaded", "duplicate", "recovered", "verified")


def upgrade() -> None:
    _extend_sightings()
    _copy_markers()
    _extend_deliveries()
    op.alter_column("filedge_history", "content_hash", new_column_name="delivery_id")
    op.add_column("filedge_findings", sa.Column("key", sa.Text))
    _type_memos()
    op.create_table(
        "filedge_alert_backoffs",
        sa.Column("address_key", sa.Text, primary_key=True),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("retry_at", TIME),
    )


def _extend_sightings() -> None:
    for name in ("delivery_id", "blocked_by", "range_state", "range_stream", "range_low", "range_high"):
        op.add_column(SIGHTINGS, sa.Column(name, sa.Text))
    op.add_column(SIGHTINGS, sa.Column("fingerprint", sa.JSON))
    op.add_column(SIGHTINGS, sa.Column("arrived_at", TIME))
    op.drop_column(SIGHTINGS, "resent")
    op.drop_index("filedge_sightings_by_hash", SIGHTINGS)
    op.execute(f"UPDATE {SIGHTINGS} SET delivery_id = content_hash")
    # Each file in a folder is hashed once more, which gives its delivery a fingerprint.
    op.execute(f"UPDATE {SIGHTINGS} SET signature = '' WHERE present AND modified IS NOT NULL")
    op.create_index("filedge_sightings_by_delivery", SIGHTINGS, ["delivery_id", "present"])
    op.create_index("filedge_sightings_by_path", SIGHTINGS, ["path", "present"])
    _partial(SIGHTINGS, "wrapped", "content_hash <> delivery_id", "content_hash")
    _partial(SIGHTINGS, "blocked", "blocked_by IS NOT NULL", "blocked_by")
    _partial(SIGHTINGS, "unchained", "range_state <> 'chained'", "pipeline")
    _partial(SIGHTINGS, "by_low", "range_stream IS NOT NULL", "range_stream", "range_low")
    _partial(SIGHTINGS, "by_high", "range_stream IS NOT NULL", "range_stream", "range_high")


def _copy_markers() -> None:
    """Moves the copy of each marker out of its delivery's row, and adds what the sightings say of it."""
    copies = op.create_table(
        COPIES,
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("delivery_id", "pipeline")),
        sa.Column("marker", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("live", "lost")),
        *(sa.Column(name, sa.Text) for name in ("payload_hash", "depends_on", "head")),
        *(sa.Column(name, sa.BigInteger) for name in ("head_key", "row_count")),
    )
    names = op.create_table(
        "filedge_marker_names",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("path", "pipeline")),
        sa.Column("delivery_id", sa.Text, nullable=False),
    )
    for name in ("live", "lost"):
        _partial(COPIES, name, name, "pipeline")
    for name in ("payload_hash", "depends_on", "head", "head_key"):
        _partial(COPIES, f"by_{name}", f"{name} IS NOT NULL", name)
    deliveries, sightings = _table(DELIVERIES), _table(SIGHTINGS)
    for entry in op.get_bind().scalars(sa.select(deliveries.c.pipeline).distinct()).all():
        known = {row.content_hash: row for row in _rows(deliveries, deliveries.c.pipeline == entry)}
        seen = _rows(sightings, sightings.c.pipeline == entry, sightings.c.outcome.in_(ARRIVED))
        seen.sort(key=lambda row: (row.present, row.seen_at, row.id))
        marked = {h: row for h, row in known.items() if row.sequence is not None}
        last = {row.path: row for row in seen if row.content_hash in marked}
        named, latest = defaultdict(list), {row.content_hash: row for row in seen}
        for path, row in last.items():
            named[row.content_hash].append(path)
        _insert(names, entry, ({"path": path, "delivery_id": row.content_hash} for path, row in last.items()))
        _insert(copies, entry, (_copy(row, named[h], latest.get(h)) for h, row in marked.items()))
        _count_ranges(sightings, seen, known)


def _copy(delivery: Any, names: list[str], sighting: Any) -> dict[str, Any]:
    live = delivery.disposition == "live"
    lost = live and delivery.state != "COMMITTED"
    marker = {
        "delivery_id": delivery.content_hash,
        "content_hash": delivery.content_hash,
        "path": delivery.path,
        "size": delivery.size,
        "committed_at": _instant(delivery.committed_at or delivery.updated_at),
        "rows": delivery.row_count or 0,
        "state": delivery.disposition,
        "in_table": not lost,
        "sequence": delivery.sequence,
        "scope": delivery.scope or "",
        "event_time": _instant(delivery.event_time),
        "grew_into": delivery.grew_into,
        "names": names,
        "arrived_at": _instant(delivery.created_at),
        "quarantined_rows": delivery.quarantined_row_count,
        "quarantine_path": delivery.quarantine_path,
        "producer_run": sighting and sighting.external_run_id,
        "needs_upgrade": True,
    }
    if sighting and sighting.source_range:
        claimed = ("source_type", "source_name", "producer", "finished_at", "record_count", "source_range")
        marker["range_claim"] = {name: getattr(sighting, name) for name in (*claimed, "output_rows")}
    indexed = {"live": live, "lost": lost, "row_count": marker["rows"]}
    return {"delivery_id": delivery.content_hash, "marker": marker, **indexed}


def _count_ranges(sightings: sa.Table, seen: list[Any], deliveries: dict[str, Any]) -> None:
    """Marks the latest sound claim about each file that is in the table, or was verified, to be chained."""
    latest = {
        (row.path, row.content_hash, row.record_count == 0 and row.modified): row
        for row in seen
        if row.source_range and deliveries[row.content_hash].disposition in (None, "live")
    }
    sound = [row for row in latest.values() if all(f["severity"] != "error" for f in row.findings or ())]
    if sound:
        change = sightings.update().where(sightings.c.id == sa.bindparam("which")).values(range_state="new")
        op.get_bind().execute(change, [{"which": row.id} for row in sound])


def _extend_deliveries() -> None:
    renamed = {
        "content_hash": "delivery_id",
        "mishaps": "retries_used",
        "company": "in_flight_count",
        "error_message": "error_detail",
    }
    for old, new in renamed.items():
        op.alter_column(DELIVERIES, old, new_column_name=new)
    for name in ("scope", "grew_into", "sequence", "event_time"):
        op.drop_column(DELIVERIES, name)
    for name in ("content_hash", "error_code", "error_path"):
        op.add_column(DELIVERIES, sa.Column(name, sa.Text))
    for name in ("held", "accepted"):
        op.add_column(DELIVERIES, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute(f"UPDATE {DELIVERIES} SET content_hash = delivery_id")
    deliveries = _table(DELIVERIES)
    for row in _rows(deliveries, deliveries.c.error_detail.is_not(None)):
        place = rf"((?:\S.*?)??{re.escape(row.path)}(?:\.manifest\.json)?): "
        found = re.match(rf"(?:([a-z_]+): )?(?:{place})?(.*)", row.error_detail, re.DOTALL)
        assert found
        code, path, detail = found.groups()
        held = row.state == "PENDING" and code in ("range_overlap", "run_held")
        values = {
            "error_code": code or "load_failed",
            "error_path": path,
            "error_detail": detail,
            "held": held,
        }
        op.get_bind().execute(deliveries.update().where(deliveries.c.id == row.id).values(values))


def _type_memos() -> None:
    state = op.create_table(
        "filedge_state",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("pipeline", "kind", "scope")),
        sa.Column("value", sa.JSON, nullable=False),
    )
    records: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    for entry, key, value in op.get_bind().execute(sa.select(_table("filedge_memos"))).all():
        if value is not None and (typed := _typed(key, value)):
            records[entry, typed[0], typed[1]] |= typed[2]
    for (entry, kind, scope), value in records.items():
        _insert(state, entry, iter([{"kind": kind, "scope": scope, "value": value}]))
    op.drop_table("filedge_memos")


def _typed(key: str, value: Any) -> tuple[str, str, dict[str, Any]] | None:
    """The kind, scope and fields for a memo.

    Watermarks are dropped, so that all markers are compared once.
    """
    match key.split(" ", 1):
        case ["unfinished" | "config" | "location" as field]:
            return "progress", "", {field: value}
        case ["last_arrival"]:
            return "progress", "", {"last_arrival": datetime.fromisoformat(value).timestamp()}
        case ["markers", *_]:
            return "progress", "", {"filedge_imported": True}
        case ["unreadable", *share]:
            return "unreadable_files", "".join(share), {"signatures": value}
        case ["shown"]:
            return "shown_folder", "", {"digest": value}
        case ["waiting", "until"]:
            return "shown_folder", "", {"waiting_until": value or None}
        case ["landmarks"]:
            return "shown_folder", "", {"wanted_ids": value["wanted"], "drawn_ids": value["shown"]}
        case ["schema"]:
            return "export_schema", "", value
        case ["arriving", "tags"]:
            return "arriving_tags", "", {"by_node": value}
        case ["corpus", database]:
            return "corpus_history", database, value
        case ["copy", of_path]:
            return "manifest_copy", of_path.removeprefix("of "), {"signature": value[0], "text": value[1]}
    return None


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _rows(table: sa.Table, *conditions: Any) -> list[Any]:
    columns = [column for column in table.c if column.name != "payload"]
    return list(op.get_bind().execute(sa.select(*columns).where(*conditions)))


def _insert(table: sa.Table, entry: str, rows: Iterator[dict[str, Any]]) -> None:
    while chunk := list(islice(rows, 5000)):
        op.get_bind().execute(table.insert().values(pipeline=entry), chunk)


def _instant(moment: datetime | None) -> str | None:
    """SQLite stores no zone."""
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()  # type: ignore[return-value]


def _partial(table: str, name: str, condition: str, *columns: str) -> None:
    where = sa.text(condition)
    op.create_index(f"{table}_{name}", table, list(columns), sqlite_where=where, postgresql_where=where)
