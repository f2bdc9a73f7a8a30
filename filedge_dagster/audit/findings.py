"""An entry's findings, from when they are raised until they clear, and the alerts that they cause."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from filedge_dagster.audit.outbox import Outbox
from filedge_dagster.audit.records import Notice, now
from filedge_dagster.audit.shelf import Shelf
from filedge_dagster.audit.tables import findings, storable
from filedge_dagster.core.findings import Finding

UNCLEARED = findings.c.cleared_at.is_(None)
STANDING = sa.and_(UNCLEARED, findings.c.acknowledged_at.is_(None))
ALERTED_WARNINGS = ("range_gap", "range_overlap", "file_missing", "source_silent", "unclaimed_file")


class Findings(Shelf):
    def settle(
        self, topic: str, notices: Iterable[Notice], subjects: Collection[str] | None = None
    ) -> list[Finding]:
        """Make `notices` all that stands under a topic, or under some of its subjects.

        Returns those that are new. Each new error, and each new sign of missing data, is alerted.
        """
        wanted = {(storable(n.subject), n.finding.code, storable(n.finding.message)): n for n in notices}
        query = sa.select(findings.c.id, findings.c.subject, findings.c.code, findings.c.message)
        query = query.where(self._mine, UNCLEARED, findings.c.topic == topic)
        scope = None if subjects is None else set(subjects)
        cleared = []
        for id_, *key in self.connection.execute(query):
            if wanted.pop(tuple(key), None) is None and (scope is None or key[0] in scope):
                cleared.append(id_)
        self._set(findings, cleared, cleared_at=now())
        rows = [{**notice.finding.as_json(), "subject": notice.subject} for notice in wanted.values()]
        self._insert(findings, rows, topic=topic, raised_at=now())
        loud = [
            n for n in wanted.values() if n.finding.severity == "error" or n.finding.code in ALERTED_WARNINGS
        ]
        Outbox(self.connection, self.entry).add(loud)
        return [notice.finding for notice in wanted.values()]

    def subjects(self, topic: str) -> set[tuple[str, str]]:
        """The code and subject of each finding under a topic that has not cleared."""
        query = sa.select(findings.c.code, findings.c.subject)
        rows = self.connection.execute(query.where(self._mine, UNCLEARED, findings.c.topic == topic))
        return {(code, subject) for code, subject in rows}

    def standing(self, topic: str | None = None) -> list[Finding]:
        query = sa.select(findings.c.code, findings.c.severity, findings.c.path, findings.c.message)
        query = query.where(self._mine, STANDING).order_by(findings.c.id)
        rows = self.connection.execute(query.where(findings.c.topic == topic) if topic else query)
        return [Finding(*row) for row in rows]

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        return findings.c.pipeline == self.entry


def stand_down(connection: sa.Connection, ids: Collection[int], reason: str) -> dict[int, str]:
    """Stop these findings from standing, and return the entry of each that stood, by its id."""
    change = (
        findings.update().where(findings.c.id.in_(ids), STANDING).values(acknowledged_at=now(), reason=reason)
    )
    return {
        row[0]: row[1] for row in connection.execute(change.returning(findings.c.id, findings.c.pipeline))
    }
