"""How steps talk to each other and to a user's assets: through inputs, the IO manager and the audit."""

import json
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import pytest

from filedge_dagster import (
    FiledgeComponent,
    FiledgeTranslator,
    LandedFile,
    Project,
    build_definitions,
    load_definitions,
    load_project,
)
from filedge_dagster.audit.writer import StateWriter
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.storage.local import LocalFolder
from tests.support.deployment import QUIET, checks, definitions, home, materialize
from tests.support.rivet import Export, orders
from tests.support.zone import event, rows_csv

LANDED, TABLE = dg.AssetKey(["orders", "landed"]), dg.AssetKey(["orders", "items"])
DAYS = dg.DailyPartitionsDefinition("2024-01-01", "2024-01-05")


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.from_config(str(home(tmp_path))) as instance:
        yield instance


def failure_of(result):
    (failed,) = result.get_step_failure_events()
    return failed.step_failure_data.user_failure_data.description


def run(zone, instance, selection):
    job = dg.Definitions(jobs=[dg.define_asset_job("chosen", selection)])
    job = dg.Definitions.merge(definitions(zone), job).resolve_job_def("chosen")
    return job.execute_in_process(QUIET, instance, raise_on_error=False)


@pytest.mark.parametrize("manager", [dg.InMemoryIOManager, dg.FilesystemIOManager])
@pytest.mark.parametrize("kind", ["table", "no table", "rivet"])
def test_a_run_fails_if_its_io_manager_does_not_store_the_records(zone, instance, manager, kind):
    zone.drop("a.csv", "id,name\n1,private-77\n")
    if kind == "no table":
        zone.configure(dest_table=None)
    elif kind == "rivet":
        Export(zone.root / "export").full(orders([1]))
        zone.set(
            pipelines={}, rivet={"orders": {"dir": "export", "dest_table": "items", "settle_seconds": 0}}
        )
    job = definitions(zone).resolve_job_def("orders_job")
    replaced = {"orders_audit_io_manager": manager()}
    result = job.execute_in_process(QUIET, instance, raise_on_error=False, resources=replaced)
    assert "orders_audit_io_manager did not store this run's records" in failure_of(result)
    assert not checks(result)["verified" if kind == "rivet" else "arrivals"].passed
    assert list(zone.findings()) == ["records_not_stored"]
    stored = [path for path in Path(instance.storage_directory()).rglob("*") if path.is_file()]
    assert not [path for path in stored if b"private-77" in path.read_bytes()]
    assert job.execute_in_process(QUIET, instance).success
    assert zone.findings() == {}
    assert kind == "no table" or zone.ids() == [1]


def test_an_audit_outage_while_registering_stands_until_a_run_gets_through(zone, instance, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    zone.drop("a.csv", rows_csv(1))
    with patch.object(StateWriter, "register", side_effect=Unavailable("audit_unavailable", "disk is full")):
        result = materialize(definitions(zone), instance)
    assert failure_of(result) == "audit_unavailable: disk is full"
    assert "disk is full" in checks(result)["arrivals"].description
    assert (list(zone.findings()), len(inbox.alerts)) == (["audit_unavailable"], 1)
    assert materialize(definitions(zone), instance).success
    assert (zone.findings(), zone.ids()) == ({}, [1])


def test_a_small_file_is_read_once_for_both_steps(zone, instance):
    zone.drop("a.csv", rows_csv(1))
    with patch.object(LocalFolder, "open", autospec=True, side_effect=LocalFolder.open) as opening:
        assert materialize(definitions(zone), instance).success
    assert Counter(call.args[1] for call in opening.call_args_list) == {"a.csv": 1}
    assert zone.ids() == [1]


@pytest.mark.parametrize("deps", [[], [TABLE]], ids=["beside the table", "below the table"])
def test_a_users_asset_takes_the_verified_files_of_a_pipeline_with_a_table(zone, instance, deps):
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    zone.drop("copy.csv", rows_csv(2))
    zone.drop("bad.csv", "id\nx\n")
    zone.drop("short.csv", rows_csv(3), event(record_count=2))
    got = []

    @dg.asset(ins={"files": dg.AssetIn(LANDED)}, deps=deps)
    def mine(files: list[LandedFile]):
        got.append([file.path for file in files])
        for file in files[:1]:
            file.acknowledge()

    defs = definitions(zone, mine)
    first = ["orders/landed", "mine", *["orders/items"] * len(deps)]
    for keys in (first, [], []):
        materialize(defs, instance, *keys)
    assert got == [["a.csv", "b.csv"], ["b.csv"], []]
    assert zone.ids() == [1, 2]


def job_in_processes(project):
    @dg.asset(ins={"files": dg.AssetIn(LANDED)})
    def mine(files: list[LandedFile]):
        got = {file.path: file.open().read().decode() for file in files}
        Path(project).with_name("got.json").write_text(json.dumps(got))

    own = dg.Definitions([mine], jobs=[dg.define_asset_job("all", executor_def=dg.multiprocess_executor)])
    defs = dg.Definitions.merge(build_definitions(load_project(project)), own)
    return defs.resolve_job_def("all")


@pytest.mark.parametrize("table", ["items", None])
def test_each_step_may_have_a_process_of_its_own(zone, instance, table):
    zone.configure(dest_table=table)
    zone.drop("a.csv", rows_csv(1))
    zone.drop("bad.csv", "id\nx\n")
    job = dg.build_reconstructable_job(__name__, "job_in_processes", reconstructable_args=(str(zone.file),))
    with dg.execute_job(job, instance, QUIET) as result:
        assert result.get_failed_step_keys() == {"orders_last_run"}
        assert "bad.csv" in failure_of(result)
    assert json.loads((zone.root / "got.json").read_text()) == {"a.csv": rows_csv(1)}
    assert table is None or zone.ids() == [1]


def test_last_run_remembers_a_run_that_left_no_materialization(zone, instance):
    only = dg.AssetSelection.checks(dg.AssetCheckKey(TABLE, "last_run"))
    zone.drop("bad.csv", "id\nx\n")
    assert not materialize(definitions(zone), instance).success
    with dg.DagsterInstance.ephemeral() as without_events:
        result = run(zone, without_events, only)
    assert (result.success, "bad.csv" in checks(result)["last_run"].description) == (True, True)
    zone.drop("good.csv", rows_csv(1))
    assert materialize(definitions(zone), instance).success
    assert checks(run(zone, instance, only))["last_run"].passed


def test_without_last_run_the_table_fails_the_run(zone, instance):
    zone.drop("good.csv", rows_csv(1))
    for number in range(12):
        zone.drop(f"bad{number}.csv", f"id\nx{number}\n")
    lines = failure_of(run(zone, instance, dg.AssetSelection.all().without_checks())).splitlines()
    assert (len(lines), lines[-1], zone.ids()) == (11, "… and 2 more", [1])


@pytest.mark.parametrize(
    "mapping", [None, dg.AllPartitionMapping(), dg.LastPartitionMapping(), dg.IdentityPartitionMapping()]
)
@pytest.mark.parametrize("table", ["items", None])
def test_partitioned_assets_depend_on_ours(zone, instance, table, mapping):
    zone.configure(dest_table=table)
    zone.drop("a.csv", rows_csv(1))

    @dg.asset(partitions_def=DAYS, ins={"files": dg.AssetIn(LANDED, partition_mapping=mapping)})
    def taking(context, files: list[LandedFile]):
        return [context.partition_key, *(file.path for file in files)]

    @dg.asset(partitions_def=DAYS, deps=[dg.AssetDep(TABLE if table else LANDED, partition_mapping=mapping)])
    def following(context):
        return context.partition_key

    own = dg.Definitions(jobs=[dg.define_asset_job("daily", dg.AssetSelection.all())])
    defs = dg.Definitions.merge(definitions(zone, taking, following), own)
    result = defs.resolve_job_def("daily").execute_in_process(QUIET, instance, partition_key="2024-01-02")
    assert result.output_for_node("taking") == ["2024-01-02", "a.csv"]
    assert result.output_for_node("following") == "2024-01-02"

    def tick():
        context = dg.build_sensor_context(instance, definitions=defs)
        return defs.resolve_sensor_def("orders_sensor").evaluate_tick(context).run_requests

    zone.drop("b.csv", rows_csv(2))
    (request,) = tick()
    assert defs.resolve_job_def("orders_job").execute_in_process(QUIET, instance, tags=request.tags).success
    assert tick() == []


def test_landed_waits_for_the_users_assets_that_a_translator_puts_above_it(zone, instance):
    class Fetching(FiledgeTranslator):
        def get_asset_spec(self, data):
            return data.spec.merge_attributes(deps=["pull", "push"]) if data.role == "landed" else data.spec

    @dg.asset
    def pull():
        zone.drop("a.csv", rows_csv(1))

    @dg.asset(deps=[pull])
    def push():
        zone.drop("b.csv", rows_csv(2))

    defs = dg.Definitions.merge(
        load_definitions(zone.file, translator=Fetching()), dg.Definitions([pull, push])
    )
    assert (materialize(defs, instance).success, zone.ids()) == (True, [1, 2])


def test_a_component_with_a_source_builds_in_dagsters_test_context(zone):
    zone.drop("a.csv", rows_csv(1), event())
    zone.run()
    defs = FiledgeComponent(project=str(zone.file)).build_defs(dg.ComponentTree.for_test().load_context)
    assert dg.AssetKey(["source", "api", "shop"]) in defs.resolve_all_asset_keys()


def test_two_projects_share_a_source(zone, instance):
    zone.drop("a.csv", rows_csv(1), event())
    projects = [
        Project(audit_db_url=f"sqlite:///{zone.root}/{name}.db", pipelines={name: {"dir": str(zone.landing)}})
        for name in ("north", "south")
    ]
    assert materialize(dg.Definitions.merge(*map(build_definitions, projects)), instance).success
    graph = dg.Definitions.merge(*map(build_definitions, projects)).resolve_asset_graph()
    source = graph.get(dg.AssetKey(["source", "api", "shop"]))
    assert (source.group_name, {key.path[0] for key in source.child_keys}) == ("sources", {"north", "south"})
