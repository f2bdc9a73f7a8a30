"""Late periods: when they are raised, alerted and cleared."""

from datetime import date, timedelta

import pytest

from filedge_dagster.audit.marker_copies import MarkerCopies
from filedge_dagster.pipeline.context import Share
from tests.support.calendars import WEEK, check_at, land_days, late, with_calendar
from tests.support.feeds import ID, by_day, ids_csv, zip_of
from tests.support.zone import Zone

TUESDAY = "2020-06-02"
IN_HEADER = {
    "header_record": r"HDR,(?P<day>\d{8})",
    "columns": [ID, {"source": "day", "from": "header", "type": "date"}],
    "calendar": WEEK | {"end": TUESDAY},
}


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})


def test_a_late_day_is_alerted_once_clears_and_comes_back_with_a_retraction(any_zone, inbox):
    zone = any_zone
    zone.set(alerts=[{"to": [inbox.address()]}])
    with_calendar(zone)
    land_days(zone, 1, 3, 4, 5)
    assert [zone.call("run").exit_code for _ in range(2)] == [0, 0]
    assert (late(zone), len(inbox.alerts)) == ([TUESDAY], 1)
    assert TUESDAY in zone.findings()["delivery_late"]["message"]
    land_days(zone, 2)
    zone.call("run")
    assert (late(zone), len(inbox.alerts)) == ([], 1)
    zone.call("retract", "sales_20200602.csv", "--yes")
    assert late(zone) == [TUESDAY]
    zone.call("reload", "sales_20200602.csv")
    assert late(zone) == []


def test_a_period_is_raised_when_it_falls_due_and_not_before(zone):
    with_calendar(zone, {"start": "2920-06-03", "end": None, "due": "9h", "timezone": "Europe/Oslo"})
    zone.drop("sales_29200604.csv", ids_csv(1))
    zone.run()
    assert check_at(zone, "2920-06-03T08:59+02:00") == []
    assert check_at(zone, "2920-06-03T09:00+02:00") == ["2920-06-03"]
    assert check_at(zone, "2920-06-05T08:00+02:00") == []
    assert check_at(zone, "2920-06-10T09:00+02:00") == [f"2920-06-{day:02}" for day in (5, 6, 7, 10)]
    assert zone.pending_work() == {}


def test_years_of_missing_days_are_one_message_and_clear_with_a_later_start(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    with_calendar(zone, {"start": "2017-01-02"})
    land_days(zone, 1, 2, 3, 4, 5)
    zone.call("run")
    assert len(inbox.alerts) == 1
    with_calendar(zone)
    zone.call("run")
    assert (late(zone), len(inbox.alerts)) == ([], 1)


def test_a_file_for_no_period_loads_and_a_failed_or_acknowledged_day_is_as_it_says(zone):
    with_calendar(zone, {"holidays": [TUESDAY]})
    land_days(zone, 1, 2, 5, 6, 30)
    zone.drop("sales_20200603.csv", "id\nnot a number\n")
    zone.drop("sales_20200604.csv", "id\n")
    assert (zone.run().committed, late(zone)) == (6, ["2020-06-03"])
    zone.call("acknowledge", zone.findings()["delivery_late"]["id"], "--reason", "a strike")
    with_calendar(zone, {"holidays": [TUESDAY], "due": "5h"})
    result = zone.run()
    assert (result.retried, result.failed, late(zone)) == (0, 0, [])


def test_a_calendar_counts_files_from_before_it_and_its_column_and_leaves_nothing_behind(zone):
    zone.configure(columns=[ID])
    land_days(zone, 1, 3, 4, 5)
    zone.run()
    with_calendar(zone)
    assert (zone.run().committed, late(zone)) == (0, [TUESDAY])
    by_day(zone)
    assert zone.pending_work()
    zone.run()
    assert (late(zone), zone.pending_work()) == ([], {})


def test_retracting_a_correction_is_late_only_with_no_version_left(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    with_calendar(zone, {"start": TUESDAY, "end": TUESDAY}, replace_by=["day"])
    for name, content in (("", zip_of(a=ids_csv(1), b=ids_csv(2))), ("_v2", ids_csv(3))):
        zone.drop(f"sales_20200602{name}.dat", content)
        zone.call("run")
    zone.call("retract", "sales_20200602_v2.dat", "--yes")
    zone.call("run")
    assert (zone.ids(), late(zone), inbox.alerts) == ([1, 2], [], [])
    zone.call("retract", "sales_20200602.dat", "--yes")
    assert late(zone) == [TUESDAY]


@pytest.mark.parametrize(
    "keys", [{"write_mode": "truncate"}, {"write_mode": "upsert", "keys": ["id"]}], ids=str
)
def test_a_day_that_a_later_one_replaced_has_still_come(zone, keys):
    with_calendar(zone, **keys)
    for days in ((1,), (3, 5), (4,)):
        land_days(zone, *days)
        zone.run()
    assert late(zone) == [TUESDAY]


@pytest.mark.parametrize("table", ["items", None])
def test_the_day_may_come_from_the_header(zone, table):
    zone.configure(**IN_HEADER, dest_table=table)
    zone.drop("a.csv", "HDR,20200601\nid\n1\n")
    zone.run()
    assert late(zone) == [TUESDAY]
    zone.drop("b.zip", zip_of(a="HDR,20200602\nid\n2\n", b="HDR,20200602\nid\n3\n"))
    zone.run()
    assert late(zone) == []


def test_a_monthly_file_needs_no_day_in_its_name(zone):
    month = {"source": "month", "from": "path", "type": "date", "date_format": "%Y%m"}
    calendar = {"column": "month", "start": "2020-01", "end": "2020-03", "every": "month"}
    zone.configure(columns=[ID, month], path_regex=r"(?P<month>\d{6})", calendar=calendar)
    for name in ("202001.csv", "202003.csv"):
        zone.drop(name, ids_csv(1))
    assert (zone.run().committed, late(zone)) == (2, ["2020-02-01"])


def test_a_time_without_a_zone_is_on_the_calendars_clock(zone):
    hour = {"source": "hour", "from": "path", "type": "timestamp", "date_format": "%Y%m%d%H"}
    calendar = {"column": "hour", "every": "hour", "timezone": "Asia/Tokyo"}
    calendar |= {"start": "2020-06-01T08:00", "end": "2020-06-01T09:00"}
    zone.configure(columns=[ID, hour], path_regex=r"(?P<hour>\d{10})", calendar=calendar)
    zone.drop("2020060108.csv", ids_csv(1))
    assert (zone.run().committed, late(zone)) == (1, ["2020-06-01-09:00"])


def test_without_a_table_verified_files_count_even_once_they_are_gone(zone):
    by_day(zone, dest_table=None)
    land_days(zone, 1, 3)
    zone.run()
    (zone.landing / "sales_20200601.csv").unlink()
    with_calendar(zone, dest_table=None)
    land_days(zone, 4, 5)
    zone.drop("sales_20200602.csv", "id\nnot a number\n")
    zone.run()
    assert late(zone) == [TUESDAY]
    land_days(zone, 2)
    zone.run()
    assert late(zone) == []


def test_no_share_raises_a_day_that_another_has_yet_to_load(tmp_path, postgres):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    with_calendar(zone, max_parallel_runs=2)
    land_days(zone, 1, 3, 4)
    names = (f"sales_20200605_{number}.csv" for number in range(20))
    zone.drop(next(name for name in names if Share.holding(name, 2).number == 1), ids_csv(5))
    first, second = (zone.run(share=Share(number, 2)) for number in (1, 2))
    assert (first.committed > 0, second.committed > 0, first.findings) == (True, True, [])
    assert [finding.path for finding in second.findings] == [TUESDAY]


def test_a_lost_audit_raises_no_archived_day(zone):
    with_calendar(zone, after_load={"move_to": "archive"})
    land_days(zone, 1, 3, 4, 5)
    zone.run()
    for path in zone.root.glob("audit.db*"):
        path.unlink()
    assert zone.pending_work()  # So the tick leaves the calendar to a run, which reads the table.
    zone.run()
    assert late(zone) == [TUESDAY]


def test_a_run_reads_only_the_markers_that_changed(zone, monkeypatch):
    with_calendar(zone, {"start": "2020-04-01", "every": "day"})
    for number in range(61):
        zone.drop(f"sales_{date(2020, 4, 1) + timedelta(number):%Y%m%d}.csv", ids_csv(number))
    zone.run()
    for name in ("all", "live"):
        monkeypatch.delattr(MarkerCopies, name)
    land_days(zone, 1, 3, 4, 5)
    zone.run()
    assert late(zone) == [TUESDAY]
