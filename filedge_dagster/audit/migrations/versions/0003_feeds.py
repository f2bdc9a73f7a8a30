"""Adds what a file holds and claims, its path's values, its place in the archive, and who repaired it."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SIGHTINGS = "filedge_sightings"


def upgrade() -> None:
    for name in ("members", "claims", "path_values"):
        op.add_column(SIGHTINGS, sa.Column(name, sa.JSON(none_as_null=True)))
    op.add_column(SIGHTINGS, sa.Column("archive_path", sa.Text))
    op.add_column("filedge_deliveries", sa.Column("column_values", sa.JSON(none_as_null=True)))
    op.add_column("filedge_history", sa.Column("actor", sa.Text))
