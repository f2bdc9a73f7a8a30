import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from filedge_dagster.readers.types import converter as convert
from tests.readers.support import columns, reader, refusal, rows


def file(*values, delimiter=","):
    return f"id{delimiter}v\n" + "".join(
        '1{}"{}"\n'.format(delimiter, value.replace('"', '""')) for value in values
    )


def values(kind, *texts, delimiter=",", **settings):
    return [
        row[1] for row in rows(file(*texts, delimiter=delimiter), columns(id="integer", v=kind), **settings)
    ]


def cause(kind, *texts, delimiter=",", **settings):
    return refusal(
        file(*texts, delimiter=delimiter), columns(id="integer", v=kind), show_values=True, **settings
    )


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


READ = {
    "integer": {
        "9223372036854775807": 2**63 - 1,
        "007": 7,
        " +5 ": 5,
        "1_000": 1000,
        "12.0": 12,
        "1e3": 1000,
        "1,234": 1234,
        "1 234 567": 1234567,
        "12,34,567": 1234567,
        "(12)": -12,
        "12-": -12,
        "−３": -3,
        "N/A": None,
        "  ": None,
    },
    "float": {
        "1.234": 1.234,
        "0,125": 0.125,
        "1'234.5": 1234.5,
        "1\xa0234,5": 1234.5,
        "0.10000000000000001": 0.1,
        "1.000000000000000056e-01": 0.1,
        "2.50000000000000000000": 2.5,
        "5e-324": 5e-324,
        "-inf": -math.inf,
        "\\N": None,
    },
    "decimal(5,2)": {"999.99": Decimal("999.99"), "1.2300": Decimal("1.23"), "1e2": 100, "0e9": 0},
    "boolean": {"TRUE": True, " no ": False, "1": True, "f": False, "NULL": None},
    "date": dict.fromkeys(
        [
            *("20260525", "2026-W22-1", "2026/5/25", "25.05.2026", "5/25/2026", "25-May-2026"),
            *("Monday, May 25th, 2026", "2026-05-25 00:00:00"),
        ],
        date(2026, 5, 25),
    )
    | {"03/03/2026": date(2026, 3, 3), "0001-01-01": date.min},
    "timestamp": {
        "2026-05-25": datetime(2026, 5, 25),
        "2026-05-25T10:00:00+05:30": utc(2026, 5, 25, 4, 30),
        "2026-05-25 10:00:00 -0400": utc(2026, 5, 25, 14),
        "2026-05-25 10:00:00.123456000 UTC": utc(2026, 5, 25, 10, 0, 0, 123456),
        "2026-05-25T10:00+02:00[Europe/Oslo]": utc(2026, 5, 25, 8),
        "20260525T101112Z": utc(2026, 5, 25, 10, 11, 12),
        "5/25/2026 12:05 AM": datetime(2026, 5, 25, 0, 5),
        "25.05.2026, 1:05:09 pm": datetime(2026, 5, 25, 13, 5, 9),
        "Mon, 25 May 2026 10:00:00 GMT": utc(2026, 5, 25, 10),
    },
    "json": {'{"a": 1.10}': '{"a": 1.10}', "NULL": None},
    "string": {"NA": "NA", " ": " ", "": None},
}
REFUSED = {
    "integer": ["0x1F", "9223372036854775808", "1.5", "1.000", "1.23457E+15", "1e999999", "²", "1,23", "--1"],
    "float": [
        *("1e999", "1e-999", "1" + "0" * 400, "0." + "0" * 400 + "1", "9007199254740993", "nan(1)"),
        *("0.12345678901234567891", "1,234", "$5", "5%", "1,2,3", "1 2"),
    ],
    "decimal(5,2)": ["1000", "1.005", "1e-9", "nan", "9" * 50],
    "boolean": ["2", "maybe"],
    "date": [
        "2026-02-31",
        "31/02/2026",
        "0000-01-01",
        "25/05/26",
        "46167",
        "2026-05-25T00:00:01",
        "03.04.2026",
    ],
    "timestamp": [
        *("2026-05-25T10:00:00.1234567", "2026-05-25T24:00:00", "1712011200000", "2026-05-25 10:00 CET"),
        *("9999-12-31T23:00:00-05:00", "2026-05-25 13:00 PM", "2026-05-25T10:00[Europe/Oslo]"),
    ],
    "json": ["{", '{"a": 1, "a": 2}', "NaN", '"\\u0000"', '"\\ud800"'],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind in READ for text in READ[kind]])
def test_a_value_is_read(kind, text):
    assert values(kind, text) == [READ[kind][text]]


@pytest.mark.parametrize(
    ("kind", "text"), [(kind, text) for kind in REFUSED for text in REFUSED[kind]], ids=lambda text: text[:30]
)
def test_a_value_is_refused_with_its_place(kind, text):
    assert f"a.csv: line 2: column 'v': {repr(text[:40])[:-1]}" in cause(kind, text)


def test_times_with_and_without_an_offset_mix_under_a_timezone():
    texts = ["2026-05-01 16:05:00", "2026-05-01T18:05:00+02:00", "NA", "2026-05-01T16:05:00Z"]
    moment = utc(2026, 5, 1, 16, 5)
    assert values("timestamp", *texts, timezone="UTC") == [moment, moment, None, moment]


def test_a_number_with_two_readings_is_settled_by_its_column_or_a_setting():
    assert values("float", "1,234", "2.5") == [1234, 2.5]
    assert values("float", "1,234", "2,5") == [1.234, 2.5]
    assert values("float", "1.234", "2,5", delimiter=";") == [1234, 2.5]
    assert values("float", "1.234", decimal_mark=",") == [1234]
    assert values("integer", "1.000", "1.234.567") == [1000, 1234567]
    for kind in ("float", "integer", "decimal(9,3)"):
        message = cause(kind, "12", "1.234", delimiter=";")
        assert message.startswith("ambiguous_number: a.csv: line 3") and "decimal_mark" in message


def test_a_column_cannot_have_two_customs():
    assert "line 4: column 'v': '3,5'" in cause("float", "1.5", "2.5", "3,5")
    assert cause("date", "25/03/2026", "03/25/2026").startswith("ambiguous_date")


@pytest.mark.parametrize(
    ("date_format", "text"),
    [
        ("day_first", "03/04/26"),
        ("month_first", "04-03-2026"),
        ("year_first", "26.04.03"),
        ("%d%m%Y", "03042026"),
        ("%d/%m/%Y", "2026-04-03"),
        ("%Y-%d-%m", "2026-03-04"),
    ],
)
def test_date_format_decides(date_format, text):
    assert values("date", text, date_format=date_format) == [date(2026, 4, 3)]
    assert values("timestamp", f"{text} 10:30", date_format=date_format) == [datetime(2026, 4, 3, 10, 30)]


def test_a_pattern_takes_no_31_february():
    assert "'31/02/2026'" in cause("date", "31/02/2026", date_format="%d/%m/%Y")


def test_null_values_may_look_like_numbers():
    assert values("integer", "-999", "5", null_values=["-999"]) == [None, 5]
    assert "'NA'" in cause("integer", "NA", null_values=[])


def test_the_schema():
    schema = reader(columns(id="integer", at="timestamp", data="json", sum="decimal(9,2)")).schema
    assert [(str(field.type), field.nullable) for field in schema] == [
        ("int64", False),
        ("timestamp[us]", True),
        ("string", True),
        ("decimal128(9, 2)", True),
    ]
    assert schema.field("data").metadata == {b"filedge.type": b"json"}


def test_a_clean_file_has_no_value_parsed_in_python(monkeypatch):
    monkeypatch.delattr(convert.Converter, "_parse_each")
    declared = columns(
        id="integer", a="string", b="float", c="boolean", d="date", e="timestamp", f="decimal(9,2)"
    )
    lines = "1,x,0.30000000000000004,True,2026-01-02,2026-01-02T03:04:05Z,1.50\n"
    lines += "2,,NA,,NA,2026-01-02 03:04:05,NA\n"
    assert len(rows("id,a,b,c,d,e,f\n" + lines, declared, timezone="Europe/Oslo")) == 2
