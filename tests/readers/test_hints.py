"""Each refusal names a remedy, and following it gives the right rows."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import pytest

from filedge_dagster.readers import DOUBTS
from tests.readers.support import ID_NAME, columns, refusal, rows, workbook


class Case(NamedTuple):
    content: str | bytes
    code: str
    hint: str
    remedy: dict[str, Any]
    expected: list[tuple]
    settings: dict[str, Any] = {}  # noqa: RUF012


def value(kind, text, code, hint, remedy, expected, **column):
    """A case of one value. A `remedy` that is text is another type."""
    declared = [ID_NAME[0], {"source": "v", "type": kind, **column}]
    if isinstance(remedy, str):
        remedy = {"declared": columns(id="integer", v=remedy)}
    return Case(f"id|v\n1|{text}\n", code, hint, remedy, [(1, expected)], {"declared": declared})


def fixed(**settings):
    town = {"source": "town", "type": "string", "start": 1, "width": 8}
    number = {"source": "n", "type": "integer", "start": 9, "width": 4}
    return {"format": "fixed_width", "declared": [town, number], **settings}


AYR = [(1, "Ayr")]
RENAMED = {"declared": [ID_NAME[0], {**ID_NAME[1], "aliases": ["town"]}]}
BYTES = {"width_unit": "bytes"}
WITH_ZONE_NAME = "%Y-%m-%d %H:%M %Z"
SUMMED = [(1, "Ayr"), (4, "Ely"), (5, "Total"), (6, "Rye")]
CASES = {
    "cp1252": Case(
        "id,name\n1,Zoë\n".encode("cp1252"),
        "invalid_encoding",
        "cp1252",
        {"encoding": "cp1252"},
        [(1, "Zoë")],
    ),
    **{
        name: Case("id,name\n1,Ayr\n".encode(name), "invalid_encoding", name, {"encoding": name}, AYR)
        for name in ("utf-16-le", "utf-16-be", "utf-32")
    },
    "renamed": Case("id,town\n1,Ayr\n", "columns_changed", "aliases", RENAMED, AYR),
    "renamed and required": Case(
        "id,town\n1,Ayr\n",
        "missing_column",
        "aliases",
        RENAMED,
        AYR,
        {"declared": columns(id="integer", name="string!")},
    ),
    "renamed on a sheet": Case(
        workbook(S=[["id", "town"], [1, "Ayr"]]),
        "columns_changed",
        "aliases",
        RENAMED,
        AYR,
        {"format": "excel"},
    ),
    "renamed keys": Case(
        '{"name": "Ely"}\n{"Town": "Ayr"}\n',
        "columns_changed",
        "aliases",
        {"declared": RENAMED["declared"][1:]},
        [("Ely",), ("Ayr",)],
        {"format": "ndjson", "declared": ID_NAME[1:]},
    ),
    "one gone and one new": Case(
        "id,age\n1,7\n", "columns_changed", "on_new_column: ignore", {"on_new_column": "ignore"}, [(1, None)]
    ),
    "a new column": Case(
        "id,name,age\n1,Ayr,7\n",
        "columns_changed",
        "warn",
        {"on_new_column": "warn"},
        AYR,
        {"on_new_column": "fail"},
    ),
    "a long line": Case(
        f"id,name\n1,{'a' * 20}\n2,{'b' * 30}\n",
        "limit_exceeded",
        "limits.line_bytes: 32",
        {"limits": {"line_bytes": 32}},
        [(1, "a" * 20), (2, "b" * 30)],
        {"limits": {"line_bytes": 10}},
    ),
    "no header": Case("1;Ayr\n", "no_declared_columns", "header_row: 0", {"header_row": 0}, AYR),
    "no header on a sheet": Case(
        workbook(S=[[1, "Ayr"]]),
        "no_declared_columns",
        "header_row: 0",
        {"header_row": 0},
        AYR,
        {"format": "excel"},
    ),
    "a header after all": Case(
        "id,name\n1,Ayr\n",
        "repeated_header",
        "Remove header_row",
        {"header_row": None},
        AYR,
        {"header_row": 0},
    ),
    "two separators": Case(
        "1;Ayr, UK\n",
        "ambiguous_delimiter",
        "delimiter",
        {"delimiter": ";"},
        [(1, "Ayr, UK")],
        {"header_row": 0},
    ),
    "a rare separator": Case("id:name\n1:Ayr\n", "no_declared_columns", "delimiter", {"delimiter": ":"}, AYR),
    "a full title": Case(
        "Towns,May\nid,name\n1,Ayr\n", "rows_above_header", "header_row: 2", {"header_row": 2}, AYR
    ),
    "a footer": Case(
        "id,name\n1,Ayr\nPrinted today\n", "wrong_cell_count", "skip_footer", {"skip_footer": 1}, AYR
    ),
    "a total": Case("id,name\n1,Ayr\nTotal,\n", "totals_row", "skip_footer: 1", {"skip_footer": 1}, AYR),
    "a firm": Case("id,name\n1,Total\n", "totals_row", "skip_footer: 0", {"skip_footer": 0}, [(1, "Total")]),
    "a subtotal": Case(
        "name,id\nAyr,1\nEly,4\nTotal,5\nRye,6\n",
        "subtotal_row",
        "skip_footer: 0",
        {"skip_footer": 0},
        SUMMED,
    ),
    "no footer": Case(
        "id,name\n1,Ayr\n",
        "missing_footer",
        "unset skip_footer",
        {"skip_footer": None},
        AYR,
        {"skip_footer": 1},
    ),
    "two totals": Case(
        "id,name\n1,Ayr\nSubtotal,\nTotal,\n",
        "totals_row",
        "Raise skip_footer",
        {"skip_footer": 2},
        AYR,
        {"skip_footer": 1},
    ),
    "escaped quotes": Case(
        'id,name\n1,"3\\" C:\\tmp"\n2,"nut"\n',
        "bad_quoting",
        "escape: '\\'",
        {"escape": "\\"},
        [(1, '3" C:\\tmp'), (2, "nut")],
    ),
    "escaped quotes around a separator": Case(
        'id,name\n1,"\\",\\""\n', "wrong_cell_count", "escape", {"escape": "\\"}, [(1, '","')]
    ),
    "plain quotes": Case(
        'id,name\n1,"a" b\n', "bad_quoting", "quoting: false", {"quoting": False}, [(1, '"a" b')]
    ),
    "padded in bytes": Case(
        "Basel   1250  \nZürich 1250  \n",
        "ambiguous_width",
        "width_unit: bytes",
        BYTES,
        [("Basel", 1250), ("Zürich", 1250)],
        fixed(),
    ),
    "padded in bytes of Shift JIS": Case(
        "Kobe    1250\n東京    1250\n".encode("shift_jis"),
        "ambiguous_width",
        "width_unit: bytes",
        BYTES,
        [("Kobe", 1250), ("東京", 1250)],
        fixed(encoding="shift_jis"),
    ),
    "one line padded in bytes": Case(
        "Zürich 1250\n", "short_line", "width_unit: bytes", BYTES, [("Zürich", 1250)], fixed()
    ),
    "padded in characters": Case(
        "Zürich  1250\nBasel   1250 \n",
        "ambiguous_width",
        "width_unit: characters",
        {"width_unit": "characters"},
        [("Zürich", 1250), ("Basel", 1250)],
        fixed(),
    ),
    "a short trailer": Case(
        "Basel   1250\nTRL1\n", "short_line", "skip_footer", {"skip_footer": 1}, [("Basel", 1250)], fixed()
    ),
    "a short title": Case(
        "Towns\nBasel   1250\n", "short_line", "header_row", {"header_row": 1}, [("Basel", 1250)], fixed()
    ),
    "a fixed header": Case(
        "TOWN    N   \nBasel   1250\n",
        "repeated_header",
        "header_row: 1",
        {"header_row": 1},
        [("Basel", 1250)],
        fixed(),
    ),
    "thousands": value("float", "12.500", "ambiguous_number", "decimal_mark", {"decimal_mark": ","}, 12500),
    "three decimals": value(
        "float", "12.500", "ambiguous_number", "decimal_mark", {"decimal_mark": "."}, 12.5
    ),
    "a dash": value(
        "float", "-", "invalid_value", "null_values", {"null_values": ["-"]}, None, required=False
    ),
    "no value": value("float", "", "missing_value", "required: false", "float", None),
    "a fraction": value("integer", "1.5", "invalid_value", "float", "float", 1.5),
    "65 bits": value("integer", 2**64, "invalid_value", "decimal(38,0)", "decimal(38,0)", 2**64),
    "54 bits": value("float", 2**53 + 1, "invalid_value", "decimal", "decimal(20,0)", 2**53 + 1),
    "scale": value("decimal(4,1)", "1.25", "invalid_value", "scale", "decimal(4,2)", Decimal("1.25")),
    "precision": value("decimal(2,1)", "10", "invalid_value", "precision", "decimal(3,1)", 10),
    "not JSON": value("json", "{", "invalid_value", "type string", "string", "{"),
    "order": value(
        "date", "03/04/2026", "ambiguous_date", "date_format", {"date_format": "day_first"}, date(2026, 4, 3)
    ),
    "short year": value(
        "date", "25/04/26", "invalid_value", "date_format", {"date_format": "day_first"}, date(2026, 4, 25)
    ),
    "a time": value(
        "date", "2026-04-03 10:00", "invalid_value", "timestamp", "timestamp", datetime(2026, 4, 3, 10)
    ),
    "a zone's name": value(
        "timestamp",
        "2026-11-01 01:30 EST",
        "invalid_value",
        "timezone",
        {"timezone": "America/New_York"},
        datetime(2026, 11, 1, 6, 30, tzinfo=UTC),
        date_format=WITH_ZONE_NAME,
    ),
    "no header record": Case(
        "id,name\n1,Ayr\n",
        "header_missing",
        "header_record",
        {"header_record": None},
        AYR,
        {"header_record": "HDR"},
    ),
    "no trailer record": Case(
        "id,name\n1,Ayr\n",
        "trailer_missing",
        "trailer_record",
        {"trailer_record": None},
        AYR,
        {"trailer_record": "TRL"},
    ),
    "other records": Case(
        "<a><b><id>1</id><name>Ayr</name></b></a>",
        "records_not_found",
        "records",
        {"records": "b"},
        AYR,
        {"format": "xml", "records": "c"},
    ),
    "a currency": value(
        "float",
        "$5",
        "invalid_value",
        "currency",
        {"declared": [ID_NAME[0], {"source": "v", "type": "float", "currency": "$"}]},
        5,
    ),
    "a day number": value(
        "date", "46023", "invalid_value", "spreadsheet", {"date_format": "spreadsheet"}, date(2026, 1, 1)
    ),
    "an epoch": value(
        "date",
        "1767225600000",
        "invalid_value",
        "epoch_millis",
        {"date_format": "epoch_millis"},
        date(2026, 1, 1),
    ),
    "mixed times": Case(
        "at\n2026-07-01 09:00\n2026-07-01T07:00Z\n",
        "ambiguous_time",
        "timezone",
        {"timezone": "Europe/Oslo"},
        [(datetime(2026, 7, 1, 7, tzinfo=UTC),)] * 2,
        {"declared": columns(at="timestamp")},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_following_the_hint_gives_the_right_rows(name):
    case = CASES[name]
    message = refusal(case.content, **case.settings)
    assert message.startswith(case.code) and case.hint in message
    assert rows(case.content, **case.settings | case.remedy) == case.expected


def test_quoting_false_is_not_advised_where_it_would_store_quotes():
    message = refusal('id,name\n1,"nut"\n2,"3" wide"\n')
    assert "quoting: false" not in message and "twice" in message
    assert rows('id,name\n1,"nut"\n2,"3"" wide"\n') == [(1, "nut"), (2, '3" wide')]


ACCEPTED = {"renamed": [(1, None)], "a firm": [(1, "Total")], "a full title": AYR, "thousands": [(1, 12.5)]}
ACCEPTED |= {
    "a subtotal": SUMMED,
    "no footer": AYR,
    "no header record": AYR,
    "no trailer record": AYR,
    "other records": [],
}


def test_an_accepted_file_passes_each_doubt():
    assert {CASES[name].code for name in ACCEPTED} == DOUBTS
    for name, expected in ACCEPTED.items():
        assert rows(CASES[name].content, accepted=True, **CASES[name].settings) == expected


@pytest.mark.parametrize("name", ["a total", "a fraction", "order", "mixed times", "cp1252"])
def test_an_accepted_file_must_still_fit_its_types(name):
    assert refusal(CASES[name].content, accepted=True, **CASES[name].settings).split(":")[0] not in DOUBTS
