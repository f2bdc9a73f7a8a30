"""Metadata that Dagster's UI renders. Its size never grows with the number of files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.core.printable import printable
from filedge_dagster.core.redact import redact
from filedge_dagster.pipeline.result import FileResult

ROWS_SHOWN = 100
_CELL_CHARACTERS = 500
_MARKUP = re.compile(r"[\\`*\[\]<>#|~&!]|(?<![^\W_])_|_(?![^\W_])")


def plain_text(text: str) -> str:
    """Return text for a log, a failure or metadata: on one line, without secrets or control characters."""
    return printable(redact(text))


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return _MARKUP.sub(r"\\\g<0>", plain_text(" ".join(text.split())))


def values(facts: Mapping[str, Any]) -> dict[str, Any]:
    """JSON values as metadata, leaving out those that are absent or empty."""
    return {plain_text(key): _value(value) for key, value in facts.items() if value not in (None, [], {})}


def table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue | None:
    """The first `ROWS_SHOWN` rows, without the columns that none of them fills."""
    rows = rows[:ROWS_SHOWN]
    if not rows:
        return None
    names = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
    records = [dg.TableRecord({name: _cell(row[name]) for name in names}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in names]))


def files_table(files: Iterable[FileResult]) -> dg.TableMetadataValue | None:
    """Failures come first, so that they survive the cap."""
    shown = sorted(files, key=lambda file: file.outcome != "failed")[:ROWS_SHOWN]
    return table(
        [
            {
                "file": file.path,
                "outcome": file.outcome,
                "rows": file.rows,
                "source": file.provenance.source,
                "range": describe_range(file.provenance.source_range),
                "detail": file.detail,
                "hash": file.content_hash,
            }
            for file in shown
        ]
    )


def column_schema(columns: Iterable[Sequence[str]] | None) -> dg.TableSchema | None:
    return (
        dg.TableSchema([dg.TableColumn(plain_text(name), plain_text(kind)) for name, kind in columns])
        if columns
        else None
    )


def _value(value: Any) -> Any:
    if isinstance(value, dict | list):
        return dg.JsonMetadataValue(_plain(value))
    return str(value) if type(value) is int and abs(value) >= 2**63 else _plain(value)


def _plain(value: Any) -> Any:
    """Apply `plain_text` to every string in a JSON value."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_plain(item) for item in value]
    return plain_text(value) if isinstance(value, str) else value


def _cell(value: Any) -> str:
    return "" if value is None else plain_text(str(value))[:_CELL_CHARACTERS]
