"""Keeps the record of what each period of a calendar holds, and raises `delivery_late` from it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from filedge_dagster.audit.periods import (
    CalendarProgress,
    PeriodContents,
    PeriodFile,
    UnshownPeriod,
    period_store,
)
from filedge_dagster.audit.records import Notice, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.calendar import Period, Periods
from filedge_dagster.config.calendar import Calendar
from filedge_dagster.core.findings import Finding

PeriodFiles = Mapping[str, PeriodFile]
"""By delivery id."""


class PeriodLedger:
    """Updates the periods' records within one audit transaction. Only `rebuild` reads them all."""

    def __init__(self, session: AuditSession, calendar: Calendar) -> None:
        self._session = session
        self._calendar = calendar
        self.progress = session.state.get(CalendarProgress)
        self.raised: list[Finding] = []

    @cached_property
    def _periods(self) -> Periods:
        return Periods(self._calendar)

    def record(self, files: PeriodFiles) -> None:
        """Updates the periods of these files. A file that has no period is passed over."""
        if not (by_period := self._by_period(files)):
            return
        before = period_store(self._session).among(PeriodContents, [period.key for period in by_period])
        after = {
            period: PeriodContents(before.get(period.key, PeriodContents()).stored | contents.stored)
            for period, contents in by_period.items()
        }
        self._store(before, after)
        next_key = self.progress.next_key
        checked = {p.key: contents for p, contents in after.items() if next_key is None or p.key < next_key}
        self._settle((key for key, contents in checked.items() if not contents.has_arrived), checked)

    def rebuild(self, files: PeriodFiles, config: str) -> None:
        """Sorts all files into periods under new settings. The next `check` starts at the first."""
        state, after = self._session.state, self._by_period(files)
        before = state.all(PeriodContents)
        gone = before.keys() - {period.key for period in after}
        for key in gone:  # A period that has lost its files must be shown as empty, if it is still a period.
            if (period := next(self._periods.from_key(key), None)) and period.key == key:
                after[period] = PeriodContents()
        gone -= {period.key for period in after}
        state.replace(PeriodContents, {}, gone)
        state.replace(UnshownPeriod, {}, gone)
        self._store(before, after)
        self._save(CalendarProgress(config))

    def check(self, now: float) -> None:
        """Raises a warning for each period that has fallen due since the last check, and has no file."""
        first_key = self.progress.next_key
        if first_key is None or now < self.progress.next_due_at:
            return
        due, progress = [], replace(self.progress, next_key=None)
        for period in self._periods.from_key(first_key):
            if now < period.due_at:
                progress = replace(progress, next_key=period.key, next_due_at=period.due_at)
                break
            due.append(period.key)
        contents = period_store(self._session).among(PeriodContents, due)
        late = (key for key in due if key not in contents or not contents[key].has_arrived)
        self._settle(late, due if first_key else None)
        self._save(progress)

    def _by_period(self, files: PeriodFiles) -> dict[Period, PeriodContents]:
        found: dict[Period, PeriodContents] = defaultdict(PeriodContents)
        for id_, file in files.items():
            if period := self._periods.holding(file.value):
                found[period].stored[id_] = list(file)
        return dict(found)

    def _store(self, before: Mapping[str, PeriodContents], after: Mapping[Period, PeriodContents]) -> None:
        changed, unshown = {}, {}
        for period, contents in after.items():
            if contents != (earlier := before.get(period.key, PeriodContents())):
                changed[period.key] = contents
                if (version := _version(contents)) != _version(earlier):
                    unshown[period.key] = UnshownPeriod(period.starts_at, version)
        self._session.state.replace(PeriodContents, changed)
        self._session.state.replace(UnshownPeriod, unshown)

    def _settle(self, late: Iterable[str], among: Iterable[str] | None) -> None:
        """Warns of the `late` periods, and clears the other warnings: those in `among`, or else all."""
        calendar = self._calendar
        period = calendar.every.removeprefix("week") or "week"
        when = f"{calendar.due} after its start" if calendar.due else "by its end"
        notices = []
        for key in late:
            message = f"the {period} {key} has no file. One was due {when} ({calendar.timezone or 'UTC'})"
            notices.append(Notice(Finding.warning("delivery_late", key, message), key))
        self.raised += self._session.findings.settle(Topic.CALENDAR, notices, among)

    def _save(self, progress: CalendarProgress) -> None:
        self._session.state.put(progress)
        self.progress = progress


def _version(contents: PeriodContents) -> str:
    """Returns a digest that changes whenever the period's rows do."""
    loads = [(id_, file.rows, file.loaded_at) for id_, file in contents.present.items()]
    return hashlib.sha256(ascii(loads).encode()).hexdigest()[:16]
