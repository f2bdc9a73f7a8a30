from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.readers.support import columns, refusal, rows
from tests.readers.workbook_files import DIV_0, Padded, ods, ods_cell, ods_of, xls, xlsb

each_kind = pytest.mark.parametrize("write", [xls, xlsb, ods])
TOP = f"<table:table-row>{ods_cell('id')}{ods_cell('name')}</table:table-row>"


@each_kind
def test_the_table_is_found_and_typed(write):
    day = date(2026, 5, 25)
    table = [
        ["Report"],
        [None],
        [None, "ID", "zip", "on", "at", "amount"],
        [None, 1, Padded(1234), day, day, 0.1 + 0.2],
    ]
    declared = columns(id="integer", zip="string", on="date", at="timestamp", amount="decimal(9,2)")
    found = rows(write(Empty=[], Notes=[["hello"]], Data=table), declared, format="excel")
    assert found == [(1, "01234", day, datetime(2026, 5, 25), Decimal("0.30"))]


@each_kind
def test_an_error_cell_is_no_empty_cell(write):
    content = write(S=[["id", "rate"], [1, 0.5], [2, DIV_0]])
    message = refusal(content, columns(id="integer", rate="float"), format="excel", show_values=True)
    assert message.startswith("invalid_value: a.csv: row 3") and "#DIV/0!" in message


@each_kind
def test_a_long_whole_number_keeps_its_digits(write):
    content = write(S=[["id", "name"], [1, 4000123412341234]])
    assert rows(content, format="excel") == [(1, "4000123412341234")]


@each_kind
def test_a_cut_file_is_refused(write):
    content = write(S=[["id", "name"], *([number, "a"] for number in range(500))])
    assert refusal(content[: len(content) // 2], format="excel").startswith("corrupt_file")


@each_kind
def test_a_far_cell_is_refused_before_its_rectangle_is_allocated(write):
    content = write(S=[["id", "name"], *[[None]] * 999, [*[None] * 199, "x"]])
    assert "limits.sheet_bytes: 200" in refusal(content, format="excel", limits={"sheet_bytes": 10**6})


def test_repeated_and_merged_cells_of_an_ods_file():
    cells = ods_cell(1) + ods_cell(Padded(7))
    twice = f'<table:table-row table:number-rows-repeated="2">{cells}</table:table-row>'
    spanning = ods_cell("b", 'table:number-rows-spanned="2"')
    merged = f"<table:table-row>{ods_cell(2)}{spanning}</table:table-row>"
    merged += f"<table:table-row>{ods_cell(3)}<table:covered-table-cell/></table:table-row>"
    nothing = ods_cell(None, 'table:number-columns-repeated="1024"')
    rest = f'<table:table-row table:number-rows-repeated="1048000">{nothing}</table:table-row>'
    found = rows(ods_of(S=TOP + twice + merged + rest), format="excel")
    assert found == [(1, "00007"), (1, "00007"), (2, "b"), (3, "b")]


def test_an_ods_file_cannot_repeat_a_cell_without_bound():
    cell = ods_cell(1, 'table:number-columns-repeated="16000"')
    content = ods_of(S=f'{TOP}<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>')
    assert refusal(content, format="excel").startswith("limit_exceeded")


def test_a_cell_below_the_last_possible_row_is_damage():
    gap = '<table:table-row table:number-rows-repeated="9000000"/>'
    content = ods_of(S=f"{TOP}{gap}<table:table-row>{ods_cell(1)}</table:table-row>")
    assert refusal(content, format="excel").startswith("corrupt_file")


def test_an_ods_formula_without_a_result():
    formula = ods_cell(None, 'table:formula="of:=1+1"')
    content = ods_of(S=f"{TOP}<table:table-row>{ods_cell(1)}{formula}</table:table-row>")
    assert refusal(content, format="excel").startswith("formula_without_value")


def test_a_password_and_a_web_page_are_named():
    content = xls(S=[["id"]])
    second_record = content.index(b"\x09\x08\x10\x00") + 20
    protected = content[:second_record] + b"\x2f\x00" + content[second_record + 2 :]
    assert "password" in refusal(protected, format="excel")
    assert "HTML" in refusal("<html><table></table></html>", format="excel")
