"""`replace_by` and `upsert`. The model test tries them in every order; these are the single rules."""

import pytest

from tests.support.feeds import ID, by_day, days, failures, ids_csv, zip_of
from tests.support.zone import event


def land(zone, files):
    for name, content in files.items():
        zone.drop(name, content)
        zone.run()


def test_the_highest_version_wins_and_retracting_it_brings_back_the_one_before(zone):
    by_day(zone, replace_by=["day"])
    names = ("a_20260525.csv", "a_20260526.csv", "a_20260525_v10.csv", "a_20260525_v9.csv")
    land(zone, {name: ids_csv(number) for number, name in enumerate(names, 1)})
    assert days(zone) == [(25, 3), (26, 2)]
    assert "a later delivery" in zone.call("reload", "a_20260525_v9.csv", "--yes").output
    assert "Loaded a_20260525_v9.csv" in zone.call("retract", "a_20260525_v10.csv", "--yes").output
    assert days(zone) == [(25, 4), (26, 2)]
    zone.ask("retract", "a_20260525_v9.csv", "--yes")
    assert days(zone) == [(25, 1), (26, 2)]
    zone.ask("reload", "a_20260525_v10.csv", "--yes")
    assert "no longer retracted" in zone.call("reload", "a_20260525_v9.csv", "--yes").output
    assert days(zone) == [(25, 3), (26, 2)]


def test_event_time_decides_between_equal_versions(zone):
    by_day(zone, replace_by=["day"])
    zone.drop("a_20260525.csv", ids_csv(1), event(at="2026-05-26T09:00:00Z"))
    zone.run()
    zone.drop("b_20260525.csv", ids_csv(2), event(at="2026-05-26T08:00:00Z"))
    zone.run()
    assert days(zone) == [(25, 1)]


def test_a_bad_version_replaces_nothing_and_is_passed_over_on_the_way_back(zone):
    by_day(zone, replace_by=["day"])
    land(
        zone, {"a_20260525.csv": ids_csv(1), "a_20260525_v3.csv": ids_csv(3), "a_20260525_v2.csv": "id\nx\n"}
    )
    land(zone, {"a_20260525_v4.csv": "id\ny\n", "a_20260525_v5.csv": ""})
    assert days(zone) == [(25, 3)]
    zone.ask("retract", "a_20260525_v3.csv", "--yes")
    assert days(zone) == [(25, 1)]
    assert len(failures(zone)) == 3


def test_a_version_that_is_due_back_and_gone_is_named(zone):
    by_day(zone, replace_by=["day"])
    land(zone, {"a_20260525.csv": ids_csv(1), "a_20260525_v2.csv": ids_csv(2)})
    (zone.landing / "a_20260525.csv").unlink()
    assert "due back" in zone.call("retract", "a_20260525_v2.csv", "--yes").output
    land(zone, {"a_20260525.csv": ids_csv(1)})
    assert (days(zone), zone.findings()) == ([(25, 1)], {})


def test_a_correction_replaces_a_file_from_before_the_setting(zone):
    zone.configure(columns=[ID])
    land(zone, {"a_20260525.csv": ids_csv(1), "a_20260526.zip": zip_of(a=ids_csv(2), b=ids_csv(3))})
    by_day(zone, replace_by=["day"])
    land(zone, {"a_20260526_v2.csv": ids_csv(4)})
    assert days(zone) == [(0, 1), (26, 4)]


def test_the_day_may_come_from_the_header(zone):
    day = {"source": "day", "from": "header", "type": "date"}
    zone.configure(columns=[ID, day], header_record=r"H,(?P<day>\S+)", replace_by=["day"])
    first, second = "H,2026-05-25\n", "H,2026-05-26\n"
    land(zone, {"a.csv": first + ids_csv(1), "b.csv": second + ids_csv(2), "c.csv": first + ids_csv(3)})
    land(zone, {"d.csv": ids_csv(4), "e.zip": zip_of(a=first + ids_csv(5), b=second + ids_csv(6))})
    assert days(zone) == [(25, 3), (26, 2)]
    assert failures(zone) == {"d.csv": "header_missing", "e.zip": "members_differ"}


@pytest.mark.parametrize("keys", [{"replace_by": ["day"]}, {"write_mode": "truncate"}])
def test_parts_of_one_delivery_do_not_replace_each_other(zone, keys):
    by_day(zone, **keys)
    for part in (0, 1):
        zone.drop(f"a_20260525_part-0000{part}.csv", ids_csv(part))
    zone.run()
    land(zone, {"a_20260525_part-00002.csv": ids_csv(2)})
    assert (days(zone), list(failures(zone).values())) == ([], ["delivery_in_parts"] * 3)
    land(zone, {"counterpart1_20260526.csv": ids_csv(3), "counterpart2_20260526.csv": ids_csv(4)})
    assert days(zone) == [(26, 4)]


@pytest.fixture
def upsert(zone):
    zone.configure(write_mode="upsert", keys=["id"])
    return zone


def test_a_late_older_file_overwrites_nothing(upsert):
    land(
        upsert, {"start.csv": "id,name\n1,start\n2,start\n3,start\n", "d_2026-05-26.csv": "id,name\n1,new\n"}
    )
    land(
        upsert, {"d_2026-05-24.csv": "id,name\n1,old\n2,old\n", "d_2026-05-25.csv": "id,name\n1,mid\n2,mid\n"}
    )
    assert upsert.rows() == [(1, "new"), (2, "mid"), (3, "start")]
    assert upsert.call("reload", "--all", "orders", "--yes").exit_code == 0
    assert upsert.rows() == [(1, "new"), (2, "mid"), (3, "start")]


def test_a_file_goes_behind_many_newer_ones(upsert):
    for number in range(120):
        upsert.drop(f"d_{2030 - number // 12}-{12 - number % 12:02}-01.csv", f"id,name\n{number},newer\n")
    upsert.run()
    land(upsert, {"d_2001-01-01.csv": "id,name\n119,old\n120,old\n"})
    assert upsert.rows()[-2:] == [(119, "newer"), (120, "old")]


@pytest.mark.parametrize(
    "names", [["d_2026-05-24.csv", "d_2026-05-25.csv", "d_2026-05-26.csv"], ["d.csv"] * 3]
)
def test_values_may_change_back(upsert, names):
    for age, (name, value) in enumerate(zip(names, "aba", strict=True)):
        upsert.drop(name, f"id,name\n1,{value}\n", age=600 - age)
        upsert.run()
        assert upsert.rows() == [(1, value)]
    land(upsert, {"later.csv": "id,name\n1,c\n", "copy.csv": "id,name\n1,a\n"})
    assert upsert.rows() == [(1, "c")]


def test_a_key_that_is_twice_in_a_file_fails_it(upsert):
    land(upsert, {"a.csv": "id,name\n1,a\n1,a\n", "b.zip": zip_of(a="id,name\n2,a\n", b="id,name\n2,b\n")})
    assert (upsert.rows(), failures(upsert)) == ([], {"a.csv": "duplicate_key", "b.zip": "duplicate_key"})


def test_upserts_whose_order_has_two_readings_fail(upsert):
    upsert.drop("d_01.02.2026.csv", "id,name\n1,a\n")
    upsert.drop("d_02.01.2026.csv", "id,name\n1,b\n")
    upsert.run()
    assert (upsert.rows(), set(failures(upsert).values())) == ([], {"ambiguous_order"})
