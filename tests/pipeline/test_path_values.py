"""Values from the path are part of a delivery's identity."""

import pytest

from tests.support.feeds import DAY, ID, by_day, days, failures, ids_csv
from tests.support.zone import event, rows_csv


def test_equal_bytes_for_two_days_are_two_deliveries(zone):
    by_day(zone)
    for name in ("a_20260525.csv", "a_20260526.csv", "copy_20260526.csv", "undated.csv"):
        zone.drop(name, ids_csv(1))
    result = zone.run()
    assert days(zone) == [(25, 1), (26, 1)]
    assert (result.duplicates, failures(zone)) == (1, {"undated.csv": "path_mismatch"})
    assert zone.ask("lineage", "a_20260525.csv")["column_values"] == {"day": "2026-05-25"}
    assert zone.call("reconcile").exit_code == 0


def test_a_repair_addresses_one_of_two_deliveries_with_equal_bytes(zone):
    by_day(zone)
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.drop("a_20260526.csv", ids_csv(1))
    zone.run()
    first = zone.ask("lineage", "a_20260525.csv")
    refusal = zone.call("retract", first["content_hash"], "--yes")
    assert refusal.exit_code == 2
    assert first["delivery_id"] in refusal.output
    assert zone.ask("retract", first["delivery_id"], "--yes")["rows_removed"] == 1
    assert days(zone) == [(26, 1)]
    zone.ask("reload", "a_20260526.csv")
    zone.ask("reload", "a_20260525.csv")
    assert days(zone) == [(25, 1), (26, 1)]


def test_reconcile_names_the_one_that_lost_rows(zone):
    by_day(zone)
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.drop("a_20260526.csv", ids_csv(1))
    zone.run()
    zone.sql("delete from items where day = '2026-05-26'")
    zone.call("reconcile")
    assert [finding["path"] for finding in zone.ask("status")["findings"]] == ["a_20260526.csv"]


@pytest.mark.parametrize("loses_audit", [False, True])
def test_adding_the_column_loads_nothing_twice(zone, loses_audit):
    zone.configure(columns=[ID])
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.drop("a_20260526.csv", ids_csv(1))
    zone.drop("latest.csv", ids_csv(2))
    zone.run()
    by_day(zone)
    for path in list(zone.landing.iterdir()):
        zone.drop(path.name, path.read_text(), age=300)
    zone.drop("copy_20260525.csv", ids_csv(1))
    zone.drop("a_20260527.csv", ids_csv(1))
    for path in zone.root.glob("audit.db*") if loses_audit else ():
        path.unlink()
    assert zone.run().problems == []
    assert days(zone) == [(0, 1), (0, 2), (27, 1)]
    assert zone.ask("lineage", "a_20260525.csv")["column_values"] == {"day": "2026-05-25"}
    zone.ask("retract", "a_20260525.csv", "--yes")
    assert days(zone) == [(0, 2), (27, 1)]


def test_reloading_all_gives_old_rows_their_days(zone):
    zone.configure(columns=[ID])
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.drop("a_20260526.csv", ids_csv(1))
    zone.run()
    by_day(zone)
    assert zone.call("reload", "--all", "orders", "--yes").exit_code == 0
    assert days(zone) == [(25, 1), (26, 1)]


def test_removing_the_column_loads_nothing_twice(zone):
    by_day(zone)
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.drop("a_20260526.csv", ids_csv(1))
    zone.run()
    zone.configure(columns=[ID])
    zone.drop("a_20260526.csv", ids_csv(1), age=300)
    assert zone.run().problems == []
    assert days(zone) == [(25, 1), (26, 1)]


def test_a_day_may_start_with_the_lines_of_another_day_and_not_of_its_own(zone):
    by_day(zone)
    zone.drop("a_20260525.csv", ids_csv(1, 2))
    zone.run()
    zone.drop("a_20260526.csv", ids_csv(1, 2, 3))
    zone.drop("b_20260525.csv", ids_csv(1, 2, 4))
    zone.run()
    assert len(days(zone)) == 5
    assert failures(zone) == {"b_20260525.csv": "overlapping_file"}


def test_mended_rows_go_with_their_own_day(zone):
    by_day(zone, quarantine={"enabled": True, "dir": "bad", "max_invalid_rows": 1})
    zone.drop("a_20260525.csv", "id\n1\nx\n")
    zone.drop("a_20260526.csv", "id\n1\nx\n")
    zone.run()
    (file,) = (zone.root / "bad").glob("a_20260526*")
    file.write_text(file.read_text().replace('"x"', '"2"'))
    redrop = zone.landing / file.name.replace(".quarantine.", ".redrop.")
    assert zone.call("redrop-quarantine", "--sidecar", file, "--output", redrop).exit_code == 0
    zone.drop(redrop.name, redrop.read_bytes())
    zone.run()
    assert days(zone) == [(25, 1), (26, 1), (26, 2)]
    zone.ask("retract", "a_20260526.csv", "--yes")
    assert days(zone) == [(25, 1)]


def test_reloading_all_follows_a_corrected_config(zone):
    on = {"source": "name", "dest": "day", "type": "date"}
    zone.configure(columns=[ID, on], date_format="month_first")
    zone.drop("a.csv", "id,name\n1,03/04/2026\n")
    zone.run()
    zone.configure(columns=[ID, on], date_format="day_first")
    assert "--yes" in zone.call("reload", "--all", "orders").output
    assert days(zone) == [(4, 1)]
    assert zone.ask("reload", "--all", "orders", "--yes", "--reason", "day first")["committed"] == 1
    assert days(zone) == [(3, 1)]
    assert ("reloaded", "day first") in [
        (e["event"], e["detail"]) for e in zone.ask("lineage", "a.csv")["history"]
    ]


def test_reloading_all_is_the_way_to_a_narrower_type(zone):
    zone.configure(columns=[{"source": "id", "type": "string"}])
    zone.drop("a.csv", ids_csv(10, 9))
    zone.run()
    zone.configure(columns=[ID])
    zone.drop("b.csv", ids_csv(3))
    assert "reload --all" in str(zone.run().error)
    assert zone.call("reload", "--all", "orders", "--yes").exit_code == 0
    assert zone.ids() == [3, 9, 10]


@pytest.mark.parametrize("mode", [{}, {"write_mode": "upsert", "keys": ["id"]}])
def test_reloading_all_changes_nothing_unless_every_file_can_load(zone, mode):
    zone.configure(**mode)
    zone.drop("a.csv", rows_csv(1))
    gone = zone.drop("b.csv", rows_csv(2))
    zone.run()
    zone.configure(columns=[ID | {"max": 1}], **mode)
    assert "b.csv" in zone.call("reload", "--all", "orders", "--yes").output
    zone.configure(**mode)
    gone.unlink()
    assert "b.csv can no longer be read" in zone.call("reload", "--all", "orders", "--yes").output
    assert (zone.run().committed, zone.ids()) == (0, [1, 2])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"replace_by": ["id"]}, "needs `from: path`"),
        ({"replace_by": ["dya"]}, "Did you mean 'day'"),
        ({"replace_by": ["day"], "write_mode": "truncate"}, "write_mode append"),
        ({"write_mode": "upsert"}, "go together"),
        ({"keys": ["id"]}, "go together"),
        ({"write_mode": "upsert", "keys": ["key"]}, "not a column"),
    ],
)
def test_a_config_that_cannot_work_is_refused(zone, keys, cause):
    zone.configure(columns=[ID, DAY], path_regex=r"(?P<day>\d{8})", **keys)
    assert cause in zone.call("run").output


def test_a_file_keeps_its_history_when_the_expression_is_mended(zone):
    zone.configure(columns=[ID, DAY], path_regex=r"-(?P<day>\d{8})")
    zone.drop("a_20260525.csv", ids_csv(1))
    zone.run()
    by_day(zone)
    zone.run()
    events = [line["event"] for line in zone.ask("lineage", "a_20260525.csv")["history"]]
    assert (events, zone.ask("status")["FAILED"]) == (["failed", "committed"], 0)


def test_mended_rows_wait_for_the_file_that_they_came_from(zone):
    zone.configure(columns=[ID], quarantine={"enabled": True, "dir": "bad", "max_invalid_rows": 1})
    zone.drop("a.csv", "id\n1\nx\n", event(record_count=9))
    zone.run()
    redrop = f"a.{zone.ask('lineage', 'a.csv')['content_hash'][:12]}.redrop.ndjson"
    zone.drop(redrop, '{"id": 2}\n')
    zone.run()
    assert (zone.ids(), failures(zone)[redrop]) == ([], "origin_not_loaded")
    zone.drop("a.csv.manifest.json", event(record_count=2), age=300)
    zone.run()
    assert (zone.ids(), failures(zone)) == ([1, 2], {})


def test_reloading_all_stops_at_a_sidecar_that_has_turned_false(zone):
    zone.configure(write_mode="upsert", keys=["id"])
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.drop("a.csv.manifest.json", event(content_sha256="0" * 64))
    assert "content_hash_mismatch" in zone.call("reload", "--all", "orders", "--yes").output
    assert zone.ids() == [1]
