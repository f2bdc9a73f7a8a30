import hashlib
import json

import pytest

from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import precept
from filedge_dagster.manifests.precept.detect import PRECEPT
from filedge_dagster.manifests.precept.runs import runs_of
from filedge_dagster.storage import open_folder
from tests.support.manifests import recognize_as, verify_as
from tests.support.precept import add_up, manifest, node, write, write_with_rejects


def latest(reading):
    """The one attempt that the folder has, or the last."""
    return runs_of(reading.documents.values())[-1].latest


def writes(reading):
    return [write for run in reading.runs for write in run.writes]


def read(path, **limits):
    folder = open_folder(path)
    return precept.read(folder, folder.list(), Limits(**limits))


def codes(path, **limits):
    return sorted({finding.code for finding in read(path, **limits).findings})


def skip_write(document):
    node(document, "write")["details"].update(skippedOnResume=True, writtenInAttempt=1)
    return document


def failed_after_writing():
    document = manifest(state="failed")
    document["nodes"][-1] = node(manifest(), "write")
    return add_up(document)


def test_a_sound_manifest(tmp_path):
    path = write(tmp_path, manifest())
    reading = read(tmp_path)
    (workflow,), (raw,) = reading.workflows, reading.manifests
    assert reading.findings == []
    assert (workflow.name, workflow.sources) == ("billing", [("sftp", "meter_drop")])
    assert [(w.identity, w.rows, w.sound) for w in writes(reading)] == [(("run-1", "write", 1), 30, True)]
    assert (raw.text, raw.sha256) == (path.read_text(), hashlib.sha256(path.read_bytes()).hexdigest())
    assert [row["ms"] for row in latest(reading).node_table() if row["fused"]] == [500, None]
    metadata = latest(reading).metadata()
    assert metadata["node_ms"] == 500 + 9 * 10
    assert metadata["route_branches"] == {"route": {"north": 30, "default": 20}}
    assert (metadata["restarts"][0]["reason"], metadata["leftovers"]["temp_paths"]) == (
        "worker_lost",
        ["t/1"],
    )


BREACHES = {
    "in scope but has no entry": lambda d: d["scope"]["nodeIds"].append("ghost"),
    "is not in scope": lambda d: d["scope"]["nodeIds"].pop(),
    "2 times": lambda d: d["nodes"].append(d["nodes"][0]),
    "totals.nodes is": lambda d: d["totals"].update(nodes=3),
    "totals.nodesNotRun": lambda d: d["totals"].update(nodesNotRun=1),
    "totals.rejects": lambda d: d["totals"].update(rejects=1),
    "totals.rowsWritten": lambda d: d["totals"].update(rowsWritten=31),
    "both a model and a schema": lambda d: node(d, "read").update(schema=[]),
    "neither a model nor": lambda d: node(d, "value").update(schema=None),
    "vendor/name/Model": lambda d: node(d, "read").update(model="Reading"),
    "has no model": lambda d: node(d, "value").update(model="a/b/C", schema=None),
    "did not run, but has rows": lambda d: node(d, "loop").update(status="not_run"),
    "but has details.files": lambda d: node(d, "read").update(status="not_run"),
    "failed, but run.state": lambda d: node(d, "loop").update(status="failed"),
    "must list each of": lambda d: d.update(attempts=[]),
    "but attempts says": lambda d: d["attempts"][0].update(state="failed"),
    "run.trigger is rerun": lambda d: d["run"].update(trigger="rerun"),
    "ui is not sent": lambda d: d["run"].update(trigger="ui"),
    "endedAt is before": lambda d: d["run"].update(endedAt="2020-01-01T00:00:00Z"),
    "ISO 8601": lambda d: d["run"].update(endedAt="noon"),
    "whose stage is": lambda d: d["stages"][0]["nodeIds"].append("read"),
    "no node in scope": lambda d: d["stages"][0].update(nodeIds=["other"]),
    "one of rename, object": lambda d: node(d, "write")["details"].update(publish="stream"),
    "the most is 100": lambda d: node(d, "write").update(blocks=node(d, "write")["blocks"] * 101),
    "jsRules must have one": lambda d: node(d, "transform")["details"].update(evaluatedAs="js"),
    "module and action": lambda d: node(d, "callAction")["details"].update(action=None),
    "calls failed": lambda d: node(d, "callAction")["details"].update(failedCalls=4),
    "an earlier attempt": skip_write,
    "must be 1, not 2": lambda d: node(d, "write")["details"].update(writtenInAttempt=2),
    "byRule adds up": lambda d: node(d, "read")["rejects"].update(byRule={"x": 1}),
    "rejects.file is null": lambda d: node(d, "read")["rejects"].update(fileStatus="written"),
    "fileStatus is none": lambda d: node(d, "read")["rejects"].update(total=1),
    "details have no colour": lambda d: node(d, "value")["details"].update(colour=1),
    "has no type": lambda d: node(d, "value").update(type="teleport"),
    "nodes[6].details.iterations": lambda d: node(d, "loop")["details"].update(iterations=True),
}


@pytest.mark.parametrize("words", BREACHES)
def test_each_rule(tmp_path, words):
    document = manifest()
    BREACHES[words](document)
    write(tmp_path, document)
    reading = read(tmp_path)
    assert any(f.code == "manifest_inconsistent" and words in f.message for f in reading.findings)
    assert not any(w.sound for w in writes(reading))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda d: d.update(schemaVersion="2.0"), ["manifest_unsupported_version"]),
        (lambda d: d["run"].pop("state"), ["manifest_missing_required_field"]),
        (lambda d: node(d, "read")["details"]["files"][0]["trailer"].update(actual=9), ["trailer_mismatch"]),
        (lambda d: node(d, "read")["details"]["files"][0]["trailer"].update(declared=None), []),
        (lambda d: (d.update(schemaVersion="1.3"), node(d, "loop")["details"].update(laps=1)), []),
        (lambda d: (d.update(schemaVersion="1.3"), node(d, "loop").update(type="spin")), ["unknown_type"]),
        (lambda d: (d.update(note=1), node(d, "read")["details"]["source"].update(note=1)), []),
        (lambda d: node(d, "write")["details"].update(rows=None), []),
        (lambda d: d["run"].update(admittedAt="2020-01-01T00:00:00Z"), ["times_disagree"]),
        (lambda d: d["stages"][0].update(ms=9), ["times_disagree"]),
    ],
)
def test_other_findings_and_what_is_allowed(tmp_path, change, expected):
    document = manifest()
    change(document)
    write(tmp_path, document)
    assert codes(tmp_path) == expected


@pytest.mark.parametrize(("version", "expected"), [("1.0", ["manifest_inconsistent"]), ("1.1", [])])
def test_a_later_version_may_add_choices(tmp_path, version, expected):
    document = manifest() | {"schemaVersion": version}
    document["run"]["trigger"] = "schedule"
    node(document, "read")["details"]["onCastFailure"] = "skip"
    node(document, "transform")["details"]["evaluatedAs"] = "wasm"
    node(document, "write")["details"]["publish"] = "stream"
    write(tmp_path, document)
    assert codes(tmp_path) == expected


def test_a_node_that_did_not_run(tmp_path):
    document = manifest()
    sink = node(document, "write")
    sink.update(status="not_run", rows=None, timing=None, details=dict.fromkeys(sink["details"]))
    write(tmp_path, add_up(document))
    reading = read(tmp_path)
    assert (reading.findings, writes(reading)) == ([], [])
    assert reading.workflows[0].write_nodes == {"write": "The write"}


@pytest.mark.parametrize("state", ["failed", "cancelled"])
def test_a_later_run_clears_a_failure(tmp_path, state):
    write(tmp_path, manifest("z", state=state, workflow=None))
    (finding,) = read(tmp_path).findings
    assert finding.code == "run_not_successful"
    assert "node 'write' (The write): bucket is full" in finding.message
    write(tmp_path, manifest("other", day=3))
    assert codes(tmp_path) == ["run_not_successful"]
    write(tmp_path, manifest("a", workflow=None, day=2))
    assert codes(tmp_path) == []
    assert read(tmp_path).summary["workflows"] == {"unsaved": "completed", "billing": "completed"}


def test_a_rerun_clears_the_trailer_that_failed_it(tmp_path):
    first = manifest(state="failed")
    node(first, "read")["details"]["files"][0]["trailer"]["actual"] = 9
    write(tmp_path, first)
    assert codes(tmp_path) == ["run_not_successful", "trailer_mismatch"]
    write(tmp_path, manifest(attempt=2))
    assert codes(tmp_path) == []
    assert not verify_as("precept", open_folder(tmp_path), Limits(), "run-1/attempt-1.json").ok


@pytest.mark.parametrize("state", ["failed", "cancelled"])
def test_a_rerun_restates_attempts_and_times_but_not_counts(tmp_path, state):
    first = manifest(attempt=2)
    first["run"].update(attempt=1, state=state)
    write(tmp_path, first)
    assert codes(tmp_path) == ["manifest_inconsistent", "run_not_successful", "times_disagree"]
    write(tmp_path, manifest("run-2", day=2))
    assert codes(tmp_path) == ["manifest_inconsistent", "times_disagree"]
    write(tmp_path, manifest(attempt=2))
    assert codes(tmp_path) == []
    assert [(w.attempt, w.sound) for w in read(tmp_path).workflows[0].runs[0].writes] == [(2, True)]
    first["totals"]["rowsWritten"] = 31
    write(tmp_path, first)
    assert codes(tmp_path) == ["manifest_inconsistent"]


@pytest.mark.parametrize("total", [0, 30])
def test_a_skipped_write_is_one_write_with_or_without_its_first_manifest(tmp_path, total):
    first, second = write(tmp_path, failed_after_writing()), skip_write(manifest(attempt=2))
    second["totals"]["rowsWritten"] = total
    write(tmp_path, second)
    for _ in range(2):
        reading = read(tmp_path)
        assert reading.findings == []
        assert [w.identity for w in writes(reading)] == [("run-1", "write", 1)]
        first.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        (manifest(state="failed"), skip_write(manifest(attempt=2)), "manifest_inconsistent"),
        (manifest(state="failed"), manifest(attempt=2) | {"parameters": {}}, "manifest_inconsistent"),
        (manifest(), skip_write(manifest(attempt=2)), "manifest_inconsistent"),
        (failed_after_writing(), manifest(attempt=2), "written_twice"),
    ],
)
def test_attempts_must_agree(tmp_path, first, second, code):
    write(tmp_path, first)
    write(tmp_path, second)
    assert codes(tmp_path) == [code]


def test_several_documents_make_one_attempt(tmp_path):
    other = manifest()
    other["nodes"].append({**node(other, "write"), "id": "archive"})
    write(tmp_path, manifest(), "one.json")
    write(tmp_path, add_up(other), "two.json")
    write(tmp_path, {"rows": []}, "output.json")
    reading = read(tmp_path)
    assert (reading.findings, len(latest(reading).nodes)) == ([], 12)
    assert [w.node_id for w in writes(reading)] == ["write", "archive"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda text: text * 2, "reject_count_mismatch"),
        (lambda text: text.replace("as a date", "private-rule"), "reject_count_mismatch"),
        (lambda text: text[:-5], "reject_file_malformed"),
        (lambda text: text.replace("target", "private"), "reject_file_malformed"),
        (lambda text: " " * 2000 + text, "limit_exceeded"),
    ],
)
def test_reject_files_are_checked_and_never_quoted(tmp_path, change, code):
    path = write_with_rejects(tmp_path, manifest())
    assert codes(tmp_path) == ["rows_rejected"]
    path.write_text(change(path.read_text()))
    assert codes(tmp_path, line_bytes=1000) == [code, "rows_rejected"]
    assert "private" not in str(read(tmp_path).findings)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("withheld", []),
        ("disabled", []),
        ("failed", ["reject_file_missing"]),
        ("unavailable", ["cannot_verify"]),
    ],
)
def test_absent_reject_files(tmp_path, status, expected):
    document = manifest()
    node(document, "read")["rejects"].update(total=1, byRule={"x": 1}, fileStatus=status)
    write(tmp_path, add_up(document))
    assert codes(tmp_path) == [*expected, "rows_rejected"]


@pytest.mark.parametrize("stated", ["../attempt-1.rejects.read.ndjson", "/elsewhere/rows"])
def test_a_reject_path_cannot_lead_outside(tmp_path, stated):
    write_with_rejects(tmp_path, document := manifest())
    node(document, "read")["rejects"]["file"]["path"] = stated
    write(tmp_path, document)
    assert "unsafe_path" in codes(tmp_path)


def test_one_manifest_finds_its_rejects_from_its_own_folder(tmp_path):
    path = write_with_rejects(tmp_path, manifest())
    assert verify_as("precept", open_folder(path.parent), Limits(), "attempt-1.json").ok
    path.unlink()
    assert not verify_as("precept", open_folder(path.parent), Limits(), "attempt-1.json").ok


def test_secrets_are_masked(tmp_path):
    secrets = {"dbPassword": "hush1", "a": [{"api-key": {"v": "hush2"}}], "b": "ftp://u:hush3@example.org"}
    write(tmp_path, manifest() | {"parameters": {**secrets, "c": "Bearer hush45678", "max_tokens": 5}})
    reading = read(tmp_path)
    shown, kept = latest(reading).metadata()["parameters"], reading.manifests[0].text
    assert "hush" not in kept + str(shown) + repr(reading)
    assert json.loads(kept)["parameters"] == shown
    assert shown["max_tokens"] == 5


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("r/attempt-3.json", "{", True),
        ("x.json", json.dumps(manifest()), True),
        ("x.json", '{"run": 1}', False),
    ],
    ids=["damaged", "renamed", "foreign"],
)
def test_recognition(tmp_path, name, text, expected):
    write(tmp_path, {}, name).write_text(text, encoding="utf-16")
    folder = open_folder(tmp_path)
    assert recognize_as("precept", folder, folder.list()) is expected
    assert PRECEPT.relevant(name) and PRECEPT.relevant("a.rejects.n.ndjson") and not PRECEPT.relevant("a.csv")


def test_limits_and_links(tmp_path):
    path = write(tmp_path / "in", manifest())
    assert codes(tmp_path, manifest_bytes=100) == codes(tmp_path, nesting=3) == ["limit_exceeded"]
    (tmp_path / "other").mkdir()
    assert not verify_as("precept", open_folder(tmp_path / "other"), Limits()).ok
    (tmp_path / "other/attempt-1.json").symlink_to(path)
    assert codes(tmp_path / "other") == ["unsafe_path"]
