"""Turns a column of cells into its declared type.

There are three steps, each for what the one before leaves: one Arrow cast of the whole column, a cast of the
plainly written cells, and Python for each distinct value that remains.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.arrays import characters, is_in, matches, null_where, only_where
from filedge_dagster.readers.types import json_values

_USUAL_NULL_WORDS = {"na", "n/a", "null", "\\n"}
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


class CellProblem(NamedTuple):
    """What is wrong with a cell. A fatal one fails the file even with quarantine on."""

    code: str
    cause: str
    fatal: bool = False


class FatalValueError(Exception):
    def __init__(self, code: str, cause: str) -> None:
        self.problem = CellProblem(code, cause, fatal=True)


class NeedsSurvey(Exception):
    """A value's meaning depends on the column's custom, which only the whole file can show."""


class Converter:
    """Converts one column of one file. The base class keeps text as it is."""

    type = pa.string()
    plain: str | None = None
    """For RE2: cells that Arrow's cast reads rightly or refuses."""

    def __init__(self, column: Column, settings: ReadSettings) -> None:
        self.column = column
        self.settings = settings
        self._null_words = [] if column.type == "string" else [word.lower() for word in settings.null_values]
        # These formats have a null of their own.
        self._keeps_empty = column.type == "string" and settings.format in ("ndjson", "parquet")
        # Other words, such as -999, would pass the cast.
        self._nulls_first = not _USUAL_NULL_WORDS.issuperset(self._null_words)
        self._whole = True

    def convert(self, cells: pa.Array, native: pa.Array | None) -> tuple[pa.Array, dict[int, CellProblem]]:
        """The typed column, with null for each bad cell, and the problems by row."""
        if cells.type != pa.string():
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                if (typed := self.from_typed(cells)) is not None:
                    return self._without_null_numbers(cells, typed), {}
            cells, native = pc.cast(cells, pa.string()), pc.is_valid(cells)
        if self._whole:
            if not self._nulls_first and (typed := self._try_whole(cells)) is not None:
                return typed, {}
            self._nulls_first = True
        missing = self._missing(cells)
        if missing.true_count:
            cells = null_where(missing, cells)
        if self._whole and (typed := self._try_whole(cells)) is not None:
            return typed, {}
        # A cast that fails is slow, so a column that failed once is not cast whole again.
        self._whole = self.type == pa.string()
        return self._by_parts(cells, native)

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        """The column from values that the format has typed, or None to go by their text."""
        return None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        """The column in one step, or None where Arrow might misread a cell. May raise `ArrowInvalid`."""
        empty = not self._keeps_empty and pc.min(pc.binary_length(texts)).as_py() == 0
        return None if empty or b"\0" in characters(texts) else texts

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        """Columns that each hold some of the cells, and null for the rest. May raise `ArrowInvalid`."""
        if self.plain:
            yield pc.cast(only_where(matches(texts, self.plain), texts), self.type)

    def parse(self, text: str, native: bool) -> Any:
        """One value. Raises `ValueError` with words that follow the value in a sentence."""
        if "\0" in text:
            raise ValueError("holds a NUL character, which databases refuse or cut at")
        return text

    def survey(self, texts: pa.Array) -> None:
        """Look at some cells for signs of the column's custom."""

    def finish_survey(self) -> None:
        """Every cell has been surveyed."""

    def inferred(self) -> dict[str, str]:
        """What the survey showed, under the name of the setting that would override it."""
        return {}

    def depends_on_its_file(self, written: object) -> bool:
        """Whether a value might read otherwise, or be refused, among a few rows back from quarantine."""
        return bool(self.inferred())

    def needs_other_rows(self, cells: pa.Array) -> tuple[pa.Array, pa.Array] | None:
        """Which converted cells were read by the evidence of others, and which are such evidence."""
        return None

    def is_null_word(self, text: str) -> bool:
        return self.column.type != "string" and text.strip().lower() in ("", *self._null_words)

    def _missing(self, texts: pa.Array) -> pa.Array:
        """Which cells are empty or null words. `is_null_word` finds the rarer spellings."""
        words = self._null_words if self._keeps_empty else ["", *self._null_words]
        return is_in(pc.ascii_lower(texts) if self._null_words else texts, words)

    def _without_null_numbers(self, cells: pa.Array, typed: pa.Array) -> pa.Array:
        if _USUAL_NULL_WORDS.issuperset(self._null_words):
            return typed
        missing = self._missing(pc.cast(cells, pa.string()))
        return null_where(missing, typed)

    def _try_whole(self, texts: pa.Array) -> pa.Array | None:
        try:
            return self.cast_whole(texts)
        except pa.ArrowInvalid:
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
                if bad:
                    problems |= {
                        row: bad[at] for row, at in enumerate(coded.indices.to_pylist()) if at in bad
                    }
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
            except FatalValueError as refusal:
                bad[at] = refusal.problem
        return values, bad


class BooleanConverter(Converter):
    type = pa.bool_()

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return cells if cells.type == self.type else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return pc.cast(texts, self.type)

    def parse(self, text: str, native: bool) -> bool:
        if (value := _TRUTH.get(text.strip().lower())) is None:
            raise ValueError(
                "is not true, false, yes, no, 1 or 0. If it means no value, add it to null_values"
            )
        return value


class JsonConverter(Converter):
    def is_null_word(self, text: str) -> bool:
        return text.strip() != "null" and super().is_null_word(text)

    def _missing(self, texts: pa.Array) -> pa.Array:
        # `null` in small letters is a JSON value.
        return is_in(texts, ["", *self.settings.null_values])

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return None

    def parse(self, text: str, native: bool) -> str:
        limit = self.settings.limits.nesting
        try:
            value = json_values.parse(text, limit)
        except json_values.TooDeep:
            raise FatalValueError(
                "limit_exceeded", f"is nested deeper than limits.nesting ({limit})"
            ) from None
        except ValueError as error:
            raise ValueError(f"is not JSON ({error}). Use type string") from None
        if "\\u" in text:
            spelt = json_values.dump(value).replace("\\\\", "")
            if "\\u0000" in spelt or spelt.encode(errors="ignore").decode() != spelt:
                raise ValueError(
                    "holds NUL or half of a surrogate pair, which databases refuse. Use type string"
                )
        return text
