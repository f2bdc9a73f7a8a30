"""Converts plain values to metadata and text that Dagster's UI can show safely, with a cap on size."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from filedge_dagster.core.printable import printable
from filedge_dagster.core.redact import redact
from filedge_dagster.lineage.assets import MetadataColumns, MetadataRows
from filedge_dagster.lineage.describe import ROWS_SHOWN

_CELL_CHARACTERS = 500
_MARKUP = re.compile(r"[\\`*\[\]<>#|~&!]|(?<![^\W_])_|_(?![^\W_])")


def plain_text(text: str) -> str:
    """Returns text for a log, a failure or metadata: on one line, without secrets or control characters."""
    return printable(redact(text))


def markdown_text(text: str) -> str:
    """Returns text that Markdown shows as it is, on one line."""
    return _MARKUP.sub(r"\\\g<0>", plain_text(" ".join(text.split())))


def to_metadata(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Converts JSON values, rows and columns to metadata, leaving out those that are absent or empty."""
    return {plain_text(key): _value(value) for key, value in facts.items() if value not in (None, "", [], {})}


def _table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """Returns the first `ROWS_SHOWN` rows, without the columns that none of them fills."""
    rows = rows[:ROWS_SHOWN]
    names = list(dict.fromkeys(name for row in rows for name in row))
    names = [name for name in names if any(row.get(name) not in (None, "") for row in rows)]
    records = [dg.TableRecord({name: _cell(row.get(name)) for name in names}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in names]))


def _value(value: Any) -> Any:
    if isinstance(value, MetadataRows):
        return _table(value)
    if isinstance(value, MetadataColumns):
        return dg.TableSchema([dg.TableColumn(plain_text(name), plain_text(kind)) for name, kind in value])
    if isinstance(value, dict | list):
        return dg.JsonMetadataValue(_plain(value))
    return str(value) if type(value) is int and abs(value) >= 2**63 else _plain(value)


def _plain(value: Any) -> Any:
    """Applies `plain_text` to every string in a JSON value."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_plain(item) for item in value]
    return plain_text(value) if isinstance(value, str) else value


def _cell(value: Any) -> str:
    return "" if value is None else plain_text(str(value))[:_CELL_CHARACTERS]
