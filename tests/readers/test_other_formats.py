import gzip
import io
import re
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from openpyxl.chart import BarChart

from filedge_dagster.readers import CODE_COLUMN, CodeColumn
from tests.readers.support import columns, parquet_file, read, reader, refusal, rows, saved, source, workbook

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


def test_a_workbook_is_read_below_its_title_on_the_sheet_with_the_columns():
    table = [[None, "Stock"], [], [None, "ID", "Price", "day"], [None, 1, 0.1 + 0.2, date(2026, 3, 4)], []]
    content = workbook(Notes=[["hello"]], Data=[*table, [None, "2", "1,5", "2026-03-05", "aside"]])
    found, report = read(content, columns(id="integer", price="decimal(5,2)", day="date"), format="excel")
    assert found == [(1, Decimal("0.30"), date(2026, 3, 4)), (2, Decimal("1.50"), date(2026, 3, 5))]
    assert (report.dialect["excel"], report.dialect["header_row"]) == ({"sheet": "Data"}, 3)
    assert report.warnings[0].message == "not loaded: '(column 5)'"


def test_a_sheet_is_never_guessed():
    content = workbook(May=[["id"], [1]], June=[["id"], [2]])
    assert refusal(content, format="excel").startswith("ambiguous_sheet")
    assert rows(content, format="excel", excel={"sheet": 1}) == [(2, None)]
    assert "'May', 'June'" in refusal(content, format="excel", excel={"sheet": "July"})


def test_a_sheet_index_counts_charts_and_a_year_is_a_name():
    book = openpyxl.load_workbook(io.BytesIO(workbook(**{"2025": [["id"], [1]], "2026": [["id"], [2]]})))
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    assert rows(saved(book), format="excel", excel={"sheet": 1}) == [(1, None)]
    assert rows(saved(book), format="excel", excel={"sheet": 2026}) == [(2, None)]
    assert refusal(saved(book), format="excel", excel={"sheet": 0}).startswith("missing_sheet")


def test_bad_cells_are_named_by_row():
    assert "row 3: column 'id': '#N/A'" in refusal(workbook(S=[["id"], [], ["#N/A"]]), format="excel")
    message = refusal(workbook(S=[["id", "name"], [1, "=A2"]]), format="excel")
    assert message.startswith("formula_without_value: a.csv: row 2")
    twice = workbook(S=[["id", "name"], [1, "a"], ["id", "name"]])
    assert refusal(twice, format="excel").startswith("repeated_header: a.csv: row 3")


def test_a_number_shown_with_leading_zeros_keeps_them_as_text():
    book = openpyxl.Workbook()
    book.active.append(["id", "name"])
    book.active.append([7, 501])
    book.active["A2"].number_format = book.active["B2"].number_format = "00000"
    assert rows(saved(book), format="excel") == [(7, "00501")]


def with_sheet(content, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return out.getvalue()


def test_rows_beyond_the_stated_size_are_read():
    content = workbook(S=[["id", "name"], [1, "a"], [2, "b"]])
    content = with_sheet(content, lambda xml: re.sub(rb'ref="A1:B3"', b'ref="A1:A2"', xml))
    assert rows(content, format="excel") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("filler", "words"),
    [(b" " * (70 << 20), "decompression_ratio"), (b"<c/>" * 700_000, "tags")],
    ids=["growth", "one huge row"],
)
def test_an_inflated_workbook_is_refused(filler, words):
    content = with_sheet(workbook(S=[["id"], [1]]), lambda xml: xml.replace(b"</row>", filler + b"</row>", 1))
    message = refusal(content, format="excel")
    assert message.startswith("limit_exceeded") and words in message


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
