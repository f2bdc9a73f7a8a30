"""Many Rivet exports in one entry, as Dagster runs them."""

import shutil
from unittest.mock import patch

import dagster as dg
import pyarrow as pa
import pytest

from filedge_dagster import RivetResource
from filedge_dagster.storage.local import LocalFolder
from tests.support.deployment import QUIET, definitions, materialize, metadata
from tests.support.exports import Exports
from tests.support.rivet import flip_byte, orders, parts_of


class Location(Exports):
    def __init__(self, root, instance):
        super().__init__(root)
        self.instance, self.cursor = instance, None

    def reload(self):
        self.defs = definitions(self.zone)
        self.graph = self.defs.resolve_asset_graph()
        return {key.to_user_string() for key in self.graph.get_all_asset_keys()}

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        self.last = self.defs.resolve_sensor_def("shop_sensor").evaluate_tick(context)
        self.cursor = self.last.cursor
        return self.last.run_requests

    def work(self):
        """Runs what the sensor asks for, and returns the selected keys. After it, the sensor is quiet."""
        [request] = self.tick()
        job = self.defs.resolve_job_def("shop_job").get_subset(
            asset_selection=set(request.asset_selection), asset_check_selection=set(request.asset_check_keys)
        )
        self.result = job.execute_in_process(QUIET, self.instance, tags=request.tags, raise_on_error=False)
        assert self.tick() == []
        return {key.to_user_string().removeprefix("shop/") for key in request.asset_selection}

    def unhappy(self):
        evaluations = self.result.get_asset_check_evaluations()
        return {
            (e.asset_key.to_user_string(), e.check_name): e.description for e in evaluations if not e.passed
        }

    def repair(self, action, target):
        config = {"action": action, "target": target, "reason": "a test"}
        job = self.defs.resolve_job_def("shop_repair")
        return job.execute_in_process(config, self.instance, raise_on_error=False).success


@pytest.fixture
def shop(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Location(tmp_path, instance)


def test_one_job_and_sensor_run_only_what_changed(shop):
    shop.configure(expect_every="1d", owners=["team:a"], exports={"b": {"owners": ["team:b"]}})
    for folder in "ab":
        shop[folder].full(orders([1]))
    shop.reload()
    assert [job.name for job in shop.defs.jobs] == ["shop_job", "shop_repair"]
    assert shop.graph.get(dg.AssetKey(["shop", "raw_b"])).owners == ["team:b"]
    assert shop.work() == {"exports", "a/export", "raw_a", "b/export", "raw_b"}
    shop["b"].full(orders([2]))
    assert shop.work() == {"b/export", "raw_b"}
    assert (shop.result.success, shop.tables()) == (True, {"raw_a": [1], "raw_b": [2]})
    with patch.object(LocalFolder, "list", autospec=True, side_effect=LocalFolder.list) as listing:
        assert "source/postgres/public.a" in shop.reload()
    assert [call.args[1:] for call in listing.call_args_list] == [(1,)]
    assert shop.defs.resolve_job_def("shop_reconcile").execute_in_process(QUIET, shop.instance).success


def test_a_damaged_run_is_marked_is_not_counted_and_stops_no_other(shop):
    shop.configure(keys=[])
    shop["a"].incremental(orders([1]), high=1)
    flip_byte(parts_of(shop["a"].incremental(orders([2, 3]), low=1, high=3))[0])
    shop["b"].full(orders([4]))
    shop.reload()
    shop.result = materialize(shop.defs, shop.instance)
    assert (shop.result.success, shop.tables()) == (False, {"raw_a": [1], "raw_b": [4]})
    facts = metadata(shop.instance, "shop/a/export")
    assert (facts["dagster/row_count"], facts["refused_runs"]) == (1, 1)
    assert {key for key, _ in shop.unhappy()} == {"shop/a/export", "shop/raw_a"}
    assert "`shop_repair`" in shop.unhappy()["shop/raw_a", "deliveries"]


def test_a_new_folder_loads_before_the_graph_has_it(shop):
    assert shop.reload() == {"shop/exports"}
    shop["a"].full(orders([1]))
    flip_byte(part := parts_of(shop["b"].full(orders([2])))[0])
    assert (shop.work(), shop.tables()) == ({"exports"}, {"raw_a": [1]})
    assert "The graph lacks shop/a, shop/b" in shop.last.skip_message
    assert "b/" in shop.unhappy()["shop/exports", "verified"]
    flip_byte(part)
    assert (shop.work(), shop.unhappy(), shop.result.success) == ({"exports"}, {}, True)
    assert "shop/raw_b" in shop.reload()
    shop.work()
    assert metadata(shop.instance, "shop/raw_b")["dagster/row_count"] == 1


def test_a_vanished_folder_keeps_its_assets(shop):
    shop["a"].full(orders([1]))
    before = shop.reload()
    shop.work()
    shutil.rmtree(shop.path / "a")
    shop.work()
    assert (shop.result.success, list(shop.unhappy())) == (True, [("shop/exports", "verified")])
    (finding,) = shop.zone.ask("status")["findings"]
    assert shop.repair("acknowledge", finding["id"])
    assert (shop.work(), shop.unhappy()) == ({"exports"}, {})
    shop.path.rmdir()
    assert shop.reload() == before
    assert [request.asset_selection for request in shop.tick()] == [[dg.AssetKey(["shop", "exports"])]]


def test_odd_folder_names_and_links(shop):
    shop.configure(dest_table="{export}", exports={"a b": {"dest_table": "spaced"}})
    folders = ["a b", "a_b", "exports", "日本", "中国", "1.x"]
    for folder in folders:
        shop[folder].full(orders([1]))
    shop.zone.set(
        links=[{"from": "shop/spaced", "to": "shop/a_b/export"}, {"from": "shop/later", "to": "shop/a_b"}]
    )
    shop.reload()
    shop.work()
    assert (shop.result.success, len(shop.tables())) == (True, len(folders))
    assert (
        dg.AssetKey(["shop", "spaced"]) in shop.graph.get(dg.AssetKey(["shop", "a_b", "export"])).parent_keys
    )
    assert "shop/later" in shop.unhappy()["shop/exports", "links"]


def test_one_repair_job_finds_the_export(shop):
    manifest = shop["a"].full(orders([1]))
    shutil.copytree(shop.path / "a", shop.path / "b")
    other = shop["c"].full(orders([2]))
    shop.reload()
    shop.work()
    assert not shop.repair("retract", manifest.name)
    assert shop.repair("retract", f"b/{manifest.name}")
    assert shop.repair("retract", other.name)
    assert shop.tables() == {"raw_a": [1], "raw_b": [], "raw_c": []}
    assert metadata(shop.instance, "shop/raw_c")["dagster/row_count"] == 0
    assert "raw_a" not in shop.work()


def test_exports_in_a_live_run_are_not_asked_for_again(shop):
    for folder in "ab":
        shop[folder].full(orders([1]))
    shop.reload()
    [request] = shop.tick()
    shop.instance.add_run(
        dg.DagsterRun(
            "shop_job",
            status=dg.DagsterRunStatus.STARTED,
            tags=request.tags,
            asset_selection=frozenset(request.asset_selection),
        )
    )
    with RivetResource(project=shop.zone.file, name="shop/a").runner() as runner, runner.context.locked():
        assert [again.asset_selection for again in shop.tick()] == [[dg.AssetKey(["shop", "exports"])]]
    assert shop.tick()[0].asset_selection == request.asset_selection


def test_tags_reach_only_the_tables_that_have_the_column(shop):
    shop.configure(columns=[{"source": "NOTE", "privacy_tags": ["pii"], "description": "Free text"}])
    shop["a"].full(orders([1]))
    shop["b"].full(pa.table({"id": [1]}))
    shop.zone.call("run")
    shop.reload()
    a, b = (shop.graph.get(dg.AssetKey(["shop", f"raw_{folder}"])) for folder in "ab")
    assert ("privacy/pii" in a.tags, "privacy/pii" in b.tags) == (True, False)
    assert [(c.name, c.description) for c in a.metadata["dagster/column_schema"].columns] == [
        ("note", "Free text")
    ]


def test_alerts_go_to_the_entrys_addresses(shop, inbox):
    shop.zone.set(alerts=[{"to": [inbox.address()], "sources": ["shop"]}])
    flip_byte(parts_of(shop["a"].full(orders([1])))[0])
    shop.zone.call("run")
    assert "shop/a" in str(inbox.texts())


def test_the_resource_covers_each_export(shop):
    shop["a"].full(orders([1]))
    shop["b"].incremental(orders([7, 8]), high=8)
    keys = {"dest_table": "raw_{export}", "settle_seconds": 0, "exports": {"b": {"exclude_columns": ["id"]}}}
    resource = RivetResource(dir=shop.path, name="shop", **keys)
    assert dg.AssetKey(["shop", "b", "export"]) in {spec.key for spec in resource.get_asset_specs()}
    events = list(resource.get_events())
    made = {
        e.asset_key.to_user_string(): e.metadata for e in events if isinstance(e, dg.AssetMaterialization)
    }
    assert set(made) == {"shop/exports", "shop/a/export", "shop/b/export"}
    assert made["shop/b/export"]["cursor_range"].value.endswith("***")
    checked = {(e.asset_key, e.check_name) for e in events if isinstance(e, dg.AssetCheckEvaluation)}
    assert checked == {tuple(spec.key) for spec in resource.get_check_specs()}
    own = RivetResource(project=shop.zone.file, name="shop")
    assert (own.run()["committed"], [finding.code for finding in own.status()]) == (1, ["keys_undeclared"])
