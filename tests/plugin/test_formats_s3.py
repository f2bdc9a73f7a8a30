"""All four formats in an object store."""

import json
from contextlib import contextmanager
from unittest.mock import patch

import dagster as dg
import pytest
import s3fs

from tests.support import corpus, moose, precept
from tests.support.deployment import definitions, materialize, metadata
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.s3 import SECRET
from tests.support.zone import event, rows_csv

KINDS = {"rivet": "rivet", "precept": "precept", "moose": "moose", "corpora": "corpus"}


@pytest.fixture
def stored(zone, bucket):
    """The bucket, with an entry of each kind, named after its section. `zone.landing` mirrors it."""
    Export(zone.landing / "rivet").incremental(orders([1]), orders([2]), high=2)
    precept.write(zone.landing / "precept", precept.manifest())
    moose.write(zone.landing / "moose", moose.manifest())
    corpus.write(zone.landing / "corpora")
    bucket.upload(zone.landing)
    entries = {name: bucket.settings | {"dir": f"{bucket.url}/{name}"} for name in KINDS}
    entries["rivet"] |= {"dest_table": "orders", "keys": []}
    zone.set(pipelines={}, **{name: {name: entry} for name, entry in entries.items()})
    return bucket


@contextmanager
def fetching():
    """The objects that the client asks the store for, by their path below `landing`."""
    paths, call = set(), s3fs.S3FileSystem._call_s3

    async def watched(self, method, *arguments, **options):
        if "Key" in options:
            paths.add(options["Key"].removeprefix("landing/"))
        return await call(self, method, *arguments, **options)

    with patch.object(s3fs.S3FileSystem, "_call_s3", watched):
        yield paths


def test_only_what_changed_is_requested(zone, stored):
    with dg.DagsterInstance.ephemeral() as instance:
        assert materialize(definitions(zone), instance).success
        assert metadata(instance, "precept/billing/write")["dagster/row_count"] == 30
        assert metadata(instance, "corpora/manuals")["dagster/row_count"] == 4
        assert metadata(instance, "moose/manifest")["nodes"] == 13
        with fetching() as paths:
            defs = definitions(zone)
            assert materialize(defs, instance).success
            for name in KINDS:
                context = dg.build_sensor_context(instance, definitions=defs)
                assert defs.resolve_sensor_def(f"{name}_sensor").evaluate_tick(context).run_requests == []
        assert paths == set()
    run = Export(zone.landing / "rivet").incremental(orders([3]), low=2, high=3)
    files = [run, *parts_of(run), run.with_name("manifest.json"), run.with_name("_SUCCESS")]
    files.append(precept.write(zone.landing / "precept", precept.manifest("run-2", day=2)))
    fresh = {path.relative_to(zone.landing).as_posix(): path.read_bytes() for path in files}
    stored.put(fresh)
    with fetching() as paths:
        assert zone.call("run").exit_code == 0
    assert (paths, zone.ids("orders")) == (fresh.keys(), [1, 2, 3])


def test_the_audit_keeps_no_data_and_no_credential(zone, stored):
    document = precept.manifest("run-2", day=2)
    document["parameters"]["password"] = "s3cret-word"
    data = {"precept/output.json": {"name": "private-77"}, "corpora/people.csv": "name\nprivate-77\n"}
    stored.put({"precept/run-2/attempt-1.json": document, **data})
    assert zone.call("run").exit_code == 0
    audit = b"".join(path.read_bytes() for path in zone.root.glob("audit.db*") if path.is_file())
    assert [word for word in ("run-2", "s3cret-word", "private-77", SECRET) if word.encode() in audit] == [
        "run-2"
    ]


def test_verify_takes_urls(zone, stored):
    def verdict(path):
        done = zone.call("verify", f"{stored.url}/{path}", "--json")
        return json.loads(done.stdout)["kind"], done.exit_code

    zone.configure(**stored.settings)
    content = rows_csv(1, 2)
    sidecar = event(record_count=2)
    sidecar["outputs"] = [{"name": "a.csv", "outputFacets": {"outputStatistics": {"size": len(content)}}}]
    stored.put({"files/a.csv": content, "files/a.csv.manifest.json": sidecar})
    part = next((zone.landing / "rivet").glob("*.parquet"))
    paths = KINDS | {
        "files": "sidecar",
        "files/a.csv": "sidecar",
        f"rivet/{part.name}": "rivet",
        "moose/": "moose",
    }
    assert {path: verdict(path) for path in paths} == {path: (kind, 0) for path, kind in paths.items()}
    assert verdict("nowhere") == (None, 2)
    flip_byte(part)
    stored.put({f"rivet/{part.name}": part.read_bytes()})
    assert verdict("rivet") == ("rivet", 1)
