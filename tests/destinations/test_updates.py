"""Changes by key: updates in place, the side table's memory, text sequences and unchanged cells."""

import random

import pyarrow as pa
import pytest

from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations.contract import DELETE_COLUMN, ORDER_COLUMN, ChangeKeys, RowKey
from filedge_dagster.destinations.sql.cdc.sequences import parse
from tests.destinations.support import NOW, append, committing, hashed, marker
from tests.destinations.test_changes import BY, SCHEMA, apply, delivery, rows

TEXT_SEQUENCE = SCHEMA.set(1, pa.field("seq", pa.string()))
TWO_VALUES = SCHEMA.append(pa.field("w", pa.int64(), nullable=False))
KEEP = "keep"


def load(destination, *batches, name="items", **options):
    with destination.open(name) as table:
        apply(table, *batches, **options)


def side_table(destination):
    tables = destination.pick(
        duckdb="table_name as name from duckdb_tables()",
        sqlite="name from sqlite_master where type = 'table'",
        postgres="tablename as name from pg_tables",
    )
    [(name,)] = destination.sql(f"select name from (select {tables}) t where name like '_filedge_keys%'")
    return name


def test_an_update_keeps_the_users_column_and_the_rows_that_refer_to_it(destination):
    integer = destination.pick(duckdb="bigint", sqlite="integer", postgres="bigint")
    load(destination, name="other")
    destination.sql(f"create table items (id {integer} primary key, note text default 'new')")
    load(destination, delivery("a", (1, 1, "old")))
    cascade = "" if destination.kind == "duckdb" else "on delete cascade"
    destination.sql(
        "update items set note = 'mine'",
        f"create table lines (item {integer} references items (id) {cascade})",
        "insert into lines values (1)",
    )
    if destination.kind == "sqlite":
        destination.sql("create trigger t after delete on items begin delete from lines; end")
    load(destination, delivery("b", (1, 2, "new"), (2, 2, "x")))
    assert destination.sql("select id, v, note from items order by id") == [
        (1, "new", "mine"),
        (2, "x", "new"),
    ]
    assert destination.sql("select item from lines") == [(1,)]


@pytest.mark.parametrize("how", ["emptied", "made again"])
def test_the_memory_ends_with_the_rows(destination, how):
    load(destination, delivery("a", (1, 5, "x"), (2, 5, None)))
    if how == "emptied":
        destination.sql("delete from items")
    else:
        with destination.open() as table:
            definitions = ", ".join(f"{column.name} {column.type}" for column in table.columns())
        destination.sql("drop table items", f"create table items ({definitions})")
    load(destination, delivery("b", (1, 1, "one"), (2, 1, "two")))
    assert rows(destination) == [(1, "one", "b"), (2, "two", "b")]


def test_the_memory_follows_a_renamed_table_and_the_old_name_starts_anew(destination):
    with destination.open() as table:
        apply(table, delivery("a", (1, 5, "x"), (2, 5, None)))
        with committing(table) as staging:
            staging.commit([(None, marker("a"))])
    destination.sql("alter table items add note text", "update items set note = 'mine'")
    destination.sql("alter table items rename to moved")
    late = delivery("b", (1, 1, "late"), (2, 1, "late"))
    load(destination, late, name="moved")
    load(destination, late)
    assert destination.sql("select id, v, note from moved") == [(1, "x", "mine")]
    assert rows(destination) == [(1, "late", "b"), (2, "late", "b")]


def test_removing_a_delivery_forgets_its_changes_alone(destination):
    with destination.open() as table:
        apply(table, delivery("a", (1, 5, None)), delivery("b", (2, 5, None), (3, 5, "x")))
        with committing(table) as staging:
            staging.remove([RowKey("b")])
        apply(table, delivery("c", (1, 1, "late"), (2, 1, "two"), (3, 1, "three")))
    assert rows(destination) == [(2, "two", "c"), (3, "three", "c")]


def test_rows_without_a_hash_take_changes_and_survive_a_replay(destination):
    load(destination, name="other")
    destination.sql(
        f"create table items (id {destination.pick(duckdb='int8', sqlite='integer', postgres='int8')})"
    )
    load(destination)
    destination.sql("insert into items (id, seq, v) values (1, 5, 'seed'), (2, null, 'seed'), (3, 1, 'seed')")
    load(destination, delivery("a", (1, 4, "late"), (2, 1, "new")))
    assert rows(destination) == [(1, "seed", None), (2, "new", "a"), (3, "seed", None)]
    with destination.open() as table, committing(table) as staging:
        staging.clear(only_loaded=True)
    assert rows(destination) == [(1, "seed", None), (3, "seed", None)]


def test_a_side_table_of_keys_and_sequences_alone_is_taken_over(destination):
    sent = SCHEMA.set(1, pa.field(ORDER_COLUMN, pa.string()))
    options = {"by": ChangeKeys(("id",), ORDER_COLUMN), "schema": sent.remove(1)}
    load(destination, delivery("a", (1, "5", "x"), (2, "5", None), schema=sent), **options)
    side = side_table(destination)
    destination.sql(*(f"alter table {side} drop {name}" for name in (DELETE_COLUMN, "_source_file_hash")))
    destination.sql("drop table _filedge_columns")
    load(destination, delivery("b", *((key, "4", "y") for key in (1, 2, 3)), schema=sent), **options)
    assert rows(destination) == [(1, "x", "a"), (3, "y", "b")]


ASCENDING = [
    ("9", "10"),
    ("-10", "-9"),
    ("-9", "-8"),
    ("-1", "0"),
    ("0099", "100"),
    ("0/FFFFF8", "0/1000028"),
    ("F/FFFFFFF", "10/FFFFFF"),
    ("0", "0/16B3748"),
    ("mysql-bin.000009:999", "mysql-bin.000009:1000"),
    ("mysql-bin.999999:123", "mysql-bin.1000000:4"),
    ("3e11fa47-71ca-11e1-9e33-c80aa9429562:9", "3e11fa47-71ca-11e1-9e33-c80aa9429562:10"),
    ("abc", "abd"),
    ("2026-01-09T23:00:00", "2026-01-10T01:00:00"),
]


def test_text_sequences_are_compared_as_numbers_or_log_positions(destination):
    def changes(name, *steps):
        made = [
            (10 * number + key, pair[side], value)
            for number, pair in enumerate(ASCENDING)
            for key, side, value in steps
        ]
        return delivery(name, *made, schema=TEXT_SEQUENCE)

    first = changes("a", (1, 1, "high"), (1, 0, "low"), (2, 1, None), (3, 0, "low"), (4, 1, "high"))
    load(destination, first, schema=TEXT_SEQUENCE)
    load(destination, changes("b", (2, 0, "low"), (3, 1, "high"), (4, 0, "low")), schema=TEXT_SEQUENCE)
    expected = [(10 * number + key, "high") for number in range(len(ASCENDING)) for key in (1, 3, 4)]
    assert [row[:2] for row in rows(destination)] == expected


@pytest.mark.parametrize(
    "text", ["1.5", "9/1/2026", "1-9-2026", "10:00:00.25", "v1.10", "2026-01-09T1:00Z", ""]
)
def test_other_text_is_no_position(text):
    assert parse(text) is None


@pytest.mark.parametrize(
    "pair",
    [
        ("1.5", "1.25"),
        ("a.9:1", "b.10:1"),
        ("7", "0/1F"),
        ("25/03/2026", "01/04/2026"),
        ("May-2026", "Jun-2026"),
    ],
    ids=str,
)
def test_text_sequences_without_an_order_are_refused(destination, pair):
    load(destination, delivery("a", (1, pair[0], "x"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    with pytest.raises(BadInput, match=r"ambiguous_sequence: .*`sequence_by` column another type"):
        load(destination, delivery("b", (1, pair[1], "y"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    assert rows(destination) == [(1, "x", "a")]


@pytest.mark.parametrize(
    "pair",
    [("9/2026", "1/2027"), ("12/2026", "1/2027"), ("1/2F28", "9/2028"), ("2026-03-25", "2026-04-01")],
    ids=str,
)
def test_a_month_and_a_year_are_not_ordered_as_a_log_position(destination, pair):
    load(destination, delivery("a", (1, pair[1], "new"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    load(destination, delivery("b", (1, pair[0], "old"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    assert rows(destination) == [(1, "new", "a")]


@pytest.mark.parametrize("value", [None, "x"], ids=["deleted", "live"])
def test_local_times_of_deletes_are_not_read_as_utc(destination, value):
    def change(name, key, value, zone):
        schema = TEXT_SEQUENCE.set(1, pa.field("seq", pa.timestamp("us", zone)))
        load(
            destination, delivery(name, (key, 10**15, value), (9, 10**15, "x"), schema=schema), schema=schema
        )

    change("a", 1, value, None)
    with pytest.raises(BadInput, match="ambiguous_time") as mixed:
        change("b", 2, "y", "UTC")
    destination.sql(*mixed.value.detail.split("with: ")[1].replace("Your/Zone", "Europe/Oslo").split(";"))
    if value is None or destination.kind == "sqlite":
        with pytest.raises(Unavailable, match=r"schema_mismatch.*gained a time zone") as stopped:
            change("b", 2, "y", "UTC")
        destination.sql(stopped.value.detail.split("with: ")[1])
    change("b", 2, "y", "UTC")
    assert (2, "y", "b") in rows(destination)


def partial(name, key, sequence, *values):
    """One change. It is a delete if it has no values, and flags only the cells that are `KEEP`."""
    cells = [None if value == KEEP else value for value in values] or [None, None]
    batch = hashed(pa.table([[cell] for cell in (key, sequence, *cells)], schema=TWO_VALUES), name)
    for field, value in zip("vw", values, strict=False):
        if value == KEEP:
            batch = batch.append_column(UNCHANGED_PREFIX + field, [[True]])
    return batch.append_column(DELETE_COLUMN, [[not values]])


@pytest.mark.parametrize("seed", range(3))
def test_unchanged_cells_end_right_in_any_order_of_arrival(destination, seed):
    rng, model, changes = random.Random(seed), {}, []
    for sequence in range(40):
        key = rng.randrange(4)
        values = [rng.choice([f"v{sequence}", None]), sequence]
        if key in model and rng.random() < 0.15:
            del model[key]
            changes.append(partial(f"h{sequence}", key, sequence))
            continue
        sent = [KEEP if key in model and rng.random() < 0.6 else value for value in values]
        model[key] = [model[key][place] if cell == KEEP else cell for place, cell in enumerate(sent)]
        changes.append(partial(f"h{sequence}", key, sequence, *sent))
    rng.shuffle(changes)
    with destination.open() as table:
        for _ in range(200):
            count = rng.randint(1, 4)
            call, changes = changes[:count], changes[count:]
            try:
                apply(table, *call, schema=TWO_VALUES)
            except BadInput as error:
                assert error.code == "no_earlier_value"
                changes = rng.sample(changes + call, len(changes + call))
            if not changes:
                break
    assert not changes
    assert destination.sql("select id, v, w from items order by id") == [
        (k, *model[k]) for k in sorted(model)
    ]


@pytest.mark.parametrize("earlier", [[], [(1, 1, "x", 1), (1, 2)]], ids=["new", "deleted"])
def test_an_unchanged_cell_needs_an_earlier_value(destination, earlier):
    load(destination, *(partial("a", *change) for change in earlier), schema=TWO_VALUES)
    with pytest.raises(BadInput, match="no_earlier_value: column 'v'"):
        load(destination, partial("b", 1, 3, KEEP, 3), schema=TWO_VALUES)
    assert rows(destination) == []


def test_the_schema_may_change_between_calls_of_one_transaction(destination):
    destination.load({"id": [1], "seq": [1], "v": pa.nulls(1)})
    with destination.open() as table, committing(table) as staging:
        for sequence, value in ((2, None), (3, 7)):
            change = pa.table({"id": [1], "seq": [sequence], "v": [value]})
            staging.stage(change.schema, [hashed(change).append_column(DELETE_COLUMN, [[False]])], NOW, BY)
        append(staging, {"id": [2], "seq": [1], "v": [8], "more": [1]})
    assert rows(destination) == [(1, 7, "a"), (2, 8, "a")]
