"""Many Rivet exports in one entry, through the commands."""

import shutil
from unittest.mock import patch

import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
from filedge_dagster.storage.local import LocalFolder
from tests.support.exports import Exports
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.zone import put


@pytest.fixture
def shop(tmp_path):
    return Exports(tmp_path)


def test_each_export_has_its_table_and_a_bad_one_stops_no_other(shop):
    shop.configure(exports={"c": {"keys": ["id"], "dest_table": "people"}, "logs": {"ignore": True}})
    flip_byte(parts_of(shop["a"].full(orders([1])))[0])
    shop["b"].full(orders([2]))
    shop["c"].incremental(orders([3]), high=3)
    shop["c"].incremental(orders([3, 4]), low=3, high=4)
    shop["logs"].full(orders([5]))
    result = shop.zone.ask("run", "shop")
    assert (result["committed"], result["entries"]["shop"]["exports"]["shop/a"]["failed"]) == (3, 1)
    assert shop.tables() == {"raw_b": [2], "people": [3, 4]}
    assert shop.zone.call("status", "--check").exit_code == 1
    assert shop.zone.ask("requeue", "--all-terminal-failed", "--name", "shop", "--yes")["requeued"]


def test_commands_reach_an_export_and_list_no_other(shop):
    first = shop["a"].full(orders([1]))
    shop["b"].full(orders([2]))
    assert shop.zone.call("run", "shop/a").exit_code == 0
    assert shop.tables() == {"raw_a": [1]}
    assert shop.zone.call("run").exit_code == 0
    with patch.object(LocalFolder, "list", autospec=True, side_effect=LocalFolder.list) as listing:
        assert shop.zone.ask("lineage", first.name, "--name", "shop")["dest_table"] == "raw_a"
        assert shop.zone.call("status", "--check").exit_code == 0
        assert shop.zone.ask("export-audit", "--output", shop.zone.root / "r.html")["records"] == 2
        assert set(shop.zone.ask("reconcile")["summary"]) == {"shop/a", "shop/b"}
        assert not listing.called
        assert shop.zone.ask("retract", first.name, "--yes")["rows_removed"] == 1
        assert shop.zone.ask("reload", first.name, "--name", "shop", "--yes")["rows_committed"] == 1
        assert {call.args[0].location for call in listing.call_args_list} == {str(shop.path / "a")}
    assert shop.zone.ask("reload", "shop", "--all", "--yes")["rows_committed"] == 2
    assert shop.zone.call("healthcheck").exit_code == shop.zone.call("verify", shop.path).exit_code == 0
    (source,) = yaml.safe_load(shop.zone.call("dbt-sources").stdout)["sources"]
    keys = [table["config"]["meta"]["dagster"]["asset_key"] for table in source["tables"]]
    assert keys == [["shop", "raw_a"], ["shop", "raw_b"]]
    assert shop.zone.call("run", "shop/nope").exit_code == 2
    assert shop.findings() == set()


def test_a_folder_that_vanishes_loses_nothing(shop):
    shop["a"].full(orders([1]))
    shop.zone.call("run")
    shutil.move(shop.path / "a", shop.zone.root / "a")
    assert shop.zone.call("run").exit_code == 0
    assert (shop.tables(), shop.findings()) == ({"raw_a": [1]}, {("export_missing", "a")})
    shutil.move(shop.zone.root / "a", shop.path / "a")
    assert shop.zone.call("run").exit_code == 0
    assert (shop.tables(), shop.findings()) == ({"raw_a": [1]}, set())


def test_folders_never_share_a_table(shop):
    shop["a-b"].full(orders([1]))
    shop.zone.call("run")
    for number, folder in enumerate(["a_b", "x y", "X.Y", "заказы", "bad\nname", "day=1", ".hidden"], 2):
        shop[folder].full(orders([number]))
    assert shop.zone.call("run").exit_code == 1
    assert shop.tables() == {"raw_a_b": [1], "raw_заказы": [5]}
    taken = {("table_taken", folder) for folder in ("a_b", "x y", "X.Y")}
    assert shop.findings() == {*taken, ("export_misnamed", "bad\\nname"), ("export_misplaced", "day=1")}
    assert shop.zone.call("run", "shop/a_b").exit_code == 2
    shop.configure(exports={"a_b": {"dest_table": "other"}, "x y": {"dest_table": "raw_x_y"}})
    shop.zone.call("run")
    assert shop.tables() == {"raw_a_b": [1], "raw_заказы": [5], "other": [2], "raw_x_y": [3]}


def test_an_export_does_not_take_another_entrys_table(shop):
    shop["a"].full(orders([1]))
    entries = {"shop": {"dir": "exports", "dest_table": "{export}"}, "one": {"dir": ".", "dest_table": "A"}}
    shop.zone.set(rivet=entries)
    assert shop.zone.call("run", "shop").exit_code == 1
    assert shop.findings() == {("table_taken", "a")}


def test_a_misspelt_folder_is_reported_and_lets_no_protected_column_through(shop):
    for folder in ("customers", "orders"):
        shop[folder].full(orders([1]))
    shop.configure(exports={"custmers": {"exclude_columns": ["note"]}, "ordres": {"keys": ["id"]}})
    done = shop.zone.call("run")
    assert (done.exit_code, list(shop.tables())) == (1, ["raw_orders"])
    assert "Did you mean 'orders'?" in done.output


def test_a_column_of_the_entry_must_be_in_some_export(shop):
    shop["a"].full(pa.table({"id": [1]}))
    shop["b"].full(orders([2]))
    shop.configure(exclude_columns=["ntoe"])
    done = shop.zone.call("run")
    assert (done.exit_code, shop.tables()) == (2, {})
    assert "Did you mean 'note'?" in done.output
    (shop.zone.root / "audit.db").unlink()
    shop.configure(exclude_columns=["note"])
    assert shop.zone.call("run").exit_code == 0
    assert shop.tables() == {"raw_a": [1], "raw_b": [2]}
    assert b"note 2" not in (shop.zone.root / "warehouse.sqlite").read_bytes()


def test_exports_in_an_object_store(shop, bucket):
    shop.configure(**bucket.settings, exports={"b c": {"keys": ["id"], "exclude_columns": ["id2"]}})
    shop["a"].full(orders([1]))
    shop["b c"].incremental(pa.table({"id": [2], "id2": [2]}), high=2)
    bucket.upload(shop.path)
    assert shop.zone.call("run").exit_code == 0
    assert shop.tables() == {"raw_a": [1], "raw_b_c": [2]}
    assert len(yaml.safe_load(shop.zone.call("dbt-sources").stdout)["sources"][0]["tables"]) == 2


def test_init_writes_an_entry_that_runs(shop, monkeypatch):
    shop["a-b"].full(orders([1]))
    shop["a_b"].keyset(orders([2]), low=2, high=2)
    shop["c"].incremental(orders([3]), high=3)
    Export(shop.path / "2024").incremental(pa.table({"id": [1, 1]}), high=1)
    put(shop.path / "notes/a.csv", "x\n")
    monkeypatch.chdir(shop.zone.root)
    assert CliRunner().invoke(cli, ["init", "exports", "--force"]).exit_code == 0
    entry = yaml.safe_load(shop.zone.file.read_text())["rivet"]["exports"]
    assert entry["exports"] == {
        "2024": {"ignore": True},
        "a-b": {"dest_table": "raw_a_b_1"},
        "a_b": {"keyset": "replace", "dest_table": "raw_a_b_2"},
        "c": {"keys": ["id"]},
        "notes": {"ignore": True},
    }
    shop.zone.file.write_text(yaml.safe_dump({"rivet": {"exports": entry | {"settle_seconds": 0}}}))
    assert (shop.zone.call("run").exit_code, shop.zone.ask("status")["COMMITTED"]) == (0, 3)
