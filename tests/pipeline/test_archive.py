"""`after_load`."""

import os
import shutil
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path

import fsspec
import pytest

from filedge_dagster import FiledgeError, load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import now
from filedge_dagster.pipeline.archive import due
from filedge_dagster.pipeline.archive.move import Mover
from filedge_dagster.pipeline.context import RunContext, Share
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.handover import pending_files
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.archive import Archive
from filedge_dagster.storage.hashing import FileChanged
from tests.pipeline.test_companions import assert_idle, digest, sums
from tests.pipeline.test_folder_deliveries import FOLDERS, write_job
from tests.support import crash
from tests.support.zone import COLUMNS, Zone, event, put, rows_csv

MOVE = {"after_load": {"move_to": "archive"}}


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()
    }


def landed(zone):
    return sorted(files_in(zone.landing))


def archived(zone):
    return files_in(zone.root / "archive")


def rebuilt(zone):
    zone.sql("drop table items")
    assert zone.run().problems == []
    return zone.ids()


def test_committed_files_move_with_their_companions_and_the_others_stay(any_zone, monkeypatch):
    zone = any_zone
    zone.configure(**MOVE, file_pattern="**/*", ready_file="{stem}.done")
    zone.drop("eu/a.csv", rows_csv(1), event()).chmod(0o600)
    zone.drop("eu/a.csv.md5", digest(rows_csv(1), "md5"))
    for name, content in {"eu/a.done": "", "copy.csv": rows_csv(1), "copy.done": ""}.items():
        zone.drop(name, content)
    moving, modified = files_in(zone.landing), (zone.landing / "eu/a.csv").stat().st_mtime_ns
    for name, content in {"bad.csv": rows_csv("x"), "bad.done": "", "waits.csv": rows_csv(2)}.items():
        zone.drop(name, content)
    zone.run()
    assert (landed(zone), archived(zone)) == (["bad.csv", "bad.done", "waits.csv"], moving)
    copy = (zone.root / "archive/eu/a.csv").stat()
    assert (copy.st_mode & 0o777, copy.st_mtime_ns) == (0o600, modified)
    assert zone.ask("lineage", "a.csv")["sightings"][-1]["archive_path"] in moving
    assert_idle(zone, monkeypatch)
    assert zone.call("reload", "a.csv").exit_code == 0
    assert rebuilt(zone) == [1]


def test_a_file_stays_for_as_long_as_after_says_and_then_wakes_the_sensor(zone, monkeypatch):
    zone.configure(after_load={"move_to": "archive", "after": "2d"})
    zone.drop("a.csv", rows_csv(1), age=10 * 86400)
    zone.run()
    assert (landed(zone), zone.pending_work()) == (["a.csv"], {})
    monkeypatch.setattr(due, "now", lambda: now() + timedelta(days=2))
    assert zone.pending_work()
    zone.run()
    assert (landed(zone), zone.pending_work()) == ([], {})


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({"on_reused_name": "append"}, [1, 2, 3]),
        ({"on_reused_name": "replace"}, [3]),
        ({"write_mode": "truncate"}, [3]),
        ({}, [1, 2, 3]),
    ],
)
def test_every_version_of_a_name_is_kept_and_the_table_is_rebuilt_from_them(zone, keys, ids):
    zone.configure(**MOVE, **keys)
    for number in (1, 2, 3):
        zone.drop("a.csv", rows_csv(number), event(span={"start_offset": number, "end_offset": number}))
        assert zone.run().problems == []
    versions = [text for path, text in archived(zone).items() if path.endswith("a.csv")]
    assert (sorted(versions), len(archived(zone))) == ([rows_csv(1), rows_csv(2), rows_csv(3)], 6)
    assert (zone.ids(), zone.findings(), rebuilt(zone)) == (ids, {}, ids)
    zone.drop("a.csv", rows_csv(3), event(span={"start_offset": 3, "end_offset": 3}))
    assert (zone.run().problems, zone.ids(), landed(zone), len(archived(zone))) == ([], ids, [], 6)


def test_a_strangers_file_in_the_archive_is_neither_overwritten_nor_loaded(zone):
    zone.configure(**MOVE)
    put(zone.root / "archive/a.csv", rows_csv(8))
    put(zone.root / "archive/b.csv", rows_csv(9))
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    assert set(zone.findings()) == {"archive_name_taken", "archive_not_loaded"}
    moved = f"_versions/{digest(rows_csv(1))[:16]}/a.csv"
    assert archived(zone) == {"a.csv": rows_csv(8), "b.csv": rows_csv(9), moved: rows_csv(1)}
    assert rebuilt(zone) == [1]


def test_an_archive_that_cannot_be_written_is_one_error_that_clears(zone):
    zone.configure(**MOVE)
    obstacle = put(zone.root / "archive", "a file")
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    (problem,) = zone.run().problems
    assert (problem.split(":")[0], "and 1 more" in problem, landed(zone)) == (
        "archive_failed",
        True,
        ["a.csv", "b.csv"],
    )
    obstacle.unlink()
    assert (zone.run().problems, zone.findings(), landed(zone), zone.ids()) == ([], {}, [], [1, 2])


@pytest.mark.parametrize(
    ("owner", "step"), [(Mover, "_copy"), (Archive, "_read"), (Mover, "_record"), (os, "rename")]
)
def test_a_file_that_changes_during_its_move_is_kept(zone, monkeypatch, owner, step):
    zone.configure(**MOVE, on_reused_name="append")
    zone.drop("a.csv", rows_csv(1))
    real = getattr(owner, step)

    def overwrite_first(*arguments):
        zone.drop("a.csv", rows_csv(2), age=300)
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, overwrite_first)
        assert zone.run().problems == []
    assert files_in(zone.landing) == {"a.csv": rows_csv(2)}
    assert set(archived(zone).values()) <= {rows_csv(1)}
    assert (zone.run().problems, zone.ids(), landed(zone)) == ([], [1, 2], [])


def run_and_die_after(project, function, nth):
    crash.STEPS["moving"] = [(os, function) if hasattr(os, function) else (Mover, function)]
    crash.command(project, ["run"], "moving", nth)


@pytest.mark.parametrize("function", ["fsync", "link", "rename", "unlink", "_record"])
def test_a_kill_after_any_step_of_a_move_loses_nothing(tmp_path, function):
    for nth in range(1, 100):
        zone = Zone(tmp_path / str(nth), {"type": "sqlite", "path": "warehouse.db"})
        zone.configure(**MOVE, ready_file="{stem}.done")
        zone.drop("a.csv", rows_csv(1))
        zone.drop("a.done", "")
        sent = files_in(zone.landing)
        if not crash.was_killed(crash.fork(run_and_die_after, zone.file, function, nth)):
            break
        assert zone.pending_work()
        assert (zone.run().problems, zone.findings(), landed(zone), archived(zone)) == ([], {}, [], sent)
        assert zone.ask("lineage", "a.csv")["sightings"][-1]["archive_path"] == "a.csv"
    assert nth > 1


def test_a_shared_companion_goes_with_its_last_file(zone):
    zone.configure(**MOVE, checksum_file="SHA256SUMS", ready_file="_SUCCESS")
    zone.drop("SHA256SUMS", sums(a=rows_csv(1), b=rows_csv(2), c=rows_csv(3)))
    for name, content in {"_SUCCESS": "", "a.csv": rows_csv(1), "b.csv": "cut"}.items():
        zone.drop(name, content)
    zone.run()
    assert landed(zone) == ["SHA256SUMS", "_SUCCESS", "b.csv"]
    zone.drop("b.csv", rows_csv(2))
    zone.run()
    assert landed(zone) == ["SHA256SUMS"]  # It has a line for a file that is yet to come.
    zone.drop("c.csv", rows_csv(3))
    zone.drop("_SUCCESS", "")
    assert (zone.run().problems, landed(zone), len(archived(zone)), zone.ids()) == ([], [], 5, [1, 2, 3])


def test_a_checksum_that_comes_after_the_move_is_not_passed_over_in_silence(zone):
    zone.configure(**MOVE)
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.drop("a.csv.sha256", digest("other"))
    assert zone.pending_work()
    assert "came after a.csv was archived" in zone.run().findings[0].message


def test_each_share_moves_its_own_files_and_the_last_takes_what_they_shared(tmp_path, postgres):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    zone.configure(**MOVE, ready_file="_SUCCESS", max_parallel_runs=2)
    names = [zone.drop(f"{number}.csv", rows_csv(number)).name for number in range(6)]
    zone.drop("_SUCCESS", "")
    zone.run(share=Share(1, 2))
    assert landed(zone) == [*(name for name in names if Share.holding(name, 2).number == 2), "_SUCCESS"]
    assert list(zone.pending_work()) == [Share(2, 2)]
    zone.run(share=Share(2, 2))
    assert (landed(zone), zone.ids(), zone.findings()) == ([], list(range(6)), {})


def test_a_folder_moves_whole_each_time_it_is_written(zone):
    zone.configure(**MOVE, **FOLDERS, on_reused_name="append")
    for number in (1, 3):
        write_job(zone, "out/", {f"k=1/part-{number}.csv": [number], f"part-{number}.csv": [number + 1]})
        assert (zone.run().problems, list(zone.landing.iterdir())) == ([], [])
    assert sum(path.startswith("_versions/") for path in archived(zone)) == 5 == len(archived(zone)) / 2
    assert rebuilt(zone) == [1, 2, 3, 4]


def test_an_archive_inside_the_landing_folder_is_not_scanned(zone, monkeypatch):
    zone.configure(after_load={"move_to": "landing/done"}, file_pattern="**/*")
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    assert_idle(zone, monkeypatch)
    assert (landed(zone), zone.findings()) == (["done/a.csv"], {})
    zone.configure(after_load={"move_to": "landing/"})
    with pytest.raises(FiledgeError, match="a folder of its own"):
        load_project(zone.file)


def test_a_file_that_another_pipeline_reads_stays(zone):
    zone.configure(**MOVE)
    zone.set(pipelines=zone.settings["pipelines"] | {"audit": {"dir": "landing", "file_pattern": "a*"}})
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    assert ("the pipeline audit reads it too" in zone.run().problems[0], landed(zone)) == (True, ["a.csv"])


def test_a_file_that_is_only_verified_moves_once_it_is_acknowledged(zone):
    zone.configure(**MOVE, dest_table=None)
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    assert (landed(zone), zone.pending_work()) == (["a.csv"], {})
    project = load_project(zone.file)
    with Audit(project.audit_db_url) as audit:
        format = FileFormat(context := RunContext(project, "orders", audit))
        (file,) = pending_files(context, format.entry, format.contents)
        file.acknowledge()
    assert zone.pending_work()
    zone.run()
    assert (landed(zone), list(archived(zone))) == ([], ["a.csv"])


DATED = {
    "path_regex": r"(?P<day>\d+)",
    "columns": [*COLUMNS, {"source": "day", "type": "integer", "from": "path"}],
    "replace_by": ["day"],
}


@pytest.mark.parametrize("loses_audit", [False, True])
def test_repairs_read_from_the_archive_under_the_original_path(zone, loses_audit):
    zone.configure(**MOVE, **DATED)
    for name, number in [("d7.csv", 1), ("d8.csv", 1), ("d7.csv", 2)]:
        zone.drop(name, rows_csv(number))
        zone.run()
    if loses_audit:
        for path in zone.root.glob("audit.db*"):
            path.unlink() if path.is_file() else shutil.rmtree(path)
        assert (zone.run().problems, zone.findings()) == ([], {})
    assert zone.call("reload", "--all", "orders", "--yes").exit_code == 0
    assert (rebuilt(zone), zone.rows("id, day")) == ([1, 2], [(1, 8), (2, 7)])
    assert zone.call("retract", digest(rows_csv(2)), "--yes", "--reason", "wrong").exit_code == 0
    assert sorted(zone.rows("id, day")) == [(1, 7), (1, 8)]


def test_a_rebuild_that_failed_is_tried_again_under_a_mended_config(zone):
    zone.configure(**MOVE)
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.sql("drop table items")
    zone.configure(**MOVE, columns=[COLUMNS[0], {"source": "name", "type": "date"}])
    assert zone.run().problems
    assert zone.pending_work() == {}
    zone.configure(**MOVE)
    assert zone.pending_work()
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1], {})


def test_an_archived_file_that_was_changed_is_not_loaded(zone):
    zone.configure(**MOVE)
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    put(zone.root / "archive/a.csv", rows_csv(2))
    assert (zone.call("reload", "a.csv").exit_code, zone.ids()) == (1, [1])


def test_the_archive_may_be_on_another_file_system(zone):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as folder:
        zone.configure(after_load={"move_to": folder})
        zone.drop("a.csv", rows_csv(1))
        zone.run()
        assert (landed(zone), files_in(Path(folder)), rebuilt(zone)) == ([], {"a.csv": rows_csv(1)}, [1])


@pytest.mark.parametrize("store", ["s3", "memory"])
def test_files_move_within_an_object_store(zone, request, store):
    if store == "s3":
        bucket = request.getfixturevalue("bucket")
        files, root, options = bucket.store.files, f"s3://{bucket.name}", bucket.store.options()
    else:
        files, root, options = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}", {}
    keys = {
        "dir": f"{root}/landing",
        "storage_options": options,
        "after_load": {"move_to": f"{root}/archive"},
    }
    zone.configure(**keys, ready_file="{stem}.done", on_reused_name="append")
    for number in (1, 2):
        sent = {
            "a [1].csv": rows_csv(number),
            "a [1].csv.md5": digest(rows_csv(number), "md5"),
            "a [1].done": "",
        }
        for name, text in sent.items():
            files.pipe_file(f"{root}/landing/{name}", text.encode())
        assert (zone.run().problems, files.find(f"{root}/landing")) == ([], [])
    assert (len(files.find(f"{root}/archive")), zone.findings(), zone.pending_work()) == (6, {}, {})
    assert rebuilt(zone) == [1, 2]


@pytest.mark.parametrize("store", ["disk", "s3", "memory"])
def test_a_folder_overwrites_nothing_shows_no_half_file_and_deletes_only_what_was_listed(
    tmp_path, request, store
):
    if store == "s3":
        bucket = request.getfixturevalue("bucket")
        folder = open_folder(bucket.url, bucket.store.options())
    else:
        folder = open_folder(tmp_path if store == "disk" else f"memory://{uuid.uuid4().hex}")

    def torn():
        yield b"half"
        raise FileChanged("b")

    folder.create("a", lambda: [b"first"], "s3://landing/a")
    with pytest.raises(FileExistsError):
        folder.create("a", lambda: [b"second"], "s3://landing/a")
    with pytest.raises(FileChanged):
        folder.create("b", torn, "s3://landing/b")
    ((name, first),) = folder.list().files.items()
    assert (name, folder.read("a", 9)) == ("a", b"first")
    folder.remove("a", first.signature)
    folder.create("a", lambda: [b"second"], "s3://landing/a")
    folder.remove("a", first.signature)
    assert folder.read("a", 9) == b"second"
