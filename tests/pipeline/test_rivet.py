"""Rivet runs through the engine, from a builder that needs no binary."""

import shutil
import time
from unittest.mock import patch

import pyarrow as pa
import pytest

from filedge_dagster.storage.local import LocalFolder
from tests.support.rivet import Export, edit, flip_byte, orders, parts_of, remove_run
from tests.support.zone import Zone


class Shop:
    """The entry `shop`, which loads `export/` into `orders`."""

    def __init__(self, zone):
        self.zone = zone
        self.export = Export(zone.root / "export")
        self.export.path.mkdir()
        self.configure()

    def configure(self, **keys):
        entry = {"dir": "export", "dest_table": "orders", "settle_seconds": 0, "keys": [], **keys}
        self.zone.set(pipelines={}, rivet={"shop": entry})

    def run(self, **options):
        """The codes of what failed."""
        return [problem.partition(":")[0] for problem in self.zone.run("shop", **options).problems]

    def ids(self):
        return self.zone.ids("orders")

    def rows(self, columns="id, note"):
        return self.zone.rows(columns, "orders")

    def call(self, command, manifest):
        done = self.zone.call(command, manifest.name, *["--yes"] * (command != "requeue"))
        assert done.exit_code == 0, done.output

    def is_sound(self):
        return self.zone.call("reconcile").exit_code == self.zone.call("status", "--check").exit_code == 0


@pytest.fixture
def shop(tmp_path):
    return Shop(Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"}))


@pytest.fixture
def any_shop(any_zone):
    return Shop(any_zone)


def damage(manifest):
    """Damages the run's first part, and mends it if called again."""
    flip_byte(parts_of(manifest)[0])


def test_a_whole_copy_replaces_the_one_before_even_if_it_is_empty(any_shop):
    shop = any_shop
    shop.export.full(orders([9]))
    shop.export.full(orders([1, 2]), orders([3]))
    assert shop.zone.run("shop").rows_committed == 3
    shop.export.full(orders([2, 4]))
    assert (shop.run(), shop.ids()) == ([], [2, 4])
    shop.export.full()
    assert (shop.run(), shop.ids()) == ([], [])
    assert shop.is_sound()


def test_only_listed_parts_load_and_all_or_none(shop):
    first = shop.export.incremental(orders([1]), high=1)
    shutil.copy(parts_of(first)[0], shop.export.path / "stray.parquet")
    flip_byte(parts_of(shop.export.incremental(orders([2]), orders([3]), low=1, high=3))[1])
    assert (shop.run(), shop.ids()) == (["part_fingerprint_mismatch"], [1])
    assert "untracked_part" in shop.zone.findings()


def test_each_partition_replaces_only_itself(shop):
    days = [Export(shop.export.path / f"day={day}") for day in (1, 2, 3)]
    for number, day in enumerate(days):
        day.full(orders([number]))
    shop.run()
    days[0].full(orders([10]))
    days[2].full(orders([11]))
    days[2].full(orders([12]))
    assert (shop.run(), shop.ids()) == ([], [1, 10, 12])
    assert shop.is_sound()


@pytest.mark.parametrize("keys", [[], ["id"]])
def test_splits_and_resplits(shop, keys):
    shop.configure(keys=keys)
    shop.export.full(orders([1, 5, 9], "whole"))
    shop.run()
    for number, (id_, lo, hi) in enumerate([(1, None, 3), (5, 3, 6), (9, 6, None)]):
        shop.export.unit(number, orders([id_], "three"), lo=lo, hi=hi)
    assert (shop.run(), shop.rows("note")) == ([], [("three 1",), ("three 5",), ("three 9",)])
    shop.export.unit(1, orders([4], "again"), lo=3, hi=6)
    assert (shop.run(), shop.ids()) == ([], [1, 4, 9])
    shop.export.unit(0, orders([2, 5]), hi=5)
    assert (shop.run(), shop.ids()) == (["range_gap"], [1, 4, 9])
    shop.export.unit(1, orders([8]), lo=5)
    assert (shop.run(), shop.ids()) == ([], [2, 5, 8])
    assert shop.is_sound()


def test_no_unit_loads_for_as_long_as_one_is_damaged(shop):
    shop.export.full(orders([1, 9]))
    shop.run()
    shop.export.unit(0, orders([2]), hi=5)
    damage(unit := shop.export.unit(1, orders([8]), lo=5))
    assert (shop.run(), shop.ids()) == (["part_fingerprint_mismatch"], [1, 9])
    assert (shop.run(), shop.ids()) == ([], [1, 9])
    damage(unit)
    assert (shop.run(), shop.ids()) == ([], [2, 8])
    assert shop.is_sound()


@pytest.mark.parametrize(("keyset", "low", "ids"), [("replace", 1, [1, 2, 3]), ("add", 2, [3])])
def test_keyset_loads_once_it_is_declared(shop, keyset, low, ids):
    shop.export.keyset(orders([1, 2]), low=1, high=2)
    shop.export.keyset(orders(ids), low=low, high=3)
    assert (shop.run(), shop.ids()) == (["keyset_undeclared"] * 2, [])
    shop.configure(keyset=keyset)
    assert (shop.run(), shop.ids()) == ([], [1, 2, 3])
    assert shop.is_sound()


def test_the_copy_before_a_damaged_one_stands_in_until_it_is_mended(shop):
    shop.export.full(orders([1]))
    damage(newest := shop.export.full(orders([2])))
    assert (shop.run(), shop.ids()) == (["part_fingerprint_mismatch"], [1])
    damage(newest)
    assert (shop.run(), shop.ids()) == ([], [2])
    assert shop.is_sound()


def test_an_old_copy_does_not_join_a_newer_one_that_has_left_the_folder(shop):
    damage(old := shop.export.full(orders([1])))
    new = shop.export.full(orders([2]))
    shop.run()
    remove_run(new)
    shutil.copy(old, shop.export.path / "manifest.json")
    shop.export.seal()
    damage(old)
    assert (shop.run(), shop.ids()) == ([], [2])


def test_a_restart_is_refused(shop):
    shop.export.incremental(orders([1, 2]), high=2)
    shop.export.incremental(orders([1, 2, 3]), high=3)
    shop.export.incremental(orders([4]), low=3, high=4)
    assert (shop.run(), shop.ids()) == (["export_restarted"] * 2, [1, 2])


def test_a_restart_into_an_emptied_prefix_is_refused_until_the_old_runs_are_retracted(shop):
    old = shop.export.incremental(orders([1, 2]), high=2)
    shop.run()
    shutil.rmtree(shop.export.path)
    new = [
        shop.export.incremental(orders([1, 2, 3]), high=3),
        shop.export.incremental(orders([4]), low=3, high=4),
    ]
    assert (shop.run(), shop.ids()) == (["export_restarted"] * 2, [1, 2])
    shop.call("retract", old)
    for manifest in new:
        shop.call("requeue", manifest)
    assert (shop.run(), shop.ids()) == ([], [1, 2, 3, 4])
    assert shop.is_sound()


def test_a_second_baseline_by_keys_keeps_the_changes_that_follow_it(any_shop):
    shop = any_shop
    shop.configure(keys=["id"])
    shop.export.baseline(orders([1, 2]))
    shop.export.changes(("update", "0/10", 1, "old"), ("insert", "0/11", 3, "gone since"))
    assert (shop.run(), shop.ids()) == ([], [1, 2, 3])
    baseline = shop.export.baseline(orders([1, 2], "new"))
    shop.export.changes(("delete", "0/20", 2, None), ("insert", "0/21", 4, "late"))
    aside = (shop.export.path / "snapshot").rename(shop.zone.root / "aside")
    shop.run()
    aside.rename(baseline.parent)
    assert (shop.run(), shop.rows()) == ([], [(1, "new 1"), (4, "late")])
    assert shop.is_sound()


def test_a_second_baseline_in_a_log(shop):
    shop.export.baseline(orders([1]))
    shop.export.changes(("insert", "0/10", 2, "old"))
    shop.run()
    shop.export.baseline(orders([1, 2]))
    shop.export.changes(("delete", "0/20", 3, None))
    assert (shop.run(), shop.rows("id, __op")) == ([], [(1, None), (2, None), (3, "delete")])


def test_changes_wait_for_a_damaged_baseline(shop):
    shop.configure(keys=["id"])
    damage(baseline := shop.export.baseline(orders([1, 2])))
    changes = shop.export.changes(("delete", "0/10", 1, None))
    assert (shop.run(), shop.run(), shop.ids()) == (["part_fingerprint_mismatch"], [], [])
    assert "waits for run" in shop.zone.ask("lineage", changes.name)["error_message"]
    damage(baseline)
    assert (shop.run(), shop.ids()) == ([], [2])


def test_by_keys_a_run_that_is_mended_late_does_not_undo_a_later_one(any_shop):
    shop = any_shop
    shop.configure(keys=["id"])
    damage(first := shop.export.incremental(orders([1, 2], "old"), high=2))
    shop.export.incremental(orders([1], "new"), low=2, high=3)
    shop.run()
    damage(first)
    assert (shop.run(), shop.rows()) == ([], [(1, "new 1"), (2, "old 2")])


def test_a_key_that_is_no_column(shop):
    shop.configure(keys=["number"])
    shop.export.full(orders([1]))
    assert shop.run() == ["missing_column"]


def test_a_run_being_written_is_waited_for_and_then_reported(shop):
    shop.export.full(orders([1]))
    shop.export.full(orders([2]), seal=False)
    result = shop.zone.run("shop", wait_for_manifests=True)
    assert (result.problems, result.waiting, shop.ids()) == ([], 1, [1])
    with patch("time.time", return_value=time.time() + 61):
        assert shop.run(wait_for_manifests=True) == ["success_marker_stale"]
    shop.export.seal()
    assert (shop.run(), shop.ids()) == ([], [2])
    assert shop.is_sound()


def test_a_failed_run_alerts_once_and_is_history_after_a_good_one(shop, inbox):
    shop.zone.set(alerts=[{"to": [inbox.address()], "sources": ["postgres/*"]}])
    shop.export.full(orders([1]))
    shop.export.full(orders([2]), status="failed")
    assert [shop.zone.call("run").exit_code for _ in range(2)] == [1, 0]
    assert (shop.ids(), shop.is_sound()) == ([1], False)
    shop.export.full(orders([3]))
    assert (shop.zone.call("run").exit_code, shop.ids(), shop.is_sound()) == (0, [3], True)
    [alert] = inbox.texts()
    assert "run_not_successful" in alert


@pytest.mark.parametrize("keys", [[], ["id"]])
def test_a_dropped_table_and_a_lost_audit(shop, keys):
    shop.configure(keys=keys)
    shop.export.baseline(orders([9]))
    shop.export.baseline(orders([1, 2]))
    shop.export.changes(("delete", "0/10", 1, None), ("insert", "0/11", 3, "x"))
    shop.run()
    expected = shop.ids()
    assert expected == ([2, 3] if keys else [1, 1, 2, 3])
    shop.zone.sql("drop table orders")
    assert (shop.run(), shop.ids()) == ([], expected)
    for path in shop.zone.root.glob("audit.db*"):
        path.unlink() if path.is_file() else None
    result = shop.zone.run("shop")
    assert (result.problems, result.committed, shop.ids()) == ([], 0, expected)
    assert shop.is_sound()


def test_an_entry_that_only_verifies_loads_once_it_has_a_table(shop):
    shop.configure(dest_table=None)
    shop.export.incremental(orders([1]), high=1)
    damage(second := shop.export.incremental(orders([2]), low=1, high=2))
    assert (shop.run(), shop.run()) == (["part_fingerprint_mismatch"], [])
    damage(second)
    assert (shop.run(), shop.zone.ask("status")["COMMITTED"]) == ([], 2)
    assert not (shop.zone.root / "warehouse.sqlite").exists()
    shop.configure()
    assert (shop.run(), shop.ids()) == ([], [1, 2])


@pytest.mark.parametrize("table", ["orders", None])
def test_damage_after_loading_is_reported_once_and_keeps_the_rows(shop, table):
    shop.configure(dest_table=table)
    manifest = shop.export.full(orders([1]))
    shop.run()
    damage(manifest)
    assert (shop.run(), shop.run()) == (["part_fingerprint_mismatch"], [])
    assert (list(shop.zone.findings()), shop.ids()) == (["part_fingerprint_mismatch"], [1] if table else [])
    damage(manifest)
    assert (shop.run(), shop.zone.findings()) == ([], {})


@pytest.mark.parametrize("keys", [[], ["id"]])
def test_columns_may_come_and_go(any_shop, keys):
    shop = any_shop
    shop.configure(keys=keys)
    shop.export.incremental(orders([1]), high=1)
    shop.export.incremental(pa.table({"id": [2], "Paid": [2.5]}), low=1, high=2)
    assert shop.run() == []
    assert shop.zone.findings()["schema_changed"]["message"] == "added Paid (double); removed note (string)"
    shop.export.incremental(pa.table({"id": [3]}), low=2, high=3)
    shop.run()
    assert shop.rows('id, note, "Paid"') == [(1, "note 1", None), (2, None, 2.5), (3, None, None)]
    shop.export.incremental(pa.table({"id": [4]}), low=3, high=4)
    assert (shop.run(), shop.zone.findings()) == ([], {})


def test_a_retyped_column_is_refused_until_the_table_is_dropped(shop):
    shop.export.full(orders([1]))
    shop.run()
    retyped = shop.export.full(pa.table({"id": [2], "note": [7]}))
    assert (shop.run(), shop.ids()) == (["schema_mismatch"], [1])
    shop.zone.sql("drop table orders")
    shop.call("requeue", retyped)
    assert (shop.run(), shop.rows()) == ([], [(2, 7)])
    assert shop.is_sound()


def test_retract_and_reload(shop):
    first = shop.export.incremental(orders([1]), high=1)
    shop.export.incremental(orders([2]).append_column("extra", [[1]]), low=1, high=2)
    shop.run()
    shop.call("retract", first)
    damage(first)
    assert (shop.run(), shop.ids(), shop.is_sound()) == ([], [2], True)
    damage(first)
    shop.call("reload", first)
    shop.call("reload", first)
    assert (shop.ids(), shop.is_sound()) == ([1, 2], True)


def test_a_run_that_is_rewritten_replaces_its_own_rows(shop):
    first = shop.export.incremental(orders([1]), high=1)
    shop.run()
    run_id = shop.zone.ask("lineage", first.name)["source_manifest"]["external_run_id"]
    again = shop.export.incremental(orders([1, 2]), high=2, run_id=run_id)
    again.replace(first)
    assert (shop.run(), shop.ids()) == ([], [1, 2])


def test_two_tables_in_one_entry_are_refused(shop):
    Export(shop.export.path / "a", table="orders").full(orders([1]))
    Export(shop.export.path / "b", table="people").full(orders([2]))
    assert (shop.run(), shop.ids()) == (["several_sources"], [])


def test_the_parts_of_an_unchanged_run_are_not_read_again(shop):
    shop.export.incremental(orders([1]), high=1)
    second = shop.export.incremental(orders([2]), low=1, high=2)
    edit(second, lambda manifest: manifest["parts"][0].update(content_md5="AAAA"))
    shop.run()

    def parts_read():
        with patch.object(
            LocalFolder, "_descriptor", autospec=True, side_effect=LocalFolder._descriptor
        ) as opened:
            shop.run()
        return {call.args[1] for call in opened.call_args_list if call.args[1].endswith(".parquet")}

    assert parts_read() == set()
    third = shop.export.incremental(orders([3]), low=2, high=3)
    assert parts_read() == {parts_of(third)[0].name}


def test_an_incremental_run_waits_until_keys_says_what_an_update_does(shop):
    shop.configure(keys=None)
    shop.export.incremental(orders([1, 2]), high=2)
    shop.export.incremental(orders([2, 3]), low=2, high=3)
    assert (shop.run(), shop.ids()) == (["keys_undeclared"] * 2, [])
    shop.configure(keys=["id"])
    assert (shop.run(), shop.ids(), shop.is_sound()) == ([], [1, 2, 3], True)
