"""Finds a delivery's rows in its table: by their hash and, where others share that, by the path's values."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import DestinationTable, RowKey


def row_keys(markers: Collection[Marker], others: Iterable[Marker]) -> list[RowKey]:
    """Returns each marker's key. `others` must include all with values from a path and one of their hashes.

    A column that came from the path only after a delivery was loaded is NULL in its rows.
    """
    columns: dict[str, set[str]] = defaultdict(set)
    for marker in (*markers, *others):
        columns[marker.content_hash].update(marker.row_values or ())
    return [
        RowKey(
            m.content_hash, tuple((c, (m.row_values or {}).get(c)) for c in sorted(columns[m.content_hash]))
        )
        for m in markers
    ]


def rows_by_delivery(
    table: DestinationTable, by_hash: dict[str, int], markers: Iterable[Marker]
) -> dict[str, int]:
    """Counts a table's rows by delivery id, given their count by hash. Rows without a marker go by hash."""
    alike = defaultdict(list)
    for marker in markers:
        if marker.content_hash in by_hash:
            alike[marker.content_hash].append(marker)
    counts = {content_hash: rows for content_hash, rows in by_hash.items() if content_hash not in alike}
    counts |= {group[0].delivery_id: by_hash[h] for h, group in alike.items() if len(group) == 1}
    if shared := [marker for group in alike.values() if len(group) > 1 for marker in group]:
        found = table.count_rows(row_keys(shared, ()))
        counts |= {marker.delivery_id: rows for marker, rows in zip(shared, found, strict=True) if rows}
    return counts
