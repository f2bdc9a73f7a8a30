"""What the formats share: the state of one pass over a file, and the cells that they give."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.readers.contract import ReadReport

MAX_COLUMNS = 20_000
UNSPLIT = "_filedge_unsplit"
"""In a quarantine file, the key for the text of a row that had too many or too few cells."""
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
_WORD = "[A-Za-z]{1,30}[0-9]{0,2}"
_IDENTIFIER = re.compile(rf"[_$@]*{_WORD}(?:[_-]{_WORD}){{0,6}}(?:_[0-9]{{1,2}})?|\(column [0-9]+\)")


def fold(name: str) -> str:
    """A name without its letter case, spaces, `_` and `-`."""
    if not name.isascii():
        import unicodedata

        name = unicodedata.normalize("NFC", name.translate(_INVISIBLE))
    name = "".join(name.split()).casefold()
    return name.replace("_", "").replace("-", "") or name


def shown(value: object) -> str:
    """A name as a message quotes it: short, with control characters spelt out. For a cell, see `quote`."""
    text = str(value)
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def shape(text: str) -> str:
    """The start of a text with 9 for each digit, A or a for each letter, and ? for a sign outside ASCII."""
    return "".join(map(_shape_of, text[:81]))


def _shape_of(sign: str) -> str:
    if sign.isalnum():
        return "9" if sign.isnumeric() else "A" if sign.isupper() else "a"
    return sign if sign.isascii() else "?"


def quote(value: object, settings: ReadSettings) -> str:
    """A cell's value for a message: its shape, unless `show_values` is set."""
    return shown(value) if settings.show_values else f"a value like {shown(shape(str(value)))}"


def listed(names: Iterable[str], show: Callable[[str], str] = shown) -> str:
    names = list(names)
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(show, names[:20])) + more


class ColumnMatcher:
    """The columns to look for, by their names in the file."""

    def __init__(self, columns: Sequence[Column], may_lack: Collection[str] = ()) -> None:
        """`may_lack` has the sources that a header need not have, even if they are required."""
        self.columns = tuple(columns)
        self.types: dict[str, set[str]] = {}
        self._names: dict[str, dict[str, str]] = {}
        for column in columns:
            self.types.setdefault(column.source, set()).add(column.type.partition("(")[0])
            names = self._names.setdefault(column.source, {})
            names |= {name: fold(name) for name in (column.source, *column.aliases)}
        self.required = {column.source for column in columns if column.required} - set(may_lack)
        self.numeric = {name for name, types in self.types.items() if types & {"integer", "float", "decimal"}}
        self.protected = {column.source for column in columns if column.protected}
        self._exact = {name for names in self._names.values() for name in names}
        self.folded = {folded for names in self._names.values() for folded in names.values()}

    def match(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Where each source stands among `names`. An exact name wins over one that only folds to it."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if name in self._exact:
                exact.setdefault(name, []).append(place)
            elif name:
                loose.setdefault(fold(name), []).append(place)
        found: dict[str, list[int]] = {}
        for source, spellings in self._names.items():
            places = {at for name, key in spellings.items() for at in exact.get(name) or loose.get(key) or ()}
            if places:
                found[source] = sorted(places)
        return found


@dataclass(slots=True)
class FileScan:
    """One pass over one file."""

    name: str
    settings: ReadSettings
    matcher: ColumnMatcher
    report: ReadReport = field(default_factory=ReadReport)
    undeclared: dict[str, None] = field(default_factory=dict)
    line: int = 1
    """The line on which the next block of text starts."""
    unit: str = "line"
    accepted: bool = False
    """The file is read as it is, past the `DOUBTS`."""
    held_lines: int = 0
    """Lines past `line` that are decoded, but held back because they may be the footer."""
    header: list[str] = field(default_factory=list)
    """The names of the columns in the file's order, the declared ones by their `source`."""
    absent: list[str] = field(default_factory=list)
    """The declared columns that the header lacks."""
    names_are_certain: bool = False
    """The undeclared names come from a schema or from a row that plainly is a header, so they are no data."""

    @property
    def next_line(self) -> int:
        """The line that is decoded next."""
        return self.line + self.held_lines

    @property
    def separator(self) -> str | None:
        """The character between cells. None unless the file has several in a row."""
        return self.report.dialect.get("delimiter") if len(self.header) > 1 else None

    @property
    def may_show_text(self) -> bool:
        """Whether a message may quote text from an unknown column, which could be a protected one."""
        return self.settings.show_values and not self.matcher.protected

    def quote(self, value: object) -> str:
        """A cell, or text that may hold one, for a message: its shape, unless values may be shown."""
        return shown(value) if self.may_show_text else f"a value like {shown(shape(str(value)))}"

    def reveal(self, detail: object) -> str:
        """A library's message in brackets, if values may be shown. It may quote the file."""
        return f" ({detail})" if self.may_show_text else ""

    def label(self, name: str) -> str:
        """An undeclared name for a message. One that may be data, such as a JSON key, shows its shape."""
        is_name = self.names_are_certain or self.may_show_text or _IDENTIFIER.fullmatch(name)
        return shown(name) if is_name else f"a name like {shown(shape(name))}"

    def refuse(self, code: str, cause: str, line: int | None = None) -> BadInput:
        place = "" if line is None else f"{self.unit} {line}: "
        return BadInput(code, f"{self.name}: {place}{cause}")

    def past_limit(self, setting: str, what: str, line: int | None = None, enough: int = 0) -> BadInput:
        """The error for input past a limit. `enough` is a value that lets it in, if one is known."""
        limit = getattr(self.settings.limits, setting)
        hint = f". Set limits.{setting}: {enough}" if enough else ""
        return self.refuse("limit_exceeded", f"{what} than limits.{setting} ({limit:,}){hint}", line)

    def check_width(self, columns: int, line: int | None = None) -> None:
        if columns > MAX_COLUMNS:
            raise self.refuse("limit_exceeded", f"more than {MAX_COLUMNS:,} columns", line)

    def note_undeclared(self, names: Iterable[str]) -> None:
        for name in names:
            if len(self.undeclared) < MAX_COLUMNS:
                self.undeclared[name] = None

    def warn(self, code: str, message: str) -> None:
        self.report.warnings.append(Finding.warning(code, self.name, message))

    def check_columns(self) -> None:
        """Refuse undeclared columns if one may be a renamed column, or if `on_new_column` says so."""
        policy = self.settings.on_new_column
        if not self.undeclared or self.accepted or policy == "ignore":
            return
        unknown = listed(self.undeclared, self.label)
        if self.absent:
            cause = (
                f"the header lacks {listed(self.absent)} and has {unknown}. If a column was renamed, add its "
                "new name to its aliases. If not, set on_new_column: ignore"
            )
            raise self.refuse("columns_changed", cause)
        if policy == "fail":
            cause = f"not declared: {unknown}. Add each to columns, or set on_new_column to warn or ignore"
            raise self.refuse("columns_changed", cause)

    def finish(self) -> ReadReport:
        if self.undeclared and self.settings.on_new_column != "ignore":
            self.warn("undeclared_columns", f"not loaded: {listed(self.undeclared, self.label)}")
        return self.report


class RaggedRow(NamedTuple):
    """A row whose cells cannot be told apart, since there are too many or too few."""

    line: int
    cause: str
    text: str
    cells: Sequence[str] = ()


@dataclass(slots=True)
class CellBlock:
    """Some rows of a file before they are typed. An empty cell is null."""

    rows: int
    columns: dict[str, pa.Array]
    """By source name: text, or the type that the format gave. A column that the file lacks is absent."""
    lines: Callable[[], Sequence[int]]
    """The line of each row. It may be slow, and is called only when a row is bad."""
    native: dict[str, pa.Array] = field(default_factory=dict)
    """True where text stands for a typed value, such as a JSON number, that no local custom applies to."""
    others: dict[str, pa.Array] = field(default_factory=dict)
    """The undeclared columns."""
    records: Callable[[], Sequence[dict[str, Any]]] | None = None
    """The rows as the file has them, where the columns do not say it all."""
    ragged: list[RaggedRow] = field(default_factory=list)
