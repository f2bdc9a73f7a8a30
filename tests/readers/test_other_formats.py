import base64
import gzip
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow.parquet import encryption

from filedge_dagster.readers import CODE_COLUMN, CodeColumn
from tests.readers.support import columns, parquet_file, reader, refusal, rows, source

FIXED = [
    {"source": "id", "type": "integer", "start": 1, "width": 3},
    {"source": "name", "type": "string", "start": 5, "width": 4, "required": False},
]


def test_fixed_width_counts_characters_and_trims():
    content = "001|Åsa |rest\r\n\r\n  2|    \r\n"
    assert rows(content, FIXED, format="fixed_width") == [(1, "Åsa"), (2, None)]


def test_fixed_width_refuses_a_short_line_and_a_header():
    assert refusal("001 Anna\n\n002 B\n", FIXED, format="fixed_width").startswith("short_line: a.csv: line 3")
    assert "header_row: 1" in refusal("ID  NAME\n001 Anna\n", FIXED, format="fixed_width")
    assert rows("ID\n001 Anna\n", FIXED, format="fixed_width", header_row=1) == [(1, "Anna")]


def test_parquet_without_columns_keeps_its_types():
    schema = pa.schema([pa.field("n", pa.int8(), False), ("tags", pa.list_(pa.string())), ("s", pa.string())])
    content = parquet_file(pa.table([[1], [["a"]], [""]], schema=schema))
    stream = reader((), format="parquet").open(source(gzip.compress(content)))
    assert stream.schema.types == schema.types
    assert all(field.nullable for field in stream.schema)
    assert next(stream.batches()).to_pylist() == [{"n": 1, "tags": ["a"], "s": ""}]


def test_an_empty_parquet_file_gives_its_schema():
    (reading,) = reader((), format="parquet").read_whole(
        [source(parquet_file({"n": pa.array([], pa.int8())}))]
    )
    assert (reading.table.schema.names, reading.report.rows, reading.report.blank) == (["n"], 0, False)


def test_parquet_without_columns_gives_change_codes():
    codes = CodeColumn("op", frozenset({"1"}))
    (reading,) = reader((), codes, format="parquet").read_whole([source(parquet_file({"op": [1]}))])
    assert reading.table.to_pylist() == [{"op": 1, CODE_COLUMN: "1"}]
    assert "row 2" in refusal(parquet_file({"op": [1, 2]}), (), codes=codes, format="parquet")


@pytest.mark.parametrize(
    ("array", "kind", "expected"),
    [
        (pa.array([2.0]), "integer", 2),
        (pa.array([1.1]), "decimal(5,2)", Decimal("1.10")),
        (pa.array([Decimal("1.50")]), "float", 1.5),
        (pa.array(["x"]).dictionary_encode(), "string", "x"),
        (pa.array([{"a": [Decimal("1.10")]}]), "json", '{"a": [1.10]}'),
        (pa.array([0], pa.timestamp("ns", "Asia/Tokyo")), "timestamp", datetime(1970, 1, 1, tzinfo=UTC)),
        (pa.array([datetime(2026, 1, 2)]), "date", date(2026, 1, 2)),
        (pa.array(["25/03/2026"]), "date", date(2026, 3, 25)),
        (pa.array([None]), "integer", None),
        (pa.array([True]), "string", "True"),
        (pa.array([2.0]), "string", "2.0"),
        (pa.array([1000], pa.time32("ms")), "string", "00:00:01"),
        (pa.array([None], pa.float64()), "string", None),
        (pa.array([12345678901234.0]), "string", "12345678901234.0"),
        (pa.array([0], pa.timestamp("ns", "Asia/Tokyo")), "string", "1970-01-01 09:00:00+09:00"),
        (pa.array([1], pa.timestamp("ns")), "string", "1970-01-01 00:00:00.000000001"),
    ],
)
def test_parquet_values_take_the_declared_type(array, kind, expected):
    assert rows(parquet_file({"V": array}), columns(v=kind), format="parquet") == [(expected,)]


@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (pa.array([1.0, 1.5]), "integer"),
        (pa.array([1, 2**63], pa.uint64()), "integer"),
        (pa.array([1, 2**53 + 1]), "float"),
        (pa.array([Decimal("1.000"), Decimal("1.005")]), "decimal(5,2)"),
        (pa.array([1000, 1001], pa.timestamp("ns")), "timestamp"),
        (pa.array([0, 1], pa.timestamp("ms")), "date"),
    ],
)
def test_parquet_values_lose_no_digits(array, kind):
    message = refusal(parquet_file({"v": array}, row_group_size=1), columns(v=kind), format="parquet")
    assert message.startswith("invalid_value: a.csv: row 2: column 'v'")


def test_parquet_with_many_distinct_texts_in_nested_columns():
    texts = [f"text number {number}" for number in range(5000)]
    table = {
        "plain": texts,
        "list": [[text] for text in texts],
        "struct": [{"a": text, "b": 1} for text in texts],
        "map": pa.array([[(text, text)] for text in texts], pa.map_(pa.string(), pa.string())),
        "json": pa.array([f'"{text}"' for text in texts], pa.json_()),
        "large": pa.array(texts, pa.large_string()),
    }
    (reading,) = reader((), format="parquet").read_whole([source(parquet_file(table))])
    assert reading.table.to_pydict() == pa.table(table).to_pydict()


def int96(values, unit, **others):
    table = {"v": pa.array(values, pa.timestamp(unit)), **others}
    return parquet_file(table, use_deprecated_int96_timestamps=True, store_schema=False)


def as_it_is(content, **settings):
    return pa.concat_tables(reader((), format="parquet", **settings).open(source(content)).tables())


def test_int96_times_keep_their_year_or_their_nanoseconds():
    ends = [datetime(9999, 12, 31, 23, 59, 59, 999_999), datetime(1, 1, 1), None]
    nested = pa.array([[{"at": end}] for end in ends])
    assert as_it_is(int96(ends, "us", nested=nested)).to_pydict() == {"v": ends, "nested": nested.to_pylist()}
    assert rows(int96([datetime(9999, 12, 31)], "us"), columns(v="date"), format="parquet") == [(date.max,)]
    assert as_it_is(int96([1_000_000_001], "ns"))["v"][0].value == 1_000_000_001


def test_int96_times_that_no_type_holds_are_refused_unless_left_out():
    content = int96([1], "ns", until=pa.array([datetime(9999, 12, 31)]))
    assert refusal(content, (), format="parquet").startswith("unsupported_column")
    assert rows(content, columns(until="date"), format="parquet") == [(date.max,)]


def test_a_parquet_column_without_values_has_no_type():
    table = {"a": [None, None], "b": pa.nulls(2, pa.string()), "c": [None, 1], "d": [{"e": None}] * 2}
    found = as_it_is(parquet_file(table, row_group_size=1))
    assert found.schema.types[:3] == [pa.null(), pa.null(), pa.int64()]
    assert found.to_pydict() == pa.table(table).to_pydict()


def test_empty_text_in_parquet_stays_empty():
    assert rows(parquet_file({"id": [1, 2], "name": ["", None]}), format="parquet") == [(1, ""), (2, None)]


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_an_encrypted_parquet_file_is_called_that(plaintext_footer):
    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return base64.b64encode(key)

    settings = encryption.EncryptionConfiguration(
        "footer", column_keys={"column": ["id"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda _: Keys())
    keys = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    message = refusal(parquet_file({"id": [1]}, encryption_properties=keys), format="parquet")
    assert message.startswith("wrong_format: a.csv: the Parquet file is encrypted")
