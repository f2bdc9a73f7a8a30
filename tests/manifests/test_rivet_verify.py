"""Each kind of damage to an export is found and named, and nothing else is."""

import json
import os
import shutil
import subprocess
import sys
import uuid

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from filedge_dagster.core.folder import Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.rivet.detect import RIVET
from filedge_dagster.storage import open_folder
from tests.support.manifests import recognize_as, verify_as
from tests.support.rivet import Export, edit, flip_byte, orders, parts_of, replace_part


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path / "export")


def verify(path, only=None, **limits):
    return verify_as("rivet", open_folder(path), Limits(**limits), only)


def codes(export, only=None, **limits):
    return sorted({finding.code for finding in verify(export.path, only, **limits).findings})


def field(**values):
    return lambda manifest: edit(manifest, lambda document: document.update(values))


def part(**values):
    return lambda manifest: edit(manifest, lambda document: document["parts"][1].update(values))


def checksum(**values):
    return lambda manifest: edit(manifest, lambda document: document["column_checksums"][0].update(values))


def miscount(manifest):
    part(rows=3)(manifest)
    field(row_count=5)(manifest)


def repeat_part(manifest):
    edit(
        manifest,
        lambda d: d["parts"].append(d["parts"][0] | {"part_id": 3, "path": f"./{d['parts'][0]['path']}"}),
    )
    field(part_count=3, row_count=6, column_checksums=None)(manifest)


def link_out(manifest):
    inside = parts_of(manifest)[0]
    inside.symlink_to(shutil.move(inside, manifest.parent.parent))


DAMAGE = [
    ("part_missing", lambda manifest: parts_of(manifest)[1].unlink()),
    ("part_size_mismatch", lambda manifest: parts_of(manifest)[0].write_bytes(b"")),
    ("part_fingerprint_mismatch", lambda manifest: flip_byte(parts_of(manifest)[1])),
    ("part_fingerprint_mismatch", part(content_md5="A" * 22 + "==")),
    ("part_fingerprint_mismatch", part(content_fingerprint="xxh3:" + "0" * 16)),
    ("part_fingerprint_mismatch", part(content_fingerprint="nonsense")),
    ("part_rows_mismatch", miscount),
    ("part_unreadable", lambda manifest: replace_part(manifest, b"PAR1 no PAR1")),
    ("column_checksum_mismatch", lambda manifest: replace_part(manifest, orders([1, 2], "other"))),
    ("column_checksum_mismatch", checksum(checksum="one")),
    ("column_checksum_mismatch", field(checksum_render=None)),
    ("column_checksum_mismatch", field(checksum_key_column="id")),
    ("column_checksum_mismatch", field(checksum_key_column="nowhere")),
    ("schema_fingerprint_mismatch", field(schema_fingerprint="xxh3:" + "1" * 16)),
    ("schema_fingerprint_mismatch", lambda m: replace_part(m, orders([3, 4]).drop_columns("note"), 1)),
    ("manifest_inconsistent", field(row_count=5)),
    ("manifest_inconsistent", field(part_count=1)),
    ("manifest_inconsistent", field(row_count="4")),
    ("manifest_inconsistent", field(finished_at="yesterday")),
    ("manifest_inconsistent", field(finished_at="")),
    ("manifest_inconsistent", field(started_at="0001-01-01T00:00:00+09:00")),
    ("manifest_inconsistent", part(part_id=1)),
    ("manifest_inconsistent", repeat_part),
    ("manifest_unsupported_version", field(manifest_version=2)),
    ("manifest_unsupported_version", field(manifest_version=True)),
    ("manifest_missing_required_field", lambda manifest: edit(manifest, lambda d: d["source"].pop("engine"))),
    ("manifest_missing_required_field", field(parts=None)),
    ("manifest_malformed_json", lambda manifest: manifest.write_text('{"manifest_version": 1,')),
    ("manifest_malformed_json", lambda manifest: manifest.write_text("[]")),
    ("limit_exceeded", lambda manifest: manifest.write_text("[" * 100_000)),
    ("unsafe_path", link_out),
]


@pytest.mark.parametrize("later_run", [False, True], ids=["newest", "older"])
@pytest.mark.parametrize(("code", "damage"), DAMAGE)
def test_damage_to_any_run_of_any_prefix(export, code, damage, later_run):
    export.full(orders([0]))
    nested = Export(export.path / "day=2024-01-01")
    manifest = nested.full(orders([1, 2]), orders([3, 4]))
    if later_run:
        nested.full(orders([5]))
    assert codes(export) == []
    damage(manifest)
    result = verify(export.path if damage is not link_out else nested.path)
    assert not result.ok
    assert {finding.code for finding in result.findings if finding.severity == "error"} == {code}
    assert all("day=2024-01-01/" in finding.path for finding in result.findings)


@pytest.mark.parametrize("path", ["../x.parquet", "/x.parquet", "a/../../x.parquet", "..\\x", "C:/x", ""])
def test_a_part_outside_its_prefix_is_refused_once(export, path):
    manifest = Export(export.path / "inner").full(orders([1]), orders([2]))
    shutil.move(parts_of(manifest)[1], export.path / "x.parquet")
    part(path=path)(manifest)
    assert [f.code for f in verify(export.path).findings if f.severity == "error"] == ["unsafe_path"]


@pytest.mark.parametrize("path", [".", "x" * 5000, "manifest.json/x"])
def test_a_path_that_can_be_no_file_is_a_missing_part(export, path):
    part(path=path)(export.full(orders([1]), orders([2])))
    assert codes(export) == ["part_missing", "untracked_part"]


def test_a_manifest_that_links_outside_is_not_followed(export, tmp_path):
    manifest = export.full(orders([1]))
    manifest.symlink_to(shutil.move(manifest, tmp_path))
    assert codes(export) == ["unsafe_path"]


@pytest.mark.parametrize(
    "change",
    [
        field(checksum_render="xxh4"),
        field(schema_fingerprint="sha256:00"),
        field(format="avro"),
        field(row_hash={"column": "h", "covered": True, "render": "v9"}),
        part(content_fingerprint="blake3:00"),
        part(content_fingerprint=""),
        lambda manifest: edit(manifest, lambda document: document["column_checksums"].pop()),
        lambda manifest: (manifest.parent / "_SUCCESS").write_text("sha256:00\n"),
    ],
)
def test_what_is_unknown_is_no_corruption(export, change):
    change(export.full(orders([1, 2]), orders([3, 4])))
    assert codes(export) == ["cannot_verify"]
    assert verify(export.path).ok


def test_an_unhashed_type_has_the_checksum_zero(export):
    manifest = export.full(orders([1]), schema_fingerprint="")
    replace_part(manifest, orders([1]).set_column(0, "id", pa.array([1], pa.timestamp("ns"))))
    assert codes(export) == ["cannot_verify"]
    checksum(checksum="0")(manifest)
    assert codes(export) == []


def test_the_seal(export):
    export.full(orders([1]))
    seal = export.path / "_SUCCESS"
    old = seal.read_text()
    export.full(orders([2]))
    for content in (old, "", "\xff"):
        seal.write_text(content)
        assert codes(export) == ["success_marker_stale"]
    seal.unlink()
    assert codes(export) == ["success_marker_missing"]
    export.seal()
    (export.path / "manifest.json").unlink()
    assert codes(export) == ["manifest_missing"]


def test_the_two_copies_of_a_manifest_must_agree(export):
    manifest = export.full(orders([1]))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"compression": "lz4"}))
    assert codes(export) == codes(export, manifest.name) == ["manifest_inconsistent"]


def test_an_early_manifest_with_a_later_writers_extra_keys_is_sound(export):
    def age(document):
        del document["mode"], document["export_family"], document["source"]["extraction"]
        document["parts"][0] |= {"content_md5": "", "colour": "blue"}

    manifest = export.full(orders([1, 1, 2]), xor=True)
    edit(manifest, age)
    manifest.unlink()
    assert codes(export) == []


@pytest.mark.parametrize("status", ["failed", "interrupted"])
def test_a_failure_stands_until_a_good_run_follows(export, status):
    export.full(orders([1]))
    failed = export.full(orders([2]), status=status)
    assert codes(export) == ["run_not_successful"]
    export.full(orders([3]))
    assert codes(export) == []
    assert codes(export, failed.name) == ["run_not_successful"]


def test_a_run_under_way_is_no_pass_by_itself(export):
    export.full(status="running", finished_at="")
    assert not verify(export.path).ok
    export.full(orders([1]))
    assert codes(export) == []
    export.full(status="running", finished_at="")
    assert (verify(export.path).ok, codes(export)) == (True, ["run_not_successful"])


def test_stray_parts_are_a_warning_but_quarantine_is_not(export):
    manifest = export.full(orders([1]))
    (export.path / "_quarantine/run").mkdir(parents=True)
    for name in (
        "_quarantine/run/a.parquet",
        "_quarantine/run/manifest.json",
        ".rivet_doctor_probe",
        "notes.txt",
    ):
        (export.path / name).write_text("x")
    spare = {"part_id": 9, "path": "gone.parquet", "status": "quarantined"}
    edit(manifest, lambda document: document["parts"].append(document["parts"][0] | spare))
    assert codes(export) == []
    pq.write_table(orders([1]), export.path / "stray.parquet")
    assert (verify(export.path).ok, codes(export)) == (True, ["untracked_part"])


def test_one_manifest_is_verified_without_the_others(export):
    old, new = export.full(orders([1])), export.full(orders([2, 3]))
    flip_byte(parts_of(old)[0])
    assert codes(export, old.name) == ["part_fingerprint_mismatch"]
    assert codes(export, new.name) == codes(export, "manifest.json") == []
    assert verify(export.path, "manifest.json").summary["rows"] == 2
    (export.path / "_SUCCESS").unlink()
    assert codes(export, new.name) == codes(export, "manifest.json") == ["success_marker_missing"]
    assert codes(export, old.name) == ["part_fingerprint_mismatch"]
    assert codes(export, "absent.json") == ["manifest_missing"]


def test_cdc_positions_must_not_go_backwards(export):
    export.changes(("insert", "0/F", 1, "a"), ("insert", "0/10", 2, "b"))
    assert codes(export) == []
    export.changes(("insert", "1/0", 1, "a"), ("insert", "0/FFFF", 2, "b"))
    assert codes(export) == ["changes_out_of_order"]


def test_manifest_size_is_limited(export):
    export.full(orders([1]))
    assert codes(export, manifest_bytes=200) == ["limit_exceeded"]


def test_a_folder_without_runs_does_not_pass(export):
    export.path.mkdir()
    assert codes(export) == ["manifest_missing"]


def test_an_object_store_gives_the_same_verdicts(export):
    export.baseline(*(orders([n]) for n in range(20)))
    flip_byte(parts_of(export.changes(("insert", "0/1", 1, "a")))[0])
    url = f"memory://bucket/{uuid.uuid4().hex}"
    fsspec.filesystem("memory").put(f"{export.path}/", url, recursive=True)
    remote = verify(url)
    assert remote.summary == verify(export.path).summary
    assert [(f.code, f.path.startswith(url)) for f in remote.findings] == [
        ("part_fingerprint_mismatch", True)
    ]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["manifest.json", "_SUCCESS"], True),
        (["day=1/manifest.json", "day=1/a.parquet"], True),
        (["manifest-orders_20260101T000000.000_1.json"], True),
        (["manifest.json", "index.html"], False),
        (["_SUCCESS", "part-0.parquet"], False),
        (["_SUCCESS", "manifest-1.csv", "manifest-1.csv.manifest.json"], False),
        (["_quarantine/r/manifest.json", "_quarantine/r/a.parquet"], False),
    ],
)
def test_recognize(paths, expected):
    assert recognize_as("rivet", None, Listing(dict.fromkeys(paths), [], [])) is expected


def test_sniff(export):
    assert RIVET.sniff(json.loads(export.full().read_text()))
    assert not any(map(RIVET.sniff, [[], None, {"manifest_version": 1, "run_id": "a", "row_count": 1}]))


def test_recognizing_and_surveying_stay_light():
    script = (
        "import sys; from filedge_dagster.manifests.rivet.detect import RIVET;"
        "assert 'pydantic' not in sys.modules;"
        "from filedge_dagster.manifests.rivet import read; assert 'pyarrow' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
