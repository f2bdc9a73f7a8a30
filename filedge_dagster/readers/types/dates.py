"""Parses dates and times as people write them. A value is read exactly, or raises `ValueError`."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

ORDERS = ("day_first", "month_first")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {key: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for key in (name, name[:3])} | {"sept": 9}
_FLAGS = re.ASCII | re.IGNORECASE
_OFFSET = r"(?: ?(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d))?)?"
_ZONE = rf"(?: ?(?:Z|UTC|GMT))?{_OFFSET}(?:\[[\w/+-]+\])?"
_CLOCK = re.compile(
    r"(?:T|,? +)(?P<hour>\d\d?)(?P<colon>:?)(?P<minute>\d\d)"
    r"(?:(?P=colon)(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"(?: ?(?P<half>[AP])M)?{_ZONE}$",
    _FLAGS,
)
_HOUR_ONLY = re.compile(r"^(\d{4}-\d\d-\d\d[T ]\d\d)(?=$|Z|[-+])", _FLAGS)
_ISO_OTHER = re.compile(r"[12]\d{7}|\d{4}-?W\d\d-?\d", re.ASCII)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})", re.ASCII)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]+)\.?", r"(?P<year>\d{4}|\d\d)"
_NAMED = (
    re.compile(rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}", _FLAGS),
    re.compile(rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}", _FLAGS),
)
_ZONE_NAME = re.compile(r"(?<![A-Za-z])(?![AP]M\b)(?:[A-Z]{3,5}|Z|utc|gmt)(?![A-Za-z])")
_ENDS_IN_UTC = re.compile(r"%[MSfp] ?(?:Z|UTC|GMT|\+00:?00)$")
_SERIAL = "looks like a spreadsheet's day number. Set date_format: spreadsheet"
_EPOCHS = {10: "epoch_seconds", 13: "epoch_millis", 16: "epoch_micros"}
_UNKNOWN = "is not a date in a known form. Set date_format"

NEEDS_ORDER = re.compile(r"\s*\d\d?([-/.]) ?\d\d?\1 ?\d{4}", re.ASCII)
_PAST_12, _UP_TO_12 = "(?:1[3-9]|2[0-9]|3[01])", "(?:0?[1-9]|1[0-2])"
PROOF = {
    "day_first": rf"^\s*{_PAST_12}[-/.] ?{_UP_TO_12}[-/.] ?[0-9]{{4}}",
    "month_first": rf"^\s*{_UP_TO_12}[-/.] ?{_PAST_12}[-/.] ?[0-9]{{4}}",
}
"""For each order, an RE2 pattern for the cells that can be read only in that order."""


def contradicts_iso(date_format: str | None) -> bool:
    """Whether a pattern gives 2026-03-04 another meaning than ISO 8601 does."""
    return bool(date_format and re.match("%Y-%d", date_format))


def read(text: str, date_format: str | None, zone: tzinfo | None = None) -> datetime:
    """Parses a date or time, keeping any offset. `date_format` is an order or a pattern.

    `zone` only gives the meaning of a name such as EST, where the pattern has `%Z`.
    """
    text = text.strip().replace("\u202f", " ").replace("\xa0", " ")
    if len(text) > 100:
        raise ValueError(_UNKNOWN)
    pattern = date_format if date_format and "%" in date_format else None
    if pattern and (moment := _by_pattern(text, pattern, zone)):
        return moment
    text = _HOUR_ONLY.sub(r"\1:00", text)
    clock = _CLOCK.search(text)
    if clock and not clock["colon"] and clock[0][0] not in "Tt":
        clock = None
    day_text = text[: clock.start()] if clock else text
    if pattern and (moment := _by_pattern(day_text, pattern, zone)):
        day = moment.date()
    elif pattern and (contradicts_iso(pattern) or not re.fullmatch(r"\d{4}-\d\d-\d\d", day_text)):
        raise ValueError(f"does not fit date_format {pattern!r}")
    else:
        day = _day(day_text, date_format)
    return datetime.combine(day, _time(clock) if clock else time())


def _by_pattern(text: str, pattern: str, zone: tzinfo | None) -> datetime | None:
    if "%Z" not in pattern:
        moment = _strptime(text, pattern)
        says_utc = moment and not moment.tzinfo and _ENDS_IN_UTC.search(pattern)
        return moment.replace(tzinfo=UTC) if moment and says_utc else moment
    # strptime's own %Z takes the names of the host's zone, and then ignores them.
    for name in _ZONE_NAME.findall(text):
        if moment := _strptime(text, pattern.replace("%Z", name)):
            return moment if moment.tzinfo else _in_named_zone(moment, name.upper(), zone)
    return None


def _in_named_zone(moment: datetime, name: str, zone: tzinfo | None) -> datetime:
    if name in ("UTC", "GMT", "Z"):
        return moment.replace(tzinfo=UTC)
    for fold in (0, 1):
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == name:
            return local
    raise ValueError("names a time zone but gives no offset. Set timezone to the zone that uses that name")


def _strptime(text: str, pattern: str) -> datetime | None:
    with suppress(ValueError, re.error):
        return datetime.strptime(text, pattern)
    return None


def _day(text: str, order: str | None) -> date:
    if _ISO_OTHER.fullmatch(text):
        try:
            return date.fromisoformat(text)
        except ValueError:
            raise ValueError(_UNKNOWN) from None
    if found := _NUMERIC.fullmatch(text):
        first, _, second, third = found.groups()
        if len(first) == 4 or order == "year_first":
            year, month, day = first, second, third
        else:
            year, month, day = (third, first, second) if order == "month_first" else (third, second, first)
    else:
        named = _NAMED[0].fullmatch(text) or _NAMED[1].fullmatch(text)
        if not named or named["month"].lower() not in _MONTHS:
            if text.isdecimal() and (unit := _EPOCHS.get(len(text))) and text.startswith("1"):
                raise ValueError(f"{_UNKNOWN}, to {unit} if it counts from 1970")
            serial = re.fullmatch(r"\d{5}(\.\d+)?", text)
            raise ValueError(_SERIAL if serial else _UNKNOWN)
        year, month, day = named["year"], str(_MONTHS[named["month"].lower()]), named["day"]
        if order == "year_first" and len(year) == 2:
            year, day = day, year
    if len(year) == 2 and order:
        year = ("20" if year < "69" else "19") + year
    if len(year) != 4 or len(day) > 2:
        raise ValueError("has no year of four digits. Set date_format")
    try:
        return date(int(year), int(month), int(day))
    except ValueError:
        hint = f", read as {order}. Check date_format" if order and found and len(found[1]) < 4 else ""
        raise ValueError(f"is not a day of the calendar{hint}") from None


def _time(clock: re.Match[str]) -> time:
    hour, part = int(clock["hour"]), (clock["part"] or "").rstrip("0")
    if len(part) > 6:
        raise ValueError("would lose digits, since a timestamp keeps microseconds. Use type string")
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] in "Pp") if 1 <= hour <= 12 else 24
    if not clock["sign"] and clock[0].endswith("]") and not re.search(r"Z\[|\[UTC", clock[0]):
        raise ValueError("names a time zone but gives no offset. Use type string")
    try:
        zone = UTC if re.search("Z|UTC|GMT", clock[0], _FLAGS) else None
        if clock["sign"]:
            offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
            zone = timezone(-offset if clock["sign"] == "-" else offset)
        return time(hour, int(clock["minute"]), int(clock["second"] or 0), int(part.ljust(6, "0")), zone)
    except ValueError:
        raise ValueError("is not a time of day") from None
