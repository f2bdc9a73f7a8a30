"""The plugin inside a team's code location, under a real `dagster dev` and in a real browser."""

import dagster as dg
import httpx
from playwright.sync_api import expect

from tests.support import moose
from tests.support.browser import PATIENCE_MS, sees
from tests.support.deployment import dagster_dev, home, metadata, served_keys
from tests.support.tools import wait_for
from tests.support.zone import COLUMNS, event, put, rows_csv

DEFINITIONS = """
from pathlib import Path
import dagster as dg
from filedge_dagster import build_definitions, load_project

@dg.failure_hook
def page_on_call(context):
    Path("paged").write_text(context.op.name)

@dg.asset
def fetcher(): ...

defs = dg.Definitions.merge(
    dg.Definitions([fetcher]),
    build_definitions(load_project("filedge.yaml"), hooks={page_on_call}, executor=dg.in_process_executor),
)
"""
RELOAD = 'mutation { reloadRepositoryLocation(repositoryLocationName: "definitions.py") { __typename } }'
SENSORS = """{ repositoriesOrError { ... on RepositoryConnection { nodes {
    sensors { name sensorState { id status } } } } } }"""


def test_a_team_runs_it_in_their_code_location(zone, page, inbox):
    def ask(query):
        url = f"http://127.0.0.1:{port}/graphql"
        return httpx.post(url, json={"query": query}, timeout=120, trust_env=False).json()["data"]

    def alert_sensor():
        (repository,) = ask(SENSORS)["repositoriesOrError"]["nodes"]
        (sensor,) = (sensor for sensor in repository["sensors"] if "alerts" in sensor["name"])
        return sensor

    def has_rows(count):
        loaded = instance.get_latest_materialization_event(dg.AssetKey(["raw", "orders"]))
        return loaded and metadata(instance, "raw/orders")["dagster/row_count"] == count

    def is_idle():
        return all(run.is_finished for run in instance.get_runs())

    def name_node(name):
        document = moose.manifest() | {"nodes": [moose.new_node("stream", name)], "edges": []}
        moose.write(zone.root / "app", document)

    mail = COLUMNS[1] | {"description": "Where receipts go", "privacy_tags": ["pii_email"]}
    keys = {
        "asset_key": "raw/orders",
        "group_name": "banks",
        "description": "Settled orders",
        "deps": ["fetcher"],
    }
    zone.configure(columns=[COLUMNS[0], mail], **keys)
    zone.set(
        defaults={"owners": ["team:treasury"], "run_tags": {"team": "pay"}, "sensor_interval_seconds": 5},
        moose={"app": {"dir": "app"}},
        links=[{"from": "raw/orders", "to": "app/sales"}],
        alerts=[{"to": [inbox.address()]}],
    )
    name_node("sales")
    zone.drop("a.csv", rows_csv(1), event())
    put(zone.root / "definitions.py", DEFINITIONS)
    page.set_default_timeout(PATIENCE_MS)
    with (
        dagster_dev(zone.root, "-f", "definitions.py") as port,
        dg.DagsterInstance.from_config(str(home(zone.root))) as instance,
    ):
        site = f"http://127.0.0.1:{port}"
        assert "source/api/shop" in served_keys(port)
        wait_for(lambda: has_rows(1) and is_idle(), "the first load", 300)

        page.goto(f"{site}/assets/raw/orders")
        for text in (
            "Settled orders",
            "treasury",
            "banks",
            "Where receipts go",
            "privacy/pii_email",
            "filedge.yaml",
        ):
            sees(page, text)
        page.set_viewport_size({"width": 2400, "height": 1200})
        page.goto(f"{site}/assets/app/sales?view=lineage&lineageScope=upstream&lineageDepth=9")
        graph = page.locator("svg", has=page.locator("foreignObject")).first
        for name in ("fetcher", "shop", "landed", "orders"):
            sees(graph, name, exact=True)
        sees(graph, "Materialized")
        expect(graph.get_by_text("Loading")).to_have_count(0, timeout=PATIENCE_MS)
        expect(graph.get_by_text("Unsynced")).to_have_count(0, timeout=PATIENCE_MS)
        statuses = {node["staleStatus"] for node in ask("{ assetNodes { staleStatus } }")["assetNodes"]}
        assert "STALE" not in statuses

        # The producer renames the linked node, while a good file and a bad one land.
        stopped = alert_sensor()
        ask(f'mutation {{ stopSensor(id: "{stopped["sensorState"]["id"]}") {{ __typename }} }}')
        name_node("sales_v2")
        zone.drop("bad.csv", "id,name\nx,y\n", event())
        zone.drop("b.csv", rows_csv(2), event())
        check = dg.AssetCheckKey(dg.AssetKey(["app", "manifest"]), "links")

        def names_the_link():
            record = instance.get_latest_asset_check_evaluation_record(check)
            return record and record.status.name == "FAILED"

        wait_for(lambda: has_rows(2) and names_the_link() and is_idle(), "the second load", 300)
        assert (zone.root / "paged").read_text().startswith("orders_")
        assert {run.tags["team"] for run in instance.get_runs()} == {"pay"}

        zone.set(moose={"app": {"dir": "app"}, "aaa": {"dir": "later", "sensor_status": "stopped"}})
        ask(RELOAD)
        wait_for(lambda: {"app/sales_v2", "aaa/manifest"} <= set(served_keys(port)), "the reload")
        sensor = alert_sensor()
        assert (sensor["name"], sensor["sensorState"]["status"]) == (stopped["name"], "STOPPED")
        page.goto(f"{site}/assets/app/manifest?view=checks&checkDetail=links")
        sees(page, "there is no asset 'app/sales'. Did you mean 'app/sales_v2'?")
