"""Names, values and tables that others made, in Snowflake and BigQuery."""

import hashlib
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.destinations import open_table
from filedge_dagster.destinations.contract import HASH_COLUMN, RowKey
from filedge_dagster.destinations.snowflake.types import described
from filedge_dagster.destinations.warehouse import staging
from tests.destinations.changes import delivery, load
from tests.destinations.support import NOW, append, committing, hashed
from tests.support.feeds import ID
from tests.support.zone import rows_csv

VALUES = [
    (pa.array([-(2**63)]), -(2**63)),
    (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
    (pa.array([Decimal("9" * 19)], pa.decimal128(19, 0)), Decimal("9" * 19)),
    (pa.array([Decimal("0.000000000001")], pa.decimal128(20, 12)), Decimal("0.000000000001")),
    (pa.array([Decimal("1" + "0" * 49)], pa.decimal256(50, 0)), "1" + "0" * 49),
    (pa.array([0.5], pa.float32()), 0.5),
    (pa.array(["\\N"]), "\\N"),
    (pa.array([b"\0\xff"]), b"\0\xff"),
    (pa.array([date(9999, 12, 31)]), date(9999, 12, 31)),
    (pa.array([time(1, 2, 3, 4)]), time(1, 2, 3, 4)),
    (pa.array([NOW]), NOW),
    (pa.array([1], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001"),
    (pa.array([[1, None]]), "[1,null]"),
    (pa.array(['{"a": 1.10, "a": 2}'], pa.json_()), '{"a": 1.10, "a": 2}'),
]
"""What is loaded, and what the warehouse's own client reads."""


def test_every_value_is_kept_exactly(warehouse):
    columns = {f"v{place}": values for place, (values, _) in enumerate(VALUES)}
    warehouse.load(columns)
    assert warehouse.rows(*columns) == [tuple(stored for _, stored in VALUES)]


def test_a_value_beyond_the_limits_is_refused_without_being_shown(warehouse):
    with warehouse.open() as table:
        for values, cause in [
            (pa.array([2_932_897], pa.date32()), "years 1 to 9999"),
            (pa.array(["secret" * (11 << 20)]), "MiB"),
        ]:
            with pytest.raises(BadInput, match=f"value_rejected: column 'v'.*{cause}"), table.begin() as load:
                append(load, {"v": values})
    assert warehouse.tables() == []


def test_odd_names_stay_names(warehouse):
    fields = ["select", "it's", 'a "b"; --', "c`d\\", "_file_name", "CURRENT_DATE", "", "größe %s"]
    stored = warehouse.pick(
        snowflake=[*fields[:5], "CURRENT_DATE_", "_unnamed", "größe %s"],
        bigquery=[
            *fields[:2],
            "a _b__ --_2645",
            "c_d__ffad",
            "f_file_name",
            "CURRENT_DATE",
            "_unnamed",
            "größe %s",
        ],
    )
    row = dict.fromkeys(fields, 1) | {"select": "\\' or true --"}
    with warehouse.open("Order lines") as table:
        for content_hash in "ab":
            with committing(table) as load:
                append(load, {name: [value] for name, value in row.items()}, content_hash)
        assert [column.name for column in table.columns()][:-2] == stored
        assert table.count_rows([RowKey("a", tuple((name, str(value)) for name, value in row.items()))]) == [
            1
        ]
        with pytest.raises(BadInput, match=r"schema_mismatch: .*characters"):
            table.schema_changes(pa.schema({"x" * 301: pa.string()}))


def test_a_table_name_that_cannot_be_held_is_the_configs_fault(warehouse):
    with pytest.raises(ConfigError, match="dest_table"):
        open_table(warehouse.connector, warehouse.pick(snowflake="x" * 256, bigquery="raw.items")).__enter__()


def test_filedges_table_is_taken_over(warehouse, feed):
    """The table is made here with Filedge's columns, since Filedge cannot be pointed at an emulator."""
    loaded = "id,seen\n1,2026-05-25T10:00:00\n"
    key, number, moment = warehouse.pick(
        snowflake=("NUMBER AUTOINCREMENT", "NUMBER", "TIMESTAMP_NTZ"),
        bigquery=("INT64", "INT64", "TIMESTAMP"),
    )
    audit = f'"{HASH_COLUMN}" STRING NOT NULL, "_ingested_at" {moment} NOT NULL'
    row = f"1, '2026-05-25 10:00:00', '{hashlib.sha256(loaded.encode()).hexdigest()}', '2026-05-25 11:00:00'"
    warehouse.sql(
        f'create table "items" ("_id" {key}, "id" {number}, "seen" {moment}, {audit})',
        f'insert into "items" ("id", "seen", "{HASH_COLUMN}", "_ingested_at") values ({row})',
    )
    feed.configure(columns=[ID, {"source": "seen", "type": "timestamp"}])
    feed.drop("a.csv", loaded)
    feed.drop("b.csv", "id,seen\n2,2026-05-26T10:00:00\n")
    assert feed.run().problems == []
    rows = [(number, seen.replace(tzinfo=None)) for number, seen in warehouse.rows("id", "seen")]
    assert rows == [(1, datetime(2026, 5, 25, 10)), (2, datetime(2026, 5, 26, 10))]
    assert feed.ask("reconcile", "--deep")["ok"]


def test_a_column_of_the_users_is_left_alone_or_else_named(warehouse):
    load(warehouse, delivery("a", (1, 1, "x")))
    kind = warehouse.pick(snowflake="VARIANT", bigquery="JSON")
    warehouse.sql(f'alter table "items" add column "notes" {kind}')
    warehouse.load({"id": [2], "seq": [1], "v": ["y"]}, "b")
    with pytest.raises(Unavailable, match=f"schema_mismatch: .*'notes' is {kind}"):
        load(warehouse, delivery("c", (1, 2, "z")))
    assert warehouse.rows("id", "v") == [(1, "x"), (2, "y")]


def test_a_length_limit_of_the_users_is_checked_first(warehouse):
    warehouse.sql(f'create table "items" ("v" {warehouse.pick(snowflake="VARCHAR", bigquery="STRING")}(3))')
    warehouse.load({"v": ["ééé"]})
    with pytest.raises(BadInput, match=r"value_rejected: column 'v': .*limit of 3"):
        warehouse.load({"v": ["four"]})


@pytest.mark.parametrize(
    "reported, spelled, collated",
    [
        ("VARCHAR(16777216) COLLATE 'en-ci'", "VARCHAR", True),
        ("TIMESTAMP_LTZ(6)", "TIMESTAMP_TZ", False),
        ("TIMESTAMP_NTZ(3)", "TIMESTAMP_NTZ(3)", False),
        ("ARRAY(NUMBER(38,0))", "ARRAY(NUMBER(38,0))", False),
    ],
)
def test_types_that_only_the_real_snowflake_reports(reported, spelled, collated):
    column = described({"name": "v", "type": reported, "default": None, "null?": "Y"})
    assert (column.type, column.has_collation) == (spelled, collated)


def test_many_small_files_make_one_commit_and_leave_no_staging(warehouse, feed):
    for number in range(300):
        feed.drop(f"{number}.csv", rows_csv(number))
    assert feed.run().committed == 300
    verbs = [sql.split()[0] for sql in warehouse.in_transactions() if not sql.startswith("ASSERT")]
    assert verbs == ["UPDATE", "UPDATE", "INSERT", "DELETE", "INSERT"]  # The first is for the new columns.
    assert len(warehouse.rows("id")) == 300
    assert sorted(name.rsplit("_", 1)[0] for name in warehouse.tables()) == [
        "_filedge_head",
        "_filedge_markers",
        "items",
    ]


def test_rows_of_alternating_schemas_and_several_files_share_a_staging_table(warehouse, monkeypatch):
    monkeypatch.setattr(staging, "FILE_BYTES", 20_000)
    with warehouse.open() as table, committing(table) as load:
        for start in range(0, 12_000, 2000):
            rows = pa.table({"id": range(start, start + 2000), "v": [None if start % 4000 else "x"] * 2000})
            load.stage(rows.schema, [hashed(rows)], NOW)
    assert sum(sql.startswith("INSERT") for sql in warehouse.in_transactions()) == 1
    assert warehouse.sql('select count(distinct "id"), count(*), count("v") from "items"') == [
        (12_000, 12_000, 6000)
    ]


def test_many_keys_are_staged(warehouse):
    load(warehouse, delivery("a", *((key, 2, "old") for key in range(300))))
    load(warehouse, delivery("b", *((key, 1 + 2 * (key % 2), "new") for key in range(300))))
    assert warehouse.rows("id", "v") == [(key, "new" if key % 2 else "old") for key in range(300)]
    assert not [name for name in warehouse.tables() if "stage" in name]
