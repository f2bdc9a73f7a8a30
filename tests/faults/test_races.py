"""Runs at the same time, in processes of their own."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.pipeline.context import RunContext, Share
from filedge_dagster.pipeline.load import groups
from filedge_dagster.pipeline.load.files import FileSource
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.storage.content import Contents
from tests.support.crash import SMALL_GROUP_BYTES, command, die_at, fork, was_killed
from tests.support.crash_waves import MODES, Waves
from tests.support.tools import wait_for
from tests.support.zone import Zone, event, rows_csv

ONE, TWO = Share(1, 2), Share(2, 2)


@pytest.fixture
def shared(tmp_path, postgres):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    zone.configure(max_parallel_runs=2)
    return zone


def name_in(share, stem):
    return next(name for n in range(99) if Share.holding(name := f"{stem}{n}.csv", share.of) == share)


def run_share(project_file, share, step=None):
    groups.GROUP_BYTES = SMALL_GROUP_BYTES
    if step:
        die_at(step)
    project = load_project(project_file)
    with Audit(project.audit_db_url) as audit:
        result = Runner(RunContext(project, "orders", audit, share=share)).run()
    assert result.problems == []


def exit_codes(processes):
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def assert_agreed(zone, deliveries):
    status = zone.ask("status")
    assert [status[key] for key in ("PENDING", "PROCESSING", "FAILED", "COMMITTED")] == [0, 0, 0, deliveries]
    assert zone.pending_work() == {}
    assert zone.ask("reconcile")["findings"] == []


def test_runs_at_once_on_a_new_project_all_succeed(any_zone):
    for first in range(0, 400, 20):
        any_zone.drop(f"{first}.csv", rows_csv(*range(first, first + 20)))
    assert exit_codes([fork(command, any_zone.file, ["run"]) for _ in range(3)]) == [0, 0, 0]
    assert any_zone.ids() == list(range(400))
    assert_agreed(any_zone, 20)


@pytest.mark.parametrize("mode", MODES)
def test_runs_at_once_fail_and_alert_a_bad_file_once(zone, inbox, mode):
    waves = Waves(zone, mode, inbox)
    waves.land()
    assert sorted(exit_codes([fork(command, zone.file, ["run"]) for _ in range(2)])) == [0, 1]
    waves.finish()


def test_shares_with_copies_of_each_others_files(shared):
    shared.configure(max_parallel_runs=3)
    shares = [Share(n, 3) for n in (1, 2, 3)]
    for length in (10, 12):  # The second time, every file and every copy has grown.
        for file in range(30):
            for share in shares[: file % 3 + 1]:
                shared.drop(name_in(share, f"{file}-"), rows_csv(*range(file * 100, file * 100 + length)))
        assert set(shared.pending_work()) == set(shares)
        assert exit_codes([fork(run_share, shared.file, share) for share in shares]) == [0, 0, 0]
        assert shared.ids() == [file * 100 + row for file in range(30) for row in range(length)]
    assert_agreed(shared, 60)


def test_a_share_takes_only_its_own_paths(shared):
    shared.drop(name_in(ONE, "a"), rows_csv(1))
    shared.drop(name_in(TWO, "b"), rows_csv(2))
    assert shared.run(share=ONE).files_scanned == 1
    assert (shared.ids(), list(shared.pending_work())) == ([1], [TWO])


@pytest.mark.parametrize("settings", [{"write_mode": "truncate"}, {"on_reused_name": "replace"}])
def test_ordered_modes_are_not_shared(shared, settings):
    shared.configure(max_parallel_runs=2, **settings)
    shared.drop("a.csv", rows_csv(1))
    assert list(shared.pending_work()) == [None]


def test_a_share_that_died_unrecorded_is_caught_up_after_another_has_gone_ahead(shared):
    growing = name_in(ONE, "a")
    shared.drop(growing, rows_csv(1))
    shared.run(share=ONE)
    shared.drop(growing, rows_csv(1, 2))
    for number in range(10, 15):
        shared.drop(name_in(TWO, f"{number}-"), rows_csv(number))

    def let_the_other_die(stage, done, total):
        if stage == "Loading":
            assert was_killed(fork(run_share, shared.file, ONE, "committed"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "GROUP_FILES", 4)
        shared.run(share=TWO, progress=lambda *report: report[1] == 4 and let_the_other_die(*report))
    shared.run(share=ONE)
    assert shared.ids() == [1, 2, *range(10, 15)]
    assert_agreed(shared, 7)


def test_a_copy_that_another_share_commits_first_is_a_duplicate(shared, monkeypatch):
    shared.drop(name_in(ONE, "a"), rows_csv(1))
    shared.drop(name_in(TWO, "b"), rows_csv(1))
    fetch = FileSource.read

    def overtaken(*arguments):
        monkeypatch.undo()
        shared.run(share=TWO)
        return fetch(*arguments)

    monkeypatch.setattr(FileSource, "read", overtaken)
    result = shared.run(share=ONE)
    assert (result.committed, result.duplicates, shared.ids()) == (0, 1, [1])
    assert_agreed(shared, 1)


def test_a_bad_copy_fails_nothing_while_another_share_has_a_good_one(shared):
    shared.configure(max_parallel_runs=2, source_manifest="required")
    shared.drop(name_in(ONE, "a"), rows_csv(1))
    shared.drop(name_in(TWO, "b"), rows_csv(1), event())
    assert was_killed(fork(run_share, shared.file, TWO, "registered"))
    assert shared.run(share=ONE).problems == []
    shared.run(share=TWO)
    assert_agreed(shared, 1)


def test_a_dropped_table_is_filled_from_a_copy_in_another_share(shared):
    original = shared.drop(name_in(ONE, "a"), rows_csv(1))
    shared.run(share=ONE)
    shared.drop(name_in(TWO, "b"), rows_csv(1))
    shared.run(share=TWO)
    original.unlink()
    shared.sql("drop table items")
    shared.run(share=ONE)
    assert list(shared.pending_work()) == [TWO]
    shared.run(share=TWO)
    assert shared.ids() == [1]
    assert_agreed(shared, 1)


def test_a_share_clears_the_finding_that_a_run_by_hand_raised(shared, monkeypatch):
    unreadable = shared.drop(os.fsdecode(b"caf\xe9.csv"), rows_csv(1))
    monkeypatch.setattr(Contents, "hash", lambda *_: open(shared.landing))  # noqa: SIM115
    assert [finding.code for finding in shared.run().findings] == ["file_unreadable"]
    assert shared.pending_work() == {}
    unreadable.unlink()
    (share,) = shared.pending_work()
    shared.run(share=share)
    assert (shared.findings(), shared.pending_work()) == ({}, {})


@pytest.mark.parametrize("kind", ["lines", "ranges"])
def test_two_shares_do_not_both_load_files_that_overlap(shared, kind):
    for number, share in enumerate((ONE, TWO)):
        span = event(span={"start_offset": number, "end_offset": 2}, record_count=3 - number)
        content = (
            (rows_csv(*range(number + 1)), None) if kind == "lines" else (rows_csv(*range(number, 3)), span)
        )
        shared.drop(name_in(share, "a"), *content)
    assert was_killed(fork(run_share, shared.file, ONE, "marked"))
    assert (shared.run(share=TWO).files, shared.ids()) == ([], [])
    shared.run(share=ONE)
    (problem,) = shared.run(share=TWO).problems
    assert (problem.partition(":")[0], shared.ids()) in (
        ("overlapping_file", [0]),
        ("range_overlap", [0, 1, 2]),
    )


def hold(database, release):
    with duckdb.connect(str(database), read_only=True):
        release.with_name("held").touch()
        wait_for(release.exists, "the test")


def test_a_held_duckdb_file_is_waited_for_and_spends_no_retry(zone, caplog):
    caplog.set_level(logging.INFO, "filedge_dagster")
    zone.sql("create table other (x int)")
    zone.drop("a.csv", rows_csv(1))
    holder = fork(hold, zone.root / "warehouse.duckdb", zone.root / "release")
    wait_for((zone.root / "held").exists, "the other program")

    zone.set(connector=zone.connector | {"lock_timeout_seconds": 0.2})
    assert "lock_timeout_seconds" in str(zone.run().error)
    record = zone.ask("lineage", "a.csv")
    assert (record["state"], record["attempt_count"], bool(zone.pending_work())) == ("PENDING", 0, True)

    zone.set(connector=zone.connector)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(zone.run)
        wait_for(lambda: "Waiting up to 60 s" in caplog.text, "the message")
        (zone.root / "release").touch()
        assert run.result().problems == []
    holder.join()
    assert (zone.ids(), zone.findings()) == ([1], {})
