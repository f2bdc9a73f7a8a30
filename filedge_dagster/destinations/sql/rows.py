"""Finds rows by their keys, in SQL."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.names import literal, quote
from filedge_dagster.destinations.schema.columns import ExistingColumn
from filedge_dagster.destinations.schema.row_filters import RowFilter, is_parsable, parsed
from filedge_dagster.destinations.schema.types import held_type
from filedge_dagster.destinations.sql.database import SqlDatabase

PAGE_ROWS = 16_384
_TERMS = 100
"""How many alternatives one condition has. SQLite refuses deep expressions."""


def text_list(db: SqlDatabase, texts: Collection[str]) -> str:
    """Returns a subquery that lists these texts from one JSON literal, since long SQL lists parse slowly."""
    return f"({db.json_texts(literal(json.dumps(list(texts))))})"


def conditions(db: SqlDatabase, wanted: RowFilter) -> Iterator[str]:
    """Yields conditions that, between them, match each wanted row once."""
    hashes, others = _split(db, wanted.values)
    tests = [[db.equals(name, value) for value in others[name]] for name in others.column_names]
    terms = [" AND ".join(row) for row in zip(*tests, strict=True)] or ["TRUE"] * len(wanted.places)
    if hashes is None:
        yield from dict.fromkeys(terms)
        return
    by_term: dict[str, list[str]] = defaultdict(list)
    for term, content_hash in zip(terms, hashes, strict=True):
        by_term[term].append(content_hash)
    both = [
        f"({HASH_COLUMN} = {literal(listed[0])} AND {term})"
        if len(listed) == 1
        else f"({HASH_COLUMN} IN {text_list(db, listed)} AND {term})"
        for term, listed in by_term.items()
    ]
    for start in range(0, len(both), _TERMS):
        yield " OR ".join(both[start : start + _TERMS])


def count_groups(db: SqlDatabase, wanted: RowFilter) -> pa.Table:
    """Counts the rows that have one of the wanted hashes, by the filter's columns."""
    hashes, _ = _split(db, wanted.values)
    schema = wanted.values.schema
    where = "TRUE" if hashes is None else f"{HASH_COLUMN} IN {text_list(db, set(hashes))}"
    grouped = ", ".join(map(quote, schema.names))
    rows = db.query(
        f"SELECT {select_list(schema)}, count(*) FROM {db.target} WHERE {where} GROUP BY {grouped}"
    )
    return as_table(rows, schema.append(pa.field("count", pa.int64())))


def select(db: SqlDatabase, columns: Sequence[ExistingColumn], where: str) -> Iterator[pa.Table]:
    """Returns these columns of the rows that meet a condition."""
    kinds = [held_type(db, column.type) for column in columns]
    schema = pa.schema(
        (column.name, kind if is_parsable(kind) or kind == pa.binary() else pa.string())
        for column, kind in zip(columns, kinds, strict=True)
    )
    return db.scan(schema, f"FROM {db.target} WHERE {where}")


def _split(db: SqlDatabase, values: pa.Table) -> tuple[list[str] | None, pa.Table]:
    if values.num_columns and db.column_key(values.column_names[0]) == HASH_COLUMN:
        return values.column(0).to_pylist(), values.remove_column(0)
    return None, values


def _is_fetched_as_text(kind: pa.DataType) -> bool:
    return not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.binary())


def select_list(schema: pa.Schema) -> str:
    """Returns SQL that selects these columns in the form that `as_table` reads."""
    return ", ".join(
        f"CAST({quote(field.name)} AS TEXT)" if _is_fetched_as_text(field.type) else quote(field.name)
        for field in schema
    )


def as_table(rows: Sequence[Sequence[object]], schema: pa.Schema) -> pa.Table:
    arrays = [
        parsed(pa.array(values, pa.string()), kind) if _is_fetched_as_text(kind) else pa.array(values, kind)
        for values, kind in zip(zip(*rows, strict=True), schema.types, strict=False)
    ]
    return pa.table(arrays, schema=schema) if rows else schema.empty_table()
