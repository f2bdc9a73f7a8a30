"""What formats 2 and 3 stored opens whole. Each release itself writes it."""

import json

import pytest

from tests.audit.test_format_1 import LOADED, NAMES, live_a_history, within
from tests.support.feeds import ID, by_day, days, ids_csv
from tests.support.releases import FORMAT_2, FORMAT_3, Release
from tests.support.zone import rows_csv


@pytest.mark.parametrize("commit", [FORMAT_2, FORMAT_3])
def test_the_audit_answers_as_it_did_and_the_history_goes_on(any_zone, tmp_path, commit):
    zone, release = any_zone, Release(commit, tmp_path / "release")
    live_a_history(zone, release)
    questions = [("status",), *(("lineage", name) for name in NAMES)]
    answers = [json.loads(release.call(zone, *question)) for question in questions]
    for question, answer in zip(questions, answers, strict=True):
        assert within(answer, zone.ask(*question)), question
    zone.drop("log.csv", rows_csv(10, 11, 12, 13))
    zone.drop("a copy.csv", rows_csv(20))
    zone.run()
    assert (zone.ids(), zone.ask("reconcile", "--deep")["findings"]) == (sorted([*LOADED, 13]), [])


def test_a_feed_of_format_2_gains_days_and_corrections(zone, tmp_path):
    zone.configure(columns=[ID])
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.drop("a_20260526.csv", ids_csv(2))
    Release(FORMAT_2, tmp_path / "release").call(zone, "run")
    by_day(zone, replace_by=["day"])
    zone.drop("a_20260526_v2.csv", ids_csv(1))
    assert (zone.run().problems, days(zone)) == ([], [(0, 1), (26, 1)])
    assert [f["code"] for f in zone.ask("reconcile", "--deep")["findings"]] == ["cannot_verify"]


def test_files_of_format_3_are_compared_by_their_rows_once_they_are_reloaded(zone, tmp_path):
    zone.configure(format="json", columns=[ID])
    zone.drop("a.json", [{"id": 1}])
    Release(FORMAT_3, tmp_path / "release").call(zone, "run")
    assert zone.call("reload", "orders", "--all", "--yes").exit_code == 0
    zone.drop("b.json", [{"id": 1}, {"id": 2}])
    assert ([failure.detail.partition(":")[0] for failure in zone.run().failures], zone.ids()) == (
        ["overlapping_file"],
        [1],
    )
