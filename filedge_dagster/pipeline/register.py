"""Writes what a look at the folder found into the audit. Nothing is judged here."""

import time

from filedge_dagster.audit.records import FILE_TOPICS, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.changes import silence
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.identity import identify


def register(context: RunContext, discovery: Discovery) -> None:
    """Records the sightings, and leaves new deliveries PENDING."""
    with context.writing() as session:
        _register_sightings(context, session, discovery)
        session.sightings.save_companions(discovery.rechecked)
        if discovery.reopened:
            context.result.retried += context.writer(session).reopen(discovery.reopened)
        for topic, notices, subjects in discovery.reports:
            if subjects is None and context.share:
                subjects = list(filter(context.owns, session.findings.subjects(topic)))
            context.report(session, topic, notices, subjects)
        for record, scope in discovery.state:
            session.state.update(type(record), scope, **vars(record))
        check_silence(context, session)
        context.report(session, Topic.AVAILABILITY, [], ["landing"])


def check_silence(context: RunContext, session: AuditSession) -> None:
    context.report(session, Topic.SILENCE, silence(context.name, context.entry, session))


def _register_sightings(context: RunContext, session: AuditSession, discovery: Discovery) -> None:
    present = session.sightings.present_at([*(s.path for s in discovery.sightings), *discovery.gone])

    def is_unchanged(path: str) -> bool:
        """False if another run has registered this path since it was looked at."""
        then, today = discovery.known.get(path), present.get(path)
        return (then and then.id) == (today and today.id)

    sightings = [sighting for sighting in discovery.sightings if is_unchanged(sighting.path)]
    gone = list(filter(is_unchanged, discovery.gone))
    vacated, was_written = list(gone), False
    for sighting, delivery_id in zip(sightings, identify(context.entry, session, sightings), strict=True):
        sighting.delivery_id, earlier = delivery_id, present.get(sighting.path)
        if earlier and earlier.payload_hash == sighting.payload_hash and not context.dest_table:
            sighting.delivery_id = earlier.delivery_id  # No marker would tell that it was handed over.
        is_same = earlier is not None and earlier.content_hash == sighting.content_hash
        if earlier and earlier.delivery_id == sighting.delivery_id:
            sighting.arrived_at = earlier.arrival
        if earlier and not is_same:
            vacated.append(sighting.path)
        was_written |= not (earlier and is_same and earlier.modified == sighting.modified)
    retired = [present[path] for path in (*gone, *(s.path for s in sightings)) if path in present]
    new, retried = context.writer(session).register(sightings, retired)
    for sighting in sightings:
        # A mended key or path_regex can show that the bytes which failed are another delivery.
        earlier = present.get(sighting.path)
        if (
            earlier
            and earlier.content_hash == sighting.content_hash
            and earlier.delivery_id != sighting.delivery_id
        ):
            context.writer(session).merge(earlier.delivery_id, sighting)
    context.result.new_files += new
    context.result.retried += retried
    for topic in FILE_TOPICS if vacated else ():
        context.report(session, topic, [], vacated)
    progress = session.state.get(Progress)
    last_arrival = time.time() if was_written or progress.last_arrival is None else progress.last_arrival
    session.state.update(
        Progress, last_arrival=last_arrival, unfinished=progress.unfinished or bool(sightings or gone)
    )
