"""Translates a calendar into Dagster's partitions."""

from datetime import date

import dagster as dg

from filedge_dagster.completeness.calendar import Periods
from filedge_dagster.config.calendar import Calendar

YEARS_AHEAD = 2
"""For how many years after this one the holidays are listed. Each reload extends the list."""


def partitions_of(calendar: Calendar, today: date) -> dg.TimeWindowPartitionsDefinition:
    """Returns one partition for each period, up to the one that is under way."""
    periods = Periods(calendar)
    schedules = {
        "hour": "0 * * * *",
        "day": "0 0 * * *",
        "weekday": "0 0 * * 1-5",
        "week": f"0 0 * * {periods.first_start.isoweekday() % 7}",
        "month": "0 0 1 * *",
    }
    return dg.TimeWindowPartitionsDefinition(
        start=periods.first_start,
        end=periods.closing_time(),
        cron_schedule=schedules[calendar.every],
        fmt=periods.key_format,
        timezone=calendar.timezone,
        end_offset=1,
        exclusions=list(periods.excluded_starts(today.year + YEARS_AHEAD)),
    )
