import json

import pytest

from filedge_dagster.core.errors import BadInput
from tests.readers.support import columns, reader, refusal, rows, rows_of, source, workbook

SALES = columns(town="string", amount="decimal(9,2)")
TOP = "town,amount\nAyr,10\nEly,20.5\n"
KEPT = [("Ayr", 10), ("Ely", 20.5)]


@pytest.mark.parametrize(
    "last",
    [
        *("Total,30.5", "TOTAL:,99", "Grand total,", ",30.50", "Total sales,30.5", "Summe,30.5"),
        *("TRL,2", "TRL,4", "T,2", "2 rows,", "Count: 2,", "TRL,2,30.5", "(2 rows)", "Total,30.5\n,\n"),
    ],
)
def test_a_total_or_a_trailer_fails_until_it_is_skipped(last):
    assert refusal(f"{TOP}{last}\n", SALES).startswith("totals_row: a.csv: line 4:")
    assert rows(f"{TOP}{last}\n", SALES, skip_footer=1) == KEPT


@pytest.mark.parametrize(
    "content",
    [
        TOP + "Total Foods,7\n",
        TOP + "Rye,30.5\n",
        TOP + "Summerton,30.5\n",
        TOP + ",7\n",
        TOP + "Total,5\nRye,1\n",
        "town,amount\nAyr,0\n,0\n",
        "town,amount\nT,1\nF,5\nT,2\n",
        "amount,town\n1,Ayr\n2,Ely\n3,\n",
        "amount,town\n1,Ayr\n2,Ely\n3,Total Foods\n",
        "amount,town\n1,Total\n2,Partial\n7,Total\n",
        "amount,town\n1,\n4,\n5,\n",
    ],
)
def test_a_row_that_only_resembles_one_loads(content):
    assert len(rows(content, SALES)) == content.count("\n") - 1


def test_a_total_is_found_after_many_blocks(small_blocks):
    content = "town,amount\n" + "Ayr,0.10\n" * 300
    assert refusal(content + ",30\n", SALES).startswith("totals_row: a.csv: line 302:")
    assert len(rows(content + ",31\n", SALES)) == 301
    assert len(rows("town,amount\n" + "Total,1\n" * 99 + "Ayr,1\n", SALES)) == 100


def test_a_total_is_found_in_amounts_that_are_declared_as_text():
    declared = columns(town="string", amount="string")
    assert refusal(TOP + ",30.5\n", declared).startswith("totals_row")
    assert len(rows(TOP + ",31\n", declared)) == 3


def test_a_label_in_an_undeclared_column_counts():
    assert refusal(TOP + "Total,30.5\n", SALES[1:]).startswith("totals_row")


def test_a_total_is_not_quarantined(tmp_path):
    quarantine = {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 9}
    assert refusal("id,name\n1,a\nTotal,\n", quarantine=quarantine).startswith("totals_row")


TABLE = [*KEPT, (None, 30.5)]
FORMATS = {
    "ndjson": "".join(json.dumps({"town": town, "amount": amount}) + "\n" for town, amount in TABLE),
    "excel": workbook(S=[["town", "amount"], *TABLE]),
    "fixed_width": "".join(f"{town or '':4}{amount:5}\n" for town, amount in TABLE),
    "tsv": TOP.replace(",", "\t") + "\t30.5",
}


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_checked_alone_and_among_others(kind):
    declared = [{**SALES[0], "start": 1, "width": 4}, {**SALES[1], "start": 5, "width": 5}]
    files = [source(FORMATS[kind])] * 3
    for result in reader(declared, format=kind).read_whole(files):
        assert isinstance(result, BadInput) and result.code == "totals_row"
    for count, expected in ((0, TABLE), (1, KEPT)):
        readings = reader(declared, format=kind, skip_footer=count).read_whole(files)
        assert list(map(rows_of, readings)) == [expected] * 3


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_footer_need_not_parse_and_its_inner_empty_lines_count(small_blocks, line_end):
    content = "town,amount\n" + "Ayr,10\n" * 50 + 'Note: "gross\n\nPrinted, by, me\n\n,,\n'
    assert rows(content.replace("\n", line_end), SALES, skip_footer=3) == [("Ayr", 10)] * 50


def test_lines_keep_their_numbers_above_a_footer(small_blocks):
    content = b"town,amount\n" + b"Ayr,10\n" * 50 + b"\xff,1\n" + b"Ayr,10\n" * 50
    assert refusal(content, SALES, skip_footer=5).startswith("invalid_encoding: a.csv: line 52:")
