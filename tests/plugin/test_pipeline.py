import dagster as dg
import pytest

from filedge_dagster import PipelineResource, Project, build_definitions, load_definitions
from tests.support.deployment import QUIET, checks, definitions, materialize, metadata
from tests.support.zone import COLUMNS, event, rows_csv

TABLE = dg.AssetKey(["orders", "items"])


@dg.asset(deps=[TABLE])
def report():
    pass


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def materialized(result):
    return {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}


def test_the_table_says_what_it_holds_and_what_came(zone, instance):
    zone.drop("a.csv", rows_csv(1, 2))
    materialize(definitions(zone), instance)
    zone.drop(
        "b.csv", rows_csv(3), event(span={"topic": "t", "partition": 0, "start_offset": 5, "end_offset": 6})
    )
    zone.drop("copy.csv", rows_csv(1, 2))
    result = materialize(definitions(zone), instance)
    facts = metadata(instance, "orders/items")
    assert result.success
    assert all(check.passed for check in checks(result).values())
    assert (facts["dagster/row_count"], facts["rows_loaded"]) == (3, 1)
    assert facts["dagster/table_name"].endswith("items")
    assert [column.name for column in facts["dagster/column_schema"].columns][:2] == ["id", "name"]
    files = {record.data["file"]: record.data for record in facts["files"].records}
    assert [files["b.csv"][key] for key in ("outcome", "source", "range")] == [
        "loaded",
        "api/shop",
        "t/0 5–6",
    ]
    assert (files["copy.csv"]["outcome"], len(files["copy.csv"]["hash"])) == ("duplicate", 64)
    assert zone.ask("lineage", "b.csv")["run_id"] == result.run_id


def test_a_bad_file_fails_the_run_after_good_ones_have_gone_downstream(zone, instance, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    zone.drop("good.csv", rows_csv(1))
    zone.drop("<b>bad.csv", "id\noops\n")
    first, second = (materialize(definitions(zone, report), instance) for _ in range(2))
    assert (first.success, second.success, len(inbox.alerts)) == (False, True, 1)
    assert materialized(first) == materialized(second) == {"orders/landed", "orders/items", "report"}
    assert [checks(run)["last_run"].passed for run in (first, second)] == [False, True]
    standing = checks(second)["deliveries"]
    assert (standing.passed, standing.severity.value) == (False, "ERROR")
    assert "line 2: column 'id'" in standing.description
    assert "<b>" not in standing.description


def test_with_only_bad_files_the_table_fails_and_its_check_says_why(zone, instance, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    zone.drop("bad.csv", "id\noops\n")
    result = materialize(definitions(zone, report), instance)
    assert (result.success, materialized(result), len(inbox.alerts)) == (False, {"orders/landed"}, 1)
    assert "bad.csv: line 2" in checks(result)["deliveries"].description


def test_the_number_of_events_does_not_grow_with_the_files(zone, instance):
    def events(first, count):
        for number in range(first, first + count):
            zone.drop(f"{number}.csv", rows_csv(number) if number % 2 else f"id\nx{number}\n")
        return len(instance.all_logs(materialize(definitions(zone), instance).run_id))

    assert events(0, 30) == events(100, 400)
    assert len(metadata(instance, "orders/items")["files"].records) == 100


def test_each_asset_works_alone(zone, instance):
    zone.configure(source_manifest="required")
    zone.drop("a.csv", rows_csv(1), event())
    zone.drop("b.csv", rows_csv(2), event())
    assert materialize(definitions(zone), instance, "orders/landed").success
    assert (zone.ids(), zone.ask("status")["PENDING"]) == ([], 2)
    (zone.landing / "b.csv.manifest.json").unlink()
    zone.drop("c.csv", rows_csv(3), event())
    assert not materialize(definitions(zone), instance, "orders/items").success
    assert zone.ids() == [1, 3]


def test_checks_run_alone_give_true_answers_and_load_nothing(zone, instance):
    zone.drop("good.csv", rows_csv(1))
    zone.drop("bad.csv", "id\noops\n")
    materialize(definitions(zone), instance)
    zone.drop("later.csv", rows_csv(2))
    only_checks = dg.Definitions(jobs=[dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())])
    result = (
        dg.Definitions.merge(definitions(zone), only_checks)
        .resolve_job_def("checks")
        .execute_in_process(QUIET, instance)
    )
    assert {name for name, check in checks(result).items() if not check.passed} == {"deliveries", "last_run"}
    assert zone.ids() == [1]


def test_a_gap_warns_and_alerts_without_failing_the_run(zone, instance, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    for first in (0, 5):
        zone.drop(
            f"{first}.csv",
            rows_csv(first),
            event(span={"start_offset": first, "end_offset": first}, record_count=1),
        )
    result = materialize(definitions(zone), instance)
    ranges = checks(result)["ranges"]
    assert (result.success, ranges.passed, ranges.severity.value, len(inbox.alerts)) == (
        True,
        False,
        "WARN",
        1,
    )
    assert checks(result)["deliveries"].passed


def test_the_scheduled_check_notices_deleted_rows(zone, instance):
    zone.drop("a.csv", rows_csv(1, 2))
    defs = definitions(zone)
    assert "reconciled" not in checks(defs.resolve_job_def("orders_job").execute_in_process(QUIET, instance))
    zone.sql("delete from items where id = 1")
    (schedule,) = defs.schedules
    result = defs.resolve_job_def(schedule.job_name).execute_in_process(QUIET, instance)
    assert "destination_rows_mismatch" in checks(result)["reconciled"].description
    assert materialized(result) == set()


@pytest.mark.parametrize("part", ["audit", "destination", "landing"])
def test_an_outage_fails_the_run_in_red_and_shows_no_password(zone, instance, postgres, part):
    zone.drop("a.csv", rows_csv(1))
    if part == "landing":
        zone.configure(dir="absent")
    elif part == "audit":
        zone.set(audit_db_url=postgres.url("absent"))
    else:
        zone.set(connector={"type": "postgres", "url": postgres.url("absent")})
    defs = definitions(zone)
    result = materialize(defs, instance)
    assert not result.success
    assert any(f"{part}_unavailable" in (check.description or "") for check in checks(result).values())
    snapshot = instance.get_job_snapshot(result.dagster_run.job_snapshot_id)
    assert "s3cret" not in dg.serialize_value([*instance.all_logs(result.run_id), snapshot])


def test_a_users_asset_gets_each_verified_file_until_it_acknowledges_it(zone, instance):
    zone.configure(dest_table=None, format=None, columns=None, source_manifest="required")
    zone.drop("a.csv", rows_csv(1), event(record_count=1))
    zone.drop("b.csv", rows_csv(2), event())
    zone.drop("copy.csv", rows_csv(2), event())
    zone.drop("short.csv", rows_csv(3), event(record_count=2))
    got = []

    @dg.asset(ins={"files": dg.AssetIn(["orders", "landed"])})
    def mine(files):
        got.append([file.path for file in files])
        for file in files[:1]:
            assert file.open().read() == (zone.landing / file.path).read_bytes()
            file.acknowledge(rows=1)

    job = definitions(zone, mine).resolve_job_def("orders_job")
    results = [job.execute_in_process(QUIET, instance, raise_on_error=False) for _ in range(3)]
    assert got == [["a.csv", "b.csv"], ["b.csv"], []]
    assert [result.success for result in results] == [False, True, True]
    assert zone.ask("lineage", "copy.csv")["state"] == "COMMITTED"


def test_expect_every_is_a_freshness_policy(zone):
    zone.configure(expect_every="1h30m")
    spec = load_definitions(zone.file).resolve_asset_graph().get(TABLE)
    assert spec.freshness_policy.fail_window.to_timedelta().total_seconds() == 5400


def test_a_project_built_in_python_merges_into_a_users_definitions(zone, instance, monkeypatch):
    monkeypatch.chdir(zone.root)
    zone.drop("a.csv", rows_csv(1))
    pipeline = {"dir": "landing", "format": "csv", "dest_table": "items", "columns": COLUMNS}
    project = Project(connector=zone.connector, pipelines={"orders": pipeline})

    @dg.asset(deps=[TABLE])
    def looks(handle: dg.ResourceParam[PipelineResource]):
        return [handle.status(), handle.run()["committed"]]

    own = dg.Definitions(
        [looks],
        resources={"handle": PipelineResource(project=project, name="orders")},
        executor=dg.multiprocess_executor,
    )
    result = materialize(dg.Definitions.merge(build_definitions(project), own), instance)
    assert (zone.ids(), result.output_for_node("looks")) == ([1], [[], 0])


@pytest.mark.parametrize("name", ["1st shop", "äpp"])
def test_any_entry_name_will_do(zone, instance, name):
    zone.set(pipelines={name: zone.settings["pipelines"]["orders"]})
    zone.drop("a.csv", rows_csv(1))
    assert materialize(definitions(zone), instance).success
    assert zone.ids() == [1]
