"""`prune` removes old text for good, and changes no decision."""

import gzip
import hashlib
import itertools
import json

import pytest
import sqlalchemy as sa

from filedge_dagster import PipelineResource, load_project
from filedge_dagster.audit import retention, tables
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import now
from filedge_dagster.pipeline.handover import pending_files
from tests.pipeline.test_observed import WRITERS
from tests.support import rivet
from tests.support.calendars import land_days, late, with_calendar
from tests.support.feeds import by_day, days, failures, ids_csv
from tests.support.zone import Zone, event, rows_csv


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})


def prune(zone, age="0s"):
    return zone.ask("prune", "--older-than", age, "--yes")["removed"]


def clear(zone, pattern="*"):
    for path in zone.landing.glob(pattern):
        path.unlink()
    zone.run()


def dump(zone):
    with Audit(load_project(zone.file).audit_db_url) as audit, audit.connect() as connection:
        return {
            name: list(map(dict, connection.execute(sa.select(t)).mappings()))
            for name, t in tables.metadata.tables.items()
        }


def page(number):
    return event(
        span={"start_offset": number, "end_offset": number}, record_count=1, note=f"private-{number}"
    )


def live_a_history(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    for number in (1, 3):
        zone.drop(f"{number}.csv", rows_csv(number), page(number))
    zone.drop("bad.csv", rows_csv("oops"))
    zone.drop("wrong.csv", rows_csv(9))
    zone.call("run")
    zone.drop("2.csv", rows_csv(2), page(2))
    zone.drop("wrong.csv", rows_csv(9), age=500)
    zone.drop("bad.csv", rows_csv("oops"), age=500)
    zone.call("run")
    zone.call("retract", "wrong.csv", "--yes", "--reason", "private-reason")
    clear(zone, "[23bw]*.csv")  # The sidecars stay behind.


def test_old_text_goes_and_nothing_else_changes(any_zone, inbox):
    zone = any_zone
    live_a_history(zone, inbox)
    before, kept, figures = dump(zone), zone.ask("lineage", "1.csv"), zone.ask("status")["entries"]
    planned = zone.ask("prune", "--older-than", "0s")["removed"]
    assert (all(planned.values()), any(prune(zone, "1d").values()), dump(zone)) == (True, False, before)
    assert (prune(zone), any(prune(zone).values())) == (planned, False)
    assert len(dump(zone)["filedge_sightings"]) < len(before["filedge_sightings"])
    stored = repr(dump(zone)).encode() + b"".join(path.read_bytes() for path in zone.root.glob("audit.db*"))
    assert [word for word in ("1", "2", "3", "reason") if f"private-{word}".encode() in stored] == ["1"]
    assert (zone.ask("lineage", "1.csv"), zone.ask("status")["entries"]) == (kept, figures)
    pruned = zone.ask("lineage", "2.csv")
    assert (pruned["history"], pruned["sightings"], pruned["manifest_payload"]) == ([], [], None)

    assert zone.pending_work() == {}
    zone.drop("again.csv", rows_csv(2))
    zone.drop("wrong again.csv", rows_csv(9))
    zone.drop("5.csv", rows_csv(5), page(5))  # This has the whole stream chained again.
    zone.run()
    zone.drop("4.csv", rows_csv(4), page(4))
    zone.run()
    assert (zone.ids(), zone.findings(), zone.ask("reconcile")["ok"]) == ([1, 2, 3, 4, 5], {}, True)
    assert [row["path"] for row in zone.ask("trace", "orders", "--where", "id=3")["rows"]] == ["3.csv"]
    zone.call("retract", "3.csv", "--yes")
    assert (zone.ids(), list(zone.findings())) == ([1, 2, 4, 5], ["range_gap"])


def test_text_leaves_the_file_while_another_program_has_it_open(zone, inbox):
    with Audit(f"sqlite:///{zone.root}/audit.db") as audit:
        with audit.connect():
            pass
        live_a_history(zone, inbox)
        prune(zone)
        assert not [path for path in zone.root.glob("audit.db*") if b"private-2" in path.read_bytes()]


def test_a_prune_that_stops_after_any_transaction_is_finished_by_the_next(zone, inbox, monkeypatch):
    live_a_history(zone, inbox)
    monkeypatch.setattr(retention, "ROWS_PER_TRANSACTION", 2)
    writing = Audit.writing

    def only_once(audit, entry):
        if next(turns):
            raise InterruptedError
        return writing(audit, entry)

    for stops in itertools.count():
        turns = itertools.count()
        with Audit(load_project(zone.file).audit_db_url) as audit, monkeypatch.context() as patch:
            patch.setattr(Audit, "writing", only_once)
            try:
                retention.prune(audit, now())
                break
            except InterruptedError:
                pass
        zone.drop(f"copy {stops}.csv", rows_csv(1))
        assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2, 3], {})
    assert (stops > 5, any(prune(zone).values())) == (True, False)


def test_a_file_that_comes_back_during_a_prune_keeps_its_history(zone, monkeypatch):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    clear(zone)
    apply = retention._apply

    def after_a_load(*arguments):
        zone.drop("a.csv", rows_csv(1))
        zone.run()
        return apply(*arguments)

    monkeypatch.setattr(retention, "_apply", after_a_load)
    assert prune(zone)["history"] == 0


def test_later_history_gets_higher_ids(zone):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    clear(zone)
    (first,) = dump(zone)["filedge_history"]
    prune(zone)
    zone.drop("b.csv", rows_csv(2))
    zone.run()
    assert [row["id"] > first["id"] for row in dump(zone)["filedge_history"] if row["path"]] == [True]


def test_archived_files_still_come_back_reload_and_trace(zone):
    by_day(zone, replace_by=["day"], after_load={"move_to": "archive"})
    for version in (1, 2):
        zone.drop(f"a_20260501_v{version}.csv", ids_csv(version), event(record_count=1))
        zone.run()
    assert prune(zone)["payloads"] == 2
    zone.call("retract", "a_20260501_v2.csv", "--yes")
    assert days(zone) == [(1, 1)]
    zone.call("reload", hashlib.sha256(ids_csv(2).encode()).hexdigest(), "--yes")
    (row,) = zone.ask("trace", "orders", "--where", "id=2")["rows"]
    assert (row["line"], row["source_manifest"]["external_run_id"]) == (2, "export-7")
    assert zone.ask("reconcile", "--deep")["findings"] == []


def test_a_redrop_still_belongs_to_its_wrapped_origin(zone):
    zone.configure(quarantine={"enabled": True, "dir": "bad", "max_invalid_fraction": 0.9})
    zone.drop("a.csv.gz", packed := gzip.compress(rows_csv(1, "x").encode()))
    zone.run()
    clear(zone)
    prune(zone)
    (file,) = (zone.root / "bad").iterdir()
    zone.call("redrop-quarantine", "--sidecar", file)
    redrop = file.with_name(file.name.replace(".quarantine.", ".redrop."))
    zone.drop(redrop.name, json.loads(redrop.read_text()) | {"id": 2})
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])
    zone.call("retract", hashlib.sha256(packed).hexdigest(), "--yes")
    assert zone.ids() == []


def test_a_pipeline_without_a_table_remembers_its_files_names_and_periods(zone):
    def take():
        zone.run()
        with PipelineResource(project=zone.file, name="orders").runner() as runner:
            files = pending_files(runner.context, runner.context.entry, runner.format.contents)
            for file in files:
                file.acknowledge()
        return len(files)

    with_calendar(zone, dest_table=None, on_reused_name="fail")
    land_days(zone, 1, 2, 3, 4, 5)
    assert take() == 5
    clear(zone)
    assert prune(zone)["sightings"] == 5
    with_calendar(zone, {"end": "2020-06-08"}, dest_table=None, on_reused_name="fail")
    land_days(zone, 1)
    zone.drop("sales_20200602.csv", ids_csv(7))
    assert (take(), late(zone), failures(zone)) == (0, ["2020-06-08"], {"sales_20200602.csv": "name_reused"})


@pytest.mark.parametrize("section", [*WRITERS, "rivet"])
def test_manifests_that_come_back_are_not_new(zone, section):
    folder, away = zone.root / "it", zone.root / "away"
    if section == "rivet":
        rivet.Export(folder).full(rivet.orders([1, 2]))
    else:
        WRITERS[section](folder)
    table = {"dest_table": "items"} if section == "rivet" else {}
    zone.set(pipelines={}, **{section: {"it": {"dir": "it", "settle_seconds": 0, **table}}})
    assert zone.run("it").new_files
    figures = zone.ask("status")["entries"]
    folder.rename(away)
    folder.mkdir()
    zone.run("it")
    assert prune(zone)["payloads"]
    away.replace(folder)
    again = zone.run("it")
    assert (again.new_files, again.committed, again.problems) == (0, 0, [])
    assert zone.ask("status")["entries"] == figures


@pytest.mark.parametrize("age", ["400", "-1d", "a year", ""])
def test_an_age_that_is_unclear_is_refused(zone, age):
    done = zone.call("prune", "--older-than", age, "--yes")
    assert (done.exit_code, "such as 400d" in done.output) == (2, True)


def test_no_audit_is_created(zone):
    assert (any(prune(zone, "999999w").values()), list(zone.root.glob("audit*"))) == (False, [])
