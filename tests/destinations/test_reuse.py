"""One run's entries share an open DuckDB file, and never keep it from others for long."""

import threading

import duckdb
import pytest

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.destinations import files, reuse
from filedge_dagster.pipeline.context import RunContext
from tests.support.zone import COLUMNS, put, rows_csv


@pytest.fixture
def three(zone):
    """A project of three pipelines, each with a file to load."""
    keys = {"format": "csv", "columns": COLUMNS}
    zone.set(pipelines={name: {"dir": name, "dest_table": name, **keys} for name in "abc"})
    for number, name in enumerate("abc"):
        put(zone.root / name / "1.csv", rows_csv(number))
    return zone


@pytest.mark.parametrize(("life_seconds", "times"), [(3600, 1), (0, 3)])
def test_entries_share_a_connection_while_it_is_young(three, monkeypatch, life_seconds, times):
    monkeypatch.setattr(reuse, "IDLE_SECONDS", 3600)
    monkeypatch.setattr(reuse, "LIFE_SECONDS", life_seconds)
    assert three.ask("run")["committed"] == 3
    three.sql("drop table b")
    put(three.root / "c/2.csv", rows_csv(7))
    opened, connect = [], duckdb.connect
    monkeypatch.setattr(
        duckdb, "connect", lambda *args, **keys: opened.append(args) or connect(*args, **keys)
    )
    assert (three.ask("run")["committed"], len(opened)) == (2, times)
    assert [three.ids(name) for name in "abc"] == [[0], [1], [2, 7]]


def test_entries_with_other_files_each_get_their_own(three, monkeypatch):
    monkeypatch.setattr(reuse, "IDLE_SECONDS", 3600)
    three.settings["pipelines"]["b"]["connector"] = {"type": "duckdb", "path": "other.duckdb"}
    three.set()
    assert three.ask("run")["committed"] == 3
    assert [three.ids(name) for name in "abc"] == [[0], [], [2]]


def test_a_run_that_waits_for_an_entry_lets_that_entrys_run_have_the_database(three, monkeypatch):
    monkeypatch.setattr(reuse, "LIFE_SECONDS", 3600)
    project, was_kept, keep = load_project(three.file), threading.Event(), reuse._Slot.keep
    monkeypatch.setattr(reuse._Slot, "keep", lambda slot, opened: (keep(slot, opened), was_kept.set()))
    reports = []
    runner = threading.Thread(target=lambda: reports.append(three.ask("run")))
    with Audit(project.audit_db_url) as audit, RunContext(project, "b", audit).locked():
        runner.start()
        assert was_kept.wait(120)
        with files.locked(three.root.resolve() / "warehouse.duckdb"):
            assert three.ids("a") == [0]
    runner.join()
    assert reports[0]["committed"] == 3
