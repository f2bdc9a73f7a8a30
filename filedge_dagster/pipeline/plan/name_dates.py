"""Finds the date and time in a snapshot's path, under each way of reading it."""

import re
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

Order = Literal["ymd", "dmy", "mdy"]
ORDERS: tuple[Order, ...] = ("ymd", "dmy", "mdy")

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_NAMES.split(), 1) for end in (3, 4, None)}
_MONTH = f"(?<![a-z])(?P<month>{'|'.join(sorted(_MONTHS, key=len, reverse=True))})(?![a-z])"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_GAP = r"[-_./ ]"
_TIME = r"(?:[-_./t ]?(?P<time>(?:[01]\d|2[0-3])(?:[-_.:h]?[0-5]\d){1,2}|(?<=[t/])[0-2]\d))?"
_CERTAIN = [
    rf"year={_YEAR}/month=(?P<month>\d\d?)(?:/day=(?P<day>\d\d?))?(?:/hour=(?P<time>\d\d))?",
    rf"{_YEAR}{_GAP}(?P<month>\d\d?){_GAP}(?P<day>\d\d?){_TIME}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d){_TIME}",
    rf"{_YEAR}{_GAP}?{_MONTH}{_GAP}?(?P<day>\d\d?){_TIME}",
    rf"(?P<day>\d\d?){_GAP}?{_MONTH}{_GAP}?(?P<year>(?:19|20)?\d\d){_TIME}",
    rf"{_MONTH}{_GAP}?(?P<day>\d\d?),?{_GAP}{_YEAR}{_TIME}",
]
_AMBIGUOUS = [
    rf"(?P<first>\d\d?){_GAP}(?P<second>\d\d?){_GAP}{_YEAR}{_TIME}",
    rf"(?P<first>\d\d)(?P<second>\d\d){_YEAR}{_TIME}",
    rf"(?P<first>\d\d){_GAP}(?P<second>\d\d){_GAP}(?P<year>\d\d)",
]
_MONTHLY = [
    rf"{_YEAR}{_GAP}?(?P<month>\d\d)",
    rf"{_YEAR}{_GAP}?{_MONTH}",
    rf"{_MONTH}{_GAP}?{_YEAR}",
    rf"(?P<month>\d\d){_GAP}{_YEAR}",
]


class NameDate(NamedTuple):
    days: tuple[date, ...]
    """Each date in the name, as in `20260501_20260531`. A month without a day is its first day."""
    time: str | None
    """The digits of the time after the last date."""


@lru_cache(maxsize=100_000)
def readings(path: str) -> dict[Order, NameDate]:
    """The date in a file's name, or else in its folders, for each possible order of day and month."""
    lowered = path.lower()
    for patterns in (_CERTAIN + _AMBIGUOUS, _MONTHLY):
        for text in (lowered.rpartition("/")[2], lowered):
            for pattern in patterns:
                matches = list(re.finditer(rf"(?<!\d){pattern}(?!\d)", text, re.ASCII))
                if found := {order: read for order in ORDERS if (read := _read(matches, order))}:
                    return found
    return {}


def _read(matches: list[re.Match[str]], order: Order) -> NameDate | None:
    days = [(day, match) for match in matches if (day := _day(match.groupdict(), order))]
    if not days:
        return None
    time = days[-1][1].groupdict().get("time")
    return NameDate(tuple(day for day, _ in days), time and re.sub(r"\D", "", time).ljust(6, "0"))


def _day(parts: dict[str, str], order: Order) -> date | None:
    year, month, day = parts["year"], parts.get("month"), parts.get("day") or "1"
    if month is None:
        first, second = parts["first"], parts["second"]
        if order == "ymd" and len(year) == 4:
            return None
        year, month, day = {
            "ymd": (first, second, year),
            "dmy": (year, second, first),
            "mdy": (year, first, second),
        }[order]
    try:
        return date(int(year) + 2000 * (len(year) == 2), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
