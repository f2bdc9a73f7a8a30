"""Rivet, Precept, Moose and corpus entries as Dagster runs them."""

import shutil
import time
from unittest.mock import patch

import dagster as dg
import pyarrow as pa
import pytest

from tests.support import corpus, moose, precept
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.site import Site, unhappy
from tests.support.zone import put


@pytest.fixture
def site(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Site(tmp_path, instance)


def test_rivet_metadata(site):
    site.configure("rivet", dest_table="orders", keys=[])
    export = Export(site.there)
    export.incremental(orders([1, 2]), high=2)
    last = export.incremental(pa.table({"id": [3], "note": ["x"], "paid": [True]}), low=2, high=3)
    result = site.materialize()
    assert result.success
    assert unhappy(result) == {"export verified": "WARN", "orders deliveries": "WARN"}
    facts = site.facts("it/export")
    assert facts["run_id"] in last.name
    assert [column.name for column in facts["dagster/column_schema"].columns] == ["id", "note", "paid"]
    expected = {"mode": "incremental", "rows": 1, "parts": 1, "bytes": parts_of(last)[0].stat().st_size}
    expected |= {"cursor_range": "2 → 3", "schema_changes": ["added paid (bool)"], "dagster/row_count": 3}
    assert expected.items() <= facts.items()
    assert site.facts("it/orders")["dagster/row_count"] == 3


@pytest.mark.parametrize("table", ["orders", None])
def test_rivet_sensor(site, table):
    site.configure("rivet", dest_table=table)
    site.reload()
    assert site.tick() == []
    export = Export(site.there)
    export.full(orders([1]))
    assert site.work().success
    assert "The graph lacks source/postgres/public.orders" in site.last.skip_message
    put(site.there / ".rivet_doctor_probe", "x")
    assert site.tick() == []
    export.full(orders([2]), seal=False)
    assert site.work().success
    with patch("time.time", return_value=time.time() + 61):
        assert unhappy(site.work())["export verified"] == "ERROR"
    export.seal()
    assert unhappy(site.work()) == {}
    assert site.zone.ids("orders") == ([2] if table else [])


def test_rivet_sensor_is_quiet_while_changes_wait_for_their_baseline(site):
    site.configure("rivet", dest_table="orders", keys=["id"])
    export = Export(site.there)
    flip_byte(part := parts_of(export.baseline(orders([1, 2])))[0])
    export.changes(("delete", "0/1", 1, None))
    site.reload()
    assert not site.work().success
    flip_byte(part)
    assert (unhappy(site.work()), site.zone.ids("orders")) == ({}, [2])


def test_rivet_damage_that_is_acknowledged_stops_failing_the_check_and_other_damage_does_not(site):
    site.configure("rivet", dest_table="orders", keys=[])
    export = Export(site.there)
    first, second = parts_of(export.incremental(orders([1]), orders([2]), high=2))
    [other] = parts_of(export.incremental(orders([3]), low=2, high=3))
    site.materialize()

    def reported():
        evaluations = site.materialize().get_asset_check_evaluations()
        [check] = [evaluation for evaluation in evaluations if evaluation.check_name == "verified"]
        return [] if check.passed else sorted(row["path"] for row in check.metadata["findings"].value)

    flip_byte(first)
    flip_byte(other)
    assert reported() == [first.name, other.name]
    [finding] = [f for f in site.zone.ask("status")["findings"] if f["path"] == str(first)]
    site.zone.call("acknowledge", finding["id"], "--reason", "known")
    assert reported() == [other.name]
    flip_byte(other)
    assert reported() == []
    flip_byte(second)
    assert reported() == [second.name]


def rerun(document):
    """Its write was done in attempt 1."""
    precept.node(document, "write")["details"].update(writtenInAttempt=1, skippedOnResume=True)
    return document


def failed_after_writing():
    document = precept.manifest(state="failed")
    sound = precept.node(precept.manifest(), "write")
    precept.node(document, "write").update(sound)
    document["run"]["error"] = "the worker was lost"
    return precept.add_up(document)


def test_precept_materializes_each_write_once(site):
    site.configure("precept")
    precept.write(site.there, failed_after_writing())
    assert site.zone.call("run").exit_code == 1
    site.materialize()
    precept.write(site.there, rerun(precept.manifest(attempt=2)))
    precept.write(site.there, precept.manifest("run-2", day=2))
    precept.write(site.there, precept.manifest("run-3", day=3))
    assert site.zone.call("run").exit_code == 0
    assert site.work().success
    (site.there / "run-1/attempt-1.json").unlink()
    assert site.materialize().success
    writes = site.history("it/billing/write", "run_id", "attempt", "dagster/row_count")
    assert writes == [("run-1", 1, 30), ("run-2", 1, 30), ("run-3", 1, 30)]
    assert site.history("it/billing", "run_id", "attempt") == [("run-1", 2), ("run-2", 1), ("run-3", 1)]


@pytest.mark.parametrize("state", ["failed", "cancelled"])
def test_precept_is_red_and_alerts_once_until_a_good_rerun(site, inbox, state):
    site.configure("precept")
    site.zone.set(alerts=[{"to": [inbox.address()]}])
    precept.write(site.there, precept.manifest(state=state))
    precept.write(site.there, precept.manifest("other", workflow="meters"))
    first, second = site.materialize(), site.materialize()
    assert not first.success
    assert unhappy(first) == unhappy(second) == {"billing verified": "ERROR"}
    assert (site.history("it/billing/write", "attempt"), site.history("it/meters/write", "attempt")) == (
        [],
        [(1,)],
    )
    observed = site.instance.fetch_observations(dg.AssetKey(["it", "billing"]), 1).records[0]
    assert "bucket is full" in observed.asset_observation.metadata["error"].value
    good = precept.manifest(attempt=2)
    good["attempts"][0]["state"] = state
    precept.write(site.there, good)
    result = site.work()
    assert (result.success, unhappy(result), site.zone.findings()) == (True, {}, {})
    assert site.history("it/billing/write", "attempt") == [(2,)]
    [alert] = inbox.texts()
    assert "bucket is full" in alert


def test_precept_metadata(site):
    site.configure("precept")
    document = precept.manifest()
    document["parameters"]["api_token"] = "s3cret-word"
    precept.write_with_rejects(site.there, document)
    assert unhappy(site.materialize()) == {"billing verified": "WARN"}
    facts = site.facts("it/billing")
    assert sum(int(float(row.data["ms"] or 0)) for row in facts["nodes"].records) == facts["node_ms"] == 590
    assert facts["route_branches"] == {"route": {"north": 30, "default": 20}}
    assert facts["rejects_by_rule"] == {"read": {"as a date": 2}}
    assert facts["parameters"] == {"month": "2026-02", "api_token": "***"}
    assert facts["restarts"][0]["reason"] == "worker_lost"
    assert "t/1" in str(facts["leftovers"])
    assert site.facts("it/billing/write")["dagster/uri"] == "s3://billing/north.csv"
    assert not any(
        b"s3cret-word" in path.read_bytes() for path in site.zone.root.glob("audit.db*") if path.is_file()
    )


def test_a_lost_reject_file_turns_only_its_own_workflow_red(site):
    site.configure("precept")
    precept.write_with_rejects(site.there, precept.manifest()).unlink()
    precept.write(site.there, precept.manifest("other", workflow="meters"))
    assert unhappy(site.materialize()) == {"billing verified": "ERROR"}


@pytest.mark.parametrize("first", [None, "meters"])
def test_a_workflow_that_the_graph_lacks_is_shown_after_a_reload(site, first):
    site.configure("precept")
    if first:
        precept.write(site.there, precept.manifest("other", workflow=first))
    assert site.materialize().success
    assert site.tick() == []
    precept.write(site.there, precept.manifest())
    assert site.work().success
    assert "The graph lacks it/billing, it/billing/write" in site.last.skip_message
    site.reload()
    assert site.work().success
    assert (site.last.skip_message, site.history("it/billing/write", "run_id")) == (
        "Nothing new.",
        [("run-1",)],
    )


def test_moose(site):
    site.configure("moose")
    site.reload()
    assert site.tick() == []
    document = moose.manifest()
    moose.write(site.there, document)
    assert site.work().success
    assert "The graph lacks" in site.last.skip_message
    assert (site.facts("it/manifest")["nodes"], site.facts("it/manifest")["edges"]) == (13, 12)
    assert site.materialize().success
    put(site.there / "node_modules/left/index.js", "")
    assert site.tick() == []
    moose.edge(document, "publishes")["attrs"] = {"privacy_tags": ["pii"], "policy": {"encryption": "none"}}
    moose.write(site.there, document)
    result = site.work()
    assert (result.success, unhappy(result)) == (True, {"manifest privacy": "WARN"})
    first, same, changed = site.history("it/manifest")
    assert first == same != changed
    document["edges"].append(moose.new_edge("client", "reads", "nowhere"))
    moose.write(site.there, document)
    result = site.work()
    assert (result.success, unhappy(result)["manifest verified"]) == (False, "ERROR")


def test_the_command_line_keeps_a_warning_that_only_a_link_explains(site):
    tagged, exposed = moose.manifest(), moose.manifest()
    moose.edge(tagged, "serves")["attrs"] = {"privacy_tags": ["pii"]}
    moose.node(exposed, "ingest_api")["attrs"]["auth"] = {"method": "none"}
    moose.write(site.there, tagged)
    moose.write(site.zone.root / "other", exposed)
    entries = {
        name: {"dir": folder, "settle_seconds": 0} for name, folder in (("it", "there"), ("b", "other"))
    }
    site.zone.set(pipelines={}, moose=entries, links=[{"from": "it/client", "to": "b/connector"}])
    assert unhappy(site.materialize()) == {"manifest privacy": "WARN"}
    site.zone.call("run")
    assert site.zone.findings()["pii_exposed"]["pipeline"] == "b"


CHANGES = ("added", "removed", "changed", "moved", "substrate_changed")


def test_corpus_versions_and_differences(site):
    site.configure("corpora")
    corpus.write(site.there)
    assert site.materialize().success
    corpus.write(site.there, [[row[0].replace("shelf", "attic"), *row[1:]] for row in corpus.ROWS[::-1]])
    site.zone.call("run")
    site.work()
    rows = [corpus.row("pump.pdf", "revised", "https://example.org/pump"), corpus.row("new.pdf")]
    corpus.write(site.there, rows)
    site.work()
    shown = {
        (row.data["change"], row.data["document"]) for row in site.facts("it/manuals")["changes"].records
    }
    assert shown >= {("added", "file:///shelf/new.pdf"), ("removed", "file:///attic/hose.pdf")}
    corpus.write(site.there, rows, substrate={"embeddings": {"name": "large"}})
    assert unhappy(site.work()) == {"manuals verified": "WARN"}
    assert site.history("it/manuals", "dagster/row_count", *CHANGES) == [
        (4, 4, 0, 0, 0, False),
        (4, 0, 0, 0, 4, False),
        (2, 1, 3, 1, 0, False),
        (2, 0, 0, 0, 0, True),
    ]
    versions = site.history("it/manuals")
    assert versions[0] == versions[1]
    assert len(set(versions)) == 3
    corpus.write(site.there)
    site.work()
    assert site.history("it/manuals")[-1] == versions[0]


def test_corpus_ingestions_side_by_side(site):
    site.configure("corpora")

    def write(stem, count, day):
        corpus.write(
            site.there, corpus.ROWS[:count], stem, database="manuals", extracted_at=f"2026-03-0{day}"
        )

    write("a", 2, 2)
    write("b", 3, 3)
    corpus.write(site.there, stem="other")
    site.materialize()
    write("b", 4, 4)
    site.work()
    assert site.history("it/manuals", "dagster/row_count", "added") == [(2, 2), (3, 1), (4, 1)]
    write("late", 1, 1)
    site.work()
    assert site.history("it/manuals", "dagster/row_count", "added")[3:] == [(1, 1), (4, 1)]
    assert len(set(site.history("it/manuals"))) == 4
    assert len(site.history("it/other")) == 1
    (site.there / "other.yaml").unlink()
    assert unhappy(site.work()) == {"other verified": "ERROR"}


@pytest.mark.parametrize("section", ["rivet", "precept", "moose", "corpora"])
@pytest.mark.parametrize("fault", ["manifest", "folder", "audit"])
def test_a_fault_fails_the_entrys_checks_and_not_the_code_location(site, section, fault):
    site.configure(section)
    for name in (
        "manifest.json",
        "r/attempt-1.json",
        "moose/lineage.manifest.json",
        "corpus/x/ingestion/x.csv",
    ):
        put(site.there / name, "{")
    if fault == "folder":
        shutil.rmtree(site.there)
    if fault == "audit":
        put(site.zone.root / "audit.db", "This is no database. " * 100)
    result = site.materialize()
    assert not result.success
    assert "ERROR" in unhappy(result).values()
    assert len(site.tick()) == (fault != "manifest")
