import io
import re
import zipfile
from datetime import date
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.chart import BarChart

from tests.readers.support import columns, read, refusal, rows, saved, workbook

MAIN = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
TWO_ROWS = workbook(S=[["id", "name"], [1, "a"], [2, "b"]])


def edited(content, change, rename=str, added=()):
    """The workbook with `change` applied to the XML of each part."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in {
            **{name: change(old.read(name)) for name in old.namelist()},
            **dict(added),
        }.items():
            new.writestr(rename(name), data)
    return out.getvalue()


def with_rows(xml, strings=(), count=None, content=TWO_ROWS):
    """A workbook with the header `id, name`, these rows below it, and these shared strings."""
    kind = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships/sharedStrings"
    link = b'<Relationship Id="s" Type="%s" Target="sharedStrings.xml"/></Relationships>' % kind
    head = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in ("id", "name"))
    body = f"<sheetData><row>{head}</row>{xml}</sheetData>".encode()
    items = "".join(f"<si>{string}</si>" for string in strings)
    table = f'<sst xmlns="{MAIN.decode()}" uniqueCount="{count or len(strings)}">{items}</sst>'

    def change(part):
        part = part.replace(b"</Relationships>", link) if b"styles.xml" in part else part
        return re.sub(rb"<sheetData>.*</sheetData>", lambda _: body, part)

    return edited(content, change, added={"xl/sharedStrings.xml": table})


def name_in(cell, strings=(), **options):
    return rows(with_rows(f"<row><c><v>1</v></c>{cell}</row>", strings, **options), format="excel")[0][1]


def formatted(value, code, kind="string", from_1904=False):
    book = openpyxl.Workbook()
    book.active.append(["v"])
    book.active.append([value])
    book.active["A2"].number_format = code if isinstance(code, str) else "0.00"
    content = saved(book)
    if isinstance(code, int):
        content = edited(content, lambda xml: xml.replace(b'numFmtId="2"', b'numFmtId="%d"' % code))
    if from_1904:
        content = edited(content, lambda xml: xml.replace(b"<workbookPr ", b'<workbookPr date1904="true" '))
    return rows(content, columns(v=kind), format="excel")[0][0]


def merged(lines, *ranges):
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=lines)))
    for cells in ranges:
        book.active.merge_cells(cells)
    return saved(book)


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
    error = workbook(S=[["id"], [], ["#DIV/0!"]])
    assert "row 3: column 'id': '#DIV/0!'" in refusal(error, format="excel", show_values=True)
    message = refusal(workbook(S=[["id", "name"], [1, "=A2"]]), format="excel")
    assert message.startswith("formula_without_value: a.csv: row 2")
    twice = workbook(S=[["id", "name"], [1, "a"], ["id", "name"]])
    assert refusal(twice, format="excel").startswith("repeated_header: a.csv: row 3")


def strict(xml):
    relations = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    xml = xml.replace(relations, b"http://purl.oclc.org/ooxml/officeDocument/relationships")
    return xml.replace(MAIN, b"http://purl.oclc.org/ooxml/spreadsheetml/main")


def prefixed(xml):
    if b"<sheetData" not in xml:
        return xml
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


FORMS = {
    "strict": (strict, str),
    "prefixed": (prefixed, str),
    "indented": (lambda xml: xml.replace(b"><", b">\n  <"), str),
    "no positions": (lambda xml: re.sub(rb' r="[A-Z]*\d+"', b"", xml), str),
    "too small a size": (lambda xml: xml.replace(b'ref="A1:B3"', b'ref="A1:A2"'), str),
    "empty fill": (lambda xml: re.sub(rb"<fill>.*?</fill>", b"<fill/>", xml), str),
    "part names in capitals": (bytes, lambda name: name.replace("sheet1", "Sheet1").replace("sty", "Sty")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("stray", [False, True])
def test_forms_that_spreadsheets_open(form, stray):
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=[["id", "name"], [1, "a"], [2, 7]])))
    book.active["B3"].number_format = "000"
    if stray:
        book.active["XFD1048576"] = " "
    assert rows(edited(saved(book), *FORMS[form]), format="excel") == [(1, "a"), (2, "007")]


def test_escapes_are_undone_once():
    text = "<t>a_x000D_b_x005F_x000D_</t>"
    assert name_in('<c t="s"><v>0</v></c>', [text]) == "a\rb_x000D_"
    assert name_in(f'<c t="inlineStr"><is>{text}</is></c>') == "a\rb_x000D_"


def test_a_false_count_of_strings_allocates_nothing():
    assert name_in('<c t="s"><v>0</v></c>', ["<t>a</t>"], count=10**12) == "a"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', "#DIV/0!"),
        ("<c><v>9007199254740993</v></c>", "9007199254740993"),
        ('<c t="str"><f>""</f><v></v></c>', None),
        ("<c><f>1+1</f><v>2</v></c>", "2"),
        ('<c t="d"><v>2026-05-25</v></c>', "2026-05-25"),
    ],
)
def test_values_as_they_are_saved(cell, expected):
    assert name_in(cell) == expected


def test_zeros_that_a_library_saves_for_formulas_are_no_results():
    row = "<row><c><v>1</v></c><c><f>A2</f><v>0</v></c></row>"
    assert refusal(with_rows(row), format="excel").startswith("formula_without_value: a.csv: row 2")
    calculated = edited(with_rows(row), lambda xml: xml.replace(b'fullCalcOnLoad="1"', b""))
    assert rows(calculated, format="excel") == [(1, "0")]
    assert rows(with_rows(row + row.replace(">0<", ">5<")), format="excel") == [(1, "0"), (1, "5")]


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (501, "00000", "00501"),
        (123456, "00000", "123456"),
        (-7, "000;-000", "-007"),
        (21340001, "00000\\-0000", "02134-0001"),
        (12345678, "000-00-0000", "012-34-5678"),
        (501, "[<=99999]00000;00000-0000", "00501"),
        (5010001, "[<=99999]00000;00000-0000", "00501-0001"),
        (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
        (612345678, '"0"#', "0612345678"),
        (42, '[Blue]"INV-"0000_)', "INV-0042"),
        (1234567890, "000.000.000-00", "012.345.678-90"),
        (1.5, "000.00", "001.50"),
        (1.234, "000.00", "001.234"),
        (5, "#,##0.00", "5"),
        (5, '0 "days"', "5"),
        (0.05, "00%", "0.05"),
        (5, "General", "5"),
        (0.5, "h:mm", "12:00:00"),
        (1, "hh:mm", "24:00:00"),
        (1, 20, "24:00:00"),
        (1.5, "[h]:mm", "36:00:00"),
        (-0.0625, 46, "-01:30:00"),
        (46167.5, "h:mm", "2026-05-25T12:00:00"),
        (46167.25, "d/m/yy h:mm AM/PM", "2026-05-25T06:00:00"),
        (59, "yyyy-mm-dd", "1900-02-28T00:00:00"),
        (-1, "yyyy-mm-dd", "-1"),
        (1e8, "yyyy-mm-dd", "100000000"),
    ],
)
def test_number_formats_in_a_text_column(value, code, expected):
    assert formatted(value, code) == expected


@pytest.mark.parametrize("code", [14, 27, 31, 34, 36, 57, 58, '[$-411]ggge"年"m"月"d"日"', "mmm"])
def test_date_formats(code):
    assert formatted(46167, code, "date") == date(2026, 5, 25)
    assert formatted(46167 - 1462, code, "date", from_1904=True) == date(2026, 5, 25)


def test_a_padded_number_is_a_number_in_a_number_column():
    assert formatted(21340001, "00000-0000", "integer") == 21340001


def test_merged_cells_give_their_value_to_every_cell():
    lines = [["Stock"], ["id", "a", "b"], [1, "Kent", "x"], [2, None, "y"], [3, "both"], [4], [5, "tall"]]
    content = merged(lines, "A1:C1", "B3:B4", "B5:C6", "A7:A8", "B7:B8")
    assert rows(content, columns(id="integer", a="string", b="string"), format="excel") == [
        (1, "Kent", "x"),
        (2, "Kent", "y"),
        (3, "both", "both"),
        (4, "both", "both"),
        (5, "tall", None),
    ]


def test_a_header_of_two_rows_with_merged_cells():
    content = merged([["id", "name", "Amount"], [None, None, "net", "tax"], [1, "a", 5, 6]], "A1:A2", "B1:B2")
    assert rows(content, format="excel") == [(1, "a")]
    assert rows(content, columns(id="integer", net="integer!"), format="excel") == [(1, 5)]


def test_a_far_away_cell_is_read_where_it_is():
    far = '<row r="1048576"><c r="A1048576"><v>9</v></c><c r="XFD1048576"><v>1</v></c></row>'
    found, report = read(with_rows('<row><c r="A2"><v>1</v></c></row>' + far), format="excel")
    assert found == [(1, None), (9, None)]
    assert "16384" in report.warnings[0].message


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: xml.replace(b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet'),
        lambda xml: xml.decode().encode("utf-16") if b"<sheetData" in xml else xml,
        lambda xml: xml.replace(b"</row>", b"<c/>" * 20_000 + b"</row>"),
        lambda xml: xml.partition(b'<row r="3"')[0],
        lambda xml: xml.replace(b'r="A2"', b'r="4111-1111"'),
        lambda xml: xml.replace(b't="n"><v>2', b't="s"><v>4111'),
    ],
    ids=["entities", "UTF-16", "too wide", "cut off", "no position", "no such string"],
)
def test_a_damaged_sheet_is_refused_without_its_content(change):
    message = refusal(edited(TWO_ROWS, change), format="excel")
    assert message.startswith("corrupt_file") and "4111" not in message


def test_a_part_that_is_larger_than_it_says_is_refused():
    out = io.BytesIO(TWO_ROWS)
    with zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "<sst/>" + " " * 1000)
        member = archive.getinfo("xl/sharedStrings.xml")
        member.file_size, member.CRC = 6, zipfile.crc32(b"<sst/>")
    assert refusal(out.getvalue(), format="excel").startswith("corrupt_file")


def test_a_footer_is_skipped():
    content = workbook(S=[["id", "name"], [1, "a"], [], ["Printed by", "me"], [" "]])
    assert rows(content, format="excel", skip_footer=1) == [(1, "a")]


def test_totals_are_refused_by_a_label_in_any_column_and_the_hint_works():
    content = workbook(S=[["region", "id"], ["North", 5], ["South", 6], ["Total", 11]])
    message = refusal(content, columns(id="integer"), format="excel")
    assert message.startswith("totals_row: a.csv: row 4") and "skip_footer: 1" in message
    assert rows(content, columns(id="integer"), format="excel", skip_footer=1) == [(5,), (6,)]


def test_a_sheet_without_a_header():
    content = workbook(S=[[1, "a"], [2, "b"]])
    assert "header_row: 0" in refusal(content, format="excel")
    assert rows(content, format="excel", header_row=0) == [(1, "a"), (2, "b")]
