"""Converts numbers that are written without their decimal mark, as in `001050` for 10.50."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.readers.arrays import matches, only_where
from filedge_dagster.readers.types import numbers
from filedge_dagster.readers.types.number_columns import DecimalConverter, FloatConverter, NumberConverter

_DIGITS = re.compile(r"[-+(]?[0-9]+\)?|[0-9]+[-+]")


class ImpliedDecimals(NumberConverter):
    """Reads whole numbers whose last `implied_decimals` digits are decimals."""

    plain = "^-?[0-9]{1,15}$"

    def configure(self) -> None:
        super().configure()
        self._places = self.column.implied_decimals or 0
        self._mark, self._declared, self._surveyed = ".", True, True

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return self._scaled(cells) if pa.types.is_integer(cells.type) else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return None

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        yield self._scaled(only_where(matches(texts, ImpliedDecimals.plain), texts))

    def _scaled(self, wholes: pa.Array) -> pa.Array:
        wholes = pc.cast(wholes, pa.int64())
        if self.type == pa.float64():
            # The cast refuses what a double cannot hold, so the quotient is correctly rounded.
            return pc.divide(pc.cast(wholes, self.type), 10.0**self._places)
        return pc.cast(pc.cast(wholes, pa.decimal128(19)).view(pa.decimal128(19, self._places)), self.type)

    def parse(self, text: str, native: bool) -> Any:
        if (value := self.amount(text, None, native)) is None:
            if all(numbers.read(self.without_currency(text), mark) is None for mark in numbers.MARKS):
                raise ValueError("is not a number. If it means no value, add it to null_values")
            cause = "is not just digits and a sign, which implied_decimals needs"
            raise ValueError(f"{cause}. If values have their decimal mark, remove implied_decimals")
        return self.exact(value, native)

    def amount(self, text: str, inferred_mark: str | None, native: bool = False) -> Decimal | None:
        if self.is_null_word(text):
            return None
        text = self.without_currency(text).strip()
        whole = numbers.read(text.removesuffix("+"), ".") if native or _DIGITS.fullmatch(text) else None
        if whole is None or whole != whole.to_integral_value():
            return None
        sign, digits, exponent = whole.as_tuple()
        return Decimal((sign, digits, int(exponent) - self._places))


class ImpliedDecimalConverter(ImpliedDecimals, DecimalConverter):
    pass


class ImpliedFloatConverter(ImpliedDecimals, FloatConverter):
    pass
