"""Follows a pipeline's calendar: sorts its deliveries into periods, and checks which periods are late."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from filedge_dagster.audit.periods import CalendarProgress, PeriodContents, PeriodFile, period_store
from filedge_dagster.audit.records import Sighting, State, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.lateness import PeriodFiles, PeriodLedger
from filedge_dagster.config.calendar import Calendar
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.identity import path_values
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.storage.content import Contents


class CalendarTracker:
    def __init__(self, context: RunContext, pipeline: Pipeline, calendar: Calendar) -> None:
        self._context = context
        self._pipeline = pipeline
        self._calendar = calendar
        self._column = pipeline.column_named(calendar.column, "calendar.column")
        settings = f"{context.config} {calendar.model_dump_json()}"
        self._config = hashlib.sha256(settings.encode()).hexdigest()[:16]

    def is_new(self, session: AuditSession) -> bool:
        """Whether the deliveries have yet to be sorted into periods under the present settings."""
        return session.state.get(CalendarProgress).config != self._config

    def is_due(self, session: AuditSession, now: float) -> bool:
        """Whether a period has fallen due since the last check."""
        progress = session.state.get(CalendarProgress)
        return progress.next_key is not None and now >= progress.next_due_at

    def update(self, session: AuditSession, contents: Contents, now: float | None) -> None:
        """Counts the deliveries that have changed. Given the time, it also warns of late periods."""
        ledger = PeriodLedger(session, self._calendar)
        if ledger.progress.config != self._config:
            ledger.rebuild(self._all_files(session, contents), self._config)
        elif self._pipeline.dest_table:
            ledger.record(self._loaded(session, session.markers.take_uncounted()))
        else:
            ledger.record(self._rejected(session, contents))
        if now is not None:
            ledger.check(now)
        self._context.result.findings += ledger.raised

    def count_verified(self, sightings: Sequence[Sighting], contents: Contents) -> None:
        """Counts files that have just passed, for a pipeline without a table."""
        files = self._verified(sightings, contents, {})
        with self._context.writing() as session:
            PeriodLedger(session, self._calendar).record(files)

    def _all_files(self, session: AuditSession, contents: Contents) -> PeriodFiles:
        if self._pipeline.dest_table:
            session.markers.take_uncounted()
            return self._loaded(session, session.markers.all())
        periods = session.state.all(PeriodContents).values()
        known = {id_: file.value for period in periods for id_, file in period.files.items()}
        return self._verified(period_store(session).ever_verified(), contents, known)

    def _loaded(self, session: AuditSession, markers: Mapping[str, Marker]) -> PeriodFiles:
        """Returns what these markers add to their periods. Mended rows count for their first file."""
        origins = session.markers.get({marker.origin for marker in markers.values() if marker.origin})
        files = {}
        for id_, marker in markers.items():
            values = origins.get(marker.origin or "", marker).column_values or {}
            if value := values.get(self._column.dest):
                files[id_] = _period_file(marker, value)
        return files

    def _verified(
        self, sightings: Collection[Sighting], contents: Contents, known: Mapping[str, str]
    ) -> PeriodFiles:
        """Returns what these files add to their periods. `known` spares reading headers, by delivery id."""
        dest, files = self._column.dest, dict[str, PeriodFile]()
        in_paths = path_values(self._pipeline, (sighting.path for sighting in sightings))
        for sighting in sightings:
            if self._column.origin == "path":
                value = in_paths.get(sighting.path, {}).get(dest)
            else:
                value = known.get(sighting.delivery_id) or self._header_value(sighting, contents)
            if value:
                file = PeriodFile(sighting.path, value, rows=sighting.provenance.record_count)
                files.setdefault(sighting.delivery_id, file)
        return files

    def _header_value(self, sighting: Sighting, contents: Contents) -> str | None:
        from filedge_dagster.pipeline.load.values import DeliveryValues

        facts = Facts([sighting] if sighting.is_readable else [], accepted={sighting.delivery_id})
        DeliveryValues(self._pipeline, contents).add_to(facts, applied=())
        return facts.column_values.get(sighting.id, {}).get(self._column.dest)

    def _rejected(self, session: AuditSession, contents: Contents) -> PeriodFiles:
        """Returns the verified files that the user's asset has rejected, as withdrawn."""
        failed = session.deliveries.unfinished(State.FAILED)
        seen = session.sightings.of([d.delivery_id for d in failed if d.error_code == "file_rejected"])
        files = self._verified([own[0] for own in seen.values()], contents, {})
        return {id_: file._replace(is_present=False, is_withdrawn=True) for id_, file in files.items()}


def forget_calendar(context: RunContext, session: AuditSession) -> None:
    """Clears the warnings of a calendar that the config no longer has."""
    if session.state.get(CalendarProgress).config:
        context.report(session, Topic.CALENDAR, [])
        session.state.put(CalendarProgress())


def _period_file(marker: Marker, value: str) -> PeriodFile:
    # An archive's members stand for it, except while it waits to be loaded again.
    is_present = marker.is_lost if marker.members else marker.is_live
    is_withdrawn = marker.is_retracted or marker.cause in (Cause.UNFIT, Cause.ORIGIN_LEFT)
    rows = marker.rows if marker.is_live and marker.in_table and not marker.members else 0
    # A snapshot that came after a later one was never loaded, and has arrived all the same.
    order = marker.load_order or (0 if is_withdrawn else marker.sequence)
    order = -1 if marker.members or marker.origin else order
    return PeriodFile(
        marker.path, value, is_present, is_withdrawn, rows, marker.committed_at.isoformat(), order
    )
