"""Month-to-date files whose lines do not show that they overlap."""

import json

import pytest

from filedge_dagster.pipeline.load import groups
from filedge_dagster.readers import stream
from filedge_dagster.readers.formats import payload
from tests.readers.support import parquet_file, workbook
from tests.support.wrappings import zipped
from tests.support.zone import COLUMNS, rows_csv

JSON = {"format": "json"}


def as_json(ids):
    return json.dumps([{"id": n, "name": f"name {n}"} for n in ids])


def with_trailer(ids):
    return rows_csv(*ids) + f"TRL,{len(ids)}\n"


KINDS = {
    "json": (JSON, as_json),
    "xml": (
        {"format": "xml", "records": "row"},
        lambda ids: "<all>" + "".join(f"<row><id>{n}</id></row>" for n in ids) + "</all>",
    ),
    "parquet": ({"format": "parquet", "columns": None}, lambda ids: parquet_file({"id": list(ids)})),
    "excel": ({"format": "excel"}, lambda ids: workbook(rows=[["id", "name"], *([n, "x"] for n in ids)])),
    "trailer": ({"trailer_record": r"TRL,(?P<record_count>\d+)"}, with_trailer),
    "header": ({"header_record": r"HDR,\d+"}, lambda ids: f"HDR,{len(ids)}\n" + rows_csv(*ids)),
    "footer": ({"skip_footer": 1}, lambda ids: rows_csv(*ids) + f"Printed on day {len(ids)}\n"),
    "title": ({}, lambda ids: f"Sales up to day {len(ids)}\n\n" + rows_csv(*ids)),
}


def refusals(result):
    return {failure.path: failure.detail.partition(":")[0] for failure in result.failures}


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_repeats_a_loaded_one_is_refused_and_the_next_day_loads(zone, kind):
    keys, write = KINDS[kind]
    zone.configure(**keys)
    zone.drop("day1", write(range(30)))
    assert zone.run().committed == 1
    zone.drop("day2", write(range(45)))
    zone.drop("day3", write(range(30, 50)))
    result = zone.run()
    assert (refusals(result), zone.ids()) == ({"day2": "overlapping_file"}, list(range(50)))
    assert "starts with the rows of day1, so loading it would duplicate 30 rows" in result.failures[0].detail


@pytest.mark.parametrize("together", [True, False], ids=["in one run", "in two"])
@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1), (100, 101), (101, 100), (7, 900), (900, 7)])
def test_only_the_first_of_two_loads_whichever_is_longer(zone, first, second, together):
    zone.configure(**JSON)
    zone.drop("a", as_json(range(first)))
    if not together:
        zone.run()
    zone.drop("b", as_json(range(second)))
    assert (refusals(zone.run()), zone.ids()) == ({"b": "overlapping_file"}, list(range(first)))


@pytest.mark.parametrize("other", [[1, 2, 4, 5], [2, 1, 3, 4], [0, 1, 2, 3], [1, 3], [3]])
def test_files_that_only_share_some_rows_load(zone, other):
    zone.configure(**JSON)
    zone.drop("a", as_json([1, 2, 3]))
    zone.drop("b", as_json(other))
    assert (zone.run().problems, zone.ids()) == ([], sorted([1, 2, 3, *other]))


def test_snapshots_that_carry_their_day_load(zone):
    day = {"from": "header", "source": "day", "type": "integer"}
    zone.configure(header_record=r"HDR,(?P<day>\d+)", columns=[*COLUMNS, day])
    zone.drop("a", "HDR,1\n" + rows_csv(1, 2))
    zone.drop("b", "HDR,2\n" + rows_csv(1, 2, 3))
    assert (zone.run().problems, zone.ids()) == ([], [1, 1, 2, 2, 3])


@pytest.mark.parametrize(
    ("words", "ids"),
    [(["retract", "a", "--yes"], [1, 2, 3]), (["requeue", "b", "--accept"], [1, 1, 2, 2, 3])],
    ids=["retract", "accept"],
)
def test_each_remedy_works(any_zone, words, ids):
    any_zone.configure(**JSON)
    any_zone.drop("a", as_json([1, 2]))
    any_zone.drop("b", as_json([1, 2, 3]))
    assert refusals(any_zone.run()) == {"b": "overlapping_file"}
    assert any_zone.call(*words, "--reason", "as the sender says").exit_code == 0
    assert (any_zone.run().problems, any_zone.ids()) == ([], ids)


def test_a_file_may_repeat_the_one_that_it_replaces(zone):
    zone.configure(**JSON, on_reused_name="replace")
    for ids in ([1, 2], [1, 2, 3], [1]):
        zone.drop("month", as_json(ids))
        assert (zone.run().problems, zone.ids()) == ([], ids)


def test_a_lost_audit_changes_nothing(zone):
    zone.configure(**JSON)
    first = zone.drop("a", as_json([1, 2]))
    zone.run()
    first.unlink()
    zone.set(audit_db_url="sqlite:///new.db")
    zone.drop("b", as_json([1, 2, 3]))
    assert (refusals(zone.run()), zone.ids()) == ({"b": "overlapping_file"}, [1, 2])


def test_a_streamed_file_is_sampled_as_one_in_memory_is(zone, monkeypatch):
    zone.configure(**KINDS["trailer"][0])
    zone.drop("a", with_trailer(range(100_000)))
    zone.run()
    monkeypatch.setattr(groups, "STREAM_BYTES", 1)
    monkeypatch.setattr(stream, "BATCH_BYTES", 1)
    monkeypatch.setattr(payload, "BLOCK_BYTES", 50_000)
    zone.drop("b", with_trailer(range(110_000)))
    zone.drop("c", with_trailer([*range(90_000), *range(-20_000, 0)][::-1]))
    assert (refusals(zone.run()), len(zone.ids())) == ({"b": "overlapping_file"}, 210_000)


def test_members_are_compared_with_files_and_with_each_other(zone):
    zone.configure(**JSON)
    zone.drop("a", as_json([1, 2]))
    zone.drop("b.zip", zipped({"x.json": as_json([1, 2, 3]), "y.json": as_json([7])}))
    zone.drop("c.zip", zipped({"x.json": as_json([4]), "y.json": as_json([4, 5])}))
    zone.drop("d.zip", zipped({"x.json": as_json([8]), "y.json": as_json([9])}))
    assert refusals(zone.run()) == dict.fromkeys(["b.zip", "c.zip"], "overlapping_file")
    zone.drop("e", as_json([9, 10]))
    assert (refusals(zone.run()), zone.ids()) == ({"e": "overlapping_file"}, [1, 2, 8, 9])
