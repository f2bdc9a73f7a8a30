"""An audit, a destination, a table or its markers are lost, or come back from a backup."""

import shutil

import psycopg
import pytest

from tests.support.crash_waves import CDC
from tests.support.zone import Zone, event, rows_csv


def empty(url):
    with psycopg.connect(url) as connection:
        connection.execute("drop schema public cascade; create schema public")


def lose(zone, what):
    if what in ("table", "markers"):
        zone.sql(f"drop table {'items' if what == 'table' else '_filedge_markers'}")
    elif zone.connector["type"] == "postgres":
        empty(zone.settings["audit_db_url"] if what == "audit" else zone.connector["url"])
    else:
        for path in zone.root.glob("audit.db*" if what == "audit" else "warehouse*"):
            path.unlink()


def test_each_loss_in_turn_neither_doubles_nor_revives_rows(any_zone):
    zone = any_zone
    for name, ids in {"a": [1], "copy": [1], "unwanted": [7], "empty": []}.items():
        zone.drop(f"{name}.csv", rows_csv(*ids))
    zone.run()
    zone.call("retract", "unwanted.csv", "--yes")
    for last, what in enumerate(["audit", "table", "markers", "destination", "audit"], 2):
        zone.drop("a.csv", rows_csv(*range(1, last + 1)))
        zone.run()
        lose(zone, what)
        assert (zone.run().problems, zone.ids()) == ([], list(range(1, last + 1))), what
        assert (zone.ask("reconcile")["findings"], zone.pending_work()) == ([], {}), what


@pytest.mark.parametrize("what", ["audit", "table", "markers", "destination"])
def test_a_file_that_grew_during_the_loss(zone, what):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    lose(zone, what)
    zone.drop("a.csv", rows_csv(1, 2))
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


@pytest.mark.parametrize("what", ["audit", "table", "markers", "destination"])
def test_the_current_snapshot_stays_whatever_its_name(zone, what):
    zone.configure(write_mode="truncate")
    for name, number in ("z.csv", 1), ("a.csv", 2):
        zone.drop(name, rows_csv(number))
        zone.run()
    lose(zone, what)
    assert (zone.run().problems, zone.ids()) == ([], [2])


@pytest.mark.parametrize("what", ["audit", "table", "markers", "destination"])
def test_changes_that_tie_apply_again_in_their_first_order(zone, what):
    zone.configure(**CDC)
    for name, lines in ("z.csv", "1,first,1,i\n2,x,1,i"), ("a.csv", "1,second,1,u\n2,x,2,d"):
        zone.drop(name, f"id,name,seq,op\n{lines}\n")
        zone.run()
    lose(zone, what)
    assert (zone.run().problems, zone.rows()) == ([], [(1, "second")])


def test_rows_without_markers_or_audit_are_known_by_their_hash(zone):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    lose(zone, "markers")
    lose(zone, "audit")
    assert (zone.run().committed, zone.ids()) == (0, [1])
    zone.drop("a.csv", rows_csv(1, 2))
    zone.run()
    assert zone.ids() == [1, 2]


def test_files_that_are_gone_are_named_until_they_are_sent_again_or_retracted(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    paths = [zone.drop(f"{number}.csv", rows_csv(number), event()) for number in range(3)]
    zone.run()
    paths[0].unlink()
    paths[1].unlink()
    lose(zone, "destination")
    assert [zone.call("run").exit_code for _ in range(2)] == [1, 0]
    assert sorted(text.splitlines()[0] for text in inbox.texts()) == [
        f"orders: rows_lost in `{n}.csv`" for n in (0, 1)
    ]
    assert (zone.ids(), zone.pending_work(), zone.call("status", "--check").exit_code) == ([2], {}, 1)
    zone.drop("renamed.csv", rows_csv(0))
    zone.run()
    zone.call("retract", "1.csv", "--yes")
    assert (zone.ids(), zone.findings()) == ([0, 2], {})


def back_up(zone, name):
    shutil.copy(zone.root / name, zone.root / "backup")
    return lambda: shutil.copy(zone.root / "backup", zone.root / name)


@pytest.mark.parametrize("database", ["warehouse.duckdb", "audit.db"])
def test_a_restored_backup_is_brought_forward(zone, database):
    zone.configure(on_reused_name="append")
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(10))
    zone.drop("unwanted.csv", rows_csv(7))
    zone.run()
    restore = back_up(zone, database)
    zone.call("retract", "unwanted.csv", "--yes")
    for a, b in ([1, 2], [11]), ([1, 2, 3], [11]):
        zone.drop("a.csv", rows_csv(*a))
        zone.drop("b.csv", rows_csv(*b))
        zone.run()
    restore()
    zone.drop("b.csv", rows_csv(11, 12))
    assert (zone.run().problems, zone.ids()) == ([], [1, 2, 3, 10, 11, 12])
    assert zone.ask("reconcile")["findings"] == []


def test_a_restored_table_of_changes_gets_those_that_it_missed(zone):
    zone.configure(**CDC)
    zone.drop("a.csv", "id,name,seq,op\n1,old,1,i\n")
    zone.run()
    restore = back_up(zone, "warehouse.duckdb")
    zone.drop("b.csv", "id,name,seq,op\n1,new,2,u\n")
    zone.run()
    restore()
    zone.run()
    assert zone.rows() == [(1, "new")]


def test_another_table_is_filled_and_the_first_catches_up_on_return(zone):
    for table, ids in ("items", [1]), ("others", [1, 2]), ("items", [1, 2]):
        zone.configure(dest_table=table)
        zone.drop("a.csv", rows_csv(*ids))
        assert (zone.run().problems, zone.ids(table)) == ([], ids)


@pytest.mark.parametrize("with_markers", [True, False])
def test_recovery_keeps_the_last_copy_of_rows_until_their_successor_is_back(zone, with_markers):
    zone.drop("a.csv", rows_csv(1, 2))
    zone.run()
    restore = back_up(zone, "warehouse.duckdb")
    path = zone.drop("a.csv", rows_csv(1, 2, 3))
    zone.run()
    path.unlink()
    restore()
    if not with_markers:
        lose(zone, "markers")
    assert (zone.call("run").exit_code, zone.ids(), list(zone.findings())) == (1, [1, 2], ["rows_lost"])
    zone.drop("again.csv", rows_csv(1, 2, 3))
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2, 3], {})


def test_an_emptied_table_is_named_until_each_delivery_is_reloaded_or_retracted(any_zone):
    zone = any_zone
    for number in (1, 2):
        zone.drop(f"{number}.csv", rows_csv(number))
    zone.run()
    zone.sql("delete from items")
    zone.drop("3.csv", rows_csv(3))
    assert (zone.call("run").exit_code, zone.ids()) == (1, [3])
    zone.call("reload", "1.csv")
    assert all(word in zone.findings()["rows_lost"]["message"] for word in ("reload", "retract"))
    zone.call("retract", "2.csv", "--yes")
    assert (zone.ids(), zone.findings(), zone.call("run").exit_code) == ([1, 3], {}, 0)


def test_a_table_that_its_changes_emptied_is_not_lost(zone):
    zone.configure(**CDC)
    for name, line in ("a.csv", "1,x,1,i"), ("b.csv", "1,x,2,d"), ("c.csv", "2,y,3,i"):
        zone.drop(name, f"id,name,seq,op\n{line}\n")
        assert (zone.run().problems, zone.run().problems) == ([], [])
    zone.sql("delete from items")
    assert (zone.call("run").exit_code, zone.ids()) == (1, [])
    lose(zone, "table")
    assert (zone.run().problems, zone.rows(), zone.findings()) == ([], [(2, "y")], {})


@pytest.mark.parametrize("how", ["made beforehand", "renamed"])
def test_a_table_of_changes_under_a_new_name_is_filled_rightly(any_zone, how):
    zone = any_zone
    zone.configure(**CDC)
    zone.drop("a.csv", "id,name,seq,op\n1,x,1,i\n2,y,2,i\n")
    zone.drop("b.csv", "id,name,seq,op\n1,x,5,d\n")
    zone.run()
    if how == "renamed":
        zone.sql("alter table items rename to others")
        (zone.landing / "a.csv").unlink()
    else:
        columns = (
            "id bigint, name text, seq bigint"
            if zone.connector["type"] != "sqlite"
            else "id integer, name text, seq integer"
        )
        zone.sql(f"create table others ({columns})")
    zone.configure(**CDC, dest_table="others")
    zone.drop("late.csv", "id,name,seq,op\n1,stale,3,u\n")
    assert (zone.run().problems, zone.rows(table="others")) == ([], [(2, "y")])


def test_audit_and_destination_may_share_a_sqlite_file(tmp_path):
    zone = Zone(tmp_path, {"type": "sqlite", "path": "audit.db"})
    zone.configure(quarantine={"enabled": True, "dir": "aside", "max_invalid_rows": 1})
    zone.drop("a.csv", rows_csv(1, "oops"))
    assert (zone.run().problems, zone.ids(), zone.ask("status")["quarantined_rows"]) == ([], [1], 1)
