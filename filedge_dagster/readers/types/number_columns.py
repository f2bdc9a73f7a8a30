"""Converts integer, float and decimal columns, and infers their decimal mark."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import DECIMAL
from filedge_dagster.readers.arrays import characters, longest, matches, null_where, only_where, without
from filedge_dagster.readers.types import numbers
from filedge_dagster.readers.types.converter import CellProblem, Converter, FatalValueError, NeedsSurvey

_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
_SWAPPED = bytes.maketrans(b".,", b",.")
_MAY_BE_THOUSANDS = r"\.[0-9]{3}"
_PROVES_POINT = r"^-?((0|[0-9]{4,})\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$"


class NumberConverter(Converter):
    def configure(self) -> None:
        self._mark: str | None = self.column.decimal_mark or self.settings.decimal_mark
        self._declared = self._surveyed = self._mark is not None
        self._proofs = dict.fromkeys(numbers.MARKS, 0)
        self._saw_point = self._point_in_doubt = False
        self._currency = self.column.currency and numbers.currency_pattern(self.column.currency)

    def without_currency(self, text: str) -> str:
        found = self._currency and len(text) < 200 and re.match(self._currency, text)
        return "".join(found.groups("")) if found else text

    def _all_without_currency(self, cells: pa.Array) -> pa.Array:
        if not self._currency or cells.type != pa.string():
            return cells
        return pc.replace_substring_regex(cells, self._currency, r"\1\2\3\4", max_replacements=1)

    def convert_one(self, text: str) -> Any:
        return super().convert_one(self.without_currency(text))

    def amount(self, text: str, inferred_mark: str | None, native: bool = False) -> Decimal | None:
        """Reads a number that need not fit the type, such as a total. Returns None if the text is none."""
        if native or self.is_null_word(text):
            return None if self.is_null_word(text) else numbers.read(text, ".")
        text = self.without_currency(text)
        if self._declared:
            return numbers.read(text, str(self._mark))
        readings = [numbers.read(text, mark) for mark in (inferred_mark or ".", *numbers.MARKS)]
        found = [reading for reading in readings if reading is not None]
        # In a column of whole numbers, a mark groups thousands.
        return max(found, key=abs) if found and self.type == pa.int64() else next(iter(found), None)

    def convert(self, cells: pa.Array, native: pa.Array | None) -> tuple[pa.Array, dict[int, CellProblem]]:
        """Converts without a survey if some cell proves the point and no decimal comma turns up."""
        cells = self._all_without_currency(cells)
        if cells.type == pa.string() and not (self._mark or self._saw_point or self.separator == ","):
            texts = without(native, cells)
            if b"." in characters(texts):
                parts = (texts[:100], texts)
                self._saw_point = any(matches(part, _PROVES_POINT).true_count for part in parts)
                self._point_in_doubt = not self._saw_point and matches(texts, _MAY_BE_THOUSANDS).true_count
        return super().convert(cells, native)

    def depends_on_its_file(self, written: object) -> bool:
        text = self.without_currency(written) if type(written) is str else ""
        readings = {numbers.read(text, mark) for mark in numbers.MARKS}
        return bool(self.inferred()) or (not self._declared and len(readings - {None}) > 1)

    def needs_other_rows(self, cells: pa.Array) -> tuple[pa.Array, pa.Array] | None:
        if not self._saw_point or not (doubtful := matches(cells, _MAY_BE_THOUSANDS)).true_count:
            return None
        return doubtful, matches(self._all_without_currency(cells), _PROVES_POINT)

    def survey(self, texts: pa.Array) -> None:
        texts = self._all_without_currency(texts)
        data = characters(texts)
        present = [mark for mark in numbers.MARKS if mark.encode() in data]
        if self._surveyed or not present:
            return
        if len(present) == 1 and self._proofs[present[0]]:
            # This mark is already proven. Its count matters only if the other mark is proven too.
            self._proofs[present[0]] += len(texts)
            return
        point, comma = (matches(texts, numbers.column_pattern(mark)) for mark in numbers.MARKS)
        self._proofs["."] += pc.and_not(point, comma).true_count
        self._proofs[","] += pc.and_not(comma, point).true_count

    def finish_survey(self, accepted: bool = False) -> None:
        if any(self._proofs.values()):
            self._mark = max(self._proofs, key=self._proofs.__getitem__)
        elif accepted:
            self._mark = self._mark or "."
        self._surveyed = self._whole = True

    def inferred(self) -> dict[str, str]:
        return {"decimal_mark": self._mark} if self._mark and not self._declared else {}

    def _with_points(self, texts: pa.Array) -> pa.Array | None:
        """The cells with a point as their decimal mark. None if a point may group thousands in them."""
        if self._mark == ",":
            # A point becomes a comma, which no cast takes.
            validity, offsets, _ = texts.buffers()
            data = pa.py_buffer(characters(texts).translate(_SWAPPED))
            return pa.StringArray.from_buffers(len(texts), offsets, data, validity, offset=texts.offset)
        doubtful = all(self._proofs.values()) or (self._mark is None and self._point_in_doubt)
        return None if doubtful and b"." in characters(texts) else texts

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        if (pointed := self._with_points(texts)) is not None:
            yield from super().cast_plain(pointed)

    def parse(self, text: str, native: bool) -> Any:
        value = numbers.read(text, ".") if native else self._read(text)
        if value is None and self._currency:
            cause = f"is not a number, with or without {self.column.currency!r}. No other currency is taken"
            raise ValueError(f"{cause}. If it means no value, add it to null_values")
        if value is None and any(unicodedata.category(sign) == "Sc" for sign in text[:100]):
            raise ValueError("is not a number. If the column has one currency, set currency to its sign")
        if value is None:
            raise ValueError("is not a number. If it means no value, add it to null_values")
        return self.exact(value, native)

    def exact(self, value: Decimal, native: bool) -> Any:
        """Converts a number to the column's type. Raises `ValueError` if that would change it."""
        raise NotImplementedError

    def usual_mark(self, text: str) -> str | None:
        """The mark to take for a value such as 1.234 in a column that shows none."""
        return "." if "," not in text and self.separator == "," else None

    def _read(self, text: str) -> Decimal | None:
        point, comma = numbers.read(text, "."), numbers.read(text, ",")
        if point == comma:
            return point
        if not self._surveyed:
            raise NeedsSurvey
        both = point is not None and comma is not None
        if both and all(self._proofs.values()):
            raise ValueError("has two readings, in a column with both decimal marks. Write all with one")
        mark = self._mark or (self.usual_mark(text) if both else "," if point is None else ".")
        if mark is None:
            cause = "may have a decimal mark or a thousands mark. Set decimal_mark to '.' or ','"
            raise FatalValueError("ambiguous_number", cause)
        value = point if mark == "." else comma
        if value is None:
            raise ValueError(f"does not fit the column's decimal mark, {mark!r}. Correct it, or decimal_mark")
        return value


class IntegerConverter(NumberConverter):
    type = pa.int64()
    plain = "^-?[0-9]{1,18}$"

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return pc.cast(cells, self.type) if pa.types.is_integer(cells.type) else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        data = characters(texts)
        # Arrow takes 0x1F for 31.
        return None if b"x" in data or b"X" in data else pc.cast(texts, self.type)

    def usual_mark(self, text: str) -> str | None:
        return "." if "," in text and self.separator == "," else None

    def exact(self, value: Decimal, native: bool) -> int:
        return numbers.to_integer(value, typed_as_text=not native)


class FloatConverter(NumberConverter):
    type = pa.float64()

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        exact = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        return pc.cast(cells, self.type) if exact else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        if (pointed := self._with_points(texts)) is None:
            return None
        values = self._checked(pointed)
        return values if values.null_count == texts.null_count else None

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        if (pointed := self._with_points(texts)) is not None:
            plain = matches(pointed, r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$")
            yield self._checked(only_where(plain, pointed))

    def _checked(self, texts: pa.Array) -> pa.Array:
        """Casts to float, with null wherever the cast may have lost digits, overflowed or taken `nan(…)`."""
        values = pc.cast(texts, self.type)
        data = characters(texts)
        if b"e" in data or b"E" in data or b"(" in data:
            values = null_where(matches(texts, r"[eE][-+]?[0-9]{3}|\("), values)
        if longest(texts) > 15:
            # A double holds any 15 digits exactly, and any text that is its own shortest print.
            short = pc.less_equal(pc.binary_length(texts), 15)
            safe = pc.or_(short, pc.equal(texts, pc.cast(values, pa.string())))
            if safe.false_count:
                few = matches(texts, r"^[-+]?[0.]{0,30}[0-9.]{0,15}0{0,30}([eE].*)?$")
                values = only_where(pc.or_(safe, few), values)
        return values

    def parse(self, text: str, native: bool) -> Any:
        return float(text) if _NOT_FINITE.fullmatch(text.strip()) else super().parse(text, native)

    def exact(self, value: Decimal, native: bool) -> float:
        return numbers.to_float(value)


class DecimalConverter(NumberConverter):
    def configure(self) -> None:
        super().configure()
        self.type = pa.decimal128(*map(int, DECIMAL.findall(self.column.type)[0]))
        whole, scale = self.type.precision - self.type.scale, self.type.scale
        fraction = rf"(\.[0-9]{{1,{scale}}})?" if scale else ""
        self.plain = f"^-?{f'[0-9]{{1,{whole}}}' if whole else '0'}{fraction}$"

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return pc.cast(cells, self.type) if pa.types.is_decimal(cells.type) else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return None

    def exact(self, value: Decimal, native: bool) -> Decimal:
        return numbers.to_decimal(value, self.type.precision, self.type.scale)
