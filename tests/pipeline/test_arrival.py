"""Scanning, settling and hashing, and what a sensor's tick makes of them."""

import os
import time
from types import SimpleNamespace

import pytest

from filedge_dagster.pipeline.discover import changes as watch
from filedge_dagster.pipeline.discover import files as examine
from filedge_dagster.pipeline.formats import files as file_format
from filedge_dagster.storage import scan
from filedge_dagster.storage.content import Contents
from filedge_dagster.storage.local import LocalFolder
from tests.support.zone import event, put, rows_csv


@pytest.fixture
def opened(monkeypatch):
    """The landed files that are opened."""
    paths, real = [], LocalFolder._descriptor
    monkeypatch.setattr(
        LocalFolder, "_descriptor", lambda folder, path: paths.append(path) or real(folder, path)
    )
    return paths


def test_sub_folders_are_mentioned_until_the_pattern_takes_them(zone, caplog):
    zone.drop("a.csv", rows_csv(1))
    zone.drop("2026/06/a.csv", rows_csv(2))
    zone.run()
    assert (zone.ids(), "are not scanned (2026)" in caplog.text) == ([1], True)
    zone.configure(file_pattern="**/*.csv")
    zone.run()
    assert zone.ids() == [1, 2]


def test_landed_files_are_left_as_they_are(zone):
    zone.drop("a.csv", rows_csv(1), event())
    zone.drop("bad.csv", "nonsense")
    before = LocalFolder(zone.landing).list()
    zone.run()
    assert LocalFolder(zone.landing).list() == before


def test_only_what_changed_is_read_and_a_small_file_only_once(zone, opened):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.drop("b.csv", rows_csv(2), age=10**8)
    zone.run()
    put(zone.landing / "a.csv.manifest.json", event())
    zone.run()
    assert opened == ["a.csv", "b.csv", "a.csv.manifest.json"]


def test_a_rewrite_that_keeps_size_and_date_is_seen(zone):
    zone.configure(on_reused_name="append")
    path = zone.drop("a.csv", rows_csv(1))
    zone.run()
    was = path.stat()
    path.write_text(rows_csv(2))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    zone.run()
    assert zone.ids() == [1, 2]


def test_a_fresh_file_is_waited_for_once(zone, monkeypatch):
    zone.configure(settle_seconds=100)
    pauses = []

    def meanwhile(seconds):
        pauses.append(seconds)
        zone.drop("done.csv", rows_csv(1))
        zone.drop("busy.csv", rows_csv(2, 3), age=1)

    monkeypatch.setattr(examine, "time", SimpleNamespace(sleep=meanwhile))
    zone.drop("busy.csv", rows_csv(2), age=1)
    zone.drop("future.csv", rows_csv(4), age=-(10**6))
    assert zone.run().waiting == 2
    assert (zone.ids(), len(pauses), zone.pending_work()) == ([1], 1, {})


@pytest.mark.parametrize(("keeps_growing", "ids"), [(True, []), (False, [1])])
def test_a_file_from_a_clock_that_is_ahead_must_look_the_same_after_one_wait(
    zone, monkeypatch, keeps_growing, ids
):
    zone.drop("a.csv", rows_csv(1))
    pauses = []

    def meanwhile(seconds):
        pauses.append(seconds)
        if keeps_growing:
            zone.drop("a.csv", rows_csv(1, 2))

    monkeypatch.setattr(scan, "time", SimpleNamespace(time=lambda: 5.0))
    monkeypatch.setattr(examine, "time", SimpleNamespace(sleep=meanwhile))
    zone.run()
    assert (pauses, zone.ids()) == ([2], ids)


def test_a_file_that_has_settled_by_the_second_look_loads_in_the_same_run(zone):
    zone.configure(settle_seconds=0.5)
    zone.drop("a.csv", rows_csv(1), age=0)
    assert zone.run().committed == 1


def test_a_sensors_run_gives_a_sidecar_time_and_a_run_by_hand_does_not(zone):
    zone.configure(source_manifest="required")
    zone.drop("a.csv", rows_csv(1), age=5)
    assert zone.pending_work() == {}
    patient = zone.run(wait_for_manifests=True)
    assert (patient.waiting, patient.failed) == (1, 0)
    assert zone.run().failed == 1


def test_the_demand_changes_when_the_wait_for_an_old_files_sidecar_ends(zone, monkeypatch):
    zone.configure(source_manifest="required")
    zone.drop("a.csv", rows_csv(1), age=10**6)
    waiting = zone.pending_work()
    assert zone.run(wait_for_manifests=True).waiting == 1
    monkeypatch.setattr(watch, "time", SimpleNamespace(time=lambda: time.time() + 61))
    assert zone.pending_work() not in ({}, waiting)
    assert zone.run(wait_for_manifests=True).failed == 1


@pytest.mark.parametrize("table", ["items", None])
def test_there_is_demand_exactly_until_a_run_has_dealt_with_each_change(zone, opened, table):
    settings = {"source_manifest": "required", "dest_table": table}
    zone.configure(**settings)
    changes = [
        lambda: zone.drop("a.csv", rows_csv(1), event()),
        lambda: zone.drop("copy.csv", rows_csv(1)),
        lambda: zone.drop("b.csv", rows_csv(2)),
        lambda: put(zone.landing / "b.csv.manifest.json", event()),
        lambda: zone.drop("bad.csv", rows_csv("oops"), event()),
        lambda: zone.call("requeue", "bad.csv"),
        lambda: zone.configure(**settings, retry_cap=9),
        lambda: os.utime(zone.landing / "a.csv", (5, 5)),
        lambda: put(zone.landing / "never.csv.manifest.json", event()),
        lambda: (zone.landing / "never.csv.manifest.json").unlink(),
        lambda: put(zone.landing / os.fsdecode(b"caf\xe9.csv.manifest.json"), event()),
        lambda: (zone.landing / "link.csv").symlink_to(zone.file),
        lambda: (zone.landing / "bad.csv").unlink(),
        lambda: zone.configure(**settings, file_pattern="*.csv"),
        lambda: zone.drop("other.ndjson", "{}"),
        lambda: (zone.landing / "other.ndjson").unlink(),
    ]
    assert zone.pending_work() == {}
    for number, change in enumerate(changes):
        change()
        opened.clear()
        assert zone.pending_work() == zone.pending_work() != {}, number
        assert opened == []
        zone.run()
        assert zone.pending_work() == {}, number
    zone.drop("c.csv.part", "")
    assert (zone.pending_work(), zone.run().files, opened.count("a.csv")) == ({}, [], 0)


def test_demand_opens_no_destination(zone):
    zone.drop("a.csv", rows_csv(1))
    assert zone.pending_work()
    assert not list(zone.root.glob("warehouse*"))


def test_a_name_that_is_not_utf8_is_a_name_like_any_other(any_zone):
    zone, name = any_zone, os.fsdecode(b"caf\xe9.csv")
    zone.drop('it\'s "b" 表\n.csv', rows_csv(9))
    for ids in ([1], [1, 2]):
        zone.drop(name, rows_csv(*ids), event(record_count=len(ids)))
        assert (zone.run().problems, zone.ids(), zone.pending_work()) == ([], [*ids, 9], {})
    zone.drop(name, rows_csv("oops"), event())
    assert zone.ask("run")["failed"] == 1
    assert [failure["path"] for failure in zone.ask("status")["recent_failures"]] == [name]


def test_the_rows_loaded_are_the_bytes_that_were_hashed(zone, monkeypatch):
    path, read = zone.drop("a.csv", rows_csv(1)), Contents.read
    monkeypatch.setattr(Contents, "read", lambda *arguments: put(path, rows_csv(2)) and read(*arguments))
    zone.run()
    assert zone.ids() == [1]


@pytest.mark.parametrize(
    ("age", "grows", "pauses", "is_due"),
    [(0.25, False, [0.25], True), (0.25, True, [0.25], False), (0.75, False, [], True)],
    ids=["just landed", "still being written", "settles while the run starts"],
)
def test_a_tick_does_not_leave_a_fresh_file_to_the_next(zone, monkeypatch, age, grows, pauses, is_due):
    path, clock, slept = zone.drop("a.csv", rows_csv(1)), [2.0**30], []
    os.utime(path, (clock[0] - age,) * 2)

    def sleep(seconds):
        slept.append(seconds)
        clock[0] += seconds
        if grows:
            os.utime(path, (clock[0],) * 2)

    monkeypatch.setattr(scan, "time", SimpleNamespace(time=lambda: clock[0]))
    monkeypatch.setattr(file_format, "time", SimpleNamespace(sleep=sleep))
    assert (bool(zone.pending_work()), slept) == (is_due, pauses)
