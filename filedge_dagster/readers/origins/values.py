"""Converts one text to a column's type, and writes a typed value as canonical text."""

from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa

from filedge_dagster.config.columns import NUMERIC_DATE_FORMATS, Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.types.converter import FatalValueError
from filedge_dagster.readers.types.registry import converter_for


def typed_value(column: Column, settings: ReadSettings, text: str) -> Any:
    """Returns the value that a text has on its own. Raises `ValueError` with the rest of a sentence."""
    if column.origin in ("header", "trailer"):
        attempts, separator = [settings], None
    else:
        # A name seldom spells a date as the rows do, and never groups digits.
        plain = settings.model_copy(update={"date_format": None, "decimal_mark": "."})
        inherits = settings.date_format not in (None, *NUMERIC_DATE_FORMATS) and column.origin != "manifest"
        inherited = [plain.model_copy(update={"date_format": settings.date_format})] if inherits else []
        attempts, separator = [*inherited, plain], ","
    try:
        for attempt in attempts[:-1]:
            with suppress(ValueError):
                return converter_for(column, attempt, separator).convert_one(text)
        return converter_for(column, attempts[-1], separator).convert_one(text)
    except FatalValueError as error:
        raise ValueError(error.args[1]) from None
    except (UnicodeError, pa.ArrowException):
        raise ValueError("is not Unicode text") from None


def canonical(value: Any) -> str:
    """Returns a typed value as text that does not depend on how it was written, or on its type's width."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        text = format(Decimal(str(value or 0)), "f")
        return text.rstrip("0").removesuffix(".") if "." in text else text
    return str(value)
