"""What the first release stored opens whole: its audit and markers are migrated, and its history goes on."""

import gzip
import json

import pytest

from tests.pipeline.test_recovery import lose
from tests.support.releases import FORMAT_1, Release
from tests.support.zone import event, rows_csv

NAMES = ["a.csv", "gap.csv", "held.csv", "bad.csv", "wrong.csv", "packed.csv.gz"]
LOADED = [1, 2, 3, 4, 10, 11, 12, 20, 30]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(FORMAT_1, tmp_path_factory.mktemp("release"))


def offsets(first, last):
    return event(span={"start_offset": first, "end_offset": last}, record_count=last - first + 1)


def live_a_history(zone, release):
    zone.configure(on_overlap="hold", expect_every="5200w")
    zone.drop("a.csv", rows_csv(1, 2), offsets(0, 1))
    zone.drop("gap.csv", rows_csv(3, 4), offsets(10, 11))
    zone.drop("held.csv", rows_csv(4, 5), offsets(11, 12))
    zone.drop("bad.csv", rows_csv("oops"))
    zone.drop("wrong.csv", rows_csv(90))
    zone.drop("log.csv", rows_csv(10, 11))
    zone.drop("packed.csv.gz", gzip.compress(rows_csv(20).encode()))
    zone.drop("first.csv", rows_csv(30))
    zone.drop("second.csv", rows_csv(30))
    release.call(zone, "run")
    zone.drop("log.csv", rows_csv(10, 11, 12))
    release.call(zone, "run")
    release.call(zone, "retract", "wrong.csv", "--yes", "--reason", "sent in error")
    (gap,) = (f for f in json.loads(release.call(zone, "status"))["findings"] if f["code"] == "range_gap")
    release.call(zone, "acknowledge", gap["id"], "--reason", "known")
    assert zone.ids() == LOADED


def within(old, new):
    """Whether `new` says all that `old` did. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_the_audit_answers_as_it_did_and_the_history_goes_on(any_zone, release):
    zone = any_zone
    live_a_history(zone, release)
    questions = [("status",), *(("lineage", name) for name in NAMES)]
    answers = [json.loads(release.call(zone, *question)) for question in questions]
    for question, answer in zip(questions, answers, strict=True):
        assert within(answer, zone.ask(*question)), question
    rows = zone.rows("id, _source_file_hash, cast(_ingested_at as text)")
    zone.drop("0 unpacked.csv", rows_csv(20))
    assert (zone.run().committed, zone.rows("id, _source_file_hash, cast(_ingested_at as text)")) == (0, rows)
    assert (list(zone.findings()), zone.ask("reconcile")["ok"]) == (["range_overlap"], True)

    for path in zone.landing.iterdir():
        path.unlink()
    lose(zone, "audit")
    zone.drop("packed again.csv.gz", gzip.compress(rows_csv(20).encode(), mtime=1))
    zone.drop("wrong again.csv", rows_csv(90))
    zone.drop("log.csv", rows_csv(10, 11, 12, 13))
    zone.drop("second.csv", rows_csv(30, 31))
    zone.drop("month.csv", rows_csv(1, 2, 6))
    assert [problem.partition(":")[0] for problem in zone.run().problems] == ["overlapping_file"]
    assert zone.ids() == sorted([*LOADED, 13, 31])


@pytest.mark.parametrize("what", ["audit", "markers", "table"])
def test_a_loss_before_the_upgrade_doubles_and_revives_nothing(zone, release, what):
    live_a_history(zone, release)
    lose(zone, what)
    zone.run()
    assert (zone.ids(), zone.ask("reconcile")["ok"]) == (LOADED, True)


def test_no_snapshot_of_the_first_release_comes_back(zone, release):
    zone.configure(write_mode="truncate")
    for name, number in ("z.csv", 1), ("y.csv", 1), ("a.csv", 2):
        zone.drop(name, rows_csv(number))
        release.call(zone, "run")
    assert (zone.run().committed, zone.ids()) == (0, [2])
    lose(zone, "audit")
    assert (zone.run().committed, zone.ids()) == (0, [2])


@pytest.mark.parametrize("command", ["status", "healthcheck", "lineage"])
def test_a_command_that_reads_creates_nothing(any_zone, command):
    zone = any_zone
    zone.sql("create table mine (id integer)")
    if zone.connector["type"] != "duckdb":
        zone.set(audit_db_url=zone.connector.get("url", "sqlite:///warehouse.sqlite"))
    files = {path: path.read_bytes() for path in zone.root.iterdir() if path.is_file()}
    zone.call(command, *["a.csv"] * (command == "lineage"))
    assert {path: path.read_bytes() for path in zone.root.iterdir() if path.is_file()} == files
    assert zone.rows("*", "filedge_alembic_version") == []


def test_windows_text_of_the_first_release_grows_and_is_not_loaded_again(zone, release):
    def crlf(*ids):
        return rows_csv(*ids).replace("\n", "\r\n").encode()

    zone.drop("log.csv", crlf(*range(30)))
    zone.drop("same.csv", crlf(50))
    release.call(zone, "run")
    zone.drop("log.csv", crlf(*range(31)))
    zone.drop("a copy.csv", rows_csv(50))
    assert (zone.run().problems, zone.ids()) == ([], [*range(31), 50])
