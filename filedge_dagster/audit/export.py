"""Reads the whole audit, for the report."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.findings import UNCLEARED
from filedge_dagster.audit.records import FILE_TOPICS
from filedge_dagster.audit.tables import alerts, deliveries, findings, history, sightings

Row = sa.Row[Any]
_BATCH = 1000


class DeliveryRow(NamedTuple):
    id: int
    pipeline: str
    delivery_id: str
    content_hash: str
    path: str
    state: str
    disposition: str | None
    held: bool
    error_code: str | None
    error_path: str | None
    error_detail: str | None
    size: int | None
    row_count: int | None
    created_at: datetime
    attempt_count: int
    dest_table: str | None
    quarantined_row_count: int | None
    quarantine_path: str | None
    column_values: dict[str, str] | None

    @property
    def error_message(self) -> str | None:
        return self.error_code and f"{self.error_code}: {self.error_path or self.path}: {self.error_detail}"


class SightingRow(NamedTuple):
    id: int
    path: str
    seen_at: datetime
    present: bool
    outcome: str | None
    findings: list[dict[str, str]] | None
    source_range: dict[str, Any] | None
    payload: str | None
    source_type: str | None
    source_name: str | None
    producer: str | None
    external_run_id: str | None
    finished_at: str | None
    members: list[list[Any]] | None
    claims: dict[str, Any] | None
    path_values: dict[str, str] | None
    archive_path: str | None


class EventRow(NamedTuple):
    at: datetime
    event: str
    run_id: str | None
    path: str | None
    detail: str | None
    actor: str | None


class DeliveryDetail(NamedTuple):
    """A delivery with its sightings and history, oldest first."""

    delivery: DeliveryRow
    sightings: list[SightingRow]
    history: list[EventRow]


def freeze(connection: sa.Connection) -> None:
    """Have all of this transaction's queries see one moment, as SQLite's always do. Call it first."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("set transaction isolation level repeatable read, read only")


def delivery_details(connection: sa.Connection) -> Iterator[DeliveryDetail]:
    """Every delivery, newest first. Three queries are read in step, so the audit is never in memory."""
    seen = _ByDelivery(connection, sightings, SightingRow._fields)
    events = _ByDelivery(connection, history, EventRow._fields)
    query = sa.select(*deliveries.c[DeliveryRow._fields]).order_by(deliveries.c.id.desc())
    for delivery in map(DeliveryRow._make, _stream(connection, query)):
        yield DeliveryDetail(
            delivery,
            [*map(SightingRow._make, seen.take(delivery.id))],
            [*map(EventRow._make, events.take(delivery.id))],
        )


def uncleared_findings(connection: sa.Connection) -> Sequence[Row]:
    """Those that stand, errors first, and then those that were acknowledged."""
    order = findings.c.acknowledged_at.is_not(None), findings.c.severity, findings.c.topic.in_(FILE_TOPICS)
    query = sa.select(findings).where(UNCLEARED).order_by(*order, findings.c.id.desc())
    return connection.execute(query).all()


def unsent_alerts(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(alerts.c.sent_at.is_(None))) or 0


class _ByDelivery:
    """A table's rows, in the order of `delivery_details`."""

    def __init__(self, connection: sa.Connection, table: sa.Table, names: tuple[str, ...]) -> None:
        same = (table.c.delivery_id == deliveries.c.delivery_id) & (table.c.pipeline == deliveries.c.pipeline)
        query = sa.select(deliveries.c.id, *table.c[names]).join_from(deliveries, table, same)
        rows = _stream(connection, query.order_by(deliveries.c.id.desc(), table.c.id))
        self._groups = groupby(rows, itemgetter(0))
        self._next = next(self._groups, None)

    def take(self, delivery_id: int) -> list[Sequence[Any]]:
        if self._next is None or self._next[0] != delivery_id:
            return []
        rows: list[Sequence[Any]] = [row[1:] for row in self._next[1]]
        self._next = next(self._groups, None)
        return rows


def _stream(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[Row]:
    for batch in connection.execute(query.execution_options(yield_per=_BATCH)).partitions():
        yield from batch
