"""Indexes the samples of each delivery's rows."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    table, filled = "filedge_marker_copies", sa.text("row_samples IS NOT NULL")
    op.add_column(table, sa.Column("row_samples", sa.Text))
    op.create_index(
        f"{table}_by_row_samples", table, ["row_samples"], sqlite_where=filled, postgresql_where=filled
    )
