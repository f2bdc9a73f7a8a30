"""Writes the expression for a header, trailer or control record, with the claims that its files bear out."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from filedge_dagster.readers.types import numbers

_NUMBER = re.compile(r"((?<![\d_])(?<!\d[-/:.,])[-+]?\d+(?:[.,]\d+)*(?:-(?!\w))?(?![-/:.,]?\w))")
"""A number that is no part of a date, a time or a file's name."""
_DATE = re.compile(r"((?:19|20)\d\d(-?)(?:0[1-9]|1[0-2])\2(?:0[1-9]|[12]\d|3[01]))")
_NUMERIC_LABEL = re.compile(r'[ "]*(0+1?|1|9+)[ "]*')
_FILE_NAME = re.compile(
    r"(?i)[\w./\\-]+\.(csv|tsv|txt|dat|psv|(nd)?jsonl?|xml|xls[xb]?|ods|parquet|avro|orc|zip|tar|t?gz|bz2|xz|zst|pgp|gpg)\b"
)
_ANY_NAME = "\0"
"""Stands for a file's name, which will differ in the next file."""
_ANY_NUMBER = r"[-+\d.,]+"


class Figures(NamedTuple):
    """What a file really holds."""

    rows: int
    lines: int | None
    sums: Mapping[str, Decimal]
    """By the column's dest."""


class RecordPattern(NamedTuple):
    """An expression that fits the same record in some files."""

    expression: str
    claims: list[str]
    """Its groups that hold: `record_count`, `line_count` and `sum_<dest>`."""
    scales: dict[str, int]
    """By dest, the power of ten by which a column's sum exceeds the total that is stated for it."""
    false_in: set[int]
    """The places of the files in which a claim is false."""
    unexplained: int
    """How many of its numbers are neither a date nor a claim."""
    date_format: str | None = None
    """The format of its group `day`, if it has one."""


def separator_of(texts: Sequence[str]) -> str | None:
    """Returns the sign that separates the fields of all these lines, if any does."""
    return next((sign for sign in "|;\t," if all(sign in text for text in texts)), None)


def record_pattern(lines: Sequence[str], figures: Sequence[Figures], *, dated: bool = False) -> RecordPattern:
    """Returns the expression for one line of each file. With `dated`, its first date is the group `day`."""
    separator, lines = separator_of(lines), [_FILE_NAME.sub(_ANY_NAME, line) for line in lines]
    rows = [line.split(separator) if separator else [line] for line in lines]
    finder = _ClaimFinder(figures, r"[-+\d.]+" if separator == "," else _ANY_NUMBER)
    sign = escaped(separator or "\n")
    fields: list[str | None] = []
    date_format = None
    for cells in zip(*rows, strict=False):
        dates = [_DATE.fullmatch(cell.strip(' "')) for cell in cells]
        if all(dates) and not finder.explains(cells):
            is_day = dated and not date_format and len({found and found[2] for found in dates}) == 1
            date_format = ("%Y-%m-%d" if "-" in cells[0] else "%Y%m%d") if is_day else date_format
            fields.append(_padded(r"(?P<day>[\d-]+)", cells) if is_day else None)
        else:
            fields.append(finder.field(cells, is_first=not fields))
    while fields and fields[-1] is None:
        fields.pop()
    expression = sign.join(f"[^{sign}]*" if field is None else field for field in fields)
    if len(fields) == 1 and separator:
        expression += sign
    return RecordPattern(
        expression, finder.claims, finder.scales, finder.false_in, finder.unexplained, date_format
    )


def escaped(text: str) -> str:
    """Returns an expression for a text, in which any run of spaces may have any length."""
    text = re.sub(r"([.^$*+?{}\[\]\\|()])", r"\\\1", text).replace("\t", r"\t").replace("\n", r"\n")
    return re.sub(" +", " *", text).replace(_ANY_NAME, ".+?")


def _padded(expression: str, cells: Sequence[str]) -> str:
    return f'[ "]*{expression}[ "]*' if any(cell != cell.strip(' "') for cell in cells) else expression


class _ClaimFinder:
    """Compares the numbers of one record with its files, field by field."""

    def __init__(self, figures: Sequence[Figures], number: str) -> None:
        self._figures, self._number = figures, number
        self.claims: list[str] = []
        self.scales: dict[str, int] = {}
        self.false_in: set[int] = set()
        self.unexplained = 0

    def explains(self, cells: Sequence[str]) -> bool:
        return self._best(cells) is not None

    def field(self, cells: Sequence[str], is_first: bool) -> str | None:
        """Returns the expression for a field, or None if it claims nothing and is not the record's label."""
        parts = [_NUMBER.split(cell) for cell in cells]
        texts = {tuple(escaped(text) for text in each[::2]) for each in parts}
        if (
            is_first
            and len(set(cells)) == 1
            and _NUMERIC_LABEL.fullmatch(cells[0])
            and not self.explains(cells)
        ):
            return escaped(cells[0])
        if len({tuple(text.replace(" *", "") for text in each) for each in texts}) > 1:
            return escaped(_label(cells[0])) + ".*?" if is_first else None
        literals = max(texts, key=lambda each: len("".join(each)))
        groups = [self._group([each[at] for each in parts]) for at in range(1, len(parts[0]), 2)]
        if not any(groups) and not is_first:
            return None
        if not any(groups):
            return literals[0] + (".*?" if groups else "")
        pieces = (text + (group or self._number) for text, group in zip(literals, groups, strict=False))
        return "".join(pieces) + literals[-1]

    def _group(self, stated: Sequence[str]) -> str | None:
        if (best := self._best(stated)) is None:
            self.unexplained += not all(map(_DATE.match, stated))
            return None
        name, scale, wrong = best
        if scale:
            self.scales[name.removeprefix("sum_")] = scale
        if scale < 0:  # Only the total has implied decimals, which no key can say.
            return None
        self.claims.append(name)
        self.false_in |= wrong
        return f"(?P<{name}>{self._number if name.startswith('sum_') else '[0-9]+'})"

    def _best(self, stated: Sequence[str]) -> tuple[str, int, set[int]] | None:
        """The claim that holds in most files, its scale, and the files in which it is false."""
        readings = [{numbers.read(text, mark) for mark in numbers.MARKS} - {None} for text in stated]
        truths: dict[tuple[str, int], list[Decimal | int | None]] = {}
        if all(text.strip().isdecimal() for text in stated):
            truths["record_count", 0] = [each.rows for each in self._figures]
            truths["line_count", 0] = [each.lines for each in self._figures]
        for scale in (0, 2, 3, 4, -2):
            has_mark = all(re.search(rf"[.,]\d{{{abs(scale)}}}-?$", text) for text in stated)
            for dest in self._figures[0].sums if not scale or has_mark == (scale > 0) else ():
                sums = [each.sums.get(dest, Decimal(0)).scaleb(-scale) for each in self._figures]
                if any(sums):
                    truths[f"sum_{dest}", scale] = list(sums)
        found = [
            (name, scale, {at for at, truth in enumerate(values) if truth not in readings[at]})
            for (name, scale), values in truths.items()
            if name not in self.claims
        ]
        best = min(found, key=lambda each: len(each[2]), default=None)
        # A number that is the same in every file, such as a version, may fit some of them by chance.
        allowed = len(stated) // 2 if len(set(stated)) > 1 else 0
        return best if best and len(best[2]) <= allowed else None


def _label(cell: str) -> str:
    return re.split(r"(?<=[A-Za-z])[^A-Za-z]", cell, maxsplit=1)[0]
