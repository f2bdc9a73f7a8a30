"""Records the refusals of a load, and draws the consequences of all that it changed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from filedge_dagster.audit import queries
from filedge_dagster.audit.records import Notice, State, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress
from filedge_dagster.audit.writer import Failure
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.base import EntryFormat
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.refusals import record_failures, record_holds, record_refusals

if TYPE_CHECKING:
    from filedge_dagster.pipeline.table import TargetTable


def finalize(
    context: RunContext,
    format: EntryFormat[Any],
    refusals: Sequence[Refusal],
    target: "TargetTable | None" = None,
) -> None:
    with context.writing() as session:
        record_refusals(context, session, [refusal for refusal in refusals if not refusal.held])
        record_holds(context, session, [refusal for refusal in refusals if refusal.held])
        _fail_vanished(context, session)
        settle_table(context, session, format, target)
        session.state.update(
            Progress, unfinished=False, config=context.config, location=context.folder.location
        )
        context.report(session, Topic.AVAILABILITY, [], ["destination"])
        standing = queries.count_standing_failures(session.connection, context.name)
        context.result.skipped = max(0, standing - context.result.failed)


def settle_table(
    context: RunContext, session: AuditSession, format: EntryFormat[Any], target: "TargetTable | None"
) -> None:
    """Brings the findings about the table as a whole up to date, after a load or a repair."""
    if target:
        _report_lost(context, session)
        if target.has_changed and session.findings.standing(Topic.EMPTY_TABLE):
            rows = target.table.rows_by_hash()
            loaded = (m for m in session.markers.live().values() if m.rows and m.in_table and not m.members)
            if all(marker.content_hash in rows for marker in loaded):
                context.report(session, Topic.EMPTY_TABLE, [])
    format.finalize(session)


def _fail_vanished(context: RunContext, session: AuditSession) -> None:
    """Fails the deliveries that wait for a load, or a consumer, although none of their files is there."""
    waiting = [d for d in session.deliveries.unfinished(State.PENDING) if context.owns(d.path)]
    seen = session.sightings.of([delivery.delivery_id for delivery in waiting], only_present=False)
    vanished = [d for d in waiting if not any(sighting.is_readable for sighting in seen[d.delivery_id])]
    markers = session.markers.get([delivery.delivery_id for delivery in vanished])
    context.writer(session).rest([d for d in vanished if (m := markers.get(d.delivery_id)) and not m.is_lost])
    cause = "the file changed or vanished before it was loaded"
    failures = [
        Failure(d, Finding.error("file_changed", d.path, cause), next(reversed(seen[d.delivery_id]), None))
        for d in vanished
        if d.delivery_id not in markers
    ]
    record_failures(context, session, failures)


def _report_lost(context: RunContext, session: AuditSession) -> None:
    """Names the deliveries whose rows must be loaded again, and whose files are gone."""
    lost = session.markers.lost()
    # An archive has lost nothing if other files have brought its members back.
    lost = {id_: m for id_, m in lost.items() if not m.members or not lost.keys().isdisjoint(m.members)}
    seen, notices, failures = session.sightings.of(lost, only_present=False), [], []
    for delivery in session.deliveries.get(lost).values():
        sightings = seen[delivery.delivery_id]
        if not any(sighting.is_readable for sighting in sightings):
            cause = (
                f"its {delivery.row_count} rows are no longer in {delivery.dest_table}, and the file is gone"
            )
            if lost[delivery.delivery_id].cause is Cause.OUTDATED:
                cause = "it is due back in place of a retracted version, and the file is gone"
            place = delivery.path or delivery.content_hash
            finding = Finding.error("rows_lost", place, f"{cause}. Send it again, or retract it")
            owner = next((s.provenance for s in sightings if s.provenance.source), None)
            notices.append(Notice(finding, delivery.delivery_id, owner))
            failures += [Failure(delivery, finding)] if delivery.state is not State.FAILED else []
    context.writer(session).fail(failures, context.dest_table, context.config, context.retry_cap)
    context.report(session, Topic.ROWS_LOST, notices)
