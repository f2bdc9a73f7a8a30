"""What the formats share: the state of one pass over a file, and the cells that they give."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.readers.contract import ReadReport
from filedge_dagster.readers.kernels import Array

MAX_COLUMNS = 20_000
UNSPLIT = "_filedge_unsplit"
"""In a quarantine file, the key for the text of a row that had too many or too few cells."""
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


def fold(name: str) -> str:
    """A name without its letter case and spaces."""
    if not name.isascii():
        import unicodedata

        name = unicodedata.normalize("NFC", name.translate(_INVISIBLE))
    return "".join(name.split()).casefold()


def shown(value: object) -> str:
    """A value as a message quotes it: short, and with control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def shape(text: str) -> str:
    """The start of a text with 9 for each digit, A or a for each letter, and ? for a sign outside ASCII."""
    return "".join(map(_shape_of, text[:81]))


def _shape_of(sign: str) -> str:
    if sign.isalnum():
        return "9" if sign.isnumeric() else "A" if sign.isupper() else "a"
    return sign if sign.isascii() else "?"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(shown, names[:20])) + more


class Wanted:
    """The columns to look for, by their names in the file."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)
        self.types: dict[str, set[str]] = {}
        for column in columns:
            self.types.setdefault(column.source, set()).add(column.type.partition("(")[0])
        self.required = {column.source for column in columns if column.required}
        self.secret = {column.source for column in columns if column.protected}
        self.folded = {source: fold(source) for source in self.types}

    def match(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Where each source stands among `names`. An exact name wins over one that only folds to it."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if name in self.types:
                exact.setdefault(name, []).append(place)
            elif name:
                loose.setdefault(fold(name), []).append(place)
        found = ((source, exact.get(source) or loose.get(key)) for source, key in self.folded.items())
        return {source: places for source, places in found if places}


@dataclass(slots=True)
class Scan:
    """One pass over one file."""

    name: str
    settings: ReadSettings
    wanted: Wanted
    report: ReadReport = field(default_factory=ReadReport)
    undeclared: dict[str, None] = field(default_factory=dict)
    line: int = 1
    """The line on which the next block of text starts."""
    unit: str = "line"
    accepted: bool = False
    """The file is read as it is, past the `DOUBTS`."""

    def quote(self, value: object) -> str:
        """A cell, or text that may hold one, for a message: its shape, unless `show_values` is set."""
        return shown(value) if self.settings.show_values else f"a value like {shown(shape(str(value)))}"

    def reveal(self, detail: object) -> str:
        """A library's message in brackets, if `show_values` is set. It may quote the file."""
        return f" ({detail})" if self.settings.show_values else ""

    def refuse(self, code: str, cause: str, line: int | None = None) -> BadInput:
        place = "" if line is None else f"{self.unit} {line}: "
        return BadInput(code, f"{self.name}: {place}{cause}")

    def past_limit(self, setting: str, what: str, line: int | None = None) -> BadInput:
        limit = getattr(self.settings.limits, setting)
        return self.refuse("limit_exceeded", f"{what} than limits.{setting} ({limit:,})", line)

    def check_width(self, columns: int, line: int | None = None) -> None:
        if columns > MAX_COLUMNS:
            raise self.refuse("limit_exceeded", f"more than {MAX_COLUMNS:,} columns", line)

    def note_undeclared(self, names: Iterable[str]) -> None:
        for name in names:
            if len(self.undeclared) < MAX_COLUMNS:
                self.undeclared[name] = None

    def warn(self, code: str, message: str) -> None:
        self.report.warnings.append(Finding.warning(code, self.name, message))

    def finish(self) -> ReadReport:
        if self.undeclared:
            self.warn("undeclared_columns", f"not loaded: {listed(self.undeclared)}")
        return self.report


class Ragged(NamedTuple):
    """A row whose cells cannot be told apart, since there are too many or too few."""

    line: int
    cause: str
    text: str


@dataclass(slots=True)
class Cells:
    """Some rows of a file before they are typed. An empty cell is null."""

    rows: int
    columns: dict[str, Array]
    """By source name: text, or the type that the format gave. A column that the file lacks is absent."""
    lines: Callable[[], Sequence[int]]
    """The line of each row. It may be slow, and is called only when a row is bad."""
    native: dict[str, Array] = field(default_factory=dict)
    """True where text stands for a typed value, such as a JSON number, that no local custom applies to."""
    others: dict[str, Array] = field(default_factory=dict)
    """The undeclared columns."""
    records: Callable[[], Sequence[dict[str, Any]]] | None = None
    """The rows as the file has them, where the columns do not say it all."""
    ragged: list[Ragged] = field(default_factory=list)
