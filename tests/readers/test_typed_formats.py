"""Avro and ORC."""

import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import ConfigError
from tests.readers.support import columns, read, reader, refusal, rows, source
from tests.readers.typed_files import avro_file, orc_file

AT = datetime(2026, 5, 25, 10, 30, tzinfo=UTC)


def typed_file(kind, count=1):
    row = {"id": 1, "name": "", "amount": Decimal("1.10"), "on": date(2026, 5, 25), "at": AT, "tags": ["a"]}
    if kind == "orc":
        return orc_file(pa.Table.from_pylist([row] * count), stripe_size=1024, batch_size=100)
    types = {
        "id": "long",
        "name": ["null", "string"],
        "amount": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "on": {"type": "int", "logicalType": "date"},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "tags": {"type": "array", "items": "string"},
    }
    return avro_file(types, [row] * count)


@pytest.mark.parametrize("kind", ["avro", "orc"])
class TestBothFormats:
    def test_the_file_gives_the_columns(self, kind):
        found = rows(typed_file(kind, 3000), [], format=kind)
        assert found == [(1, "", Decimal("1.10"), date(2026, 5, 25), AT, ["a"])] * 3000

    def test_declared_columns_are_converted(self, kind):
        declared = columns(ID="string", name="string", at="timestamp", tags="json")
        found, report = read(typed_file(kind), declared, format=kind)
        assert found == [("1", "", AT, '["a"]')]
        assert report.warnings[0].message == "not loaded: 'amount', 'on'"
        message = refusal(typed_file(kind), columns(amount="integer"), format=kind)
        assert message.startswith("invalid_value: a.csv: row 1")

    def test_a_cut_or_foreign_file_is_refused(self, kind):
        for content in (typed_file(kind, 3000)[:-20], b"id,name\n1,a\n"):
            assert refusal(content, [], format=kind).startswith("corrupt_file")

    def test_growth_is_limited(self, kind):
        content = avro_file({"id": "null"}, [{"id": None}] * 50_000)
        content = content if kind == "avro" else orc_file(pa.table({"id": [0] * 50_000}))
        limits = {"decompression_free_bytes": 1000, "decompression_ratio": 2}
        assert refusal(content, [], format=kind, limits=limits).startswith("limit_exceeded")


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_codecs(codec):
    assert rows(avro_file({"id": "int"}, [{"id": 1}], codec=codec), [], format="avro") == [(1,)]


def test_avro_types_that_arrow_lacks_become_text():
    point = {"type": "record", "name": "Point", "fields": [{"name": "x", "type": "int"}]}
    node = {"type": "record", "name": "Node", "fields": [{"name": "next", "type": ["null", "Node"]}]}
    key = {"type": "string", "logicalType": "uuid"}
    types = {"a": point, "b": ["null", "Point"], "either": ["int", "string"], "node": node, "key": key}
    record = {"a": {"x": 1}, "b": {"x": 2}, "either": 5, "node": {"next": None}, "key": uuid.UUID(int=1)}
    content = avro_file(types, [record])
    assert rows(content, [], format="avro") == [
        ({"x": 1}, {"x": 2}, "5", '{"next": null}', str(record["key"]))
    ]
    assert reader([], format="avro").open(source(avro_file(types, []))).schema.names == list(types)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(ConfigError, match=r'pip install ".\[avro\]"'):
        reader(format="avro")
