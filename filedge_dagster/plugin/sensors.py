"""The sensor of each entry, and the sensor that alerts on failed runs."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import dagster as dg

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import State, Topic
from filedge_dagster.audit.state import ShownFolder
from filedge_dagster.config.project import Project, identifier
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.memory import without_collections
from filedge_dagster.operations.alerts import IN_A_TICK, drain
from filedge_dagster.pipeline.context import Share
from filedge_dagster.pipeline.formats.base import PendingWork
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.register import check_silence
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.blueprint import Blueprint
from filedge_dagster.plugin.checks import check_result, shown_by, standing
from filedge_dagster.plugin.metadata import plain_text
from filedge_dagster.plugin.resources import SENSOR_TAG, SHARE_TAG

PROMPT_ASKS = 3
"""The same work is asked for this often without a pause. After that the pauses double."""
LONGEST_PAUSE_SECONDS = 900
BETWEEN_STEPS_SECONDS = 10
_NOT_YET_RUNNING = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def entry_sensor(blueprint: Blueprint, job: Any) -> dg.SensorDefinition:
    entry = blueprint.resource.entry

    @dg.sensor(
        name=f"{blueprint.name}_sensor",
        job=job,
        minimum_interval_seconds=entry.sensor_interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Lists the landing folder, and asks for a run when there is work.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with blueprint.resource.runner() as runner:
            return _Tick(context, blueprint, runner).evaluate()

    return sensor


class _Tick:
    """Its cursor holds only what was last asked for. What is to be done is always read from the audit."""

    def __init__(self, context: dg.SensorEvaluationContext, blueprint: Blueprint, runner: Runner) -> None:
        self._context = context
        self._blueprint = blueprint
        self._runner = runner
        self._notes: list[str] = []
        try:
            self._cursor: dict[str, Any] = dict(json.loads(context.cursor or "{}"))
        except (ValueError, TypeError):
            self._cursor = {}

    def evaluate(self) -> dg.SensorResult:
        demand = self._demand()
        asked = self._cursor.get("asked", {})
        self._cursor["asked"] = {str(share): asked[str(share)] for share in demand if str(share) in asked}
        requests, events = [], []
        try:
            requests = [self._request(share) for share, work in demand.items() if self._is_due(share, work)]
            events = list(self._watch_silence())
            drain(
                self._blueprint.resource.project,
                self._runner.context.audit,
                [self._runner.context.name],
                IN_A_TICK,
            )
            self._watch_graph()
        except FiledgeError as error:
            self._say(str(error))
        reason = None if requests else " ".join(dict.fromkeys(self._notes)) or "Nothing new."
        return dg.SensorResult(requests, reason, json.dumps(self._cursor), asset_events=events)

    def _demand(self) -> PendingWork:
        """An outage gets a run too: that is what shows it in red, alerts it, and finds that it is over."""
        try:
            with without_collections():
                return self._runner.format.pending_work() or self._other_work()
        except FiledgeError as error:
            self._say(str(error))
            return {None: error.code}

    def _other_work(self) -> PendingWork:
        runner = self._runner
        with runner.context.reading() as session:
            # Only another run can find out that an outage is over.
            if session.findings.subjects(Topic.AVAILABILITY):
                return {None: "recovering"}
            shown = session.state.get(ShownFolder)
            if self._blueprint.outline.landmarks.intersection(shown.wanted_ids or ()) - set(shown.drawn_ids):
                return {None: "redrawn"}
            if (
                isinstance(runner.format, FileFormat)
                and not runner.format.entry.dest_table
                and self._has_consumer()
            ):
                waiting = [d.content_hash for d in session.deliveries.unfinished(State.PENDING) if not d.held]
                return {None: f"{len(waiting)} {waiting[-1][:12]}"} if waiting else {}
        return {}

    def _has_consumer(self) -> bool:
        repository, landed = self._context.repository_def, self._blueprint.only("landed")
        return bool(repository and landed and repository.asset_graph.get(landed.key).child_keys)

    def _is_due(self, share: Share | None, work: str) -> bool:
        last, asks, when = self._cursor["asked"].get(str(share), ("", 0, 0))
        asks = asks if last == work else 0
        pause = self._runner.format.entry.sensor_interval_seconds * 2 ** min(asks - PROMPT_ASKS + 1, 20)
        if asks >= PROMPT_ASKS and 0 <= time.time() - when < min(pause, LONGEST_PAUSE_SECONDS):
            self._notes.append(f"The last {asks} runs left this work undone, so the next one waits.")
        elif self._is_queued(share):
            self._notes.append("The last run has not started yet.")
        elif work != "audit_unavailable" and (
            self._runner.context.is_busy(share) or self._is_between_steps(share)
        ):
            self._notes.append("A run is under way.")
        else:
            self._cursor["asked"][str(share)] = work, asks + 1, int(time.time())
            return True
        return False

    def _is_queued(self, share: Share | None) -> bool:
        """A killed run stays STARTED for ever, so for a run that has started only the lock is believed."""
        mine = dg.RunsFilter(statuses=_NOT_YET_RUNNING, tags={SENSOR_TAG: f"{self._blueprint.name}_sensor"})
        shares = {run.tags.get(SHARE_TAG) for run in self._context.instance.get_runs(mine, limit=100)}
        return bool(shares) if share is None else bool(shares & {None, str(share)})

    def _is_between_steps(self, share: Share | None) -> bool:
        """A live run holds no lock there, and a second run for its share would take up a worker."""
        if share is None:
            return False
        instance = self._context.instance
        tags = {SENSOR_TAG: f"{self._blueprint.name}_sensor", SHARE_TAG: str(share)}
        started = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags=tags), limit=1)
        return any(
            abs(time.time() - record.timestamp) < BETWEEN_STEPS_SECONDS
            for run in started
            for record in instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        )

    def _request(self, share: Share | None) -> dg.RunRequest:
        # No run key: Dagster would never again run one whose run had failed.
        tags = {SENSOR_TAG: f"{self._blueprint.name}_sensor"}
        return dg.RunRequest(tags=tags | ({SHARE_TAG: str(share)} if share else {}))

    def _watch_silence(self) -> Iterator[dg.AssetCheckEvaluation]:
        """No run is made for silence, since materializing would make the asset look fresh."""
        runner, landed = self._runner, self._blueprint.only("landed")
        if isinstance(runner.format, FileFormat) and runner.format.entry.expect_every and landed:
            with runner.context.writing() as session:
                check_silence(runner.context, session)
            if runner.context.result.findings:
                result = check_result(landed.key, "arrivals", shown_by("arrivals", standing(runner.context)))
                facts = {
                    "metadata": result.metadata,
                    "severity": result.severity,
                    "description": result.description,
                }
                yield dg.AssetCheckEvaluation(landed.key, "arrivals", result.passed, **facts)  # type: ignore[arg-type]

    def _watch_graph(self) -> None:
        with self._runner.context.reading() as session:
            if (wanted_ids := session.state.get(ShownFolder).wanted_ids) is not None:
                wanted = set(wanted_ids)
            else:
                loads = self._blueprint.resource.kind in ("pipeline", "rivet")
                wanted = {f"source/{kind}/{name}" for kind, name in session.sightings.sources() if loads}
        if not (lacking := sorted(wanted - self._blueprint.outline.landmarks)):
            return
        address, names = self._blueprint.resource.project.webserver_url, ", ".join(lacking[:5])
        self._say(f"The graph lacks {names}. Reload the code location to draw it.", once=names)
        if address and self._cursor.get("reloaded") != names:
            try:
                _reload(address, self._context)
                self._cursor["reloaded"] = names
            except Exception as error:  # noqa: BLE001 - The client raises its transport's errors.
                self._say(f"Reloading through {address} failed: {error}")

    def _say(self, text: str, once: str | None = None) -> None:
        self._notes.append(plain_text(text))
        if once is None or self._cursor.get("said") != once:
            self._context.log.warning(plain_text(text))
            self._cursor["said"] = once


def _reload(address: str, context: dg.SensorEvaluationContext) -> None:
    from dagster_graphql import DagsterGraphQLClient, ReloadRepositoryLocationStatus

    url, origin = urlsplit(address), context.code_location_origin
    if origin is None:
        raise LookupError("this tick is not running in a code location")
    client = DagsterGraphQLClient(
        f"{url.netloc}{url.path.rstrip('/')}", use_https=url.scheme == "https", timeout=20
    )
    outcome = client.reload_repository_location(origin.location_name)
    if outcome.status != ReloadRepositoryLocationStatus.SUCCESS:
        raise LookupError(outcome.message)


def failure_sensor(project: Project) -> dg.SensorDefinition:
    """Hooks miss a step that is killed. Without `monitor_all_code_locations`, this would miss CLI runs."""

    @dg.run_failure_sensor(
        name=f"filedge_alerts_{identifier(min(project.entries))}",
        description="Sends the alerts that wait in the audit's outbox.",
        default_status=dg.DefaultSensorStatus.RUNNING,
        monitor_all_code_locations=True,
    )
    def sensor(context: dg.RunFailureSensorContext) -> None:
        # If the audit is down, the failed step's hook has said so, and the run may not even be ours.
        with suppress(FiledgeError), Audit(project.audit_db_url) as audit:
            drain(project, audit, timing=IN_A_TICK)

    return sensor
