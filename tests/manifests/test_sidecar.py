import json
import subprocess
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
import yaml

from filedge_dagster import verify, write_sidecar
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.provenance import parse_instant
from filedge_dagster.manifests.claims import FALSE_CLAIMS
from tests.support.tools import PEERS, program
from tests.support.zone import event, put, rows_csv


def codes(path):
    return [finding.code for finding in verify(path).findings]


def described(tmp_path, sidecar):
    put(tmp_path / "a.csv.manifest.json", sidecar)
    return put(tmp_path / "a.csv", rows_csv(1, 2))


def output(name, **statistics):
    return {"name": name, "outputFacets": {"outputStatistics": statistics}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_sidecars_as_windows_saves_them(tmp_path, encoding):
    assert (
        codes(described(tmp_path, json.dumps(event(manifest_version=1, record_count="2")).encode(encoding)))
        == []
    )


@pytest.mark.parametrize(
    ("sidecar", "code"),
    [
        (event(manifest_version=True), "manifest_unsupported_version"),
        (event(manifest_version=["1"]), "manifest_unsupported_version"),
        (event(record_count=True), "manifest_inconsistent"),
        (event(record_count=-1), "manifest_inconsistent"),
        (event(content_sha256="0" * 64), "content_hash_mismatch"),
        (event() | {"job": {"namespace": "api", "name": " "}}, "manifest_missing_required_field"),
        (event() | {"eventType": "abort"}, "run_not_successful"),
        (event() | {"eventType": "START"}, "run_not_successful"),
        (event() | {"eventType": "RUNNING", "outputs": [output("t", rowCount=3)]}, "record_count_mismatch"),
        (event() | {"outputs": [output("t", size=1, fileCount=1)]}, "size_mismatch"),
        (event() | {"eventTime": "yesterday"}, "cannot_verify"),
        (event(span=[1, 2]), "manifest_invalid_source_range"),
        (event(record_count=2) | {"outputs": [output("a.csv", rowCount=3)]}, "record_count_mismatch"),
        (
            event() | {"outputs": [output("b.csv", rowCount=9), output("s3://x/a.csv", size=1)]},
            "size_mismatch",
        ),
    ],
)
def test_each_claim_is_checked(tmp_path, sidecar, code):
    assert codes(described(tmp_path, sidecar)) == [code]


def test_the_totals_of_several_files_are_no_claim_about_one(tmp_path):
    totals = output("/lake/orders", rowCount=9, size=99, fileCount=3)
    assert codes(described(tmp_path, event() | {"eventType": "RUNNING", "outputs": [totals]})) == []


@pytest.mark.parametrize("fault", [{"job": {}}, {"inputs": 5}, {"inputs": [{"facets": {"_sourceRange": 1}}]}])
@pytest.mark.parametrize(
    ("sidecar", "code"),
    [
        (event(record_count=3), "record_count_mismatch"),
        (event(record_count="many", content_sha256="0" * 64), "content_hash_mismatch"),
        (event(manifest_version=2) | {"eventType": "FAIL"}, "run_not_successful"),
        (event() | {"outputs": [5, output("a.csv", rowCount=-1, size=1)]}, "size_mismatch"),
    ],
)
def test_a_false_claim_is_found_beside_a_faulty_field(tmp_path, fault, sidecar, code):
    unreadable, false = codes(described(tmp_path, sidecar | fault))
    assert (unreadable in FALSE_CLAIMS, false, false in FALSE_CLAIMS) == (False, code, True)


@pytest.mark.parametrize(
    ("policy", "errors"),
    [("required", ["bare.csv", "broken.csv", "false.csv"]), ("optional", ["false.csv"]), ("disabled", [])],
)
def test_verify_follows_the_pipelines_policy(tmp_path, policy, errors):
    for name in ("bare", "broken", "false"):
        put(tmp_path / f"{name}.csv", rows_csv(1))
    put(tmp_path / "broken.csv.manifest.json", "{")
    put(tmp_path / "false.csv.manifest.json", event(record_count=2))
    findings = verify(tmp_path, pipeline=Pipeline(dir=str(tmp_path), source_manifest=policy)).findings
    assert [f.path for f in findings if f.severity == "error"] == [
        f"{tmp_path}/{name}.manifest.json" for name in errors
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2026-06-01T10:00:00",
        "2026-06-01T10:00:00.000000009Z",
        "2026-06-01T12:00+02:00[Europe/Paris]",
        "2026-06-01T12:00[Europe/Paris]",
    ],
)
def test_event_times(text):
    assert parse_instant(text) == datetime(2026, 6, 1, 10, tzinfo=UTC)


def test_credentials_in_a_sidecar_stay_out_of_the_audit(zone):
    span = {"url": "https://x.org/?api_key=hunter2", "password": "hunter2", "cursor_end": "page?token=7"}
    zone.drop("a.csv", rows_csv(1), event(span=span) | {"producer": "sftp://me:hunter2@host/"})
    zone.run()
    assert zone.ask("lineage", "a.csv")["source_manifest"]["source_range"]["cursor_end"] == "page?token=7"
    assert not any(b"hunter2" in path.read_bytes() for path in zone.root.glob("audit.db*"))


@pytest.fixture
def written(zone):
    path = zone.drop("a.csv", rows_csv(1, 2))
    span = {"cursor_start": None, "cursor_end": "b"}
    options = {"record_count": 2, "source_range": span, "started_at": datetime(2026, 6, 1)}
    return path, write_sidecar(path, source_type="api", source_name="shop", **options)


def test_a_written_sidecar_holds_until_the_file_changes(written):
    path, sidecar = written
    assert sorted(path.parent.iterdir()) == [path, sidecar]
    assert codes(path) == []
    put(path, rows_csv(1, 3))
    assert codes(path) == ["content_hash_mismatch"]


def test_a_written_sidecar_keeps_the_rules_of_openlineages_schema(written):
    document = json.loads(written[1].read_text())
    holders = [document["run"], document["job"], *document["inputs"], *document["outputs"]]
    facets = [
        f for holder in holders for key, group in holder.items() if "acets" in key for f in group.values()
    ]
    uris = [
        document["producer"],
        document["schemaURL"],
        *(f[k] for f in facets for k in ("_producer", "_schemaURL")),
    ]
    assert len(facets) == 3
    assert all(urlsplit(uri).scheme for uri in uris)
    assert all(isinstance(holder[key], str) for holder in holders[1:] for key in ("namespace", "name"))
    assert uuid.UUID(document["run"]["runId"])
    assert datetime.fromisoformat(document["eventTime"]).tzinfo
    assert document["eventType"] == "COMPLETE"


def test_filedge_reads_a_written_sidecar(zone, written):
    columns = [{"source": "id", "dest": "id", "type": "integer"}]
    config = {"format": "csv", "dest_table": "t", "columns": columns, "source_manifest": "required"}
    put(
        zone.root / "pipeline.yaml",
        yaml.safe_dump(config | {"connector": {"type": "sqlite", "url": "sqlite:///t.db"}}),
    )

    def filedge(*words):
        argv = [program("filedge", PEERS), *words, "--audit-db-url", "sqlite:///theirs.db", "--json"]
        return json.loads(subprocess.run(argv, cwd=zone.root, check=True, capture_output=True).stdout)

    assert filedge("run", "--dir", "landing", "--config", "pipeline.yaml")["rows_committed"] == 2
    manifest = filedge("lineage", "a.csv")["source_manifest"]
    assert (manifest["source_name"], manifest["record_count"], manifest["source_range"]["cursor_end"]) == (
        "shop",
        2,
        "b",
    )


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [({"run_id": "monday"}, "UUID"), ({"producer": "my-fetcher"}, "URI"), ({"producer": "see: a b"}, "URI")],
)
def test_what_openlineage_would_refuse_writes_nothing(zone, wrong, cause):
    with pytest.raises(ValueError, match=f"must be a {cause}"):
        write_sidecar(zone.drop("a.csv", "x"), source_type="a", source_name="b", **wrong)
    assert [path.name for path in zone.landing.iterdir()] == ["a.csv"]
