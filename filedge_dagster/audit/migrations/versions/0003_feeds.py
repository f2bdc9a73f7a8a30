"""Adds what a file holds and claims, its path's values, its place in the archive, and who repaired it."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SIGHTINGS, COPIES = "filedge_sightings", "filedge_marker_copies"


def upgrade() -> None:
    for name in ("members", "claims", "path_values"):
        op.add_column(SIGHTINGS, sa.Column(name, sa.JSON(none_as_null=True)))
    op.add_column(SIGHTINGS, sa.Column("archive_path", sa.Text))
    op.add_column("filedge_deliveries", sa.Column("column_values", sa.JSON(none_as_null=True)))
    op.add_column(SIGHTINGS, sa.Column("pruned_at", sa.DateTime(timezone=True)))
    for table in ("filedge_history", "filedge_findings"):
        op.add_column(table, sa.Column("actor", sa.Text))
    _add_totals()
    for name in ("row_hash", "position", "scope"):
        op.add_column(COPIES, sa.Column(name, sa.Text))
    op.add_column(COPIES, sa.Column("member_count", sa.BigInteger))
    op.add_column(COPIES, sa.Column("uncounted", sa.Boolean))
    _index_filled("uncounted", "uncounted", "pipeline")
    _index_filled("by_row_hash", "row_hash", "row_hash")
    _index_filled("by_scope", "scope", "scope")
    _index_filled("by_position", "position", "pipeline", "position")
    _index_filled("with_members", "member_count", "pipeline")


def _add_totals() -> None:
    op.create_table(
        "filedge_totals",
        sa.Column("pipeline", sa.Text, primary_key=True),
        sa.Column("deliveries", sa.BigInteger, nullable=False),
        sa.Column("last_committed_at", sa.DateTime(timezone=True)),
    )
    op.execute(
        """
        INSERT INTO filedge_totals (pipeline, deliveries, last_committed_at)
        SELECT pipeline, count(*), max(
            CASE WHEN state = 'COMMITTED' AND coalesce(disposition, '') <> 'retracted'
            THEN coalesce(committed_at, updated_at) END
        )
        FROM filedge_deliveries GROUP BY pipeline
        """
    )


def _index_filled(name: str, filled: str, *columns: str) -> None:
    where = sa.text(f"{filled} IS NOT NULL")
    op.create_index(f"{COPIES}_{name}", COPIES, list(columns), sqlite_where=where, postgresql_where=where)
