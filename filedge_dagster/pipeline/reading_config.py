"""Remembers the settings that a delivery was read with, so that `reconcile --deep` can allow for changes."""

import hashlib
from dataclasses import dataclass, field
from typing import Self

from filedge_dagster.audit.state import StateRecord
from filedge_dagster.config.entries import Entry, Pipeline

SHARED = ""
"""In place of a column's name, it stands for the columns that are not declared."""
_OF_FILES = {
    *(
        "format",
        "reader",
        "records",
        "excel",
        "encoding",
        "delimiter",
        "quoting",
        "escape",
        "skip_initial_space",
    ),
    *("header_row", "skip_footer", "rows_matching", "width_unit", "timezone", "date_format", "decimal_mark"),
    "null_values",
}
_OF_COLUMNS = {
    *("source", "origin", "start", "width", "date_format", "decimal_mark", "timezone", "implied_decimals"),
    *("null_values", "encrypt", "hash"),
}
_EXPRESSIONS = {"path": "path_regex", "header": "header_record", "trailer": "trailer_record"}


@dataclass(frozen=True)
class ReadingConfig(StateRecord):
    """A digest of the settings that bear on each column's values. Its scope is its own `digest`."""

    kind = "reading_config"

    columns: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry) -> Self:
        if not isinstance(entry, Pipeline):
            protection = entry.model_dump_json(
                include={"columns": {"__all__": {"source", "encrypt", "hash"}}}
            )
            return cls({SHARED: _digest(protection)})
        shared = entry.model_dump_json(include=_OF_FILES, exclude_defaults=True)
        columns = {SHARED: _digest(shared)}
        for column in entry.columns:
            # A number keeps its value in a wider type.
            kind = "number" if column.type.startswith(("integer", "decimal")) else column.type
            expression = getattr(entry, _EXPRESSIONS.get(column.origin or "", ""), None)
            own = column.model_dump_json(include=_OF_COLUMNS, exclude_defaults=True)
            columns[column.dest] = _digest(shared, kind, expression, own)
        return cls(columns)

    @property
    def digest(self) -> str:
        return _digest(*sorted(self.columns.items()))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
