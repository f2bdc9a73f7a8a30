"""Policies, claims, and sidecars that come late or are repaired."""

import hashlib

import pytest

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.core.findings import errors_in
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.handover import pending_files
from filedge_dagster.pipeline.runner import Runner
from tests.support.zone import event, put, rows_csv

TEXT = rows_csv(1, 2)


def statistics(**claims):
    return event() | {"outputs": [{"outputFacets": {"outputStatistics": claims}}]}


WRONG = [
    ("manifest_missing", None),
    ("manifest_malformed_json", '{"job": '),
    ("manifest_unsupported_version", event(manifest_version="2")),
    ("manifest_missing_required_field", event() | {"job": {}}),
    ("manifest_invalid_source_range", event(span="1-5")),
    ("run_not_successful", event() | {"eventType": "ABORT"}),
    ("record_count_mismatch", event(record_count=3)),
    ("record_count_mismatch", statistics(rowCount=1)),
    ("size_mismatch", statistics(size=1)),
    ("content_hash_mismatch", event(content_sha256="ab" * 32)),
    ("limit_exceeded", "[" * 500 + "]" * 500),
]


def drop_wrong(zone):
    for number, (_, sidecar) in enumerate(WRONG):
        zone.drop(f"{number}.csv", rows_csv(number, 100 + number), sidecar)


def test_required_refuses_until_each_sidecar_is_repaired(zone):
    zone.configure(source_manifest="required")
    drop_wrong(zone)
    details = {failure.path: failure.detail for failure in zone.run().failures}
    for number, (code, _) in enumerate(WRONG):
        assert details[f"{number}.csv"].startswith(f"{code}: {zone.landing}/{number}.csv.manifest.json: ")
    zone.call("requeue", "--all-terminal-failed", "--yes")
    assert (zone.run().failed, zone.ids()) == (len(WRONG), [])
    for number in range(len(WRONG)):
        put(zone.landing / f"{number}.csv.manifest.json", event(record_count=2))
    assert (zone.run().committed, zone.findings()) == (len(WRONG), {})
    record = zone.ask("lineage", "1.csv")
    assert record["error_message"] is None
    assert [line["event"] for line in record["history"]] == ["failed", "requeued", "failed", "committed"]


def test_optional_fails_a_false_claim_and_warns_of_the_rest_until_each_is_repaired(zone):
    drop_wrong(zone)
    result, codes = zone.run(), [code for code, _ in WRONG]
    assert [failure.detail.split(":")[0] for failure in result.failures] == codes[5:10]
    assert sorted(finding.code for finding in result.findings) == sorted([*codes[1:5], codes[10]])
    assert result.committed == 6
    for number in range(len(WRONG)):
        put(zone.landing / f"{number}.csv.manifest.json", event(record_count=2))
    assert (zone.run().committed, zone.findings()) == (5, {})


def test_disabled_reads_no_sidecar_until_the_policy_changes(zone):
    zone.configure(source_manifest="disabled")
    zone.drop("a.csv", TEXT, event(record_count=9))
    assert (zone.run().findings, zone.ask("lineage", "a.csv")["source_manifest"]) == ([], None)
    zone.configure()
    assert [finding.code for finding in zone.run().findings] == ["record_count_mismatch"]


def test_true_claims_pass(zone):
    zone.configure(source_manifest="required")
    claims = event(record_count=2, content_sha256=hashlib.sha256(TEXT.encode()).hexdigest().upper())
    zone.drop("a.csv", TEXT, statistics(rowCount=2, size=len(TEXT)) | claims)
    assert (zone.run().findings, zone.ids()) == ([], [1, 2])


def test_a_late_sidecar_of_a_loaded_file_is_recorded_and_checked_but_undoes_nothing(zone):
    zone.drop("a.csv", TEXT)
    zone.run()
    zone.configure(source_manifest="required")
    put(zone.landing / "a.csv.manifest.json", event(record_count=3))
    result = zone.run()
    assert [(finding.code, finding.severity) for finding in result.findings] == [
        ("record_count_mismatch", "error")
    ]
    assert (zone.run().problems, zone.call("status", "--check").exit_code) == ([], 1)
    record = zone.ask("lineage", "a.csv")
    assert (record["state"], record["source_manifest"]["source_name"], zone.ids()) == (
        "COMMITTED",
        "shop",
        [1, 2],
    )


@pytest.mark.parametrize("bad", ["a.csv", "z.csv"])
@pytest.mark.parametrize("sidecar", [None, event(record_count=5)], ids=["missing", "miscounted"])
def test_a_delivery_loads_if_any_sighting_passes(zone, bad, sidecar):
    zone.configure(source_manifest="required")
    zone.drop(bad, TEXT, sidecar)
    zone.drop("m.csv", TEXT, event())
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])
    assert zone.ask("lineage", bad)["path"] == "m.csv"


def test_a_sidecar_alone_is_a_missing_file_until_that_comes(zone):
    zone.drop("a.csv", TEXT, event()).unlink()
    assert [finding.code for finding in zone.run().findings] == ["file_missing"]
    zone.drop("a.csv", TEXT)
    zone.run()
    (zone.landing / "a.csv").unlink()
    zone.run()
    assert zone.findings() == {}


@pytest.mark.parametrize(("count", "ids"), [(3, [1, 3]), (2, [])])
def test_record_count_includes_quarantined_rows(zone, count, ids):
    quarantine = {"enabled": True, "dir": "aside", "max_invalid_rows": 1}
    zone.configure(source_manifest="required", quarantine=quarantine)
    zone.drop("a.csv", rows_csv(1, "oops", 3), event(record_count=count))
    zone.drop("copy.csv", rows_csv(1, "oops", 3), event(record_count=count))
    result = zone.run()
    assert (zone.ids(), errors_in(result.findings), result.quarantined_rows) == (ids, [], len(ids) // 2)
    assert zone.ask("status")["quarantined_rows"] == result.quarantined_rows


def waiting_files(zone, acknowledge=False):
    project = load_project(zone.file)
    with Audit(project.audit_db_url) as audit:
        runner = Runner(RunContext(project, "orders", audit))
        files = pending_files(runner.context, runner.format.entry, runner.format.contents)
        for file in files if acknowledge else ():
            file.acknowledge()
        return {file.path: file.open().read().decode() for file in files}


def test_without_a_table_each_verified_file_is_handed_over_until_it_is_acknowledged(zone):
    zone.configure(dest_table=None, source_manifest="required")
    zone.drop("a.csv", TEXT, event(record_count=2))
    zone.drop("b.csv", TEXT, event())
    zone.drop("short.csv", rows_csv(5), event(record_count=2))
    assert [failure.path for failure in zone.run().failures] == ["short.csv"]
    zone.drop("bad copy.csv", TEXT)
    assert zone.run().problems == []
    assert waiting_files(zone, acknowledge=True) == {"a.csv": TEXT}
    zone.run()
    assert waiting_files(zone) == {}
