"""The example project in Dagster's real UI. SCREENSHOTS names a folder for a picture of its graph."""

import os
import sys
from pathlib import Path

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS, sees
from tests.support.checkout import call, copy_checkout
from tests.support.deployment import home, metadata, served_keys, serving
from tests.support.tools import free_port, program, wait_for
from tests.support.zone import put

NODES = (
    "wholesaler price_list publish prices payments.charges charges public.orders orders handbook dashboard"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    program("chromium")
    root, port = tmp_path_factory.mktemp("ui"), free_port()
    checkout = copy_checkout(root / "checkout")
    call(sys.executable, "examples/shop/demo.py", cwd=checkout, DAGSTER_HOME=home(root))
    # Without the daemon no sensor runs, so whatever happens next is the button's doing.
    settings = home(root) / "dagster.yaml"
    direct = "run_coordinator: {module: dagster.core.run_coordinator, class: DefaultRunCoordinator}\n"
    put(
        root / "web/dagster.yaml",
        f"{settings.read_text()}{direct}storage: {{sqlite: {{base_dir: {settings.parent}}}}}\n",
    )
    words = "-f", checkout / "definitions.py", "--host", "127.0.0.1", "--port", port
    with serving(root, "dagster-webserver", *words, DAGSTER_HOME=str(root / "web")):
        wait_for(lambda: served_keys(port), "the webserver", 240)
        yield f"http://127.0.0.1:{port}", root


@pytest.fixture
def page(page):
    page.set_default_timeout(PATIENCE_MS)
    return page


def test_the_graph_joins_all_five_formats(site, page):
    page.set_viewport_size({"width": 3300, "height": 1500})
    page.add_init_script("""localStorage.setItem("asset-node-facets", '["checks", "status", "kind-tag"]')""")
    # Only what is upstream of the dashboard is drawn, so each name shows that its format is joined to it.
    page.goto(f"{site[0]}/assets/analytics/dashboard?view=lineage&lineageScope=upstream&lineageDepth=9")
    graph = page.locator("svg", has=page.locator("foreignObject")).first
    for name in NODES.split():
        sees(graph, name, exact=True)
    expect(graph.get_by_text("Materialized")).to_have_count(12, timeout=PATIENCE_MS)
    if folder := os.environ.get("SCREENSHOTS"):
        expect(graph.get_by_text("Loading")).to_have_count(0, timeout=PATIENCE_MS)
        page.screenshot(path=Path(folder, "graph.png"), clip=graph.bounding_box())


def test_a_bad_files_check_is_red_and_names_the_cause(site, page):
    page.goto(f"{site[0]}/assets/payments/charges?view=checks&checkDetail=deliveries")
    sees(page, "record_count_mismatch: 2026-06-03.ndjson: record_count is 20, but the file has 13 records")
    expect(page.get_by_text("Failed", exact=True)).to_have_count(3, timeout=PATIENCE_MS)


def test_materialize_loads_a_new_file(site, page):
    address, root = site
    prices = "isbn,title,price,valid from\n9780000000017,The Salt Road,19.90,2026-07-01\n"
    put(root / "checkout/examples/shop/var/landing/prices/prices_2026-07.csv", prices)
    page.goto(f"{address}/assets/catalog/prices")
    sees(page, "prices_2026-06.csv")
    page.get_by_role("button", name="Materialize").first.click()
    sees(page, "Launched run")
    with dg.DagsterInstance.from_config(str(home(root))) as instance:
        wait_for(lambda: metadata(instance, "catalog/prices")["dagster/row_count"] == 1, "the new snapshot")
        wait_for(lambda: instance.get_runs(limit=1)[0].is_success, "the run to succeed")
    page.reload()
    sees(page, "prices_2026-07.csv")
