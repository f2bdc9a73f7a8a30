"""The sensor of each entry, which asks for a run when there is work, and reports silence itself."""

import json
import time
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import dagster as dg

from filedge_dagster.audit.activity import Activity
from filedge_dagster.audit.records import State, Topic
from filedge_dagster.audit.state import ShownAudit, ShownFolder
from filedge_dagster.config.project import identifier
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.memory import without_collections
from filedge_dagster.lineage.keys import short_hash
from filedge_dagster.operations.alerts import IN_A_TICK, drain
from filedge_dagster.pipeline.context import Share
from filedge_dagster.pipeline.formats.base import PendingWork
from filedge_dagster.pipeline.register import check_silence
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.calendar import showable_periods, watch_calendar
from filedge_dagster.plugin.checks import check_evaluation, current_findings, judge
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.landed import landed_checks
from filedge_dagster.plugin.links import links_events
from filedge_dagster.plugin.metadata import plain_text
from filedge_dagster.plugin.resources import ALL_SHARES, SENSOR_TAG, SHARE_TAG
from filedge_dagster.plugin.run_reports import read_reports
from filedge_dagster.plugin.sources import lateness_results
from filedge_dagster.plugin.versions import resync_events

REQUESTS_WITHOUT_PAUSE = 3
"""How many runs are requested for the same work without a pause. After that the pauses double."""
LONGEST_PAUSE_SECONDS = 900
BETWEEN_STEPS_SECONDS = 10
_STARTED = [dg.DagsterRunStatus.STARTED]
_NOT_YET_RUNNING = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def entry_sensor(factory: AssetFactory, job: Any, tick: Callable[..., "SensorTick"]) -> dg.SensorDefinition:
    entry = factory.resource.entry

    @dg.sensor(
        name=f"{factory.name}_sensor",
        job=job,
        minimum_interval_seconds=entry.sensor_interval_seconds,
        default_status=factory.sensor_status,
        description="Lists the landing folder, and asks for a run when there is work.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with factory.resource.runner() as runner:
            return tick(context, factory, runner).evaluate()

    return sensor


class SensorTick:
    """One evaluation of a sensor. Work is read from the audit; the cursor holds only the last requests."""

    def __init__(
        self,
        context: dg.SensorEvaluationContext,
        factory: AssetFactory,
        runner: Runner,
        cursor: dict[str, Any] | None = None,
    ) -> None:
        """`cursor` is an export's part of the sensor's cursor, if this judges one export of many."""
        self._context = context
        self._factory = factory
        self._runner = runner
        self._name = f"{identifier(factory.graph.name)}_sensor"
        self.notes: list[str] = []
        self._pending: PendingWork = {}
        try:
            self._cursor: dict[str, Any] = (
                dict(json.loads(context.cursor or "{}")) if cursor is None else cursor
            )
        except (ValueError, TypeError):
            self._cursor = {}

    def evaluate(self) -> dg.SensorResult:
        # A request has no run key, since Dagster would never repeat a key whose run had failed.
        requests, events = [dg.RunRequest(tags=self._tags(share)) for share in self.due_shares()], []
        try:
            events = [*self.events(), *links_events(self._context, self._factory, self._cursor)]
            if not self._pending:
                events += watch_calendar(self._factory, self._runner, self._cursor, time.time())
            entry = self._runner.context
            drain(entry.project, entry.audit, [entry.name], IN_A_TICK)
            self.watch_graph(self.lacking_assets())
        except FiledgeError as error:
            self._say(str(error))
        return self._result(requests, events)

    def due_shares(self) -> list[Share | None]:
        """Returns the runs to ask for now. An outage needs one too, to show it in red and to alert it."""
        try:
            with without_collections():
                self._pending = pending = self._work()
        except FiledgeError as error:
            self._say(str(error))
            self._pending = pending = {None: error.code}
        asked = self._cursor.get("asked", {})
        self._cursor["asked"] = {str(share): asked[str(share)] for share in pending if str(share) in asked}
        try:
            return [share for share, work in pending.items() if self._is_due(share, work)]
        except FiledgeError as error:
            self._say(str(error))
            return []

    def events(self) -> list[Any]:
        """Returns what the sensor reports without a run. Call `due_shares` first."""
        return [*([] if self._pending else self._resync()), *self._watch_silence(), *self._watch_sources()]

    def _result(self, requests: list[dg.RunRequest], events: list[Any]) -> dg.SensorResult:
        reason = None if requests else " ".join(dict.fromkeys(self.notes)) or "Nothing new."
        return dg.SensorResult(requests, reason, json.dumps(self._cursor), asset_events=events)

    def _work(self) -> PendingWork:
        return self._runner.format.pending_work() or self._other_work()

    def _other_work(self) -> PendingWork:
        runner = self._runner
        with runner.context.reading() as session:
            # Only another run can find out that an outage is over.
            if session.findings.subjects(Topic.AVAILABILITY):
                return {None: "recovering"}
            shown = session.state.get(ShownFolder)
            if self._factory.graph.fingerprint.intersection(shown.wanted_ids or ()) - set(shown.drawn_ids):
                return {None: "redrawn"}
            if runner.format.awaits_consumer and not runner.context.dest_table and self._has_consumer():
                waiting = [d.content_hash for d in session.deliveries.unfinished(State.PENDING) if not d.held]
                if waiting:
                    return {None: f"{len(waiting)} {waiting[-1][:12]}"}
            # A command has changed something. Only a run may open the table to count its rows.
            position = Activity(session.connection, runner.context.name).position()
            if position != session.state.get(ShownAudit):
                return {None: f"changed {position.markers} {position.files} {position.findings}"}
        if self._factory.first("calendar") and (periods := showable_periods(runner.context, time.time())):
            return {None: f"periods {short_hash(str(periods))}"}
        return {}

    def _has_consumer(self) -> bool:
        """Whether the sensor's job has an asset of the user's own below `landed`."""
        repository, landed = self._context.repository_def, self._factory.first("landed")
        if not (repository and landed):
            return False
        return any(
            landed.key in definition.dependency_keys and not definition.get_asset_spec(key).partitions_def
            for key, definition in repository.assets_defs_by_key.items()
        )

    def _is_due(self, share: Share | None, work: str) -> bool:
        last, asks, when = self._cursor["asked"].get(str(share), ("", 0, 0))
        asks = asks if last == work else 0
        run = self._runner.context
        pause = run.entry.sensor_interval_seconds * 2 ** min(asks - REQUESTS_WITHOUT_PAUSE + 1, 20)
        if asks >= REQUESTS_WITHOUT_PAUSE and 0 <= time.time() - when < min(pause, LONGEST_PAUSE_SECONDS):
            self.notes.append(f"The last {asks} runs left this work undone, so the next one waits.")
        elif self._is_queued(share):
            self.notes.append("The last run has not started yet.")
        elif work != "audit_unavailable" and (run.is_busy(share) or self._is_between_steps(share)):
            self.notes.append("A run is under way.")
        else:
            self._cursor["asked"][str(share)] = work, asks + 1, int(time.time())
            return True
        return False

    def _is_queued(self, share: Share | None) -> bool:
        """Whether a run for this share has not started. STARTED proves nothing: a killed run stays so."""
        shares = {SHARE_TAG: [str(share), ALL_SHARES]} if share else {}
        return self._has_run(statuses=_NOT_YET_RUNNING, tags={SENSOR_TAG: self._name, **shares})

    def _is_between_steps(self, share: Share | None) -> bool:
        """Whether a run for this share has just started or finished a step, and so holds no lock yet."""
        if share is None:
            return False
        since = time.time() - BETWEEN_STEPS_SECONDS
        reports = read_reports(self._runner.context).values()
        is_recent = any(report.share == str(share) and report.updated > since for report in reports)
        after = None if is_recent else datetime.fromtimestamp(since, UTC)
        return self._has_run(statuses=_STARTED, tags=self._tags(share), updated_after=after)

    def _has_run(self, **filters: Any) -> bool:
        return bool(self._context.instance.get_run_records(dg.RunsFilter(**filters), limit=1))

    def _tags(self, share: Share | None) -> dict[str, str]:
        return {SENSOR_TAG: self._name, SHARE_TAG: str(share or ALL_SHARES)}

    def _resync(self) -> Iterator[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
        """Yields the events that keep `landed` in sync, and repeats the check results that they hide."""
        instance = self._context.instance
        for event in resync_events(instance, self._factory):
            yield event
            for name in (*landed_checks(self._factory), "last_run", "links"):
                record = instance.get_latest_asset_check_evaluation_record(
                    dg.AssetCheckKey(event.asset_key, name)
                )
                if record and isinstance(last := record.evaluation, dg.AssetCheckEvaluation):
                    facts: dict[str, Any] = {
                        "metadata": last.metadata,
                        "severity": last.severity,
                        "description": last.description,
                    }
                    yield dg.AssetCheckEvaluation(event.asset_key, name, last.passed, **facts)

    def _watch_silence(self) -> Iterator[dg.AssetCheckEvaluation]:
        """Yields a failed `arrivals` check for a silent source. A run would make the asset look fresh."""
        run, asset = self._runner.context, self._factory.first("landed", "export", "manifest")
        if not (asset and run.entry.expected_interval):
            return
        with run.writing() as session:
            check_silence(run, session)
            silence = [row.id for row in session.findings.stored() if row.topic is Topic.SILENCE]
        if silence and silence != self._cursor.get("silence"):  # A command may have raised it.
            self._cursor["silence"] = silence
            yield check_evaluation(judge(asset.key, "arrivals", current_findings(self._runner), (), run))

    def _watch_sources(self) -> Iterator[dg.AssetCheckEvaluation]:
        """Yields the check of each source that has become late, or has delivered again."""
        before, self._cursor["sources"] = self._cursor.get("sources", []), []
        for result in lateness_results(self._factory, self._runner.context):
            evaluation = check_evaluation(result)
            # Dagster hides a check's result once its asset is materialized again.
            latest = self._context.instance.get_latest_materialization_event(evaluation.asset_key)
            digest = short_hash(str((evaluation.asset_key, result.description, latest and latest.timestamp)))
            self._cursor["sources"].append(digest)
            if digest not in before:
                yield evaluation

    def lacking_assets(self) -> set[str]:
        """Returns what runs have found that the graph lacks."""
        with self._runner.context.reading() as session:
            if (wanted_ids := session.state.get(ShownFolder).wanted_ids) is not None:
                wanted = set(wanted_ids)
            else:
                loads = self._factory.first("landed", "export")
                wanted = {f"source/{kind}/{name}" for kind, name in session.sightings.sources() if loads}
        return wanted - self._factory.graph.fingerprint

    def watch_graph(self, lacking: Collection[str]) -> None:
        """Warns of the assets that the graph lacks, and reloads the location if it can."""
        if not lacking:
            return
        address, names = self._factory.resource.project.webserver_url, ", ".join(sorted(lacking)[:5])
        self._say(f"The graph lacks {names}. Reload the code location to draw it.", once=names)
        if address and self._cursor.get("reloaded") != names:
            try:
                _reload(address, self._context)
                self._cursor["reloaded"] = names
            except Exception as error:  # noqa: BLE001 - The client raises its transport's errors.
                self._say(f"Reloading through {address} failed: {error}")

    def _say(self, text: str, once: str | None = None) -> None:
        self.notes.append(plain_text(text))
        if once is None or self._cursor.get("said") != once:
            self._context.log.warning(plain_text(text))
            self._cursor["said"] = once


def _reload(address: str, context: dg.SensorEvaluationContext) -> None:
    from dagster_graphql import DagsterGraphQLClient, ReloadRepositoryLocationStatus

    url, origin = urlsplit(address), context.code_location_origin
    if origin is None:
        raise LookupError("this tick is not running in a code location")
    host = url.netloc + url.path.rstrip("/")
    client = DagsterGraphQLClient(host, use_https=url.scheme == "https", timeout=20)
    outcome = client.reload_repository_location(origin.location_name)
    if outcome.status != ReloadRepositoryLocationStatus.SUCCESS:
        raise LookupError(outcome.message)
