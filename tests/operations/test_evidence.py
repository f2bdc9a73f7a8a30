"""`reconcile --deep` and `trace`, with the features that they meet."""

import base64

import pytest

from tests.support.feeds import ID, by_day, ids_csv, zip_of
from tests.support.zone import COLUMNS, event, rows_csv

DATE = {"source": "name", "dest": "day", "type": "date"}


def codes(zone):
    return [(f["code"], f["path"]) for f in zone.ask("reconcile", "--deep")["findings"]]


def places(zone, *conditions):
    rows = zone.ask("trace", "orders", "--where", *conditions)["rows"]
    return [(row["path"], row["member"], row["line"]) for row in rows]


def test_a_difference_stands_until_it_is_mended(zone):
    zone.drop("a.csv", rows_csv(1, 2))
    zone.drop("b.csv", rows_csv(3))
    zone.run()
    zone.sql("update items set id = 3 - id where id < 3")  # Each column keeps its values.
    assert zone.call("reconcile", "--deep").exit_code == 1
    assert zone.call("reconcile").exit_code == 0
    assert zone.findings()["destination_values_mismatch"]["path"] == "a.csv"
    zone.ask("reload", "a.csv")
    assert (zone.findings(), codes(zone)) == ({}, [])


def test_a_file_that_is_gone_cannot_be_verified_and_has_no_line(zone):
    file = zone.drop("a.csv", rows_csv(1), event())
    zone.run()
    file.unlink()
    assert (codes(zone), zone.call("reconcile", "--deep").exit_code) == ([("cannot_verify", "a.csv")], 0)
    (row,) = zone.ask("trace", "orders", "--where", "id=1")["rows"]
    assert (row["path"], row["line"], row["source_manifest"]["external_run_id"]) == (
        "a.csv",
        None,
        "export-7",
    )


def test_rows_are_followed_through_archives_wrappings_and_corrections(zone):
    by_day(zone, replace_by=["day"], after_load={"move_to": "archive"})
    for name in ("a_20260525.zip", "a_20260526.zip"):
        zone.drop(name, zip_of(a=ids_csv(1), b=ids_csv(2, 3)))
    zone.run()
    zone.drop("a_20260525_v2.csv", ids_csv(3))
    zone.run()
    assert places(zone, "id=3") == [("a_20260526.zip", "b.csv", 3), ("a_20260525_v2.csv", None, 2)]
    assert places(zone, "id=3", "day=2026-05-25") == [("a_20260525_v2.csv", None, 2)]
    assert codes(zone) == []


def test_equal_members_of_two_days_are_told_apart(zone):
    by_day(zone)
    for name in ("a_20260525.zip", "a_20260526.zip"):
        zone.drop(name, zip_of(a=ids_csv(1), b=ids_csv(2, 3)))
    zone.run()
    zone.sql("update items set id = 4 where id = 3 and day = '2026-05-26'")
    assert codes(zone) == [("destination_values_mismatch", "a_20260526.zip")]
    assert places(zone, "id=3") == [("a_20260525.zip", "b.csv", 3)]
    assert places(zone, "id=4") == [("a_20260526.zip", None, None)]


@pytest.mark.parametrize("loses_audit", [False, True])
def test_a_changed_config_is_no_difference(zone, loses_audit):
    zone.configure(columns=[ID, DATE], date_format="month_first", on_new_column="ignore")
    zone.drop("a.csv", "id,name,more\n1,03/04/2026,x\n")
    zone.run()
    zone.configure(
        columns=[ID, DATE | {"date_format": "day_first"}, {"source": "more", "type": "string"}],
        date_format="month_first",
    )
    for path in zone.root.glob("audit.db*") if loses_audit else ():
        path.unlink()
    zone.run()
    assert codes(zone) == [("cannot_verify", "a.csv")]
    zone.sql("update items set id = 2")
    assert codes(zone) == [("cannot_verify" if loses_audit else "destination_values_mismatch", "a.csv")]


def test_protected_columns_and_quarantine_files_are_respected(zone, monkeypatch):
    monkeypatch.setenv("KEY", base64.b64encode(bytes(32)).decode())
    secret = {"source": "secret", "type": "string", "encrypt": {"key": "env:KEY"}}
    quarantine = {"enabled": True, "dir": "bad", "max_invalid_rows": 1}
    zone.configure(columns=[ID, COLUMNS[1] | {"hash": {"key": "env:KEY"}}, secret], quarantine=quarantine)
    zone.drop("a.csv", "id,name,secret\nx,bad,s\n1,ann,s\n")
    zone.run()
    (file,) = (zone.root / "bad").iterdir()
    file.write_text("being mended")
    assert (codes(zone), places(zone, "name=ann")) == ([("cannot_verify", "a.csv")], [("a.csv", None, 3)])
    assert "encrypted" in zone.call("trace", "orders", "--where", "secret=s").output
    assert file.read_text() == "being mended"


def test_a_change_is_traced_to_the_line_that_won(zone):
    lsn = {"source": "lsn", "type": "integer"}
    cdc = {
        "keys": ["id"],
        "sequence_by": "lsn",
        "operation_column": "op",
        "operations": {"update": ["u"], "delete": ["d"]},
    }
    zone.configure(columns=[*COLUMNS, lsn], write_mode="cdc", cdc=cdc)
    zone.drop("a.csv", "id,name,lsn,op\n1,a,1,u\n1,b,3,u\n1,c,2,u\n2,,1,d\n")
    zone.drop("b.csv", "id,name,lsn,op\n3,c,1,u\n3,__debezium_unavailable_value,2,u\n")
    zone.run()
    assert (places(zone, "id=1"), codes(zone)) == ([("a.csv", None, 3)], [("cannot_verify", "b.csv")])


def test_equal_rows_get_a_line_each_up_to_the_limit(zone):
    zone.drop("a.csv", rows_csv(1, 2, 1, 1))
    zone.run()
    assert [line for _, _, line in places(zone, "id=1")] == [2, 4, 5]
    answer = zone.ask("trace", "orders", "--where", "id=1", "--limit", 2)
    assert (len(answer["rows"]), answer["truncated"]) == (2, True)
    assert "a.csv" in zone.call("trace", "orders", "--where", "id=2").stdout


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("nmae=a", "Did you mean 'name'"), ("id=one", "has the type BIGINT"), ("id", "COL=VALUE")],
)
def test_a_bad_condition_is_refused(zone, condition, cause):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    done = zone.call("trace", "orders", "--where", condition)
    assert (done.exit_code, cause in done.output) == (2, True)
