"""Precept, Moose and corpus entries under one `dagster dev`, while their manifests change.

The tests run in order: each starts from what the one before has left.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.support import corpus, moose, precept
from tests.support.browser import PATIENCE_MS, sees
from tests.support.deployment import dagster_dev, home, served_keys
from tests.support.tools import program, wait_for
from tests.support.zone import put

DEFINITIONS = """
import dagster as dg
from filedge_dagster import CorpusResource, load_definitions

spare = CorpusResource(dir="memory://user:hush@host/spare", name="spare", storage_options={"key": "hush"})
defs = dg.Definitions.merge(load_definitions("filedge.yaml"), dg.Definitions(resources={"spare": spare}))
"""


class Server(NamedTuple):
    root: Path
    port: int
    instance: dg.DagsterInstance

    def check(self, key, name="verified"):
        """The description of a check's latest result, or nothing."""
        check = dg.AssetCheckKey(dg.AssetKey.from_user_string(key), name)
        record = self.instance.get_latest_asset_check_evaluation_record(check)
        return (record and record.evaluation and getattr(record.evaluation, "description", "")) or ""

    def waits_for(self, key, text, name="verified"):
        wait_for(lambda: text in self.check(key, name), f"{text!r} on {key}", 400)
        wait_for(lambda: all(run.is_finished for run in self.instance.get_runs()), "the runs to end", 400)

    def open(self, page, key, check=None):
        view = f"?view=checks&checkDetail={check}" if check else ""
        page.goto(f"http://127.0.0.1:{self.port}/assets/{key}{view}")
        return page


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program("chromium")
    root = tmp_path_factory.mktemp("observed")
    for workflow in ("billing", "meters"):
        precept.write(root / "nightly", precept.manifest(f"{workflow}-1", workflow=workflow))
    for database in ("manuals", "recipes"):
        corpus.write(root / "rag", stem=database)
    moose.write(root / "app", moose.manifest())
    entries = {"precept": "nightly", "corpora": "rag", "moose": "app"}
    keys = {"settle_seconds": 1, "sensor_interval_seconds": 1}
    put(root / "filedge.yaml", {section: {name: {"dir": name, **keys}} for section, name in entries.items()})
    with (
        dg.DagsterInstance.from_config(str(home(root))) as instance,
        dagster_dev(root, "-f", put(root / "definitions.py", DEFINITIONS)) as port,
    ):
        server = Server(root, port, instance)
        for name in entries.values():
            server.waits_for(f"{name}/manifest", "holds")
        change_every_manifest(root)
        yield server


def change_every_manifest(root):
    precept.write(root / "nightly", precept.manifest("billing-2", state="failed", day=2))
    precept.write(root / "nightly", precept.manifest("billing-2", 2, "failed", day=2))
    precept.write(root / "nightly", precept.manifest("refunds-1", state="failed", workflow="refunds"))
    corpus.write(root / "rag", substrate={"embeddings": {"name": "large"}})
    for path in (root / "rag").glob("recipes.*"):
        shutil.move(path, path.with_stem("cookbook"))
    document = moose.manifest()
    moose.edge(document, "writes")["attrs"] = {"privacy_tags": ["pii"]}
    moose.node(document, "consumption_api")["attrs"]["auth"] = {"method": "none"}
    moose.node(document, "openapi_spec")["id"] = moose.edge(document, "documents")["to"] = "api_docs"
    moose.write(root / "app", document)


def test_only_the_failed_workflow_is_red_and_its_overview_does_not_say_completed(server, page):
    server.waits_for("nightly/billing", "attempt 2 of run billing-2 failed")
    sees(server.open(page, "nightly/billing", "verified"), "bucket is full")
    sees(server.open(page, "nightly/billing"), "The last attempt that succeeded")
    expect(page.get_by_role("row").filter(has=page.get_by_text("state", exact=True))).to_have_count(0)
    page.goto(f"{page.url.partition('?')[0]}?view=events")
    sees(page, "Attempt 2 of run billing-2 failed.")
    page.goto(f"http://127.0.0.1:{server.port}/assets/nightly/meters?view=lineage")
    expect(page.get_by_text("Materialized")).to_have_count(3, timeout=PATIENCE_MS)
    expect(page.get_by_text("Failed")).to_have_count(0)


def test_a_failure_of_a_workflow_that_the_graph_lacks_is_on_a_check_that_the_ui_knows(server, page):
    server.waits_for("nightly/manifest", "refunds-1")
    assert "nightly/refunds" not in served_keys(server.port)
    sees(server.open(page, "nightly/manifest", "verified"), "attempt 1 of run refunds-1 failed")


def test_an_exposure_shows_its_route_and_the_node_its_present_auth(server, page):
    server.waits_for("app/manifest", "Route", "privacy")
    sees(server.open(page, "app/manifest", "privacy"), "sync → table → materialized_view → consumption_api")
    sees(server.open(page, "app/consumption_api"), '"none"')
    expect(page.get_by_text("api_key")).to_have_count(0)
    sees(server.open(page, "app/client"), "upstream", exact=True)


def test_privacy_stays_yellow_while_the_manifest_is_broken(server, page):
    path = server.root / "app/moose/lineage.manifest.json"
    sound = path.read_text()
    put(path, sound[:200])
    server.waits_for("app/manifest", "cannot judge", "privacy")
    sees(server.open(page, "app/manifest", "privacy"), "cannot judge until the manifest is mended")
    sees(page, "an API without auth")
    put(path, sound)


def test_a_changed_embedder_is_named_and_a_renamed_database_can_still_be_materialized(server, page):
    server.waits_for("rag/manuals", "substrate")
    sees(server.open(page, "rag/manuals", "verified"), "embeddings.name went from tiny to large")
    server.open(page, "rag/recipes").get_by_role("button", name="Materialize").first.click(
        timeout=PATIENCE_MS
    )
    sees(page, "Launched run")
    [run] = (run for run in server.instance.get_runs() if "dagster/sensor_name" not in run.tags)
    wait_for(lambda: server.instance.get_run_by_id(run.run_id).is_finished, "the run to end", 400)
    assert server.instance.get_run_by_id(run.run_id).is_success
    sees(server.open(page, "rag/recipes", "verified"), "If it was renamed or removed, reload")


def test_a_resources_page_shows_no_secret(server, page):
    page.goto(f"http://127.0.0.1:{server.port}/locations/definitions.py/resources/spare")
    sees(page, "memory://user:***@host/spare")
    assert "hush" not in page.content()


def test_a_reload_draws_the_new_names_and_moves_the_failure_to_its_own_check(server, page):
    page.goto(f"http://127.0.0.1:{server.port}/deployment/locations")
    page.get_by_role("button", name="Reload").last.click(timeout=PATIENCE_MS)
    keys = wait_for(lambda: "rag/cookbook" in (keys := served_keys(server.port)) and keys, "the reload", 400)
    assert {"nightly/refunds", "app/api_docs"} <= set(keys)
    assert not {"rag/recipes", "app/openapi_spec"} & set(keys)
    server.waits_for("nightly/refunds", "refunds-1")
    sees(server.open(page, "nightly/refunds", "verified"), "attempt 1 of run refunds-1 failed")
    assert "holds" in server.check("nightly/manifest")
