"""Plans a `replace_by` pipeline. For each set of values, the table has the best version not retracted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.markers import Cause, Disposition, Marker
from filedge_dagster.pipeline.plan.actions import Commit, Plan, superseded
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.ordering import Snapshot, VersionOrder
from filedge_dagster.pipeline.plan.snapshots import SnapshotPlanner


def plan_corrections(arrivals: Sequence[Sighting], facts: Facts, pipeline: Pipeline) -> Plan:
    """Plans the arrivals. `facts` must have every marker in their scopes."""
    files, versions = defaultdict(list), defaultdict(list)
    for sighting in arrivals:
        files[facts.scopes[sighting.id]].append(sighting)
    for marker in facts.markers.values():
        if not marker.origin:
            versions[marker.scope].append(marker)
    plan = Plan()
    for scope, sightings in files.items():
        live = [marker for marker in versions[scope] if marker.is_live]
        part = SnapshotPlanner(live, facts, pipeline).plan(sightings)
        plan.refusals += part.refusals
        for commit in part.commits or _fill_vacancy(versions[scope], part, pipeline):
            named = facts.named(commit.sighting) if commit.sighting else None
            plan.add(commit, [named.delivery_id] if named else [])
    return plan


def comeback(versions: Iterable[Marker], pipeline: Pipeline) -> list[Marker]:
    """Returns the best of the superseded versions as one that must be loaded, unless a version is live."""
    waiting = {}
    for marker in versions:
        if marker.is_live:
            return []
        if marker.cause is Cause.OUTDATED and not marker.container:
            waiting[marker.delivery_id] = marker
    if not waiting:
        return []
    (best,) = VersionOrder(pipeline.path_regex).winners(list(map(Snapshot.of_marker, waiting.values())))
    return [waiting[best.delivery_id]._replace(state=Disposition.LIVE, in_table=False)]


def _fill_vacancy(versions: list[Marker], plan: Plan, pipeline: Pipeline) -> list[Commit]:
    """Calls back an earlier version if none is live, or if the one that was called back has failed."""
    failed = {refusal.sighting.delivery_id for refusal in plan.refusals if not refusal.transient}
    unfit = [m for m in versions if m.delivery_id in failed and m.is_lost and m.cause is Cause.OUTDATED]
    updates = [superseded(marker, Cause.UNFIT) for marker in unfit]
    updates += comeback((marker for marker in versions if marker not in unfit), pipeline)
    return [Commit(updates=updates)] if updates else []
