"""Plans the runs of a Rivet export. Each successful run is one delivery."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.manifests.rivet import layout
from filedge_dagster.pipeline.plan.actions import (
    Commit,
    Plan,
    Refusal,
    departure,
    kept_rows,
    new_marker,
    superseded,
)
from filedge_dagster.pipeline.plan.facts import Facts

if TYPE_CHECKING:
    from filedge_dagster.manifests.rivet.runs import RivetRun


def damage(sighting: Sighting, facts: Facts) -> Refusal | None:
    """What keeps a run out whatever the table holds. Only a short count can be accepted."""
    if failure := facts.failures.get(sighting.id):
        return Refusal.after(sighting, failure)
    passed = ("record_count_mismatch",) if facts.is_accepted(sighting) else ()
    errors = (f for f in sighting.findings if f.severity == "error" and f.code not in passed)
    return next((Refusal(sighting, finding) for finding in errors), None)


def plan_rivet(facts: Facts, runs: Sequence["RivetRun"], entry: Rivet) -> Plan:
    """`facts` must have every live marker, and those of all `runs`."""
    return _RivetPlanner(facts, runs, entry).plan()


class _RivetPlanner:
    def __init__(self, facts: Facts, runs: Sequence["RivetRun"], entry: Rivet) -> None:
        self._facts, self._entry = facts, entry
        self._runs = {run.content_hash: run for run in runs}
        self._live = [marker for marker in facts.markers.values() if marker.is_live]
        loaded = (self._runs.get(marker.delivery_id) for marker in self._live)
        self._copies = [run for run in loaded if run and run.effect == "replace"]
        self._baselines = [run for run in runs if run.baseline and not run.superseded]
        self._starts = [run for run in runs if run.from_start]
        self._damaged = {sighting.delivery_id for sighting, _ in facts.failed}
        self._damaged |= {
            sighting.delivery_id for sighting in facts.arrivals if damage(sighting, self._facts)
        }

    def plan(self) -> Plan:
        plan, replacing = Plan(), set[str]()
        for sighting in sorted(self._facts.arrivals, key=self._turn):
            run = self._runs.get(sighting.delivery_id)
            if run and run.stream in replacing:
                continue  # What it does depends on whether the whole copy before it gets in.
            decision = self._decide(sighting, run)
            if isinstance(decision, Refusal):
                plan.refusals.append(decision)
                continue
            # Emptying the table comes first in a plan, and alone.
            is_added = not (decision.clears and plan.commits) and plan.add(decision, [sighting.delivery_id])
            if is_added and decision.clears:
                break
            if run and decision.load and (run.effect == "replace" or decision.clears):
                replacing.add(run.stream)
        return plan

    def _turn(self, sighting: Sighting) -> tuple[int, float]:
        """Whole copies go first and newest first, so that an older one is read only if the newer fails."""
        run = self._runs.get(sighting.delivery_id)
        moment = run.ordered_at.timestamp() if run else 0
        return (0, -moment) if run and run.effect == "replace" else (1, moment)

    def _decide(self, sighting: Sighting, run: "RivetRun | None") -> Commit | Refusal:
        own = self._facts.own(sighting)
        reloading = self._facts.reloading == sighting.delivery_id
        if own and not own.is_lost and not reloading:
            return Commit(sighting)
        if refusal := damage(sighting, self._facts):
            return refusal
        if run is None or not run.ready:
            return self._hold(sighting, "the export is not complete")
        marker = new_marker(sighting, self._facts)._replace(
            scope=run.scope, event_time=run.ordered_at, producer_run=run.run_id, range_claim=None
        )
        if self._is_outdated(run):
            leaving, _ = departure(superseded(own or marker, Cause.OUTDATED), self._facts)
            return Commit(sighting, leaving=leaving, note="a later whole copy stands in for it")
        if awaited := self._awaited(run):
            return self._hold(sighting, f"it waits for run {awaited.run_id}, which cannot load")
        # `--resume` and `rivet repair` write a run's manifest again with other parts.
        others = [other for other in self._live if other is not own]
        versions = [m for m in others if (m.producer_run, m.scope) == (run.run_id, run.scope)]
        if refusal := self._refuse(sighting, run, marker, versions):
            return refusal
        displaced = [m for m in others if m in versions or run.displaces(m.scope, m.event_time)]
        leaving = [m for old in displaced for m in departure(superseded(old, Cause.OUTDATED), self._facts)[0]]
        leaving += kept_rows(own, self._facts)
        if not self._entry.keys:
            return Commit(sighting, marker, leaving, removes=[*leaving, own] if own else leaving)
        if not displaced:
            return Commit(sighting, marker, leaving)
        # The table remembers the changes that it has seen, and would prefer them to the new copy.
        lost = [m._replace(in_table=False) for m in others if m not in displaced and m.rows]
        return Commit(sighting, marker, leaving, lost, clears=True)

    def _hold(self, sighting: Sighting, cause: str) -> Refusal:
        return Refusal(sighting, Finding.warning("run_held", self._locate(sighting), cause), held=True)

    def _refuse(
        self, sighting: Sighting, run: "RivetRun", marker: Marker, versions: list[Marker]
    ) -> Refusal | None:
        def refusal(code: str, cause: str, blocker: str | None = None) -> Refusal:
            return Refusal(sighting, Finding.error(code, self._locate(sighting), cause), blocker)

        if run.effect is None:
            cause = (
                "nothing says whether a keyset run is a whole copy. Set `keyset: replace` or `keyset: add`"
            )
            return refusal("keyset_undeclared", cause)
        if run.incremental and self._entry.keys is None and not marker.accepted:
            cause = (
                "an incremental run brings a row again each time it is updated. "
                "Set `keys` to the columns that "
                "identify a row, to keep its latest version, or `keys: []` to keep every version"
            )
            return refusal("keys_undeclared", cause)
        if restart := self._restart(run, versions):
            start, earlier = restart
            cause = f"run {start.run_id} started over, and the table has the rows of {earlier.path} already"
            return refusal("export_restarted", f"{cause}. Retract the earlier runs", earlier.delivery_id)
        return None

    def _is_outdated(self, run: "RivetRun") -> bool:
        if run.superseded and run.manifest.split_window:
            return True
        if any(copy is not run and copy.displaces(run.scope, run.ordered_at) for copy in self._copies):
            return True
        # The later copy may have left the folder since it was loaded.
        return run.effect == "replace" and any(
            marker.event_time and marker.event_time > run.ordered_at and marker.producer_run != run.run_id
            for marker in self._live
            if marker.in_table and marker.delivery_id not in self._runs
            if layout.split(marker.path)[0] == run.prefix and marker.scope not in run.other_units
        )

    def _awaited(self, run: "RivetRun") -> "RivetRun | None":
        """A unit waits for the rest of its split to be sound, and changes wait for their baseline."""
        needed = []
        if run.effect == "changes":
            needed = [baseline for baseline in self._baselines if baseline.stream == run.stream]
        elif run.other_units:
            units = (r for r in self._runs.values() if r.scope in run.other_units and not r.superseded)
            needed = [unit for unit in units if unit.content_hash in self._damaged]
        markers = ((other, self._facts.markers.get(other.content_hash)) for other in needed)
        return next((other for other, marker in markers if not marker or marker.is_lost), None)

    def _restart(self, run: "RivetRun", versions: list[Marker]) -> "tuple[RivetRun, Marker] | None":
        """The folder cannot show a restart if it was emptied along with Rivet's state. The markers can."""
        if run.effect != "add" or self._entry.keys:
            return None
        starts = [r for r in self._starts if r.scope == run.scope and r.ordered_at <= run.ordered_at]
        if not starts or (start := starts[-1]).content_hash in self._facts.markers:
            return None
        for marker in self._live:
            same = marker.rows and marker.scope == run.scope and marker not in versions
            if same and marker.event_time and start.order_of(marker.event_time) < start.ordered_at:
                return start, marker
        return None

    def _locate(self, sighting: Sighting) -> str:
        return f"{self._entry.dir.rstrip('/')}/{sighting.path}"
