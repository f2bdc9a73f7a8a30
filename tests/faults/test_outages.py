"""Disks fill, servers restart, files move and loaders die. Each gets a clear message, and nothing is lost."""

import errno
import os
import resource
import signal
from contextlib import contextmanager

import pytest

from filedge_dagster.destinations.sql.load import SqlLoad
from filedge_dagster.destinations.sql.table import SqlTable
from filedge_dagster.pipeline.load import groups
from filedge_dagster.pipeline.load.files import FileSource
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.pipeline.table import TargetTable
from filedge_dagster.storage.local import LocalFolder
from tests.support.crash import command, die, fork, was_killed
from tests.support.postgres import Postgres
from tests.support.zone import Zone, event, put, rows_csv


@contextmanager
def full_disk(room):
    """No file can grow past `room` bytes."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def run_on_a_full_disk(zone, room, answer):
    with full_disk(room):
        result = zone.run()
    answer.write_text(f"{result.failed} failed; {result.error}")


def once_before(monkeypatch, owner, name, action):
    function = getattr(owner, name)

    def wrapper(*arguments):
        monkeypatch.setattr(owner, name, function)
        action()
        return function(*arguments)

    monkeypatch.setattr(owner, name, wrapper)


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
@pytest.mark.parametrize(
    ("room", "code"), [(20_000, "audit_unavailable"), (1_000_000, "destination_unavailable")]
)
def test_a_full_disk_blames_no_file(tmp_path, kind, room, code):
    zone = Zone(tmp_path, {"type": kind, "path": "warehouse.db"})
    zone.drop("a.csv", "id,name\n" + "".join(f"{n},{os.urandom(200).hex()}\n" for n in range(10_000)))
    fork(run_on_a_full_disk, zone, room, tmp_path / "answer").join()
    assert (tmp_path / "answer").read_text().startswith(f"0 failed; {code}: ")
    assert zone.run().problems == []
    assert (len(zone.ids()), zone.ask("lineage", "a.csv")["attempt_count"]) == (10_000, 0)


def test_a_full_disk_under_the_quarantine_folder(zone, tmp_path):
    zone.configure(quarantine={"enabled": True, "dir": "aside", "max_invalid_fraction": 1})
    zone.drop("a.csv", rows_csv(1, *["oops"] * 20_000))
    fork(run_on_a_full_disk, zone, 1_000_000, tmp_path / "answer").join()
    assert (tmp_path / "answer").read_text().startswith("0 failed; quarantine_unwritable: ")
    assert (zone.run().quarantined_rows, zone.ids()) == (20_000, [1])


def test_postgres_restarting_in_mid_load(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "GROUP_FILES", 1)
    with Postgres() as server:
        connector = {"type": "postgres", "url": server.new_database()}
        zone = Zone(tmp_path, connector, server.new_database())

        def restart():
            server.stop()
            server.start()

        for number, moment in enumerate([(SqlLoad, "commit"), (TargetTable, "record")]):
            zone.drop(f"{number}a.csv", rows_csv(2 * number))
            zone.drop(f"{number}b.csv", rows_csv(2 * number + 1))
            once_before(monkeypatch, *moment, restart)
            stopped = zone.run()
            assert (stopped.failed, stopped.error.code) == (0, "destination_unavailable")
            assert "connection was lost" in str(stopped.error)
            assert "s3cret" not in str(zone.findings())
            assert zone.pending_work()
            assert zone.run().problems == []
            assert zone.ids() == list(range(2 * number + 2))
            assert zone.ask("lineage", f"{number}b.csv")["attempt_count"] == 0
        server.stop()
        down = zone.call("run")
        assert "Error: audit_unavailable: " in down.stderr
        assert (down.exit_code, "s3cret" in down.output) == (1, False)


@pytest.mark.parametrize(
    "content", [rows_csv(1, 2, 3), rows_csv(3, 4), None], ids=["grows", "in place", "goes"]
)
def test_a_file_that_changes_while_it_is_hashed_is_left_for_the_next_run(zone, monkeypatch, caplog, content):
    path = zone.drop("a.csv", rows_csv(1, 2))
    once_before(monkeypatch, LocalFolder, "open", lambda: put(path, content) if content else path.unlink())
    result = zone.run()
    assert (result.problems, result.waiting, zone.ids()) == ([], 1, [])
    assert "left for the next run" in caplog.text
    assert zone.run().committed == bool(content)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("content", [rows_csv(3, 4), "id,name\nbad", None], ids=["changes", "breaks", "goes"])
def test_a_file_that_changes_between_hash_and_load_leaves_no_rows(zone, monkeypatch, streamed, content):
    monkeypatch.setattr("filedge_dagster.storage.content.KEPT_BYTES", 0)
    monkeypatch.setattr(groups, "STREAM_BYTES", 1 if streamed else 1000)
    path = zone.drop("a.csv", rows_csv(1, 2))
    zone.drop("b.csv", rows_csv(9))
    once_before(monkeypatch, Runner, "load", lambda: put(path, content) if content else path.unlink())
    (failure,) = zone.run().failures
    assert failure.detail.startswith(f"file_changed: {path}: ")
    assert zone.ids() == [9]
    zone.drop("a.csv", rows_csv(1, 2))
    assert (zone.run().problems, zone.ids()) == ([], [1, 2, 9])


def test_a_file_that_changes_while_it_is_streamed_is_rolled_back(zone, monkeypatch):
    monkeypatch.setattr(groups, "STREAM_BYTES", 1)
    path = zone.drop("a.csv", rows_csv(*range(5000)))
    once_before(monkeypatch, SqlTable, "begin", lambda: put(path, rows_csv(*range(5001))))
    assert zone.run().failures[0].detail.startswith("file_changed: ")
    assert zone.ids() == []
    assert zone.run().rows_committed == 5001


def test_a_missing_folder_is_an_error_alerted_once_and_nothing_counts_as_gone(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    away = zone.landing.rename(zone.root / "away")
    for _ in range(2):
        done = zone.call("run")
        assert done.exit_code == 1
        assert f"landing_unavailable: cannot list {zone.landing}: No such file" in done.stderr
    assert len(inbox.alerts) == 1
    away.rename(zone.landing)
    assert (zone.run().files, zone.findings()) == ([], {})


def deny(monkeypatch, name, ending):
    """Root may read anything, so the refusal is the test's own."""
    function = getattr(os, name)

    def guarded(path, *arguments, **keywords):
        if str(path).rstrip("/").endswith(ending):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return function(path, *arguments, **keywords)

    monkeypatch.setattr(os, name, guarded)


@pytest.mark.parametrize("folder", ["landing", "landing/sub"])
def test_an_unreadable_folder_is_an_error(zone, monkeypatch, folder):
    zone.configure(file_pattern="**/*")
    zone.drop("sub/a.csv", rows_csv(1))
    deny(monkeypatch, "scandir", folder)
    assert (
        str(zone.run().error) == f"landing_unavailable: cannot list {zone.root / folder}: Permission denied"
    )


def test_an_unreadable_file_blocks_no_other_and_loads_once_it_can_be_read(zone, monkeypatch):
    path = zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    deny(monkeypatch, "open", "a.csv")
    assert zone.run().problems == [f"file_unreadable: {path}: Permission denied"]
    assert (zone.ids(), zone.pending_work()) == ([2], {})
    monkeypatch.undo()
    path.chmod(0o644)
    assert zone.pending_work()
    zone.run()
    assert (zone.ids(), zone.findings()) == ([1, 2], {})


def run_with_a_killer(project):
    fetch = FileSource._fetch
    FileSource._fetch = lambda self, file, size: die() if file.name == "5.csv" else fetch(self, file, size)
    command(project, ["run"])


@pytest.mark.parametrize(("mode", "expected"), [("append", [*range(5), *range(6, 20)]), ("truncate", [4])])
def test_a_file_that_kills_its_loader_fails_alone(tmp_path, mode, expected):
    zone = Zone(tmp_path, {"type": "sqlite", "path": "warehouse.db"})
    zone.configure(write_mode=mode, retry_cap=2)
    for number in range(20 if mode == "append" else 6):
        zone.drop(f"{number}.csv", rows_csv(number))
    deaths = 0
    while was_killed(fork(run_with_a_killer, zone.file)):
        deaths += 1
        assert deaths <= 4
    assert (zone.ids(), zone.pending_work()) == (expected, {})
    (failure,) = zone.ask("status")["recent_failures"]
    assert failure["error_message"].startswith("loader_died: 5.csv: its loader died 2 times")
    assert [zone.ask("lineage", f"{n}.csv")["attempt_count"] for n in (4, 5)] == [0, 2]
    assert not was_killed(fork(run_with_a_killer, zone.file))


def test_links_that_lead_outside_are_not_followed(zone):
    zone.configure(file_pattern="**/*.csv", source_manifest="required")
    outside = put(zone.root / "private/secret.csv", rows_csv(666))
    vouching = put(zone.root / "private/secret.csv.manifest.json", event())
    (zone.landing / "file.csv").symlink_to(outside)
    (zone.landing / "folder").symlink_to(outside.parent)
    zone.drop("a.csv", rows_csv(1))
    (zone.landing / "a.csv.manifest.json").symlink_to(vouching)
    zone.drop(".store/data", rows_csv(2))
    (zone.landing / "inside.csv").symlink_to(".store/data")
    put(zone.landing / "inside.csv.manifest.json", event())
    result = zone.run()
    assert (zone.ids(), zone.pending_work()) == ([2], {})
    assert [(f.code, f.path) for f in result.findings] == [("unsafe_path", str(zone.landing / "file.csv"))]
    assert result.failures[0].detail.startswith("manifest_missing: ")


def test_a_file_swapped_for_a_link_after_the_listing_is_not_followed(zone, monkeypatch):
    path, outside = zone.drop("a.csv", rows_csv(1)), put(zone.root / "secret.csv", rows_csv(6))
    once_before(monkeypatch, LocalFolder, "open", lambda: (path.unlink(), path.symlink_to(outside)))
    assert [finding.code for finding in zone.run().findings] == ["unsafe_path"]
    assert zone.ids() == []
