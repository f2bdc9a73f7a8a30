"""Tells which entries the audit has something about."""

import sqlalchemy as sa

from filedge_dagster.audit.findings import STANDING
from filedge_dagster.audit.queries import STANDING_FAILURE
from filedge_dagster.audit.tables import alerts, deliveries, findings, sources


def entries_with_sources(connection: sa.Connection) -> set[str]:
    """Returns the entries in which a sound manifest has named a source."""
    return set(connection.scalars(sa.select(sources.c.pipeline)))


def entries_with_alerts(connection: sa.Connection) -> set[str]:
    """Returns the entries that have an alert in the outbox."""
    return set(connection.scalars(sa.select(alerts.c.pipeline).where(alerts.c.sent_at.is_(None)).distinct()))


def recorded_entries(connection: sa.Connection) -> set[str]:
    """Returns the entries that have a source, or a failure, a finding or an alert that still stands."""
    query = sa.union(
        sa.select(sources.c.pipeline),
        sa.select(deliveries.c.pipeline).where(STANDING_FAILURE),
        sa.select(findings.c.pipeline).where(STANDING),
        sa.select(alerts.c.pipeline).where(alerts.c.sent_at.is_(None)),
    )
    return set(connection.scalars(query))
