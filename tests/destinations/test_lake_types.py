"""Types, names and statistics in the lakes, read back by each format's library and by ClickHouse."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys, Drift, RowKey
from tests.destinations.support import NOW, append, committing, hashed
from tests.destinations.test_names import ODD
from tests.destinations.test_types import CASES, ID, NS, padded
from tests.support.lakes import clickhouse

AS_TEXT = ("decimal256", "uuid", "json", "duration", "duration_ns", "inexact_member", "uuids")
"""The cases that a lake holds as the text that SQLite holds. So does Delta for times of day."""


def expected_values(lake, name):
    array, by_database = CASES[name]
    if name in AS_TEXT or (lake.kind == "delta" and name.startswith("time")):
        return by_database["sqlite"]
    return array.to_pylist() if name == "map" else by_database["duckdb"]


@pytest.mark.parametrize("by", [None, ChangeKeys(("n",), "n")], ids=["appended", "by key"])
def test_every_type_comes_back_after_its_file_was_written_anew(lake, by):
    rows = pa.table({"n": range(8), **{name: padded(array) for name, (array, _) in CASES.items()}})
    batches = [hashed(rows.slice(0, 7)), hashed(rows.slice(7), "b")]
    with lake.open() as table:
        with committing(table) as staging:
            flagged = [batch.append_column(DELETE_COLUMN, [[False] * len(batch)]) for batch in batches]
            staging.stage(rows.schema, flagged if by else batches, NOW, by)
        with committing(table) as staging:
            assert staging.remove([RowKey("b")]) == 1
    stored = lake.table().read().sort_by("n")
    for name, (array, _) in CASES.items():
        assert stored[name].to_pylist() == expected_values(lake, name) + [None] * (7 - len(array)), name


def test_clickhouse_reads_what_is_left_after_each_kind_of_commit(lake):
    def rows(*ids, amount="int64"):
        moments = [NOW + timedelta(days=number) for number in ids]
        return {
            "id": list(ids),
            "amount": pa.array(ids).cast(amount),
            "at": moments,
            "day": [moment.date() for moment in moments],
            "a name": [f"é{number}" for number in ids],
            "uuid": pa.array([ID.bytes] * len(ids), pa.uuid()),
            "ns": pa.array([10**9 + 1] * len(ids), pa.timestamp("ns")),
            "big": pa.array([2**64 - 1] * len(ids), pa.uint64()),
        }

    with lake.open() as table:
        with committing(table) as staging:
            staging.stage(pa.table(rows(1)).schema, [hashed(rows(1, 2)), hashed(rows(3), "b")], NOW)
        with committing(table, Drift.DECLARED) as staging:
            append(staging, rows(4, amount=pa.decimal128(22, 2)), "c")
        with committing(table, Drift.DECLARED) as staging:
            staging.remove([RowKey("b")])
            append(staging, rows(5, amount=pa.decimal128(22, 2)) | {"local": [datetime(2026, 1, 1)]}, "d")
    last = NOW + timedelta(days=2)
    everything, *by_bounds = clickhouse(
        lake.connector,
        "select toInt32(id), amount, `a name`, uuid, ns, big, local is null from items order by id",
        f"select toInt32(id) from items where at = toDateTime64('{last:%F %T.%f}', 6, 'UTC')",
        f"select toInt32(id) from items where day = '{last.date()}'",
        "select toInt32(id) from items where `a name` = 'é2'",
    )
    assert everything == [[n, str(n), f"é{n}", str(ID), NS, str(2**64 - 1), int(n < 5)] for n in (1, 2, 4, 5)]
    assert by_bounds == [[[2]]] * 3


def test_statistics_hide_no_row_from_a_filter(lake):
    texts = ["a", "z" * 5000, "é" * 70]
    moments = [datetime.max.replace(tzinfo=UTC), NOW, None]
    for text, moment in zip(texts, moments, strict=True):
        at = pa.array([moment] * 2, pa.timestamp("us", "UTC"))
        lake.load({"text": [text, "m"], "at": at, "day": [date.min, date.max]})
    table = lake.table().table()
    for column, value in [
        *(("text", text) for text in texts),
        ("at", NOW.isoformat()),
        ("day", "9999-12-31"),
    ]:
        if lake.kind == "delta":
            found = pa.table(table.scan(predicate=f"\"{column}\" = '{value}'").read_all())
        else:
            found = table.scan(f"{column} = '{value}'").to_arrow()
        assert len(found) == {"text": 1, "at": 2, "day": 3}[column]


def test_any_text_is_a_column_name_and_two_cases_of_one_are_refused(lake):
    names = [*ODD, "a.b", "a", "", "é"]
    rows = pa.table({name: [place] for place, name in enumerate(names)})
    lake.load(rows.select([0]))
    with lake.open() as table:
        with committing(table) as staging:
            staging.stage(rows.schema, [hashed(rows), hashed(rows, "b")], NOW)
        with committing(table) as staging:
            staging.remove([RowKey("a")])
        (found,) = table.scan(RowKey("b"), names)
        assert [column[0].as_py() for column in found.columns] == list(range(len(names)))
        with pytest.raises(BadInput, match="the same column name"):
            table.evolve(pa.schema({"É": pa.int64(), "é": pa.int64()}))


@pytest.mark.parametrize("name", ["../up", "a/b", "_delta_log", "50%", "a#b", "a..b"])
def test_a_table_name_must_do_as_a_folder(lake, name):
    with pytest.raises(ConfigError, match="names a folder"), lake.open(name):
        pass


def test_the_members_of_a_struct_may_change_order(lake):
    lake.load({"s": [{"a": 1, "b": 2}]})
    lake.load({"s": [{"b": 2, "a": 1}]})
    assert lake.table().read()["s"].to_pylist() == [{"a": 1, "b": 2}] * 2


def test_local_times_may_come_to_a_table_that_had_none(lake):
    lake.load({"id": [1], "at": pa.nulls(1)})
    lake.load({"id": [2], "at": [datetime(2026, 1, 1)], "cents": [Decimal("1.5")]})
    assert lake.rows("id", "at") == [(1, None), (2, datetime(2026, 1, 1))]
