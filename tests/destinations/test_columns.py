"""Columns that the user added, that have no type yet, or that hold times of one kind or unit."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from tests.destinations.support import append, committing

LOCAL = datetime(2026, 7, 1, 9)
INSTANT = LOCAL.replace(tzinfo=UTC)


def times(value, unit="us"):
    return {"id": [1], "at": pa.array([value], pa.timestamp(unit, value.tzinfo and "UTC"))}


def undecided():
    field = pa.field("at", pa.timestamp("us", "UTC"), metadata={"undecided": "1"})
    return pa.table({"id": [0], "at": [None]}, pa.schema([("id", pa.int64()), field]))


def stored_times(destination):
    found = destination.sql('select "at" from items where "at" is not null')
    return [datetime.fromisoformat(at) if isinstance(at, str) else at for (at,) in found]


def test_the_users_columns_are_left_alone(destination):
    destination.load({"id": [1]})
    destination.sql(
        "alter table items add note text",
        "alter table items add kind text default 'x'",
        "update items set note = 'n'",
    )
    destination.load({"id": [2]}, "b")
    destination.load({"id": [3], "kind": pa.nulls(1)}, "c")
    assert destination.sql("select note, kind from items order by id") == [
        ("n", "x"),
        (None, "x"),
        (None, "x"),
    ]


@pytest.mark.parametrize("on_record", [True, False])
def test_a_column_that_the_data_lost_is_refused_until_it_is_renamed(destination, on_record):
    destination.load({"id": [1]})
    destination.load({"id": [2], "name": ["x"]})
    if not on_record:
        destination.sql("drop table _filedge_columns")
    with (
        destination.open() as table,
        pytest.raises(BadInput, match=r"'name' .* rename it"),
        committing(table) as staging,
    ):
        staging.clear()
        append(staging, {"id": [3], "title": ["y"]})
    destination.sql("alter table items rename name to old_name")
    destination.load({"id": [3], "title": ["y"]})
    assert destination.sql("select old_name, title from items where id > 1 order by id") == [
        ("x", None),
        (None, "y"),
    ]


def test_a_column_that_was_renamed_in_the_table_alone_is_refused(destination):
    destination.load({"id": [1], "name": ["x"]})
    destination.sql("alter table items rename name to title")
    with pytest.raises(BadInput, match="lost its column 'name'"):
        destination.load({"id": [2], "name": ["y"]})
    destination.load({"id": [2], "title": ["y"]})
    assert destination.sql("select title from items order by id") == [("x",), ("y",)]


def test_the_rows_of_a_table_that_is_not_ours_are_never_cleared(destination):
    destination.load({"id": [1]}, name="other")
    destination.sql("create table items (id text)", "insert into items values ('mine')")
    with (
        destination.open() as table,
        pytest.raises(BadInput, match="Add it as"),
        committing(table) as staging,
    ):
        staging.clear()
        append(staging, {"id": ["x"]})
    assert destination.sql("select id from items") == [("mine",)]


@pytest.mark.parametrize("on_record", [True, False])
def test_a_column_without_values_takes_the_type_of_the_first(destination, on_record):
    destination.load({"id": [1], "size": pa.nulls(1)})
    destination.sql(
        "create index mine on items (id)", *([] if on_record else ["drop table _filedge_columns"])
    )
    destination.load({"id": [2], "size": [7]})
    assert destination.sql("select size from items order by id") == [(None,), (7,)]
    with pytest.raises(BadInput, match="schema_mismatch"):
        destination.load({"id": [3], "size": ["x"]})


def test_a_view_that_pins_a_columns_type_fails_the_file_with_a_way_out(server):
    server.load({"id": [1], "size": pa.nulls(1)})
    server.sql("create view mine as select * from items")
    with pytest.raises(BadInput, match=r"schema_mismatch: column 'size'.*view mine.*Drop the column"):
        server.load({"id": [2], "size": [7]})
    server.sql("alter table items drop size cascade")
    server.load({"id": [2], "size": [7]})
    assert server.sql("select sum(size) from items") == [(7,)]


@pytest.mark.parametrize("value", [LOCAL, INSTANT], ids=["local", "instant"])
def test_an_undecided_timestamp_takes_and_fits_either_kind(destination, value):
    with destination.open() as table, committing(table) as staging:
        for rows in (undecided(), times(value), undecided()):
            append(staging, rows)
    assert stored_times(destination) == [value]


@pytest.mark.parametrize("unit", ["us", "ns"])
@pytest.mark.parametrize("first, second", [(LOCAL, INSTANT), (INSTANT, LOCAL)], ids=["local", "instant"])
def test_times_with_and_without_a_zone_do_not_mix(destination, first, second, unit):
    destination.load(times(first, unit))
    with pytest.raises(BadInput, match=r"ambiguous_time: .*column 'at'.*`timezone`"):
        destination.load(times(second, unit))


def test_the_statement_in_the_message_lets_a_column_take_instants(destination):
    destination.load(times(LOCAL))
    with pytest.raises(BadInput) as raised:
        destination.load(times(INSTANT))
    destination.sql(*raised.value.detail.split("with: ")[1].replace("Your/Zone", "Europe/Oslo").split(";"))
    destination.load(times(INSTANT))
    if destination.kind == "sqlite":
        assert destination.sql("select at_local, at from items") == [
            (LOCAL.isoformat(), None),
            (None, INSTANT.isoformat()),
        ]
    else:
        assert stored_times(destination) == [INSTANT.replace(hour=7), INSTANT]


@pytest.mark.parametrize("units", [("ns", "us"), ("us", "ns")], ids="-".join)
@pytest.mark.parametrize("value", [LOCAL, INSTANT], ids=["local", "instant"])
def test_the_unit_of_a_timestamp_may_change(destination, units, value):
    for unit in units:
        rows = times(value.replace(microsecond=5), unit)
        destination.load({**rows, "all": pa.ListArray.from_arrays([0, 1], rows["at"])})
    assert destination.sql('select count(distinct "at"), count("all") from items') == [(1, 2)]


def test_nanoseconds_are_not_cut_to_fit(destination):
    destination.load(times(LOCAL))
    with pytest.raises(BadInput, match="value_rejected: column 'at': a time is too precise"):
        destination.load({"id": [2], "at": pa.array([1001], pa.timestamp("ns"))})


def test_timestamps_do_not_go_into_a_column_of_text(destination):
    destination.load({"id": [1], "at": ["soon"]})
    with pytest.raises(BadInput, match="schema_mismatch"):
        destination.load(times(LOCAL))


def test_the_members_of_a_struct_may_change_order(destination):
    def member(**values):
        return pa.array(
            [tuple(values.values())], pa.struct({k: pa.scalar(v).type for k, v in values.items()})
        )

    destination.load({"s": member(a=1, b=2)})
    destination.load({"s": member(b=2, a=1)})
    a = destination.pick(duckdb="s.a", sqlite="s ->> 'a'", postgres="cast(s ->> 'a' as int)")
    assert destination.sql(f"select {a} from items") == [(1,), (1,)]
