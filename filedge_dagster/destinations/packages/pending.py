"""One part of a table, as it will be once a load has made its removals."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.packages.store import Clear, PackageStore, Part, PartChange


class PendingPart:
    """Collects a `PartChange`, and reads the stored rows that it leaves."""

    def __init__(self, store: PackageStore, part: Part) -> None:
        self._store = store
        self._part = part
        self.stored_columns = store.describe(part) or []
        self.change = PartChange(list(self.stored_columns) or None)

    @property
    def is_stored(self) -> bool:
        """Whether the part exists, and is not wholly cleared."""
        return bool(self.stored_columns) and self.change.clear is not Clear.ALL

    def stage(self, batches: Iterator[pa.Table]) -> None:
        self.change.staged.append(self._store.stage(self._part, self.change.columns or [], batches))

    def has_values(self, name: str) -> bool:
        if not self.is_stored or all(column.name != name for column in self.stored_columns):
            return False
        if not self.change.removes_rows:
            return self._store.has_values(name)
        return any(batch[name].null_count < len(batch) for batch in self.read([name]))

    def read(self, names: Sequence[str], match: pa.Table | None = None) -> Iterator[pa.Table]:
        """Yields the rows that are left, with those of these columns that are stored, and maybe others."""
        stored = [column.name for column in self.stored_columns]
        if not self.is_stored or (match is not None and not set(match.column_names) <= set(stored)):
            return
        import pyarrow.compute as pc

        from filedge_dagster.destinations.packages.matching import matches_any

        change, needed = self.change, {*names}
        needed.update(*(removal.column_names for removal in change.removals))
        if only_unloaded := change.clear is Clear.LOADED:
            needed.add(HASH_COLUMN)
            match = pa.table({HASH_COLUMN: pa.nulls(1, pa.string())}) if match is None else match
        for batch in self._store.read(self._part, [name for name in stored if name in needed], match):
            if only_unloaded:
                batch = batch.filter(batch[HASH_COLUMN].is_null())
            if change.removals:
                batch = batch.filter(pc.invert(matches_any(batch, change.removals)))
            if len(batch):
                yield batch
