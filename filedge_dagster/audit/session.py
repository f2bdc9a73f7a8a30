"""Gives access to all that the audit holds on one entry, within one transaction."""

import sqlalchemy as sa

from filedge_dagster.audit.deliveries import Deliveries
from filedge_dagster.audit.findings import Findings
from filedge_dagster.audit.marker_copies import MarkerCopies
from filedge_dagster.audit.outbox import Outbox
from filedge_dagster.audit.ranges import SourceRanges
from filedge_dagster.audit.sightings import Sightings
from filedge_dagster.audit.state import StateStore


class AuditSession:
    def __init__(self, connection: sa.Connection, entry: str) -> None:
        self.connection = connection
        self.deliveries = Deliveries(connection, entry)
        self.sightings = Sightings(connection, entry)
        self.markers = MarkerCopies(connection, entry)
        self.ranges = SourceRanges(connection, entry)
        self.findings = Findings(connection, entry)
        self.outbox = Outbox(connection, entry)
        self.state = StateStore(connection, entry)
