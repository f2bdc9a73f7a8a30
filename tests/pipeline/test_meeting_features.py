"""Archives, quarantine, upserts, added columns and archiving, where they meet."""

import hashlib

import pytest

from tests.support.feeds import ID, by_day, failures, ids_csv, zip_of
from tests.support.zone import Zone, event

COLUMNS = [ID, {"source": "qty", "type": "integer"}]
UPSERT = {"columns": COLUMNS, "write_mode": "upsert", "keys": ["id"]}
QUARANTINE = {"enabled": True, "dir": "quarantine", "max_invalid_rows": 5}


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.db"})


def stock(*rows):
    return "id,qty\n" + "".join(f"{id_},{qty}\n" for id_, qty in rows)


def redrop(zone):
    """Lands each quarantined row with 7 in place of `x`, and returns the names of those files."""
    names = []
    for file in sorted((zone.root / "quarantine").glob("*.quarantine.ndjson")):
        zone.call("redrop-quarantine", "--sidecar", file)
        names.append(file.name.replace(".quarantine.", ".redrop."))
        zone.drop(names[-1], file.with_name(names[-1]).read_text().replace('"x"', '"7"'))
    return names


def test_mended_rows_overwrite_no_row_of_a_later_upsert(zone):
    zone.configure(**UPSERT, quarantine=QUARANTINE)
    zone.drop("a.csv", stock((1, "x"), (2, "x"), (3, 1)))
    zone.run()
    zone.drop("b.csv", stock((1, 5)))
    zone.run()
    redrop(zone)
    zone.run()
    assert zone.rows("id, qty") == [(1, 5), (2, 7), (3, 1)]
    zone.sql("drop table items")
    zone.run()
    assert zone.rows("id, qty") == [(1, 5), (2, 7), (3, 1)]


@pytest.mark.parametrize("last", [2, 3], ids=["the same archive", "another archive"])
@pytest.mark.parametrize("name", ["stock_2026-01-0{}.zip", "stock.zip"])
def test_a_member_that_comes_back_later_is_upserted_again(zone, name, last):
    zone.configure(**UPSERT)
    for day, (first, second) in enumerate([(1, 2), (5, 6), (1, last)], 1):
        zone.drop(name.format(day), zip_of(a=stock((1, first)), b=stock((2, second))), age=600 - day)
        assert not zone.run().problems
    assert zone.rows("id, qty") == [(1, 1), (2, last)]
    zone.drop("stock_2025-12-31.zip" if "{" in name else "copy.zip", zip_of(a=stock((1, 5)), c=stock((3, 3))))
    zone.run()
    assert zone.rows("id, qty") == [(1, 1), (2, last), (3, 3)]


def test_members_are_upserted_in_order_when_a_table_is_filled_again(zone):
    zone.configure(**UPSERT)
    for day, qty in enumerate([1, 5, 1, 1], 1):
        zone.drop(f"stock_2026-01-0{day}.zip", zip_of(a=stock((1, qty)), b=stock((2, day))))
    for _ in range(2):
        assert not zone.run().problems
        assert zone.rows("id, qty") == [(1, 1), (2, 4)]
        zone.sql("drop table items")


def test_dates_in_the_names_of_members_do_not_place_an_upsert(zone):
    zone.configure(**UPSERT)
    zone.drop("a.zip", zip_of(**{"2026-01-01": stock((1, 1)), "2026-01-03": stock((2, 1))}))
    zone.run()
    zone.drop("2026-01-02.csv", stock((1, 2), (2, 2)))
    zone.run()
    assert zone.rows("id, qty") == [(1, 2), (2, 2)]


def test_mended_rows_stay_and_leave_with_their_member(zone):
    zone.configure(columns=COLUMNS, on_reused_name="replace", quarantine=QUARANTINE)
    first = stock((1, "x"), (2, 1))
    zone.drop("a.zip", zip_of(a=first, b=stock((3, "x"), (4, 1))))
    zone.run()
    redrop(zone)
    zone.run()
    assert (zone.ids(), zone.findings()) == ([1, 2, 3, 4], {})
    later = zone.drop("a.zip", zip_of(a=first, b=stock((5, 1))), age=500)
    zone.run()
    assert zone.ids() == [1, 2, 5]
    zone.call("retract", hashlib.sha256(later.read_bytes()).hexdigest(), "--yes")
    assert zone.ids() == []


def test_a_reload_takes_out_only_the_mended_rows_that_a_member_now_has(zone):
    strict = [ID, {**COLUMNS[1], "null_values": []}]
    zone.configure(columns=strict, quarantine=QUARANTINE)
    zone.drop("a.zip", zip_of(a=stock((1, "x"), (2, 1)), b=stock((3, "x"), (3, "x"), (4, 1), (5, "-"))))
    zone.run()
    first, _ = sorted(redrop(zone), key=lambda name: (zone.landing / name).stat().st_size)
    for file in zone.landing.glob("*.ndjson"):
        if file.name != first:
            file.unlink()
    zone.run()
    optional = [ID, {**COLUMNS[1], "required": False, "null_values": ["-"]}]
    zone.configure(columns=optional, quarantine=QUARANTINE)
    zone.call("reload", "a.zip", "--yes")
    assert zone.ids() == [1, 2, 4, 5]


def test_mended_rows_of_a_version_that_came_back_can_be_reloaded(zone):
    day = {"source": "day", "from": "path", "type": "integer"}
    zone.configure(
        columns=[*COLUMNS, day], path_regex=r"^(?P<day>\d)", replace_by=["day"], quarantine=QUARANTINE
    )
    zone.drop("1a.csv", stock((1, "x"), (2, 1)))
    zone.run()
    (mended,) = redrop(zone)
    zone.run()
    zone.drop("1b.csv", stock((3, 1)))
    zone.run()
    zone.call("retract", "1b.csv", "--yes")
    assert (zone.ids(), [*zone.findings()]) == ([2], ["rows_quarantined"])
    zone.call("reload", mended)
    assert zone.ids() == [1, 2]


@pytest.mark.parametrize(
    ("shorter", "longer", "rows"),
    [("a.zip", "b.zip", 2), ("a.zip", "b.zip", 200), ("a.csv", "b.zip", 200), ("a.zip", "b.csv", 2)],
)
@pytest.mark.parametrize("order", ["together", "shorter first", "longer first"])
def test_a_month_to_date_member_is_refused(zone, rows, shorter, longer, order):
    zone.configure(columns=[ID])
    files = [(shorter, rows), (longer, rows + 1)]
    files = files[::-1] if order == "longer first" else files
    for name, count in files:
        text = ids_csv(*range(count))
        zone.drop(name, zip_of(month=text, none=ids_csv(), own=ids_csv(-count)) if "zip" in name else text)
        if order != "together":
            zone.run()
    zone.run()
    assert failures(zone) == {files[1][0]: "overlapping_file"}
    assert len(set(zone.ids())) == len(zone.ids())
    zone.call("retract", files[0][0], "--yes")
    zone.run()
    assert [id_ for id_ in zone.ids() if id_ >= 0] == [*range(files[1][1])]


def test_members_of_one_archive_may_not_overlap_unless_accepted(zone):
    zone.configure(columns=[ID])
    zone.drop("a.zip", zip_of(first=ids_csv(1), second=ids_csv(1, 2)))
    zone.drop("b.zip", zip_of(first=ids_csv(3, 4), second=ids_csv(3, 5, 6), none=ids_csv()))
    (failure,) = zone.run().failures
    assert "a.zip/first.csv is the start of a.zip/second.csv" in failure.detail
    zone.call("requeue", "a.zip", "--accept", "--reason", "two tills")
    zone.run()
    assert zone.ids() == [1, 1, 2, 3, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "later", [zip_of(a=ids_csv(1, 2), b=ids_csv(9)), ids_csv(1, 2, 9)], ids=["zip", "csv"]
)
def test_a_member_may_grow_if_its_archive_is_replaced(zone, later):
    zone.configure(columns=[ID], on_reused_name="replace")
    zone.drop("export", zip_of(a=ids_csv(1), b=ids_csv(8)))
    zone.run()
    zone.drop("export", later, age=500)
    zone.run()
    assert zone.ids() == [1, 2, 9]


def test_an_empty_member_of_a_retracted_archive_is_not_missed(zone):
    zone.configure(columns=[ID])
    zone.drop("a.zip", zip_of(a=ids_csv(), b=ids_csv(1)))
    zone.run()
    zone.call("retract", "a.zip", "--yes")
    zone.drop("b.zip", zip_of(a=ids_csv(), b=ids_csv(2)))
    assert (zone.run().findings, zone.ids()) == ([], [2])


def test_other_members_load_from_an_archive_that_is_touched_and_replaced(zone):
    zone.configure(columns=[ID], members="a*")
    zone.drop("a.zip", content := zip_of(a=ids_csv(1), b=ids_csv(2), c=ids_csv(3)))
    zone.run()
    zone.configure(columns=[ID], members="[bc]*", on_reused_name="replace")
    zone.drop("a.zip", content, age=500)
    zone.run()
    assert zone.ids() == [2, 3]


@pytest.mark.parametrize("names", [("a_1of2", "a_2of2"), ("a 01 of 12", "a 02 of 12")])
def test_snapshots_numbered_as_one_of_two_are_parts(zone, names):
    zone.configure(columns=[ID], write_mode="truncate")
    for number, name in enumerate(names):
        zone.drop(f"{name}.csv", ids_csv(number))
    zone.run()
    assert [*failures(zone).values()] == ["delivery_in_parts"] * 2


def test_a_file_whose_lines_all_miss_rows_matching_fails(zone):
    zone.configure(columns=[ID], rows_matching="^D,", on_new_column="ignore")
    zone.drop("reordered.csv", "id,type\n1,D\n2,D\n3,D\n")
    zone.drop("quiet.csv", "type,id\nH,0\nT,0\n")
    zone.run()
    assert failures(zone) == {"reordered.csv": "row_count_unexpected"}
    zone.configure(columns=[ID], rows_matching="^D,", on_new_column="ignore", expect_rows={"min": 0})
    assert zone.run().committed == 1


def test_a_path_column_inside_a_snapshot_folder_names_the_way_out(zone):
    land = {"source": "land", "from": "path", "type": "string"}
    zone.configure(columns=[ID, land], delivery="folder", ready_file="_SUCCESS", write_mode="truncate")
    zone.drop("out/land=DE/part-0.csv", ids_csv(1))
    zone.drop("out/_SUCCESS", "")
    (failure,) = zone.run().failures
    assert "take `member` from `file`" in failure.detail


def test_joined_files_do_not_take_the_first_headers_values(zone):
    day = {"source": "day", "from": "header", "type": "integer"}
    zone.configure(columns=[ID, day], header_row=0, header_record=r"H(?P<day>\d)", rows_matching=r"^\d")
    zone.drop("joined.csv", "H1\n1\nT\nH2\n2\nT\n")
    zone.drop("pages.csv", "H3\n3\nT\nH3\n4\nT\n")
    zone.run()
    assert (failures(zone), zone.rows("id, day")) == ({"joined.csv": "repeated_header"}, [(3, 3), (4, 3)])


def test_a_count_that_includes_a_repeated_member_is_explained(zone):
    zone.configure(columns=[ID])
    zone.drop("a.zip", zip_of(a=ids_csv(1), b=ids_csv(1), c=ids_csv(2)), event(record_count=3))
    (failure,) = zone.run().failures
    assert failure.detail.endswith("Members with the same content count once")


def test_an_archive_from_before_replace_by_comes_back(zone):
    by_day(zone)
    zone.drop("a_20260101.zip", zip_of(a=ids_csv(1), b=ids_csv(2)))
    zone.run()
    by_day(zone, replace_by=["day"])
    for version in (2, 3):
        zone.drop(name := f"a_20260101_v{version}.csv", ids_csv(version * 10))
        zone.run()
        assert zone.ids() == [version * 10]
        zone.call("retract", name, "--yes")
        assert (zone.ids(), zone.call("reconcile").exit_code) == ([1, 2], 0)


def test_reload_all_orders_files_from_before_upsert(zone):
    zone.configure(columns=COLUMNS)
    zone.drop("2026-01-02.csv", stock((1, 2)))
    zone.run()
    zone.configure(**UPSERT)
    zone.drop("2026-01-01.csv", stock((1, 1)))
    zone.run()
    zone.call("reload", "--all", "orders", "--yes")
    assert zone.rows("id, qty") == [(1, 2)]
