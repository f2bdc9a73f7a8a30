"""Removes what the audit holds about files that left the folder long ago, and keeps what decisions need.

Deliveries and the copies of markers stay, so nothing loads twice. One sighting stays for each name and hash
of a delivery, with little else in it. Lookups, redrops, `on_reused_name`, the search for gaps and the check
for missing files all read those.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.queries import is_among
from filedge_dagster.audit.records import State, now
from filedge_dagster.audit.repository import chunks
from filedge_dagster.audit.tables import alerts, deliveries, findings, history, sightings
from filedge_dagster.core.errors import Unavailable

PRUNED_MESSAGE = "the message was pruned"
ROWS_PER_TRANSACTION = 2000
Condition = sa.ColumnElement[bool]


class PruneRule(NamedTuple):
    kind: str
    """What is counted."""
    table: sa.Table
    condition: Condition
    """Which rows go. It is checked again as each is changed, since a run may have come to need it."""
    apply: Callable[[sa.Connection, sa.Table, Condition], int]
    candidates: Condition = sa.true()
    """A further condition, which no run can undo."""


def prune(
    audit: Audit, before: datetime, entries: Collection[str] | None = None, *, dry_run: bool = False
) -> dict[str, int]:
    """Prunes what is older than `before`, in some entries or all. Returns how much of each kind went.

    Each short transaction leaves a whole audit, so this can run beside a load, and be killed.
    """
    rules = _rules(before)
    with audit.connect() as connection:
        due = [_due(connection, rule, entries) for rule in rules]
    counts = dict.fromkeys((rule.kind for rule in rules), 0)
    for rule, by_entry in zip(rules, due, strict=True):
        for entry, ids in by_entry.items():
            counts[rule.kind] += len(ids) if dry_run else _apply(audit, rule, entry, ids)
    if not (dry_run or audit.on_postgres or audit.absent):
        _rewrite_file(audit)
    return counts


def _rules(before: datetime) -> list[PruneRule]:
    gone = sa.and_(
        sightings.c.seen_at < before,
        ~sightings.c.present,
        sightings.c.outcome.is_not(None),
        ~_is_waiting(sightings),
    )
    is_repeat, is_whole = _is_repeat(gone), sightings.c.pruned_at.is_(None)
    old_event = (history.c.at < before) & (history.c.delivery_id != "") & _has_left(history)
    old_error = (deliveries.c.updated_at < before) & (deliveries.c.error_detail != PRUNED_MESSAGE)
    cleared = (findings.c.cleared_at < before) & ~_is_present(findings, "path", findings.c.subject)
    sent = (alerts.c.sent_at < before) & ~_is_present(alerts, "path", alerts.c.path)
    return [
        PruneRule("history", history, old_event, _delete_events),
        PruneRule("payloads", sightings, gone & sightings.c.payload.is_not(None), _setting(payload=None)),
        PruneRule("sightings", sightings, gone, _delete, is_repeat),
        PruneRule("sightings", sightings, gone & is_whole, _reduce_sightings, ~is_repeat),
        PruneRule(
            "messages", deliveries, old_error & _has_left(deliveries), _setting(error_detail=PRUNED_MESSAGE)
        ),
        PruneRule("findings", findings, cleared, _delete),
        PruneRule("alerts", alerts, sent, _delete),
    ]


def _is_present(table: sa.Table, key: str, value: sa.ColumnElement[Any]) -> Condition:
    """Whether the entry of a row has a file in its folder whose sighting has this value."""
    seen = sightings.alias()
    # `concat` keeps the database on the index of the key.
    return sa.exists().where(
        seen.c[key] == value, seen.c.present, seen.c.pipeline.concat("") == table.c.pipeline
    )


def _is_waiting(table: sa.Table) -> Condition:
    own = deliveries.alias()
    same = own.c.delivery_id == table.c.delivery_id, own.c.pipeline == table.c.pipeline
    return sa.exists().where(*same, own.c.state.in_([State.PENDING, State.PROCESSING]))


def _has_left(table: sa.Table) -> Condition:
    """Whether the delivery of a row has no file in the folder, and does not wait for a load."""
    return ~_is_present(table, "delivery_id", table.c.delivery_id) & ~_is_waiting(table)


def _is_repeat(gone: Condition) -> Condition:
    """Whether a later sighting says all that is needed of this one."""
    same = sightings.c["pipeline", "delivery_id", "path", "content_hash", "outcome"]
    place = sa.func.row_number().over(partition_by=list(same), order_by=sightings.c.id.desc())
    plain = sightings.c.archive_path.is_(None), sightings.c.source_range.is_(None)
    ranked = sa.select(sightings.c.id, place.label("place")).where(gone, *plain).subquery()
    return sightings.c.id.in_(sa.select(ranked.c.id).where(ranked.c.place > 1))


def _due(connection: sa.Connection, rule: PruneRule, entries: Collection[str] | None) -> dict[str, list[int]]:
    """Returns the ids of the rows that a rule applies to, by entry."""
    query = sa.select(*rule.table.c["pipeline", "id"]).where(rule.condition, rule.candidates)
    found = defaultdict(list)
    for entry, id_ in connection.execute(query.execution_options(yield_per=10_000)):
        if entries is None or is_among(entry, entries):
            found[entry].append(id_)
    return found


def _apply(audit: Audit, rule: PruneRule, entry: str, ids: list[int]) -> int:
    done = 0
    for chunk in chunks(sorted(ids), ROWS_PER_TRANSACTION):
        with audit.writing(entry) as session:
            done += rule.apply(session.connection, rule.table, rule.table.c.id.in_(chunk) & rule.condition)
    return done


def _delete(connection: sa.Connection, table: sa.Table, chosen: Condition) -> int:
    return connection.execute(table.delete().where(chosen)).rowcount


def _setting(**values: Any) -> Callable[[sa.Connection, sa.Table, Condition], int]:
    return lambda connection, table, chosen: (
        connection.execute(table.update().where(chosen).values(values)).rowcount
    )


def _delete_events(connection: sa.Connection, table: sa.Table, chosen: Condition) -> int:
    """Deletes lines of history, and only empties the newest.

    SQLite would otherwise give its id out again, and Dagster's pages show what came after the last id that
    they saw.
    """
    newest = table.c.id == connection.scalar(sa.select(sa.func.max(table.c.id)))
    empty = _setting(delivery_id="", run_id=None, path=None, detail=None, actor=None)
    return empty(connection, table, chosen & newest) + _delete(connection, table, chosen)


def _reduce_sightings(connection: sa.Connection, table: sa.Table, chosen: Condition) -> int:
    """Drops the details of sightings. That of an archived file keeps what loading it again needs."""
    faulty = sa.select(table.c.id, table.c.findings).where(chosen, table.c.findings.is_not(None))
    if rows := [
        {"sighting": id_, "findings": [finding | {"message": PRUNED_MESSAGE} for finding in found]}
        for id_, found in connection.execute(faulty)
    ]:
        connection.execute(table.update().where(table.c.id == sa.bindparam("sighting")), rows)
    lost = chosen & table.c.archive_path.is_(None)
    details = dict.fromkeys(("manifest_version", "external_run_id", "started_at", "members", "fingerprint"))
    _setting(**details, signature="", sidecar_signature="")(connection, table, lost)
    _setting(producer=None, finished_at=None)(connection, table, lost & table.c.source_range.is_(None))
    return _setting(pruned_at=now())(connection, table, chosen)


def _rewrite_file(audit: Audit) -> None:
    """Rebuilds a SQLite file and empties its log, since both keep deleted text in their unused space."""
    with audit.connect() as connection:
        connection.exec_driver_sql("COMMIT")  # Neither statement works within a transaction.
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("pragma wal_checkpoint(truncate)").scalar():
            cause = "another program keeps reading it, so the pruned text is still in the file. Prune again"
            raise Unavailable("audit_unavailable", f"{audit.name}: {cause}")
