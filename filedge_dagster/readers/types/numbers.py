"""Parses numbers as people write them. A value is read exactly, or raises `ValueError` with the cause."""

import math
import re
from decimal import Context, Decimal, Inexact, InvalidOperation

MARKS = (".", ",")
_EXPONENT = "(?:[eE][-+]?[0-9]{1,6})?"
_PLAIN_SIGNS = str.maketrans(
    {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\uff0e": ".", "\uff0d": "-"}
    | {chr(0xFF10 + digit): str(digit) for digit in range(10)}
)
_EXACT = Context(prec=38, traps=[Inexact, InvalidOperation])


def _unsigned(mark: str) -> str:
    group = "," if mark == "." else r"\."
    grouped = "|".join(f"[1-9][0-9]{{0,2}}(?:{sign}[0-9]{{3}})+" for sign in (group, " ", "'"))
    indian = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    digits = "[0-9]+(?:_[0-9]+)*"
    plain = f"(?:{digits}(?:[{mark}](?:{digits})?)?|[{mark}]{digits}){_EXPONENT}"
    return f"(?:{plain}|(?:{grouped}{indian})(?:[{mark}][0-9]*)?)"


_UNSIGNED = {mark: re.compile(_unsigned(mark)) for mark in MARKS}


def column_pattern(mark: str) -> str:
    """An RE2 pattern for the cells that are numbers if `mark` is the decimal mark."""
    body = _unsigned(mark).replace(" ", r"[ \x{a0}\x{202f}\x{2009}]").replace("'", r"['\x{2019}]")
    return rf"^\s*[-+(\x{{2212}}]?{body}[-)]?\s*$"


def currency_pattern(currency: str) -> str:
    """A pattern for a number with this sign or code before or after it. Its groups join to the bare number.

    Both RE2 and `re` read it.
    """
    space, sign = "[ \t\xa0\u202f\u2009]*", "[-+(\u2212]?"
    digits = "[.,]?[0-9](?:[0-9.,' \xa0\u202f\u2009\u2019]*[0-9])?[.,]?[-+)]?"
    code = "(?i:" + "".join(f"\\x{ord(each):02x}" if each.isascii() else each for each in currency) + ")"
    before, after = f"{code}{space}({sign}{digits})", f"({digits}){space}{code}{space}([-)]?)"
    return f"^{space}({sign}){space}(?:{before}|{after}){space}$"


def read(text: str, mark: str) -> Decimal | None:
    """Parses a number with `mark` as its decimal mark. Returns None if the text is no such number."""
    text = (text if text.isascii() else text.translate(_PLAIN_SIGNS)).strip()
    sign = ""
    if text.startswith(("-", "+")):
        sign, text = text[0], text[1:]
    elif text.endswith("-"):
        sign, text = "-", text[:-1]
    elif text.startswith("(") and text.endswith(")"):
        sign, text = "-", text[1:-1]
    if len(text) > 2000 or not _UNSIGNED[mark].fullmatch(text):
        return None
    for filler in ("," if mark == "." else ".", " ", "'", "_"):
        text = text.replace(filler, "")
    return Decimal(sign + text.replace(",", "."))


def to_integer(value: Decimal, typed_as_text: bool) -> int:
    if value and (value.adjusted() > 18 or not -(2**63) <= value < 2**63):
        raise ValueError("does not fit 64 bits. Use type decimal(38,0) or string")
    if value != value.to_integral_value():
        raise ValueError("is not a whole number. Use type float or decimal(p,s)")
    # A spreadsheet shows numbers of 12 digits or more as 1.23457E+11, and saves what it shows.
    if typed_as_text and value.adjusted() >= 11 and int(value.as_tuple().exponent) > 0:
        raise ValueError("has lost digits to exponent notation. Export the column as text")
    return int(value)


def to_float(value: Decimal) -> float:
    """Converts any correct print of a double, such as 0.10000000000000001, and refuses finer values."""
    result = float(value)
    if math.isinf(result) or (value and not result):
        raise ValueError("is out of range for a float. Use type string")
    if value and Decimal(repr(result)) != value:
        digits = len("".join(map(str, value.as_tuple().digits)).rstrip("0"))
        if Decimal(f"{result:.{digits - 1}e}") != value:
            raise ValueError("would lose digits as a float. Use type decimal(p,s) or string")
    return result


def to_decimal(value: Decimal, precision: int, scale: int) -> Decimal:
    if value and value.adjusted() >= precision - scale:
        raise ValueError(f"is too large for decimal({precision},{scale}). Give the type a larger precision")
    try:
        return value.quantize(Decimal(1).scaleb(-scale), context=_EXACT)
    except (Inexact, InvalidOperation):
        cause = f"would lose digits as decimal({precision},{scale}). Give the type a larger scale"
        raise ValueError(cause) from None
