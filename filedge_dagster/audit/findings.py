"""Stores an entry's findings, from when they are raised until they clear."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.outbox import Outbox
from filedge_dagster.audit.records import Notice, Topic, now
from filedge_dagster.audit.repository import ENTRY, EntryRepository
from filedge_dagster.audit.tables import findings, storable
from filedge_dagster.core.findings import Finding

UNCLEARED = findings.c.cleared_at.is_(None)
STANDING = sa.and_(UNCLEARED, findings.c.acknowledged_at.is_(None))
_TOPICS = sa.select(findings.c.topic).where(findings.c.pipeline == ENTRY, UNCLEARED).distinct()
ALERTED_WARNINGS = frozenset(
    {
        *("delivery_late", "file_missing", "file_waiting", "partial_upload", "range_gap", "range_overlap"),
        *("no_rows_matched", "rows_quarantined", "source_silent", "unclaimed_file", "archive_name_taken"),
        # These are warnings only on a copy of what is loaded: an old file that was sent with new claims.
        *("content_hash_mismatch", "control_total_mismatch", "record_count_mismatch"),
    }
)
Identity = tuple[str, str, str]
"""A finding's subject, code and stored key."""


class StoredFinding(NamedTuple):
    id: int
    topic: Topic
    subject: str
    finding: Finding


def stored_key(finding: Finding, occurrence: int = 1) -> str:
    """A digest of what tells a finding from the others with its subject and code."""
    named = finding.path.rpartition("/")[2], finding.key, occurrence
    return hashlib.sha256(ascii(named).encode()).hexdigest()[:16]


class Findings(EntryRepository):
    def settle(
        self, topic: Topic, notices: Iterable[Notice], subjects: Iterable[str] | None = None
    ) -> list[Finding]:
        """Makes `notices` all that stands under a topic, or under some of its subjects.

        Returns those that are new. Each new error, and each new sign of missing data, is alerted.
        """
        wanted = _by_identity(notices)
        if not (rows := self._uncleared(topic, *findings.c)) and not wanted:
            return []
        self._topics.add(topic)
        scope = None if subjects is None else set(map(storable, subjects))
        cleared = []
        for row in rows:
            identity = (row.subject, row.code, row.key) if row.key else _first_identity(row, wanted)
            notice = wanted.get(identity)
            if notice and notice.finding.severity == row.severity:
                del wanted[identity]
                if (shown := _columns(identity, notice)) != {name: row._mapping[name] for name in shown}:
                    self._set(findings, [row.id], **shown)
            elif notice or scope is None or row.subject in scope:
                cleared.append(row.id)
        self._set(findings, cleared, cleared_at=now())
        self._insert(findings, [_columns(*item) for item in wanted.items()], topic=topic, raised_at=now())
        Outbox(self.connection, self.entry).add(
            n for n in wanted.values() if n.finding.severity == "error" or n.finding.code in ALERTED_WARNINGS
        )
        return [notice.finding for notice in wanted.values()]

    def clear(self, topic: Topic, subject: str, code: str) -> None:
        """Clears the findings with one code on a subject, and leaves its others."""
        chosen = findings.c.topic == topic, findings.c.subject == storable(subject), findings.c.code == code
        self.connection.execute(
            findings.update().where(self._mine, UNCLEARED, *chosen).values(cleared_at=now())
        )

    def subjects(self, topic: Topic) -> set[str]:
        """The subjects of the findings under a topic that have not cleared."""
        return {subject for (subject,) in self._uncleared(topic, findings.c.subject)}

    def keys(self, topic: Topic) -> set[str]:
        """The stored keys of the findings under a topic that have not cleared."""
        return {key for (key,) in self._uncleared(topic, findings.c.key)}

    def standing(self, *topics: Topic) -> list[Finding]:
        query = sa.select(*findings.c["code", "severity", "path", "message"]).where(self._mine, STANDING)
        query = query.where(findings.c.topic.in_(topics or list(Topic))).order_by(findings.c.id)
        return [Finding(*row) for row in self.connection.execute(query)]

    def stored(self) -> list[StoredFinding]:
        """Returns the standing findings, each with the id that acknowledges it."""
        query = sa.select(*findings.c["id", "topic", "subject", "code", "severity", "path", "message"])
        rows = self.connection.execute(query.where(self._mine, STANDING).order_by(findings.c.id))
        return [StoredFinding(row.id, Topic(row.topic), row.subject, Finding(*row[3:])) for row in rows]

    def _uncleared(self, topic: Topic, *columns: sa.ColumnElement[Any]) -> Sequence[Any]:
        if topic not in self._topics:
            return []
        query = sa.select(*columns).where(self._mine, UNCLEARED, findings.c.topic == topic)
        return self.connection.execute(query).all()

    @cached_property
    def _topics(self) -> set[str]:
        """The topics that may have findings. Most have none, which one query shows for all."""
        return set(self._run(_TOPICS).scalars())

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        return findings.c.pipeline == self.entry


def acknowledge_findings(
    connection: sa.Connection, ids: Collection[int], reason: str, actor: str
) -> dict[int, str]:
    """Stops these findings from standing, and returns the entry of each that stood, by its id."""
    change = findings.update().where(findings.c.id.in_(ids), STANDING)
    change = change.values(acknowledged_at=now(), reason=reason, actor=actor)
    return {
        row.id: row.pipeline for row in connection.execute(change.returning(*findings.c["id", "pipeline"]))
    }


def _by_identity(notices: Iterable[Notice]) -> dict[Identity, Notice]:
    """Findings that differ only in their messages are numbered in the order given."""
    found, occurrences = {}, Counter[Identity]()
    for notice in {(n.subject, n.finding): n for n in notices}.values():
        subject, finding = storable(notice.subject), notice.finding
        occurrences[first := (subject, finding.code, stored_key(finding))] += 1
        found[subject, finding.code, stored_key(finding, occurrences[first])] = notice
    return found


def _first_identity(row: Any, wanted: dict[Identity, Notice]) -> Identity:
    """Gives a migrated finding its key, which a migration cannot work out, the first time it is settled."""
    alike = {
        identity: notice.finding
        for identity, notice in wanted.items()
        if identity[1] == row.code and row.subject in ("", identity[0])
    }
    same = [identity for identity, finding in alike.items() if storable(finding.message) == row.message]
    keyless = [
        identity for identity, finding in alike.items() if not finding.key and finding.path == row.path
    ]
    return next(iter(same + keyless), ("", "", ""))


def _columns(identity: Identity, notice: Notice) -> dict[str, str]:
    shown = {name: storable(text) for name, text in notice.finding.as_json().items()}
    return shown | {"subject": identity[0], "key": identity[2]}
