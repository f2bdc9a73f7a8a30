import gzip
import json
import shutil

import duckdb
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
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
