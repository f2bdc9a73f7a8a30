"""Adds to findings what the person on call needs: a short path, a remedy, and the repairs that apply."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from filedge_dagster.audit import queries
from filedge_dagster.audit.findings import StoredFinding
from filedge_dagster.audit.records import Delivery, Topic
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.describe import MOST_LISTED
from filedge_dagster.operations.remedies import remedy_for
from filedge_dagster.operations.repair import can_be_accepted
from filedge_dagster.pipeline.context import RunContext

_ID_DIGITS = 12
_CAUSE_IS_ELSEWHERE = frozenset(
    {
        *("file_rejected", "load_failed", "loader_died", "manifest_unreadable", "no_earlier_value"),
        *("bad_signature", "decryption_failed", "reader_failed", "value_rejected"),
    }
)
"""The failures that need `requeue`, because mending them changes neither the file nor the config."""


class Repair(NamedTuple):
    """A call of the repair job."""

    action: str
    target: str
    effect: str
    """What it does, as in "To <effect>, launch…"."""


@dataclass(frozen=True)
class Advice:
    finding: Finding
    repairs: Sequence[Repair] = ()
    column_values: Mapping[str, str] = field(default_factory=dict)

    @property
    def remedy(self) -> str:
        return remedy_for(self.finding.code)


def advise(context: RunContext | None, findings: Sequence[Finding]) -> list[Advice]:
    """Returns advice for each finding. Without a context, or during an outage, it names no repair."""
    if context and findings:
        with suppress(FiledgeError):
            return list(_with_repairs(context, findings))
    return list(map(Advice, findings))


def _with_repairs(context: RunContext, findings: Sequence[Finding]) -> Iterator[Advice]:
    with context.reading() as session:
        stored = {row.finding: row for row in session.findings.stored()}
        refused = queries.standing_failures(session.connection, context.name, MOST_LISTED)
        refused += [delivery for delivery in session.deliveries.unfinished() if delivery.held]
        marked = session.deliveries.get([row.subject for row in stored.values()])
    by_error = {replace(d.error, path=path): d for d in refused if d.error for path in (d.path, d.error.path)}
    folders = {f"{folder.rstrip('/')}/" for folder in (context.folder.location, context.entry.dir)} - {"/"}
    for finding in findings:
        row, delivery, repairs = stored.get(finding), by_error.get(finding), list[Repair]()
        if delivery and context.entry.kind in ("pipeline", "rivet"):
            repairs += _of_refusal(delivery, has_table=bool(context.dest_table))
        elif row and row.topic in (Topic.RECONCILIATION, Topic.ROWS_LOST) and row.subject in marked:
            delivery = marked[row.subject]
            repairs += _of_missing_rows(delivery, row)
        if row and row.topic is not Topic.AVAILABILITY:
            repairs.append(Repair("acknowledge", str(row.id), "stop showing this"))
        yield Advice(_relative(finding, folders), repairs, (delivery and delivery.column_values) or {})


def _of_refusal(delivery: Delivery, *, has_table: bool) -> Iterator[Repair]:
    target = delivery.delivery_id[:_ID_DIGITS]
    if delivery.error_code in _CAUSE_IS_ELSEWHERE:
        yield Repair("requeue", target, "try it again")
    elif can_be_accepted(delivery):
        yield Repair("accept", target, "let it in as it is")
    elif not has_table:
        yield Repair("requeue", target, "try it again")
    if has_table:
        yield Repair("retract", target, "keep it out for good")


def _of_missing_rows(delivery: Delivery, row: StoredFinding) -> Iterator[Repair]:
    target = delivery.delivery_id[:_ID_DIGITS]
    if row.topic is Topic.RECONCILIATION and not delivery.retracted:
        yield Repair("reload", target, "load it again")
    yield Repair("retract", target, "take it out for good")


def _relative(finding: Finding, folders: set[str]) -> Finding:
    path, message = finding.path, finding.message
    for folder in folders:
        path = "." if f"{path}/" == folder else path.removeprefix(folder)
        message = message.replace(folder, "")
    return replace(finding, path=path, message=message)
