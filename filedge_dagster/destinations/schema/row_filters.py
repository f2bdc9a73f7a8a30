"""Turns row keys into typed values of a table's columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from filedge_dagster.core.row_keys import ANY_HASH, RowKey
from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.schema.backend import TableBackend
from filedge_dagster.destinations.schema.columns import ExistingColumn
from filedge_dagster.destinations.schema.types import held_type


class RowFilter(NamedTuple):
    """The keys that name the same columns."""

    values: pa.Table
    """A row for each key, and a column for each of the table's that must be equal. NULL equals NULL."""
    places: list[int]
    """Where each row's key stands among all the keys."""

    def counts(self, groups: Iterable[pa.Table]) -> Iterator[tuple[int, int]]:
        """Yields each key's place and count, from tables of the same columns followed by a count."""
        found: Counter[tuple[Any, ...]] = Counter()
        for group in groups:
            for *values, count in value_rows(group):
                found[tuple(values)] += count
        return zip(self.places, (found[row] for row in value_rows(self.values)), strict=True)


def row_filters(db: TableBackend, existing: list[ExistingColumn], keys: Iterable[RowKey]) -> list[RowFilter]:
    """Returns the filters for these keys, leaving out the keys that can match no row."""
    columns = {db.column_key(column.name): column for column in existing}
    alike: dict[tuple[ExistingColumn, ...], dict[int, list[str | None]]] = defaultdict(dict)
    for place, key in enumerate(keys):
        pairs = key.values if key.content_hash == ANY_HASH else ((HASH_COLUMN, key.content_hash), *key.values)
        found = [(columns.get(db.column_key(db.column_name(name))), text) for name, text in pairs]
        wanted = {column: text for column, text in found if column}
        if all((wanted[column] if column else None) == text for column, text in found):
            alike[tuple(wanted)][place] = list(wanted.values())
    return [typed for names, rows in alike.items() if (typed := _typed(db, names, rows)).places]


def parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Reads text as `kind`, with NULL for the text that it cannot hold."""
    # Filedge's tables hold instants as times in UTC without a zone, and the reverse.
    steps = (
        [kind, pa.timestamp(kind.unit, None if kind.tz else "UTC")] if pa.types.is_timestamp(kind) else [kind]
    )
    for step in steps:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return texts.cast(step).cast(kind)
    if len(texts) <= 1:
        return pa.nulls(len(texts), kind)
    return pa.concat_arrays([parsed(texts[: len(texts) // 2], kind), parsed(texts[len(texts) // 2 :], kind)])


def value_rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Yields the rows as tuples that can be compared. Times are counted, since Python has no nanoseconds."""
    counted = (c.cast(pa.int64()) if hasattr(c.type, "unit") else c for c in table.columns)
    return zip(*(column.to_pylist() for column in counted), strict=True)


def _typed(
    db: TableBackend, columns: Sequence[ExistingColumn], rows: dict[int, list[str | None]]
) -> RowFilter:
    arrays, unreadable = [], set()
    for column, texts in zip(columns, zip(*rows.values(), strict=True), strict=True):
        kind = held_type(db, column.type)
        arrays.append(parsed(pa.array(texts, pa.string()), kind if is_parsable(kind) else pa.string()))
        if arrays[-1].null_count > texts.count(None):
            nulls = arrays[-1].is_null().to_pylist()
            unreadable |= {at for at, text in enumerate(texts) if nulls[at] and text is not None}
    kept = [at for at in range(len(rows)) if at not in unreadable]
    if unreadable:
        arrays = [array.take(pa.array(kept, pa.int64())) for array in arrays]
    places = list(rows)
    return RowFilter(pa.table(arrays, [column.name for column in columns]), [places[at] for at in kept])


def is_parsable(kind: pa.DataType | None) -> bool:
    """Whether Arrow reads this type from text."""
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_timestamp)
    return kind is not None and (kind in (pa.bool_(), pa.date32()) or any(check(kind) for check in checks))
