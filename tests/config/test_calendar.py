"""A calendar's settings, its periods, and their agreement with Dagster's partitions."""

from datetime import UTC, date, datetime
from itertools import islice

import pytest

from filedge_dagster import load_project
from filedge_dagster.completeness.calendar import Periods
from filedge_dagster.config.calendar import Calendar
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.plugin.partitions import partitions_of
from tests.support.calendars import WEEK, at, with_calendar

NEW_YORK = "America/New_York"


def periods(**keys):
    return Periods(Calendar(column="day", **keys))


def keys_of(**keys):
    return [period.key for period in periods(**keys).from_key()]


@pytest.mark.parametrize(
    ("holidays", "skipped"),
    [
        ("NO", [1, 17, 21]),
        (False, [1, 17, 21]),
        ("Norway", [1, 17, 21]),
        ("nyse", [25]),
        ("US", [25]),
        ("US-MO", [8, 25]),
        (["2020-05-04", date(2020, 5, 5), "NYSE"], [4, 5, 25]),
        ("2020-05-04", [4]),
        (None, []),
    ],
)
def test_holidays_are_no_periods(holidays, skipped):
    days = {int(key[-2:]) for key in keys_of(start="2020-05-01", end="2020-05-30", holidays=holidays)}
    assert sorted(set(range(1, 31)) - days) == skipped


def test_unquoted_yaml_keeps_norway_and_dates(zone):
    with_calendar(zone, {"holidays": "NO"})
    zone.file.write_text(zone.file.read_text().replace("'NO'", "NO").replace("'2020-06-01'", "2020-06-01"))
    calendar = load_project(zone.file).entry("orders").calendar
    assert (calendar.holidays, calendar.start) == (("NO",), date(2020, 6, 1))


@pytest.mark.parametrize(
    ("every", "start", "value", "key"),
    [
        ("day", "2020-06-01", "2020-06-06", "2020-06-06"),
        ("day", "2020-06-01", "2020-05-31", None),
        ("day", "2020-06-01", "9999-12-31", None),
        ("day", "2020-06-01", "2020-06-03T02:00:00+00:00", "2020-06-02"),
        ("weekday", "2020-06-01", "2020-06-06", None),
        ("week", "2020-06-03", "2020-06-16", "2020-06-10"),
        ("month", "2020-01-31", "2020-02-29", "2020-02-01"),
        ("month", "2020-01", "2020-01-01", "2020-01-01"),
        ("hour", "2020-06-01", "2020-11-01T05:59:00+00:00", "2020-11-01-01:00"),
        ("hour", "2020-06-01", "2020-11-01T06:00:00+00:00", "2020-11-01-01:00-0500"),
    ],
)
def test_a_value_falls_in_its_period(every, start, value, key):
    period = periods(every=every, start=start, timezone=NEW_YORK).holding(value)
    assert (period and period.key) == key


@pytest.mark.parametrize(
    ("keys", "due"),
    [
        ({"start": "2020-03-07", "due": "1d6h"}, "2020-03-08T06:00-04:00"),
        ({"start": "2020-10-31", "due": "30h"}, "2020-11-01T06:00-05:00"),
        ({"start": "2020-03-08"}, "2020-03-09T00:00-04:00"),
        ({"start": "2020-03-08", "due": "2h30m"}, "2020-03-08T03:30-04:00"),
        ({"start": "2020-06-05", "every": "weekday"}, "2020-06-06T00:00-04:00"),
        ({"start": "2020-06-05", "every": "week"}, "2020-06-12T00:00-04:00"),
        ({"start": "2020-02-01", "every": "month"}, "2020-03-01T00:00-05:00"),
        ({"start": "2020-11-01T01:00", "every": "hour"}, "2020-11-01T01:00-05:00"),
        ({"start": "2020-06-05", "due": "0s"}, "2020-06-05T00:00-04:00"),
    ],
)
def test_a_file_is_due_on_the_wall_clock(keys, due):
    assert next(periods(timezone=NEW_YORK, **keys).from_key()).due_at == at(due)


@pytest.mark.parametrize(
    "keys",
    [
        {"every": "hour", "start": "2020-03-07", "end": "2020-03-09"},
        {"every": "hour", "start": "2020-10-31T22:00", "end": "2020-11-01T04:00"},
        {"every": "hour", "start": "2020-10-31", "end": "2020-11-02", "holidays": "2020-11-01"},
        {"every": "hour", "start": "2020-03-07", "end": "2020-03-08T01:00"},
        {"every": "hour", "start": "2020-10-24", "end": "2020-10-25", "timezone": "Europe/Oslo"},
        {"every": "hour", "start": "2020-10-24", "end": "2020-10-25", "timezone": "Asia/Kolkata"},
        {
            "every": "day",
            "start": "2020-09-01",
            "end": "2020-09-20",
            "timezone": "America/Santiago",
            "holidays": "CL",
        },
        {"every": "weekday", "start": "2019-12-28", "end": "2020-12-25", "holidays": "NYSE"},
        {"every": "weekday", "start": "2020-01-01", "end": "2020-01-11", "holidays": "US"},
        {"every": "week", "start": "2020-03-01", "end": "2020-11-04"},
        {"every": "month", "start": "2019-11-30", "end": "2020-04-30"},
        {"every": "day", "start": "2020-06-01", "end": "2020-06-01"},
    ],
    ids=str,
)
def test_dagster_has_one_partition_for_each_period(keys):
    calendar = Calendar(column="day", **{"timezone": NEW_YORK} | keys)
    ours, partitions = list(Periods(calendar).from_key()), partitions_of(calendar, date(2021, 6, 1))
    assert partitions.get_partition_keys(datetime(2021, 6, 1, tzinfo=UTC)) == [period.key for period in ours]
    for period in ours[:60]:
        assert partitions.time_window_for_partition_key(period.key).start.timestamp() == period.starts_at
        assert next(Periods(calendar).from_key(period.key)) == period


def test_the_period_under_way_has_a_partition():
    calendar = Calendar(column="day", start="2020-06-01")
    keys = partitions_of(calendar, date(2020, 6, 3)).get_partition_keys(datetime(2020, 6, 3, 9, tzinfo=UTC))
    assert keys == [period.key for period in islice(Periods(calendar).from_key(), 3)]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"column": "dya"}, "Did you mean 'day'?"),
        ({"column": "id"}, "needs `from: path` or `from: header`"),
        ({"every": "hour"}, "needs type timestamp"),
        ({"every": "daily"}, "'hour', 'day', 'weekday', 'week' or 'month'"),
        ({"start": "01/06/2020"}, "calendar.start: '01/06/2020' is not a date such as 2026-01-02"),
        ({"start": None}, "calendar.start: 'None' is not a date"),
        ({"start": "0202-06-01"}, "Give the first period"),
        ({"end": "2020-05-01"}, "end is before start"),
        ({"end": "9999-12-31"}, "leave it out"),
        ({"holidays": "NYSEE"}, "Did you mean 'NYSE'?"),
        ({"holidays": "US-XX"}, "US has no subdivision 'XX'"),
        ({"holidays": ["2020-02-30"]}, "is not a date"),
        ({"holidays": "NO", "every": "month"}, "allow for them in due"),
        ({"due": "06:00"}, "such as 18h, 9h30m or 1d6h"),
        ({"due": 6}, "such as 18h"),
        ({"timezone": "New York"}, "is not a time zone such as"),
        ({"evry": "day"}, "Did you mean 'every'?"),
    ],
    ids=str,
)
def test_a_bad_calendar_is_refused_with_the_way_out(zone, keys, words):
    with_calendar(zone, keys)
    with pytest.raises(ConfigError) as refused:
        load_project(zone.file)
    assert words in str(refused.value)


def test_a_table_named_calendar_needs_a_key_of_its_own(zone):
    with_calendar(zone, dest_table="calendar")
    with pytest.raises(ConfigError, match="Set asset_key"):
        load_project(zone.file)
    with_calendar(zone, dest_table="calendar", asset_key="raw/calendar")
    assert load_project(zone.file).entry("orders").calendar.every == WEEK["every"]
