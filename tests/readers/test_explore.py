import gzip
from datetime import date

import pytest

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers import Reader
from filedge_dagster.readers.inference.detect import count_records
from filedge_dagster.readers.inference.suggest import suggest_settings
from tests.readers.support import parquet_file, rows_of, source, workbook


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("a.csv", 'id,name\n1,"a\nb"\n\n,\n2,c', 2),
        ("a.csv", "Report\nMade on;today\n\na;b;c\n1;2,5;3\n", 1),
        ("a.csv", "id\n1\n2\n", 2),
        ("a.csv", "id,name\n", 0),
        ("a.csv", "1,Ayr\n2,Ely\n", 2),
        ("a.csv", "", 0),
        ("a.csv", "a,b,,\n1,2,3,4\nx,y,z,w\n", 2),
        ("a.csv", "note\nhello, world\nfoo\nbar\n", None),
        ("a.csv", 'id,name\n1,"a\n', None),
        ("a.dat", gzip.compress(b'{"a": 1}\n\n{"b": 2}\n', mtime=0), 2),
        ("a.ndjson", "{}\n{}\n", 2),
        ("a", parquet_file({"a": [b"\xff", None, b""]}), 3),
        ("a", workbook(S=[["Title"], ["a", "b"], [1, 2]]), 1),
        ("a.txt", "001Ann\n002Bo \n", None),
        ("a.bin", bytes(range(256)), None),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_count_records(name, content, count):
    assert count_records(source(content, name), Limits()) == count


def types_of(*contents):
    """The suggested types, once the files have been seen to load under them."""
    files = [source(content) for content in contents]
    keys = suggest_settings(files)
    assert all(rows_of(reading) for reading in Reader(ReadSettings(**keys)).read_whole(files))
    return {column["source"]: column["type"] for column in keys["columns"]}


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "0", "NA"], "integer"),
        (["1", "007"], "string"),
        (["+4712345678"], "string"),
        (["12e3", "14e1"], "string"),
        (["1" * 25], "string"),
        (["1", "2.0"], "float"),
        (["1,5"], "float"),
        (["(7.75)", "2.50-"], "float"),
        (["(12)"], "string"),
        (["1,234"], "string"),
        (["0.12345678901234567891"], "string"),
        (["Yes", "no"], "boolean"),
        (["F", "T"], "string"),
        (["20260102"], "integer"),
        (["03/04/2026", "25/04/2026"], "date"),
        (["03/04/2026"], "string"),
        (["2026-01-02", "2026-01-02 10:00"], "timestamp"),
        (["[1]"], "json"),
        (["", "NA"], "string"),
    ],
)
def test_a_type_is_suggested_only_if_nothing_changes(values, kind):
    assert types_of("id,v\n" + "".join(f'"1","{value}"\n' for value in values))["v"] == kind


def test_a_suggestion_fits_every_file():
    found = types_of("id,a,b\n1,1,\n", "Title\nID;a;b;_ingested_at\n2;2,5;true;x\n")
    assert found == {"id": "integer", "a": "float", "b": "boolean", "_ingested_at": "string"}


def test_other_formats():
    content = '{"a": 1, "b": {"c": 1}}\n{"d": "007", "a": 2.5}\n'
    assert types_of(content) == {"a": "float", "b": "json", "d": "string"}
    book = workbook(Notes=[["Read me"]], Data=[["day", "n"], [date(2026, 1, 2), 1]])
    assert types_of(book) == {"day": "date", "n": "integer"}
    assert types_of(parquet_file({"a": [1.5], "b": [[1]]})) == {"a": "float", "b": "json"}
    assert suggest_settings([source(parquet_file({"a": [b"\xff"]}))]) == {"format": "parquet"}
