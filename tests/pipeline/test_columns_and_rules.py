"""Columns from outside the rows, rules and new columns, from the landing folder to the table."""

import json
import sqlite3
from contextlib import closing
from datetime import date

from tests.support.zone import COLUMNS, event

QUARANTINE = {"enabled": True, "dir": "quarantine", "max_invalid_rows": 5}
DAY = {"source": "day", "from": "path", "type": "date"}


def alerted(zone):
    with closing(sqlite3.connect(zone.root / "audit.db")) as audit:
        return audit.execute("select code, path from filedge_alerts order by id").fetchall()


def test_a_new_column_is_alerted_once_for_the_feed(zone):
    for name, header in (("a", "zip"), ("b", "zip"), ("c", "ZIP"), ("d", "town")):
        zone.drop(f"{name}.csv", f"id,name,{header}\n1,{name},x\n")
        if name != "a":
            zone.run()
    assert alerted(zone) == [("undeclared_columns", "a.csv"), ("undeclared_columns", "d.csv")]


def test_added_columns_are_null_in_files_without_them(zone):
    zone.configure(on_new_column="add")
    zone.drop("a.csv", "id,name,zip\n1,a,01\n")
    zone.drop("b.csv", "id,name\n2,b\n")
    zone.run()
    zone.drop("c.csv", "town,ZIP,id,name\nAyr,02,3,c\n")
    zone.run()
    assert zone.rows("id, zip, town") == [(1, "01", None), (2, None, None), (3, "02", "Ayr")]
    assert alerted(zone) == []


def test_quarantined_rows_of_equal_files_come_back_to_their_own_days(zone):
    more = [DAY, {"source": "external_run_id", "from": "manifest", "type": "string"}]
    zone.configure(file_pattern="**/*", columns=[{**COLUMNS[0], "min": 0}, *more], quarantine=QUARANTINE)
    for day in (1, 2):
        zone.drop(f"day=2026-05-0{day}/a.csv", "id\n1\n-2\n", event())
    zone.run()
    zone.run()
    assert [code for code, _ in alerted(zone)] == ["rows_quarantined"] * 2
    for path in sorted((zone.root / "quarantine").iterdir()):
        assert "rows_quarantined" in zone.findings()
        zone.call("redrop-quarantine", "--sidecar", path)
        redrop = path.with_name(path.name.replace(".quarantine.", ".redrop."))
        zone.drop(redrop.name, json.loads(redrop.read_text()) | {"id": 2})
        zone.run()
    assert "rows_quarantined" not in zone.findings()
    days = date(2026, 5, 1), date(2026, 5, 2)
    assert sorted(zone.rows("id, day, external_run_id")) == [
        (n, day, "export-7") for n in (1, 2) for day in days
    ]
    zone.call("retract", "day=2026-05-01/a.csv", "--yes")
    assert zone.rows("id, day") == [(1, days[1]), (2, days[1])]
