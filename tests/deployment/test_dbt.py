"""`dbt-sources`, and the example with a dbt model below a feed, against real dbt."""

import json
import os
import runpy
import shutil

import dagster as dg
import duckdb
import pytest
import yaml

from tests.support.checkout import call
from tests.support.deployment import QUIET, home, materialize
from tests.support.tools import ROOT
from tests.support.zone import BIN, COLUMNS, put, rows_csv


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(home(tmp_path)))
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    left_out = shutil.ignore_patterns("var", "target", "logs")
    return shutil.copytree(ROOT / "examples/dbt", tmp_path / "dbt", ignore=left_out)


def test_the_example_builds_its_model_after_the_feed(example):
    sources = call(BIN / "filedge-dagster", "dbt-sources", cwd=example).stdout
    assert sources == (example / "transform/models/sources.yml").read_text()
    put(example / "var/landing/sales/monday.csv", "shop,amount\nnorth,2.50\nnorth,3.00\n")
    call(BIN / "dbt", "parse", "--project-dir", "transform", "--profiles-dir", "transform", cwd=example)
    # Only the edges from the feed to the model bring the model into this selection.
    call(
        BIN / "dagster",
        "asset",
        "materialize",
        "-f",
        "definitions.py",
        "--select",
        "sales/landed*",
        cwd=example,
    )
    with duckdb.connect(example / "var/warehouse.duckdb") as warehouse:
        assert warehouse.sql("from revenue_by_shop").fetchall() == [("north", 5.5)]


def test_the_partitioned_model_runs_for_a_corrected_day_alone(example):
    call(BIN / "dbt", "parse", "--project-dir", "transform", "--profiles-dir", "transform", cwd=example)
    defs, model = runpy.run_path(str(example / "definitions.py"))["defs"], dg.AssetKey("payouts_by_day")
    instance = dg.DagsterInstance.ephemeral()
    tick = dg.evaluate_automation_conditions(defs, instance)

    def deliver(**amounts):
        """Loads these files, builds the partitions that Dagster then asks for, and returns their keys."""
        nonlocal tick
        for name, amount in amounts.items():
            put(example / f"var/landing/payouts/{name}.csv", f"amount\n{amount}\n")
        assert materialize(defs, instance, "payouts/landed", "raw/payouts").success
        tick = dg.evaluate_automation_conditions(defs, instance, cursor=tick.cursor)
        days = sorted(tick.get_requested_partitions(model))
        span = {"dagster/asset_partition_range_start": days[0], "dagster/asset_partition_range_end": days[-1]}
        job = defs.resolve_implicit_global_asset_job_def()
        job.execute_in_process(QUIET, instance, asset_selection=[model], tags=span)
        tick = dg.evaluate_automation_conditions(defs, instance, cursor=tick.cursor)
        assert tick.total_requested == 0
        return days

    def built():
        with duckdb.connect(example / "var/warehouse.duckdb") as warehouse:
            return warehouse.sql(
                "select paid, epoch_us(built_at) from payouts_by_day order by day"
            ).fetchall()

    assert len(deliver(payouts_20251201=1, payouts_20251202=2, payouts_20251203=3)) == 3
    monday, _, wednesday = built()
    assert deliver(payouts_20251202_v2=20) == ["2025-12-02"]
    first, corrected, last = built()
    assert (first, corrected[0], last) == (monday, 20, wednesday)


def test_dbt_finds_an_odd_table_and_keeps_its_text(example, zone):
    text = "{{ env_var('HOME') }} {% if %} {{{# yes"
    columns = [COLUMNS[0], COLUMNS[1] | {"dest": "full name", "description": text, "privacy_tags": ["pii"]}]
    connector = {"type": "duckdb", "path": str(example / "var/warehouse.duckdb")}
    zone.configure(dest_table="raw.Open orders", columns=columns, connector=connector)
    zone.drop("a.csv", rows_csv(1, 2))
    zone.run()
    transform = example / "transform"
    (transform / "models/payouts_by_day.sql").unlink()
    put(transform / "models/sources.yml", zone.call("dbt-sources").stdout)
    put(transform / "models/revenue_by_shop.sql", "select * from {{ source('orders', 'Open_orders') }}")
    call(BIN / "dbt", "build", "--warn-error", cwd=transform)
    with duckdb.connect(connector["path"]) as warehouse:
        assert len(warehouse.table("revenue_by_shop")) == 2
    (source,) = json.loads((transform / "target/manifest.json").read_text())["sources"].values()
    column = source["columns"]["full name"]
    assert (column["description"], column["config"]["meta"]) == (text, {"privacy_tags": ["pii"]})


def test_only_entries_with_a_table_are_sources(zone):
    url = "postgresql://me:hunter2@127.0.0.1/w?options=-csearch_path%3Draw"
    zone.set(moose={"app": {"dir": "app"}}, connector={"type": "postgres", "url": url})
    printed = zone.call("dbt-sources").stdout
    assert [(s["name"], s["schema"]) for s in yaml.safe_load(printed)["sources"]] == [("orders", "raw")]
    assert "hunter2" not in printed
    assert [zone.call("dbt-sources", name).exit_code for name in ("orders", "app", "nope")] == [0, 2, 2]
