"""The files that are refused because they would double rows, their near misses, and the ways out."""

import gzip
import hashlib
import json

import pytest

from tests.support.crash_waves import CDC
from tests.support.zone import COLUMNS, Zone, event, put, rows_csv

MANY = range(1, 301)


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path, {"type": "sqlite", "path": "warehouse.db"})


def land(zone, name, content, sidecar=None):
    """Drops a file and runs. Returns the codes of what failed."""
    zone.drop(name, content, sidecar)
    return [problem.partition(":")[0] for problem in zone.run().problems]


def for_windows(text):
    return ("\ufeff" + text.replace("\n", "\r\n")).encode()


def offsets(first, last):
    return event(span={"start_offset": first, "end_offset": last}, record_count=last - first + 1)


def lose_audit(zone):
    for path in zone.root.glob("audit.db*"):
        path.unlink()


@pytest.mark.parametrize("policy", [None, "append", "fail"])
@pytest.mark.parametrize(
    ("whole", "seen"),
    [
        (rows_csv(1, 2, 3), ""),
        (rows_csv(1, 2, 3), rows_csv()),
        (rows_csv(1, 2, 3), rows_csv(1, 2)),
        (rows_csv(1, 2, 3), rows_csv(1, 2)[:-4]),
        (rows_csv(1, 2, 3)[:-1], rows_csv(1, 2)[:-4]),
        (rows_csv(*MANY), rows_csv(*MANY[:200])[:-4]),
    ],
    ids=["empty", "header", "whole lines", "mid-line", "no last line end", "long"],
)
def test_an_upload_seen_halfway_fails_nothing_and_doubles_nothing(zone, policy, whole, seen):
    zone.configure(on_reused_name=policy)
    land(zone, "a.csv", whole)
    rows = zone.rows()
    lose_audit(zone)
    assert (land(zone, "a.csv", seen), zone.rows(), list(zone.findings())) == ([], rows, ["partial_upload"])
    assert (land(zone, "a.csv", whole), zone.rows(), zone.findings()) == ([], rows, {})


@pytest.mark.parametrize("policy", [None, "append"])
def test_a_long_file_that_may_be_a_start_is_refused(zone, policy):
    zone.configure(on_reused_name=policy)
    land(zone, "a.csv", rows_csv(*MANY))
    assert (land(zone, "a.csv", rows_csv(*MANY[:200])), zone.ids()) == (["name_reused"], list(MANY))


@pytest.mark.parametrize("shorter", [rows_csv(1, 3), rows_csv(1, 2, 4)[:-1], "id,name\n7,x"])
def test_a_shorter_correction_is_not_taken_for_an_upload(zone, shorter):
    land(zone, "a.csv", rows_csv(1, 2, 3))
    assert land(zone, "a.csv", shorter) == ["name_reused"]


def test_a_start_that_is_a_correction_replaces_once_the_config_says_so(zone):
    land(zone, "a.csv", rows_csv(1, 2, 3))
    land(zone, "a.csv", rows_csv(1, 2))
    zone.configure(on_reused_name="replace")
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2], {})


def test_loaded_bytes_under_another_files_name_are_an_error_until_the_config_says_what_they_do(zone):
    land(zone, "a.csv", rows_csv(1))
    land(zone, "b.csv", rows_csv(2))
    assert (land(zone, "a.csv", rows_csv(2)), zone.ids()) == (["name_reused"], [1, 2])
    zone.configure(on_reused_name="replace")
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [2], {})


def test_one_name_may_bring_range_after_range(zone):
    for first, last in (0, 1), (2, 3), (6, 7):
        assert land(zone, "latest.csv", rows_csv(*range(first, last + 1)), offsets(first, last)) == []
    assert land(zone, "latest.csv", rows_csv(66, 77), offsets(6, 7)) == ["name_reused"]
    assert zone.ids() == [0, 1, 2, 3, 6, 7]


def test_a_range_under_a_known_name_waits_for_another_file_that_overlaps_it(zone):
    land(zone, "latest.csv", rows_csv(1), offsets(0, 0))
    land(zone, "wrong.csv", rows_csv(9), offsets(1, 1))
    assert (land(zone, "latest.csv", rows_csv(2), offsets(1, 1)), zone.ids()) == (["range_overlap"], [1, 9])
    zone.call("retract", "wrong.csv", "--yes")
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


def test_one_name_may_bring_page_after_page(zone):
    for number, (start, end) in enumerate([(None, "a"), ("a", "b"), ("x", "y")]):
        failed = land(
            zone, "latest.csv", rows_csv(number), event(span={"cursor_start": start, "cursor_end": end})
        )
    assert (failed, zone.ids()) == (["name_reused"], [0, 1])


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (rows_csv(1, 2), rows_csv(1, 2, 3)),
        (rows_csv(1, 2, 3), rows_csv(1, 2)),
        (rows_csv(1, 2)[:-1], rows_csv(1, 2, 3)[:-1]),
        (rows_csv(1, 2)[:-4], rows_csv(1, 2, 3)),
        (rows_csv(*MANY[:200]), gzip.compress(rows_csv(*MANY).encode(), mtime=0)),
        (rows_csv(*MANY), rows_csv(*MANY[:100])),
        (rows_csv(*MANY[:200]), for_windows(rows_csv(*MANY))),
    ],
    ids=["longer", "shorter", "no last line end", "cut", "long and compressed", "long start", "CRLF"],
)
def test_a_file_that_repeats_all_of_another_is_refused_until_that_is_retracted(zone, first, second, archived):
    land(zone, "may01.csv", first)
    rows = zone.rows()
    if archived:
        (zone.landing / "may01.csv").unlink()
    assert (land(zone, "may02.csv", second), zone.rows()) == (["overlapping_file"], rows)
    zone.call("retract", "may01.csv", "--yes")
    assert (zone.run().committed, len(set(zone.ids())) == len(zone.ids())) == (1, True)


def test_month_to_date_files_load_as_snapshots(zone):
    for day in (1, 2, 3):
        zone.drop(f"mtd_2026-05-0{day}.csv", rows_csv(*range(day)))
    assert (zone.run().failed, zone.ids()) == (2, [0])
    zone.configure(write_mode="truncate")
    assert (zone.run().problems, zone.ids(), zone.call("status", "--check").exit_code) == ([], [0, 1, 2], 0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (rows_csv(), rows_csv(1)),
        (rows_csv(1), rows_csv()),
        (rows_csv(1, 2), rows_csv(1, 3, 4)),
        ("id,name\n1,a", "id,name\n1,ab\n"),
        (rows_csv(*MANY, 400), rows_csv(*MANY, 401, 402)),
    ],
    ids=["header first", "header last", "same first row", "longer last value", "same first 300 rows"],
)
def test_files_that_only_begin_alike_load(zone, first, second):
    assert (land(zone, "a.csv", first), land(zone, "b.csv", second)) == ([], [])
    assert len(zone.ids()) == len(first.splitlines()) + len(second.splitlines()) - 2


def test_a_shorter_file_that_shares_only_its_first_hundred_rows_with_an_archived_one_loads(zone):
    land(zone, "a.csv", rows_csv(*MANY))
    (zone.landing / "a.csv").unlink()
    assert (land(zone, "b.csv", rows_csv(*MANY[:100], *range(500, 550))), len(zone.ids())) == ([], 450)


@pytest.mark.parametrize("rows", [2, 300_000])
def test_content_loads_once_whatever_its_line_ends_and_byte_order_mark(zone, rows):
    text = rows_csv(*range(rows))
    forms = [for_windows(text), text, "\ufeff" + text, text.replace("\n", "\r\n").encode()]
    for number, content in enumerate([*forms, gzip.compress(forms[0], 1, mtime=0)]):
        assert land(zone, f"{number}.csv", content) == []
    assert zone.sql("select count(*), min(_source_file_hash) from items") == [
        (rows, hashlib.sha256(forms[0]).hexdigest())
    ]


@pytest.mark.parametrize("missing", [0, 1, 2, 4])
def test_windows_text_may_grow_from_any_point_of_a_line_end(zone, missing):
    start = for_windows(rows_csv(1, 2))
    land(zone, "a.csv", start[: len(start) - missing])
    assert (land(zone, "a.csv", for_windows(rows_csv(1, 2, 3))), zone.ids()) == ([], [1, 2, 3])


def test_content_loads_once_however_it_is_compressed(any_zone):
    zone, text = any_zone, rows_csv(1, 2).encode()
    first = zone.drop("a.csv.gz", gzip.compress(text, mtime=1))
    zone.run()
    for name, content in ("a.csv.gz", gzip.compress(text, mtime=2)), ("b.csv", text):
        assert (land(zone, name, content), zone.ids()) == ([], [1, 2])
    first.unlink()
    zone.sql("drop table items")
    assert (zone.run().problems, zone.ids(), zone.ask("reconcile")["ok"]) == ([], [1, 2], True)
    assert zone.rows("_source_file_hash")[0] == (zone.ask("lineage", "b.csv")["content_hash"],)
    assert zone.ask("lineage", zone.rows("_source_file_hash")[0][0])["row_count"] == 2


@pytest.mark.parametrize(("start", "ids"), [("id,name\n1,name 1\n2,na", []), (rows_csv(1, 2)[:-1], [1, 2])])
def test_rows_leave_when_their_file_fails_only_if_they_were_cut_short(zone, start, ids):
    land(zone, "a.csv", start)
    assert (land(zone, "a.csv", rows_csv(1, 2, "oops")), zone.ids()) == (["invalid_value"], ids)
    assert (land(zone, "a.csv", rows_csv(1, 2, 3)), zone.rows()) == (
        [],
        [(n, f"name {n}") for n in (1, 2, 3)],
    )


@pytest.mark.parametrize(
    ("header", "codes"), [("op,seq,name,id", ["change_cut_short"]), ("op,seq,id,name", [])]
)
def test_a_change_that_was_cut_in_its_key_is_an_error_until_the_table_is_filled_again(zone, header, codes):
    zone.configure(**CDC)
    whole = f"{header}\nu,3,1234,1234\n"
    land(zone, "a.csv", "op,seq,id,name\ni,1,12,kept\ni,2,1234,old\n")
    land(zone, "b.csv", whole[:-3])
    assert land(zone, "b.csv", whole) == codes
    if codes:
        zone.sql("drop table items")
    assert (zone.run().problems, zone.rows(), zone.findings()) == ([], [(12, "kept"), (1234, "1234")], {})


def test_an_acceptance_holds_for_those_bytes_through_reloads_and_recovery(zone):
    assert land(zone, "a.csv", rows_csv(1), event(record_count=5)) == ["record_count_mismatch"]
    assert zone.call("requeue", "a.csv", "--accept").exit_code == 2
    assert zone.call("requeue", "a.csv", "--accept", "--reason", "they count the header").exit_code == 0
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1], {})
    assert ("accepted", "they count the header") in [
        (e["event"], e["detail"]) for e in zone.ask("lineage", "a.csv")["history"]
    ]
    lose_audit(zone)
    zone.sql("drop table items")
    assert (zone.run().problems, zone.call("reload", "a.csv").exit_code, zone.ids()) == ([], 0, [1])
    assert land(zone, "a.csv", rows_csv(1, 2)) == ["record_count_mismatch"]


def test_an_acceptance_passes_a_readers_doubt_and_never_a_bad_value(zone):
    zone.configure(columns=[{"source": "town", "type": "string"}, {"source": "id", "type": "integer"}])
    assert land(zone, "a.csv", "town,id\nAyr,1\nEly,2\nTotal,3\n") == ["totals_row"]
    assert land(zone, "b.csv", "town,id\nRye,x\n") == ["invalid_value"]
    assert land(zone, "c.csv", "town,id\nOban,y\n", event() | {"eventType": "FAIL"}) == ["run_not_successful"]
    exits = [zone.call("requeue", f"{name}.csv", "--accept", "--reason", "fine").exit_code for name in "abc"]
    assert (exits, zone.run().failed, zone.ids()) == ([0, 1, 0], 1, [1, 2, 3])


@pytest.mark.parametrize("table", ["items", None])
def test_a_file_outside_the_expected_rows_fails(zone, table):
    zone.configure(dest_table=table, expect_rows={"min": 2, "max": 3})
    codes = [land(zone, f"{count}.csv", rows_csv(*range(count * 10, count * 11))) for count in (1, 2, 3, 4)]
    assert codes == [["row_count_unexpected"], [], [], ["row_count_unexpected"]]


def mend(zone, **settings):
    """Loads a file with one bad row, and then that row, mended."""
    zone.configure(quarantine={"enabled": True, "dir": "aside", "max_invalid_rows": 5}, **settings)
    land(zone, "a.csv", rows_csv(1, "two"))
    stem = next((zone.root / "aside").iterdir()).name.removesuffix(".quarantine.ndjson")
    assert land(zone, f"{stem}.redrop.ndjson", json.dumps({"id": 2, "name": "mended"}) + "\n") == []
    assert zone.ids() == [1, 2]


@pytest.mark.parametrize("settings", [{"on_reused_name": "replace"}, {"write_mode": "truncate"}])
def test_mended_rows_leave_when_their_file_is_replaced(zone, settings):
    mend(zone, **settings)
    assert (land(zone, "a.csv", rows_csv(1, 2)), zone.ids(), zone.ask("reconcile")["ok"]) == (
        [],
        [1, 2],
        True,
    )


def test_mended_rows_stay_while_their_file_grows_and_leave_when_it_is_retracted(zone):
    mend(zone)
    assert (land(zone, "a.csv", rows_csv(1, "two", 3)), zone.ids()) == ([], [1, 2, 3])
    zone.call("retract", zone.sql("select _source_file_hash from items where id = 3")[0][0], "--yes")
    assert (zone.run().problems, zone.ids()) == ([], [])


def test_mended_rows_leave_when_a_reload_brings_them_itself(zone):
    mend(zone)
    zone.configure(null_values=["two"], columns=[{**COLUMNS[0], "required": False}, COLUMNS[1]])
    assert (zone.call("reload", "a.csv").exit_code, zone.rows("name")) == (0, [("name 1",), ("name two",)])


def test_data_that_no_pipeline_matches_is_named_and_alerted_once(zone, inbox):
    zone.configure(file_pattern="*.csv")
    zone.set(alerts=[{"to": [inbox.address()]}])
    for name in (
        "a.csv",
        "B.CSV",
        "c.ndjson",
        "2026/d.csv",
        "logs/run.log",
        "README.txt",
        "e.csv.partial",
        "_f.tsv",
    ):
        zone.drop(name, rows_csv(1) if name == "a.csv" else "{}")
    put(zone.landing / "a.csv.manifest.json", event())

    def unclaimed():
        assert zone.call("run").exit_code == 0
        return sorted(f["path"].removeprefix(f"{zone.landing}/") for f in zone.ask("status")["findings"])

    assert unclaimed() == unclaimed() == ["2026/", "B.CSV", "c.ndjson"]
    assert len(inbox.texts()) == 3
    others = {"dir": "landing", "file_pattern": "*.ndjson"}
    zone.set(pipelines=zone.settings["pipelines"] | {"others": others, "old": {"dir": "landing/2026"}})
    assert unclaimed() == ["B.CSV"]
