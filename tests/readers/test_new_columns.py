"""`on_new_column: add`."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from filedge_dagster.core.limits import Limits
from filedge_dagster.readers.rows.quarantine import quarantined_rows
from tests.readers.support import (
    ID_NAME,
    parquet_file,
    read,
    reader,
    refusal,
    rows,
    rows_of,
    source,
    workbook,
)

ID = ID_NAME[:1]
ADD = {"on_new_column": "add"}


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", "zip,id\n,1\n1234,2\n"),
        ("ndjson", '{"id": 1}\n' + " " * 99 + '\n{"id": 2, "zip": 1234}\n'),
        ("json", '[{"id": 1}, {"id": 2, "zip": 1234}]'),
        ("excel", workbook(S=[["id", "zip"], [1], [2, 1234]])),
    ],
    ids=lambda value: value[:6] if isinstance(value, str) else "",
)
def test_a_new_column_loads_as_text(kind, content, small_blocks):
    found, report = read(content, ID, format=kind, **ADD)
    assert (found, report.warnings) == ([(1, None), (2, "1234")], [])


def test_a_typed_files_new_column_keeps_its_type_through_quarantine(tmp_path):
    new = {"n": pa.array([5, 6], pa.int8()), "on": [date(2026, 1, 1)] * 2, "fee": [Decimal("1.50")] * 2}
    keys = {"format": "parquet", "quarantine": {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 1}}
    reading = reader(ID, **keys, **ADD)
    (whole,) = reading.read_whole([source(parquet_file({"id": [1, None], **new}))])
    assert rows_of(whole) == [(1, 5, date(2026, 1, 1), Decimal("1.50"))]
    (row,) = quarantined_rows(Path(whole.report.quarantine_path).read_bytes().splitlines(), "q", Limits())
    (repaired,) = reading.read_whole([source(json.dumps(json.loads(row) | {"id": 2}), "a.redrop.ndjson")])
    assert rows_of(repaired) == [(2, 6, date(2026, 1, 1), Decimal("1.50"))]
    assert repaired.table.schema == whole.table.schema


@pytest.mark.parametrize("kind", ["csv", "ndjson"])
def test_small_files_with_the_same_new_column_share_a_table(kind):
    texts = {"csv": ["id\n1\n", "id,zip\n2,01\n"], "ndjson": ['{"id": 1}\n', '{"id": 2, "zip": "01"}\n']}[
        kind
    ]
    found = reader(ID, format=kind, **ADD).read_whole([source(text) for text in texts * 2])
    assert [rows_of(each) for each in found] == [[(1,)], [(2, "01")]] * 2
    assert found[1].table is found[3].table and found[1].table.field("zip").nullable


def test_a_key_in_two_letter_cases_is_one_column():
    text = '{"id": 1, "zip": "a"}\n{"id": 2, "Zip": "b"}\n'
    assert rows(text, ID, format="ndjson", **ADD) == [(1, "a"), (2, "b")]


def test_a_column_without_a_name_is_not_added():
    found, report = read("id,,zip\n1,x,2\n", ID, **ADD)
    assert found == [(1, "2")] and report.warnings[0].code == "undeclared_columns"


@pytest.mark.parametrize(
    ("header", "declared", "start"),
    [
        ("id,zip,ZIP", ID, "repeated_header"),
        ("id,x,_ingested_at", ID, "columns_changed"),
        ("id,x,key", [{**ID[0], "dest": "Key"}], "columns_changed"),
        ("id,x,full_name", ID_NAME, "columns_changed"),
        ("id," + ",".join(f"c{number}" for number in range(1001)), ID, "limit_exceeded"),
    ],
    ids=["twice", "reserved", "taken", "renamed", "too many"],
)
def test_a_column_that_cannot_be_added_fails_the_file(header, declared, start):
    assert refusal(f"{header}\n1{',2' * header.count(',')}\n", declared, **ADD).startswith(start)
