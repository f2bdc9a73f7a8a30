from datetime import UTC, datetime

import pytest

from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.core.markers import Cause
from filedge_dagster.destinations.contract import MarkerConflict
from tests.destinations.support import NOW, committing, marker


def mark(table, *changes):
    with committing(table) as staging:
        staging.commit(changes)


def test_every_field_comes_back(destination):
    markers = [
        marker("a", 1, size=None, rows=2**40, path="it's \\ a\n\udcff\x01é.csv"),
        marker("b", 2, state="superseded", in_table=False, scope="day=1/é", grew_into="a"),
        marker("c", 3, state="retracted", event_time=datetime(1, 1, 1, tzinfo=UTC)),
        marker("d", 4, event_time=datetime.fromisoformat("2026-01-01T00:00:00.000001+05:30")),
        marker(
            "e", 5, names=("\udcff", "é"), cause=Cause.GREW, fingerprint=Fingerprint("p", 3, "00ff", True)
        ),
        marker("f", 6, arrived_at=NOW, accepted=True, range_claim={"source_range": {"cursor_end": "'"}}),
    ]
    with destination.open() as table:
        mark(table, *[(None, one) for one in reversed(markers)])
    with destination.open() as table:
        assert list(table.markers().values()) == markers
        assert table.markers({"b", "unknown"}) == {"b": markers[1]}
        assert table.markers([]) == {}


def test_markers_after_follow_changes(destination):
    with destination.open() as table:
        mark(table, (None, marker("a", 1)), (None, marker("b", 2)))
        mark(table, (marker("a", 1), marker("a", 3, state="retracted")))
        mark(table)
        assert list(table.markers_after(1)) == ["b", "a"]
        assert table.markers_after(2) == {"a": marker("a", 3, state="retracted")}


def test_one_call_may_change_a_marker_twice(destination):
    with destination.open() as table:
        mark(table, (None, marker("a", 1)), (marker("a", 1), marker("a", 2, state="superseded")))
        assert table.markers() == {"a": marker("a", 2, state="superseded")}


def test_a_marker_that_is_not_as_seen_is_a_conflict(destination):
    with destination.open() as table:
        mark(table, (None, marker("a")))
        for seen in (None, marker("a", 2), marker("a", state="retracted"), marker("a", in_table=False)):
            with pytest.raises(MarkerConflict):
                mark(table, (None, marker("b", 2)), (seen, marker("a", 3)))
        with pytest.raises(MarkerConflict):
            mark(table, (marker("b"), marker("b", 2)))
        assert table.markers() == {"a": marker("a")}


def test_thousands_in_one_call(destination):
    first = [marker(f"{i:064x}", i + 1) for i in range(5000)]
    second = [one._replace(sequence=one.sequence + 5000, in_table=False) for one in first[::2]]
    with destination.open() as table:
        mark(table, *[(None, one) for one in first])
        mark(table, *zip(first[::2], second, strict=True))
        assert list(table.markers([one.content_hash for one in first]).values()) == first[1::2] + second
