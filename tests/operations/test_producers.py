"""What a producer uses: `write_sidecar` on any store, and `last_range`."""

import json
import traceback
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from filedge_dagster import PipelineResource, write_sidecar
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.manifests.sidecar.facets import read_facets
from tests.pipeline.test_recovery import lose
from tests.support import crash
from tests.support.zone import Zone, event, rows_csv

SOURCE = {"source_type": "api", "source_name": "shop"}


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})


def test_a_sidecar_is_replaced_on_a_store_that_renames_and_carries_facets():
    store, folder = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}"
    store.pipe(f"{folder}/a.csv", b"id\n1\n")
    for owner in ("first", "second"):
        facets = {"ownership": {"owners": [{"name": owner}]}}
        url = write_sidecar(f"memory:/{folder}/a.csv", **SOURCE, facets=facets)
    assert store.find(folder) == [f"{folder}/a.csv", f"{folder}/a.csv.manifest.json"]
    assert read_facets(store.cat(url).decode(), "a.csv").owners == ["second"]
    assert json.loads(store.cat(url))["outputs"][0]["facets"]["ownership"]["_producer"]
    with pytest.raises(FileNotFoundError, match=r"b\.csv"):
        write_sidecar(f"memory:/{folder}/b.csv", **SOURCE)


def test_a_sidecar_that_was_written_to_a_bucket_holds(zone, bucket):
    zone.configure(**bucket.settings, source_manifest="required")
    bucket.put({"a.csv": rows_csv(1, 2)})
    write_sidecar(f"{bucket.url}/a.csv", **SOURCE, record_count=2, storage_options=bucket.store.options())
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


def test_no_error_quotes_a_credential(monkeypatch):
    in_url, in_options = uuid.uuid4().hex, uuid.uuid4().hex

    def refuse(*_, **__):
        raise PermissionError(f"neither {in_url} nor {in_options} is right")

    monkeypatch.setattr(MemoryFileSystem, "open", refuse)
    with pytest.raises(Unavailable, match="is right") as raised:
        write_sidecar(
            f"memory://me:{in_url}@drop/a.csv", **SOURCE, storage_options={"client": {"token": in_options}}
        )
    shown = "".join(traceback.format_exception(raised.value))
    assert (in_url in shown, in_options in shown) == (False, False)


def offsets(number, **more):
    return {"start_offset": number, "end_offset": number, **more}


def cursors(number):
    return {"cursor_start": f"c{9 - number}", "cursor_end": f"c{8 - number}"}


def land(zone, span, *numbers):
    for number in numbers:
        zone.drop(f"{number}.csv", rows_csv(number), event(span=span(number), record_count=1))


def last(zone, source="shop", **part):
    return PipelineResource(project=zone.file, name="orders").last_range(source, **part)


@pytest.mark.parametrize("span", [offsets, cursors])
def test_the_last_range_is_committed_and_lies_before_any_gap(zone, span):
    land(zone, span, 1, 2)
    assert last(zone) is None
    zone.run()
    assert (last(zone), last(zone, "other")) == (span(2), None)
    land(zone, span, 4, 5)
    zone.drop("3.csv", rows_csv("oops"), event(span=span(3), record_count=1))
    zone.run()
    assert last(zone) == span(2)
    zone.call("acknowledge", zone.findings()["range_gap"]["id"], "--reason", "lost for good")
    assert last(zone) == span(5)
    zone.call("retract", "5.csv", "--yes")
    assert last(zone) == span(4)


def test_the_last_range_outlives_a_kill_a_prune_and_the_audit(zone):
    land(zone, cursors, 1, 2)
    assert crash.kill_at(zone, "committed")
    assert last(zone) == cursors(2)
    zone.run()
    for path in zone.landing.iterdir():
        path.unlink()
    zone.run()
    zone.call("prune", "--older-than", "0s", "--yes")
    assert last(zone) == cursors(2)
    lose(zone, "audit")
    assert last(zone) == cursors(2)


def test_one_of_several_partitions_must_be_chosen(zone):
    land(zone, lambda number: offsets(number, partition=number), 1, 2)
    zone.run()
    with pytest.raises(ConfigError, match="partition 1"):
        last(zone)
    assert last(zone, partition=1) == offsets(1, partition=1)


def test_other_ranges_go_by_the_producers_time(zone):
    for day in (1, 2):
        zone.drop(f"{3 - day}.csv", rows_csv(day), event(span={"day": day}, at=f"2026-06-0{day}T00:00:00Z"))
    zone.run()
    assert last(zone) == {"day": 2}
