"""Snapshots, changes by key, and files that are too large for memory."""

import gzip
import os
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from filedge_dagster.pipeline.load import files as file_source
from filedge_dagster.pipeline.load import groups
from filedge_dagster.readers import RowStream, reader
from filedge_dagster.storage import content
from tests.readers.support import parquet_file
from tests.support.crash_waves import CDC
from tests.support.zone import event, put, rows_csv


@pytest.fixture
def snapshots(zone):
    zone.configure(write_mode="truncate")
    return zone


def on(day):
    return event(at=f"2026-06-{day:02}T00:00:00Z")


def test_snapshots_apply_in_natural_order_and_a_new_modification_time_revives_none(any_zone):
    any_zone.configure(write_mode="truncate")
    for day in (10, 9, 2):
        any_zone.drop(f"day{day}.csv", rows_csv(day))
    assert (any_zone.run().committed, any_zone.ids()) == (1, [10])
    (any_zone.landing / "day2.csv").chmod(0o600)
    put(any_zone.landing / "day9.csv.manifest.json", event())
    any_zone.run()
    assert any_zone.ids() == [10]
    any_zone.drop("day9.csv", rows_csv(9), age=100)
    any_zone.run()
    assert (any_zone.ids(), any_zone.ask("reconcile")["ok"]) == ([10], True)
    any_zone.drop("day11.csv", rows_csv(9))
    any_zone.run()
    assert (any_zone.ids(), any_zone.ask("reconcile")["ok"]) == ([9], True)


@pytest.mark.parametrize("content", ["", "\n\n", rows_csv(2, "oops"), gzip.compress(b"", mtime=0)])
def test_a_bad_or_empty_snapshot_never_empties_the_table(snapshots, content):
    snapshots.drop("day1.csv", rows_csv(1))
    snapshots.drop("day2.csv", content)
    assert (snapshots.run().failed, snapshots.ids()) == (1, [1])


@pytest.mark.parametrize("content", [rows_csv(), ""])
@pytest.mark.parametrize("way_out", ["expect_rows", "sidecar", "accept"])
def test_a_snapshot_without_rows_empties_the_table_only_if_that_is_meant(snapshots, way_out, content):
    snapshots.drop("day1.csv", rows_csv(1))
    snapshots.drop("day2.csv", content)
    (problem,) = snapshots.run().problems
    assert (problem.startswith("row_count_unexpected"), snapshots.ids()) == (True, [1])
    if way_out == "expect_rows":
        snapshots.configure(write_mode="truncate", expect_rows={"min": 0})
    elif way_out == "sidecar":
        put(snapshots.landing / "day2.csv.manifest.json", event(record_count=0))
    else:
        snapshots.call("requeue", "day2.csv", "--accept", "--reason", "the account is closed")
    assert (snapshots.run().problems, snapshots.ids(), snapshots.run().problems) == ([], [], [])


def test_an_older_event_time_never_replaces_a_newer(snapshots):
    snapshots.drop("a.csv", rows_csv(2), on(2))
    snapshots.drop("b.csv", rows_csv(1), on(1))
    assert [file.outcome for file in snapshots.run().files] == ["loaded", "superseded"]
    snapshots.drop("c.csv", rows_csv(1), on(1))
    snapshots.run()
    assert (snapshots.ids(), snapshots.pending_work()) == ([2], {})


@pytest.mark.parametrize("name", ["a.csv", "same bytes, exported again.csv"])
def test_an_event_time_that_comes_after_the_load_counts(snapshots, name):
    snapshots.drop("a.csv", rows_csv(3), None if name == "a.csv" else on(1))
    snapshots.run()
    snapshots.drop(name, rows_csv(3), on(3))
    snapshots.run()
    snapshots.drop("z.csv", rows_csv(2), on(2))
    snapshots.run()
    assert snapshots.ids() == [3]


def test_a_snapshot_that_failed_at_its_turn_does_not_replace_a_later_one(zone):
    zone.configure(write_mode="truncate", source_manifest="required")
    zone.drop("day1.csv", rows_csv(1))
    zone.drop("day2.csv", rows_csv(2), event())
    zone.run()
    zone.configure(write_mode="truncate")
    assert (zone.run().problems, zone.ids(), zone.ask("status")["FAILED"]) == ([], [2], 0)


def changes(*lines):
    return "id,name,seq,op\n" + "".join(f"{line}\n" for line in lines)


def test_the_highest_sequence_wins_across_runs_deletes_included(any_zone):
    any_zone.configure(**CDC)
    any_zone.drop("a.csv", changes("1,new,5,u", "2,,6,d"))
    any_zone.run()
    any_zone.drop("b.csv", changes("1,old,1,i", "2,old,2,i", "3,kept,3,i"))
    any_zone.drop("c.csv", changes("3,lost,9,u", "4,lost,9,?"))
    assert [failure.path for failure in any_zone.run().failures] == ["c.csv"]
    any_zone.drop("a.csv", changes("1,new,5,u", "2,,6,d", "5,grown,7,i"))
    any_zone.run()
    assert any_zone.rows() == [(1, "new"), (3, "kept"), (5, "grown")]
    assert any_zone.ask("reconcile")["ok"]


def test_a_file_that_the_database_refuses_is_left_out_of_its_transaction(any_zone):
    any_zone.configure(**CDC)
    for number in range(6):
        any_zone.drop(f"{number}.csv", changes(f"{number},a,1,i", *["3,tie,1,u"] * (number == 3)))
    (failure,) = any_zone.run().failures
    assert (failure.path, any_zone.ids()) == ("3.csv", [0, 1, 2, 4, 5])


def test_streamed_files_load_whole_or_not_at_all(any_zone, monkeypatch):
    monkeypatch.setattr(groups, "STREAM_BYTES", 1000)
    any_zone.configure(source_manifest="required")
    many = range(100_000)
    any_zone.drop("a.csv", rows_csv(*many), event(record_count=len(many)))
    any_zone.drop("bad.csv", rows_csv(*many[::-1], "oops"), event())
    any_zone.drop("short.csv", rows_csv(*many[1:]), event(record_count=len(many)))
    any_zone.drop("small.csv", rows_csv(-1), event())
    details = [failure.detail for failure in any_zone.run().failures]
    assert "100002" in details[0]
    assert details[1].startswith("record_count_mismatch: ")
    assert any_zone.sql("select count(*), count(distinct id) from items") == [(100_001, 100_001)]


def test_a_streamed_file_whose_date_order_shows_late_is_read_again(zone, monkeypatch):
    monkeypatch.setattr(groups, "STREAM_BYTES", 1000)
    monkeypatch.setattr("filedge_dagster.readers.stream.BATCH_BYTES", 1)
    zone.configure(columns=[{"source": "day", "type": "date"}])
    zone.drop("a.csv", "day\n" + "01/01/2026\n" * 300_000 + "01/02/2026\n" * 300_000 + "13/02/2026\n")
    assert zone.run().rows_committed == 600_001
    assert zone.sql("select count(*) from items where month(day) = 2") == [(300_001,)]


def test_streamed_parquet_brings_its_own_columns(zone, monkeypatch):
    monkeypatch.setattr(file_source, "CHECKED_FIRST_BYTES", 1)
    monkeypatch.setattr(groups, "STREAM_BYTES", 1)
    zone.configure(format="parquet", columns=None)
    pq.write_table(pa.table({"id": range(50)}), zone.landing / "a.parquet", row_group_size=7)
    os.utime(zone.landing / "a.parquet", (5, 5))
    assert (zone.run().problems, zone.ids()) == ([], list(range(50)))


def test_many_files_that_unpack_past_memory_need_no_open_file_each(zone, monkeypatch):
    monkeypatch.setattr(reader, "HELD_BYTES", 4)
    for number in range(150):
        zone.drop(f"{number}.csv.gz", gzip.compress(rows_csv(number).encode()))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 60, limits[1]))
    try:
        result = zone.run()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (result.problems, zone.ids()) == ([], list(range(150)))


def test_streamed_files_share_a_transaction_and_bad_ones_cost_few_readings(zone, monkeypatch):
    monkeypatch.setattr(groups, "STREAM_BYTES", 1)
    readings, tables = [], RowStream.tables
    monkeypatch.setattr(RowStream, "tables", lambda stream: readings.append(stream) or tables(stream))
    for number in range(32):
        zone.drop(f"{number}.csv", rows_csv(number), event(record_count=2))
    assert (zone.run().failed, zone.ids()) == (32, [])
    assert len(readings) <= 32 * 5
    for number in range(100, 132):
        zone.drop(f"{number}.csv", rows_csv(number), event(record_count=1))
    assert (zone.run().problems, zone.ids()) == ([], list(range(100, 132)))
    assert zone.sql("select count(distinct _ingested_at) from items") == [(1,)]


def test_a_streamed_parquet_file_of_middling_size_is_read_from_checked_bytes(zone, monkeypatch):
    monkeypatch.setattr(groups, "STREAM_BYTES", 1)
    monkeypatch.setattr(content, "KEPT_BYTES", 0)
    zone.configure(format="parquet", columns=None)
    path = zone.drop("a.parquet", parquet_file({"id": [1]}))
    landed, tables = path.read_bytes(), RowStream.tables

    def while_changed(stream):
        path.write_bytes(parquet_file({"id": [2]}))
        yield from tables(stream)
        path.write_bytes(landed)

    monkeypatch.setattr(RowStream, "tables", while_changed)
    assert (zone.run().problems, zone.ids()) == ([], [1])
