"""Run by Alembic, from `upgrade`."""

from alembic import context

from filedge_dagster.audit.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
