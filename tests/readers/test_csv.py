import gzip
from datetime import date

import pyarrow as pa
import pytest

from filedge_dagster.readers import CODE_COLUMN, CodeColumn, ReadAgain
from tests.readers.support import columns, read, reader, refusal, rows, source

COLUMNS = columns(id="integer", name="string", price="float", day="date")
CLEAN = "id,name,price,day\n7,Åsa,2500.75,2025-11-28\n8,Bo,0.5,2025-12-14\n"
ROWS = [(7, "Åsa", 2500.75, date(2025, 11, 28)), (8, "Bo", 0.5, date(2025, 12, 14))]
SAVED_AS = {
    "byte order mark": ("\ufeff" + CLEAN, {"encoding": "utf-8"}),
    "carriage returns": (CLEAN.replace("\n", "\r"), {}),
    "no last line end": (CLEAN[:-1], {}),
    "DOS end mark": (CLEAN.replace("\n", "\r\n") + "\x1a", {}),
    "pipes": (CLEAN.replace(",", "|"), {"delimiter": "|"}),
    "decimal commas": (
        CLEAN.replace(",", ";").replace("2500.75", "2.500,75").replace("0.5", "0,5"),
        {"delimiter": ";", "columns": {"price": {"decimal_mark": ","}}},
    ),
    "sep line": ("sep=~\n" + CLEAN.replace(",", "~"), {"delimiter": "~", "header_row": 2}),
    "UTF-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16-le"}),
    "titles": ('"Stock, by day\nid,of the report\n\n' + CLEAN, {"header_row": 4}),
    "empty rows": (CLEAN.replace("\n8", '\n \n,\n , ,,""\n8') + ",,,,,\n", {}),
    "header in capitals": (CLEAN.replace("id,name,price", " ID,Na me,PRICE "), {}),
    "spaces after commas": (CLEAN.replace(",", ", ").replace("Bo", '"Bo"'), {"skip_initial_space": True}),
    "a comma ends each line": (CLEAN.replace("\n", ",\n"), {}),
    "a comma ends each row": (CLEAN.replace("\n", ",\n").replace("day,", "day"), {}),
    "a comma ends the header": (CLEAN.replace("day", "day,"), {}),
    "gzip in two members": (
        gzip.compress(CLEAN[:30].encode(), mtime=0) + gzip.compress(CLEAN[30:].encode(), mtime=0),
        {"compression": "gzip"},
    ),
    "zstd": (pa.compress(CLEAN.encode(), "zstd", asbytes=True), {"compression": "zstd"}),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_resaved_file_gives_the_same_rows_and_its_dialect(form):
    content, dialect = SAVED_AS[form]
    found, report = read(content, COLUMNS)
    assert found == ROWS
    assert {key: report.dialect.get(key) for key in dialect} == dialect
    assert report.warnings == []


REFUSED = {
    "too many cells": ("id,name\n1,a\n\n2,b,c\n", "wrong_cell_count: a.csv: line 4:"),
    "too few cells": ('id,name\n1,"a\nb"\n2\n3,c\n', "wrong_cell_count: a.csv: line 4:"),
    "open quote at the end": ('id,name\n1,a\n2,"b\n', "bad_quoting: a.csv: line 3:"),
    "open quote that a later one closes": ('id,name\n1,"a\n2,"b"\n', "bad_quoting: a.csv: line 2:"),
    "text after a quote": ('id,name\n1,"a" b\n', "bad_quoting: a.csv: line 2:"),
    "joined files": ("id,name\n1,a\n\ufeffID,Name\n2,b\n", "repeated_header: a.csv: line 3:"),
    "a column twice": ("id,name,name\n1,a,b\n", "repeated_header: a.csv: line 1:"),
    "a lone quoted quote": ('id,name\n""""\n', "wrong_cell_count: a.csv: line 2:"),
    "no header": ("1,a\n2,b\n", "no_declared_columns: a.csv:"),
    "a required column is absent": ("name,x\na,1\n", "missing_column: a.csv: line 1: the header lacks 'id'"),
    "sorted with its header": ("1,a\n2,b\nid,name\n", "rows_above_header: a.csv: line 1:"),
    "bad value": ('id,name\r\n1,"a\r\nb"\r\n,\r\nx,c\r\n', "invalid_value: a.csv: line 5: column 'id'"),
    "no value": ('id,name\n"",a\n', "missing_value: a.csv: line 2: column 'id'"),
    "NUL": ("id,name\n1,abcdefghij\0\n", "invalid_value: a.csv: line 2: column 'name'"),
    "two encodings": ("id,name\n1,é\n2,".encode() + b"\xe9\n", "invalid_encoding: a.csv: line 3:"),
    "Cyrillic code page": ("id,name\n1,Иван\n".encode("cp1251"), "invalid_encoding: a.csv: line 2:"),
    "MS-DOS code page": ("id,name\n1,Ann\n2,José\n".encode("cp850"), "invalid_encoding: a.csv: line 3:"),
    "Macintosh code page": ("id,name\n1,Müller\n".encode("mac_roman"), "invalid_encoding: a.csv: line 2:"),
    "cut inside a character": ("id,name\n1,é".encode()[:-1], "invalid_encoding: a.csv: line 2:"),
    "cut UTF-16": ("id,name\n1,a\n".encode("utf-16")[:-1], "invalid_encoding: a.csv:"),
    "a workbook": (b"PK\x03\x04rest", "wrong_format: a.csv:"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_bad_file_is_refused_with_its_line(form):
    content, start = REFUSED[form]
    assert refusal(content).startswith(start)


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ('id,name\n1,"a" b\n', {"quoting": False}, '"a" b'),
        ("id,name\n1,Иван\n".encode("cp1251"), {"encoding": "cp1251"}, "Иван"),
        ("9,z\nid,name\n1,a\n", {"header_row": 2}, "a"),
        ("id:name\n1:a\n", {"delimiter": ":"}, "a"),
        ("id, name\n1, a\n", {"skip_initial_space": False}, " a"),
        ("id,name\n1, NA \n", {}, " NA "),
        ('id,name\n1,5" disk\n', {}, '5" disk'),
        ("name,id\n\ufeffa,1\n", {}, "\ufeffa"),
    ],
)
def test_settings_override_and_text_stays_as_typed(content, settings, expected):
    assert rows(content, **settings) == [(1, expected)]


def test_rows_of_text_above_the_header_are_not_dropped_as_titles():
    declared = columns(name="string", city="string", mail="string")
    table = "name,city,mail\nZed,Bern,z@x\n"
    assert refusal("Ann,Oslo,a@x\nBo,Rome,b@x\n" + table, declared).startswith(
        "rows_above_header: a.csv: line 1"
    )
    assert rows("Staff,,\nWho,Where,How\n\n" + table, declared) == [("Zed", "Bern", "z@x")]


def test_an_empty_quarantine_block_is_off():
    assert refusal("id,name\nx,a\n", quarantine=None).startswith("invalid_value")


def test_a_repeated_header_is_found_among_text_columns():
    assert "line 3" in refusal("a,b\nx,b\na,b\n", columns(a="string", b="string"))


def test_a_row_with_only_an_undeclared_value_is_not_empty():
    assert refusal("id,name,note\n1,a,\n,,hello\n").startswith("missing_value: a.csv: line 3")


def test_undeclared_and_absent_columns_are_warnings():
    (undeclared,) = read("id,name,note,\n1,a,x,y\n")[1].warnings
    assert (undeclared.code, undeclared.message) == ("undeclared_columns", "not loaded: 'note', '(column 4)'")
    found, report = read("id\n1\n")
    assert (found, [each.code for each in report.warnings]) == ([(1, None)], ["absent_columns"])


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet", "excel"])
@pytest.mark.parametrize("content", [b"", b" \r\n\n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_a_blank_file_has_no_rows(kind, content):
    found, report = read(content, format=kind)
    assert (found, report.blank) == ([], True)


def test_a_header_alone_is_not_blank():
    found, report = read("id,name")
    assert (found, report.blank) == ([], False)


def many(count, line="{0},n{0}\n"):
    return "".join(line.format(number) for number in range(count))


@pytest.mark.parametrize("line", ["{0},n{0}\n", "{0},n{0}\r\n", '{0},"n\n{0}"\n', "{0},n\n\n"])
def test_lines_are_counted_across_blocks(small_blocks, line):
    expected = 2 + 200 * line.count("\n")
    assert f"line {expected}:" in refusal("id,name\n" + many(200, line) + "oops,x\n")


def test_a_late_byte_that_is_not_utf8_has_its_line(small_blocks):
    mixed = ("id,name\n1,é\n" + many(200)).encode() + b"9,\xe9\n"
    assert refusal(mixed).startswith("invalid_encoding: a.csv: line 203:")


def test_a_late_decimal_comma_changes_the_rows_already_given(small_blocks):
    content = "id,price\n" + many(100, "{0},1.250\n") + '100,"2.000,5"\n'
    stream = reader(columns(id="integer", price="float")).open(source(content))
    with pytest.raises(ReadAgain):
        list(stream.batches())
    assert pa.concat_tables(stream.batches())["price"].to_pylist() == [1250] * 100 + [2000.5]
    assert stream.report.rows == 101


def test_a_late_date_settles_the_order(small_blocks):
    content = "id,day\n" + many(100, "{0},03/04/2026\n") + "100,04/30/2026\n"
    found, report = read(content, columns(id="integer", day="date"))
    assert found[0] == (0, date(2026, 3, 4))
    assert report.dialect["columns"] == {"day": {"date_format": "month_first"}}


def test_change_codes_come_last_and_must_be_listed(tmp_path):
    codes = CodeColumn("op", frozenset({"u", "d"}))
    stream = reader(codes=codes).open(source("id,name,op\n1,a,u\n"))
    assert stream.schema.names == ["id", "name"]
    assert next(stream.batches()).to_pylist() == [{"id": 1, "name": "a", CODE_COLUMN: "u"}]
    assert stream.report.warnings == []
    quarantine = {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 9}
    message = refusal("id,name,op\n1,a,u\n2,b,x\n", codes=codes, quarantine=quarantine)
    assert message.startswith("unknown_operation: a.csv: line 3: column 'op'")
    assert "invalid_value" in refusal("id,name,op\noops,a,u\n", codes=codes, quarantine=quarantine)
