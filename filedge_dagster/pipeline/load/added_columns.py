"""Gives a column that `on_new_column: add` brings the name under which the table already has it."""

from collections.abc import Iterable

import pyarrow as pa

from filedge_dagster.config.columns import is_reserved
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.readers.names import fold


class AddedColumns:
    """The first spelling of each name, whatever its letter case, spaces, `_` and `-`."""

    def __init__(self, pipeline: Pipeline, table_columns: Iterable[str]) -> None:
        self._declared = {column.dest for column in pipeline.columns}
        self._stored = [name for name in table_columns if self._is_added(name)]
        self._spellings = {fold(name): name for name in reversed(self._stored)}

    def respelt(self, batch: pa.Table) -> pa.Table:
        """Renames the added columns. Those that a file has in two spellings stay two."""
        added = [name for name in batch.column_names if self._is_added(name)]
        folded, names = list(map(fold, added)), dict[str, str]()
        for name, key in zip(added, folded, strict=True):
            first = self._spellings.setdefault(key, name)
            if first != name and name not in self._stored and folded.count(key) == 1:
                names |= {name: first, UNCHANGED_PREFIX + name: UNCHANGED_PREFIX + first}
        if not names:
            return batch
        fields = [field.with_name(names.get(field.name, field.name)) for field in batch.schema]
        return pa.Table.from_arrays(batch.columns, schema=pa.schema(fields))

    def _is_added(self, name: str) -> bool:
        return name not in self._declared and not is_reserved(name)
