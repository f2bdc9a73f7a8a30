"""Gives loaded deliveries the values that a changed config finds in their paths and headers.

A correction then replaces, and a calendar counts, files that were loaded before those settings were there.
"""

from contextlib import suppress

from filedge_dagster.audit.state import Progress
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.values import DeliveryValues
from filedge_dagster.pipeline.plan.actions import Commit
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.recover.table import recover
from filedge_dagster.pipeline.table import CONFLICT_TRIES, TargetTable
from filedge_dagster.storage.content import Contents


def update_values(context: RunContext, pipeline: Pipeline, contents: Contents, target: TargetTable) -> None:
    for _ in range(CONFLICT_TRIES):
        with context.reading() as session:
            if session.state.get(Progress).config == context.config:
                return
            facts = Facts((), session.markers.all())
            files = session.sightings.of(facts.markers if pipeline.columns_from("header") else ())
        if not (changed := DeliveryValues(pipeline, contents).described(facts.markers, files)):
            return
        with suppress(MarkerConflict):
            target.record(target.commit([Commit(updates=changed)], facts), facts)
            return
        recover(context, target, thorough=True)
