import sys
import time

import dagster as dg
import pytest

from filedge_dagster import FiledgeError
from filedge_dagster.audit.database import Audit
from tests.support.deployment import Daemon, definitions, home
from tests.support.tools import wait_for
from tests.support.zone import Zone, event, put, rows_csv


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.from_config(str(home(tmp_path))) as instance:
        yield instance


def test_it_asks_for_what_is_new_and_then_goes_quiet(zone, instance):
    daemon = Daemon(zone, instance)
    assert daemon.tick() == []
    zone.drop("old.csv", rows_csv(1), age=10**8)
    zone.drop("bad.csv", "id\nx\n")
    assert (len(daemon.work()), daemon.tick(), zone.ids()) == (1, [], [1])
    put(zone.landing / "old.csv.manifest.json", event())
    assert (len(daemon.work()), daemon.tick()) == (1, [])
    assert "The graph lacks source/api/shop" in daemon.last.skip_message


def test_a_tick_opens_no_landed_file_and_no_destination(zone, instance):
    zone.drop("a.csv", rows_csv(1), event())
    daemon, opened = Daemon(zone, instance), []
    sys.addaudithook(
        lambda name, args: name == "open" and str(zone.landing) in str(args[0]) and opened.append(args[0])
    )
    assert len(daemon.tick()) == 1
    assert (opened, list(zone.root.glob("warehouse*"))) == ([], [])


def test_a_sensors_run_gives_a_sidecar_time_to_arrive(zone, instance):
    zone.configure(source_manifest="required", settle_seconds=0)
    daemon = Daemon(zone, instance)
    zone.drop("early.csv", rows_csv(1), age=5)
    assert daemon.tick() == []
    zone.drop("whole.csv", rows_csv(2), event())
    assert (daemon.work()[0].success, zone.ids()) == (True, [2])
    put(zone.landing / "early.csv.manifest.json", event())
    assert (daemon.work()[0].success, zone.ids()) == (True, [1, 2])


def test_a_held_lock_or_a_queued_run_silences_it_and_a_killed_run_does_not(zone, instance):
    zone.drop("a.csv", rows_csv(1))
    daemon = Daemon(zone, instance)
    with Audit(f"sqlite:///{zone.root}/audit.db") as audit, audit.lock("entry orders"):
        assert daemon.tick() == []
    (request,) = daemon.tick()
    job = daemon.defs.resolve_job_def("orders_job")
    starting = instance.create_run_for_job(job, tags=request.tags, status=dg.DagsterRunStatus.STARTING)
    assert daemon.tick() == []
    instance.delete_run(starting.run_id)
    instance.create_run_for_job(job, tags=request.tags, status=dg.DagsterRunStatus.STARTED)
    assert len(daemon.tick()) == 1


def test_work_that_stays_undone_is_asked_for_less_often_but_never_dropped(zone, instance, monkeypatch):
    zone.drop("a.csv", rows_csv(1))
    daemon = Daemon(zone, instance)
    assert [len(daemon.tick()) for _ in range(5)] == [1, 1, 1, 0, 0]
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert [len(daemon.tick()) for _ in range(2)] == [1, 0]
    zone.drop("b.csv", rows_csv(2))
    assert len(daemon.tick()) == 1


def test_silence_is_alerted_once_without_a_run(zone, instance, inbox):
    zone.configure(expect_every="1s")
    zone.set(alerts=[{"to": [inbox.address()]}])
    daemon = Daemon(zone, instance)
    (evaluation,) = wait_for(lambda: daemon.tick() or daemon.last.asset_events, "the silence")
    assert (evaluation.check_name, evaluation.passed) == ("arrivals", False)
    assert (daemon.tick(), daemon.last.asset_events) == ([], [])
    assert ["source_silent" in text for text in inbox.texts()] == [True]


def test_files_that_a_consumer_has_not_acknowledged_are_work(zone, instance):
    zone.configure(dest_table=None)
    zone.drop("a.csv", rows_csv(1))
    alone = Daemon(zone, instance)
    assert (len(alone.work()), alone.tick()) == (1, [])

    @dg.asset(ins={"files": dg.AssetIn(["orders", "landed"])})
    def mine(files):
        files[0].acknowledge()

    daemon = Daemon(zone, instance, mine)
    assert (len(daemon.work()), daemon.tick()) == (1, [])


@pytest.mark.parametrize(("mode", "runs"), [("append", 3), ("truncate", 1)])
def test_a_backlog_is_shared_out_unless_order_matters(tmp_path, instance, postgres, mode, runs):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    zone.configure(max_parallel_runs=3, write_mode=mode)
    for number in range(20):
        zone.drop(f"{number}.csv", rows_csv(number))
    daemon = Daemon(zone, instance)
    assert [result.success for result in daemon.work()] == [True] * runs
    assert (zone.ids(), daemon.tick()) == (list(range(20)) if mode == "append" else [19], [])


def test_an_acknowledgement_and_a_new_connector_are_work(zone, instance):
    zone.drop("a.csv", "id,name,more\n1,a,b\n")
    Daemon(zone, instance).work()
    zone.call("acknowledge", zone.findings()["undeclared_columns"]["id"], "--reason", "not needed")
    (result,) = Daemon(zone, instance).work()
    assert all(check.passed for check in result.get_asset_check_evaluations())
    zone.connector = {"type": "sqlite", "path": "other.sqlite"}
    zone.set(connector=zone.connector)
    daemon = Daemon(zone, instance)
    assert (len(daemon.work()), daemon.tick(), zone.ids()) == (1, [], [1])


def test_a_wrong_schedule_is_named(zone):
    zone.configure(reconcile_schedule="61 * * * *")
    with pytest.raises(FiledgeError, match="orders: reconcile_schedule"):
        definitions(zone)
