"""The job `N_repair`, and the run configs that checks offer for it."""

import re

import dagster as dg
import pytest
import yaml
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from tests.support.deployment import (
    QUIET,
    Daemon,
    definitions,
    materialize,
    metadata,
    observations,
    shown_check,
)
from tests.support.zone import Zone, event, put, rows_csv

TABLE = dg.AssetKey(["orders", "items"])


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def repair(zone, instance, config, name="orders", **tags):
    job = definitions(zone).resolve_job_def(f"{name}_repair")
    return job.execute_in_process(config, instance, raise_on_error=False, tags=tags)


def refusal(result):
    (failed,) = result.get_step_failure_events()
    return failed.step_failure_data.user_failure_data.description


def offered(instance, key, check):
    """The run configs in a check's description, by action."""
    found = re.findall(r"`(\{.*?\})`", shown_check(instance, key, check).description)
    return {config["action"]: config for config in map(yaml.safe_load, found)}


def test_retract_and_reload_show_on_the_tables_page_at_once(zone, instance):
    zone.drop("a.csv", rows_csv(1, 2), event("api/north"))
    zone.drop("b.csv", rows_csv(3), event("api/south"))
    materialize(definitions(zone), instance)
    assert repair(zone, instance, {"action": "retract", "target": "b.csv", "reason": "not ours"}).success
    facts = metadata(instance, "orders/items")
    assert (zone.ids(), facts["dagster/row_count"], facts["outcome"]) == ([1, 2], 2, "1 retracted")
    assert (facts["last_file"], facts["source"]) == ("a.csv", "api/north")
    assert zone.ask("lineage", "b.csv")["history"][-1]["detail"] == "not ours"
    assert repair(zone, instance, {"action": "reload", "target": "b.csv"}).success
    assert (zone.ids(), metadata(instance, "orders/items")["dagster/row_count"]) == ([1, 2, 3], 3)
    runs = Daemon(zone, instance).work()
    assert not [run for run in runs if run.asset_materializations_for_node("orders_table")]
    graph = definitions(zone).resolve_asset_graph()
    assert (
        CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance)).get_status(TABLE).value
        == "FRESH"
    )


def test_a_check_gives_the_config_that_accepts_a_file(zone, instance):
    zone.drop("short.csv", rows_csv(1), event(record_count=2))
    daemon = Daemon(zone, instance)
    daemon.work()
    check = shown_check(instance, "orders/items", "deliveries")
    (row,) = check.metadata["findings"].value
    assert (row["path"], row["code"]) == ("short.csv", "record_count_mismatch")
    assert row["remedy"].startswith("Have the file sent again")
    assert (
        str(zone.root)
        not in check.description + shown_check(instance, "orders/items", "last_run").description
    )
    assert repair(zone, instance, row["repairs"][0]).success
    waiting = shown_check(instance, "orders/items", "deliveries")
    assert (waiting.passed, "waits for the next run" in waiting.description) == (False, True)
    assert ([run.success for run in daemon.work()], zone.ids()) == ([True], [1])
    assert shown_check(instance, "orders/items", "deliveries").passed


def test_a_bad_value_can_be_retracted_and_not_accepted(zone, instance):
    zone.drop("bad.csv", "id\nx\n")
    materialize(definitions(zone), instance)
    configs = offered(instance, "orders/items", "deliveries")
    assert list(configs) == ["retract"]
    assert "cannot accept bad.csv" in refusal(
        repair(zone, instance, configs["retract"] | {"action": "accept"})
    )
    assert repair(zone, instance, configs["retract"]).success
    assert shown_check(instance, "orders/items", "deliveries").passed
    assert observations(instance, "orders/items")[-1] == {"outcome": "No file is refused."}
    assert instance.get_latest_materialization_event(TABLE) is None


def test_a_gap_is_acknowledged_by_its_id_and_only_in_its_own_entry(zone, instance):
    zone.set(pipelines={**zone.settings["pipelines"], "other": {"dir": "landing"}})
    for first in (0, 5):
        zone.drop(f"{first}.csv", rows_csv(first), event(span={"start_offset": first, "end_offset": first}))
    materialize(definitions(zone), instance, "orders/landed", "orders/items")
    config = offered(instance, "orders/items", "ranges")["acknowledge"]
    assert "no standing finding of other" in refusal(repair(zone, instance, config, "other"))
    assert repair(zone, instance, config | {"target": int(config["target"])}).success
    assert shown_check(instance, "orders/items", "ranges").passed


def test_reloading_rows_that_were_deleted_by_hand_clears_reconciled(zone, instance):
    zone.drop("a.csv", rows_csv(1, 2))
    zone.run()
    zone.sql("delete from items where id = 1")
    definitions(zone).resolve_job_def("orders_reconcile").execute_in_process(QUIET, instance)
    assert repair(zone, instance, offered(instance, "orders/items", "reconciled")["reload"]).success
    assert (zone.ids(), shown_check(instance, "orders/items", "reconciled").passed) == ([1, 2], True)


def test_a_reload_that_removes_other_rows_needs_the_tag(zone, instance):
    zone.configure(write_mode="truncate")
    for day in (1, 2):
        zone.drop(f"2026-01-0{day}.csv", rows_csv(day))
        zone.run()
    config = {"action": "reload", "target": "2026-01-01.csv"}
    assert "'2026-01-02.csv' (1 rows)" in refusal(repair(zone, instance, config))
    assert zone.ids() == [2]
    assert repair(zone, instance, config, **{"filedge/confirm": "yes"}).success
    assert zone.ids() == [1]


def test_lineage_finds_a_file_and_a_bad_config_changes_nothing(zone, instance):
    zone.drop("a.csv", rows_csv(1))
    zone.drop("short.csv", rows_csv(2), event(record_count=2))
    zone.run()
    before = zone.ask("status"), zone.ask("lineage", "a.csv")
    for config, cause in [
        ({"action": "retract", "target": "no.csv"}, "no delivery has the name or hash 'no.csv'"),
        ({"action": "retract", "target": " "}, "target: give a name"),
        ({"action": "retract", "target": ["a.csv"]}, "target: give a name"),
        ({"action": "requeue", "target": "a.csv"}, "no failed delivery"),
        ({"action": "accept", "target": "short.csv", "reason": " "}, "reason: needed"),
        ({"action": "acknowledge", "target": "a.csv", "reason": "x"}, "Take it from the check"),
    ]:
        assert cause in refusal(repair(zone, instance, config))
    with pytest.raises(dg.DagsterInvalidConfigError, match="remove"):
        repair(zone, instance, {"action": "remove", "target": "a.csv"})
    result = repair(zone, instance, {"action": "lineage", "target": "a.csv"})
    (output,) = (e.step_output_data.metadata for e in result.all_events if e.is_successful_output)
    assert [record.data["event"] for record in output["history"].records] == ["committed", "seen"]
    assert (zone.ask("status"), zone.ask("lineage", "a.csv")) == before


def test_an_entry_that_only_observes_has_the_job_too(zone, instance):
    put(zone.root / "app/lineage.manifest.json", "{")
    zone.set(pipelines={}, moose={"app": {"dir": "app"}})
    daemon = Daemon(zone, instance, name="app")
    daemon.work()
    config = offered(instance, "app/manifest", "verified")["acknowledge"]
    assert "needs a dest_table" in refusal(repair(zone, instance, config | {"action": "retract"}, "app"))
    assert repair(zone, instance, config, "app").success
    assert (zone.findings(), len(daemon.tick())) == ({}, 1)


def test_a_repair_is_put_down_to_its_run(zone, instance, monkeypatch):
    monkeypatch.delenv("FILEDGE_ACTOR", raising=False)
    zone.drop("a.csv", rows_csv(1))
    zone.drop("bad.csv", rows_csv("oops"))
    zone.run()
    for action, target in (("retract", "a.csv"), ("requeue", "bad.csv")):
        run_id = repair(zone, instance, {"action": action, "target": target}).run_id
        assert zone.ask("lineage", target)["history"][-1]["actor"] == f"Dagster run {run_id}"
