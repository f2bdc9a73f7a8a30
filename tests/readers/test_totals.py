import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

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


@pytest.mark.parametrize("last", ["Total sales,31", "Total sales,30.00", "Total sales,30.51"])
def test_a_rounded_sum_is_a_total_only_under_a_label(last):
    assert refusal(f"{TOP}{last}\n", SALES).startswith("totals_row")
    assert len(rows(f"{TOP}{last.replace('Total sales', '')}\n", SALES)) == 3
    assert len(rows(f"{TOP}Total sales,32\n", SALES)) == 3


def test_a_lone_row_with_a_short_code_is_no_trailer():
    declared = columns(code="string", n="integer", name="string")
    assert rows("code,n,name\nz,0,\n", declared) == [("z", 0, None)]
    assert rows("code,n,name\nZ,0,Ann\n", declared) == [("Z", 0, "Ann")]
    for trailer in ("Z,0,", "TRL,0,"):
        assert refusal(f"code,n,name\n{trailer}\n", declared).startswith("totals_row")


@pytest.mark.parametrize("label", ["Subtotal", "North total", "ZWISCHENSUMME"])
@pytest.mark.parametrize("size", [2, 60])
def test_a_subtotal_fails_until_it_is_declared_data(small_blocks, label, size):
    content = "town,amount\n" + ("Ayr,1.5\n" * size + f"{label},{size * 1.5}\n") * 3 + "Rye,1\n"
    assert refusal(content, SALES).startswith(f"subtotal_row: a.csv: line {size + 2}:")
    assert [each.code for each in reader(SALES).read_whole([source(content)] * 2)] == ["subtotal_row"] * 2
    assert (
        len(rows(content, SALES, skip_footer=0)) == len(rows(content, SALES, accepted=True)) == size * 3 + 4
    )


@pytest.mark.parametrize(
    "content",
    [
        TOP + "Subtotal,7\nRye,1\n",
        TOP + "Totally Toys,30.5\nRye,1\n",
        "town,amount\nAyr,5\nTotal Foods,5\nRye,1\n",
        "amount,town\n1,Ayr\n2,Ely\n3,Total Foods\n4,Rye\n",
        "town,amount\nPart,1\nPart,1\nTotal,2\nPart,4\nTotal,1\nTotal,3\nPart,1\n",
    ],
)
def test_a_row_that_only_resembles_a_subtotal_loads(content):
    assert len(rows(content, SALES)) == content.count("\n") - 1


@pytest.mark.parametrize("declared", [SALES, []])
def test_parquet_is_checked_too(declared):
    def saved(*towns):
        out = io.BytesIO()
        times = pa.array(range(len(towns)), pa.timestamp("ns"))
        parquet.write_table(
            pa.table({"town": towns, "amount": [10, 20.5, 30.5, 1][: len(towns)], "at": times}), out
        )
        return out.getvalue()

    total, subtotal = saved("Ayr", "Ely", "Total"), saved("Ayr", "Ely", "Subtotal", "Rye")
    assert refusal(total, declared, format="parquet").startswith("totals_row")
    assert refusal(subtotal, declared, format="parquet").startswith("subtotal_row")
    for content, settings in ((total, {"skip_footer": 0}), (saved("Ayr", "Ely", "Rye"), {})):
        assert (
            reader(declared, format="parquet", **settings).read_whole([source(content)])[0].report.rows == 3
        )


WHOLE = [*KEPT, ("Rye", 7)]
WITHOUT_FOOTER = {
    "csv": TOP + "Rye,7\n",
    "ndjson": "".join(json.dumps({"town": town, "amount": amount}) + "\n" for town, amount in WHOLE),
    "excel": workbook(S=[["town", "amount"], *WHOLE]),
    "fixed_width": "".join(f"{town:4}{amount:5}\n" for town, amount in WHOLE),
}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("kind", WITHOUT_FOOTER)
def test_a_file_without_its_footer_fails_and_loads_whole_once_accepted(kind, count):
    declared = [{**SALES[0], "start": 1, "width": 4}, {**SALES[1], "start": 5, "width": 5}]
    content, settings = WITHOUT_FOOTER[kind], {"format": kind, "skip_footer": count}
    for result in reader(declared, **settings).read_whole([source(content)] * 2):
        assert isinstance(result, BadInput) and result.code == "missing_footer"
    assert rows(content, declared, accepted=True, **settings) == WHOLE


def test_a_missing_footer_is_noticed_with_keys_dates_and_gaps(small_blocks):
    declared = columns(id="integer", day="date", paid="boolean", note="string")
    content = (
        "id,day,paid,note\n" + "".join(f"{n},25/03/2026,T,\n" for n in range(1, 50)) + "50,03/04/2026,T,"
    )
    assert refusal(content, declared, skip_footer=1).startswith("missing_footer: a.csv: line 51:")
    assert refusal("1,Ann\n", header_row=0, skip_footer=1).startswith("missing_footer: a.csv: line 1:")


@pytest.mark.parametrize(
    "footer",
    [
        *("All towns,99", "Razem,31", "Average,15.25", "Closing balance,1200", "X,2", "999,17", ",99"),
        *("Rye,", "Rye,soon", "Made by Ann", 'Rye,"7', "Rye,7,8", "town,amount"),
    ],
)
@pytest.mark.parametrize("accepted", [False, True])
def test_a_real_footer_is_dropped_without_a_question(footer, accepted):
    assert rows(f"{TOP}{footer}\n", SALES, skip_footer=1, accepted=accepted) == KEPT


def test_a_footer_is_dropped_from_a_table_of_text_and_after_one_record_type():
    assert len(rows(TOP + "Rye,7\n", columns(town="string", amount="string"), skip_footer=1)) == 2
    assert len(rows("town,amount\nD,5\nD,6\nE,4711\n", SALES, skip_footer=1)) == 2
