"""Works out a calendar's periods: which there are, which one a value falls in, and when each is due."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from filedge_dagster.config.calendar import Calendar, holidays_of
from filedge_dagster.config.durations import parse_duration

_LENGTHS = {"hour": timedelta(hours=1), "day": timedelta(1), "weekday": timedelta(1), "week": timedelta(7)}
_SATURDAY = 5


class Period(NamedTuple):
    key: str
    """Its name, and its partition's key in Dagster. Keys sort as their periods do."""
    starts_at: float
    due_at: float
    """A Unix time, as `starts_at` is."""


class Periods:
    """The periods of one calendar. A `datetime` without a zone is a time on the calendar's wall clock."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._zone = ZoneInfo(calendar.timezone or "UTC")
        self._due = parse_duration(calendar.due) if calendar.due else None
        self._dates = {day for day in calendar.holidays if isinstance(day, date)}
        self._holidays = [holidays_of(code) for code in calendar.holidays if isinstance(code, str)]
        self.key_format = "%Y-%m-%d-%H:%M" if calendar.every == "hour" else "%Y-%m-%d"
        self.first_start = self._floor(calendar.earliest)
        self._last_start = calendar.latest and self._floor(calendar.latest)

    def holding(self, value: str) -> Period | None:
        """Returns the period of an ISO date or time, or None for a holiday or outside the calendar."""
        try:
            start = self._floor(self._calendar.wall_time(datetime.fromisoformat(value)))
        except (OverflowError, ValueError):  # It lies at the end of time, or was stored as another type.
            return None
        return self._period(start) if self._has_period(start) else None

    def from_key(self, key: str = "") -> Iterator[Period]:
        """Yields the periods in order, from the one with this key or else the first."""
        start = datetime.fromisoformat(key[: len("2026-01-02-06:00")]) if key else self.first_start
        while not self._last_start or start <= self._last_start:
            if self._has_period(start):
                yield from (period for period in self._periods_at(start) if period.key >= key)
            start = self._next(start)

    def excluded_starts(self, last_year: int) -> Iterator[datetime]:
        """Yields the times at which a period would start if it were not a holiday."""
        first, last = (
            self.first_start.date(),
            min(self._last_start or datetime.max, datetime(last_year, 12, 31)),
        )
        days = range(first.toordinal(), last.toordinal() + 1) if self._calendar.holidays else ()
        hours = range(24 if self._calendar.every == "hour" else 1)
        for day in map(datetime.fromordinal, days):
            if self._is_holiday(day.date()) and not self._is_weekend(day):
                for start in (day.replace(hour=hour) for hour in hours):
                    yield from (start.replace(fold=fold) for fold in range(len(self._periods_at(start))))

    def closing_time(self) -> datetime | None:
        """Returns when the period after the last would start, holidays aside."""
        if not self._last_start:
            return None
        start = self._next(self._last_start)
        while self._is_weekend(start):
            start = self._next(start)
        return start

    def _has_period(self, start: datetime) -> bool:
        is_inside = self.first_start <= start <= (self._last_start or datetime(9000, 1, 1))
        return is_inside and not self._is_weekend(start) and not self._is_holiday(start.date())

    def _is_weekend(self, start: datetime) -> bool:
        return self._calendar.every == "weekday" and start.weekday() >= _SATURDAY

    def _is_holiday(self, day: date) -> bool:
        return day in self._dates or any(day in holidays for holidays in self._holidays)

    def _floor(self, moment: datetime) -> datetime:
        every = self._calendar.every
        if every == "hour":
            return moment.replace(minute=0, second=0, microsecond=0)
        day = datetime(moment.year, moment.month, 1 if every == "month" else moment.day)
        return day - timedelta(
            (day.weekday() - self._calendar.earliest.weekday()) % 7 if every == "week" else 0
        )

    def _next(self, start: datetime) -> datetime:
        if self._calendar.every == "month":
            return (start + timedelta(31)).replace(day=1)
        return start + _LENGTHS[self._calendar.every]

    def _periods_at(self, start: datetime) -> list[Period]:
        """Returns one period, or for an hour that the clock skips or repeats, none or two."""
        first = self._period(start.replace(fold=0))
        if self._calendar.every != "hour":
            return [first]
        shift = self._timestamp(start.replace(fold=1)) - first.starts_at
        return [] if shift < 0 else [first, self._period(start.replace(fold=1))] if shift else [first]

    def _period(self, start: datetime) -> Period:
        starts_at, key = self._timestamp(start), start.strftime(self.key_format)
        if start.fold:
            key += start.replace(tzinfo=self._zone).strftime("%z")
        if self._due is not None:
            due_at = self._timestamp((start + self._due).replace(fold=start.fold))
        elif self._calendar.every == "hour":
            due_at = starts_at + _LENGTHS["hour"].total_seconds()
        else:
            due_at = self._timestamp(self._next(start))
        return Period(key, starts_at, due_at)

    def _timestamp(self, wall_time: datetime) -> float:
        return wall_time.replace(tzinfo=self._zone).timestamp()
