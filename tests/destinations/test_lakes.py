"""What only a lake has: other writers, maintenance, our files beside the table, disks and object stores."""

import os
import shutil
import socket
from pathlib import Path

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations import probe
from filedge_dagster.destinations.contract import HASH_COLUMN, MarkerConflict, RowKey
from filedge_dagster.destinations.lake import parquet
from filedge_dagster.destinations.packages.state import REMEMBERED_HEADS
from tests.destinations.changes import delivery, load, rows
from tests.destinations.support import NOW, LakeDestination, append, committing, hashed, marker
from tests.support import lakes
from tests.support.s3 import KEY, SECRET
from tests.support.zone import Zone, rows_csv

only_delta = pytest.mark.parametrize("lake", ["delta"], indirect=True)
only_iceberg = pytest.mark.parametrize("lake", ["iceberg"], indirect=True)


def files(folder, pattern="*"):
    return {path for path in Path(folder).rglob(pattern) if path.is_file()}


def commits(lake):
    table = lake.table().table()
    return table.version() + 1 if lake.kind == "delta" else len(table.snapshots())


def append_as_another_program(lake, **columns):
    table = lake.table().table()
    if lake.kind == "delta":
        from deltalake import write_deltalake

        write_deltalake(table, pa.table(columns), mode="append", schema_mode="merge")
    else:
        table.append(pa.table(columns))


def test_many_small_files_make_one_commit_and_an_idle_run_makes_none(lake, tmp_path):
    zone = Zone(tmp_path / "project", lake.settings)
    for number in range(40):
        zone.drop(f"{number}.csv", rows_csv(number))
    assert (zone.run().committed, zone.run().committed) == (40, 0)
    assert (commits(lake), len(files(tmp_path / "lake", "part-*"))) == (1, 1)


def test_a_large_load_is_streamed_into_several_files_and_a_removal_rewrites_only_its_own(
    lake, tmp_path, monkeypatch
):
    monkeypatch.setattr(parquet, "FILE_BYTES", 1 << 20)
    written = []

    def stream():
        for name in "abc":
            written.append(len(files(tmp_path / "lake", "part-*")))
            yield hashed({"id": range(262_144)}, name * 64)

    with lake.open() as table:
        with committing(table) as staging:
            staging.stage(pa.schema({"id": pa.int64()}), stream(), NOW)
        with committing(table) as staging:
            assert staging.remove([RowKey("b" * 64)]) == 262_144
        assert table.rows_by_hash() == {"a" * 64: 262_144, "c" * 64: 262_144}
    assert (written, len(files(tmp_path / "lake", "part-*"))) == ([0, 1, 2], 3)


def test_a_loser_and_an_abandoned_load_leave_no_file_of_ours(lake, tmp_path):
    lake.load({"id": [1]})
    with lake.open() as stale:
        lake.load({"id": [2]})
        before = files(tmp_path, "*.parquet") | files(tmp_path, "head-*")
        with stale.begin() as staging:
            append(staging, {"id": [3]})
        with stale.begin() as staging, pytest.raises(MarkerConflict):
            append(staging, {"id": [3]})
            staging.commit([(None, marker("a"))])
    assert files(tmp_path, "*.parquet") | files(tmp_path, "head-*") == before


def test_markers_stay_in_few_files_through_many_commits(lake, tmp_path):
    count = 2 * REMEMBERED_HEADS + 5
    with lake.open() as table:
        for number in range(count):
            with table.begin() as staging:
                staging.commit([(None, marker(str(number), number + 1))])
    with lake.open() as table:
        assert (table.columns(), list(table.markers())) == (None, list(map(str, range(count))))
        assert list(table.markers_after(count - 2)) == [str(count - 2), str(count - 1)]
    assert len(files(tmp_path, "head-*")) == REMEMBERED_HEADS + 1
    assert len(files(tmp_path, "markers-*")) <= REMEMBERED_HEADS + 5


def test_the_head_and_the_memory_outlive_maintenance(lake):
    load(lake, delivery("a", (1, 5, None), (2, 5, "x")))
    with lake.open() as table, table.begin() as staging:
        append(staging, {"id": [3], "seq": [1], "v": ["y"]}, "b")
        staging.commit([(None, marker("b"))])
    append_as_another_program(lake, id=[9])
    table = lake.table().table()
    if lake.kind == "delta":
        table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        table.optimize.compact()
        table.create_checkpoint()
        table.cleanup_metadata()
        assert table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False, full=True)
    else:
        table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots()[:-1]]).commit()
        assert not files(table.location().removeprefix("file://"), "head-*")
    load(lake, delivery("c", (1, 4, "late"), (2, 6, "new")))
    with lake.open() as table, committing(table) as staging:
        assert list(table.markers()) == ["b"]
        assert staging.remove([RowKey("b")]) == 1
    assert rows(lake) == [(2, "new", "c"), (9, None, None)]
    with lake.open() as table, committing(table) as staging:
        staging.clear(only_loaded=True)
    assert rows(lake) == [(9, None, None)]


def test_a_removal_never_commits_over_another_programs_change(lake):
    lake.load({"id": [1]})
    with lake.open() as table:
        with table.begin() as staging, pytest.raises(MarkerConflict):
            staging.clear()
            append_as_another_program(lake, id=[9])
            staging.commit()
        with committing(table) as staging:
            staging.clear()
    assert lake.rows("id") == []


def test_rows_that_a_rollback_took_are_missed_and_can_be_reloaded(lake, tmp_path):
    zone = Zone(tmp_path / "project", lake.settings)
    for number in (1, 2):
        zone.drop(f"{number}.csv", rows_csv(number))
        zone.run()
    table = lake.table().table()
    if lake.kind == "delta":
        table.restore(0)
    else:
        table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()
    assert (zone.ids(), zone.ask("reconcile")["ok"]) == ([1], False)
    assert (zone.call("reload", "2.csv").exit_code, zone.ids()) == (0, [1, 2])


def test_lost_markers_are_recovered_and_nothing_loads_twice(lake, tmp_path):
    zone = Zone(tmp_path / "project", lake.settings)
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    shutil.rmtree(next((tmp_path / "lake").rglob("_filedge")))
    zone.drop("b.csv", rows_csv(2))
    assert (zone.run().problems, zone.ids(), zone.ask("reconcile")["ok"]) == ([], [1, 2], True)


def test_a_table_of_the_users_keeps_its_columns_and_constraints(lake):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("note", pa.string())])
    lake.table().write(schema.empty_table())
    lake.load({"id": [1]})
    with pytest.raises(BadInput, match="value_rejected: column 'id'"):
        lake.load({"id": [2, None]})
    assert lake.rows("id", HASH_COLUMN) == [(1, "a")]
    lake.table("theirs").write(pa.table({"id": [1]}))
    with pytest.raises(BadInput, match="'_source_file_hash' is required"):
        lake.load({"id": [2]}, name="theirs")


@only_delta
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"partition_by": ["id"]}, "partitions"),
        ({"configuration": {"delta.setTransactionRetentionDuration": "interval 1 day"}}, "RetentionDuration"),
        ({"configuration": {"delta.enableDeletionVectors": "true"}}, "deletion vectors"),
    ],
)
def test_a_delta_table_that_we_would_break_blames_no_file(lake, tmp_path, options, words):
    from deltalake import DeltaTable

    DeltaTable.create(lake.table().location, pa.schema({"id": pa.int64(), "name": pa.string()}), **options)
    zone = Zone(tmp_path / "project", lake.settings)
    zone.drop("a.csv", rows_csv(1))
    result = zone.run()
    assert (result.failed, result.error.code, words in result.error.detail) == (0, "schema_mismatch", True)


@only_delta
@pytest.mark.parametrize("exists", [False, True], ids=["a new table", "an old one"])
def test_the_delta_library_refuses_a_rival_that_comes_after_our_own_check(lake, monkeypatch, exists):
    from filedge_dagster.destinations.delta.format import DeltaFormat

    def let_a_rival_in(*arguments, **options):
        monkeypatch.undo()
        lake.load({"id": [1]})

    if exists:
        lake.load({"id": [0]})
    monkeypatch.setattr(DeltaFormat, "_check_unchanged", let_a_rival_in)
    with pytest.raises(MarkerConflict):
        lake.load({"id": [2]})
    assert lake.rows("id") == [(0,)] * exists + [(1,)]


@only_iceberg
def test_other_iceberg_writers_keep_their_retries_and_may_rename_a_column(lake):
    with lake.open() as table, committing(table) as staging:
        staging.stage(pa.schema({"id": pa.int64()}), [hashed({"id": [1]}), hashed({"id": [2]}, "b")], NOW)
    with lake.table().table().update_schema() as update:
        update.rename_column("id", "number")
    with lake.open() as table, committing(table) as staging:
        staging.remove([RowKey("b")])
    assert lake.rows("number") == [(1,)]
    assert "commit.retry.num-retries" not in lake.table().table().properties


def test_every_file_and_its_folder_is_synced(lake, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda number: (synced.add(os.fstat(number).st_ino), fsync(number)))
    load(lake, delivery("a", (1, 5, None), (2, 5, "x")))
    with lake.open() as table, table.begin() as staging:
        append(staging, {"id": [3], "seq": [1], "v": ["y"], "more": [1]}, "b")
        staging.commit([(None, marker("b"))])
    written = [tmp_path / "lake", *(tmp_path / "lake").rglob("*")]
    assert [path for path in written if path.stat().st_ino not in synced] == []


def test_healthcheck_creates_nothing_and_relative_paths_start_at_the_project(lake, tmp_path):
    relative = (
        {"path": "lake"}
        if lake.kind == "delta"
        else {"catalog": {"uri": "sqlite:///c.db", "warehouse": "lake"}}
    )
    zone = Zone(tmp_path / "project", lake.settings | relative)
    zone.drop("a.csv", rows_csv(1))
    before = set(tmp_path.rglob("*"))
    assert (zone.ask("healthcheck")["healthy"], set(tmp_path.rglob("*"))) == (True, before)
    assert (zone.run().committed, len(files(zone.root / "lake", "part-*"))) == (1, 1)


def in_bucket(kind, folder, bucket, endpoint, secret=SECRET):
    if kind == "delta":
        options = {"endpoint_url": endpoint, "key": KEY, "secret": secret, "aws_region": "us-east-1"}
        return {
            "type": kind,
            "url": f"s3://{bucket}/lake",
            "storage_options": options,
            "lock_timeout_seconds": 0,
        }
    options = {"endpoint": endpoint, "access-key-id": KEY, "secret-access-key": secret, "region": "us-east-1"}
    settings = lakes.settings(kind, folder)
    settings["catalog"] |= {"warehouse": f"s3://{bucket}/lake", **{f"s3.{k}": v for k, v in options.items()}}
    return settings


@pytest.mark.parametrize("kind", lakes.KINDS)
def test_on_s3_through_a_race_an_outage_and_a_wrong_key(kind, tmp_path, bucket, caplog):
    good = in_bucket(kind, tmp_path, bucket.name, bucket.store.endpoint)
    lake, zone = LakeDestination(good), Zone(tmp_path / "project", good)
    probe(lake.connector)
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    with lake.open() as stale:
        assert zone.run().committed == 2
        with stale.begin() as staging, pytest.raises(MarkerConflict):
            append(staging, {"id": [7]})
            staging.commit()
    large = [os.urandom(1000) for _ in range(12_000)]
    lake.load({"bytes": large}, name="large")
    assert lake.table("large").read()["bytes"].to_pylist() == large
    assert zone.call("retract", "a.csv", "--yes").exit_code == 0
    zone.drop("c.csv", rows_csv(3))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        down = in_bucket(kind, tmp_path, bucket.name, f"http://127.0.0.1:{silent.getsockname()[1]}")
        for broken in (down, in_bucket(kind, tmp_path, bucket.name, bucket.store.endpoint, f"old-{SECRET}")):
            zone.set(connector=broken)
            result = zone.run()
            assert (result.failed, result.error.code) == (0, "destination_unavailable")
            checked = zone.call("healthcheck")
            assert (checked.exit_code, SECRET in f"{result.error} {checked.output} {caplog.text}") == (
                1,
                False,
            )
    zone.set(connector=good)
    assert (zone.run().problems, zone.ids()) == ([], [2, 3])
    assert zone.ask("lineage", "c.csv")["attempt_count"] == 0


@only_iceberg
def test_a_catalogs_password_is_not_shown(lake, postgres):
    url = postgres.url().replace("postgresql://", "postgresql+psycopg://").rpartition("/")[0] + "/missing"
    broken = LakeDestination(lake.settings | {"catalog": {"uri": url, "warehouse": "file:///nowhere"}})
    with pytest.raises(Unavailable, match='"missing" does not exist') as raised, broken.open():
        pass
    assert ("s3cret" in str(raised.value), raised.value.__suppress_context__) == (False, True)
