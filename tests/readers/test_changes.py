import json

import pytest

from filedge_dagster.readers import CODE_COLUMN, CodeColumn
from tests.readers.support import columns, parquet_file, reader, refusal, rows, source

CODES = CodeColumn("op", frozenset({"", "u", "d"}), frozenset({"d"}), frozenset({"id"}))
TOWNS = columns(id="integer", town="string!")
MARK = "__debezium_unavailable_value"


@pytest.mark.parametrize(
    ("kind", "content"),
    [("csv", "op,id,town\n{},1,\n"), ("csv", "op,id\n{},1\n"), ("ndjson", '{{"op": "{}", "id": 1}}\n')],
)
def test_only_a_delete_may_lack_a_required_column(kind, content):
    assert rows(content.format("d"), TOWNS, codes=CODES, format=kind) == [(1, None, "d")]
    assert refusal(content.format("u"), TOWNS, codes=CODES, format=kind).startswith("missing_value")


def test_a_change_needs_its_key():
    assert refusal("op,id,town\nd,,Ayr\n", TOWNS, codes=CODES).startswith("missing_value")
    assert refusal(f"op,id,town\nu,{MARK},Ayr\n", TOWNS, codes=CODES).startswith("missing_value")


@pytest.mark.parametrize(
    ("kind", "content", "declared"),
    [
        ("csv", "op,id,town\n,1,Ayr\n", TOWNS),
        ("csv", "id,town\n1,Ayr\n", TOWNS),
        ("ndjson", '{"id": 1, "town": "Ayr"}', TOWNS),
        ("parquet", parquet_file({"id": [1], "town": ["Ayr"]}), []),
    ],
    ids=["empty", "absent", "ndjson", "parquet"],
)
def test_an_empty_or_absent_code_must_be_listed(kind, content, declared):
    assert rows(content, declared, codes=CODES, format=kind) == [(1, "Ayr", "")]
    assert "op" in refusal(content, declared, codes=CODES._replace(allowed=frozenset("ud")), format=kind)


@pytest.mark.parametrize("kind", ["string", "integer", "timestamp", "json", "protected"])
def test_an_unavailable_value_is_null_and_flagged(key, kind):
    column = {"source": "v", "dest": "value", "type": kind}
    column |= {"type": "string", "hash": key} if kind == "protected" else {}
    content = json.dumps({"op": "u", "id": 1, "v": MARK})
    (reading,) = reader([TOWNS[0], column], CODES, format="ndjson").read_whole([source(content)])
    assert reading.table.to_pylist() == [
        {"id": 1, "value": None, CODE_COLUMN: "u", "_filedge_unchanged_value": True}
    ]


def test_only_the_batches_that_need_flags_have_them(small_blocks):
    content = source("op,id,town\n" + "u,1,Ayr\n" * 50 + f"u,1,{MARK}\n")
    batches = list(reader(TOWNS, CODES).open(content).batches())
    assert (batches[0].num_columns, batches[-1].num_columns) == (3, 4)
    (whole,) = reader(TOWNS, CODES).read_whole([content])
    assert whole.table["_filedge_unchanged_town"].to_pylist() == [False] * 50 + [True]


def test_parquet_without_columns_flags_it_too():
    content = parquet_file({"op": ["u", "u"], "raw": [MARK.encode(), b"x"]})
    assert rows(content, [], codes=CODES, format="parquet") == [
        ("u", None, "u", True),
        ("u", b"x", "u", False),
    ]


def test_outside_change_files_the_mark_is_text():
    assert rows(f"id,town\n1,{MARK}\n", TOWNS) == [(1, MARK)]
