"""Turns a file's undeclared columns into optional ones, for `on_new_column: add`."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from filedge_dagster.config.columns import Column, is_reserved
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.header import UNNAMED
from filedge_dagster.readers.formats.payload import PeekableStream
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.scan import FileScan

MOST_ADDED = 1000
_TYPED_KEY = re.compile(r"_filedge_(integer|float|boolean|date|timestamp|json|decimal\(\d+,\d+\)):(.+)", re.S)
"""In a quarantined row, the key of an added column that is not text."""


def plan_for_new_columns(plan: ReadPlan, source: SourceFile) -> ReadPlan:
    """Reads a file's names, and returns the plan that loads all of them. Raises `BadInput`."""
    scan = plan.new_scan(source)
    for _ in read_cells(source.content, scan):
        if scan.header:
            break
    scan.check_columns()
    types = {}
    if scan.new_columns and scan.header and plan.settings.is_self_describing:
        empty = next(plan.format.load("tables")(PeekableStream(source.content), plan.new_scan(source)))
        types = {field.name.strip(): _declared_type(field.type) for field in empty.schema}
    return plan.with_added(added_columns(plan, scan, types))


def added_columns(plan: ReadPlan, scan: FileScan, types: Mapping[str, str]) -> tuple[Column, ...]:
    """Returns a column for each undeclared name that a scan has found. It is text unless `types` has it."""
    spellings: dict[str, list[str]] = {}
    for name in scan.new_columns:
        if name.strip() and not UNNAMED.fullmatch(name):
            spellings.setdefault(name.lower(), []).append(name)
    if len(spellings) > MOST_ADDED:
        cause = f"it has more than {MOST_ADDED:,} undeclared columns, which is the most that can be added"
        raise scan.refuse(
            "limit_exceeded", f"{cause}. Declare those that you need, and set on_new_column: ignore"
        )
    taken, columns = {column.dest.lower() for column in plan.declared.columns}, []
    for source, *aliases in spellings.values():
        typed = _TYPED_KEY.fullmatch(source) if scan.is_redrop else None
        kind, dest = typed.groups() if typed else (types.get(source, "string"), source)
        if dest.lower() in taken or is_reserved(dest) or not dest.isprintable():
            cause = f"{scan.label(dest)} cannot be added, as its name is taken, reserved or not printable"
            raise scan.refuse("columns_changed", f"{cause}. Declare it with another dest")
        columns.append(Column(source=source, dest=dest, aliases=tuple(aliases), type=kind, required=False))
    return tuple(columns)


def with_added_types(record: dict[str, Any], plan: ReadPlan) -> dict[str, Any]:
    """Returns a row for quarantine with the type in the key of each added column that is not text."""
    keys = {c.source: f"_filedge_{c.type}:{c.dest}" for c in plan.added if c.type != "string"}
    return {keys.get(name, name): value for name, value in record.items()}


def _declared_type(kind: pa.DataType) -> str:
    kinds = pa.types
    kind = kind.value_type if kinds.is_dictionary(kind) else kind
    if kind == pa.uint64():
        return "decimal(20,0)"
    if kinds.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return f"decimal({kind.precision},{kind.scale})"
    checks = {
        "integer": kinds.is_integer,
        "float": kinds.is_floating,
        "boolean": kinds.is_boolean,
        "date": kinds.is_date,
        "timestamp": kinds.is_timestamp,
        "json": kinds.is_nested,
    }
    return next((name for name, check in checks.items() if check(kind)), "string")
