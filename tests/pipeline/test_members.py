"""Content loads once, however it is wrapped."""

import gzip
import hashlib

import pytest

from filedge_dagster.pipeline.load import archives
from tests.support.feeds import ID, by_day, days, failures, zip_of
from tests.support.zone import event, rows_csv

A, B, C = rows_csv(1), rows_csv(2), rows_csv(3)


def test_members_that_came_before_are_passed_over(zone):
    zone.drop("a.csv.gz", gzip.compress(A.encode()))
    zone.run()
    landed = zone.drop("one.zip", zip_of(a=A, b=B, again=B), event(record_count=2))
    zone.drop("two.zip", zip_of(b=B, c=C))
    assert zone.run().rows_committed == 2
    zone.drop("c.csv", C)
    zone.drop("three.zip", zip_of(a=A, c=C))
    result = zone.run()
    assert (zone.ids(), result.committed, result.duplicates, result.problems) == ([1, 2, 3], 0, 2, [])
    record = zone.ask("lineage", hashlib.sha256(B.encode()).hexdigest())
    assert record["content_hash"] == hashlib.sha256(landed.read_bytes()).hexdigest()
    assert zone.call("reconcile").exit_code == 0


def test_an_archive_is_one_delivery(zone):
    zone.drop("good.zip", zip_of(a=A, b=B))
    zone.drop("bad.zip", zip_of(c=C, d="id,name\nx,y\n"))
    (failure,) = zone.run().failures
    status = zone.ask("status")
    assert (zone.ids(), status["COMMITTED"], status["FAILED"]) == ([1, 2], 1, 1)
    assert "d.csv" in failure.detail


def test_retract_acts_on_content(zone):
    zone.drop("a.csv", A)
    zone.run()
    zone.drop("one.zip", zip_of(a=A, b=B))
    zone.run()
    assert "a.csv" in zone.call("retract", "one.zip").output
    assert zone.ask("retract", "one.zip", "--yes")["rows_removed"] == 2
    zone.drop("b.csv", B)
    zone.drop("two.zip", zip_of(a=A, c=C))
    zone.run()
    assert (zone.ids(), zone.findings()["member_retracted"]["path"]) == ([3], "two.zip")
    zone.ask("reload", "one.zip")
    assert zone.ids() == [1, 2, 3]
    zone.ask("retract", "b.csv", "--yes")
    assert zone.ids() == [1, 3]


def test_retracting_an_archive_that_failed_keeps_out_only_itself(zone):
    zone.drop("bad.zip", zip_of(a=A, b="id,name\nx,y\n"))
    zone.run()
    zone.ask("retract", "bad.zip", "--yes")
    zone.drop("mended.zip", zip_of(a=A, b=B))
    zone.run()
    assert (zone.ids(), failures(zone)) == ([1, 2], {})


def test_a_replaced_archive_leaves_what_others_brought_too(zone):
    zone.configure(on_reused_name="replace")
    zone.drop("one.zip", zip_of(a=A, b=B, d=rows_csv(4)))
    zone.drop("two.zip", zip_of(a=A, c=C))
    zone.run()
    zone.drop("one.zip", zip_of(b=B, e=rows_csv(5)), age=300)
    zone.run()
    assert zone.ids() == [1, 2, 3, 5]
    zone.drop("two.zip", zip_of(c=C), age=300)
    zone.run()
    assert zone.ids() == [2, 3, 5]


def test_a_lost_table_is_refilled_from_whichever_file_has_the_content(zone):
    first = zone.drop("a.csv", A)
    zone.run()
    zone.drop("one.zip", zip_of(a=A, b=B))
    zone.run()
    first.unlink()
    zone.sql("drop table items")
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


def test_equal_archives_for_two_days_both_load(zone):
    by_day(zone)
    for day in (25, 26):
        zone.drop(f"a_202605{day}.zip", zip_of(a=A, b=B))
    zone.run()
    zone.ask("retract", "a_20260525.zip", "--yes")
    assert days(zone) == [(26, 1), (26, 2)]


def test_a_snapshot_has_all_its_members(zone):
    zone.configure(write_mode="truncate")
    for day, members in ((25, {"a": A, "b": B}), (26, {"a": A, "c": C, "again": C})):
        zone.drop(f"a_202605{day}.zip", zip_of(**members))
        zone.run()
    assert zone.ids() == [1, 3]


@pytest.mark.parametrize("together", [0, archives.TOGETHER_BYTES])
def test_each_member_settles_its_own_date_order(zone, monkeypatch, together):
    monkeypatch.setattr(archives, "TOGETHER_BYTES", together)
    zone.configure(columns=[ID, {"source": "day", "type": "date"}])
    late = "id,day\n" + "1,01/02/2026\n" * 200_000 + "2,25/02/2026\n"
    zone.drop("a.zip", zip_of(a="id,day\n3,02/26/2026\n", b=late))
    assert zone.run().problems == []
    assert zone.sql("select count(*), count(distinct month(day)) from items") == [(200_002, 1)]
