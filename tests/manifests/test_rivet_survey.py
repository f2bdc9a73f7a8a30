"""Which runs may load, in what order, and what they remove."""

import time

import pytest

from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import rivet
from filedge_dagster.storage import open_folder
from tests.support.manifests import verify_as
from tests.support.rivet import Export, edit, flip_byte, orders, parts_of, remove_run


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path)


def survey(export, **options):
    folder = open_folder(export.path)
    return rivet.read(folder, folder.list(), Limits(), **options)


def plan(export, **options):
    """The loadable manifests, with the units of a split together, and the codes of all findings."""
    found = survey(export, **options)
    findings = [*found.findings, *(finding for run in found.runs for finding in run.findings)]
    steps = {}
    for run in (run for run in found.runs if run.loadable):
        steps.setdefault(run.stream if run.other_units else run, []).append(export.path / run.path)
    return [*steps.values()], [f.code for f in findings]


def increment(export, low, high, **options):
    return export.incremental(orders([high]), low=low, high=high, **options)


def test_the_newest_copy_of_each_partition_loads(export):
    first, second = Export(export.path / "day=1"), Export(export.path / "day=2")
    first.full(orders([1]))
    kept = [second.full(orders([2])), first.full()]
    assert plan(export) == ([[kept[0]], [kept[1]]], [])
    old, other, new = survey(export).runs
    assert [run.superseded for run in (old, other, new)] == [True, False, False]
    assert new.displaces(old.scope, old.finished_at)
    assert not new.displaces(other.scope, other.finished_at)
    assert not old.displaces(new.scope, new.finished_at)


def test_finish_times_are_compared_as_times_to_the_nanosecond(export):
    export.full(orders([1]), run_id="z", finished_at="2030-01-01T09:00:00.0000001+09:00")
    newer = export.full(orders([2]), run_id="a", finished_at="2030-01-01T00:00:00.000000101Z")
    assert plan(export) == ([[newer]], [])


@pytest.mark.parametrize("status", ["success", "failed"])
def test_of_two_runs_that_end_together_the_one_in_manifest_json_is_the_later(export, status):
    times = {"started_at": "2030-01-01T00:00:00Z", "finished_at": "2030-01-01T00:00:01Z"}
    export.full(orders([1]), run_id="z", status=status, **times)
    sealed = export.full(orders([2]), run_id="a", **times)
    assert plan(export) == ([[sealed]], [])


def test_a_faulty_or_failed_copy_leaves_the_one_before(export):
    good = export.full(orders([1]))
    export.full(orders([2]), row_count=7)
    assert plan(export) == ([[good]], ["manifest_inconsistent"])
    export.full(orders([3]), status="failed")
    assert plan(export) == ([[good]], ["run_not_successful", "manifest_inconsistent"])


def counted(count, strategy="full", **cursors):
    return {"engine": "postgres", "extraction": {"strategy": strategy, "source_row_count": count, **cursors}}


@pytest.mark.parametrize(("rows", "severities"), [(200, []), (198, ["warning"]), (300, ["warning"])])
def test_a_copy_that_is_at_most_one_percent_short_of_its_source_loads(export, rows, severities):
    manifest = export.full(orders(range(rows)), source=counted(200))
    assert plan(export)[0] == [[manifest]]
    assert [finding.severity for finding in survey(export).runs[0].findings] == severities


def test_a_copy_far_short_of_its_source_leaves_the_one_before_until_a_whole_one_follows(export):
    before = export.full(orders([1]))
    export.full(orders(range(197)), source=counted(200))
    assert plan(export) == ([[before]], ["record_count_mismatch"])
    assert not verify_as("rivet", open_folder(export.path), Limits()).ok
    after = export.full(orders(range(200)), source=counted(200))
    assert plan(export)[0] == [[after]]
    assert verify_as("rivet", open_folder(export.path), Limits()).ok


@pytest.mark.parametrize("keyset", [None, "add"])
def test_a_keyset_increment_is_not_compared_with_the_whole_source(export, keyset):
    first = export.full(orders([1, 2]), source=counted(2, "keyset", cursor_low="1", cursor_high="2"))
    second = export.full(orders([3]), source=counted(3, "keyset", cursor_low="2", cursor_high="3"))
    assert plan(export, keyset=keyset) == ([[first], [second]], [])


def repair_later(manifest):
    """Add a superseded part to a run, and move its finish past every other run's."""

    def change(document):
        replaced = {"part_id": 99, "path": "replaced.parquet", "status": "superseded"}
        document["parts"].append(document["parts"][0] | replaced)
        document["finished_at"] = "2040-01-01T00:00:00Z"

    (manifest.parent / "replaced.parquet").write_bytes(b"not read")
    edit(manifest, change)


@pytest.mark.parametrize("sealed_again", [False, True])
def test_a_repaired_copy_does_not_displace_a_newer_one(export, sealed_again):
    old, new = export.full(orders([1])), export.full(orders([2]))
    repair_later(old)
    if sealed_again:
        (export.path / "manifest.json").write_bytes(old.read_bytes())
        export.seal()
    assert plan(export) == ([[new]], [])
    repaired, newer = survey(export).runs
    assert newer.displaces(repaired.scope, repaired.ordered_at)
    assert not repaired.displaces(newer.scope, newer.ordered_at)
    assert not repaired.displaces(newer.scope, newer.finished_at)


def test_a_repair_that_leaves_a_chunk_committed_twice_is_refused(export):
    manifest = export.full(orders([1]), orders([1, 2]))
    names = [f"orders_chunk0_{digit * 16}.parquet" for digit in "ab"]
    for part, name in zip(parts_of(manifest), names, strict=True):
        part.rename(part.with_name(name))
    edit(manifest, lambda document: [part.update(path=names.pop(0)) for part in document["parts"]])
    assert plan(export) == ([], ["manifest_inconsistent"])


def test_credentials_in_a_manifest_are_masked(export):
    export.full(
        orders([1]), destination={"kind": "s3", "uri": "https://hush@example.org/"}, passphrase="hush"
    )
    [run] = survey(export).runs
    assert "hush" not in run.payload + repr(run)


def test_markers_that_hold_a_finish_keep_their_order_when_runs_overlap(export):
    export.full(orders([1]), started_at="2030-01-01T00:00:00Z", finished_at="2030-01-01T00:10:00Z")
    export.full(orders([2]), started_at="2030-01-01T00:05:00Z", finished_at="2030-01-01T00:15:00Z")
    export.full(orders([3]), started_at="2030-01-01T00:15:00Z", finished_at="2030-01-01T00:20:00Z")
    first, second, third = survey(export).runs
    assert second.displaces("", first.finished_at)
    assert not first.displaces("", second.finished_at)
    assert not second.displaces("", third.ordered_at)


def test_a_baseline_keeps_the_changes_of_a_run_that_was_under_way_when_it_began(export):
    export.changes(started_at="2030-01-01T00:00:00Z", finished_at="2030-01-01T00:10:00Z")
    export.baseline(orders([1]), started_at="2030-01-01T00:05:00Z", finished_at="2030-01-01T00:06:00Z")
    baseline, changes = survey(export).runs
    assert changes.loadable
    assert not baseline.displaces(changes.scope, changes.ordered_at)


def test_cdc_runs_that_give_their_id_as_their_finish(export):
    runs = [export.baseline(orders([1]))]
    runs += [export.changes(run_id=name, finished_at=name) for name in ("z", "a")]
    assert plan(export) == ([[run] for run in runs], [])


def test_only_runs_by_cursor_are_incremental(export):
    Export(export.path / "a").incremental(orders([1]), high=1)
    Export(export.path / "b").keyset(orders([1]), low=1, high=1)
    Export(export.path / "c").full(orders([1]))
    Export(export.path / "d").changes(("insert", "0/1", 1, "a"))
    assert [run.incremental for run in survey(export, keyset="add").runs] == [True, False, False, False]


def test_no_finding_quotes_a_key(export):
    chain, units = Export(export.path / "a"), Export(export.path / "b")
    for low, high in ((None, 7771), (7772, 7773), (7771, 7774)):
        increment(chain, low, high)
    units.unit(0, orders([1]), hi=7775)
    Export(export.path / "c").changes(("7776", "0/1", 1, "a"))
    Export(export.path / "d").changes(("insert", "7777", 1, "a"))
    findings = verify_as("rivet", open_folder(export.path), Limits()).findings
    assert sorted(f.code for f in findings) == [*["cannot_verify"] * 2, *["range_gap"] * 2, "range_overlap"]
    assert not any("777" in finding.message for finding in findings)


def test_a_late_seal_is_waited_for(export):
    old = export.full(orders([1]))
    new = export.full(orders([2]), seal=False)
    assert (plan(export, patience=600), survey(export, patience=600).waiting) == (([[old]], []), True)
    assert (plan(export), survey(export).waiting) == (([[old]], ["success_marker_stale"]), False)
    export.seal()
    assert (plan(export, patience=600), survey(export, patience=600).waiting) == (([[new]], []), False)


def test_parts_still_being_copied_are_waited_for(export):
    parts_of(export.full(orders([1])))[0].rename(export.path / "unlisted.parquet")
    assert (plan(export, patience=600), survey(export, patience=600).waiting) == (([], []), True)
    assert plan(export)[1] == ["untracked_part"]


def test_a_run_newer_than_the_sealed_one_loads_once_a_later_one_is_sealed(export):
    first = export.changes(("insert", "0/1", 1, "a"))
    second = export.changes(("insert", "0/2", 2, "b"), seal=False)
    (export.path / "manifest.json").write_bytes(first.read_bytes())
    assert plan(export) == ([[first]], ["success_marker_stale"])
    third = export.changes()
    assert plan(export) == ([[first], [second], [third]], [])


def test_a_running_run_is_waited_for_but_not_for_ever(export, monkeypatch):
    done = export.full(orders([1]))
    export.full(status="running")
    assert (plan(export), survey(export).waiting) == (([[done]], []), True)
    later = time.time() + 2 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert (plan(export), survey(export).waiting) == (([[done]], ["run_not_successful"]), False)


def test_identity_follows_the_claim_and_the_signature_follows_the_files(export):
    manifest = export.full(orders([1]))
    [before] = survey(export).runs
    export.full(orders([1]))
    same, twin = survey(export).runs
    assert (same.signature, same.content_hash) == (before.signature, before.content_hash)
    assert twin.content_hash != before.content_hash
    time.sleep(0.02)  # File times are coarse.
    flip_byte(parts_of(manifest)[0])
    touched = survey(export).runs[0]
    assert (touched.signature != before.signature, touched.content_hash) == (True, before.content_hash)


def test_a_chain_steps_over_empty_and_failed_runs(export):
    runs = [increment(export, None, 9), export.incremental()]
    increment(export, 9, 10, status="failed")
    runs.append(increment(export, 9, 11))
    assert plan(export) == ([[run] for run in runs], [])
    assert [run.from_start for run in survey(export).runs] == [True, False, False]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_run_is_reported_and_the_rest_load(export, lost):
    runs = [increment(export, None, 9), increment(export, 9, 10), increment(export, 10, 11)]
    remove_run(runs.pop(lost))
    assert plan(export) == ([[run] for run in runs], ["range_gap"])


@pytest.mark.parametrize(
    ("low", "code"), [(None, "export_restarted"), (9, "range_overlap"), (8, "range_overlap")]
)
def test_runs_that_repeat_rows_are_refused_until_the_chain_is_taken_up_again(export, low, code):
    good = [increment(export, None, 9), increment(export, 9, 10)]
    increment(export, low, 20)
    increment(export, 20, 30)
    good.append(increment(export, 10, 40))
    assert plan(export) == ([[run] for run in good], [code, code])


def test_a_change_of_mode(export):
    increment(export, None, 1)
    increment(export, None, 2)
    copy = export.full(orders([1, 2]))
    assert plan(export) == ([[copy]], [])
    increment(export, None, 3)
    assert plan(export) == ([[copy]], ["export_restarted"])


def test_keyset_runs_do_what_is_declared(export):
    first, second = export.keyset(orders([1, 2]), low=1, high=2), export.keyset(orders([1, 3]), low=1, high=3)
    assert [run.effect for run in survey(export).runs] == [None, None]
    assert plan(export, keyset="replace") == ([[second]], [])
    assert plan(export, keyset="add") == ([[first]], ["export_restarted"])


def test_a_keyset_increment_never_replaces_the_table(export):
    runs = [export.keyset(orders([1, 2]), low=1, high=2), export.keyset(orders([3]), low=2, high=3)]
    runs.append(export.keyset(low=3, high=3))
    assert plan(export, keyset="add") == ([[run] for run in runs], [])
    assert plan(export, keyset="replace") == ([[runs[0]]], ["keyset_mismatch"] * 2)
    export.keyset(orders([9]), low=8, high=9)
    assert plan(export)[1] == ["range_gap"]


def test_keyset_copies_of_one_row(export):
    first, second = (export.keyset(orders([1]), low=1, high=1) for _ in range(2))
    assert plan(export, keyset="replace") == ([[second]], [])
    assert plan(export, keyset="add") == ([[first]], ["export_restarted"])


def split(export, *bounds):
    edges = [None, *bounds, None]
    return [export.unit(n, orders([n]), lo=edges[n], hi=edges[n + 1]) for n in range(len(bounds) + 1)]


def test_a_split_loads_only_as_a_whole(export):
    whole = export.full(orders([1]))
    units = [export.unit(1, orders([2]), lo=10)]
    assert plan(export) == ([[whole]], ["range_gap"])
    assert plan(export, patience=600) == ([[whole]], [])
    units.append(export.unit(0, orders([1]), hi=10))
    assert plan(export) == ([units], [])
    old, first, second = survey(export).runs
    assert second.displaces(old.scope, old.finished_at)
    assert not second.displaces(first.scope, first.finished_at)
    (export.path / "_SUCCESS").unlink()
    assert plan(export) == ([[whole]], ["success_marker_missing"])


def test_splitting_again(export):
    units = split(export, 10, 20)
    again = export.unit(1, orders([5]), lo=10, hi=20)
    assert plan(export) == ([[units[0], units[2], again]], [])
    fewer = split(export, 15)
    assert plan(export) == ([fewer], [])
    assert sum(not run.superseded for run in survey(export).runs) == 2
    export.unit(3, orders([9]), lo=30)
    assert plan(export) == ([], ["range_gap"])
    more = split(export, 5, 10, 30)
    assert plan(export) == ([more], [])
    whole = export.full(orders([1]))
    assert plan(export) == ([[whole]], [])


@pytest.mark.parametrize(
    "window", [{"lo": "11"}, {"lo": "9"}, {"hi": "99"}, {"key_column": "other"}, {"hi": "10"}]
)
def test_windows_that_do_not_join(export, window):
    edit(split(export, 10)[1], lambda document: document["split_window"].update(window))
    assert plan(export) == ([], ["range_gap"])


def test_a_failed_unit_stands_until_it_is_run_again_or_dropped(export):
    split(export, 10, 20)
    export.unit(2, lo=20, status="failed")
    export.unit(0, orders([1]), hi=10)
    assert plan(export)[1] == ["run_not_successful"]
    fewer = split(export, 10)
    assert plan(export) == ([fewer], [])


def test_a_new_baseline_starts_the_stream_again(export):
    first = [export.baseline(orders([1])), export.changes(("insert", "0/1", 2, "b"))]
    assert plan(export) == ([[run] for run in first], [])
    second = [export.baseline(orders([1, 2]), seal=False), export.changes(("delete", "0/9", 2, None))]
    assert plan(export) == ([[run] for run in first], ["success_marker_stale"])
    Export(export.path / "snapshot").seal()
    assert plan(export) == ([[run] for run in second], [])
    old_baseline, baseline, old_changes, changes = survey(export).runs
    removed = [baseline.displaces(run.scope, run.ordered_at) for run in (old_baseline, old_changes, changes)]
    assert removed == [True, True, False]


def test_two_runs_may_not_add_the_same_part(export):
    first = export.changes(("insert", "0/1", 1, "a"))
    second = export.changes(("insert", "0/1", 1, "a"))
    parts_of(second)[0].unlink()
    edit(second, lambda document: document["parts"][0].update(path=parts_of(first)[0].name))
    assert plan(export) == ([[first]], ["manifest_inconsistent"])


def test_the_partitions_of_a_query_share_a_source(export):
    for day in ("2024-01-01", "2024-01-02"):
        Export(export.path / f"day={day}", f"sales__{day}").full(source={"engine": "mysql"})
    assert {run.source for run in survey(export).runs} == {("mysql", "sales")}
