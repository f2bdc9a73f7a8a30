"""Interprets the number formats that make a cell's number a date, a time or a zero-padded code."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|general|am/pm|a/p|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<|>|=)(-?[0-9]+(?:\.[0-9]+)?)\]")
_DAY_MILLISECONDS = 86_400_000
_LAST_DAY = 2_958_465
# A number below this, in a cell that shows only the time, counts hours. Above it, it is a date with its time.
_LONGEST_DURATION_DAYS = 10_000
# 1900 had no 29 February, but spreadsheets count one.
_FALSE_LEAP_DAY = 60


class NumberFormat(NamedTuple):
    kind: Literal["date", "time", "elapsed", "padded"]
    code: str = ""


class PaddedNumber(NamedTuple):
    """A number that its cell shows with leading zeros, such as a postal code."""

    number: float
    shown: str


_EAST_ASIAN_AND_THAI_DATES = (*range(27, 32), 36, *range(50, 59), *range(71, 75), 77, 81)
BUILT_IN = {
    **dict.fromkeys((*range(14, 18), 22, *_EAST_ASIAN_AND_THAI_DATES), NumberFormat("date")),
    # 34 and 35 are dates in Japan and Korea and times in China. The size of the number tells which.
    **dict.fromkeys((*range(18, 22), *range(32, 36), 45, 47, 75, 76, 78, 80), NumberFormat("time")),
    **dict.fromkeys((46, 79), NumberFormat("elapsed")),
}
"""The built-in formats, which a file refers to by their id."""


def parse_format(code: str) -> NumberFormat | None:
    """Classifies a format code. Returns None for a format that only decorates its number."""
    tokens = [token.lower() for token in _sections(code)[0]]
    if any(re.fullmatch(r"\[(h+|m+|s+)\]", token) for token in tokens):
        return NumberFormat("elapsed")
    if "y" in tokens or "d" in tokens:
        return NumberFormat("date")
    if "h" in tokens or "s" in tokens:
        return NumberFormat("time")
    if "m" in tokens:
        return NumberFormat("date")
    return NumberFormat("padded", code) if any(map(_pads, _sections(code))) else None


def formatted_value(serial: float, number_format: NumberFormat, from_1904: bool) -> object:
    """Returns what a number means under its format: a datetime, a time as text, a padded code or itself."""
    kind = number_format.kind
    if kind == "padded":
        return _padded(serial, number_format.code)
    if not abs(serial) < _LAST_DAY + 1 - 1462 * from_1904:
        return serial
    milliseconds = round(serial * _DAY_MILLISECONDS)
    is_time = serial < _LONGEST_DURATION_DAYS if kind == "time" else 0 <= serial < 1 and not from_1904
    if kind == "elapsed" or is_time:
        return _clock(milliseconds)
    if serial < 0 or (int(serial) == _FALSE_LEAP_DAY and not from_1904):
        return serial
    start = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30 + (serial < _FALSE_LEAP_DAY))
    return start + min(timedelta(milliseconds=milliseconds), datetime.max - start)


def _clock(milliseconds: int) -> str:
    """Formats a time or duration, such as `09:30:00`, `24:00:00` or `-36:15:00.500000`."""
    seconds, fraction = divmod(abs(milliseconds), 1000)
    text = f"{'-' * (milliseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:03}000" if fraction else text


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _whole_part(tokens: list[str]) -> list[str]:
    # Several points separate groups of digits, as in `000.000.000-00`.
    return tokens[: tokens.index(".")] if tokens.count(".") == 1 else tokens


def _pads(tokens: list[str]) -> bool:
    """Whether a section can put a zero before a number's first digit."""
    digits = [token for token in _whole_part(tokens) if token == "#" or "0" in _literal(token)]
    is_code = not {"%", "e", "E", "?"} & set(tokens) and not {"0", "#"}.isdisjoint(digits)
    return is_code and any("0" in token for token in digits[:-1])


def _literal(token: str) -> str:
    if token[0] in '"\\':
        return token[1:].removesuffix('"')
    return "" if token[0] in "[_*," else token


def _section_for(number: float, code: str) -> list[str]:
    sections = _sections(code)
    for tokens in sections:
        condition = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        if not condition:
            return tokens
        bound = float(condition[2])
        if ("<" if number < bound else ">" if number > bound else "=") in condition[1]:
            return tokens
    return []


def _padded(number: float, code: str) -> PaddedNumber | float:
    """The number as its cell shows it, but with no digit rounded away."""
    tokens = _section_for(number, code)
    if not _pads(tokens) or not abs(number) < 1e15:
        return number
    whole, _, fraction = f"{Decimal(f'{abs(number):.15g}'):f}".partition(".")
    pattern, digits = _whole_part(tokens), list(whole.lstrip("0"))
    places = [at for at, token in enumerate(pattern) if token in ("0", "#")]
    parts = list(map(_literal, pattern))
    for at in reversed(places):
        parts[at] = digits.pop() if digits else pattern[at].strip("#")
    parts[places[0]] = "".join(digits) + parts[places[0]]
    rest = tokens[len(pattern) + 1 :]
    if fraction := fraction.ljust(rest.count("0"), "0"):
        parts[places[-1]] += f".{fraction}"
    suffix = "".join(_literal(token) for token in rest if token not in ("0", "#"))
    return PaddedNumber(number, "-" * (number < 0) + "".join(parts) + suffix)
