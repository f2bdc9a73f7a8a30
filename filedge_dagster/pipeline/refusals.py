"""Records why files stay out: as failed deliveries, as held ones, or as findings."""

from collections.abc import Sequence

from filedge_dagster.audit.records import Notice, Outcome, State, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.writer import Failure
from filedge_dagster.core.markers import Marker
from filedge_dagster.manifests.claims import FALSE_CLAIMS
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.plan.actions import Refusal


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
    may_still_pass = (
        (None, Outcome.HELD)
        if context.dest_table
        else (None, Outcome.HELD, Outcome.VERIFIED, Outcome.DUPLICATE)
    )
    failures, notices = {}, []
    for refusal in sorted(refusals, key=lambda refusal: refusal.sighting.id):
        sighting, finding = refusal.sighting, refusal.finding
        delivery, marker = deliveries[sighting.delivery_id], markers.get(sighting.delivery_id)
        is_in = (
            _is_applied(marker, sighting.path) if context.dest_table else delivery.state is State.COMMITTED
        )
        if delivery.retracted:
            continue
        if refusal.reported:
            failures[delivery.delivery_id] = Failure(delivery, finding)
        elif is_in or any(other.outcome in may_still_pass for other in seen[delivery.delivery_id]):
            is_error = is_in and (
                refusal.blocked_by or (finding.code in FALSE_CLAIMS and sighting.path == delivery.path)
            )
            notices.append(
                Notice(finding if is_error else finding.as_warning(), sighting.path, sighting.provenance)
            )
        else:
            failures[delivery.delivery_id] = Failure(delivery, finding, sighting, refusal.transient)
    context.report(session, Topic.SIDECAR, notices, (sighting.path for sighting in sightings))
    record_failures(context, session, list(failures.values()))


def _is_applied(marker: Marker | None, path: str) -> bool:
    """Whether loading the file at `path` would add no rows: they are in the table, or are to stay out."""
    if marker is None or marker.is_lost:
        return False
    return marker.is_live or marker.is_retracted or (path in marker.names and marker.rows > 0)


def record_failures(context: RunContext, session: AuditSession, failures: Sequence[Failure]) -> None:
    context.writer(session).fail(failures, context.dest_table, context.config, context.retry_cap)
    context.result.failed += len(failures)
    for failure in failures:
        if failure.sighting:
            context.result.add_file(failure.sighting, "failed", detail=str(failure.finding))


def record_holds(context: RunContext, session: AuditSession, holds: Sequence[Refusal]) -> None:
    """Records the held files, in place of the earlier ones: every load plans them all again."""
    for sighting, finding in context.writer(session).hold([(hold.sighting, hold.finding) for hold in holds]):
        context.result.add_file(sighting, "held", detail=str(finding))
    errors = [hold for hold in holds if hold.finding.severity == "error"]
    notices = [Notice(hold.finding, hold.sighting.path, hold.sighting.provenance) for hold in errors]
    context.report(session, Topic.HELD, notices, filter(context.owns, session.findings.subjects(Topic.HELD)))
