"""Schemas that change: by the data, and by the config."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.batch_columns import UNDECIDED
from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations import peek_table
from filedge_dagster.destinations.contract import HASH_COLUMN, Drift, RowKey
from tests.destinations.changes import BY, SCHEMA, delivery, load, rows
from tests.destinations.support import NOW, append, committing


def test_a_new_nullable_field_is_added_and_order_does_not_matter(destination):
    destination.load({"id": [1], "name": ["x"]})
    destination.load({"extra": [1.5], "name": ["y"], "id": [2]}, "b")
    assert destination.rows("id", "name", "extra") == [(1, "x", None), (2, "y", 1.5)]


@pytest.mark.parametrize("removal", ["delete", "clear"])
def test_a_column_is_added_amid_other_writes(destination, removal):
    destination.load({"id": [1]})
    with destination.open() as table, committing(table) as staging:
        staging.remove([RowKey("a")]) if removal == "delete" else staging.clear()
        append(staging, {"id": [3], "x": [3]}, "c")
        append(staging, {"id": [4], "x": [4], "y": [4]}, "d")
    assert destination.rows("id", "x", "y") == [(3, 3, None), (4, 4, 4)]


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


def declare(destination, schema):
    """Evolves the table. That must do what was announced, and the announcement must change nothing."""
    with destination.open() as table:
        before = table.columns()
    with peek_table(destination.connector, "items") as table:
        announced = table.schema_changes(pa.schema(schema))
    with destination.open() as table:
        assert table.columns() == before
        assert table.evolve(pa.schema(schema)) == announced
        assert all(change.startswith("keep") for change in table.evolve(pa.schema(schema)))
    return announced


def numbers(destination, *columns):
    found = destination.rows(*columns)
    return [tuple(None if value is None else Decimal(str(value)) for value in row) for row in found]


def test_wider_types_keep_every_value(destination):
    if not destination.renames_decimals:
        pytest.skip("the emulator gives a renamed decimal column the digits of the one that it replaces")
    cents = pa.array([Decimal("-999.99"), None], pa.decimal128(5, 2))
    destination.load({"id": [1, 2], "whole": [-(2**63), 2**63 - 1], "cents": cents})
    wider = pa.schema({"id": pa.int64(), "whole": pa.decimal128(21, 2), "cents": pa.decimal128(9, 3)})
    assert [change.split()[:3] for change in declare(destination, wider)] == [
        ["change", "column", "'whole'"],
        ["change", "column", "'cents'"],
    ]
    destination.load(pa.table([[3], [Decimal("0.25")], [Decimal("123456.789")]], wider), "b")
    assert numbers(destination, *wider.names) == [
        (1, -(2**63), Decimal("-999.99")),
        (2, 2**63 - 1, None),
        (3, Decimal("0.25"), Decimal("123456.789")),
    ]
    with destination.open() as table:
        if destination.keeps_column_order:
            assert [column.name for column in table.columns()][:3] == wider.names
        assert table.count_rows([RowKey("a", (("whole", str(2**63 - 1)),))]) == [1]


def test_a_type_that_could_lose_a_value_is_refused_with_the_way_out(destination):
    stored = {"whole": pa.int64(), "cents": pa.decimal128(9, 2), "text": pa.string()}
    destination.load(pa.table([[1], [Decimal(1)], ["1"]], pa.schema(stored)))
    for name, kind in [
        ("whole", pa.float64()),
        ("whole", pa.decimal128(20, 2)),
        ("whole", pa.string()),
        ("cents", pa.decimal128(8, 2)),
        ("cents", pa.decimal128(9, 3)),
        ("cents", pa.decimal128(12, 1)),
        ("text", pa.int64()),
    ]:
        with pytest.raises(BadInput, match=f"schema_mismatch: .*'{name}'.*reload --all"):
            declare(destination, stored | {name: kind})
    with pytest.raises(BadInput, match="none of the declared columns"):
        declare(destination, {"other": pa.string()})


@pytest.mark.parametrize("removal", ["clear", "remove"])
def test_a_reload_of_everything_takes_any_type(destination, removal):
    destination.load({"id": ["1"], "at": [datetime(2026, 1, 1)]})
    with destination.open() as table, committing(table, Drift.RELOAD) as staging:
        staging.clear(only_loaded=True) if removal == "clear" else staging.remove([RowKey("a")])
        append(staging, {"id": [1], "at": [NOW]})
    with destination.open() as table:
        assert [row for batch in table.scan(RowKey("a"), ["id", "at"]) for row in batch.to_pylist()] == [
            {"id": 1, "at": NOW}
        ]


def test_a_reload_that_leaves_values_keeps_their_type(destination):
    destination.load({"id": ["1"]})
    destination.load({"id": ["x"]}, "b")
    with destination.open() as table, table.begin(Drift.RELOAD) as staging:
        staging.remove([RowKey("a")])
        with pytest.raises(BadInput, match="schema_mismatch"):
            append(staging, {"id": [1]})
    assert destination.rows("id") == [("1",), ("x",)]


def test_declared_columns_come_and_go(destination):
    destination.load({"id": [1], "note": ["kept"]})
    declared = pa.schema([("id", pa.int64()), pa.field("day", pa.string(), nullable=False)])
    assert [change.split()[:3] for change in declare(destination, declared)] == [
        ["add", "column", "'day'"],
        ["keep", "column", "'note',"],
    ]
    destination.load(pa.table([[2], ["mon"]], declared), "b", drift=Drift.DECLARED)
    assert destination.rows("id", "note", "day") == [(1, "kept", None), (2, None, "mon")]
    with pytest.raises(BadInput, match="'note' of the table is not in the data"):
        destination.load(pa.table([[2], ["mon"]], declared), "c")


def test_a_column_that_a_file_added_may_be_absent_respelled_and_declared(destination):
    for number, more in enumerate([{}, {"Zip": ["01"]}, {}, {"ZIP": ["03"]}]):
        destination.load({"id": [number], **more}, drift=Drift.DECLARED)
    assert declare(destination, {"id": pa.int64(), "zip": pa.string()}) == []
    assert destination.rows("id", "Zip") == [(0, None), (1, "01"), (2, None), (3, "03")]


def test_a_column_without_values_takes_the_type_of_the_first(destination):
    undecided = pa.field("at", pa.timestamp("us", "UTC"), metadata=UNDECIDED)
    empty = pa.table(
        [[1], pa.nulls(1), [None]], pa.schema([("id", pa.int64()), ("size", pa.null()), undecided])
    )
    destination.load(empty)
    with destination.open() as table:
        with committing(table) as staging:
            for batch in (empty, {"id": [2], "size": [7], "at": [datetime(2026, 1, 1)]}, empty):
                append(staging, batch, "b")
        assert table.count_rows([RowKey("b", (("at", "2026-01-01T00:00:00"),))]) == [1]
    assert destination.rows("id", "size") == [(1, None)] * 3 + [(2, 7)]
    with pytest.raises(BadInput, match="ambiguous_time"):
        destination.load({"id": [3], "size": [7], "at": [NOW]})


def test_the_memory_of_changes_follows_a_wider_key_and_sequence(destination):
    load(destination, delivery("a", (1, 5, None), (2, 10, "x"), (3, 5, None)))
    wider = pa.schema({"id": pa.decimal128(21, 2), "seq": pa.decimal128(21, 2), "v": pa.string()})
    declare(destination, wider)
    for name, key, sequence in [("b", 1, "4.5"), ("c", 2, "9"), ("d", 3, "5.5"), ("e", 1, "1")]:
        load(destination, delivery(name, (Decimal(key), Decimal(sequence), name), schema=wider), schema=wider)
    assert destination.rows("v") == [("d",), ("x",)]


def test_a_change_leaves_no_stale_value_in_a_column_that_it_lacks(destination):
    load(destination, delivery("a", (1, 1, "old"), (2, 1, "old")))
    change = delivery("b", (1, 2, "unused")).drop_columns("v")
    with destination.open() as table, committing(table, Drift.DECLARED) as staging:
        staging.stage(SCHEMA.remove(2), [change], NOW, BY)
    assert rows(destination) == [(1, None, "b"), (2, "old", "a")]


def test_names_that_no_table_can_hold_are_refused_before_there_is_one(destination):
    with destination.open() as table:
        assert table.evolve(pa.schema({"id": pa.int64()})) == []
        with pytest.raises(BadInput, match="is reserved"):
            table.evolve(pa.schema({HASH_COLUMN: pa.string()}))
        assert table.columns() is None
