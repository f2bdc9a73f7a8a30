"""The sensor of a Rivet entry that has many exports. It asks for one run, of only those that have work."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from filedge_dagster.audit.records import Topic
from filedge_dagster.audit.state import ShownFolder
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.lineage.keys import short_hash
from filedge_dagster.operations.alerts import IN_A_TICK, drain
from filedge_dagster.pipeline.exports import export_context, survey_exports
from filedge_dagster.pipeline.formats.base import PendingWork
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.exports import survey_digest
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.links import links_events
from filedge_dagster.plugin.resources import SENSOR_TAG
from filedge_dagster.plugin.sensors import SensorTick

Steps = Mapping[str, Sequence[dg.AssetsDefinition]]
"""The steps in the entry's job, by the name of their export. The entry's name has those of `N/exports`."""
_STARTED_RUNS = 10


class ExportsTick(SensorTick):
    """One evaluation of the sensor. Each export is judged as an entry of its own would be."""

    def __init__(
        self, context: dg.SensorEvaluationContext, factory: AssetFactory, runner: Runner, *, steps: Steps
    ) -> None:
        super().__init__(context, factory, runner)
        self._steps = steps
        self._drawn: list[str] = []
        self._undrawn: list[str] = []

    def evaluate(self) -> dg.SensorResult:
        run, earlier = self._runner.context, self._cursor.get("exports", {})
        due = [run.name] if self.due_shares() else []
        events, lacking = list[Any](), set(self._undrawn)
        try:
            under_way = self._under_way()
            self._cursor["exports"] = {name: earlier[name] for name in under_way if name in earlier}
            for name in (name for name in self._drawn if name not in under_way):
                runner, cursor = Runner(export_context(run, name)), earlier.get(name, {})
                tick = SensorTick(self._context, self._factory.for_export(name), runner, cursor)
                due += [name] if tick.due_shares() else []
                events += tick.events()
                lacking |= tick.lacking_assets()
                self.notes += tick.notes
                self._cursor["exports"][name] = {key: value for key, value in cursor.items() if value}
            self.notes += ["A run is under way."] if under_way else []
            events += links_events(self._context, self._factory, self._cursor)
            drain(run.project, run.audit, [run.name], IN_A_TICK)
            self.watch_graph(lacking)
        except FiledgeError as error:
            self._say(str(error))
        return self._result([self._request(due)] if due else [], events)

    def _work(self) -> PendingWork:
        """Returns the work of `N/exports`, which runs alone if the folder is out of reach."""
        run = self._runner.context
        survey = survey_exports(run)
        self._drawn = [name for name in survey.names if name in self._steps]
        self._undrawn = [name for name in survey.names if name not in self._steps]
        work = [self._undrawn_work(name) for name in self._undrawn]
        digest = survey_digest(run, survey, self._undrawn)
        with run.reading() as session:
            is_shown = digest == session.state.get(ShownFolder).digest
            is_shown = is_shown and not session.findings.subjects(Topic.AVAILABILITY)
        return {} if is_shown and not any(work) else {None: short_hash(digest, ascii(work))}

    def _undrawn_work(self, name: str) -> str:
        export = export_context(self._runner.context, name)
        try:
            work = Runner(export).format.pending_work().get(None, "")
        except FiledgeError as error:
            return error.code
        with export.reading() as session:
            return work or ("recovering" if session.findings.subjects(Topic.AVAILABILITY) else "")

    def _under_way(self) -> set[str]:
        """Returns the exports in a run that is alive, which a lock on any of them proves.

        A run takes its exports in turn, so without this each tick would ask again for the later ones.
        """
        run, found = self._runner.context, set[str]()
        started = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags={SENSOR_TAG: self._name})
        for other in self._context.instance.get_runs(started, limit=_STARTED_RUNS):
            keys = other.asset_selection or frozenset()
            names = [name for name in self._drawn if any(keys & step.keys for step in self._steps[name])]
            if any(export_context(run, name).is_busy(None) for name in names):
                found.update(names)
        return found

    def _request(self, names: Sequence[str]) -> dg.RunRequest:
        steps = [step for name in names for step in self._steps[name]]
        return dg.RunRequest(
            tags=self._tags(None),
            asset_selection=[key for step in steps for key in step.keys],
            asset_check_keys=[key for step in steps for key in step.check_keys],
        )
