"""The asset `N/calendar`: which partitions are materialized, and what the sensor says of late periods."""

from datetime import date, timedelta

import dagster as dg
import pytest

from filedge_dagster import PipelineResource
from filedge_dagster.plugin.calendar import showable_periods
from tests.support.calendars import WEEK, at, land_days, late, with_calendar
from tests.support.deployment import Daemon, definitions, materialize, shown_check
from tests.support.feeds import ID, by_day, ids_csv, zip_of
from tests.support.zone import Zone, event

KEY = dg.AssetKey(["orders", "calendar"])


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def news(instance):
    """Returns a function that gives the partition and rows of each materialization since its last call."""
    seen = set()

    def since_last_call():
        records = instance.fetch_materializations(KEY, 2000, ascending=True).records
        fresh = [record for record in records if record.storage_id not in seen]
        seen.update(record.storage_id for record in records)
        counts = (r.asset_materialization.metadata.get("dagster/partition_row_count") for r in fresh)
        pairs = zip(fresh, counts, strict=True)
        return [(r.partition_key.removeprefix("2020-06-"), count and count.value) for r, count in pairs]

    return since_last_call


def test_each_change_materializes_just_its_periods(zone, instance, news):
    with_calendar(zone, replace_by=["day"])
    land_days(zone, 1, 2, 6)
    zone.drop("sales_20200603.zip", zip_of(a=ids_csv(1, 2), b=ids_csv(3)))
    defs, daemon = definitions(zone), Daemon(zone, instance)
    assert materialize(defs, instance).success
    assert news() == [("01", 1), ("02", 1), ("03", 3)]
    zone.drop("sales_20200601_again.csv", ids_csv(1))
    assert (materialize(defs, instance).success, news()) == (True, [])

    zone.drop("sales_20200602_v2.csv", ids_csv(7, 8))
    daemon.work()
    assert news() == [("02", 2)]
    repair = defs.resolve_job_def("orders_repair")
    repair.execute_in_process({"action": "retract", "target": "sales_20200602_v2.csv"}, instance)
    assert news() == [("02", 1)]
    zone.call("retract", "sales_20200603.zip", "--yes")
    zone.call("reload", "sales_20200601.csv")
    daemon.work()
    assert news() == [("01", 1), ("03", 0)]
    zone.sql("drop table items")
    materialize(defs, instance)
    assert (news(), daemon.tick()) == ([("01", 1), ("02", 1)], [])


def test_an_archives_members_count_once_and_mended_rows_join_their_day(zone, instance, news):
    with_calendar(zone, quarantine={"enabled": True, "dir": "bad", "max_invalid_rows": 5})
    zone.drop("sales_20200601.zip", zip_of(a=ids_csv(1, 2), b=ids_csv(3)))
    zone.drop("sales_20200602.csv", ids_csv(4, "five"))
    materialize(definitions(zone), instance)
    assert news() == [("01", 3), ("02", 1)]
    (bad,) = (zone.root / "bad").rglob("*.ndjson")
    assert zone.call("redrop-quarantine", "--sidecar", bad).exit_code == 0
    (redrop,) = (zone.root / "bad").rglob("*.redrop.ndjson")
    zone.drop(redrop.name, redrop.read_text().replace("five", "5"))
    materialize(definitions(zone), instance)
    assert (zone.ids(), news()) == ([1, 2, 3, 4, 5], [("02", 2)])


def test_the_sensor_raises_a_late_day_without_a_run_and_the_load_clears_its_check(zone, instance, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    with_calendar(zone, {"end": WEEK["start"]})
    daemon = Daemon(zone, instance)
    assert (daemon.tick(), daemon.tick(), daemon.last.asset_events) == ([], [], [])
    check = shown_check(instance, "orders/landed", "arrivals")
    assert (check.passed, "2020-06-01" in check.description, len(inbox.alerts)) == (False, True, 1)
    land_days(zone, 1)
    assert [run.success for run in daemon.work()] == [True]
    assert shown_check(instance, "orders/landed", "arrivals").passed
    assert (daemon.tick(), len(inbox.alerts)) == ([], 1)


@pytest.mark.parametrize("keys", [{}, {"settle_seconds": 86400}], ids=["settled", "settling"])
def test_a_new_feeds_files_are_not_called_late_before_they_load(zone, instance, keys):
    with_calendar(zone, **keys)
    land_days(zone, 1, 2, 3, 4, 5)
    Daemon(zone, instance).tick()
    assert late(zone) == []


def test_a_calendar_that_is_added_later_shows_the_loaded_days(zone, instance, news):
    by_day(zone)
    land_days(zone, 1, 2)
    Daemon(zone, instance).work()
    with_calendar(zone)
    daemon = Daemon(zone, instance)
    for _ in range(2):
        daemon.work()
    assert (news(), daemon.tick()) == ([("01", 1), ("02", 1)], [])
    with_calendar(zone, {"due": "2d"})
    materialize(definitions(zone), instance)
    assert news() == []


def test_a_day_that_comes_early_is_materialized_when_it_begins(zone, instance, news):
    with_calendar(zone, {"start": "2920-06-03", "end": None})
    zone.drop("sales_29200603.csv", ids_csv(1))
    daemon = Daemon(zone, instance)
    assert ([run.success for run in daemon.work()], news(), daemon.tick()) == ([True], [], [])
    with PipelineResource(name="orders", project=zone.file).runner() as runner:
        assert list(showable_periods(runner.context, at("2920-06-03T00:00Z"))) == ["2920-06-03"]


def test_hours_are_partitions_in_the_calendars_zone(zone, instance, news):
    hour = {
        "source": "hour",
        "from": "path",
        "type": "timestamp",
        "date_format": "%Y%m%d%H",
        "timezone": "UTC",
    }
    calendar = {"column": "hour", "every": "hour", "timezone": "Europe/Oslo"}
    calendar |= {"start": "2020-10-25T02:00", "end": "2020-10-25T03:00"}
    zone.configure(columns=[ID, hour], path_regex=r"(?P<hour>\d{10})", calendar=calendar)
    for name in ("2020102501.csv", "2020102502.csv"):
        zone.drop(name, ids_csv(1))
    materialize(definitions(zone), instance)
    assert (news(), late(zone)) == (
        [("2020-10-25-02:00+0100", 1), ("2020-10-25-03:00", 1)],
        ["2020-10-25-02:00"],
    )


def test_without_a_table_the_calendar_lies_below_landed_and_a_rejected_day_is_late(zone, instance, news):
    @dg.asset(ins={"files": dg.AssetIn(["orders", "landed"])})
    def consumer(files):
        for file in files:
            file.reject("not ours") if "0602" in file.path else file.acknowledge()

    with_calendar(zone, {"end": "2020-06-02"}, dest_table=None)
    zone.drop("sales_20200601.csv", ids_csv(1, 2), event(record_count=2))
    land_days(zone, 2)
    daemon = Daemon(zone, instance, consumer)
    assert daemon.defs.resolve_asset_graph().get(KEY).parent_keys == {dg.AssetKey(["orders", "landed"])}
    daemon.work()
    assert news() == [("01", 2), ("02", None)]
    daemon.work()
    assert (news(), late(zone)) == ([("02", 0)], ["2020-06-02"])


def test_a_thousand_days_load_in_one_run(zone, instance, news):
    with_calendar(zone, {"start": "2017-01-01", "every": "day"})
    for number in range(1000):
        zone.drop(f"sales_{date(2017, 1, 1) + timedelta(number):%Y%m%d}.csv", ids_csv(1))
    assert materialize(definitions(zone), instance).success
    assert len(dict(news())) == 1000


def test_a_resources_specs_need_no_partition(zone):
    with_calendar(zone)
    assert KEY not in {
        spec.key for spec in PipelineResource(name="orders", project=zone.file).get_asset_specs()
    }
