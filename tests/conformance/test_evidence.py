"""`reconcile --deep` and `trace` give the same answers in every destination."""

import io
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.feeds import ID
from tests.support.zone import COLUMNS

TYPED = {
    "id": pa.array([1, 2], pa.int16()),
    "big": pa.array([2**64 - 1, None], pa.uint64()),
    "ratio": pa.array([0.1, float("inf")], pa.float32()),
    "exact": pa.array([0.1 + 0.2, 5e-324]),
    "amount": pa.array([Decimal("-1.50"), None], pa.decimal128(9, 2)),
    "flag": pa.array([True, False]),
    "day": pa.array([date(1, 1, 1), date(2026, 5, 25)]),
    "local": pa.array([datetime(2026, 5, 25, 1, 2, 3, 4), None]),
    "instant": pa.array([datetime(2026, 5, 25, tzinfo=UTC), None], pa.timestamp("ms", "Europe/Oslo")),
    "nanos": pa.array([1_000_000_001, None], pa.timestamp("ns", "UTC")),
    "Some Text": pa.array(["é'\\", ""]).dictionary_encode(),
    "bytes": pa.array([b"\0\xff", b""]),
    "key": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
    "json": pa.array(['{"b": 1.10}', None], pa.json_()),
}


def codes(feed):
    return [(f["code"], f["path"]) for f in feed.ask("reconcile", "--deep")["findings"]]


def parquet(columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def test_no_type_raises_a_false_alarm(feed):
    feed.configure(format="parquet", columns=None)
    feed.drop("a.parquet", parquet(TYPED))
    feed.drop("b.parquet", parquet(TYPED | {"tags": [[1], None], "at": [time(1), None]}))
    assert feed.run().problems == []
    assert codes(feed) == [("cannot_verify", "b.parquet")]


def test_a_changed_value_is_found_and_traced_after_a_column_was_widened(feed):
    feed.drop("a.csv", "id,name\n1,a\n2,b\n")
    feed.run()
    feed.configure(columns=[ID | {"type": "decimal(22,2)"}, COLUMNS[1]])
    feed.drop("b.csv", "id,name\n\n3.5,c\n")
    feed.run()
    assert codes(feed) == []
    (row,) = feed.ask("trace", "orders", "--where", "id=3.50")["rows"]
    assert (row["path"], row["line"]) == ("b.csv", 3)
    assert feed.call("trace", "orders", "--where", "name=x' or '1'='1\\").exit_code == 1
    feed.sql("update items set name = 'edited' where name = 'b'")
    assert codes(feed) == [("destination_values_mismatch", "a.csv")]


def test_rows_that_were_overwritten_by_key_are_no_difference(feed):
    feed.configure(write_mode="upsert", keys=["id"])
    feed.drop("1.csv", "id,name\n1,a\n2,b\n")
    feed.drop("2.csv", "id,name\n1,c\n")
    feed.run()
    assert codes(feed) == []
    feed.sql("update items set name = 'a' where name = 'b'")
    assert codes(feed) == [("destination_values_mismatch", "1.csv")]
