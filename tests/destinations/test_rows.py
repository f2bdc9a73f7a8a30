"""What only a database has: its own tables and constraints, and the order of its rows."""

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN
from tests.destinations.support import NOW, append, committing, hashed, marker


def test_rows_carry_their_hash_and_time_and_nothing_else(destination):
    destination.load({"id": [1, 2, 3], "name": ["", None, "x"]})
    now = destination.instant(NOW)
    assert destination.sql("select * from items order by id") == [
        (1, "", "a", now),
        (2, None, "a", now),
        (3, "x", "a", now),
    ]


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


def test_tables_keep_their_own_markers_in_one_place_even_when_dropped(destination):
    for name in ("items", "other"):
        destination.load({"id": [1]}, name=name)
        with destination.open(name) as table, table.begin() as staging:
            staging.commit([(None, marker("a", path=name))])
    destination.sql("drop table items")
    with destination.open() as table:
        assert table.markers() == {"a": marker("a", path="items")}
    assert destination.sql("select count(*) from _filedge_markers") == [(2,)]
