import gzip
import json
import shutil

import duckdb
import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
from tests.support.rivet import Export, orders
from tests.support.tools import ROOT
from tests.support.zone import event, put, rows_csv


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


def init_and_run(folder):
    assert call("init", folder).exit_code == 0
    done = call("run", "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_a_folder_of_hand_saved_files(tmp_path):
    put(tmp_path / "Vendor Drops/a.csv", "Zip;Price ${x}\n007;1,5\n".encode("utf-16"), age=900)
    put(tmp_path / "Vendor Drops/2026/b.csv.gz", gzip.compress(b"Zip;Price ${x}\n123;2,25\n"))
    put(tmp_path / "Vendor Drops/README.md", "Ask the vendor.")
    assert init_and_run("Vendor Drops")["committed"] == 2
    with duckdb.connect("var/warehouse.duckdb") as warehouse:
        assert [row[:2] for row in warehouse.sql("from vendor_drops order by 1").fetchall()] == [
            ("007", 1.5),
            ("123", 2.25),
        ]


def test_sidecars_are_required_if_every_file_has_one(tmp_path):
    put(tmp_path / "a.csv", rows_csv(1))
    put(tmp_path / "a.csv.manifest.json", event())
    assert init_and_run(".")["files_scanned"] == 1
    (pipeline,) = yaml.safe_load((tmp_path / "filedge.yaml").read_text())["pipelines"].values()
    assert pipeline["source_manifest"] == "required"


@pytest.mark.parametrize(
    ("folder", "section", "rows"),
    [
        ("rivet/orders", "rivet", 60),
        ("precept", "precept", 0),
        ("analytics", "moose", 0),
        ("corpus", "corpora", 0),
    ],
)
def test_a_folder_of_manifests(tmp_path, folder, section, rows):
    shutil.copytree(ROOT / "examples/shop" / folder, "in")
    assert init_and_run("in")["rows_committed"] == rows
    assert list(yaml.safe_load((tmp_path / "filedge.yaml").read_text())) == [section]


def test_nothing_is_written_for_an_empty_folder_and_nothing_overwritten(tmp_path):
    (tmp_path / "in").mkdir()
    assert (call("init", "in").exit_code, call("init", "absent").exit_code) == (2, 2)
    put(tmp_path / "in/a.csv", rows_csv(1))
    put(tmp_path / "definitions.py", "mine")
    assert call("init", "in").exit_code == 2
    assert ((tmp_path / "definitions.py").read_text(), (tmp_path / "filedge.yaml").exists()) == (
        "mine",
        False,
    )


def test_one_damaged_file_or_another_letter_case_does_not_stop_it(tmp_path):
    for name, content in {
        "a.csv": rows_csv(1),
        "B.CSV": rows_csv(2),
        "c.csv": rows_csv(3) + "4,x,y\n",
    }.items():
        put(tmp_path / "in" / name, content)
    assert "c.csv" in call("init", "in").stdout
    result = json.loads(call("run", "--json").stdout)
    assert (result["committed"], result["failed"]) == (2, 1)


def table(name="in", select="* exclude (_source_file_hash, _ingested_at)"):
    with duckdb.connect("var/warehouse.duckdb") as warehouse:
        return warehouse.sql(f'select {select} from "{name}" order by all').fetchall()


def test_an_encoding_is_asked_for_and_not_guessed(tmp_path):
    put(tmp_path / "in/a.csv", "id,town\n1,Plzeň\n".encode("cp1250"))
    refused = call("init", "in")
    assert (refused.exit_code, "--encoding" in refused.output) == (2, True)
    assert (call("init", "in", "--encoding", "cp1250").exit_code, call("run").exit_code) == (0, 0)
    assert table() == [(1, "Plzeň")]


def test_files_without_a_header(tmp_path):
    put(tmp_path / "in/a.csv", "1,Ayr\n2,Ely\n")
    init_and_run("in")
    assert table() == [(1, "Ayr"), (2, "Ely")]


@pytest.mark.parametrize("key", ["id", "Order_ID"])
def test_an_incremental_export_gets_its_key(tmp_path, key):
    export = Export(tmp_path / "in")
    for run, ids in enumerate([[1, 2], [2, 3]]):
        rows = orders(ids, f"run {run}").rename_columns([key, "note"])
        export.write([rows], "incremental", low=run or None, high=run + 1, key=key)
    init_and_run("in")
    assert table("orders", "note") == [("run 0 1",), ("run 1 2",), ("run 1 3",)]


@pytest.mark.parametrize(("keys", "count"), [("id, note", 2), ("", 3)])
def test_a_key_that_is_not_plain_is_asked_for(tmp_path, keys, count):
    export = Export(tmp_path / "in")
    export.incremental(pa.table({"id": [1, 1], "note": ["a", "b"]}), high=1)
    export.incremental(pa.table({"id": [1], "note": ["a"]}), low=1, high=2)
    refused = call("init", "in")
    assert (refused.exit_code, "--keys" in refused.output) == (2, True)
    assert (call("init", "in", "--keys", keys).exit_code, call("run").exit_code) == (0, 0)
    assert len(table("orders")) == count


def test_inspect_overwrites_only_what_it_wrote(tmp_path):
    put(tmp_path / "a.csv", rows_csv(1))
    inspect = ("inspect", "a.csv", "--output")
    assert [call(*inspect, name).exit_code for name in ("p.yaml", "p.yaml", "a.csv")] == [0, 0, 2]
    edited = (tmp_path / "p.yaml").read_text() + "dest_table: mine\n"
    (tmp_path / "p.yaml").write_text(edited)
    assert (call(*inspect, "p.yaml").exit_code, (tmp_path / "p.yaml").read_text()) == (2, edited)
    assert call(*inspect, "p.yaml", "--force").exit_code == 0
    assert "mine" not in (tmp_path / "p.yaml").read_text()
