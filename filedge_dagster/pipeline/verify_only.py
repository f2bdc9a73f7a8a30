"""Concludes the sightings of an entry that has no table, whatever its format."""

from typing import Any

from filedge_dagster.audit.records import Outcome, Sighting, State
from filedge_dagster.core.paths import natural_order
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.base import EntryFormat
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.table import report_sidecars


def verify_only(context: RunContext, format: EntryFormat[Any], arrivals: list[Sighting]) -> list[Refusal]:
    """Records the sightings that pass their format's checks, and returns the refusals of the others."""
    if not arrivals:
        return []
    arrivals = sorted(arrivals, key=lambda sighting: natural_order(sighting.path))
    with context.reading() as session:
        deliveries = session.deliveries.get({sighting.delivery_id for sighting in arrivals})
        seen = session.sightings.of(deliveries)
    facts = Facts(arrivals, accepted={id_ for id_, delivery in deliveries.items() if delivery.accepted})
    refusals = format.verify(facts, deliveries)
    refused = {refusal.sighting.id for refusal in refusals}
    passed = [sighting for sighting in arrivals if sighting.id not in refused]
    verified = {id_ for id_, others in seen.items() if any(s.outcome is Outcome.VERIFIED for s in others)}
    for sighting in passed:
        delivery = deliveries[sighting.delivery_id]
        is_known = delivery.state is State.COMMITTED or delivery.delivery_id in verified
        is_copy = format.awaits_consumer and is_known and delivery.path != sighting.path
        sighting.outcome = Outcome.DUPLICATE if is_copy else Outcome.VERIFIED
        verified.add(delivery.delivery_id)
        context.result.duplicates += is_copy
        if format.awaits_consumer:
            context.result.add_file(sighting, sighting.outcome)
        else:
            outcome = "damaged" if sighting.problem else sighting.outcome
            context.result.add_file(sighting, outcome, sighting.provenance.record_count)
    with context.writing() as session:
        context.writer(session).verify(passed, complete=not format.awaits_consumer)
        report_sidecars(context, session, passed, facts)
    return refusals
