"""Many Rivet exports under a real `dagster dev`, whose runs load the definitions anew."""

import dagster as dg
import httpx

from tests.deployment.test_platform_ui import RELOAD
from tests.support.browser import PATIENCE_MS, sees
from tests.support.deployment import dagster_dev, home, served_keys
from tests.support.exports import Exports
from tests.support.rivet import flip_byte, orders, parts_of
from tests.support.tools import wait_for
from tests.support.zone import put

DEFINITIONS = "import filedge_dagster\ndefs = filedge_dagster.load_definitions('filedge.yaml')\n"


def test_a_folder_that_appears_later_loads_and_is_drawn_after_a_reload(tmp_path, page):
    def has_settled(key):
        is_made = instance.get_latest_materialization_event(dg.AssetKey.from_user_string(key))
        return is_made and all(run.is_finished for run in instance.get_runs())

    shop = Exports(tmp_path)
    shop.configure(sensor_interval_seconds=5, exports={"a": {"keys": []}})
    shop["a"].incremental(orders([1]), high=1)
    flip_byte(parts_of(shop["a"].incremental(orders([2, 3]), low=1, high=3))[0])
    put(tmp_path / "definitions.py", DEFINITIONS)
    page.set_default_timeout(PATIENCE_MS)
    with (
        dagster_dev(tmp_path, "-f", "definitions.py") as port,
        dg.DagsterInstance.from_config(str(home(tmp_path))) as instance,
    ):
        site = f"http://127.0.0.1:{port}"
        wait_for(lambda: has_settled("shop/raw_a"), "the first load", 300)
        assert instance.get_runs()[-1].status is dg.DagsterRunStatus.FAILURE
        page.goto(f"{site}/assets/shop/a/export")
        sees(page, "refused: part_fingerprint_mismatch")

        shop["b"].full(orders([4]))
        wait_for(lambda: shop.zone.ask("status")["COMMITTED"] == 2, "the new export", 300)
        assert instance.get_runs()[0].asset_selection == {dg.AssetKey(["shop", "exports"])}
        assert "shop/raw_b" not in served_keys(port)
        wait_for(lambda: has_settled("shop/exports"), "the end of that run", 300)
        httpx.post(f"{site}/graphql", json={"query": RELOAD}, timeout=120, trust_env=False)
        wait_for(lambda: has_settled("shop/raw_b"), "the new table's page", 300)
        assert shop.tables() == {"raw_a": [1], "raw_b": [4]}
