"""Each write mode and repair, from files to the table."""

from decimal import Decimal

from tests.support.zone import rows_csv

ID, NAME = {"source": "id", "type": "integer"}, {"source": "name", "type": "string"}
DAY = {"source": "day", "type": "date", "from": "path", "date_format": "%Y%m%d"}
OPERATIONS = {"insert": ["c"], "update": ["u"], "delete": ["d"]}


def land(feed, files):
    for name, text in files.items():
        feed.drop(name, text)
    assert feed.run().problems == []


def ids(destination):
    return [number for (number,) in destination.rows("id")]


def lose_audit(feed):
    for path in feed.root.glob("audit.db*"):
        if path.is_file():
            path.unlink()


def test_append_through_growth_repairs_and_losses(destination, feed):
    feed.drop("bad.csv", rows_csv(7, "x"))
    feed.drop("a.csv", rows_csv(1, 2))
    feed.drop("b.csv", rows_csv(9))
    assert (feed.run().failed, ids(destination)) == (1, [1, 2, 9])
    (feed.landing / "bad.csv").unlink()
    assert feed.call("retract", "b.csv", "--yes").exit_code == 0
    land(feed, {"a.csv": rows_csv(1, 2, 3)})
    lose_audit(feed)
    land(feed, {"copy.csv": rows_csv(1, 2, 3)})
    assert ids(destination) == [1, 2, 3]
    destination.empty()
    assert not feed.ask("reconcile")["ok"]
    assert (feed.call("reload", "copy.csv").exit_code, ids(destination)) == (0, [1, 2, 3])
    destination.drop()
    land(feed, {})
    assert (ids(destination), feed.ask("reconcile")["ok"]) == ([1, 2, 3], True)


def test_snapshots(destination, feed):
    feed.configure(write_mode="truncate")
    for name, rows in [("2026-01-01.csv", [1, 2]), ("2026-01-03.csv", [5]), ("2026-01-02.csv", [3])]:
        land(feed, {name: rows_csv(*rows)})
    assert ids(destination) == [5]


def test_changes_and_a_new_sequence(destination, feed):
    def configure(sequence):
        cdc = {"keys": ["id"], "sequence_by": sequence, "operation_column": "op", "operations": OPERATIONS}
        numbers = [{"source": name, "type": "integer"} for name in ("id", "seq", "lsn")]
        feed.configure(write_mode="cdc", cdc=cdc, columns=numbers)

    configure("seq")
    land(feed, {"a.csv": "id,seq,lsn,op\n1,5,50,d\n2,6,60,c\n"})
    configure("lsn")
    feed.drop("b.csv", "id,seq,lsn,op\n1,4,40,c\n3,7,70,c\n")
    assert (feed.run().error.code, ids(destination)) == ("schema_mismatch", [2])
    destination.drop()
    land(feed, {})
    assert ids(destination) == [2, 3]


def test_upserts(destination, feed):
    feed.configure(write_mode="upsert", keys=["id"])
    land(feed, {"2026-01-01.csv": "id,name\n1,a\n2,b\n", "2026-01-03.csv": "id,name\n2,c\n"})
    land(feed, {"2026-01-02.csv": "id,name\n2,late\n3,d\n"})
    assert destination.rows("id", "name") == [(1, "a"), (2, "c"), (3, "d")]


def test_corrections_of_a_day_and_equal_bytes_for_two(destination, feed):
    feed.configure(path_regex=r"_(?P<day>\d{8})(_v(?P<version>\d+))?", columns=[ID, DAY], replace_by=["day"])
    land(feed, {"a_20260525.csv": "id\n1\n", "a_20260526.csv": "id\n1\n"})
    land(feed, {"a_20260525_v2.csv": "id\n2\n"})
    assert [(n, str(day)) for n, day in destination.rows("id", "day")] == [
        (1, "2026-05-26"),
        (2, "2026-05-25"),
    ]
    assert feed.call("retract", "a_20260525_v2.csv", "--yes").exit_code == 0
    land(feed, {})
    assert (ids(destination), feed.ask("reconcile")["ok"]) == ([1, 1], True)


def test_a_config_is_announced_and_applied_or_else_refused_with_a_way_out(destination, feed):
    def amount(kind):
        feed.configure(columns=[ID, {"source": "amount", "type": kind}])

    amount("integer")
    land(feed, {"a.csv": "id,amount\n1,5\n"})
    amount("decimal(22,2)")
    (check,) = (check for check in feed.ask("healthcheck")["checks"] if check["name"] == "table")
    assert (check["ok"], check["entry"], len(check["changes"])) == (True, "orders", 1)
    assert "change column 'amount'" in feed.call("healthcheck").stdout
    land(feed, {"b.csv": "id,amount\n2,0.25\n"})
    assert sorted(Decimal(value) for (value,) in destination.rows("amount")) == [Decimal("0.25"), 5]
    amount("string")
    feed.drop("c.csv", "id,amount\n3,n/a\n")
    assert not feed.ask("healthcheck")["healthy"]
    refused = feed.run()
    assert (refused.failed, refused.error.code) == (0, "schema_mismatch")
    assert feed.call("reload", "--all", "orders", "--yes").exit_code == 0
    land(feed, {})
    assert destination.rows("id", "amount") == [(1, "5"), (2, "0.25"), (3, "n/a")]
