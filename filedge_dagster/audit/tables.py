"""The audit's tables. A change here needs a migration, and a new `REVISION`."""

from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, TypeVar

import sqlalchemy as sa

from filedge_dagster.audit.records import EventKind, Outcome, RangeState, State
from filedge_dagster.core.markers import Disposition, escape_path, unescape_path

REVISION = "0004"
VERSION_TABLE = "filedge_alembic_version"
T = TypeVar("T")


class Repeating(sa.TypeDecorator[T]):
    """A type whose values are immutable and mostly repeat, so that each is converted once when it is read."""

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], T | None] | None:
        convert = super().result_processor(dialect, coltype)
        return convert and lru_cache(maxsize=64)(convert)


class Instant(Repeating[datetime]):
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


class FilePath(sa.TypeDecorator[str]):
    """A path that comes back as it was stored, even if it is not valid Unicode."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and escape_path(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and unescape_path(value)


class Choice(Repeating[Any]):
    """A member of an enum, stored as its value."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, members: type[StrEnum]) -> None:
        super().__init__()
        self.members = members

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return value and str(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return value and self.members(value)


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
    *_text("pipeline", "delivery_id", nullable=False),
    sa.Column("content_hash", sa.Text),
    sa.Column("path", FilePath, nullable=False),
    sa.Column("size", sa.BigInteger),
    sa.Column("state", Choice(State), nullable=False),
    sa.Column("disposition", Choice(Disposition)),
    sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("accepted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("error_code", sa.Text),
    sa.Column("error_path", Prose),
    sa.Column("error_detail", Prose),
    sa.Column("attempt_count", sa.Integer, nullable=False),
    sa.Column("retries_used", sa.Integer, nullable=False),
    sa.Column("retryable", sa.Boolean, nullable=False),
    *_text("config", "run_id", "claimed_by", "dest_table"),
    sa.Column("in_flight_count", sa.Integer),
    sa.Column("group_limit", sa.Integer),
    sa.Column("row_count", sa.BigInteger),
    sa.Column("quarantined_row_count", sa.BigInteger),
    sa.Column("quarantine_path", Prose),
    sa.Column("dialect", _JSON),
    sa.Column("column_values", _JSON),
    sa.Column("committed_at", Instant),
    sa.Column("claimed_at", Instant),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
    sa.Index("filedge_deliveries_by_hash", "delivery_id", "pipeline", unique=True),
    _partial("filedge_deliveries_unfinished", "state <> 'COMMITTED'", "pipeline", "state"),
    _partial("filedge_deliveries_quarantined", "quarantined_row_count > 0", "quarantined_row_count"),
)

# Running figures of each entry's deliveries, so that `status` need not count them.
totals = sa.Table(
    "filedge_totals",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("deliveries", sa.BigInteger, nullable=False),
    sa.Column("last_committed_at", Instant),
)

sightings = sa.Table(
    "filedge_sightings",
    metadata,
    _id(),
    *_text("pipeline", "content_hash", "signature", "sidecar_signature", nullable=False),
    *(sa.Column(name, FilePath, nullable=False) for name in ("path", "filename")),
    *_text("delivery_id", "blocked_by"),
    sa.Column("size", sa.BigInteger),
    sa.Column("fingerprint", _JSON),
    *(sa.Column(name, _JSON) for name in ("members", "claims", "path_values")),
    sa.Column("archive_path", FilePath),
    sa.Column("pruned_at", Instant),
    sa.Column("modified", sa.Double),
    sa.Column("seen_at", Instant, nullable=False),
    sa.Column("arrived_at", Instant),
    sa.Column("present", sa.Boolean, nullable=False),
    sa.Column("outcome", Choice(Outcome)),
    sa.Column("findings", _JSON),
    *_text("manifest_version", *OWNER, "started_at", "finished_at", "payload"),
    sa.Column("record_count", sa.BigInteger),
    sa.Column("output_rows", sa.BigInteger),
    sa.Column("source_range", _JSON),
    sa.Column("range_state", Choice(RangeState)),
    *_text("range_stream", "range_low", "range_high"),
    sa.Index("filedge_sightings_by_delivery", "delivery_id", "present"),
    sa.Index("filedge_sightings_by_name", "filename"),
    sa.Index("filedge_sightings_by_path", "path", "present"),
    _partial("filedge_sightings_wrapped", "content_hash <> delivery_id", "content_hash"),
    _partial("filedge_sightings_present", "present", "pipeline"),
    _partial("filedge_sightings_open", "outcome IS NULL", "pipeline"),
    _partial("filedge_sightings_blocked", "blocked_by IS NOT NULL", "blocked_by"),
    _partial("filedge_sightings_unchained", "range_state <> 'chained'", "pipeline"),
    _partial("filedge_sightings_by_low", "range_stream IS NOT NULL", "range_stream", "range_low"),
    _partial("filedge_sightings_by_high", "range_stream IS NOT NULL", "range_stream", "range_high"),
)

# The audit's copy of the destination's markers. The columns beside `marker` are there to be indexed.
marker_copies = sa.Table(
    "filedge_marker_copies",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("delivery_id", "pipeline")),
    sa.Column("marker", _JSON, nullable=False),
    *(sa.Column(name, sa.Boolean, nullable=False) for name in ("live", "lost")),
    *_text("payload_hash", "depends_on", "head", "row_hash", "position", "row_samples"),
    sa.Column("scope", FilePath),
    sa.Column("uncounted", sa.Boolean),
    *(sa.Column(name, sa.BigInteger) for name in ("head_key", "row_count", "member_count")),
    _partial("filedge_marker_copies_live", "live", "pipeline"),
    _partial("filedge_marker_copies_lost", "lost", "pipeline"),
    *(
        _partial(f"filedge_marker_copies_by_{name}", f"{name} IS NOT NULL", name)
        for name in ("payload_hash", "depends_on", "head", "head_key", "row_hash", "scope", "row_samples")
    ),
    _partial("filedge_marker_copies_by_position", "position IS NOT NULL", "pipeline", "position"),
    _partial("filedge_marker_copies_with_members", "member_count IS NOT NULL", "pipeline"),
    _partial("filedge_marker_copies_uncounted", "uncounted IS NOT NULL", "pipeline"),
)

# An index of the markers' `names`.
marker_names = sa.Table(
    "filedge_marker_names",
    metadata,
    sa.Column("path", FilePath, primary_key=True),
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("delivery_id", sa.Text, nullable=False),
)

history = sa.Table(
    "filedge_history",
    metadata,
    _id(),
    *_text("pipeline", "delivery_id", nullable=False),
    sa.Column("event", Choice(EventKind), nullable=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("run_id", sa.Text),
    sa.Column("path", FilePath),
    sa.Column("detail", Prose),
    sa.Column("actor", Prose),
    sa.Index("filedge_history_by_hash", "delivery_id"),
)

findings = sa.Table(
    "filedge_findings",
    metadata,
    _id(),
    *_text("pipeline", "topic", "code", "severity", nullable=False),
    *(sa.Column(name, Prose, nullable=False) for name in ("subject", "path", "message")),
    sa.Column("key", sa.Text),
    sa.Column("raised_at", Instant, nullable=False),
    sa.Column("cleared_at", Instant),
    sa.Column("acknowledged_at", Instant),
    sa.Column("reason", Prose),
    sa.Column("actor", Prose),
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

state = sa.Table(
    "filedge_state",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("pipeline", "kind")),
    sa.Column("scope", FilePath, primary_key=True),
    sa.Column("value", _JSON, nullable=False),
)

sources = sa.Table(
    "filedge_sources",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("pipeline", "source_type", "source_name")),
)
