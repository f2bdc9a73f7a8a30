"""Epochs, day numbers, implied decimals, currencies and a column's own null words."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.support import ID_NAME, parquet_file, refusal, rows, workbook

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
CENTS = {"type": "decimal(12,2)", "implied_decimals": 2}
DOLLARS = {"type": "decimal(12,2)", "currency": "$"}
SECONDS = {"type": "timestamp", "date_format": "epoch_seconds"}
DAYS = {"type": "timestamp", "date_format": "spreadsheet"}


def declared(column):
    return [ID_NAME[0], {"source": "v", "required": False, **column}]


def csv(*texts):
    return "id,v\n" + "".join(f'1,"{text}"\n' for text in texts)


def values(content, column, **settings):
    return [value for _, value in rows(content, declared(column), **settings)]


@pytest.mark.parametrize(
    ("column", "text", "expected"),
    [
        (SECONDS, "1767225600.25", NEW_YEAR + timedelta(seconds=0.25)),
        (SECONDS, "-1", datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)),
        (SECONDS, "2026-01-01T00:00:00Z", NEW_YEAR),
        (SECONDS | {"timezone": "Asia/Tokyo"}, "1767225600", NEW_YEAR),
        (SECONDS | {"type": "date"}, "1767225600", date(2026, 1, 1)),
        (DAYS, "46023", datetime(2026, 1, 1)),
        (DAYS, "46023,604167", datetime(2026, 1, 1, 14, 30)),
        (DAYS, "46023.6041724537", datetime(2026, 1, 1, 14, 30, 0, 500_000)),
        (DAYS | {"timezone": "Europe/Oslo"}, "46023", NEW_YEAR - timedelta(hours=1)),
        (DAYS | {"type": "date"}, "59", date(1900, 2, 28)),
        (DAYS | {"type": "date"}, "61", date(1900, 3, 1)),
        (CENTS, "001050", Decimal("10.50")),
        (CENTS, "5-", Decimal("-0.05")),
        (CENTS, " 105+", Decimal("1.05")),
        (CENTS | {"currency": "EUR"}, "EUR1050", Decimal("10.50")),
        (CENTS | {"null_values": ["999999"]}, "999999", None),
        (DOLLARS, "($1,234.50)", Decimal("-1234.50")),
        (DOLLARS, "$-3", -3),
        (DOLLARS, "-$.5", Decimal("-0.5")),
        (DOLLARS, " $ (3.10) ", Decimal("-3.1")),
        (DOLLARS, "3", 3),
        (DOLLARS | {"currency": "€"}, "1.234,50\xa0€", Decimal("1234.50")),
        (DOLLARS | {"currency": "kr."}, "12 Kr.", 12),
        ({"type": "string", "null_values": ["NULL", "-"]}, " - ", None),
        ({"type": "string", "null_values": ["NULL"]}, "Null", "Null"),
        ({"type": "string", "null_values": ["-"]}, "NA", "NA"),
        ({"type": "string", "null_values": ["na"]}, "na", None),
        ({"type": "integer", "null_values": [-999]}, "-999", None),
        ({"type": "date", "null_values": ["9999-12-31"]}, "9999-12-31", None),
    ],
)
def test_a_value_is_read(column, text, expected):
    assert values(csv(text), column) == [expected]


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        (SECONDS, "1767225600000", "Check date_format"),
        (SECONDS, "1.76723E+09", "exponent"),
        (SECONDS, "1767225600.1234567", "microseconds"),
        (SECONDS | {"type": "date"}, "1767225601", "time of day"),
        (DAYS, "60", "not a day"),
        (DAYS, "0", "null_values"),
        (DAYS, "46,023", "thousands"),
        (CENTS, "10.50", "remove implied_decimals"),
        (CENTS, "1" * 13, "too large"),
        (DOLLARS, "€3", "No other currency"),
        (DOLLARS, "CA$3", "No other currency"),
        (DOLLARS, "$3$", "not a number"),
        (DOLLARS, "-$-3", "not a number"),
        (DOLLARS, "$", "not a number"),
        (DOLLARS | {"currency": "kr."}, "12 krx", "not a number"),
        ({"type": "integer", "null_values": []}, "NA", "null_values"),
    ],
)
def test_a_near_miss_is_refused(column, text, cause):
    message = refusal(csv(text), declared(column))
    assert message.startswith("invalid_value: a.csv: line 2") and cause in message


@pytest.mark.parametrize(
    ("column", "number", "expected"),
    [
        (SECONDS, 1767225600, NEW_YEAR),
        (SECONDS | {"date_format": "epoch_millis"}, 1767225600000.0, NEW_YEAR),
        (DAYS, 46023.5, datetime(2026, 1, 1, 12)),
        (CENTS, 1050, Decimal("10.50")),
        (CENTS | {"type": "float"}, 1050.0, 10.5),
        (DOLLARS, 2.5, Decimal("2.5")),
        (DOLLARS | {"null_values": [-999]}, -999, None),
        ({"type": "float", "null_values": ["-9.90"]}, -9.9, None),
    ],
)
def test_a_typed_number_reads_as_its_text_does(column, number, expected):
    files = {
        "ndjson": f'{{"id": 1, "v": {number}}}\n',
        "json": f'[{{"id": 1, "v": {number}}}]',
        "parquet": parquet_file({"id": [1], "v": [number]}),
        "excel": workbook(S=[["id", "v"], [1, number]]),
    }
    assert {name: values(file, column, format=name) for name, file in files.items()} == {
        name: [expected] for name in files
    }


def test_a_typed_time_is_no_epoch():
    file = parquet_file({"id": [1], "v": pa.array([NEW_YEAR], pa.timestamp("ms", "UTC"))})
    assert values(file, SECONDS, format="parquet") == [NEW_YEAR]


def test_the_decimal_mark_is_worked_out_beside_a_currency():
    euros = DOLLARS | {"currency": "€"}
    assert values("id;v\n1;1.234 €\n1;2,50 €\n", euros) == [1234, Decimal("2.5")]
    assert refusal("id;v\n1;1.234 €\n", declared(euros)).startswith("ambiguous_number")


@given(
    st.lists(st.integers(-(10**12) + 1, 10**12 - 1), min_size=1), st.sampled_from(["{:015}", "{:+}", " {}"])
)
def test_implied_decimals_shift_any_number_exactly(numbers, form):
    text = csv(*map(form.format, numbers))
    assert values(text, CENTS) == [Decimal(number) / 100 for number in numbers]
    assert values(text, CENTS | {"type": "float"}) == [number / 100 for number in numbers]


@given(
    st.decimals(0, 10**9, places=2), st.sampled_from(["${:,}", "{} $", "-${}", "(${:,})", "$ {}-", "({:,}$)"])
)
def test_a_currency_changes_no_number(number, form):
    assert values(csv(form.format(number)), DOLLARS) == [-number if set(form) & set("-(") else number]


@given(st.datetimes(datetime(1900, 3, 1), datetime(9999, 1, 1)))
def test_any_time_comes_back_from_its_number(time):
    micros = (time - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    assert values(csv(micros), SECONDS | {"date_format": "epoch_micros"}) == [time.replace(tzinfo=UTC)]
    time = time.replace(microsecond=0)
    days = (time - datetime(1899, 12, 30)) / timedelta(days=1)
    assert values(parquet_file({"id": [1], "v": [days]}), DAYS, format="parquet") == [time]
