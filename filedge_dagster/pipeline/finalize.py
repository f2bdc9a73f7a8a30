"""Records the refusals of a load, and draws the consequences of all that it changed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from filedge_dagster.audit import queries
from filedge_dagster.audit.records import Notice, Outcome, State, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress
from filedge_dagster.audit.writer import Failure
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.manifests.claims import FALSE_CLAIMS
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.base import EntryFormat
from filedge_dagster.pipeline.plan.actions import Refusal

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
        _record_holds(context, session, [refusal for refusal in refusals if refusal.held])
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
            if all(
                not m.rows or m.is_lost or m.content_hash in rows for m in session.markers.live().values()
            ):
                context.report(session, Topic.EMPTY_TABLE, [])
    format.finalize(session)


def record_refusals(context: RunContext, session: AuditSession, refusals: Sequence[Refusal]) -> None:
    """Fails each delivery that no file of it can bring in.

    Any other refusal becomes a finding on its file.
    """
    if not refusals:
        return
    writer, sightings = context.writer(session), [refusal.sighting for refusal in refusals]
    writer.refuse(sightings, {r.sighting.id: r.blocked_by for r in refusals if r.blocked_by})
    writer.force_rehash(refusal.sighting for refusal in refusals if refusal.finding.code == "file_changed")
    ids = {sighting.delivery_id for sighting in sightings}
    deliveries, markers, seen = (
        session.deliveries.get(ids),
        session.markers.get(ids),
        session.sightings.of(ids),
    )
    hopeful = (
        (None, Outcome.HELD)
        if context.dest_table
        else (None, Outcome.HELD, Outcome.VERIFIED, Outcome.DUPLICATE)
    )
    failures, notices = {}, []
    for refusal in sorted(refusals, key=lambda refusal: refusal.sighting.id):
        sighting, finding = refusal.sighting, refusal.finding
        delivery, marker = deliveries[sighting.delivery_id], markers.get(sighting.delivery_id)
        is_in = (
            _is_settled(marker, sighting.path) if context.dest_table else delivery.state is State.COMMITTED
        )
        if delivery.retracted:
            continue
        if refusal.reported:
            failures[delivery.delivery_id] = Failure(delivery, finding)
        elif is_in or any(other.outcome in hopeful for other in seen[delivery.delivery_id]):
            is_error = is_in and (
                refusal.blocked_by or (finding.code in FALSE_CLAIMS and sighting.path == delivery.path)
            )
            notices.append(
                Notice(finding if is_error else finding.as_warning(), sighting.path, sighting.provenance)
            )
        else:
            failures[delivery.delivery_id] = Failure(delivery, finding, sighting, refusal.transient)
    context.report(session, Topic.SIDECAR, notices, (sighting.path for sighting in sightings))
    _fail(context, session, list(failures.values()))


def _is_settled(marker: Marker | None, path: str) -> bool:
    """Whether the table already is as a file would leave it, as far as that file's own rows go."""
    if marker is None or marker.is_lost:
        return False
    return marker.is_live or marker.is_retracted or (path in marker.names and marker.rows > 0)


def _fail(context: RunContext, session: AuditSession, failures: Sequence[Failure]) -> None:
    context.writer(session).fail(failures, context.dest_table, context.config, context.retry_cap)
    context.result.failed += len(failures)
    for failure in failures:
        if failure.sighting:
            context.result.add_file(failure.sighting, "failed", detail=str(failure.finding))


def _record_holds(context: RunContext, session: AuditSession, holds: Sequence[Refusal]) -> None:
    """Every load plans the held files again, so these are all that are held."""
    for sighting, finding in context.writer(session).hold([(hold.sighting, hold.finding) for hold in holds]):
        context.result.add_file(sighting, "held", detail=str(finding))
    errors = [hold for hold in holds if hold.finding.severity == "error"]
    notices = [Notice(hold.finding, hold.sighting.path, hold.sighting.provenance) for hold in errors]
    context.report(session, Topic.HELD, notices, filter(context.owns, session.findings.subjects(Topic.HELD)))


def _fail_vanished(context: RunContext, session: AuditSession) -> None:
    """Fails the deliveries that wait for a load, or a consumer, although none of their files is there."""
    waiting = [d for d in session.deliveries.unfinished(State.PENDING) if context.owns(d.path)]
    seen = session.sightings.of([delivery.delivery_id for delivery in waiting], only_present=False)
    vanished = [d for d in waiting if not any(sighting.present for sighting in seen[d.delivery_id])]
    markers = session.markers.get([delivery.delivery_id for delivery in vanished])
    context.writer(session).rest([d for d in vanished if (m := markers.get(d.delivery_id)) and not m.is_lost])
    cause = "the file changed or vanished before it was loaded"
    failures = [
        Failure(d, Finding.error("file_changed", d.path, cause), next(reversed(seen[d.delivery_id]), None))
        for d in vanished
        if d.delivery_id not in markers
    ]
    _fail(context, session, failures)


def _report_lost(context: RunContext, session: AuditSession) -> None:
    """Names the deliveries whose rows must be loaded again, and whose files are gone."""
    lost = session.markers.lost()
    seen, notices, failures = session.sightings.of(lost, only_present=False), [], []
    for delivery in session.deliveries.get(lost).values():
        sightings = seen[delivery.delivery_id]
        if not any(sighting.present for sighting in sightings):
            cause = (
                f"its {delivery.row_count} rows are no longer in {delivery.dest_table}, and the file is gone"
            )
            place = delivery.path or delivery.content_hash
            finding = Finding.error("rows_lost", place, f"{cause}. Send it again, or retract it")
            owner = next((s.provenance for s in sightings if s.provenance.source), None)
            notices.append(Notice(finding, delivery.delivery_id, owner))
            failures += [Failure(delivery, finding)] if delivery.state is not State.FAILED else []
    context.writer(session).fail(failures, context.dest_table, context.config, context.retry_cap)
    context.report(session, Topic.ROWS_LOST, notices)
