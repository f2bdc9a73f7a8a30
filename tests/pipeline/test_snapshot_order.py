"""Which snapshot the table holds under `truncate`."""

import shutil
from datetime import date

import pytest

from filedge_dagster.pipeline.plan.name_dates import readings
from tests.support.zone import Zone, event, rows_csv

MAY_25 = date(2026, 5, 25)


@pytest.fixture
def zone(tmp_path):
    zone = Zone(tmp_path, {"type": "sqlite", "path": "warehouse.db"})
    zone.configure(write_mode="truncate", file_pattern="**/*")
    return zone


def land(zone, files):
    """Drops files, each given by its one id, and runs. Returns the table's ids."""
    for name, number in files.items():
        zone.drop(name, rows_csv(number))
    zone.run()
    return zone.ids()


@pytest.mark.parametrize(
    "path",
    [
        *("bal_2026-05-25.csv", "BAL20260525.CSV", "bal_20260525T093000.csv", "2026_5_25 09.30.csv"),
        *("25.05.2026.csv", "05-25-2026.csv", "bal_25052026.csv", "25May2026.csv", "bal 25-MAY-26.csv"),
        *("May 25, 2026.csv", "2026/05/25/data.csv", "dt=2026-05-25/a.csv", "year=2026/month=5/day=25/a.csv"),
        "2020-01-01/bal_2026-05-25_v2.csv",
    ],
)
def test_dates_as_they_are_written(path):
    assert {found.days for found in readings(path).values()} == {(MAY_25,)}


@pytest.mark.parametrize(
    "path", ["day10.csv", "acct_12345678.csv", "part-00001.csv", "summary.csv", "v1.2.3.csv"]
)
def test_other_numbers_are_no_dates(path):
    assert readings(path) == {}


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("z_2026-05-01.csv", "a_2026-05-02.csv"),
        ("31-01-2026.csv", "01-02-2026.csv"),
        ("12-31-2025.csv", "01-02-2026.csv"),
        ("01-02-2026.csv", "01-03-2026.csv"),
        ("30Apr2026.csv", "01May2026.csv"),
        ("Mar-2026.csv", "Apr-2026.csv"),
        ("z_20260501_0900.csv", "a_20260501_1700.csv"),
        ("2026/04/30/z.csv", "2026/05/01/a.csv"),
    ],
)
@pytest.mark.parametrize("together", [True, False])
def test_the_later_date_wins_in_any_order_of_arrival(zone, older, newer, together):
    if not together:
        land(zone, {newer: 2})
    assert land(zone, {newer: 2, older: 1} if together else {older: 1}) == [2]
    assert zone.ask("lineage", older)["disposition"] == "superseded"


def test_the_event_time_comes_before_the_name_and_a_correction_after_its_original(zone):
    zone.drop("2026-05-01.csv", rows_csv(1), event(at="2026-05-09T00:00:00Z"))
    zone.drop("2026-05-02.csv", rows_csv(2), event(at="2026-05-03T00:00:00Z"))
    assert land(zone, {}) == [1]
    assert land(zone, {"2026-05-01 corrected.csv": 3}) == [3]


def test_dates_with_two_readings_fail_together_until_one_is_accepted(zone):
    assert land(zone, {"01-02-2026.csv": 1, "02-01-2026.csv": 2}) == []
    assert [f["error_message"][:15] for f in zone.ask("status")["recent_failures"]] == ["ambiguous_order"] * 2
    zone.call("requeue", "01-02-2026.csv", "--accept", "--reason", "the day comes first")
    assert (land(zone, {}), zone.call("status", "--check").exit_code) == ([1], 0)


def test_dates_with_two_readings_that_land_apart_go_by_arrival(zone):
    land(zone, {"02-01-2026.csv": 1})
    assert land(zone, {"01-02-2026.csv": 2}) == [2]


@pytest.mark.parametrize(
    "names", [["latest.csv"] * 3, ["b.csv", "c.csv", "a.csv"], ["1/a.csv", "2/a.csv", "3/a.csv"]]
)
def test_earlier_content_that_is_exported_again_is_a_new_snapshot(zone, names):
    assert [land(zone, {name: number}) for name, number in zip(names, (1, 2, 1), strict=True)] == [
        [1],
        [2],
        [1],
    ]


@pytest.mark.parametrize(("folder", "copy"), [("", "backup"), ("in/", "backup")])
def test_a_copied_folder_brings_no_old_snapshot_back(zone, folder, copy):
    land(zone, {f"{folder}z.csv": 1})
    land(zone, {f"{folder}a.csv": 2})
    shutil.copytree(zone.landing / folder, zone.root / "copy")
    (zone.root / "copy").rename(zone.landing / copy)
    assert land(zone, {}) == [2]


def test_a_change_of_write_mode_brings_no_old_snapshot_back(zone):
    land(zone, {"z.csv": 1})
    land(zone, {"a.csv": 2})
    zone.configure()
    assert land(zone, {"z.csv": 1, "copy.csv": 1, "b.csv": 3}) == [2, 3]
    zone.configure(write_mode="truncate")
    zone.sql("drop table items")
    assert (land(zone, {"z.csv": 1}), land(zone, {"c.csv": 4})) == ([2, 3], [4])


def test_a_refused_snapshot_takes_its_name_once_a_newer_one_loads(zone):
    assert land(zone, {"a.csv": 1}) == land(zone, {"a.csv": "oops"}) == [1]
    assert land(zone, {"b.csv": 2}) == [2]
    assert land(zone, {"a.csv": 1}) == [1]


def test_a_lost_snapshot_is_refilled_from_a_copy_with_an_earlier_date(zone):
    land(zone, {"d_2026-05-03.csv": 1})
    (zone.landing / "d_2026-05-03.csv").unlink()
    (zone.root / "warehouse.db").unlink()
    assert land(zone, {"d_2026-05-01.csv": 1}) == [1]


def test_a_file_without_rows_that_loaded_under_append_does_not_empty_the_table(zone):
    zone.configure(write_mode="append")
    zone.drop("empty.csv", rows_csv())
    land(zone, {"a.csv": 1})
    zone.configure(write_mode="truncate")
    zone.drop("b.csv", rows_csv())
    zone.run()
    assert (zone.ids(), list(zone.findings())) == ([1], ["row_count_unexpected"])
