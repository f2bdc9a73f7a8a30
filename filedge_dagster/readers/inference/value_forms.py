"""Recognises values as vendors write them: with a currency, with words for null, or dates as numbers."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.arrays import bounds, is_in, matches, null_where, positions
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.names import listed, words
from filedge_dagster.readers.scan import CellBlock
from filedge_dagster.readers.types.numbers import currency_pattern

_NULL_WORDS = ["-", "--", "---", "–", "—", ".", "?", "none", "nil", "n.a.", "n.a", "#n/a", "(null)", "<null>"]
_NULL_WORDS += ["(blank)", "missing", "0000-00-00", "0000-00-00 00:00:00"]
_CURRENCY = re.compile(
    r"(?:US|[ACR]|NZ|HK)?\$|[€£¥₹₩₪₺]|zł|Kč|(?<![A-Za-z])(?:kr|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR)"
)
_TIME_NAME = re.compile(
    r"(^| )(epoch|unix(time)?|timestamp)( |$)|^date |"
    r"(^| )(ts|time|at|on|date|datetime|day|dt|datum|when|created|updated|modified|posted)"
    r"( (utc|ms|millis|s|sec|secs|us|micros))?$"
)
_FIRST_EPOCH, _LAST_EPOCH = 631_152_000, 4_102_444_800  # 1990 and 2100.
_EPOCHS = {"epoch_seconds": 1, "epoch_millis": 10**3, "epoch_micros": 10**6}
_FIRST_SERIAL, _LAST_SERIAL = 29_221, 58_441  # 1980 and 2060.
_SENTINELS = (-99, -999, -9999, -99999)


class ColumnForm:
    """What one column's cells show besides their type."""

    def __init__(self) -> None:
        self.null_words: dict[str, None] = {}
        self.currency: str | None = None
        self.range: tuple[float, float] | None = None
        """The lowest and the highest value, if all are plain numbers."""
        self.are_days = True
        """Whether all values are dates such as 20260525."""
        self.has_only_digits = self._is_numeric = True
        self._has_signs = True
        """Whether a currency is still worth looking for."""

    @property
    def changes_cells(self) -> bool:
        return bool(self.null_words or self.currency)

    def plain(self, cells: pa.Array, usual_words: list[str]) -> pa.Array:
        """Returns the cells without null words and without their currency, and notes what it found."""
        if cells.type == pa.string():
            trimmed = pc.utf8_trim_whitespace(cells)
            lowered = pc.utf8_lower(trimmed)
            is_word = is_in(lowered, _NULL_WORDS)
            if is_word.true_count:
                self.null_words |= dict.fromkeys(pc.unique(trimmed.filter(is_word)).to_pylist())
                cells = null_where(is_word, cells)
            values = null_where(pc.or_(is_word, is_in(lowered, usual_words)), trimmed).drop_null()
            self.has_only_digits &= not matches(values, "^[-+]?[0-9]{1,18}$").false_count
            cells = self._without_currency(cells, values)
        else:
            values, self.has_only_digits = cells.drop_null(), False
        self._note_range(values)
        return cells

    def _without_currency(self, cells: pa.Array, values: pa.Array) -> pa.Array:
        if self._has_signs and not self.currency:
            signed = positions(matches(values[:1000], r"[^-+0-9.,() ]"))
            found = signed and _CURRENCY.search(values[signed[0]].as_py())
            self.currency, self._has_signs = found[0] if found else None, not signed
        if not self.currency:
            return cells
        return pc.replace_substring_regex(cells, currency_pattern(self.currency), r"\1\2\3\4")

    def _note_range(self, values: pa.Array) -> None:
        if not self._is_numeric or not len(values):
            return
        self._is_numeric = False
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pc.cast(values[:1], pa.float64(), safe=False)  # A cast that fails is slow.
            self.are_days = self.are_days and all(map(_is_day, pc.unique(values).to_pylist()))
            low, high = bounds(pc.cast(values, pa.float64(), safe=False))
            self.range = min(low, (self.range or [low])[0]), max(high, (self.range or [high])[-1])
            self._is_numeric = True
        self.range = self.range if self._is_numeric else None


class ColumnProposal(Proposal):
    """The keys of one column."""

    has_only_digits = False
    """Whether it is text that could be summed, such as amounts with leading zeros."""


class ValueForms:
    """The forms of all columns, by the name that each goes by in all the files."""

    def __init__(self, settings: ReadSettings) -> None:
        self._settings = settings
        self._usual_words = ["", *(word.lower() for word in settings.null_values)]
        self.columns: dict[str, ColumnForm] = {}

    def plain(self, block: CellBlock, spelling: dict[str, str]) -> CellBlock:
        """Returns the block with each value as it would be written without these forms."""
        forms = {name: self.columns.setdefault(spelling[name], ColumnForm()) for name in block.columns}
        columns = {name: forms[name].plain(cells, self._usual_words) for name, cells in block.columns.items()}
        return replace(block, columns=columns)

    def fits(self, name: str, kind: str) -> bool:
        """Whether a type that was inferred from the plain values can be declared with the column's form."""
        if not (form := self.columns.get(name)) or not form.changes_cells:
            return True
        return kind.startswith(("integer", "float", "decimal")) or (kind != "string" and not form.currency)

    def describe(self, column: ColumnProposal, is_applied: bool) -> None:
        """Adds the keys of its form to a column. `is_applied` if its type is that of the plain values."""
        form = self.columns.get(column["source"]) or ColumnForm()
        column.has_only_digits = (
            column["type"] == "string" and form.has_only_digits and not form.changes_cells
        )
        if is_applied and form.currency:
            column["currency"] = form.currency
            column["type"] = "decimal(18,2)" if column["type"] == "integer" else column["type"]
        if is_applied and form.null_words:
            column["null_values"] = [*self._settings.null_values, *form.null_words]
            column.comment("", f"Check this. {listed(form.null_words)} is taken for a missing value.")
        if form.range and column["type"] != "string" and not form.currency:
            _describe_numbers(column, *form.range, form.are_days)


def _is_day(value: object) -> bool:
    with suppress(ValueError):
        return len(text := str(value)) == 8 and text.isdecimal() and date.fromisoformat(text).year >= 1900
    return False


def _describe_numbers(column: ColumnProposal, low: float, high: float, are_days: bool) -> None:
    """Makes a date or time of a column of numbers if its name and its range both say so."""
    if low in _SENTINELS:
        column.comment("", f"If {low:.0f} stands for a missing value, add null_values: [{low:.0f}].")
    if not _TIME_NAME.search(words(column["source"])) or column.get("decimal_mark") == ",":
        return
    is_whole = column["type"] == "integer"
    units = [
        name for name, size in _EPOCHS.items() if _FIRST_EPOCH * size <= low and high < _LAST_EPOCH * size
    ]
    if units and (is_whole or units == ["epoch_seconds"]):
        kind, date_format, what = "timestamp", units[0], f"{units[0].removeprefix('epoch_')} since 1970"
    elif is_whole and are_days:
        kind, date_format, what = "date", "%Y%m%d", "dates"
    elif low >= _FIRST_SERIAL and high < _LAST_SERIAL and re.search("dat|day", column["source"].lower()):
        kind, date_format, what = "date" if is_whole else "timestamp", "spreadsheet", "a spreadsheet's dates"
    else:
        return
    column.pop("decimal_mark", None)
    column.update(type=kind, date_format=date_format)
    column.comment("", f"Check this. By its name and its range, its numbers are {what}.")
