"""`verify` tells the kind of any path, and writes nothing."""

import json

import pytest

from tests.support import corpus, moose, precept
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.zone import event, put, rows_csv


@pytest.fixture
def paths(zone):
    """Sound paths of each kind."""
    data = zone.drop("a.csv", rows_csv(1, 2), event(record_count=2))
    run = Export(zone.root / "export").full(orders([1]), orders([2]))
    Export(zone.root / "parted/day=1").full(orders([1]), format="csv")
    attempt = precept.write(zone.root / "runs", precept.manifest())
    renamed = precept.write(zone.root / "named", precept.manifest(), "nightly.manifest.json")
    lineage = moose.write(zone.root / "app", moose.manifest())
    other = moose.write(zone.root / "other", moose.manifest(), "lineage/manifest.json")
    table = corpus.write(zone.root / "corpus")
    return {
        "sidecar": [data, f"{data}.manifest.json", zone.landing, data.as_uri(), f"{zone.landing}/"],
        "rivet": [
            *(run, run.parent, parts_of(run)[1], run.with_name("manifest.json"), run.with_name("_SUCCESS")),
            *(zone.root / "parted", *(zone.root / "parted").glob("*/*.csv")),
        ],
        "precept": [attempt, attempt.parent, zone.root / "runs", renamed, renamed.parent],
        "moose": [lineage, lineage.parent, zone.root / "app", other, other.parent, zone.root / "other"],
        "corpus": [table, table.with_suffix(".yaml"), table.parent],
    }


def verdict(zone, path, *words):
    done = zone.call("verify", path, "--json", *words)
    answer = json.loads(done.stdout)
    assert answer["ok"] == (done.exit_code == 0)
    return answer["kind"], done.exit_code, [finding["code"] for finding in answer["findings"]]


def test_every_sound_path(zone, paths):
    before = sorted(zone.root.rglob("*"))
    for kind, found in paths.items():
        for path in found:
            assert verdict(zone, path) == (kind, 0, []), path
            assert zone.call("verify", path).stdout.startswith(f"{kind}: sound")
    assert sorted(zone.root.rglob("*")) == before


def test_every_path_to_a_damaged_manifest_keeps_its_kind(zone, paths):
    zone.configure(source_manifest="required")
    for path in [*zone.root.rglob("*.json"), zone.root / "corpus/manuals.yaml"]:
        path.write_text(path.read_text()[:-1] if path.suffix == ".json" else "documents: 4\nsubstrate: {")
    for kind, found in paths.items():
        for path in found:
            assert verdict(zone, path)[:2] == (kind, 1), path


def test_a_part_stands_for_its_run(zone):
    export = Export(zone.root / "export")
    [old], [new] = parts_of(export.full(orders([1]))), parts_of(export.full(orders([2])))
    stray = put(export.path / "stray.parquet", new.read_bytes())
    flip_byte(old)
    assert verdict(zone, old) == ("rivet", 1, ["part_fingerprint_mismatch"])
    assert verdict(zone, new) == ("rivet", 0, [])
    assert verdict(zone, stray) == ("rivet", 1, ["manifest_missing"])


def test_a_reject_file_stands_for_its_manifest(zone):
    rejects = precept.write_with_rejects(zone.root / "runs", precept.manifest())
    assert verdict(zone, rejects) == ("precept", 0, ["rows_rejected"])
    rejects.write_text("")
    assert verdict(zone, rejects) == ("precept", 1, ["rows_rejected", "reject_count_mismatch"])


def test_files_and_their_sidecars(zone):
    assert verdict(zone, zone.drop("bare.csv", rows_csv(1))) == ("sidecar", 0, ["manifest_missing"])
    short = zone.drop("short.csv", rows_csv(1), event(record_count=2))
    assert verdict(zone, short) == ("sidecar", 1, ["record_count_mismatch"])
    alone = put(zone.landing / "gone.csv.manifest.json", event())
    assert verdict(zone, alone) == ("sidecar", 0, ["file_missing"])


def test_a_link_is_checked_against_the_sidecar_beside_it(zone):
    (link := zone.landing / "latest.csv").symlink_to(zone.drop("day/1.csv", rows_csv(1)))
    put(zone.landing / "latest.csv.manifest.json", event(record_count=1))
    assert verdict(zone, link) == ("sidecar", 0, [])


def test_a_folder_of_several_kinds_says_what_was_not_checked(zone):
    zone.drop("a.csv", rows_csv(1), event(record_count=9))
    Export(zone.landing / "export").full(orders([1]))
    assert verdict(zone, zone.landing) == ("rivet", 0, ["untracked_part", "cannot_verify"])


def test_documents_are_hashed_when_asked(zone):
    shelf = put(zone.root / "shelf/pump.pdf", "other bytes").parent
    table = corpus.write(zone.root / "corpus", [corpus.row("pump.pdf", root=shelf.as_uri())])
    assert verdict(zone, table) == ("corpus", 0, [])
    assert verdict(zone, table, "--documents-dir", shelf) == ("corpus", 1, ["content_hash_mismatch"])


def test_the_limits_of_the_entry_around_a_path_apply(zone, paths):
    zone.set(moose={"app": {"dir": "app", "limits": {"manifest_bytes": 1024}}})
    assert verdict(zone, zone.root / "app/moose") == ("moose", 1, ["limit_exceeded"])
    assert verdict(zone, zone.root / "other") == ("moose", 0, [])


def test_nothing_to_verify(zone):
    plain = put(zone.root / "plain/notes.txt", "text").parent
    for path in (zone.landing, plain, zone.root / "nowhere", plain / "notes.txt/below", "", "unknown://a/b"):
        assert verdict(zone, path) == (None, 2, []), path
