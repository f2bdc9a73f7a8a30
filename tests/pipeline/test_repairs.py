"""reconcile, retract and reload."""

import pytest

from filedge_dagster import Finding
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Notice, Topic
from filedge_dagster.operations.repair import acknowledge
from tests.support.crash_waves import CDC
from tests.support.zone import event, rows_csv


def load(zone, **files):
    for name, ids in files.items():
        zone.drop(f"{name}.csv", rows_csv(*ids))
    zone.run()


def test_reconcile_names_each_difference_and_reload_mends_it(any_zone):
    zone = any_zone
    load(zone, a=[1, 2], b=[3], c=[4])
    zone.sql("delete from items where id = 2")
    zone.sql("insert into items select * from items where id = 3")
    assert zone.call("reconcile").exit_code == 1
    findings = zone.ask("reconcile")["findings"]
    assert sorted((f["code"], f["path"]) for f in findings) == [
        ("destination_rows_mismatch", name) for name in ("a.csv", "b.csv")
    ]
    assert [zone.call("reload", name, "--yes").exit_code for name in ("a.csv", "b.csv")] == [0, 0]
    assert (zone.ids(), zone.findings(), zone.call("reconcile").exit_code) == ([1, 2, 3, 4], {}, 0)


def test_reconcile_finds_rows_of_no_delivery(zone):
    load(zone, a=[1])
    zone.sql("insert into items values (9, 'x', 'by hand', now())")
    assert [finding["path"] for finding in zone.ask("reconcile")["findings"]] == ["by hand"]


def test_reconcile_notices_a_dropped_table_and_the_refill_clears_its_finding(zone):
    load(zone, a=[1])
    zone.sql("drop table items")
    assert zone.pending_work() == {}
    assert not zone.ask("reconcile")["ok"]
    assert zone.pending_work()
    zone.run()
    assert (zone.ids(), zone.findings()) == ([1], {})


def test_a_retracted_delivery_stays_out_until_it_is_reloaded(any_zone):
    zone = any_zone
    load(zone, a=[1, 2], b=[3])
    assert (zone.call("retract", "a.csv").exit_code, zone.ids()) == (1, [1, 2, 3])
    zone.call("retract", "a.csv", "--yes", "--reason", "wrong month")
    zone.configure(retry_cap=9)
    load(zone, a=[1, 2], copy=[1, 2])
    assert (zone.ids(), zone.pending_work()) == ([3], {})
    zone.call("reload", "a.csv", "--yes", "--reason", "it was right")
    history = [(line["event"], line["detail"]) for line in zone.ask("lineage", "a.csv")["history"]]
    assert history[1:] == [
        ("retracted", "wrong month"),
        ("reloaded", "it was right"),
        ("committed", "2 rows"),
    ]
    assert (zone.ids(), zone.run().committed, zone.pending_work()) == ([1, 2, 3], 0, {})


def test_retracting_a_failed_file_silences_it(zone):
    zone.configure(source_manifest="required")
    load(zone, a=[1])
    zone.call("retract", "a.csv", "--yes")
    assert zone.call("status", "--check").exit_code == 0
    zone.drop("a.csv", rows_csv(1), event())
    assert (zone.run().problems, zone.ids()) == ([], [])
    zone.call("reload", "a.csv", "--yes")
    assert zone.ids() == [1]


def test_a_reload_that_fails_keeps_the_old_rows(zone):
    load(zone, a=[1])
    zone.configure(source_manifest="required")
    done = zone.call("reload", "a.csv", "--yes")
    assert (done.exit_code, "manifest_missing" in done.stderr, zone.ids()) == (1, True, [1])
    zone.configure()
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1], {})


def test_reload_brings_back_an_earlier_snapshot_whatever_its_time(zone):
    zone.configure(write_mode="truncate")
    for day in (1, 2):
        zone.drop(f"{day}.csv", rows_csv(day), event(at=f"2026-06-0{day}T00:00:00Z"))
    zone.run()
    assert "would empty the table" in zone.call("retract", "2.csv", "--yes").stderr
    stopped = zone.call("reload", "1.csv")
    assert (stopped.exit_code, "'2.csv' (1 rows)" in stopped.stderr, zone.ids()) == (1, True, [2])
    zone.call("reload", "1.csv", "--yes")
    zone.run()
    assert (zone.ids(), zone.ask("reconcile")["ok"]) == ([1], True)


@pytest.mark.parametrize("action", ["retract", "reload"])
def test_changes_by_key_cannot_be_undone(zone, action):
    zone.configure(**CDC)
    zone.drop("a.csv", "id,name,seq,op\n1,a,1,i\n")
    zone.run()
    assert (zone.call(action, "a.csv", "--yes").exit_code, zone.ids()) == (2, [1])


def test_reload_refuses_what_would_lose_or_double_rows(zone):
    load(zone, a=[1], copy=[1], gone=[5], bad=["oops"])
    load(zone, a=[1, 2])
    (zone.landing / "gone.csv").unlink()
    for name, cause in {"copy": "would double", "gone": "no longer in the", "bad": "Use requeue"}.items():
        done = zone.call("reload", f"{name}.csv", "--yes")
        assert (done.exit_code, cause in done.stderr) == (2, True)
    assert zone.ids() == [1, 2, 5]


def test_retracted_rows_stay_out_as_their_file_grows_until_they_are_reloaded(zone, monkeypatch):
    load(zone, a=[1, 2])
    retracted = zone.ask("lineage", "a.csv")["content_hash"]
    zone.call("retract", "a.csv", "--yes")
    load(zone, a=[1, 2, 3])
    monkeypatch.setattr("filedge_dagster.pipeline.load.groups.STREAM_BYTES", 1)
    load(zone, a=[1, 2, 3, 4])
    assert (zone.ids(), zone.ask("reconcile")["ok"]) == ([3, 4], True)
    zone.sql("drop table items")
    zone.run()
    assert zone.ids() == [3, 4]
    assert zone.call("reload", retracted).exit_code == 0
    load(zone, a=[1, 2, 3, 4, 5])
    assert (zone.ids(), zone.ask("reconcile")["ok"]) == ([1, 2, 3, 4, 5], True)


def test_a_reworded_finding_stays_acknowledged_and_another_does_not(tmp_path):
    def settle(*findings):
        with audit.writing("orders") as session:
            session.findings.settle(Topic.MANIFESTS, [Notice(finding, "m.json") for finding in findings])
            return [finding.message for finding in session.findings.standing()]

    with Audit(f"sqlite:///{tmp_path}/audit.db") as audit:
        settle(Finding.warning("pii_exposed", "m.json", "a is exposed", "a"))
        acknowledge(audit, [1], "it is public")
        reworded = Finding.warning("pii_exposed", "m.json", "anyone can read a", "a")
        assert settle(Finding.warning("pii_exposed", "m.json", "anyone can read b", "b"), reworded) == [
            "anyone can read b"
        ]


def test_a_version_that_was_cut_short_is_reloaded_only_once_its_whole_file_is_retracted(zone):
    cut = rows_csv(1, 2)[:-3]
    for name, content in (("a.csv", cut), ("copy.csv", cut), ("a.csv", rows_csv(1, 2, "oops"))):
        zone.drop(name, content)
        zone.run()
    refused = zone.call("reload", "copy.csv", "--yes")
    assert ("it was cut short" in refused.output, zone.ids()) == (True, [])
    assert zone.call("retract", refused.output.split()[-1], "--yes").exit_code == 0
    assert zone.call("reload", "copy.csv", "--yes").exit_code == 0
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])
