"""Changes by key in a database: updates in place, and the side table."""

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations.contract import DELETE_COLUMN, ORDER_COLUMN, ChangeKeys
from filedge_dagster.destinations.sql.cdc.sequences import parse
from tests.destinations.changes import SCHEMA, TEXT_SEQUENCE, apply, delivery, load, rows
from tests.destinations.support import committing, marker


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


def test_the_memory_ends_with_a_table_that_the_user_makes_again(destination):
    load(destination, delivery("a", (1, 5, "x"), (2, 5, None)))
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


@pytest.mark.parametrize(
    "text", ["1.5", "9/1/2026", "1-9-2026", "10:00:00.25", "v1.10", "2026-01-09T1:00Z", ""]
)
def test_other_text_is_no_position(text):
    assert parse(text) is None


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
