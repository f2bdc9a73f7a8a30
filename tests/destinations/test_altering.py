"""Config changes in a database, among the user's indexes, views, triggers and constraints."""

from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import Drift

WIDER = pa.schema({"id": pa.int64(), "amount": pa.decimal128(21, 2)})


def evolve(destination, schema):
    with destination.open() as table:
        return table.evolve(schema)


def test_an_index_survives_a_wider_column(destination):
    destination.load({"id": [1, 2], "amount": [5, 70]})
    destination.sql("create unique index mine on items (amount)")
    if destination.kind == "duckdb":
        with pytest.raises(BadInput, match=r"an index depends on it.*Remove what is in the way"):
            evolve(destination, WIDER)
        destination.sql("drop index mine", "create unique index mine on items (id)")
    evolve(destination, WIDER)
    with pytest.raises(BadInput, match="value_rejected"):
        destination.load(pa.table([[1], [Decimal(5)]], WIDER))
    assert [str(amount) for _, amount in destination.rows("id", "amount")] == ["5.00", "70.00"]


def test_a_view_that_pins_a_type_in_postgres_is_named(server):
    server.load({"id": [1], "amount": [5]})
    server.sql("create view mine as select * from items")
    with pytest.raises(
        BadInput, match=r"schema_mismatch: column 'amount'.*view mine.*Remove what is in the way"
    ):
        evolve(server, WIDER)


@pytest.mark.parametrize("file", ["sqlite"], indirect=True)
def test_sqlite_edits_only_the_one_definition_and_fires_no_trigger(file):
    file.sql(
        """create table items ([id] INTEGER check (id in (1, 2, 3)) /* , amount INTEGER */, -- amount, (
        note text default 'a, amount INTEGER', `Amount` integer unique)""",
        "create view mine as select amount from items",
        "create trigger frozen before update on items begin select raise(abort, 'no'); end",
    )
    file.load({"id": [1, 2], "amount": [5, None]})
    evolve(file, WIDER)
    file.load(pa.table([[3], [Decimal("0.10")]], WIDER))
    assert file.sql("select * from mine order by 1") == [(None,), ("0.10",), ("5.00",)]
    assert file.sql("pragma integrity_check") == [("ok",)]
    assert file.sql("select distinct note from items") == [("a, amount INTEGER",)]
    assert file.sql("select name from sqlite_master where type = 'trigger'") == [("frozen",)]


def test_not_null_goes_from_a_column_that_is_removed_or_that_filedge_required(destination):
    destination.load({"id": [0]}, name="other")
    integer = destination.pick(duckdb="bigint", sqlite="integer", postgres="bigint")
    destination.sql(
        f"create table items (_id {integer} default 0, id {integer} not null, gone {integer} not null)"
    )
    destination.load({"id": [1], "gone": [1]})
    changes = evolve(destination, pa.schema({"id": pa.int64()}))
    assert [change for change in changes if "NULL" in change] == [
        "allow NULL in column 'id'",
        "allow NULL in column 'gone'",
    ]
    destination.load({"id": pa.array([None], pa.int64())}, drift=Drift.DECLARED)
    assert destination.rows("id", "gone") == [(None, None), (1, 1)]
