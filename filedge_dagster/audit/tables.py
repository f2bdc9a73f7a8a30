"""The audit's tables. A change here needs a migration, and a new `REVISION`."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

REVISION = "0002"
VERSION_TABLE = "filedge_alembic_version"


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite stores no zone, so it is put back on reading."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Prose(sa.TypeDecorator[str]):
    """Text that may quote a file. NUL and lone surrogates, which databases refuse, are spelt out."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


def storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _text(*names: str, nullable: bool = True) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _partial(name: str, condition: str, *columns: str) -> sa.Index:
    index = sa.Index(name, *columns, sqlite_where=sa.text(condition))

    @sa.event.listens_for(index, "before_create")
    def also_on_postgres(_: sa.Index, connection: sa.Connection, **options: Any) -> None:
        # Naming a dialect imports it, which would slow every start on SQLite.
        index.dialect_kwargs[f"{connection.dialect.name}_where"] = sa.text(condition)

    return index


OWNER = ("source_type", "source_name", "producer", "external_run_id")
metadata = sa.MetaData()
_JSON = sa.JSON(none_as_null=True)

deliveries = sa.Table(
    "filedge_deliveries",
    metadata,
    _id(),
    *_text("pipeline", "content_hash", "path", "state", nullable=False),
    sa.Column("size", sa.BigInteger),
    sa.Column("attempt_count", sa.Integer, nullable=False),
    sa.Column("mishaps", sa.Integer, nullable=False),
    sa.Column("error_message", Prose),
    sa.Column("retryable", sa.Boolean, nullable=False),
    *_text("config", "run_id", "claimed_by", "dest_table", "quarantine_path"),
    sa.Column("company", sa.Integer),
    sa.Column("group_limit", sa.Integer),
    sa.Column("row_count", sa.BigInteger),
    sa.Column("quarantined_row_count", sa.BigInteger),
    sa.Column("dialect", _JSON),
    # A copy of the marker, from which it is rebuilt if the destination is lost.
    *_text("disposition", "scope", "grew_into"),
    sa.Column("sequence", sa.BigInteger),
    sa.Column("event_time", Instant),
    sa.Column("committed_at", Instant),
    sa.Column("claimed_at", Instant),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
    sa.Index("filedge_deliveries_by_hash", "content_hash", "pipeline", unique=True),
    _partial("filedge_deliveries_unfinished", "state <> 'COMMITTED'", "pipeline", "state"),
    _partial("filedge_deliveries_quarantined", "quarantined_row_count > 0", "quarantined_row_count"),
)

sightings = sa.Table(
    "filedge_sightings",
    metadata,
    _id(),
    *_text("pipeline", "path", "filename", "content_hash", "signature", "sidecar_signature", nullable=False),
    sa.Column("size", sa.BigInteger),
    sa.Column("modified", sa.Double),
    sa.Column("seen_at", Instant, nullable=False),
    sa.Column("present", sa.Boolean, nullable=False),
    sa.Column("resent", sa.Boolean, nullable=False),
    sa.Column("outcome", sa.Text),
    sa.Column("findings", _JSON),
    *_text("manifest_version", *OWNER, "started_at", "finished_at", "payload"),
    sa.Column("record_count", sa.BigInteger),
    sa.Column("output_rows", sa.BigInteger),
    sa.Column("source_range", _JSON),
    sa.Index("filedge_sightings_by_hash", "content_hash"),
    sa.Index("filedge_sightings_by_name", "filename"),
    _partial("filedge_sightings_present", "present", "pipeline"),
    _partial("filedge_sightings_open", "outcome IS NULL", "pipeline"),
)

history = sa.Table(
    "filedge_history",
    metadata,
    _id(),
    *_text("pipeline", "content_hash", "event", nullable=False),
    sa.Column("at", Instant, nullable=False),
    *_text("run_id", "path"),
    sa.Column("detail", Prose),
    sa.Index("filedge_history_by_hash", "content_hash"),
)

findings = sa.Table(
    "filedge_findings",
    metadata,
    _id(),
    *_text("pipeline", "topic", "code", "severity", nullable=False),
    *(sa.Column(name, Prose, nullable=False) for name in ("subject", "path", "message")),
    sa.Column("raised_at", Instant, nullable=False),
    sa.Column("cleared_at", Instant),
    sa.Column("acknowledged_at", Instant),
    sa.Column("reason", Prose),
    _partial("filedge_findings_standing", "cleared_at IS NULL", "pipeline", "topic"),
)

alerts = sa.Table(
    "filedge_alerts",
    metadata,
    _id(),
    *_text("pipeline", "code", nullable=False),
    *(sa.Column(name, Prose, nullable=False) for name in ("path", "message")),
    *_text(*OWNER),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("reached", _JSON),
    sa.Column("sent_at", Instant),
    _partial("filedge_alerts_unsent", "sent_at IS NULL", "pipeline"),
)

alert_backoffs = sa.Table(
    "filedge_alert_backoffs",
    metadata,
    sa.Column("address_key", sa.Text, primary_key=True),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("retry_at", Instant),
)

memos = sa.Table(
    "filedge_memos",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", _JSON),
)

sources = sa.Table(
    "filedge_sources",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("pipeline", "source_type", "source_name")),
)
