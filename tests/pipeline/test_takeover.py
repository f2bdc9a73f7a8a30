"""Moving in from the real Filedge."""

import json
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
from tests.support.crash_waves import CDC
from tests.support.tools import PEERS, program
from tests.support.zone import COLUMNS, event, rows_csv

VARYING = ("run_id", "created_at", "updated_at", "claimed_at")
MANIFEST = {
    "source_name": "shop",
    "external_run_id": "export-7",
    "record_count": 2,
    "source_range": {"cursor_end": "c"},
}


class Both:
    """Filedge and we, given the same pipeline.yaml and the same flags."""

    def __init__(self, zone, monkeypatch, columns=COLUMNS, **keys):
        self.zone, self.audit, connector = zone, zone.settings["audit_db_url"], zone.connector
        if connector["type"] == "sqlite":
            connector = {"type": "sqlite", "url": f"sqlite:///{connector['path']}"}
        columns = [{"dest": column["source"], **column} for column in columns]
        self.config = {
            "format": "csv",
            "dest_table": "items",
            "connector": connector,
            "columns": columns,
            **keys,
        }
        self.use_table("items")
        monkeypatch.chdir(zone.root)

    def use_table(self, name):
        (self.zone.root / "pipeline.yaml").write_text(yaml.safe_dump(self.config | {"dest_table": name}))

    def theirs(self, *words):
        argv = [program("filedge", PEERS), *self._flags(words)]
        return json.loads(subprocess.run(argv, capture_output=True, check=False).stdout)

    def ours(self, *words):
        return json.loads(CliRunner().invoke(cli, self._flags(words), catch_exceptions=False).stdout)

    def their_records(self):
        on_postgres = self.audit.startswith("postgres")
        with closing(
            psycopg.connect(self.audit) if on_postgres else sqlite3.connect("audit.db")
        ) as connection:
            return connection.execute("select * from etl_file_audit order by id").fetchall()

    def _flags(self, words):
        place = ["--dir", "landing", "--config", "pipeline.yaml"] if words == ("run",) else []
        return [*words, *place, "--audit-db-url", self.audit, "--json"]


def comparable(record, keys):
    return {key: record[key] for key in keys if key not in VARYING}


def test_history_is_taken_over_and_nothing_is_loaded_again(any_zone, monkeypatch):
    zone, both = any_zone, Both(any_zone, monkeypatch)
    zone.drop("a.csv", rows_csv(1, 2), event(span={"cursor_end": "c"}, record_count=2))
    zone.drop("copy.csv", rows_csv(1, 2))
    zone.drop("log.csv", rows_csv(3))
    zone.drop("header.csv", rows_csv())
    archived = zone.drop("archived.csv", rows_csv(4))
    zone.drop("refused by filedge.csv", "id;name\n5;five\n")
    their_run = both.theirs("run")
    assert their_run["failed"] == 1
    before, records = zone.rows("_id, id, _ingested_at"), both.their_records()
    archived.unlink()

    assert (both.ours("run")["committed"], zone.rows("_id, id, _ingested_at")[:4]) == (1, before)
    ours = both.ours("lineage", "a.csv")
    assert (ours["state"], ours["row_count"], ours["run_id"]) == ("COMMITTED", 2, their_run["run_id"])
    assert ours["source_manifest"]["finished_at"].startswith("2026-06-01T12:00:00")
    assert {key: ours["source_manifest"][key] for key in MANIFEST} == MANIFEST
    assert both.ours("lineage", "archived.csv")["row_count"] == 1

    zone.drop("log.csv", rows_csv(3, 6))
    zone.drop("unarchived.csv", rows_csv(4))
    assert both.ours("run")["committed"] == 1
    assert zone.ids() == [1, 2, 3, 4, 5, 6]
    assert both.ours("reconcile", "--config", "pipeline.yaml")["findings"] == []
    assert both.their_records() == records


def test_the_same_clean_files_give_the_same_rows_and_lineage(any_zone, monkeypatch):
    kinds = ("string", "integer", "float", "date", "timestamp", "boolean")
    columns = [{"source": f"a_{kind}", "type": kind, "required": False} for kind in kinds]
    names = ",".join(column["source"] for column in columns)
    zone, both = any_zone, Both(any_zone, monkeypatch, columns)
    text = f'{names}\n"é, ""x""",-7,1.5e3,2026-02-28,2026-02-28T10:11:12+00:00,yes\nz,,,,,\n'
    zone.drop("a.csv", text, event(span={"cursor_end": "c"}, record_count=2, at="2026-06-01T12:00:00+00:00"))
    both.audit = "sqlite:///theirs.db"  # From Postgres, Filedge cannot print a lineage as JSON.
    both.use_table("theirs")
    their_run, theirs = both.theirs("run"), both.theirs("lineage", "a.csv", "--dest-table", "items")
    both.audit = "sqlite:///ours.db"
    both.use_table("items")
    our_run, ours = both.ours("run"), both.ours("lineage", "a.csv")
    counts = [key for key, value in their_run.items() if isinstance(value, int)]
    assert comparable(our_run, counts) == comparable(their_run, counts)
    assert comparable(ours, theirs) == comparable(theirs, theirs)
    # Filedge's DuckDB timestamps have no zone.
    shown = names.replace("a_timestamp", "substr(cast(a_timestamp as text), 1, 19)") + ", _source_file_hash"
    assert zone.rows(shown) == zone.rows(shown, "theirs") != []


def test_filedges_last_snapshot_stays(zone, monkeypatch):
    both = Both(zone, monkeypatch, write_mode="truncate")
    zone.drop("day9.csv", rows_csv(9))
    zone.drop("day10.csv", rows_csv(10))
    both.theirs("run")
    assert (zone.ids(), both.ours("run")["committed"], zone.ids()) == ([9], 0, [9])
    zone.drop("day11.csv", rows_csv(11))
    both.ours("run")
    assert zone.ids() == [11]


def test_changes_that_filedge_applied_are_not_applied_again(zone, monkeypatch):
    both = Both(zone, monkeypatch, **CDC)
    zone.drop("1.csv", "id,name,seq,op\n1,a,1,i\n")
    zone.drop("2.csv", "id,name,seq,op\n1,a,2,d\n2,b,3,i\n")
    both.theirs("run")
    zone.drop("3.csv", "id,name,seq,op\n2,stale,1,u\n3,c,4,i\n")
    assert (both.ours("run")["committed"], zone.rows()) == (1, [(2, "b"), (3, "c")])


@pytest.mark.parametrize("audit", ["sqlite:///audit.db", "sqlite:///new.db"])
def test_what_filedge_loads_between_our_runs_is_not_loaded_again(zone, monkeypatch, audit):
    both = Both(zone, monkeypatch)
    for number in (1, 2):
        zone.drop(f"{number}.csv", rows_csv(number))
        both.audit = "sqlite:///audit.db"
        both.theirs("run")
        both.audit = audit
        both.ours("run")
    assert zone.ids() == [1, 2]
