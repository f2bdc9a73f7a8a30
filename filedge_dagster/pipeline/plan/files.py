"""Plans a pipeline's files. Snapshots and corrections have their own rules; other files add to the table."""

from collections.abc import Sequence

from filedge_dagster.audit.records import Sighting
from filedge_dagster.completeness.chains import Chains, overlap_finding
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.paths import natural_order
from filedge_dagster.pipeline.plan import members
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal
from filedge_dagster.pipeline.plan.additions import Addition
from filedge_dagster.pipeline.plan.corrections import plan_corrections
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.snapshots import SnapshotPlanner
from filedge_dagster.pipeline.plan.upserts import with_positions


def plan_files(facts: Facts, pipeline: Pipeline) -> Plan:
    competing, adding, unplaced = [], [], []
    for sighting in facts.arrivals:
        if failure := facts.unplaced.get(sighting.id):
            unplaced.append(Refusal.after(sighting, failure))
        elif sighting.path in facts.origins:
            adding.append(sighting)
        elif pipeline.write_mode == "truncate" or sighting.id in facts.scopes:
            competing.append(sighting)
        else:
            adding.append(sighting)
    if pipeline.write_mode == "truncate":
        live = [marker for marker in facts.markers.values() if marker.is_live and not marker.origin]
        plan = SnapshotPlanner(live, facts, pipeline).plan(competing)
    else:
        plan = plan_corrections(competing, facts, pipeline) if competing else Plan()
    plan.refusals += unplaced
    if not plan.commits:
        _plan_additions(plan, adding, facts, pipeline)
    return with_positions(plan, facts) if pipeline.write_mode == "upsert" else plan


def _plan_additions(plan: Plan, arrivals: Sequence[Sighting], facts: Facts, pipeline: Pipeline) -> None:
    ahead, loading = Chains(), set[str]()
    rivals = {rival.delivery_id: rival for rival in reversed(facts.rivals)}
    rival_ranges = Chains(facts.rivals if pipeline.holds_overlaps else ())
    for sighting in sorted(arrivals, key=lambda sighting: _turn(sighting, facts)):
        addition = Addition(sighting, facts, pipeline)
        decision = addition.decide()
        if isinstance(decision, Refusal):
            plan.refusals.append(decision)
            if removal := addition.remove_cut_rows(decision):
                plan.add(removal, addition.relied_on())
        elif not (decision.load and _must_wait(decision, facts, ahead, rivals, rival_ranges)):
            commit = members.with_members(decision, facts, pipeline)
            is_planned = plan.add(commit, [*addition.relied_on(), *members.relied_on(commit, facts)])
            if (
                (decision.load or _is_loaded(sighting, facts))
                and pipeline.holds_overlaps
                and not sighting.problem
            ):
                ahead.add(sighting)
            if decision.load and is_planned:
                loading.add(sighting.delivery_id)
            elif decision.load and pipeline.by_key and sighting.delivery_id not in loading:
                break  # Of two changes that tie, the later file's wins, so files keep their order.


def _is_loaded(sighting: Sighting, facts: Facts) -> bool:
    """Whether a file is in the table under this name. Its sidecar may yet tell of its range."""
    own = facts.own(sighting)
    return own is not None and own.is_live and own.in_table and own is facts.named(sighting)


def _turn(sighting: Sighting, facts: Facts) -> tuple[object, ...]:
    """Loaded files go first, then those that lost their rows, as they went before.

    Mended rows go after their origins.
    """
    own = facts.own(sighting)
    refill = own.load_order if own and own.is_lost else float("inf")
    return (
        not _is_loaded(sighting, facts),
        refill,
        sighting.path in facts.origins,
        sighting.arrival,
        natural_order(sighting.path),
    )


def _must_wait(
    commit: Commit, facts: Facts, ahead: Chains, rivals: dict[str, Sighting], ranges: Chains
) -> bool:
    """Whether a file that is ahead of this one, in this plan or in another share, may share rows with it."""
    sighting = commit.sighting
    assert sighting
    if overlap_finding(sighting, ahead):
        return True
    if not rivals:
        return False
    related = [rivals[other] for other in facts.relatives(sighting.delivery_id) if other in rivals]
    related += [found[0]] if (found := ranges.overlap(sighting, {sighting.delivery_id})) else []
    return any(rival.id < sighting.id for rival in related)
