"""Checks typed values against a column's `min`, `max`, `allowed` and `pattern`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.config.rules import RuleValue, rule_value
from filedge_dagster.readers.arrays import is_in, matches, positions, without
from filedge_dagster.readers.names import listed, shown
from filedge_dagster.readers.types.converter import CellProblem

RULE_VIOLATED = "rule_violated"
_SAMPLE = 256
_READ_OTHERWISE_BY_RE2 = re.compile(r"\{,|\[:|\\S|\[\^.*\\s")


class ColumnRules:
    """The rules of one column. A null breaks none."""

    def __init__(self, column: Column, settings: ReadSettings) -> None:
        self._column = column
        zone = column.timezone or settings.timezone
        self._zone = ZoneInfo(zone) if zone else UTC

    def problems(self, values: pa.Array) -> dict[int, CellProblem]:
        """Returns, by row, a rule that the value breaks."""
        found: dict[int, CellProblem] = {}
        for broken, cause in self._checks(values):
            if broken.true_count:
                problem = CellProblem(RULE_VIOLATED, f"{cause}. Correct the value, or the rule")
                found = dict.fromkeys(positions(broken), problem) | found
        return found

    def _checks(self, values: pa.Array) -> Iterator[tuple[pa.Array, str]]:
        """Yields which values break each rule, and the rest of a sentence about one."""
        column = self._column
        for bound, holds, name in (
            (column.min, pc.greater_equal, "below min"),
            (column.max, pc.less_equal, "above max"),
        ):
            if bound is not None:
                yield (
                    pc.invert(holds(values, pa.scalar(self._typed(bound), values.type))),
                    f"is {name} ({bound})",
                )
        if column.allowed:
            allowed = pa.array([*map(self._typed, column.allowed), None], values.type)
            yield (
                pc.invert(pc.is_in(values, allowed)),
                f"is not among allowed ({listed(map(str, column.allowed))})",
            )
        if column.pattern and (misfits := _misfits(values, column.pattern)):
            yield is_in(values, misfits), f"does not match pattern {shown(column.pattern)}"

    def _typed(self, written: RuleValue) -> Any:
        value = rule_value(written, self._column.type)
        return value.replace(tzinfo=self._zone) if isinstance(value, datetime) and not value.tzinfo else value


def _misfits(texts: pa.Array, pattern: str) -> list[str]:
    """The distinct texts that a Python expression does not match whole."""
    if len(pc.unique(texts[:_SAMPLE])) < _SAMPLE // 4:
        texts = pc.unique(texts)
    # RE2 is far faster. It lacks some syntax, and agrees with Python only on ASCII.
    with suppress(pa.ArrowInvalid):
        if not _READ_OTHERWISE_BY_RE2.search(pattern):
            texts = without(pc.and_(matches(texts, rf"\A(?:{pattern})\z"), pc.string_is_ascii(texts)), texts)
    fullmatch = re.compile(pattern).fullmatch
    return [text for text in pc.unique(texts.drop_null()).to_pylist() if not fullmatch(text)]
