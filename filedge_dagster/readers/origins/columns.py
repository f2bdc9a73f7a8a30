"""Works out the values of a file's columns that have `from`, and adds them to its rows."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import PurePosixPath
from sys import byteorder
from typing import Any

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.batch_columns import UNDECIDED, has_metadata
from filedge_dagster.readers.contract import ORIGIN_PREFIX
from filedge_dagster.readers.names import quote, shown
from filedge_dagster.readers.origins.paths import text_in_path
from filedge_dagster.readers.origins.values import canonical, typed_value
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types.registry import converter_for
from filedge_dagster.readers.types.rules import RULE_VIOLATED, ColumnRules

Values = dict[str, Any]
"""Typed values by `dest`, which are the same in all the rows of a file."""
_REMEDIES = {
    "path": "Rename the file, or correct path_regex or the column",
    "folder": "Only the path of the delivery's folder counts. For those inside it, take `member` from `file`",
    "file": "Set required: false to allow that",
    "manifest": "Have it sent with a sidecar that says so, or set required: false",
    "header": "Set required: false to allow that",
    "trailer": "Set required: false to allow that",
}


class OriginColumns:
    """The columns of a pipeline that have `from`. Threads may share it."""

    def __init__(self, settings: ReadSettings, fields: Sequence[pa.Field] = ()) -> None:
        """`fields` has one field for each declared column. Only `added_to` needs them."""
        self._settings = settings
        self._path_regex = re.compile(settings.path_regex or "")
        self.fields = fields
        self.columns = [column for column in settings.columns if column.origin]
        self.has_lines = any(column.is_line_number for column in self.columns)
        self._checked = lru_cache(4096)(self._check)

    def _check(self, at: int, text: str) -> tuple[Any, str | None]:
        """Returns a text's value in a column, and how it breaks a rule. Raises `ValueError`."""
        column = self.columns[at]
        value = typed_value(column, self._settings, text)
        if value is None or not column.has_rules:
            return value, None
        kind = _decided(converter_for(column, self._settings).type, value)
        problem = ColumnRules(column, self._settings).problems(pa.array([value], kind)).get(0)
        return value, problem and problem.cause

    def values(self, scan: FileScan, *origins: str, needs_manifest: bool = True) -> Values:
        """Returns the values from these origins, or from all. Raises `BadInput`."""
        found = {}
        for at, column in enumerate(self.columns):
            if not column.is_line_number and (not origins or column.origin in origins):
                is_needed = column.required and (needs_manifest or column.origin != "manifest")
                found[column.dest] = self._value(at, scan, is_needed)
        return found

    def _value(self, at: int, scan: FileScan, is_needed: bool) -> Any:
        column = self.columns[at]
        origin, record = str(column.origin), scan.records.get(str(column.origin))
        line, is_path = record.line if record else None, origin == "path"
        try:
            text = text_in_path(column, self._path_regex, scan.name) if is_path else _text(column, scan)
        except ValueError as error:
            remedy = _REMEDIES["folder" if scan.name.endswith("/") else origin]
            raise scan.refuse("path_mismatch", f"{error}. {remedy}") from None
        # The audit shows names and manifests anyway.
        is_shown = not record or scan.settings.show_values
        try:
            value, broken = self._checked(at, text) if text else (None, None)
        except ValueError as error:
            cause = f"{_named(column)}: {quote(text, is_shown)} {error}"
            raise scan.refuse("path_mismatch" if is_path else "invalid_value", cause, line) from None
        if broken:
            cause = f"{_named(column)}: {quote(text, is_shown)} {broken}"
            raise scan.refuse(RULE_VIOLATED, cause, line)
        if value is None and is_needed:
            cause = f"{_named(column)} has no value. {_REMEDIES[origin]}"
            raise scan.refuse("path_mismatch" if is_path else "missing_value", cause, line)
        return value

    def added_to(
        self, table: pa.Table, files: Sequence[tuple[Values, int]], lines: Callable[[], Sequence[int]]
    ) -> pa.Table:
        """Returns the table with these columns in their declared places, or else after the file's own.

        `files` has the values and the number of rows of each file in it.
        """
        if not self.columns:
            return table
        is_declared = len(self.columns) < len(self.fields)
        owners = _owners([rows for _, rows in files]) if len(files) > 1 else None
        for place, (column, field) in enumerate(zip(self._settings.columns, self.fields, strict=True)):
            if column.is_line_number:
                array = _numbers(lines())
            elif column.origin:
                values = [values[column.dest] for values, _ in files]
                if has_metadata(field, UNDECIDED) and values[0] is not None:
                    field = pa.field(field.name, _decided(field.type, values[0]), field.nullable)
                array = pa.array(values, field.type)
                array = pa.repeat(array[0], len(table)) if owners is None else array.take(owners)
            else:
                continue
            table = table.add_column(place if is_declared else table.num_columns, field, array)
        return table

    def for_quarantine(self, values: Values, line: int) -> dict[str, Any]:
        """Returns the keys with which a quarantined row keeps these values."""
        kept = {c.dest: line if c.is_line_number else values[c.dest] for c in self.columns}
        if self._settings.pgp:
            kept |= dict.fromkeys(c.dest for c in self.columns if c.origin in ("header", "trailer"))
        return {
            ORIGIN_PREFIX + dest: None if value is None else canonical(value) for dest, value in kept.items()
        }


def as_stored(column: Column) -> Column:
    """Returns the column that reads this one's value from a quarantined row."""
    stored = {"source": ORIGIN_PREFIX + column.dest, "origin": None, "aliases": (), "null_values": ()}
    canonical_form = {"date_format": "year_first", "decimal_mark": ".", "implied_decimals": None}
    return column.model_copy(update=stored | canonical_form)


def _named(column: Column) -> str:
    return f"column {shown(column.source)} from the {column.origin}"


def _text(column: Column, scan: FileScan) -> str | None:
    if column.origin == "file":
        return {"name": PurePosixPath(scan.name).name, "path": scan.name, "member": scan.member}[
            column.source
        ]
    if column.origin == "manifest":
        if not (stated := scan.provenance) or not stated.manifest_version:
            return None
        instant = stated.event_time if (column.source, column.type) == ("finished_at", "timestamp") else None
        return instant.isoformat() if instant else getattr(stated, column.source)
    record = scan.records.get(str(column.origin))
    return (record.groups[column.source] or "").strip() if record else None


def _decided(kind: pa.DataType, value: Any) -> pa.DataType:
    """The type, which for a time has a zone only if the value has one."""
    return pa.timestamp("us", "UTC" if value.tzinfo else None) if isinstance(value, datetime) else kind


def _owners(counts: Sequence[int]) -> pa.Array:
    """For each row, the number of its file."""
    data = b"".join(number.to_bytes(4, byteorder) * rows for number, rows in enumerate(counts))
    return pa.Array.from_buffers(pa.int32(), sum(counts), [None, pa.py_buffer(data)])


def _numbers(lines: Sequence[int]) -> pa.Array:
    return pa.arange(lines.start, lines.stop) if isinstance(lines, range) else pa.array(lines, pa.int64())
