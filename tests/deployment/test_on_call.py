"""Someone on call, with a real `dagster dev` and a real browser. Each test carries on from the one before.

SCREENSHOTS names a folder for a picture of a failed check.
"""

import os
from pathlib import Path

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS, sees
from tests.support.deployment import dagster_dev, definitions, home, materialize, metadata
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.tools import program, wait_for
from tests.support.zone import Zone, event, put, rows_csv

DEFINITIONS = """
import dagster as dg
from filedge_dagster import load_definitions

@dg.asset(deps=[["orders", "items"]], automation_condition=dg.AutomationCondition.eager())
def report():
    pass

eager = dg.AutomationConditionSensorDefinition(
    "eager", target="report", minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING
)
defs = dg.Definitions.merge(load_definitions("filedge.yaml"), dg.Definitions([report], sensors=[eager]))
"""
FACETS = {"schema": {"fields": [{"name": "order_key"}]}, "ownership": {"owners": [{"name": "team:shop"}]}}
SHORT = "shop_orders_2026-06-02.csv"


class Site:
    def __init__(self, zone, instance, port):
        self.zone, self.instance, self.address = zone, instance, f"http://127.0.0.1:{port}"

    def wait_for_rows(self, count):
        wait_for(lambda: metadata(self.instance, "orders/items")["dagster/row_count"] == count, "rows", 300)

    def wait_for_runs_to_end(self):
        wait_for(lambda: all(run.is_finished for run in self.instance.get_runs()), "the runs to end", 300)

    def last_materialized(self, *key):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(key))
        return event.timestamp if event else 0


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A command has loaded 111 files. A run has then failed for a short file and a damaged export."""
    program("chromium")
    zone = Zone(tmp_path_factory.mktemp("on_call"), {"type": "sqlite", "path": "warehouse.sqlite"})
    zone.configure(sensor_interval_seconds=1, manifest_wait_seconds=0, expect_every="1d")
    for number in range(110):
        zone.drop(f"old-{number}.csv", rows_csv(number))
    zone.drop("shop_orders_2026-06-01.csv", rows_csv(200), event())
    zone.run()
    zone.drop(SHORT, rows_csv(300, 301), event(record_count=5) | {"outputs": [{"facets": FACETS}]})
    export = Export(zone.root / "export")
    export.incremental(orders([1, 2]), high=2)
    flip_byte(parts_of(export.incremental(orders([3]), low=2, high=3))[0])
    zone.set(rivet={"shop": {"dir": "export", "settle_seconds": 0}})
    put(zone.root / "definitions.py", DEFINITIONS)
    with dg.DagsterInstance.from_config(str(home(zone.root))) as instance:
        assert not materialize(definitions(zone), instance).success
        with dagster_dev(zone.root, "-f", "definitions.py") as port:
            yield Site(zone, instance, port)


@pytest.fixture
def page(page):
    page.set_default_timeout(PATIENCE_MS)
    return page


def open_check(site, page, name):
    page.goto(f"{site.address}/assets/orders/items?view=checks&checkDetail={name}")


def test_the_pages_show_what_a_command_loaded_and_who_sent_it(site, page):
    page.goto(f"{site.address}/assets/orders/items")
    page.get_by_role("row").filter(has_text="all_files").get_by_text("Show JSON").click()
    for name in ("old-0.csv", "old-109.csv"):
        expect(page.get_by_role("dialog")).to_contain_text(f"{name}: loaded", timeout=PATIENCE_MS)
    page.goto(f"{site.address}/assets/source/api/shop")
    for text in ("team:shop", "order_key", SHORT):
        sees(page, text)
    page.goto(f"{site.address}/assets/source/api/shop?view=checks")
    sees(page, "On time: it last delivered")
    page.goto(f"{site.address}/assets/orders/landed")
    sees(page, "the count is compared when the file is read")


def test_a_damaged_rivet_run_is_marked(site, page):
    page.goto(f"{site.address}/assets/shop/export")
    sees(page, "refused: part_")
    sees(page.get_by_text("Row count", exact=True).locator(".."), "2", exact=True)


def test_last_run_stays_red_after_executing_all_checks(site, page):
    open_check(site, page, "ranges")
    sees(page, "Nothing to check")
    page.get_by_role("button", name="Execute all").click()
    sees(page, "Launched run")
    site.wait_for_runs_to_end()
    check = dg.AssetCheckKey(dg.AssetKey(["orders", "items"]), "last_run")
    run_id = site.instance.get_latest_asset_check_evaluation_record(check).run_id
    assert site.instance.get_run_by_id(run_id).is_success
    open_check(site, page, "last_run")
    sees(page, f"record_count_mismatch: {SHORT}")


def test_a_check_gives_the_config_that_mends_the_file_in_the_launchpad(site, page):
    open_check(site, page, "deliveries")
    config = sees(page, "{action: accept").inner_text()
    for text in (
        f"{SHORT}: record_count is 5, but the file has 2",
        "Remedy: Have the file sent again",
        config,
    ):
        expect(sees(page, text)).to_be_in_viewport(ratio=1)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, "check.png"), clip={"x": 0, "y": 0, "width": 1360, "height": 680})
    page.goto(f"{site.address}/locations/definitions.py/jobs/orders_repair/playground")
    page.locator(".CodeMirror").first.click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(config)
    page.get_by_role("button", name="Launch Run").click()
    sees(page, f"Accepted {SHORT}")
    site.wait_for_rows(113)
    site.wait_for_runs_to_end()
    open_check(site, page, "deliveries")
    # The fourth check, `reconciled`, has not seen the new materialization.
    expect(page.get_by_text("Succeeded", exact=True)).to_have_count(3, timeout=PATIENCE_MS)
    page.goto(f"{site.address}/assets/orders/items")
    sees(page, "113", exact=True)
    expect(page.get_by_text("record_count_mismatch")).to_have_count(0)


def test_a_retraction_by_command_shows_and_runs_the_asset_below(site, page):
    site.zone.call("retract", SHORT, "--yes")
    site.wait_for_rows(111)
    retracted = site.last_materialized("orders", "items")
    wait_for(lambda: site.last_materialized("report") > retracted, "the eager asset", 300)
    page.goto(f"{site.address}/assets/orders/items")
    sees(page, "1 retracted")
    sees(page, "111", exact=True)


def test_a_mended_file_leaves_no_trace_and_stays_on_the_page_when_nothing_is_new(site, page):
    site.zone.drop("mended.csv", "id\nx\n")
    wait_for(lambda: site.zone.ask("status")["standing_failures"] == 2, "the refusal", 300)
    site.zone.drop("mended.csv", rows_csv(400), event("api/shop"))
    site.wait_for_rows(112)
    page.goto(f"{site.address}/assets/orders/items")
    sees(page, "mended.csv", exact=True)
    page.get_by_role("button", name="Materialize").first.click()
    sees(page, "Launched run")
    site.wait_for_runs_to_end()
    page.reload()
    for text in ("nothing new", "mended.csv", "api/shop", "export-7"):
        sees(page, text, exact=True)
    expect(page.get_by_text("invalid_value")).to_have_count(0)
