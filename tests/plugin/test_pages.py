"""What the pages of pipelines, exports and sources show, after runs and after commands."""

import io
import json
import time
from datetime import UTC, datetime
from unittest.mock import patch
from zipfile import ZipFile

import dagster as dg
import pytest

from filedge_dagster.manifests.sidecar.facets import Facets, read_facets
from filedge_dagster.pipeline.runner import Runner
from tests.support.deployment import (
    QUIET,
    Daemon,
    checks,
    definitions,
    materialize,
    metadata,
    shown_check,
)
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.zone import COLUMNS, Zone, event, rows_csv


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def rows(table, *names):
    return [tuple(record.data[name] for name in names) for record in table.records]


def run_checks(zone, instance):
    job = dg.Definitions(jobs=[dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())])
    job = dg.Definitions.merge(definitions(zone), job).resolve_job_def("checks")
    return checks(job.execute_in_process(QUIET, instance))


def origins(instance, key):
    lineage = metadata(instance, key)["dagster/column_lineage"].deps_by_column
    return {name: (dep.asset_key.to_user_string(), dep.column_name) for name, (dep,) in lineage.items()}


def test_a_table_keeps_its_last_files_and_says_where_its_columns_come_from(zone, instance):
    day = {"source": "day", "from": "path", "type": "date"}
    zone.configure(
        columns=[COLUMNS[0] | {"dest": "key"}, COLUMNS[1], day], path_regex=r"(?P<day>[\d-]+)\.csv"
    )
    zone.drop("2026-01-02.csv", rows_csv(1), event())
    zone.drop("2026-01-03.csv", "id\nx\n")
    for _ in range(2):
        materialize(definitions(zone), instance)
    facts = metadata(instance, "orders/items")
    assert (facts["outcome"], facts["source"], facts["external_run_id"]) == (
        "nothing new",
        "api/shop",
        "export-7",
    )
    assert rows(facts["files"], "file", "outcome", "values") == [
        ("2026-01-02.csv", "loaded", "day=2026-01-02")
    ]
    assert origins(instance, "orders/items")["key"] == ("orders/landed", "id")
    assert "_ingested_at" not in origins(instance, "orders/items")


def test_what_commands_did_is_shown_after_the_next_tick(zone, instance):
    daemon = Daemon(zone, instance)

    def shown():
        """The row count of the table, if the sensor's one run materialized it."""
        (run,) = daemon.work()
        assert daemon.tick() == []
        events = run.asset_materializations_for_node("orders_table")
        return [event.metadata["dagster/row_count"].value for event in events]

    zone.drop("a.csv", rows_csv(1, 2))
    zone.drop("b.csv", rows_csv(3))
    zone.run()
    assert shown() == [3]
    zone.call("retract", "a.csv", "--yes")
    zone.run()
    assert shown() == [1]
    zone.call("reload", "a.csv")
    assert shown() == [3]
    zone.drop("copy.csv", rows_csv(3))
    zone.drop("bad.csv", "id\nx\n")
    zone.run()
    assert (shown(), shown_check(instance, "orders/items", "deliveries").passed) == ([], False)
    zone.sql("delete from items where id = 3")
    zone.call("reconcile")
    assert (shown(), shown_check(instance, "orders/items", "reconciled").passed) == ([], False)
    zone.drop("c.csv", rows_csv(4))
    assert not checks(*daemon.work())["reconciled"].passed
    zone.sql("drop table items")
    zone.run()
    assert (shown(), shown_check(instance, "orders/items", "reconciled").passed) == ([4], True)


def test_landed_says_what_was_checked_of_each_file(zone, instance):
    zone.drop("bare.csv", rows_csv(1))
    zone.drop("broken.csv", rows_csv(2), "{")
    zone.drop("counted.csv", rows_csv(3), event(record_count=9))
    zone.drop("false.csv", rows_csv(4), event(content_sha256="0" * 64))
    zone.drop("silent.csv", rows_csv(5), event())
    materialize(definitions(zone), instance, "orders/landed")
    assert rows(metadata(instance, "orders/landed")["files"], "file", "outcome", "checked") == [
        ("false.csv", "content_hash_mismatch", "SHA-256 differs"),
        ("bare.csv", "hashed", "no sidecar"),
        ("broken.csv", "hashed", "the sidecar is not valid (manifest_malformed_json)"),
        ("counted.csv", "hashed", "the count is compared when the file is read"),
        ("silent.csv", "hashed", "the sidecar claims no hash, size or count"),
    ]


def test_any_of_many_files_can_be_found(zone, instance):
    for number in range(120):
        zone.drop(f"good{number}.csv", rows_csv(number))
        zone.drop(f"bad{number}.csv", f"id\nx{number}\n")
    check = checks(materialize(definitions(zone), instance))["deliveries"]
    assert len(metadata(instance, "orders/landed")["all_files"]) == 240
    assert {f"good{n}.csv: loaded, 1 rows" for n in range(120)} == set(
        metadata(instance, "orders/items")["all_files"]
    )
    assert {line.split(":")[0] for line in check.metadata["all_findings"].value} == {
        f"bad{n}.csv" for n in range(120)
    }
    assert "and 115 more" in check.description


def test_a_check_says_when_it_had_nothing_to_check_and_does_not_pass_when_it_cannot_judge(zone, instance):
    zone.drop("a.csv", rows_csv(1), event())
    ranges = checks(materialize(definitions(zone), instance))["ranges"]
    assert (ranges.passed, ranges.description.startswith("Nothing to check")) == (True, True)
    zone.drop("b.csv", rows_csv(2), event(span={"start_offset": 0, "end_offset": 0}))
    assert "b.csv: it waits for the next run" in run_checks(zone, instance)["deliveries"].description
    assert "Nothing to check" not in checks(materialize(definitions(zone), instance))["ranges"].description
    zone.landing.rename(zone.root / "away")
    results = run_checks(zone, instance)
    assert not [name for name in ("arrivals", "deliveries", "ranges") if results[name].passed]
    assert "could not judge" in results["ranges"].description


def test_last_run_is_red_when_its_own_step_is_skipped_or_the_run_dies(zone, instance):
    zone.drop("bad.csv", "id\nx\n")
    materialize(definitions(zone), instance)
    assert "bad.csv: line 2" in shown_check(instance, "orders/items", "last_run").description
    zone.drop("bad.csv", rows_csv(1))
    assert materialize(definitions(zone), instance).success
    with patch.object(Runner, "load", side_effect=dg.DagsterExecutionInterruptedError):
        assert not materialize(definitions(zone), instance).success
    assert "stopped before it could say why" in run_checks(zone, instance)["last_run"].description


def test_a_damaged_rivet_run_is_marked_and_not_counted(zone, instance):
    zone.set(
        pipelines={},
        rivet={"shop": {"dir": "export", "dest_table": "items", "keys": [], "settle_seconds": 0}},
    )
    export = Export(zone.root / "export")
    export.incremental(orders([1, 2]), high=2)
    flip_byte(parts_of(export.incremental(orders([3]), low=2, high=3))[0])
    for key in ("shop/export", "shop/items"):
        assert not materialize(definitions(zone), instance, key).success
    materialize(definitions(zone), instance)
    facts = metadata(instance, "shop/export")
    assert (facts["dagster/row_count"], facts["rows"], facts["refused_runs"]) == (2, 2, 1)
    assert [outcome.split(":")[0] for (outcome,) in rows(facts["runs"], "outcome")] == ["refused", "verified"]
    assert origins(instance, "shop/items")["id"] == ("shop/export", "id")


def test_a_source_shows_what_it_delivered_with_its_facets(zone, instance):
    facets = {
        "schema": {"fields": [{"name": "id", "type": "BIGINT", "description": "The key"}, {"name": "name"}]},
        "ownership": {"owners": [{"name": "team:shop"}]},
        "tags": {"tags": [{"key": "pii", "value": "true", "field": "name"}]},
        "columnLineage": {
            "fields": {"id": {"inputFields": [{"namespace": "pg", "name": "t", "field": "k"}]}}
        },
    }
    zone.drop("a.csv", rows_csv(1), event())
    zone.drop("b.csv", rows_csv(2), event() | {"outputs": [{"name": "b.csv", "facets": facets}]})
    for _ in range(2):
        materialize(definitions(zone), instance)
    assert len(instance.fetch_materializations(dg.AssetKey(["source", "api", "shop"]), 9).records) == 1
    facts = metadata(instance, "source/api/shop")
    assert (facts["files_delivered"], facts["last_file"]) == (2, "b.csv")
    assert (facts["owners"], facts["tags"]) == ("team:shop", "name: pii=true")
    assert [(c.name, c.type) for c in facts["dagster/column_schema"].columns] == [
        ("id", "BIGINT"),
        ("name", "unknown"),
    ]
    (origin,) = facts["dagster/column_lineage"].deps_by_column["id"]
    assert (origin.asset_key.to_user_string(), origin.column_name) == ("source/pg/t", "k")


@pytest.mark.parametrize(
    "odd", [None, 7, "text", [], [7, None, {"name": []}], {"id": 7}, {"id": {"inputFields": [7]}}]
)
def test_malformed_facets_are_left_out(odd):
    inner = {"fields": odd, "owners": odd, "tags": odd}
    for facet in (odd, inner):
        facets = dict.fromkeys(("schema", "ownership", "tags", "columnLineage"), facet)
        payload = json.dumps({"outputs": [{"facets": facets}], "inputs": odd, "job": odd})
        assert read_facets(payload, "a.csv") == Facets([], [], [], [])


def test_facets_are_cut_to_size():
    fields = [{"name": "n" * 10_000}] * 10_000
    columns = read_facets(
        json.dumps({"inputs": [{"facets": {"schema": {"fields": fields}}}]}), "a.csv"
    ).columns
    assert (len(columns), len(columns[0].name)) == (500, 200)


def test_the_source_that_is_late_is_named_while_another_delivers(zone, instance):
    zone.configure(expect_every="1h", settle_seconds=0)
    zone.drop("a.csv", rows_csv(1), event("api/north"))
    zone.drop("b.csv", rows_csv(2), event("api/south"))
    materialize(definitions(zone), instance)
    daemon = Daemon(zone, instance)

    def on_time():
        daemon.tick()
        return [
            shown_check(instance, f"source/api/{name}", "orders_on_time").passed
            for name in ("north", "south")
        ]

    assert (on_time(), daemon.tick(), daemon.last.asset_events) == ([True, True], [], [])
    later = time.time() + 7200
    zone.drop("c.csv", rows_csv(3), event("api/south"))
    with patch(
        "filedge_dagster.pipeline.discover.files.now", return_value=datetime.fromtimestamp(later, UTC)
    ):
        daemon.work()
    with patch("time.time", return_value=later):
        assert on_time() == [False, True]


def test_a_silent_exporter_is_shown_without_a_run(zone, instance):
    zone.set(pipelines={}, rivet={"shop": {"dir": "export", "expect_every": "1h", "settle_seconds": 0}})
    Export(zone.root / "export").full(orders([1]))
    daemon = Daemon(zone, instance, name="shop")
    daemon.work()
    with patch("time.time", return_value=time.time() + 7200):
        zone.run("shop")
        assert daemon.tick() == []
    assert "source_silent" in shown_check(instance, "shop/export", "arrivals").description


@pytest.mark.parametrize("table", ["items", None])
def test_a_rejected_file_is_alerted_and_shown_and_not_handed_over_again(zone, instance, inbox, table):
    zone.configure(dest_table=table)
    zone.set(alerts=[{"to": [inbox.address()]}])
    zone.drop("a.csv", rows_csv(1))
    got = []

    @dg.asset(ins={"files": dg.AssetIn(["orders", "landed"])}, deps=[["orders", "items"]] if table else [])
    def mine(files):
        got.extend(file.open().read() for file in files)
        for file in files:
            file.reject("no such shop") if len(got) == 1 else file.acknowledge()

    daemon, key = Daemon(zone, instance, mine), f"orders/{table or 'landed'}"
    materialize(daemon.defs, instance)
    daemon.work()
    assert "file_rejected: a.csv: no such shop" in shown_check(instance, key, "deliveries").description
    materialize(daemon.defs, instance)
    assert (len(got), len(inbox.alerts), zone.ids()) == (1, 1, [1] if table else [])
    zone.drop("a.csv", rows_csv(1, 2))
    materialize(daemon.defs, instance)
    assert (len(got), shown_check(instance, key, "deliveries").passed) == (2, True)


def test_a_users_asset_reads_the_members_of_an_archive(zone, instance):
    zone.configure(dest_table=None)
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        for number in (1, 2):
            archive.writestr(f"{number}.csv", rows_csv(number))
    zone.drop("a.zip", packed.getvalue(), event(record_count=2))

    @dg.asset(ins={"files": dg.AssetIn(["orders", "landed"])})
    def mine(files):
        return {name: stream.read().decode() for file in files for name, stream in file.members()}

    result = materialize(definitions(zone, mine), instance)
    assert result.output_for_node("mine") == {"1.csv": rows_csv(1), "2.csv": rows_csv(2)}
