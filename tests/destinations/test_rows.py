"""Appending, deleting and transactions, and what happens when the schema changes."""

import sqlite3

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, RowKey
from tests.destinations.support import NOW, append, committing, hashed


def test_reads_work_before_anything_exists(destination):
    with destination.open() as table:
        assert table.columns() is None
        assert (table.row_count(), table.rows_by_hash(), table.markers_after(0)) == (0, {}, {})
        assert table.markers() == table.markers(["a"]) == table.markers_after(0) == {}
        with committing(table) as staging:
            assert staging.remove([RowKey("a")]) == 0
            staging.clear()
        assert table.columns() is None


def test_rows_carry_their_hash_and_time_and_nothing_else(destination):
    destination.load({"id": [1, 2, 3], "name": ["", None, "x"]})
    now = destination.instant(NOW)
    assert destination.sql("select * from items order by id") == [
        (1, "", "a", now),
        (2, None, "a", now),
        (3, "x", "a", now),
    ]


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


def test_many_batches_of_any_size_keep_their_order_and_hashes(destination):
    required = pa.schema([pa.field("id", pa.int64(), nullable=False)])
    batches = [hashed(pa.table({"id": [i]}, required if i % 2 else None), f"h{i}") for i in range(300)]
    batches += [hashed({"id": pa.array([], pa.int64())}), hashed({"id": range(300, 140_000)}, "big")]
    two = pa.array(["x", "y", "x"]).dictionary_encode()
    batches.append(pa.table({"id": [140_000, 140_001, 140_002], HASH_COLUMN: two}))
    with destination.open() as table, committing(table) as staging:
        staging.stage(required, iter(batches), NOW)
        assert table.rows_by_hash() == {**{f"h{i}": 1 for i in range(300)}, "big": 139_700, "x": 2, "y": 1}
    assert [row[0] for row in destination.sql("select id from items")] == list(range(140_003))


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


def test_a_new_nullable_field_is_added_and_order_does_not_matter(destination):
    destination.load({"id": [1], "name": ["x"]})
    destination.load({"extra": [1.5], "name": ["y"], "id": [2]}, "b")
    assert destination.sql("select id, name, extra from items order by id") == [(1, "x", None), (2, "y", 1.5)]


@pytest.mark.parametrize("removal", ["delete", "clear"])
def test_a_column_is_added_amid_other_writes(destination, removal):
    destination.load({"id": [1]})
    with destination.open() as table, committing(table) as staging:
        staging.remove([RowKey("a")]) if removal == "delete" else staging.clear()
        append(staging, {"id": [2]}, "b")
        append(staging, {"id": [3], "x": [3]}, "c")
        staging.remove([RowKey("b")])
        append(staging, {"id": [4], "x": [4], "y": [4]}, "d")
    assert destination.sql("select id, x, y from items order by id") == [(3, 3, None), (4, 4, 4)]


def test_every_other_difference_is_listed(destination):
    destination.load({"id": [1], "day": pa.array([1], pa.date32()), "gone": [1], "small": pa.array([1.0])})
    fields = {"id": pa.string(), "day": pa.string(), "small": pa.float64(), "fine": pa.int64()}
    schema = pa.schema(fields).append(pa.field("needed", pa.int64(), nullable=False))
    with destination.open() as table:
        before = table.columns()
        with pytest.raises(BadInput) as raised, committing(table) as staging:
            staging.stage(schema, [], NOW)
        assert table.columns() == before
    assert raised.value.code == "schema_mismatch"
    named = [
        name for name in ("id", "day", "gone", "needed", "small", "fine") if repr(name) in raised.value.detail
    ]
    assert named == ["id", "day", "gone", "needed"]


def test_a_table_that_is_not_ours_is_refused(destination):
    destination.load({"id": [1]}, name="other")
    destination.sql("create table items (id bigint)", "insert into items values (1)")
    with destination.open() as table:
        assert (table.row_count(), table.rows_by_hash()) == (1, {})
        with pytest.raises(BadInput, match="'_source_file_hash' is required"), committing(table) as staging:
            append(staging, {"id": [1]})


def test_a_field_with_no_values_fits_any_column(destination):
    destination.load({"id": [1], "day": pa.array([0], pa.date32())})
    destination.load({"id": [2], "day": pa.nulls(1)}, "b")
    assert destination.sql("select id from items where day is null") == [(2,)]


@pytest.mark.parametrize("rule, values", [("not null", [None]), ("unique", [7, 7]), ("check (qty > 0)", [0])])
def test_a_users_constraint_is_bad_input_naming_the_column(destination, rule, values):
    integer, text, instant = destination.pick(
        duckdb=("bigint", "text", "timestamptz"),
        postgres=("bigint", "text", "timestamptz"),
        sqlite=("integer", "text", "timestamptz_text"),
    )
    rule = rule if destination.kind != "postgres" else f"constraint mine {rule}"
    with destination.open():
        pass
    destination.sql(
        f"create table items (qty {integer} {rule}, _source_file_hash {text}, _ingested_at {instant})"
    )
    with pytest.raises(BadInput, match=r"value_rejected: .*qty"):
        destination.load({"qty": pa.array(values, pa.int64())})
    assert destination.sql("select count(*) from items") == [(0,)]


def test_has_rows(destination):
    with destination.open() as table:
        assert not table.has_rows()
        with committing(table) as staging:
            append(staging, {"id": [1]})
        assert table.has_rows()
        with committing(table) as staging:
            staging.clear()
        assert not table.has_rows()
