"""Applying changes by key."""

import random
from datetime import timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations.contract import DELETE_COLUMN, ORDER_COLUMN, ChangeKeys, RowKey
from tests.destinations.changes import BY, SCHEMA, apply, delivery, load, rows
from tests.destinations.support import NOW, append, committing, hashed


@pytest.mark.parametrize("seed", range(2))
def test_agrees_with_a_simple_model(destination, seed):
    rng, model = random.Random(seed), {}
    with destination.open() as table:
        for call in range(6):
            batches = []
            for name in (f"{rng.random()}" for _ in range(rng.randrange(4))):
                pairs = {(rng.randrange(25), rng.randrange(4 + call)) for _ in range(20)}
                changes = [(key, seq, rng.choice([None, "x", "y"])) for key, seq in pairs]
                batches += [delivery(name, *changes[:7]), delivery(name, *changes[7:])]
                for key, seq, value in changes:
                    if key not in model or seq >= model[key][0]:
                        model[key] = (seq, value, name)
            apply(table, *batches)
    assert rows(destination) == [(key, v, name) for key, (_, v, name) in sorted(model.items()) if v]


def test_a_delete_is_remembered_until_the_table_is_cleared_or_dropped(destination):
    with destination.open() as table:
        apply(table, delivery("a", (1, 5, None)))
        apply(table, delivery("b", (1, 4, "late")))
        assert table.row_count() == 0
        with committing(table) as staging:
            staging.clear()
        apply(table, delivery("b", (1, 4, "late")))
        assert table.row_count() == 1
    destination.drop()
    with destination.open() as table:
        apply(table, delivery("c", (1, 1, "first")))
    assert rows(destination) == [(1, "first", "c")]


def test_rows_that_were_there_before_count(destination):
    destination.load({"id": [1, 2, 2, 3], "seq": [5, 5, 5, None], "v": ["old"] * 4})
    with destination.open() as table:
        apply(table, delivery("b", (1, 4, None), (2, 5, "new"), (3, 0, "new")))
    assert rows(destination) == [(1, "old", "a"), (2, "new", "b"), (3, "new", "b")]


@pytest.mark.parametrize(
    "kind, low, high",
    [
        (pa.string(), "Z", "a"),
        (pa.timestamp("us", "UTC"), NOW.replace(microsecond=0), NOW),
        (pa.timestamp("ns"), 10**9, 10**9 + 1),
        (pa.date32(), NOW.date(), NOW.date() + timedelta(1)),
        (pa.decimal128(30, 1), Decimal("9" * 20), Decimal("1" + "0" * 20)),
        (pa.uint64(), 9, 2**63),
    ],
    ids=str,
)
def test_sequences_of_each_type(destination, kind, low, high):
    schema = SCHEMA.set(1, pa.field("seq", kind))
    first = delivery("a", (1, high, "high"), (1, low, "low"), (2, high, None), (3, low, "low"), schema=schema)
    second = delivery("b", (1, low, "low"), (2, low, "low"), (3, high, "high"), schema=schema)
    with destination.open() as table:
        apply(table, first, schema=schema)
        apply(table, second, schema=schema)
    assert rows(destination) == [(1, "high", "a"), (3, "high", "b")]


def test_an_order_that_is_not_stored_and_a_key_of_two_columns(destination):
    sent = pa.schema({"id": pa.int64(), "part": pa.string(), ORDER_COLUMN: pa.string(), "v": pa.string()})
    options = {"by": ChangeKeys(("id", "part"), ORDER_COLUMN), "schema": sent.remove(2)}
    with destination.open() as table:
        apply(table, delivery("a", (1, "x", "a", "kept"), (1, "X", "B", "lost"), schema=sent), **options)
        apply(table, delivery("b", (1, "x", "B", None), (1, "X", "a", None), schema=sent), **options)
        assert ORDER_COLUMN not in [column.name for column in table.columns()]
    assert rows(destination) == [(1, "kept", "a")]


def test_only_different_rows_at_the_highest_sequence_are_a_tie(destination):
    schema = SCHEMA.set(2, pa.field("v", pa.string(), metadata={"filedge.type": "json"}))
    with destination.open() as table:
        apply(table, delivery("a", (1, 1, "1"), (1, 1, "2"), (1, 2, "3"), (1, 2, "3")), schema=schema)
        for other in ("5", None):
            with pytest.raises(BadInput, match=r"one key \(id\) share its highest sequence in column 'seq'"):
                apply(table, delivery("b", (7, 3, "4")), delivery("b", (7, 3, other)), schema=schema)
        assert table.rows_by_hash() == {"a": 1}


@pytest.mark.parametrize(
    "row, message", [((None, 1, "x"), "'id': the key"), ((1, None, "x"), "'seq': the sequence")]
)
def test_a_null_key_or_sequence(destination, row, message):
    with destination.open() as table, pytest.raises(BadInput, match=message):
        apply(table, delivery("a", (2, 2, "x"), row))


def test_a_key_that_is_not_in_the_data(destination):
    with destination.open() as table, pytest.raises(BadInput, match=r"schema_mismatch.*'nope'"):
        apply(table, delivery("a", (1, 1, "x")), by=ChangeKeys(("nope",), "seq"))


def test_new_keys_are_taken_while_no_delete_is_remembered(destination):
    with destination.open() as table:
        apply(table, delivery("a", (1, 5, "x")))
        apply(table, delivery("b", (1, 1, "y")), by=ChangeKeys(("id", "v"), "seq"))
        assert table.rows_by_hash() == {"a": 1, "b": 1}


@pytest.mark.parametrize("by", [ChangeKeys(("id", "seq"), "seq"), ChangeKeys(("id",), "id")])
def test_new_keys_or_a_new_sequence_may_not_forget_a_delete(destination, by):
    late = delivery("b", (1, 1, "late"))
    with destination.open() as table:
        apply(table, delivery("a", (1, 5, None), (2, 5, "x")))
        with pytest.raises(Unavailable, match=r"schema_mismatch.*drop the table"):
            apply(table, late, by=by)
        apply(table, late)
    assert rows(destination) == [(2, "x", "a")]
    destination.empty()
    with destination.open() as table:
        apply(table, late, by=by)
    assert rows(destination) == [(1, "late", "b")]


def test_removing_a_delivery_forgets_its_changes_alone(destination):
    with destination.open() as table:
        apply(table, delivery("a", (1, 5, None)), delivery("b", (2, 5, None), (3, 5, "x")))
        with committing(table) as staging:
            staging.remove([RowKey("b")])
        apply(table, delivery("c", (1, 1, "late"), (2, 1, "two"), (3, 1, "three")))
    assert rows(destination) == [(2, "two", "c"), (3, "three", "c")]


def test_the_schema_may_change_between_stages_of_one_load(destination):
    destination.load({"id": [1], "seq": [1], "v": pa.nulls(1)})
    with destination.open() as table, committing(table) as staging:
        for sequence, value in ((2, None), (3, 7)):
            change = pa.table({"id": [1], "seq": [sequence], "v": [value]})
            staging.stage(change.schema, [hashed(change).append_column(DELETE_COLUMN, [[False]])], NOW, BY)
        append(staging, {"id": [2], "seq": [1], "v": [8], "more": [1]})
    assert rows(destination) == [(1, 7, "a"), (2, 8, "a")]


def test_the_memory_ends_when_someone_empties_the_table(destination):
    load(destination, delivery("a", (1, 5, "x"), (2, 5, None)))
    destination.empty()
    load(destination, delivery("b", (1, 1, "one"), (2, 1, "two")))
    assert rows(destination) == [(1, "one", "b"), (2, "two", "b")]


def test_unique_keys_may_not_come_twice_at_one_sequence(destination):
    by = ChangeKeys(("id",), "seq", unique=True)
    load(destination, delivery("a", (1, 1, "x")), delivery("b", (1, 2, "y")), by=by)
    with pytest.raises(BadInput, match=r"duplicate_key: .*\(id\)"):
        load(destination, delivery("c", (2, 3, "x")), delivery("d", (2, 3, "x")), by=by)
    assert rows(destination) == [(1, "y", "b")]
