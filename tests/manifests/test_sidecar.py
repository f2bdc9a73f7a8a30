import json
import subprocess
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
import yaml

from filedge_dagster import verify, write_sidecar
from filedge_dagster.core.provenance import parse_instant
from tests.support.tools import PEERS, program
from tests.support.zone import event, put, rows_csv


def codes(path):
    return [finding.code for finding in verify(path).findings]


def described(tmp_path, sidecar):
    put(tmp_path / "a.csv.manifest.json", sidecar)
    return put(tmp_path / "a.csv", rows_csv(1, 2))


def output(name, **statistics):
    return {"name": name, "outputFacets": {"outputStatistics": statistics}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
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


def test_a_run_id_that_openlineage_would_refuse_writes_nothing(zone):
    with pytest.raises(ValueError, match="must be a UUID"):
        write_sidecar(zone.drop("a.csv", "x"), source_type="a", source_name="b", run_id="monday")
    assert [path.name for path in zone.landing.iterdir()] == ["a.csv"]
