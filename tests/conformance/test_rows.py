"""Adding, removing, counting and reading rows."""

import sqlite3
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.row_keys import ANY_HASH
from filedge_dagster.destinations.contract import HASH_COLUMN, RowKey
from tests.destinations.support import NOW, append, committing, hashed, marker, ordered


def test_reads_work_before_anything_exists(destination):
    with destination.open() as table:
        assert table.columns() is None
        assert (table.row_count(), table.rows_by_hash(), table.markers_after(0)) == (0, {}, {})
        assert table.markers() == table.markers(["a"]) == table.markers_after(0) == {}
        with committing(table) as staging:
            assert staging.remove([RowKey("a")]) == 0
            staging.clear()
        assert table.columns() is None


def test_delete_and_clear(destination):
    with destination.open() as table:
        with committing(table) as staging:
            for content_hash in ("a", "b", 'it\'s \\ "c"'):
                append(staging, {"id": [1, 2]}, content_hash)
        with committing(table) as staging:
            assert staging.remove([*map(RowKey, ["a", 'it\'s \\ "c"', "unknown"])]) == 4
            assert staging.remove([]) == 0
        assert table.rows_by_hash() == {"b": 2}
        with committing(table) as staging:
            staging.clear()
            append(staging, {"id": [3]}, "d")
        assert table.rows_by_hash() == {"d": 1}


@pytest.mark.parametrize("error", [ValueError("x"), sqlite3.OperationalError("x"), KeyboardInterrupt()])
def test_an_error_from_the_batches_comes_through_unchanged(destination, error):
    def stream():
        yield hashed({"id": range(70_000)}, "b")
        raise error

    destination.load({"id": [1]})
    with destination.open() as table:
        with pytest.raises(type(error)) as raised, committing(table) as staging:
            staging.stage(pa.schema({"id": pa.int64()}), stream(), NOW)
        assert raised.value is error
        assert table.rows_by_hash() == {"a": 1}


def test_has_rows(destination):
    with destination.open() as table:
        assert not table.has_rows()
        with committing(table) as staging:
            append(staging, {"id": [1]})
        assert table.has_rows()
        with committing(table) as staging:
            staging.clear()
        assert not table.has_rows()


def test_an_abandoned_or_failed_load_leaves_nothing(destination):
    destination.load({"id": [1]})
    with destination.open() as table:
        with table.begin() as staging:
            staging.clear()
            append(staging, {"id": [2]}, "b")
        with table.begin() as staging:
            append(staging, {"id": [3]}, "c")
            with pytest.raises(BadInput):
                append(staging, {"id": ["x"]}, "d")
            with pytest.raises(RuntimeError, match="has failed"):
                staging.commit([(None, marker("c"))])
        assert table.markers() == {}
    assert destination.rows("id") == [(1,)]


def test_a_delivery_is_replaced_by_rows_with_its_own_hash(destination):
    with destination.open() as table:
        with committing(table) as staging:
            staging.stage(
                pa.schema({"id": pa.int64()}), [hashed({"id": [1, 2]}), hashed({"id": [3]}, "b")], NOW
            )
        with committing(table) as staging:
            assert staging.remove([RowKey("a")]) == 2
            append(staging, {"id": [4]})
    assert destination.rows("id", HASH_COLUMN) == [(3, "b"), (4, "a")]


PATH_VALUES = {
    "day": (pa.array([date(2026, 5, 25), date(2026, 5, 26), None]), "2026-05-25"),
    "at": (pa.array([NOW, NOW.replace(microsecond=0), None]), "2026-05-25T12:30:00.123456+02:00"),
    "local": (pa.array([datetime(2026, 5, 25), datetime(2026, 5, 26), None]), "2026-05-25T00:00:00"),
    "region": (pa.array(["it's \\ é", "", None]), "it's \\ é"),
    "part": (pa.array([7, 70, None]), "7"),
    "rate": (pa.array([Decimal("1.50"), Decimal("15.00"), None]), "1.5"),
    "ratio": (pa.array([0.1, 0.5, None]), "0.1"),
    "final": (pa.array([True, False, None]), "true"),
}
"""For each column, three rows' values, and text that means the first."""


def test_rows_are_found_by_their_hash_and_values_of_any_type(destination):
    rows = {"id": [1, 2, 3], **{name: values for name, (values, _) in PATH_VALUES.items()}}
    first = tuple((name, text) for name, (_, text) in PATH_VALUES.items())
    third = tuple((name, None) for name in PATH_VALUES)
    for content_hash in "ab":
        destination.load(rows, content_hash)
    expected = {
        RowKey("a"): 3,
        RowKey("other", first): 0,
        **{RowKey("a", (pair,)): 1 for pair in (*first, *third)},
        RowKey("a", (("part", "seven"),)): 0,
        RowKey("a", (("part", "7"), ("day", "2026-05-26"))): 0,
        RowKey("a", (("lacking", None),)): 3,
        RowKey("a", (("lacking", "x"),)): 0,
    }
    with destination.open() as table:
        assert dict(zip(expected, table.count_rows(list(expected)), strict=True)) == expected
        with committing(table) as staging:
            assert (
                staging.remove([RowKey("a", first), RowKey("b", third), RowKey("b", (("part", "x"),))]) == 2
            )
    assert destination.rows(HASH_COLUMN, "id") == [("a", 2), ("a", 3), ("b", 1), ("b", 2)]


def test_hundreds_of_days_with_one_hash_are_removed_at_once(destination):
    destination.load({"day": pa.array(range(300), pa.int32()).cast(pa.date32())})
    keys = [RowKey("a", (("day", str(date.fromordinal(719_163 + day))),)) for day in range(1, 300)]
    with destination.open() as table:
        with committing(table) as staging:
            assert staging.remove(keys) == 299
        assert table.count_rows([RowKey("a"), *keys]) == [1, *[0] * 299]


def test_a_scan_gives_the_rows_as_they_were_staged(destination):
    rows = pa.table({"id": [1, 2, 3], **{name: values for name, (values, _) in PATH_VALUES.items()}})
    destination.load(rows)
    destination.load(rows.slice(0, 1), "b")

    def scan(key, *columns):
        return ordered(
            row.values() for batch in table.scan(key, columns or None) for row in batch.to_pylist()
        )

    with destination.open() as table:
        assert scan(RowKey("a"), *rows.column_names) == ordered(row.values() for row in rows.to_pylist())
        assert scan(RowKey(ANY_HASH, (("part", "7"),)), HASH_COLUMN, "lacking") == [("a",), ("b",)]
        assert scan(RowKey("b"))[0][-2:] == ("b", NOW)
        assert (len(scan(RowKey(ANY_HASH))), scan(RowKey("other"))) == (4, [])
