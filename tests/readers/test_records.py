"""Header and trailer records, their claims, and `rows_matching`."""

from decimal import Decimal
from fractions import Fraction
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers import parse_total
from filedge_dagster.readers.formats import payload
from filedge_dagster.readers.formats.delimited import parser
from tests.readers.support import ID_NAME, columns, outside, read, reader, refusal, rows, rows_of, source

ID, LINE = ID_NAME[0], outside("file", "line", "integer")
RECORDS = {"header_record": "HDR", "trailer_record": r"TRL,(?P<record_count>\d+)$"}
SUMMED = {"trailer_record": "TRL,(?P<sum_v>.*)"}
BATCH = "HDR\nid,name\n1,a\n2,b\nTRL,2\n"


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (BATCH, None),
        (BATCH.strip(), None),
        (BATCH.replace("\n", "\r\n") + "\x1a", None),
        (BATCH.replace("\n", "\r"), None),
        (BATCH.strip() + "\x1a\r\n", None),
        (f"\n \n{BATCH},,\n\n", None),
        (BATCH.encode("utf-8-sig"), None),
        (BATCH.encode("utf-16"), None),
        (BATCH.encode("cp037"), "cp037"),
    ],
)
def test_records_are_found_however_a_file_is_saved(content, encoding):
    found, report = read(content, encoding=encoding, **RECORDS)
    assert found == [(1, "a"), (2, "b")]
    assert [claim.groups for claim in report.claimed] == [{"record_count": "2"}]


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ("", "header_missing: a.csv: no line"),
        ("HDR\n", "trailer_missing: a.csv: no line"),
        ("\nid,name\nTRL,0\n", "header_missing: a.csv: line 2"),
        (" HDR\nid,name\nTRL,0\n", "header_missing: a.csv: line 1"),
        ("HDR\nid,name\n1,secret\n\n", "trailer_missing: a.csv: line 3"),
        (BATCH + "3,secret", "trailer_missing: a.csv: line 6"),
        ('HDR\nid,name\n1,"open\nTRL,1\n', "bad_quoting: a.csv: line 3"),
        ("HDR\nid,name\nx,a\nTRL,1\n", "invalid_value: a.csv: line 3"),
    ],
)
def test_a_fault_is_named_with_its_line(content, start):
    message = refusal(content, **RECORDS)
    assert message.startswith(start) and "secret" not in message


def test_a_day_without_rows_is_no_blank_file():
    found, report = read("HDR\nTRL,0\n", **RECORDS)
    assert (found, report.blank, report.lines) == ([], False, 2)


def test_the_records_count_among_the_lines_of_header_row_and_skip_footer():
    assert len(rows(BATCH, header_row=2, skip_footer=1, **RECORDS)) == 2
    assert len(rows(BATCH.replace("TRL", "Page 1\nTRL"), skip_footer=2, **RECORDS)) == 2
    assert refusal(BATCH, skip_footer=2, **RECORDS).startswith("missing_footer: a.csv: line 4")


def test_a_file_with_a_trailer_is_not_doubted_for_its_last_row():
    assert rows("HDR\nid,name\n1,Total\nTRL,1\n", **RECORDS) == [(1, "Total")]


def test_a_short_last_row_above_a_trailer_is_no_cut_file(tmp_path):
    quarantine = {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 1}
    assert rows("HDR\nid,name\n1,a\n2\nTRL,2", quarantine=quarantine, **RECORDS) == [(1, "a")]


@given(
    st.lists(st.sampled_from(["row", "long row", "other", "long other", "blank"]), max_size=25),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.integers(8, 80),
)
def test_rows_lines_and_counts_are_true_in_any_mix_of_records(kinds, end, has_header, block):
    lines, expected = ["HDR", *["kind,id,name"] * has_header], []
    for number, kind in enumerate(kinds):
        if "row" in kind:
            expected.append(("D", number, f"a{end}X,b{end}c" if "long" in kind else "a", len(lines) + 1))
        lines += {
            "row": [f"D,{number},a"],
            "long row": [f'D,{number},"a', "X,b", 'c"'],
            "other": ["A,1"],
            "long other": ['A,"a', "D,0,b", 'c"'],
            "blank": [""],
        }[kind]
    text, declared = end.join([*lines, "TRL,0", ""]), [*columns(kind="string"), *ID_NAME]
    keys = {"rows_matching": "^D,", "header_row": None if has_header else 0, **RECORDS}
    with patch.object(payload, "BLOCK_BYTES", block), patch.object(parser, "_HEAD_BYTES", 64):
        found, report = read(text, [*declared, LINE], **keys)
    counts = len(lines) + 1, sum("other" in kind for kind in kinds)
    assert (found, (report.lines, report.other_lines)) == (expected, counts)
    for whole in reader(declared, **keys).read_whole([source(text)] * 2):
        assert rows_of(whole) == [row[:3] for row in expected]
        assert (whole.report.lines, whole.report.other_lines) == counts


def test_other_records_above_the_header_are_no_data():
    found, report = read("B,1\nid,name\n1,a\nB,2\n", rows_matching=r"^\d")
    assert (found, report.other_lines) == ([(1, "a")], 2)
    assert refusal("7,x\nid,name\n1,a\n", rows_matching=r"^\d").startswith("rows_above_header")


def test_rows_matching_in_the_other_formats_of_lines():
    fixed = [{**ID, "start": 2, "width": 3}, LINE]
    assert rows("D001\nA\nD002\n", fixed, format="fixed_width", rows_matching="^(?!A)") == [(1, 1), (2, 3)]
    text = '{"type": "meta"}\n{"id": 1}\n'
    assert rows(text, [ID, LINE], format="ndjson", rows_matching='"id"') == [(1, 2)]


def test_an_expression_that_finds_no_row_is_not_silent():
    _, report = read("id,name\n1,a\n", rows_matching="^D")
    assert [warning.code for warning in report.warnings] == ["no_rows_matched"]


def test_lines_are_counted_for_a_control_file():
    counted = source("id,name\n1,a\n2,b\n\n")._replace(count_lines=True, totals=("id",))
    for together in (1, 2):
        whole = reader().read_whole([counted] * together)[0]
        assert (len(rows_of(whole)), whole.report.lines, whole.report.totals) == (2, 3, {"id": 3})


@given(
    st.one_of(
        st.tuples(st.just("integer"), st.lists(st.integers(-(2**63), 2**63 - 1))),
        st.tuples(st.just("decimal(38,0)"), st.lists(st.integers(10**37, 10**38 - 1))),
        st.tuples(st.just("decimal(9,2)"), st.lists(st.decimals(-(10**6), 10**6, places=2))),
        st.tuples(st.just("float"), st.lists(st.floats(allow_nan=False, allow_infinity=False))),
        st.tuples(st.just("float"), st.lists(st.decimals(-(10**6), 10**6, places=2))),
    )
)
def test_a_sum_is_exact(case):
    kind, numbers = case
    text = "id,v\n" + "".join(f"1,{number}\n" for number in numbers) + "TRL,0\n"
    alone, *together = (
        reader(columns(id="integer", v=kind), **SUMMED).read_whole([source(text)] * n) for n in (1, 2)
    )
    for whole in (*alone, *together[0]):
        assert Fraction(whole.report.totals["v"]) == sum(Fraction(str(number)) for number in numbers)


def test_quarantined_rows_count_in_a_sum(tmp_path):
    declared = [*ID_NAME, {"source": "v", "type": "decimal(4,2)", "min": 0}]
    bad = ["x,a,2", "1,a,-4", "1,a,1000.005", "1,a,none", "1,Lee,Bo,16"]
    quarantine = {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 9}
    _, report = read(
        "\n".join(["id,name,v", "1,a,1", *bad, "TRL,0"]), declared, quarantine=quarantine, **SUMMED
    )
    assert (report.rows, report.totals) == (1, {"v": Decimal("1015.005")})


@pytest.mark.parametrize(
    ("column", "mark", "text", "total"),
    [
        ({"type": "decimal(4,2)"}, None, " 1,234,567.50", "1234567.5"),
        ({"type": "decimal(4,2)"}, None, "1.234", "1.234"),
        ({"type": "decimal(4,2)"}, ",", "1.234", "1234"),
        ({"type": "integer"}, None, "1.000", "1000"),
        ({"type": "float", "currency": "$"}, None, "($5.10)", "-5.1"),
        ({"type": "decimal(4,2)", "implied_decimals": 2}, None, "00012345678-", "-123456.78"),
        ({"type": "decimal(4,2)", "implied_decimals": 2}, None, "30.50", "30.5"),
    ],
)
def test_a_total_is_read_as_its_columns_values_are(column, mark, text, total):
    settings = ReadSettings(columns=[{"source": "v", **column}])
    assert parse_total(settings, "v", text, {"columns": {"v": {"decimal_mark": mark}}}) == Decimal(total)
    with pytest.raises(ValueError, match="not a number"):
        parse_total(settings, "v", "12x")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"trailer_record": "(?P<sum_idd>.)"}, "Did you mean 'id'"),
        ({"trailer_record": "(?P<sum_name>.)"}, "integer, decimal or float"),
        ({"header_record": "(?P<recordcount>.)"}, "Did you mean 'record_count'"),
        ({"header_record": "H", "header_row": 1}, "line 1 is the header_record"),
        ({"rows_matching": "("}, "not a regular expression"),
        ({"trailer_record": "T", "format": "excel"}, "lines of text"),
    ],
)
def test_a_claim_that_cannot_be_checked_is_the_configs_fault(keys, cause):
    with pytest.raises(ValueError, match=cause):
        reader(**keys)
