"""Reads dates and times that are written as numbers: epochs, and the day numbers of spreadsheets."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import matches, only_where

_MICROS = {"epoch_seconds": 10**6, "epoch_millis": 10**3, "epoch_micros": 1, "spreadsheet": 86_400 * 10**6}
_WHOLE = {
    "epoch_seconds": "^[0-9]{1,11}$",
    "epoch_millis": "^[0-9]{1,14}$",
    "epoch_micros": "^[0-9]{1,17}$",
    "spreadsheet": "^[1-9][0-9]{2,5}$",
}
"""The whole numbers that certainly lie within the calendar."""
_NUMBER = re.compile(r"[-+]?[0-9]{1,20}(?:[.,][0-9]{1,30})?(?P<exponent>[eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[0-9]{1,3}[.,][0-9]{3}")
_EXACT = Context(prec=80)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_ZERO = datetime(1899, 12, 30)
_EPOCH_DAY = 25_569
_FALSE_LEAP_DAY = 60
"""Spreadsheets count 29 February 1900, which never was."""


def read(text: str, date_format: str, native: bool) -> datetime | None:
    """Returns the time that a number stands for, or None if the text is no number. Raises `ValueError`.

    An epoch gives a time in UTC, and a day number one without a zone.
    """
    if not (found := _NUMBER.fullmatch(text := text.strip())):
        return None
    if found["exponent"] and not native:
        raise ValueError("has lost digits to exponent notation. Export the column as text")
    if _GROUPED.fullmatch(text) and not native:
        raise ValueError("may have a decimal mark or a thousands mark. Write it without grouping")
    number = Decimal(text.replace(",", "."))
    try:
        return _from_day_number(number) if date_format == "spreadsheet" else _from_epoch(number, date_format)
    except OverflowError:
        raise ValueError(f"lies outside the years 1 to 9999 as {date_format}. Check date_format") from None


def _from_epoch(number: Decimal, date_format: str) -> datetime:
    micros = _EXACT.multiply(number, _MICROS[date_format])
    if micros != int(micros):
        raise ValueError("would lose digits, since a timestamp keeps microseconds. Use type string")
    return _EPOCH + timedelta(microseconds=int(micros))


def _from_day_number(number: Decimal) -> datetime:
    if number < 1 or int(number) == _FALSE_LEAP_DAY:
        raise ValueError("is not a day of the calendar. If it means no value, add it to null_values")
    # Spreadsheets keep milliseconds, which take nine decimals of a day.
    step = 1000 if int(_EXACT.normalize(number).as_tuple().exponent) < -8 else 10**6
    micros = round(_EXACT.multiply(number, _MICROS["spreadsheet"] // step)) * step
    return _DAY_ZERO + timedelta(days=number < _FALSE_LEAP_DAY, microseconds=micros)


def cast_whole_numbers(texts: pa.Array, date_format: str) -> pa.Array:
    """Returns the times of the plain whole numbers, without a zone, and null for the other cells."""
    numbers = pc.cast(only_where(matches(texts, _WHOLE[date_format]), texts), pa.int64())
    if date_format == "spreadsheet":
        numbers = pc.subtract(numbers, _EPOCH_DAY)
    return pc.multiply(numbers, _MICROS[date_format]).view(pa.timestamp("us"))
