"""Takes back the claims of dead runs, and reopens the work that is due another try."""

from filedge_dagster.audit.records import Sighting, State
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.core.findings import Finding
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.identity import identify
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.refusals import record_refusals


def reopen_work(context: RunContext) -> list[Sighting]:
    """Returns the sightings that this run must deal with."""
    with context.writing() as session:
        writer, unfinished = context.writer(session), session.deliveries.stalled()
        orphaned = [d for d in unfinished if d.state is State.PROCESSING and context.inherits(d)]
        context.result.reclaimed += len(orphaned)
        if killers := writer.reclaim(orphaned, context.retry_cap):
            seen, refusals = session.sightings.of([delivery.delivery_id for delivery in killers]), []
            for delivery in killers:
                cause = (
                    f"its loader died {delivery.retries_used} times. Give the run more memory, "
                    "then requeue it"
                )
                refusals += [
                    Refusal(s, Finding.error("loader_died", s.path, cause))
                    for s in seen[delivery.delivery_id]
                ]
            record_refusals(context, session, refusals)
        opened = session.sightings.open()
        busy = {sighting.delivery_id for sighting in opened}.union(d.delivery_id for d in killers)
        due = [
            d.delivery_id
            for d in unfinished
            if d.retryable or d.held or (d.state is State.PENDING and context.dest_table)
            if d.delivery_id not in busy
        ]
        if again := [s for seen in session.sightings.of(due).values() for s in seen if context.owns(s.path)]:
            context.result.retried += writer.reopen(again)
            opened = session.sightings.open()
        return linked(context, session, opened)


def linked(context: RunContext, session: AuditSession, opened: list[Sighting]) -> list[Sighting]:
    """Those of the sightings that are this run's, each pointing at the delivery that has its payload now."""
    mine = [sighting for sighting in opened if context.owns(sighting.path)] if context.share else opened
    ids = identify(context.entry, session, mine) if context.dest_table else ()
    moved = [(s, id_) for s, id_ in zip(mine, ids, strict=False) if id_ != s.delivery_id]
    marked = session.markers.get([id_ for _, id_ in moved])
    for sighting, delivery_id in moved:
        if delivery_id in marked or delivery_id != sighting.payload_hash:
            context.writer(session).relink(sighting, delivery_id)
    return mine
