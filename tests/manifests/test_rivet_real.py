"""What the real Rivet writes from a real Postgres verifies clean, and damage to it does not."""

import random
import sqlite3
import struct
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import rivet
from filedge_dagster.storage import open_folder
from tests.support.manifests import recognize_as, verify_as
from tests.support.rivet import COLUMNS, MODES, RealRivet, edit, parts_of, replace_part

ROW_HASH = {"meta_columns": {"row_hash": True}}


@pytest.fixture
def real(postgres_url, tmp_path):
    with RealRivet(postgres_url, tmp_path) as driver:
        yield driver


def findings(path):
    return list(verify_as("rivet", open_folder(path), Limits()).findings)


def survey(path, **options):
    folder = open_folder(path)
    return rivet.read(folder, folder.list(), Limits(), **options)


def batches(path, **options):
    runs = [run for run in survey(path, **options).runs if run.loadable]
    return [(b, run) for run in runs for b in rivet.RunRows(open_folder(path), run, Limits()).batches()]


def ids(path, **options):
    return sorted(i for batch, _ in batches(path, **options) for i in batch["id"].to_pylist())


@pytest.mark.parametrize("mode", sorted(MODES.keys() - {"cdc"}))
def test_reruns_verify_clean_and_give_each_row_once(real, mode):
    real.insert(1, 900)
    real.export(mode, **ROW_HASH)
    real.insert(901, 1500)
    real.export(mode, **ROW_HASH)
    path = real.export(mode, **ROW_HASH)
    assert recognize_as("rivet", open_folder(path), open_folder(path).list())
    assert findings(path) == []
    assert ids(path, keyset="add" if mode == "keyset_incremental" else "replace") == list(range(1, 1501))
    assert {run.source for run in survey(path).runs} == {("postgres", "public.orders")}


def test_cdc_applied_by_key_equals_a_fresh_export(real):
    real.insert(1, 30)
    real.export("cdc", **ROW_HASH)
    real.insert(31, 700)
    real.sql("update orders set note = 'first' where id % 3 = 0")
    real.export("cdc", **ROW_HASH)
    real.sql("update orders set note = 'a' where id = 6; update orders set note = 'b' where id = 6")
    real.sql("delete from orders where id % 5 = 0; update orders set id = 9000 where id = 1")
    path = real.export("cdc", **ROW_HASH)
    assert findings(path) == []
    assert {(run.source, run.scope) for run in survey(path).runs} == {(("postgres", "public.orders"), "")}
    events = []
    for batch, run in batches(path):
        data, deletes, order = rivet.as_changes(batch, run)
        events += zip(order.to_pylist(), deletes.to_pylist(), data.to_pylist(), strict=True)
    last = {row["id"]: None if gone else row for _, gone, row in sorted(events, key=lambda event: event[0])}
    expected = {row["id"]: row for row in batches(real.export("full", **ROW_HASH))[0][0].to_pylist()}
    assert {key: row for key, row in last.items() if row} == expected
    assert len({rivet.as_log(batch, run).schema for batch, run in batches(path)}) == 1


@pytest.mark.parametrize("mode", ["incremental", "keyset_incremental"])
def test_an_export_that_lost_its_state_is_refused(real, mode):
    real.insert(1, 20)
    real.export(mode)
    real.lose_state()
    real.insert(21, 30)
    real.export(mode)
    real.insert(31, 40)
    path = real.export(mode)
    codes = [[finding.code for finding in run.findings] for run in survey(path, keyset="add").runs]
    assert codes == [[], ["export_restarted"], ["export_restarted"]]
    assert ids(path, keyset="add") == list(range(1, 21))


def test_a_failed_run_that_is_resumed(real):
    real.insert(1, 1500)
    real.sql("create table trap as select 0 as id")
    query = "select id, 1 / (id - (select id from trap)) as risky from orders"
    options = {"table": None, "query": query, "chunk_checkpoint": True, "chunk_max_attempts": 1}
    path = real.export("chunked", **options)
    real.insert(1501, 1510)
    real.sql("update trap set id = 1505")
    with pytest.raises(AssertionError, match="division by zero"):
        real.export("chunked", **options)
    assert [finding.code for finding in findings(path)] == ["run_not_successful"]
    assert ids(path) == list(range(1, 1501))
    real.sql("update trap set id = 0")
    real.call("run", "--config", "rivet.yaml", "--resume")
    assert findings(path) == []
    assert ids(path) == list(range(1, 1511))


@pytest.mark.parametrize("options", [{}, {"max_file_size": "4KB", "tuning": {"batch_size": 100}}])
def test_a_repaired_export_gives_each_row_once(real, options):
    real.insert(1, 1500)
    real.sql("delete from orders where id = 800")
    path = real.export("chunked", chunk_checkpoint=True, **options)
    [before] = survey(path).runs
    real.insert(800, 800)
    real.call("repair", "--config", "rivet.yaml", "--export", "chunked", "--execute")
    [after] = survey(path).runs
    assert findings(path) == []
    assert ids(path) == list(range(1, 1501))
    assert (after.run_id, after.ordered_at) == (before.run_id, before.ordered_at)
    assert after.finished_at > before.finished_at
    assert after.content_hash != before.content_hash


def test_incremental_runs_applied_by_key_equal_the_source(real):
    real.insert(1, 20)
    for day in (2, 3, 4):
        real.export("incremental")
        real.sql(f"update orders set qty = {day}, updated_at = '2024-04-0{day}' where id % {day} = 0")
    path = real.export("incremental")
    versions = []
    for batch, run in reversed(batches(path)):
        assert run.incremental
        data, _, order = rivet.as_changes(batch, run)
        versions += zip(order.to_pylist(), data["id"].to_pylist(), data["qty"].to_pylist(), strict=True)
    last = {key: qty for _, key, qty in sorted(versions, key=lambda version: version[0])}
    assert last == dict(real.sql("select id, qty from orders"))


def test_cdc_as_csv(real):
    options = {"table": "public.plain", "format": "csv"}
    real.sql("create table plain (id int primary key, note text); insert into plain values (1, 'a')")
    real.export("cdc", **options)
    real.sql("update plain set note = ''; delete from plain")
    path = real.export("cdc", **options)
    assert findings(path) == []
    assert [rivet.as_changes(*pair)[1].to_pylist() for pair in batches(path)] == [[False], [False, True]]


def test_csv_keeps_null_and_empty_text_apart(real):
    real.insert(1, 20)
    expected = [note for (note,) in real.sql("select note from orders order by id")]
    for name, columns in (("wide", "id, note, attrs"), ("narrow", "note")):
        query = f"select {columns} from orders order by id"
        path = real.export("full", name, table=None, query=query, format="csv")
        assert findings(path) == []
        [(batch, run)] = batches(path)
        assert (batch["note"].to_pylist(), run.source) == (expected, ("postgres", name))


def test_a_split_replaces_the_whole_copy_before_it(postgres_url, tmp_path):
    real = RealRivet(postgres_url, tmp_path, columns=("id",))
    real.insert(1, 3000)
    shared = {"table": "public.orders", "format": "parquet", "parallel_safe": True}
    slow = {
        "name": "slow",
        **MODES["chunked"],
        "chunk_size": 50,
        "destination": {"type": "local", "path": "slow"},
    }
    quick = {"name": "quick", "mode": "full", "destination": {"type": "local", "path": "quick"}}
    config = real.configure(shared | slow, shared | quick)
    real.call("run", "--config", config)
    # Rivet splits the export that its history shows to be by far the slowest.
    with closing(sqlite3.connect(tmp_path / ".rivet_state.db")) as state, state:
        state.execute("update export_metrics set duration_ms = iif(export_name = 'slow', 600000, 100)")
    real.call("apply", config, "--pool", "3", "--split")
    assert findings(tmp_path / "slow") == []
    assert [len(run.other_units) for run in survey(tmp_path / "slow").runs if run.loadable] == [2, 2, 2]
    assert ids(tmp_path / "slow") == list(range(1, 3001))


def test_row_hashes_of_awkward_values(real):
    chance = random.Random(7)
    doubles = [struct.unpack("<d", chance.randbytes(8))[0] for _ in range(300)]
    doubles += [factor * 10.0**power for power in range(-25, 25) for factor in (1, -1.25, 9.999)]
    singles = [struct.unpack("<f", chance.randbytes(4))[0] for _ in range(300)] + doubles[300:]
    pairs = [
        *zip(singles, doubles, strict=True),
        *((word, word) for word in ("nan", "inf", "-inf", "-0", "0")),
    ]
    real.sql("create table odd (f real, d float8, n numeric(30, 20), day date, moment timestamptz, t time)")
    real.sql("insert into odd values " + ", ".join(f"('{f}', '{d}')" for f, d in pairs))
    real.sql(
        """insert into odd (n, day, moment, t) values
        (0, '0001-01-01', '9999-12-31 23:59:59.999999+00', '23:59:59.000001'),
        (-1e-20, '12000-01-01', '0044-03-15 00:00+00 BC', '00:00'),
        (1e-7, '0044-03-15 BC', '12000-01-01 00:00:00.12+00', '10:00:00.5');
        alter table odd add b bool[] default '{t,f,null}', add s int2[] default '{1}',
        add l int8[] default '{2}', add fs real[] default '{1.5,1e20}', add ds float8[] default '{1e-7}'"""
    )
    assert findings(real.export("full", table="public.odd", **ROW_HASH)) == []
    some = {"row_hash": ["t", "f"], "exported_at": True}
    assert findings(real.export("full", "some", table="public.odd", meta_columns=some)) == []


@pytest.mark.parametrize("cursor", ["qty", "note", "due_on"])
def test_checksums_keyed_by_other_types_and_by_nulls(real, cursor):
    real.insert(1, 1200)
    assert findings(real.export("incremental", cursor_column=cursor)) == []


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_one_changed_cell_is_caught_in_every_column(real, mode):
    real.insert(1, 700)
    manifest = real.export(mode, **ROW_HASH) / "manifest.json"
    table = pq.read_table(parts_of(manifest)[0])
    order = pa.array([1, *range(1, len(table))])
    for index, name in enumerate(COLUMNS):
        replace_part(manifest, table.set_column(index, table.field(name), table[name].take(order)))
        found = findings(manifest.parent)
        assert {finding.code for finding in found} == {"column_checksum_mismatch", "row_hash_mismatch"}, name
        assert any(f"column {name!r}" in finding.message for finding in found)
        assert found[-1].message.endswith("in 1 of its rows, first in row 1")


def test_a_broken_row_hash_contract(real):
    real.insert(1, 10)
    manifest = real.export("full", **ROW_HASH) / "manifest.json"
    table = pq.read_table(parts_of(manifest)[0])

    def codes(**contract):
        edit(manifest, lambda document: document["row_hash"].update(contract))
        return [finding.code for finding in findings(manifest.parent)]

    assert codes(covered=["id"]) == ["row_hash_mismatch"]
    assert codes(covered=["nowhere"]) == ["row_hash_mismatch"]
    assert codes(covered=True, column="nowhere") == ["row_hash_mismatch"]
    assert codes(column="_rivet_row_hash") == []
    replace_part(manifest, table.set_column(len(COLUMNS), "_rivet_row_hash", pc.add(table[-1], 1)))
    assert codes() == ["row_hash_mismatch"]
    assert codes(render="v9") == ["cannot_verify"]
