"""Ordinary files load with no questions, and no cell's value reaches a message."""

from pathlib import Path

import pytest
from pydantic import ValidationError

from filedge_dagster.core.errors import BadInput
from tests.readers.support import (
    ID_NAME,
    columns,
    parquet_file,
    read,
    reader,
    refusal,
    rows,
    source,
    workbook,
)

AMOUNT = columns(id="integer", v="float")


@pytest.mark.parametrize("name", ["Paid On", "paid-on", "PaidOn", "PAID_ON"])
def test_a_name_matches_however_it_is_spelt(name):
    declared = columns(paid_on="string")
    assert rows(f"{name}\nx\n", declared) == rows(f'{{"{name}": "x"}}', declared, format="ndjson") == [("x",)]


def test_an_exact_name_wins_over_one_that_folds_to_it():
    assert rows("_id,id,name\nabc,1,a\n") == rows('{"_id": "abc", "id": 1, "name": "a"}', format="ndjson")


def test_a_file_with_a_name_and_its_alias_is_refused():
    declared = [ID_NAME[0], {**ID_NAME[1], "aliases": ["town"]}]
    assert refusal("id,name,Town\n1,a,b\n", declared).startswith("repeated_header")
    assert "aliases" in refusal('{"id": 1, "name": "a", "town": "b"}', declared, format="ndjson")
    with pytest.raises(ValidationError, match="names both"):
        reader([ID_NAME[0], {**ID_NAME[1], "aliases": ["id"]}])


@pytest.mark.parametrize(
    ("kind", "content"), [("csv", "id,name,x\n1,a,b\n"), ("ndjson", '{"id": 1, "x": 2}\n')]
)
@pytest.mark.parametrize(
    ("policy", "codes"), [("warn", ["undeclared_columns"]), ("ignore", []), ("fail", ["columns_changed"])]
)
def test_on_new_column_applies_to_small_files(kind, content, policy, codes):
    for result in reader(format=kind, on_new_column=policy).read_whole([source(content)] * 3):
        findings = [result] if isinstance(result, BadInput) else result.report.warnings
        assert [finding.code for finding in findings] == codes


@pytest.mark.parametrize("title", ["Towns\n", "Towns,\n", "Printed:,today\n\n", "a,b,c\n"])
def test_a_title_is_no_full_row_directly_above_the_header(title):
    assert rows(f"{title}id,name\n1,a\n") == [(1, "a")]


def test_a_separator_must_end_every_row_or_none():
    declared = columns(id="integer", name="string", note="string")
    assert "line 3" in refusal("id,name,note\n1,Ann,\n2,Lee, Jr,\n", declared)
    assert "line 302" in refusal("id,name\n" + "1,Ann,\n" * 300 + "2,Lee, Jr\n")


@pytest.mark.parametrize("content", ["1,a\n2,b\n", "1; a\n2; b\n", "sep=~\n1~a\n2~b", "\n1|a|\n2|b|\n"])
def test_cells_without_a_header_go_to_the_columns_in_order(content):
    assert rows(content, header_row=0) == [(1, "a"), (2, "b")]


def test_a_row_without_a_header_needs_a_cell_for_each_column():
    assert "3 cells and the config declares 2" in refusal("1;a;x\n", header_row=0)


def test_a_point_needs_proof_only_where_it_could_group_thousands():
    assert rows("id,v\n1,12.500\n", AMOUNT) == [(1, 12.5)]
    assert [v for _, v in rows("id\tv\n1\t12.500\n2\t0.125\n", AMOUNT)] == [12.5, 0.125]
    assert rows('{"id": 1, "v": 12.500}', AMOUNT, format="ndjson") == [(1, 12.5)]
    assert refusal('{"id": 1, "v": "12.500"}', AMOUNT, format="ndjson").startswith("ambiguous_number")
    sheet = workbook(S=[["id", "v"], [1, 0.5], [2, "12.500"]])
    assert refusal(sheet, AMOUNT, format="excel").startswith("ambiguous_number")


def test_null_words_match_in_any_case():
    assert rows("id,v\n1,n/a\n2,Null\n4, nA \n", AMOUNT) == [(1, None), (2, None), (4, None)]
    assert rows("id,v\n1,nAn\n", AMOUNT, null_values=["NaN"]) == [(1, None)]
    assert rows("id,v\n1,null\n", columns(id="integer", v="json")) == [(1, "null")]


def test_empty_text_stays_in_a_string_column_of_parquet():
    content = parquet_file({"name": ["", None], "v": ["", "1"]})
    assert rows(content, columns(name="string", v="float"), format="parquet") == [("", None), (None, 1)]


@pytest.mark.parametrize("mark", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_wins_over_the_setting(mark):
    assert rows("id,name\n1,Plzeň\n".encode(mark), encoding="cp1252") == [(1, "Plzeň")]


@pytest.mark.parametrize(
    "codec", ["cp1250", "cp500", "cp850", "euc_kr", "utf-7", "utf-8-sig", "utf-16", "utf-32-be"]
)
def test_any_python_codec_is_read(small_blocks, codec):
    assert rows(("id,name\n" + "1,§\n" * 99).encode(codec), encoding=codec) == [(1, "§")] * 99


def test_the_report_says_whether_the_last_line_ends():
    readings = reader().read_whole([source("id,name\n1,a"), source("id,name\n1,a\n")])
    assert [reading.report.ends_in_mid_line for reading in readings] == [True, False]


SSN = "123-45-6789"


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", f"id,name\n{SSN},a\n"),
        ("csv", f"Jane,{SSN}\n"),
        ("csv", f"id,{SSN}\n"),
        ("csv", f"name,{SSN}\n"),
        ("ndjson", f'{{"{SSN}": 1}}'),
        ("excel", workbook(S=[["Jane", SSN]])),
        ("parquet", parquet_file({"id": [SSN], "name": ["a"]})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_shows_a_shape_unless_values_are_asked_for(kind, content):
    message = refusal(content, format=kind)
    assert SSN not in message and "999-99-9999" in message
    assert SSN in refusal(content, format=kind, show_values=True)


def test_a_key_that_may_be_data_shows_its_shape():
    _, report = read('{"id": 1, "ship_to2": 1, "jane@example.org": 2}', format="ndjson")
    assert report.warnings[0].message == "not loaded: 'ship_to2', a name like 'aaaa@aaaaaaa.aaa'"


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", f"id,name,ssn\nx,a,{SSN}\n1,a,b,{SSN}\n2,{SSN}\n"),
        ("ndjson", f'{{"id": "x", "ssn": "{SSN}"}}'),
        ("excel", workbook(S=[["id", "name", "ssn"], ["x", "a", SSN]])),
    ],
    ids=["csv", "ndjson", "excel"],
)
def test_a_quarantine_file_holds_no_undeclared_column(tmp_path, kind, content):
    quarantine = {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 9}
    held = Path(read(content, format=kind, quarantine=quarantine)[1].quarantine_path).read_text()
    assert '"id": "x"' in held and SSN not in held and "'x'" not in held
