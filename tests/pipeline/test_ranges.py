"""Did everything arrive: ranges, missing files and silence, through real runs."""

import random
import time
from itertools import permutations
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Sighting, now
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.pipeline.discover import changes as watch
from tests.support.zone import Zone, event, rows_csv

STREAM = "kafka/shop topic orders partition 3"


@pytest.fixture
def zone(tmp_path):
    """SQLite opens faster than DuckDB, and ranges do not depend on the destination."""
    zone = Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"})
    zone.configure(on_overlap="warn")
    return zone


def claim(first, end, count=None, source="kafka/shop", **keys):
    span = {"topic": "orders", "partition": 3, "start_offset": first, "end_offset": end, **keys}
    return event(source, span, **({} if count is None else {"record_count": count}))


def batch(zone, first, last, name=None):
    """A file of the offsets from `first` to `last`, with an inclusive range."""
    ids = range(first, last + 1)
    return zone.drop(name or f"{first}.csv", rows_csv(*ids), claim(first, last, len(ids)))


def page(zone, number, start, end, **keys):
    span = {"cursor_start": start, "cursor_end": end, "endpoint": "/v1/orders", **keys}
    span = {key: value for key, value in span.items() if value is not ...}
    zone.drop(f"{number}.csv", rows_csv(number), event(span=span, at=f"2026-06-01T12:{number:02}:00Z"))


def standing(zone):
    """The messages of the standing findings, without the stream's name."""
    return sorted(
        finding["message"].split(": ", 1)[-1].split(". Retract")[0]
        for finding in zone.ask("status")["findings"]
    )


def after_run(zone, exit_code=0):
    assert zone.call("run").exit_code == exit_code
    return standing(zone)


def gap(start, end):
    return f'nothing covers the stretch from cursor "{start}" to cursor "{end}"'


@pytest.fixture
def alerts(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address()]}])
    return inbox.texts


def test_a_gap_narrows_and_heals(any_zone):
    batch(any_zone, 0, 4)
    batch(any_zone, 20, 24)
    any_zone.run()
    assert any_zone.findings()["range_gap"]["message"] == f"{STREAM}: offsets 5 to 19 are missing"
    batch(any_zone, 10, 19)
    assert after_run(any_zone) == ["offsets 5 to 9 are missing"]
    batch(any_zone, 5, 9)
    assert after_run(any_zone) == []
    assert any_zone.ids() == list(range(25))


DOUBT = "offsets 11 to 19 are missing, and 10 too if end_offset is exclusive"
OFFSETS = {
    "inclusive": ([(0, 9, 10), (10, 19, 10)], []),
    "inclusive, one missing": ([(0, 9, 10), (11, 19, 9)], ["offsets 10 to 10 are missing"]),
    "inclusive, one twice": ([(0, 9, 10), (9, 19, 11)], ["offsets 9 to 9 are in both 0.csv and 1.csv"]),
    "exclusive": ([(0, 10, 10), (10, 20, 10)], []),
    "exclusive, one missing": ([(0, 10, 10), (11, 20, 9)], ["offsets 10 to 10 are missing"]),
    "exclusive, one twice": ([(0, 10, 10), (9, 20, 11)], ["offsets 9 to 9 are in both 0.csv and 1.csv"]),
    "both kinds": ([(0, 9, 10), (10, 20, 10), (20, 29, 10)], []),
    "no count": ([(0, 10, None), (10, 20, None), (21, 30, None)], []),
    "no count, a gap": ([(0, 10, None), (20, 30, None)], [DOUBT]),
    "compacted": ([(0, 10, 3), (10, 20, 2), (21, 30, 4)], []),
    "compacted, a gap": ([(0, 10, 3), (20, 30, 4)], [DOUBT]),
    "compacted by one": ([(0, 9, 10), (10, 19, 9), (20, 29, 10)], []),
    "within another": (
        [(0, 19, 20), (5, 6, 2), (20, 21, 2)],
        ["offsets 5 to 6 are in both 0.csv and 1.csv"],
    ),
    "empty polls": ([(0, 10, 10), (10, 10, 0), (10, 9, 0), (-1, -1, 0), (None, None, 0), (10, 20, 10)], []),
    "an empty poll after a gap": ([(0, 10, 10), (15, 15, 0)], ["offsets 10 to 14 are missing"]),
    "empty files fill a gap": ([(0, 10, 10), (10, 15, 0), (15, 20, 0), (20, 30, 10)], []),
    "text and floats": ([("0", "9", 10), (10.0, 19.0, 10), (21, 22, 2)], ["offsets 20 to 20 are missing"]),
    "64 bits": (
        [(2**62, 2**62, 1), (2**62 + 2, 2**62 + 2, 1)],
        [f"offsets {2**62 + 1} to {2**62 + 1} are missing"],
    ),
}


@pytest.mark.parametrize(("claims", "expected"), OFFSETS.values(), ids=OFFSETS)
def test_offsets(zone, claims, expected):
    for n, (first, end, count) in enumerate(claims):
        ids = range(100 * n, 100 * n + (1 if count is None else count))
        zone.drop(f"{n}.csv", rows_csv(*ids), claim(first, end, count))
    assert after_run(zone) == expected


@pytest.mark.parametrize(("first", "end"), [(90, 50), ("0-1", "0-9"), (5, None), (True, 9), (-1, 9)])
def test_unusable_offsets_are_named_once_and_make_no_gap(zone, first, end):
    batch(zone, 0, 4)
    for n in (100, 101):
        zone.drop(f"{n}.csv", rows_csv(n), claim(first, end, 1))
    zone.run()
    (finding,) = zone.ask("status")["findings"]
    assert (finding["code"], finding["path"]) == ("cannot_verify", "100.csv")


@pytest.mark.parametrize("other", [{"partition": 0}, {"topic": "refunds"}, {"source": "kafka/other"}])
def test_streams_are_kept_apart(zone, other):
    batch(zone, 0, 4)
    batch(zone, 10, 14)
    zone.drop("other.csv", rows_csv(99), claim(0, 20, **other))
    assert after_run(zone) == ["offsets 5 to 9 are missing"]


@pytest.mark.parametrize("order", [*permutations([0, 5, 10])])
def test_the_order_of_arrival_does_not_matter(zone, order):
    zone.configure(on_overlap="hold")
    for first in order:
        batch(zone, first, first + 4)
        zone.run()
    assert (standing(zone), zone.ids()) == ([], list(range(15)))


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 12)), min_size=1, max_size=10))
def test_chains_agree_with_counting_each_offset(spans):
    chains, seen = Chains(), []
    for n, (first, count) in enumerate(spans):
        span = {"start_offset": first, "end_offset": first + count - 1}
        sighting = Sighting(
            str(n),
            str(n),
            0,
            now(),
            delivery_id=str(n),
            provenance=Provenance(record_count=count, source_range=span),
        )
        own = range(first, first + count)
        assert bool(chains.overlap(sighting, ())) == any(offset in seen for offset in own)
        chains.add(sighting)
        seen += own
    found = {"range_gap": set(), "range_overlap": set()}
    for fault in chains.faults(*chains.streams()):
        found[fault.code].update(range(fault.first, fault.last + 1))
    assert found["range_gap"] == set(range(min(seen), max(seen))).difference(seen)
    assert found["range_overlap"] == {offset for offset in seen if seen.count(offset) > 1}


@pytest.mark.parametrize("on_overlap", ["warn", "hold"])
@pytest.mark.parametrize("sidecar", [claim(0, 4, 5), claim(0, 4), claim(0, 5, 5), None])
def test_a_copy_is_no_overlap(zone, on_overlap, sidecar):
    zone.configure(on_overlap=on_overlap)
    zone.drop("copy.csv", batch(zone, 0, 4).read_bytes(), sidecar)
    assert (after_run(zone), zone.ids()) == ([], list(range(5)))


def test_ranges_outlive_their_files(zone):
    batch(zone, 0, 4)
    zone.run()
    for path in zone.landing.iterdir():
        path.unlink()
    batch(zone, 7, 9)
    assert after_run(zone) == ["offsets 5 to 6 are missing"]


@pytest.mark.parametrize("on_overlap", ["warn", "hold"])
def test_a_grown_file_does_not_overlap_itself(zone, on_overlap):
    zone.configure(on_overlap=on_overlap)
    batch(zone, 0, 4)
    batch(zone, 10, 14)
    assert after_run(zone) == ["offsets 5 to 9 are missing"]
    batch(zone, 0, 9)
    assert (after_run(zone), zone.ids()) == ([], list(range(15)))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("replace", "offsets 8 to 9 are missing"), ("append", "offsets 5 to 7 are in both 5.csv and 5.csv")],
)
def test_new_bytes_under_a_known_name(zone, mode, expected):
    zone.configure(on_reused_name=mode, on_overlap="warn")
    for first in (0, 5, 10):
        batch(zone, first, first + 4)
    zone.run()
    zone.drop("5.csv", rows_csv(55, 56, 57), claim(5, 7, 3))
    assert after_run(zone) == [expected]


def test_replaced_snapshots_did_arrive(zone):
    zone.configure(write_mode="truncate")
    for first in (0, 5, 12):
        batch(zone, first, first + 4)
    assert after_run(zone) == ["offsets 10 to 11 are missing"]


def test_a_corrected_sidecar_heals(zone):
    batch(zone, 0, 4)
    zone.drop("b.csv", rows_csv(5, 6), claim(50, 51, 2))
    assert after_run(zone) == ["offsets 5 to 49 are missing"]
    zone.drop("b.csv", rows_csv(5, 6), claim(5, 6, 2))
    assert after_run(zone) == []


def test_a_file_that_failed_or_was_miscounted_covers_nothing(zone):
    batch(zone, 0, 4)
    zone.drop("bad.csv", "id,name\nx,y\n", claim(5, 5, 1))
    zone.drop("short.csv", rows_csv(6), claim(6, 9, 4))
    batch(zone, 10, 14)
    zone.run()
    assert zone.findings()["range_gap"]["message"].endswith("offsets 5 to 9 are missing")


def test_retracting_opens_a_gap_and_reloading_closes_it(zone):
    for first in (0, 5, 10):
        batch(zone, first, first + 4)
    zone.run()
    assert zone.call("retract", "5.csv", "--yes").exit_code == 0
    assert standing(zone) == ["offsets 5 to 9 are missing"]
    assert zone.call("reload", "5.csv", "--yes").exit_code == 0
    assert standing(zone) == []


CURSORS = {
    "a chain": ([(None, "a"), ("a", "b"), ("b", None)], []),
    "produced out of order": ([("b", "c"), ("c", "d"), ("a", "b")], []),
    "two gaps": ([("z", "y"), ("x", "w"), ("w", "v"), ("u", "t")], [gap("v", "u"), gap("y", "x")]),
    "idle polls": ([("a", "a"), ("a", "b"), ("b", "b"), ("b", "b"), ("b", "c"), ("c", "c")], []),
    "idle polls after a gap": ([("a", "b"), ("c", "c"), ("c", "c")], [gap("b", "c")]),
    "numbers and text": ([(0, 1), ("1", 2)], []),
    "objects": ([(None, {"a": 1, "b": 2}), ({"b": 2, "a": 1}, "c")], []),
    "only ends": ([(..., "a"), (..., "b"), (..., "b")], []),
    "only starts": ([("a", ...), ("b", ...)], []),
    "no first start": ([(..., "a"), ("a", "b"), ("c", "d")], [gap("b", "c")]),
    "a circle": ([("a", "b"), ("b", "a")], []),
    "begun again": ([(None, "a"), (None, "b")], ["0.csv and 1.csv both have cursor_start null"]),
    "the same end": ([("a", "c"), ("b", "c")], ['0.csv and 1.csv both have cursor_end "c"']),
    "a fork, then a gap": (
        [("a", "b"), ("a", "c"), ("c", "d"), ("x", "y")],
        ['0.csv and 1.csv both have cursor_start "a"', gap("d", "x")],
    ),
}


@pytest.mark.parametrize(("pages", "expected"), CURSORS.values(), ids=CURSORS)
def test_cursors(zone, pages, expected):
    for number, (start, end) in enumerate(pages):
        page(zone, number, start, end)
    assert after_run(zone) == expected


def test_a_cursor_gap_heals_from_its_own_endpoint_only(zone):
    page(zone, 1, "a", "b")
    page(zone, 2, "c", "d")
    page(zone, 3, "b", "c", endpoint="/v1/refunds")
    assert after_run(zone) == [gap("b", "c")]
    page(zone, 4, "b", "c")
    assert after_run(zone) == []


def test_the_cursors_of_filedges_fetcher_chain(zone):
    for n, (start, end) in enumerate([(None, "a"), ("a", "b"), ("c", "d")]):
        zone.drop(f"{n}.csv", rows_csv(n), event(span={"cursor_param": "since", "from": start, "to": end}))
    assert after_run(zone) == [gap("b", "c")]


def test_a_token_in_a_cursor_is_not_shown(zone):
    page(zone, 1, "a", "https://example.org/?token=hush&page=2")
    page(zone, 2, "c", "d")
    (message,) = after_run(zone)
    assert "token=***&page=2" in message


def test_an_acknowledged_gap_stays_quiet_and_a_new_one_does_not(zone, alerts):
    batch(zone, 0, 4)
    batch(zone, 10, 14)
    after_run(zone)
    done = zone.call("acknowledge", zone.findings()["range_gap"]["id"], "--reason", "expired upstream")
    assert (done.exit_code, standing(zone)) == (0, [])
    batch(zone, 15, 19)
    batch(zone, 30, 34)
    assert after_run(zone) == ["offsets 20 to 29 are missing"]
    assert ["5 to 9" in text for text in alerts()] == [True, False]


def test_gaps_and_overlaps_are_alerted_once_with_their_owner(zone, alerts):
    for first in (0, 3, 20):
        batch(zone, first, first + 4)
    for first in (25, 30):
        after_run(zone)
        batch(zone, first, first + 4)
    zone.drop("a copy.csv", rows_csv(*range(3, 8)), claim(3, 7, 5))
    after_run(zone)
    assert sorted(text.split()[1] for text in alerts()) == ["range_gap", "range_overlap"]
    assert all("Source: `kafka/shop`" in text for text in alerts())


@pytest.mark.parametrize("together", [True, False])
def test_hold_keeps_a_file_out_until_the_other_is_retracted(zone, alerts, together):
    zone.configure()
    batch(zone, 0, 4)
    if not together:
        zone.run()
    batch(zone, 3, 8)
    for exit_code in (1, 0):
        assert after_run(zone, exit_code) == ["offsets 3 to 4 are also in 0.csv, so 3.csv is held"]
    assert (zone.ids(), len(alerts()), zone.pending_work()) == (list(range(5)), 1, {})
    zone.call("retract", "0.csv", "--yes")
    assert (after_run(zone), zone.ids()) == ([], list(range(3, 9)))


def test_a_held_file_can_be_retracted_or_let_in(zone):
    zone.configure(on_overlap="hold")
    page(zone, 1, "a", "b")
    page(zone, 2, "a", "c")
    page(zone, 3, "a", "d")
    assert len(after_run(zone, 1)) == 2
    zone.call("retract", "2.csv", "--yes")
    assert after_run(zone) == ['1.csv also has cursor_start "a", so 3.csv is held']
    zone.configure(on_overlap="warn")
    assert (after_run(zone), zone.ids()) == (['1.csv and 3.csv both have cursor_start "a"'], [1, 3])


def test_a_pipeline_without_a_table_chains_and_holds_too(zone):
    zone.configure(dest_table=None, on_overlap="hold")
    for first in (0, 3, 10):
        batch(zone, first, first + 4)
    assert after_run(zone, 1) == [
        "offsets 3 to 4 are also in 0.csv, so 3.csv is held",
        "offsets 5 to 9 are missing",
    ]


def test_a_file_that_never_came_is_alerted_once_until_it_comes(zone, alerts):
    batch(zone, 0, 4).unlink()
    zone.drop("on its way.csv", "", event(), age=5).unlink()
    for _ in range(2):
        assert after_run(zone) == ["0.csv never came, though its sidecar did"]
    file = batch(zone, 0, 4)
    assert after_run(zone) == []
    file.unlink()
    assert after_run(zone) == []
    (alert,) = alerts()
    assert "file_missing" in alert and "Source: `kafka/shop`" in alert


def test_each_silence_is_alerted_once(zone, alerts, monkeypatch):
    zone.configure(expect_every="1h")
    for silences, first in enumerate((0, 5), 1):
        batch(zone, first, first + 4)
        assert after_run(zone) == []
        with monkeypatch.context() as patch:
            for minutes, count in ((59, 0), (61, 1), (600, 1)):
                patch.setattr(watch, "time", SimpleNamespace(time=lambda m=minutes: time.time() + m * 60))
                assert len(after_run(zone)) == count
        assert ["source_silent" in text for text in alerts()] == [True] * silences


@pytest.mark.parametrize(
    ("span", "words"),
    [
        ({"topic": "orders", "partition": 0, "start_offset": 1, "end_offset": 5}, "orders/0 1–5"),
        ({"start_offset": 1, "end_offset": 5}, "1–5"),
        ({"cursor_start": None, "cursor_end": "b"}, "… → b"),
        ({"_producer": "x", "partner": "acme"}, "partner=acme"),
        (None, ""),
    ],
)
def test_ranges_in_words(span, words):
    assert describe_range(span) == words


def test_snapshots_of_the_same_range_neither_overlap_nor_are_held(zone):
    zone.configure(write_mode="truncate", on_overlap="hold")
    for last in (1, 2, 3):
        batch(zone, 0, last, f"day{last}.csv")
        zone.run()
    assert (zone.ids(), standing(zone)) == ([0, 1, 2, 3], [])


def test_an_empty_file_written_again_keeps_each_of_its_ranges(zone):
    batch(zone, 0, 4)
    for age, first in ((900, 5), (800, 10)):
        zone.drop("latest.csv", rows_csv(), claim(first, first + 5, 0), age=age)
        zone.run()
    batch(zone, 15, 19)
    zone.run()
    assert standing(zone) == []


def test_a_held_file_keeps_an_odd_name(zone):
    zone.configure(on_overlap="hold")
    batch(zone, 0, 4)
    batch(zone, 3, 6, "part: two.csv")
    zone.run()
    assert zone.findings()["range_overlap"]["path"] == "part: two.csv"


def test_a_held_file_can_be_accepted(zone):
    zone.configure()
    batch(zone, 0, 4)
    batch(zone, 4, 6)
    zone.run()
    assert zone.call("requeue", "4.csv", "--accept", "--reason", "offset 4 came twice").exit_code == 0
    assert (after_run(zone), zone.ids()) == (
        ["offsets 4 to 4 are in both 0.csv and 4.csv"],
        [*range(5), 4, 5, 6],
    )


def test_overlaps_are_still_held_after_the_audit_and_the_file_are_lost(zone):
    zone.configure()
    batch(zone, 0, 4)
    zone.run()
    for path in (*zone.root.glob("audit.db*"), *zone.landing.iterdir()):
        path.unlink()
    batch(zone, 3, 8)
    assert (after_run(zone, 1), zone.ids()) == (
        ["offsets 3 to 4 are also in 0.csv, so 3.csv is held"],
        [*range(5)],
    )


@pytest.mark.parametrize("kind", ["offsets", "cursors"])
@pytest.mark.parametrize("seed", range(4))
def test_chaining_only_the_changes_finds_what_chaining_all_would(zone, kind, seed):
    chance, numbers = random.Random(seed), list(range(14))
    for _ in range(3):  # Mostly in order, with a few late or missing.
        numbers.insert(chance.randrange(15), numbers.pop(chance.randrange(14)))
    for number in numbers[:12]:
        if kind == "offsets":
            batch(zone, number * 5, number * 5 + chance.choice([4] * 8 + [3, 5]), f"{number}.csv")
        else:
            page(zone, number, f"c{number}", f"c{number + 1}")
        zone.run()
        if chance.random() < 0.15:
            zone.call("retract", f"{number}.csv", "--yes")
        with Audit(f"sqlite:///{zone.root}/audit.db") as audit, audit.reading("orders") as session:
            expected = [notice.finding.message for notice in Chains(session.ranges.all()).notices()]
            assert sorted(finding.message for finding in session.findings.standing()) == sorted(expected)
