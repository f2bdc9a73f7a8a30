"""Each entry's figures, in `status` and for Prometheus, and who made each repair."""

import getpass
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import sqlalchemy as sa
import yaml
from prometheus_client.parser import text_string_to_metric_families

from filedge_dagster import load_project
from filedge_dagster.audit import tables
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.figures import EntryFigures
from filedge_dagster.audit.records import State
from filedge_dagster.operations.metrics import prometheus_text
from tests.pipeline.test_takeover import Both
from tests.support import crash
from tests.support.feeds import by_day, ids_csv
from tests.support.releases import FORMAT_1, FORMAT_2, Release
from tests.support.tools import ROOT
from tests.support.zone import Zone, event, put, rows_csv


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def assert_totals_are_true(zone):
    figures = zone.ask("status")["entries"]["orders"]
    with Audit(load_project(zone.file).audit_db_url) as audit, audit.connect() as connection:
        counted = Counter(connection.scalars(sa.select(tables.deliveries.c.state)))
    assert {state: figures[state] for state in State} == {state: counted[state] for state in State}
    assert bool(figures["last_committed_at"]) == bool(counted[State.COMMITTED])


def test_each_entry_has_its_own_figures(any_zone):
    zone = any_zone
    zone.set(pipelines=zone.settings["pipelines"] | {name: {"dir": name} for name in ("scans", "idle")})
    zone.drop("a.csv", rows_csv(1))
    zone.drop("bad.csv", rows_csv("oops"))
    put(zone.root / "scans/a.pdf", "%PDF")
    zone.call("run", "orders", "scans")
    entries = zone.ask("status")["entries"]
    assert {name: [bool(value) for value in own.values()] for name, own in entries.items()} == {
        "orders": [False, False, True, True, True, False],
        "scans": [True, False, False, False, False, True],
        "idle": [False] * 6,
    }
    narrowed = zone.ask("status", "scans")
    assert (list(narrowed["entries"]), narrowed["recent_failures"]) == (["scans"], [])
    assert [narrowed[state] for state in State] == [1, 0, 0, 0]
    calls = (["scans"], ["orders"], ["--prometheus"], ["ordrs"], ["--prometheus", "--json"])
    assert [zone.call("status", "--check", *words).exit_code for words in calls] == [0, 1, 1, 2, 2]

    metrics = samples(zone.call("status", "--prometheus").stdout)
    assert [metrics["filedge_deliveries", "COMMITTED", name] for name in ("orders", "idle")] == [1, 0]
    assert [metrics[f"filedge_{name}", "orders"] for name in ("standing_failures", "unsent_alerts")] == [1, 0]
    zone.drop("b.csv", rows_csv(2), "{")
    zone.drop("worse.csv", rows_csv("no"))
    zone.run()  # Unlike the command, this sends no alert.
    status, metrics = zone.ask("status"), samples(zone.call("status", "--prometheus").stdout)
    findings = sum(n for key, n in metrics.items() if key[0] == "filedge_standing_findings")
    assert findings == status["standing_findings"] > 0
    assert metrics["filedge_unsent_alerts", "orders"] == status["unsent_alerts"] > 0
    waiting = datetime.fromisoformat(entries["scans"]["oldest_waiting_at"]).timestamp()
    assert metrics["filedge_oldest_waiting_timestamp_seconds", "scans"] == pytest.approx(waiting, abs=0.01)


def test_a_name_stays_text_in_a_label():
    name = 'a"} 1\nfiledge_unsent_alerts{entry="b\\'
    found = samples(prometheus_text({name: EntryFigures(unsent_alerts=3)}).decode())
    assert {key: n for key, n in found.items() if key[0] == "filedge_unsent_alerts"} == {
        ("filedge_unsent_alerts", name): 3
    }


def test_the_example_rules_and_the_manual_name_the_metrics_that_there_are():
    names = {key[0] for key in samples(prometheus_text({"orders": EntryFigures()}).decode())}
    (group,) = yaml.safe_load((ROOT / "examples/monitoring/alerts.yml").read_text())["groups"]
    for text in (
        " ".join(rule["expr"] for rule in group["rules"]),
        (ROOT / "docs/how-to/monitor.md").read_text(),
    ):
        assert set(re.findall(r"filedge_\w+", text)) == names


def test_the_totals_stay_true_through_kills_and_a_changed_identity(zone):
    by_day(zone)
    zone.drop("a_20260501.csv", ids_csv(1))
    zone.drop("undated.csv", ids_csv(2))
    for step in ("registering", "claimed", "recording"):
        assert crash.kill_at(zone, step)
        assert_totals_are_true(zone)
    zone.drop("b_20260502.csv", ids_csv("oops"))
    zone.run()
    zone.configure(columns=[{"source": "id", "type": "string"}], dest_table="other")
    zone.run()
    assert_totals_are_true(zone)


def test_the_totals_stay_true_when_shares_race(tmp_path, postgres):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    zone.configure(max_parallel_runs=4)
    for number in range(40):
        zone.drop(f"{number}.csv", rows_csv(number % 25))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda share: zone.run(share=share), zone.pending_work()))
    zone.run()
    assert zone.ask("status")["entries"]["orders"]["COMMITTED"] == 25


@pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2])
def test_a_migrated_audit_has_its_totals(zone, tmp_path_factory, commit):
    zone.drop("a.csv", rows_csv(1))
    zone.drop("bad.csv", rows_csv("oops"))
    Release(commit, tmp_path_factory.mktemp("release")).call(zone, "run")
    assert zone.ask("status")["COMMITTED"] == 1
    assert_totals_are_true(zone)


def test_the_totals_count_what_is_taken_over_from_filedge_once(zone, monkeypatch):
    both = Both(zone, monkeypatch)
    for name, ids in {"a.csv": [1], "gone.csv": [2], "bad.csv": ["oops"]}.items():
        zone.drop(name, rows_csv(*ids))
    both.theirs("run")
    (zone.landing / "gone.csv").unlink()
    zone.run()
    assert zone.ask("status")["COMMITTED"] == 2
    assert_totals_are_true(zone)


def test_each_repair_says_who_made_it(zone, monkeypatch):
    zone.drop("a.csv", rows_csv(1), event(span={"start_offset": 0, "end_offset": 0}, record_count=1))
    zone.drop("far.csv", rows_csv(3), event(span={"start_offset": 9, "end_offset": 9}, record_count=1))
    zone.drop("short.csv", rows_csv(2), event(record_count=5))
    zone.run()
    monkeypatch.delenv("FILEDGE_ACTOR", raising=False)
    zone.call("requeue", "short.csv")
    zone.run()
    monkeypatch.setenv("FILEDGE_ACTOR", "ann")
    zone.call("requeue", "short.csv", "--accept", "--reason", "checked")
    zone.run()
    for words in (["retract", "short.csv"], ["reload", "short.csv"], ["reload", "--all", "orders"]):
        assert zone.call(*words, "--yes").exit_code == 0
    assert [(e["event"], e["actor"]) for e in zone.ask("lineage", "short.csv")["history"] if e["actor"]] == [
        ("requeued", getpass.getuser()),
        *((kind, "ann") for kind in ("accepted", "retracted", "reloaded", "reloaded")),
    ]
    assert "checked (by ann)" in zone.call("lineage", "short.csv").output
    zone.call("acknowledge", zone.findings()["range_gap"]["id"], "--reason", "known")
    assert "range_gap: known (by ann)" in zone.call("lineage", "far.csv").output
