"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "filedge_deliveries",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("content_hash", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger),
        sa.Column("attempt_count", sa.Integer, nullable=False),
        sa.Column("mishaps", sa.Integer, nullable=False),
        sa.Column("error_message", sa.Text),
        sa.Column("retryable", sa.Boolean, nullable=False),
        sa.Column("config", sa.Text),
        sa.Column("run_id", sa.Text),
        sa.Column("claimed_by", sa.Text),
        sa.Column("dest_table", sa.Text),
        sa.Column("quarantine_path", sa.Text),
        sa.Column("company", sa.Integer),
        sa.Column("group_limit", sa.Integer),
        sa.Column("row_count", sa.BigInteger),
        sa.Column("quarantined_row_count", sa.BigInteger),
        sa.Column("dialect", sa.JSON),
        sa.Column("disposition", sa.Text),
        sa.Column("scope", sa.Text),
        sa.Column("grew_into", sa.Text),
        sa.Column("sequence", sa.BigInteger),
        sa.Column("event_time", TIME),
        sa.Column("committed_at", TIME),
        sa.Column("claimed_at", TIME),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
    )
    op.create_index(
        "filedge_deliveries_by_hash", "filedge_deliveries", ["content_hash", "pipeline"], unique=True
    )
    _partial(
        "filedge_deliveries_quarantined",
        "filedge_deliveries",
        ["quarantined_row_count"],
        "quarantined_row_count > 0",
    )
    _partial(
        "filedge_deliveries_unfinished", "filedge_deliveries", ["pipeline", "state"], "state <> 'COMMITTED'"
    )
    op.create_table(
        "filedge_sightings",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("filename", sa.Text, nullable=False),
        sa.Column("content_hash", sa.Text, nullable=False),
        sa.Column("signature", sa.Text, nullable=False),
        sa.Column("sidecar_signature", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger),
        sa.Column("modified", sa.Double),
        sa.Column("seen_at", TIME, nullable=False),
        sa.Column("present", sa.Boolean, nullable=False),
        sa.Column("resent", sa.Boolean, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("findings", sa.JSON),
        sa.Column("manifest_version", sa.Text),
        sa.Column("source_type", sa.Text),
        sa.Column("source_name", sa.Text),
        sa.Column("producer", sa.Text),
        sa.Column("external_run_id", sa.Text),
        sa.Column("started_at", sa.Text),
        sa.Column("finished_at", sa.Text),
        sa.Column("payload", sa.Text),
        sa.Column("record_count", sa.BigInteger),
        sa.Column("output_rows", sa.BigInteger),
        sa.Column("source_range", sa.JSON),
    )
    op.create_index("filedge_sightings_by_hash", "filedge_sightings", ["content_hash"])
    op.create_index("filedge_sightings_by_name", "filedge_sightings", ["filename"])
    _partial("filedge_sightings_open", "filedge_sightings", ["pipeline"], "outcome IS NULL")
    _partial("filedge_sightings_present", "filedge_sightings", ["pipeline"], "present")
    op.create_table(
        "filedge_history",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("content_hash", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("run_id", sa.Text),
        sa.Column("path", sa.Text),
        sa.Column("detail", sa.Text),
    )
    op.create_index("filedge_history_by_hash", "filedge_history", ["content_hash"])
    op.create_table(
        "filedge_findings",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("raised_at", TIME, nullable=False),
        sa.Column("cleared_at", TIME),
        sa.Column("acknowledged_at", TIME),
        sa.Column("reason", sa.Text),
    )
    _partial("filedge_findings_standing", "filedge_findings", ["pipeline", "topic"], "cleared_at IS NULL")
    op.create_table(
        "filedge_alerts",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("source_type", sa.Text),
        sa.Column("source_name", sa.Text),
        sa.Column("producer", sa.Text),
        sa.Column("external_run_id", sa.Text),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("reached", sa.JSON),
        sa.Column("sent_at", TIME),
    )
    _partial("filedge_alerts_unsent", "filedge_alerts", ["pipeline"], "sent_at IS NULL")
    op.create_table(
        "filedge_memos",
        sa.Column("pipeline", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.JSON),
    )
    op.create_table(
        "filedge_sources",
        sa.Column("pipeline", sa.Text, primary_key=True),
        sa.Column("source_type", sa.Text, primary_key=True),
        sa.Column("source_name", sa.Text, primary_key=True),
    )


def _partial(name: str, table: str, columns: list[str], condition: str) -> None:
    op.create_index(
        name, table, columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition)
    )
