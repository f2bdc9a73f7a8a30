"""Which runs may load, in what order, and what they remove."""

import time

import pytest

from filedge_dagster.config.limits import Limits
from filedge_dagster.manifests import rivet
from filedge_dagster.storage import open_folder
from tests.support.rivet import Export, edit, flip_byte, orders, parts_of, remove_run


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path)


def survey(export, **options):
    folder = open_folder(export.path)
    return rivet.survey(folder, folder.list(), Limits(), **options)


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


@pytest.mark.parametrize(("counted", "codes"), [(2, []), (3, ["record_count_mismatch"])])
def test_a_copy_that_differs_from_the_count_of_its_source_warns_and_loads(export, counted, codes):
    source = {"engine": "postgres", "extraction": {"strategy": "full", "source_row_count": counted}}
    manifest = export.full(orders([1, 2]), source=source)
    assert plan(export) == ([[manifest]], codes)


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
    removed = [baseline.displaces(run.scope, run.finished_at) for run in (old_baseline, old_changes, changes)]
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
