"""As one part of a team's code location: their hooks, executor, keys and assets."""

import dagster as dg
import pytest
import yaml
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from filedge_dagster import FiledgeTranslator, build_definitions, load_definitions, load_project
from filedge_dagster.core.errors import ConfigError
from tests.support import moose
from tests.support.deployment import QUIET, Daemon, checks, definitions, materialize, shown_check
from tests.support.zone import COLUMNS, event, put, rows_csv

LANDED, TABLE = dg.AssetKey(["orders", "landed"]), dg.AssetKey(["orders", "items"])
JOBS = ("orders_job", "orders_reconcile", "orders_repair")
ALERTS = [{"to": ["json://127.0.0.1:9"]}]


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def node(defs, key):
    return defs.resolve_asset_graph().get(dg.AssetKey.from_user_string(key))


def with_app(zone, document=None, **sections):
    moose.write(zone.root / "app", document or moose.manifest())
    zone.set(moose={"app": {"dir": "app", "settle_seconds": 0}}, **sections)


def unsynced(defs, instance):
    """What Dagster's own resolver, which the UI asks, has against the assets."""
    graph = defs.resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    return [cause.reason for key in graph.get_all_asset_keys() for cause in resolver.get_stale_causes(key)]


def test_every_job_has_the_teams_hook_executor_tags_and_pool(zone, instance):
    failed = []

    @dg.failure_hook
    def page(context):
        failed.append(context.op.name)

    zone.configure(run_tags={"team": "pay"}, op_tags={"dagster-k8s/config": {"a": 1}}, pool="warehouse")
    defs = build_definitions(load_project(zone.file), hooks={page}, executor=dg.multiprocess_executor)
    for job in map(defs.resolve_job_def, JOBS):
        assert (job.executor_def.name, job.run_tags["team"]) == ("multiprocess", "pay")
        ops = {(step.definition.pool, step.definition.tags["dagster-k8s/config"]) for step in job.nodes}
        assert ops == {("warehouse", '{"a": 1}')}
    zone.drop("a.csv", "id\nx\n")
    defs.resolve_job_def("orders_job").execute_in_process(QUIET, instance, raise_on_error=False)
    repair = {"action": "retract", "target": "no.csv", "reason": "x"}
    defs.resolve_job_def("orders_repair").execute_in_process(repair, instance, raise_on_error=False)
    zone.drop("b.csv", "id\ny\n")
    zone.drop("c.csv", rows_csv(1))
    materialize(defs, instance)
    assert failed == ["orders_table", "orders_repair_step", "orders_last_run"]


def test_without_an_executor_the_code_location_chooses(zone):
    theirs = dg.Definitions(
        executor=dg.multiprocess_executor.configured({"max_concurrent": 2}, name="theirs")
    )
    merged = dg.Definitions.merge(build_definitions(load_project(zone.file)), theirs)
    assert {merged.resolve_job_def(name).executor_def.name for name in JOBS} == {"theirs"}
    assert {load_definitions(zone.file).resolve_job_def(name).executor_def.name for name in JOBS} == {
        "in_process"
    }


def test_sensors_and_schedules_start_as_the_project_or_the_entry_says(zone):
    zone.set(
        alerts=ALERTS, sensor_status="stopped", moose={"app": {"dir": "app", "sensor_status": "running"}}
    )
    defs = definitions(zone)
    running = [
        each.name for each in (*defs.sensors, *defs.schedules) if each.default_status.name == "RUNNING"
    ]
    assert (running, len(defs.sensors), len(defs.schedules)) == (["app_sensor"], 3, 1)


def test_a_fetcher_runs_first_and_strands_no_file_when_it_is_skipped(zone, instance):
    pages = [rows_csv(1)]

    @dg.asset(output_required=False)
    def fetch():
        if pages:
            zone.drop("a.csv", pages.pop())
            yield dg.MaterializeResult()

    zone.configure(deps=["fetch"])
    daemon = Daemon(zone, instance, fetch)
    result = materialize(daemon.defs, instance)
    assert (zone.ids(), checks(result)["links"].passed) == ([1], True)
    zone.drop("b.csv", rows_csv(2))
    materialize(daemon.defs, instance)
    assert ([run.success for run in daemon.work()], zone.ids()) == ([True], [1, 2])


def test_a_link_from_their_asset_is_drawn_and_not_waited_for(zone, instance):
    @dg.asset
    def broken():
        raise RuntimeError("down")

    zone.set(
        links=[{"from": "broken", "to": "orders/landed"}, {"from": ["crm", "app"], "to": "orders/items"}]
    )
    zone.drop("a.csv", rows_csv(1))
    defs = definitions(zone, broken, dg.AssetSpec(["crm", "app"]))
    assert node(defs, "orders/items").parent_keys == {LANDED, dg.AssetKey(["crm", "app"])}
    assert (checks(materialize(defs, instance))["links"].passed, zone.ids()) == (True, [1])


@pytest.mark.parametrize(
    ("keys", "links", "words"),
    [
        ({"deps": ["fetsh"]}, [], "no asset 'fetsh'"),
        ({}, [("revenu", "orders/landed")], "no asset 'revenu'"),
        ({}, [("orders/items", "revenu")], "no asset 'revenu'"),
        ({}, [("source/api/later", "orders/landed")], "no asset 'source/api/later'"),
        ({}, [("orders/items", "revenue")], "to the deps of revenue"),
        ({}, [("orders/items", "orders/landed")], "closes a cycle"),
        ({}, [("orders/items", "report"), ("elsewhere", "orders/landed")], None),
    ],
)
def test_a_link_that_cannot_be_drawn_is_reported_and_stops_nothing(zone, instance, keys, links, words):
    zone.configure(**keys)
    zone.set(links=[{"from": upstream, "to": downstream} for upstream, downstream in links])
    zone.drop("a.csv", rows_csv(1))
    instance.report_runless_asset_event(dg.AssetMaterialization("elsewhere"))
    (run,) = Daemon(zone, instance, dg.AssetSpec("revenue"), dg.AssetSpec("report", deps=[TABLE])).work()
    check = checks(run)["links"]
    assert (run.success, zone.ids(), check.passed) == (True, [1], not words)
    assert not words or words in check.description


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_a_renamed_moose_node_is_named_by_a_check_and_files_still_load(zone, instance, is_reloaded):
    def nodes(*names):
        return moose.manifest() | {"nodes": [moose.new_node("stream", name) for name in names], "edges": []}

    with_app(zone, nodes("sales"), links=[{"from": "orders/items", "to": "app/sales"}])
    app = Daemon(zone, instance, name="app")
    app.work()
    assert shown_check(instance, "app/manifest", "links").passed
    moose.write(zone.root / "app", nodes("sales_v2"))
    zone.drop("a.csv", rows_csv(1))
    (run,) = Daemon(zone, instance).work()
    assert (zone.ids(), all(check.passed for check in checks(run).values())) == ([1], True)
    (Daemon(zone, instance, name="app") if is_reloaded else app).work()
    Daemon(zone, instance, name="app").work()  # After a reload, a run finds nothing new.
    check = shown_check(instance, "app/manifest", "links")
    assert not check.passed
    assert "no asset 'app/sales'. Did you mean 'app/sales_v2'" in check.description


@pytest.mark.parametrize(
    ("keys", "links", "words"),
    [
        ({"deps": ["orders/items"]}, [], "orders: deps: 'orders/items' comes after orders/landed"),
        ({"asset_key": "orders/landed"}, [], "'orders/landed' is the key of an asset of orders too"),
        ({"asset_key": "raw/other"}, [], "'raw/other' is the key of an asset of"),
        ({}, [{"from": "my asset", "to": "orders/landed"}], "'my asset' is not an asset key"),
        ({}, [{"from": "a", "to": "order/items"}], "Did you mean 'orders/items'.*One end of a link"),
    ],
)
def test_a_key_that_cannot_work_is_refused(zone, keys, links, words):
    zone.configure(**keys)
    other = {"dir": "other", "format": "parquet", "dest_table": "other", "asset_key": ["raw", "other"]}
    zone.set(links=links, pipelines=zone.settings["pipelines"] | {"other": other})
    with pytest.raises(ConfigError, match=words):
        definitions(zone)


def test_a_translator_cannot_give_two_assets_one_key(zone):
    class Same(FiledgeTranslator):
        def get_asset_spec(self, data):
            return data.spec.replace_attributes(key="same")

    with pytest.raises(ConfigError, match="gives orders/landed and orders/items the same key"):
        load_definitions(zone.file, translator=Same())


def test_a_table_is_defined_by_its_entry(zone, instance):
    mail = {
        "source": "name",
        "dest": "email",
        "type": "string",
        "privacy_tags": ["pii"],
        "description": "Who",
    }
    shown = {"owners": ["team:pay"], "group_name": "banks", "tags": {"tier": 1}, "description": "**Paid**"}
    zone.configure(asset_key="app/table", columns=[COLUMNS[0], mail], **shown)
    with_app(zone, links=[{"from": "orders/items", "to": "app/consumption_api"}])
    zone.drop("a.csv", rows_csv(1), event())
    defs = definitions(zone)
    table, landed, source = (node(defs, key) for key in ("app/table", "orders/landed", "source/api/shop"))
    assert (table.parent_keys, table.description) == ({LANDED}, "**Paid**")
    assert [(n.owners, n.group_name, n.tags["tier"]) for n in (table, landed)] == [
        (["team:pay"], "banks", "1")
    ] * 2
    assert (source.owners, source.group_name) == ([], "sources")
    columns = [
        (c.name, c.type, c.description, c.tags) for c in table.metadata["dagster/column_schema"].columns
    ]
    assert columns == [("id", "integer", None, {}), ("email", "string", "Who", {"privacy/pii": ""})]
    assert table.metadata["dagster/table_name"] == "items"
    (place,) = table.metadata["dagster/code_references"].code_references
    assert place.file_path == str(zone.file)
    assert zone.file.read_text().splitlines()[place.line_number - 1] == "  orders:"
    tagged = {
        key.to_user_string()
        for key in dg.AssetSelection.tag("privacy/pii", "", include_sources=True).resolve(
            defs.resolve_asset_graph()
        )
    }
    assert tagged == {"app/table", "app/consumption_api", "app/openapi_spec", "app/client"}
    assert (materialize(defs, instance).success, zone.ids()) == (True, [1])


def test_sources_are_drawn_before_the_first_run(zone):
    zone.drop("a.csv", rows_csv(1), event("api/shop"))
    zone.drop("b.csv", rows_csv(2), event("sftp/bank"))
    zone.drop("c.csv", rows_csv(3), "{")
    before = node(definitions(zone), "orders/landed").parent_keys
    assert not (zone.root / "audit.db").exists()
    zone.run()
    assert (len(before), node(definitions(zone), "orders/landed").parent_keys) == (2, before)


def test_assets_stay_in_sync_when_a_run_and_the_location_know_different_sources(zone, instance):
    location = Daemon(zone, instance)
    zone.drop("a.csv", rows_csv(1), event())
    Daemon(zone, instance).work()  # A run loads the definitions anew.
    assert unsynced(location.defs, instance) == ["removed dependency on source/api/shop"]
    assert (location.work(), unsynced(location.defs, instance)) == ([], [])
    reloaded = Daemon(zone, instance)
    assert (reloaded.work(), unsynced(reloaded.defs, instance)) == ([], [])
    assert (reloaded.tick(), reloaded.last.asset_events) == ([], [])


def test_a_load_that_changes_nothing_leaves_all_in_sync(zone, instance):
    @dg.asset(deps=[TABLE])
    def report():
        pass

    @dg.asset
    def fetch():
        pass

    zone.configure(deps=["fetch"])
    zone.drop("a.csv", rows_csv(1), event())
    daemon = Daemon(zone, instance, report, fetch)
    materialize(daemon.defs, instance)
    zone.drop("copy.csv", rows_csv(1), event())
    daemon.work()
    materialize(daemon.defs, instance, "orders/landed", "orders/items")
    materialize(daemon.defs, instance, "fetch")
    assert (daemon.work(), unsynced(daemon.defs, instance)) == ([], [])
    zone.drop("b.csv", rows_csv(2), event())
    daemon.work()
    assert len(unsynced(daemon.defs, instance)) == 1


def test_the_alert_sensor_keeps_its_name_and_two_projects_merge(zone, monkeypatch):
    def names(defs):
        return [sensor.name for sensor in defs.sensors if "alerts" in sensor.name]

    monkeypatch.chdir(zone.root)
    zone.set(alerts=ALERTS)
    assert names(definitions(zone)) == ["filedge_alerts"]
    zone.set(moose={"aaa": {"dir": "app"}})
    other = put(
        zone.root / "bank/filedge.yaml", yaml.safe_dump({"alerts": ALERTS, "moose": {"b": {"dir": "x"}}})
    )
    both = dg.Definitions.merge(*(build_definitions(load_project(file)) for file in (zone.file, other)))
    dg.Definitions.validate_loadable(both)
    assert names(both) == ["filedge_alerts", "filedge_alerts_bank"]
    zone.set(alert_sensor_name="filedge_alerts_orders")
    assert names(definitions(zone)) == ["filedge_alerts_orders"]


def test_a_changed_link_is_judged_at_the_next_tick_without_a_run(zone, instance):
    zone.set(links=[{"from": "revenu", "to": "orders/landed"}])
    daemon = Daemon(zone, instance, dg.AssetSpec("revenue"))
    assert (daemon.tick(), shown_check(instance, "orders/landed", "links").passed) == ([], False)
    zone.set(links=[{"from": "revenue", "to": "orders/landed"}])
    daemon = Daemon(zone, instance, dg.AssetSpec("revenue"))
    assert (daemon.tick(), shown_check(instance, "orders/landed", "links").passed) == ([], True)
