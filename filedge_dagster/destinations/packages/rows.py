"""Finds a store's rows by their keys."""

from collections.abc import Iterable

import pyarrow as pa

from filedge_dagster.destinations.contract import RowKey
from filedge_dagster.destinations.packages.store import PackageStore, Part
from filedge_dagster.destinations.schema.row_filters import RowFilter, row_filters


def stored_filters(store: PackageStore, keys: Iterable[RowKey]) -> list[RowFilter]:
    """Returns the filters for these keys, with values of the types in which the store takes them."""
    existing = store.describe(Part.ROWS) or []
    kinds = {column.name: column.arrow for column in existing}
    found = []
    for wanted in row_filters(store, existing, keys) if existing else ():
        try:
            values = wanted.values.cast(pa.schema((name, kinds[name]) for name in wanted.values.column_names))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Text equals no nested value.
            continue
        found.append(wanted._replace(values=values))
    return found


def count_rows(store: PackageStore, filters: Iterable[RowFilter]) -> dict[int, int]:
    """Returns the number of rows that match each key, by the key's place."""
    counts: dict[int, int] = {}
    for wanted in filters:
        counts.update(wanted.counts(store.count_by(wanted.values.column_names, wanted.values)))
    return counts
