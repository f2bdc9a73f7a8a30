"""Reads the values of a column's rules as values of the column's type."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

RuleValue = bool | int | float | str | datetime | date

_EXAMPLES = {
    "string": "Put text in quotes",
    "date": "Write it as 2026-05-25",
    "timestamp": "Write it as 2026-05-25T10:30:00",
    "boolean": "Write true or false",
}


def rule_value(written: RuleValue, column_type: str) -> Any:
    """Returns a value of `min`, `max` or `allowed` in the column's type. Raises `ValueError`."""
    with suppress(ValueError, ArithmeticError):
        if (value := _typed(written, column_type)) is not None:
            return value
    hint = _EXAMPLES.get(column_type, "Write a plain number that the type holds")
    raise ValueError(f"{written} is not a value of type {column_type}. {hint}")


def _typed(written: RuleValue, column_type: str) -> Any:
    if column_type in ("string", "boolean"):
        return written if type(written) is (str if column_type == "string" else bool) else None
    if column_type == "date":
        return date.fromisoformat(str(written))
    if column_type == "timestamp":
        return datetime.fromisoformat(str(written))
    if not (number := Decimal(str(written))).is_finite():
        return None
    if column_type == "float":
        return float(number)
    if column_type == "integer":
        return int(number) if -(2**63) <= number < 2**63 and number == int(number) else None
    precision, scale = map(int, column_type.removeprefix("decimal(").removesuffix(")").split(","))
    fits = number.copy_abs() < 10 ** (precision - scale) and number == (
        rounded := Decimal(f"{number:.{scale}f}")
    )
    return rounded if fits else None
