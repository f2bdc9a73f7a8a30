"""`init` and then `run`, on feeds as vendors send them."""

import json
from pathlib import Path

import duckdb
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
from tests.cli.vendor_feeds import FEEDS
from tests.support.wrappings import GnuPG, zipped
from tests.support.zone import put


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


def init(files, *flags):
    """Returns the proposed pipelines, and the comments as one line."""
    for name, content in files.items():
        put(Path("in", name), content)
    done = call("init", "in", *flags)
    assert done.exit_code == 0, done.output
    print(text := Path("filedge.yaml").read_text())
    comments = (line.strip("# ") for line in text.splitlines() if line.lstrip().startswith("#"))
    return yaml.safe_load(text)["pipelines"], " ".join(comments)


def run(exit_code=0):
    done = call("run", "--json")
    assert done.exit_code == exit_code, done.output
    return json.loads(done.stdout)


def table(name="in"):
    with duckdb.connect("var/warehouse.duckdb") as warehouse:
        warehouse.sql("set timezone = 'UTC'")
        query = f'select columns(* exclude (_source_file_hash, _ingested_at))::text from "{name}"'
        return sorted("|".join(filter(None, row)) for row in warehouse.sql(query).fetchall())


@pytest.mark.parametrize("name", FEEDS)
def test_a_feed_loads(name):
    feed = FEEDS[name]
    pipelines, comments = init(feed.files)
    (keys,) = pipelines.values()
    for key, part in feed.keys.items():
        assert part in keys[key] if part else key not in keys
    assert feed.comment in comments
    run()
    assert table() == sorted(feed.rows)


def test_a_false_or_missing_trailer_is_named_and_the_claim_is_kept():
    files = {f"{n}.csv": "id,qty\n" + "7,5\n" * n + f"TRL,{n}\n" for n in (1, 2, 3)}
    pipelines, comments = init(files | {"false.csv": "id,qty\n8,5\nTRL,9\n", "cut.csv": "id,qty\n9,5\n"})
    assert "record_count" in pipelines["in"]["trailer_record"] and "false in 'false.csv'" in comments
    assert run(1)["failed"] >= 2 and set(table()) == {"7|5"}


def test_month_to_date_files_get_no_date_that_would_double_their_rows():
    pipelines, comments = init({"s_20260501.csv": "id,n\n1,2\n", "s_20260502.csv": "id,n\n1,2\n3,4\n"})
    assert "path_regex" not in pipelines["in"] and "write_mode: truncate" in comments


@pytest.mark.parametrize(
    "files",
    [
        {"fees_1.csv": "id,fee\n1,2\n", "sales_1.csv": "sku,n\nA,4\n", "sales_2.csv": "sku,n\nB,5\n"},
        {"fees/1.csv": "id,fee\n1,2\n", "sales/1.csv": "sku,n\nA,4\n", "sales/2.csv": "sku,n\nB,5\n"},
        {
            "1_fees.json": '[{"id": 1, "fee": 2}]',
            "1_sales.csv": "sku,n\nA,4\n",
            "2_sales.csv": "sku,n\nB,5\n",
        },
        {"a.zip": zipped({"fees.csv": "id,fee\n1,2\n", "sales.csv": "sku,n\nA,4\nB,5\n"})},
    ],
)
def test_each_feed_in_a_folder_gets_a_pipeline(files):
    assert set(init(files)[0]) == {"fees", "sales"}
    run()
    assert (table("fees"), table("sales")) == (["1|2"], ["A|4", "B|5"])


def test_names_cannot_break_out_of_the_config():
    name = "a\n# b: ${c}"
    (keys,) = init({"a.csv": f'"{name}",on,1e3\n-,x,y\n5,x,z\n'}, "--header-row", "1")[0].values()
    assert [column["source"] for column in keys["columns"]] == [name.replace("$", "$$"), "on", "1e3"]
    run()


def test_a_fixed_width_file_is_not_loaded_as_one_column():
    put(Path("in/a.dat"), "H20260525\nD001001050\nD002000199\nT000200001249\n")
    assert "format: fixed_width" in call("init", "in").output


def test_a_cut_last_row_is_no_trailer():
    put(Path("in/a.csv"), "id,town,qty\n7,Ayr,5\n8,Ely,6\n9,Ry")
    assert call("init", "in").exit_code == 2


def test_encrypted_files_need_their_key():
    with GnuPG() as gpg:
        gpg.make("us")
        files = {"s_20260525.zip.pgp": gpg.encrypt(zipped({"a.csv": "id,qty\n7,5\nTRL,1\n"}))}
        pipelines, comments = init(files)
        assert "dest_table" not in pipelines["in"] and "--pgp-key" in comments and "pgp: {key:" in comments
        call("run")
        assert "record_count" in init({}, "--force", "--pgp-key", gpg.secret("us"))[0]["in"]["trailer_record"]
        run()
    assert table() == ["7|5|2026-05-25"]


def test_inspect_sees_through_an_archive():
    put(Path("a.zip"), zipped({"a.xml": "<d><r><id>1</id></r><r><id>2</id></r></d>", "b.csv": "x,y\n1,2\n"}))
    keys = yaml.safe_load(call("inspect", "a.zip", "--members", "*.xml").stdout)
    assert (keys["members"], keys["records"], keys["columns"][0]["type"]) == ("*.xml", "r", "integer")
