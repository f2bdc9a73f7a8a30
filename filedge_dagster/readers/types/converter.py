"""The base class that converts a column of cells to its declared type, and the simplest converters.

Conversion tries three steps, each on what the one before leaves: one Arrow cast of the whole column, a cast
of the plainly written cells, and Python for each distinct value that remains.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.arrays import characters, is_in, matches, null_where, only_where
from filedge_dagster.readers.types import json_values, numbers

_USUAL_NULL_WORDS = {"na", "n/a", "null", "\\n"}
_SHORT_NUMBER = r"^-?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")


class CellProblem(NamedTuple):
    """What is wrong with a cell. A fatal one fails the file even with quarantine on."""

    code: str
    cause: str
    fatal: bool = False


class FatalValueError(Exception):
    """A value fails the whole file, even with quarantine on. Its arguments are the code and the cause."""


class NeedsSurvey(Exception):
    """A value depends on its column's date order or decimal mark, which only the whole file shows."""


class Converter:
    """Converts one column of one file. The base class keeps text as it is."""

    type = pa.string()
    plain: str | None = None
    """An RE2 pattern for the cells that Arrow's cast either reads correctly or refuses."""

    def __init__(self, column: Column, settings: ReadSettings, separator: str | None) -> None:
        self.column = column
        self.separator = separator
        self.settings = settings
        self._is_text = column.type == "string"
        inherited = () if self._is_text else settings.null_values
        self.null_values = inherited if column.null_values is None else column.null_values
        # In text, `Null` may be a name, so letter case counts there.
        self._null_words = [
            word.strip() if self._is_text else word.strip().lower() for word in self.null_values
        ]
        self._keeps_empty = self._is_text and settings.has_own_null
        # Other words, such as -999, would pass the cast.
        self._has_rare_nulls = not (set() if self._is_text else _USUAL_NULL_WORDS).issuperset(
            self._null_words
        )
        self._nulls_first = self._has_rare_nulls
        self._whole = True
        self._surveyed = False
        self.configure()

    def configure(self) -> None:
        """Sets up the state of a subclass."""

    def convert(self, cells: pa.Array, native: pa.Array | None) -> tuple[pa.Array, dict[int, CellProblem]]:
        """Returns the typed column, with null for each bad cell, and the problems by row."""
        if cells.type != pa.string():
            cells = self._without_null_numbers(cells)
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                if (typed := self.from_typed(cells)) is not None:
                    return typed, {}
            cells, native = pc.cast(cells, pa.string()), pc.is_valid(cells)
        if not self._nulls_first and (typed := self._try_whole(cells)) is not None:
            return typed, {}
        self._nulls_first = True
        missing = self._missing(cells)
        if self._has_rare_nulls and native is not None and not self._is_text:
            missing = pc.or_(missing, self._equal_to_null_words(only_where(native, cells)))
        if missing.true_count:
            cells = null_where(missing, cells)
        if (typed := self._try_whole(cells)) is not None:
            return typed, {}
        # A cast that fails is slow, so a column that failed once is not cast whole again.
        self._whole = self.type == pa.string()
        return self._by_parts(cells, native)

    def convert_one(self, text: str) -> Any:
        """Returns the value of a text that is its column's only one. Raises as `parse` does."""
        text.encode()
        try:
            return None if self.is_null_word(text) else self.parse(text, False)
        except NeedsSurvey:
            self.survey(pa.array([text], pa.string()))
            self.finish_survey()
            return self.parse(text, False)

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        """Converts values that the format has already typed. Returns None to convert their text instead."""
        return None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        """Casts the whole column. Returns None if Arrow might misread a cell. May raise `ArrowInvalid`."""
        empty = not self._keeps_empty and pc.min(pc.binary_length(texts)).as_py() == 0
        return None if empty or b"\0" in characters(texts) else texts

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        """Yields casts of the plainly written cells, with null for the others. May raise `ArrowInvalid`."""
        if self.plain:
            yield pc.cast(only_where(matches(texts, self.plain), texts), self.type)

    def parse(self, text: str, native: bool) -> Any:
        """Parses one value. Raises `ValueError` with the rest of a sentence that starts with the value."""
        if "\0" in text:
            raise ValueError("holds a NUL character, which databases refuse or truncate at")
        return text

    def survey(self, texts: pa.Array) -> None:
        """Looks at some cells for proof of the column's date order or decimal mark."""

    def finish_survey(self, accepted: bool = False) -> None:
        """Notes that every cell has been surveyed. `accepted` allows a guess where nothing was proven."""
        self._surveyed = True

    def inferred(self) -> dict[str, str]:
        """The settings that the survey proved, by their config key."""
        return {}

    def depends_on_its_file(self, written: object) -> bool:
        """Whether a value could read differently, or be refused, in a small file of repaired rows."""
        return bool(self.inferred())

    def needs_other_rows(self, cells: pa.Array) -> tuple[pa.Array, pa.Array] | None:
        """Returns masks of the cells that are ambiguous alone, and of those that prove how to read them."""
        return None

    def is_null_word(self, text: str) -> bool:
        if self._is_text:
            return text.strip() in self._null_words
        return text.strip().lower() in ("", *self._null_words)

    def _missing(self, texts: pa.Array) -> pa.Array:
        """Which cells are empty or null words. `is_null_word` finds the rarer spellings."""
        if not self._is_text:
            return is_in(pc.ascii_lower(texts) if self._null_words else texts, ["", *self._null_words])
        missing = is_in(texts, [] if self._keeps_empty else [""])
        return (
            pc.or_(missing, is_in(pc.utf8_trim_whitespace(texts), self._null_words))
            if self._null_words
            else missing
        )

    def _without_null_numbers(self, cells: pa.Array) -> pa.Array:
        """Typed cells, with null for those that are null words, such as -999 or 9999-12-31."""
        if not self._has_rare_nulls:
            return cells
        texts = pc.cast(cells, pa.string())
        missing = self._missing(texts)
        if pa.types.is_decimal(cells.type) or pa.types.is_floating(cells.type):
            missing = pc.or_(missing, self._equal_to_null_words(texts))
        return null_where(missing, cells)

    def _equal_to_null_words(self, texts: pa.Array) -> pa.Array:
        """Which typed numbers equal a null word. They may print with other digits than the word has."""
        readings = (numbers.read(word, ".") for word in self._null_words)
        words = pa.array([float(each) for each in readings if each is not None], pa.float64())
        return pc.is_in(pc.cast(only_where(matches(texts, _SHORT_NUMBER), texts), pa.float64()), words)

    def _try_whole(self, texts: pa.Array) -> pa.Array | None:
        with suppress(pa.ArrowInvalid):
            return self.cast_whole(texts) if self._whole else None
        return None

    def _by_parts(self, texts: pa.Array, native: pa.Array | None) -> tuple[pa.Array, dict[int, CellProblem]]:
        typed = pa.nulls(len(texts), self.type)
        with suppress(pa.ArrowInvalid):
            for part in self.cast_plain(texts):
                typed = pc.coalesce(typed, part)
        problems: dict[int, CellProblem] = {}
        left = pc.and_(pc.is_null(typed), pc.is_valid(texts))
        groups = [(False, left)]
        if native is not None:
            groups = [(False, pc.and_not(left, native)), (True, pc.and_(left, native))]
        for is_native, mask in groups:
            if mask.true_count:
                coded = pc.dictionary_encode(only_where(mask, texts))
                values, bad = self._parse_each(coded.dictionary.to_pylist(), is_native)
                typed = pc.coalesce(typed, pc.take(pa.array(values, self.type), coded.indices))
                indices = coded.indices.to_pylist() if bad else ()
                problems |= {row: bad[at] for row, at in enumerate(indices) if at in bad}
        return typed, problems

    def _parse_each(self, texts: list[str], native: bool) -> tuple[list[Any], dict[int, CellProblem]]:
        values: list[Any] = [None] * len(texts)
        bad = {}
        for at, text in enumerate(texts):
            try:
                if not self.is_null_word(text):
                    values[at] = self.parse(text, native)
            except ValueError as error:
                bad[at] = CellProblem("invalid_value", str(error))
            except FatalValueError as error:
                bad[at] = CellProblem(error.args[0], error.args[1], fatal=True)
        return values, bad


class BooleanConverter(Converter):
    type = pa.bool_()

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return cells if cells.type == self.type else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return pc.cast(texts, self.type)

    def parse(self, text: str, native: bool) -> bool:
        if (word := text.strip().lower()) in _TRUE + _FALSE:
            return word in _TRUE
        raise ValueError("is not true, false, yes, no, 1 or 0. If it means no value, add it to null_values")


class JsonConverter(Converter):
    def is_null_word(self, text: str) -> bool:
        return text.strip() != "null" and super().is_null_word(text)

    def _missing(self, texts: pa.Array) -> pa.Array:
        # `null` in small letters is a JSON value.
        return is_in(texts, ["", *self.null_values])

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return None

    def parse(self, text: str, native: bool) -> str:
        try:
            value = json_values.parse(text, self.settings.limits.nesting)
        except json_values.TooDeep as error:
            raise FatalValueError("limit_exceeded", f"is {error}") from None
        except ValueError as error:
            raise ValueError(f"is not JSON ({error}). Use type string") from None
        spelt = json_values.dump(value).replace("\\\\", "") if "\\u" in text else ""
        if "\\u0000" in spelt or spelt.encode(errors="ignore").decode() != spelt:
            raise ValueError("holds NUL or half of a surrogate pair, which databases refuse. Use type string")
        return text
