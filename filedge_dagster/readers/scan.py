"""`FileScan` holds the state of one pass over a file, and `CellBlock` the cells that a format yields."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.readers.contract import ORIGIN_PREFIX, REDROP_SUFFIX, ReadReport
from filedge_dagster.readers.names import ColumnMatcher, fold, listed, quote, shape, shown

MAX_COLUMNS = 20_000
UNSPLIT = "_filedge_unsplit"
"""In a quarantine file, the key for the text of a row that had too many or too few cells."""
RENAME_HINT = "If a column was renamed, add its new name to its aliases"
_WORD = "[A-Za-z]{1,30}[0-9]{0,2}"
_IDENTIFIER = re.compile(rf"[_$@]*{_WORD}(?:[_-]{_WORD}){{0,6}}(?:_[0-9]{{1,2}})?|\(column [0-9]+\)")


class FoundRecord(NamedTuple):
    """A file's header or trailer record."""

    line: int
    groups: dict[str, str | None]


@dataclass(slots=True)
class FileScan:
    """One pass over one file: its settings, its position, and what has been learnt about its columns."""

    name: str
    settings: ReadSettings
    matcher: ColumnMatcher
    report: ReadReport = field(default_factory=ReadReport)
    undeclared: dict[str, None] = field(default_factory=dict)
    line: int = 1
    """The line on which the next block of text starts."""
    unit: str = "line"
    accepted: bool = False
    """Whether the checks in `DOUBTS` are off."""
    held_lines: int = 0
    """Lines past `line` that are decoded, but held back because they may be the footer."""
    header: list[str] = field(default_factory=list)
    """The names of the columns in the file's order, the declared ones by their `source`."""
    absent: list[str] = field(default_factory=list)
    """The declared columns that the header lacks."""
    names_are_certain: bool = False
    """Whether the undeclared names come from a schema or a clear header, and so cannot be data."""
    footer: list[Any] = field(default_factory=list)
    """The lines, or rows of a sheet, that `skip_footer` has dropped."""
    read_footer: Callable[[Any, "FileScan"], "CellBlock | None"] = lambda row, scratch: None
    """Parses one of them with a throwaway scan. It may raise `BadInput`."""
    measure_payload: Callable[[], int] = int
    """Returns the size of the decompressed file. Nothing can be read after it is called."""
    member: str | None = None
    provenance: Provenance | None = None
    summed: tuple[str, ...] = ()
    """The dests whose exact sums go into the report."""
    counts_lines: bool = False
    records: dict[str, FoundRecord] = field(default_factory=dict)
    """The `header` and the `trailer` record, once they have been read."""

    @property
    def is_redrop(self) -> bool:
        """Whether the file is named as `redrop-quarantine` names its output."""
        return REDROP_SUFFIX in self.name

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

    @property
    def ignores_new_columns(self) -> bool:
        return self.accepted or self.settings.on_new_column == "ignore"

    @property
    def new_columns(self) -> list[str]:
        """The undeclared names, without those of columns whose values come from outside the rows."""
        return [name for name in self.undeclared if not self.matcher.is_shadowed(name)]

    @property
    def _within(self) -> str:
        return "" if self.member is None else f"member {self.member[-200:]!r}: "

    def quote(self, value: object) -> str:
        """Quotes text from an unknown column for a message, or only its shape if values are hidden."""
        return quote(value, self.may_show_text)

    def label(self, name: str) -> str:
        """Quotes an undeclared name for a message, or only its shape if it may be data, as a JSON key may."""
        is_name = (
            self.names_are_certain or self.may_show_text or all(map(_IDENTIFIER.fullmatch, name.split(".")))
        )
        return shown(name) if is_name else f"a name like {shown(shape(name))}"

    def refuse(self, code: str, cause: str, line: int | None = None) -> BadInput:
        """Returns the error that fails this file, naming the file and the line."""
        place = "" if line is None else f"{self.unit} {line}: "
        return BadInput(code, f"{self.name}: {self._within}{place}{cause}")

    def past_limit(self, key: str, what: str, enough: int, line: int | None = None) -> BadInput:
        """Returns the error for input past `limits.<key>`. `enough` is a value under which it loads."""
        cause = f"{what} than limits.{key} ({getattr(self.settings.limits, key):,})"
        hint = f"If you trust the file, set limits.{key}: {enough}"
        return self.refuse("limit_exceeded", f"{cause}. {hint}", line)

    def check_limit(self, key: str, what: str, needed: int) -> None:
        if needed > getattr(self.settings.limits, key):
            raise self.past_limit(key, what, needed)

    def most_text_bytes(self) -> int:
        """A `line_bytes` that no record of this file can exceed. UTF-8 takes up to 3 bytes for 1."""
        return self.measure_payload() * (1 if self.report.dialect.get("encoding") == "utf-8" else 3) + 1

    def check_width(self, columns: int, line: int | None = None) -> None:
        if columns > MAX_COLUMNS:
            cause = f"more than {MAX_COLUMNS:,} columns. This limit is fixed, so split the file by columns"
            raise self.refuse("limit_exceeded", cause, line)

    def note_undeclared(self, names: Iterable[str]) -> None:
        for name in names:
            if len(self.undeclared) < MAX_COLUMNS:
                self.undeclared[name] = None

    def warn(self, code: str, message: str, key: str = "") -> None:
        self.report.warnings.append(Finding.warning(code, self.name, self._within + message, key))

    def check_columns(self) -> None:
        """Refuses undeclared columns if one may be a renamed column, or if `on_new_column` says so."""
        if not self.undeclared:
            return
        if any(name.startswith(ORIGIN_PREFIX) for name in self.undeclared) and not self.is_redrop:
            cause = "its rows are from quarantine, and hold values from the file that they came from"
            raise self.refuse("path_mismatch", f"{cause}. Land it under the name that redrop-quarantine gave")
        if self.ignores_new_columns or not (names := self.new_columns):
            return
        unknown = listed(names, self.label)
        if self.absent:
            cause = f"the header lacks {listed(self.absent)} and has {unknown}"
            is_adding = self.settings.on_new_column == "add"
            remedy = "add the new one to columns" if is_adding else "set on_new_column: ignore"
            raise self.refuse("columns_changed", f"{cause}. {RENAME_HINT}. If not, {remedy}")
        if self.settings.on_new_column == "fail":
            cause = (
                f"not declared: {unknown}. Add each to columns, or set on_new_column to warn, ignore or add"
            )
            raise self.refuse("columns_changed", cause)

    def finish(self) -> ReadReport:
        """Adds the warnings about what was left out, and returns the report."""
        report = self.report
        report.blank &= not self.records
        if self.undeclared and self.settings.on_new_column != "ignore":
            message = f"not loaded: {listed(self.undeclared, self.label)}"
            if shadowed := [name for name in self.undeclared if self.matcher.is_shadowed(name)]:
                message += f". The table's {listed(shadowed)} has the value that `from` names"
            # The key lets a feed's new column be alerted once, and not for each file.
            key = json.dumps([fold(self.label(name)) for name in self.undeclared])
            self.warn("undeclared_columns", message, key)
        if report.other_lines and not (report.rows or report.quarantined_rows or report.claimed):
            cause = f"rows_matching is found in none of its {report.other_lines:,} lines, so no row loaded"
            self.warn("no_rows_matched", cause)
        return self.report


class RaggedRow(NamedTuple):
    """A row with too many or too few cells."""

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
    """The line of each row. It may be slow, and is called only for a bad row or a column of lines."""
    native: dict[str, pa.Array] = field(default_factory=dict)
    """True where the format typed a value, like a JSON number, which `decimal_mark` must not affect."""
    others: dict[str, pa.Array] = field(default_factory=dict)
    """The undeclared columns."""
    records: Callable[[], Sequence[dict[str, Any]]] | None = None
    """The original records, for formats whose values have types that `columns` does not keep."""
    ragged: list[RaggedRow] = field(default_factory=list)

    def column(self, source: str) -> pa.Array:
        """A declared column's cells, which are all null if the file lacks it."""
        return self.columns[source] if source in self.columns else pa.nulls(self.rows, pa.string())
