"""Copies, files that grow, and new bytes under a known name."""

import pytest

from tests.support.zone import event, rows_csv

POLICIES = [None, "append", "replace", "fail"]


def send(zone, **files):
    """Drop files, each given by its ids, and run."""
    for name, ids in files.items():
        zone.drop(f"{name}.csv", ids if isinstance(ids, str) else rows_csv(*ids))
    return zone.run()


def test_copies_load_once_and_can_be_traced(any_zone):
    first = send(any_zone, a=[1], b=[1])
    (any_zone.landing / "a.csv").unlink()
    second = send(any_zone, c=[1])
    assert (first.committed, first.duplicates, second.duplicates, any_zone.ids()) == (1, 1, 1, [1])
    seen = [(s["path"], s["outcome"], s["present"]) for s in any_zone.ask("lineage", "c.csv")["sightings"]]
    assert seen == [("a.csv", "loaded", False), ("b.csv", "duplicate", True), ("c.csv", "duplicate", True)]


@pytest.mark.parametrize(
    ("policy", "ids"), [(None, [1]), ("append", [1, 2]), ("replace", [2]), ("fail", [1])]
)
def test_new_bytes_under_a_known_name(zone, policy, ids):
    zone.configure(on_reused_name=policy)
    send(zone, a=[1])
    failures = send(zone, a=[2]).failures
    assert [failure.detail.split(":")[0] for failure in failures] == ["name_reused"] * (
        policy in (None, "fail")
    )
    assert (zone.ids(), zone.ask("reconcile")["ok"]) == (ids, True)


@pytest.mark.parametrize("policy", POLICIES)
def test_growth_supersedes_under_every_policy(zone, policy):
    zone.configure(on_reused_name=policy)
    send(zone, a="id,name\n1,na")
    send(zone, a=[1, 2])
    assert send(zone, a=[1, 2, 3]).problems == []
    assert zone.rows() == [(1, "name 1"), (2, "name 2"), (3, "name 3")]


def test_growth_into_bytes_that_were_refused_under_another_name(any_zone):
    assert send(any_zone, a=[1], whole=[1, 2]).failed == 1
    assert send(any_zone, a=[1, 2]).duplicates == 1
    assert (any_zone.ids(), any_zone.call("status", "--check").exit_code) == ([1, 2], 0)


def test_a_second_different_growth_is_refused_until_one_is_retracted(zone):
    send(zone, a=[1], b=[1])
    (failure,) = send(zone, a=[1, 2], b=[1, 3]).failures
    assert (failure.detail.startswith("conflicting_growth: b.csv: "), zone.ids()) == (True, [1, 2])
    zone.call("retract", zone.rows("_source_file_hash")[0][0], "--yes")
    zone.call("requeue", "b.csv")
    assert (zone.run().problems, zone.ids()) == ([], [1, 3])


def test_a_copy_may_catch_up_with_and_overtake_its_original(zone):
    send(zone, a=[1], b=[1])
    send(zone, a=[1, 2])
    assert (send(zone, b=[1, 2, 3]).problems, zone.ids()) == ([], [1, 2, 3])


@pytest.mark.parametrize("between", ["", "id,name\n", rows_csv(1, "oops")], ids=["empty", "header", "bad"])
def test_growth_is_seen_past_a_version_without_rows(zone, between):
    send(zone, a=[1])
    send(zone, a=between)
    assert zone.ids() == [1]
    send(zone, a=[1, 2])
    assert zone.ids() == [1, 2]


def test_growth_is_seen_past_a_refused_resend_of_older_bytes(zone):
    zone.configure(source_manifest="required", on_reused_name="append")
    for ids, count in ([1], 1), ([2], 1), ([1], 7), ([2, 3], 2):
        zone.drop("a.csv", rows_csv(*ids), event(record_count=count))
        zone.run()
    assert zone.ids() == [1, 2, 3]


def test_growth_after_a_failed_reload_doubles_nothing(zone):
    send(zone, a=[1])
    zone.configure(source_manifest="required")
    assert zone.call("reload", "a.csv", "--yes").exit_code == 1
    zone.drop("a.csv", rows_csv(1, 2), event())
    zone.run()
    assert zone.ids() == [1, 2]


def test_replace_keeps_rows_that_another_path_still_holds(zone):
    zone.configure(on_reused_name="replace")
    send(zone, a=[1], b=[1])
    send(zone, a=[2])
    assert zone.ids() == [1, 2]
    send(zone, b=[3])
    assert zone.ids() == [2, 3]
    send(zone, a=[3], b=[2])
    assert zone.ids() == [2, 3]


@pytest.mark.parametrize("between", [[2], []])
def test_replaced_bytes_come_back_under_any_name(zone, between):
    zone.configure(on_reused_name="replace")
    send(zone, a=[1])
    send(zone, a=between)
    send(zone, archive=[1])
    assert zone.ids() == [1, *between]
    send(zone, a=[1])
    assert zone.ids() == [1]


def test_growth_into_bytes_that_were_replaced_elsewhere_loses_nothing(zone):
    zone.configure(on_reused_name="replace")
    send(zone, b=[1, 2])
    send(zone, a=[1], b=[9])
    send(zone, a=[1, 2])
    assert zone.ids() == [1, 2, 9]


@pytest.mark.parametrize("content", ["", rows_csv("oops")])
def test_a_bad_or_empty_file_replaces_nothing(zone, content):
    zone.configure(on_reused_name="replace")
    send(zone, a=[1])
    assert (send(zone, a=content).failed, zone.ids()) == (1, [1])
