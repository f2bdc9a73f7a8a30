"""Leaves out, hashes and encrypts the columns that a Rivet entry names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import pyarrow as pa

from filedge_dagster.audit.state import ExportSchema, StateRecord
from filedge_dagster.config.rivet import Rivet, column_key
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.core.settings import suggest
from filedge_dagster.manifests import rivet
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.exports import export_context, survey_exports
from filedge_dagster.readers.protect import ColumnProtector

_ROW_HASH = "_rivet_row_hash"


@dataclass(frozen=True)
class PeekedColumns(StateRecord):
    """The column names of an export that has not run yet, which another export's run has looked up."""

    kind = "peeked_columns"

    names: list[str] = field(default_factory=list)


class ExportColumns:
    """Applies `exclude_columns` and `columns` to an export's rows. Raises `ConfigError` for a bad key."""

    def __init__(self, context: RunContext, entry: Rivet, runs: Sequence[rivet.RivetRun]) -> None:
        self._context, self._runs, self._concealed = context, runs, entry.concealed
        self._protectors = {column_key(c.source): ColumnProtector(c) for c in entry.columns if c.protected}
        self._excluded = set(map(column_key, entry.exclude_columns))
        if self._concealed:  # It has no key, so a hidden value could be found by trying the likely ones.
            self._excluded.add(column_key(_ROW_HASH))
        owner = context.project.owner_of(context.name)
        self._shared = context.project.rivet[owner].concealed if owner != context.name else {}
        if self._shared and any(run.manifest.committed_parts for run in runs):
            _require_somewhere(export_context(context, owner), self._shared)

    def check(self, run: rivet.RivetRun, schema: pa.Schema) -> None:
        """Raises `BadInput` if a run lacks a concealed column, and may have its values under another name."""
        own = _keys_of(schema.names)
        for key, name in self._concealed.items():
            if key in own:
                continue
            having = [columns for columns in self._other_columns if key in columns]
            if any(own <= columns for columns in having) or (key in self._shared and not having):
                continue  # It was only dropped or added, or it is a column of other exports.
            setting = "exclude_columns" if key in self._excluded else "columns"
            cause = f"{setting}: it has no column {name!r}, so those values might load unprotected"
            where = self._context.folder.locate(run.path)
            raise BadInput("missing_column", f"{where}: {cause}. {suggest(name, schema.names)}")

    def apply(self, batch: pa.Table) -> pa.Table:
        if not self._concealed:
            return batch
        batch = batch.drop_columns(
            [name for name in batch.column_names if column_key(name) in self._excluded]
        )
        for index, name in enumerate(batch.column_names):
            if protector := self._protectors.get(column_key(name)):
                stored = [None if v is None else protector.protect(v, v) for v in _values(batch[name])]
                batch = batch.set_column(index, name, pa.array(stored, pa.string()))
        return batch

    @cached_property
    def _other_columns(self) -> list[set[str]]:
        """The columns of each schema that the export's runs have. Change streams state no fingerprint."""
        filled = [run for run in self._runs if run.manifest.committed_parts]
        runs = {run.manifest.schema_fingerprint: run for run in reversed(filled)}.values()
        schemas = (rivet.run_schema(self._context.folder, run) for run in {*runs, *filled[-1:]})
        return [_keys_of([name for name, _ in schema]) for schema in schemas if schema]


def _keys_of(names: Sequence[str]) -> set[str]:
    added = *rivet.layout.CHANGE_COLUMNS, *rivet.layout.META_COLUMNS
    return {column_key(name) for name in names if name not in added}


def _values(column: pa.ChunkedArray) -> list[Any]:
    """Returns values whose text is what a pipeline protects. Binary is hex, as in Rivet's CSV parts."""
    if getattr(column.type, "unit", None) == "ns":  # Python's own types cannot hold them.
        column = column.cast(pa.string())
    return [value.hex() if isinstance(value, bytes) else value for value in column.to_pylist()]


def _require_somewhere(owner: RunContext, shared: dict[str, str]) -> None:
    """Raises `ConfigError` for a column that is concealed in all exports, and that none of them has."""
    lacking, seen = dict(shared), set[str]()
    for names in _columns_of_exports(owner):
        seen.update(names)
        if not (lacking := {key: name for key, name in lacking.items() if key not in _keys_of(names)}):
            return
    name = next(iter(lacking.values()))
    cause = f"no export has the column {name!r}, so its values might load unprotected. {suggest(name, seen)}"
    raise ConfigError("missing_column", f"{owner.name}: {cause}")


def _columns_of_exports(owner: RunContext) -> Iterator[list[str]]:
    """Yields each export's column names: from the audit first, and then from the parts of the others."""
    unknown = []
    for name in survey_exports(owner).names:
        with owner.audit.reading(name) as session:
            stored = [column for column, _ in session.state.get(ExportSchema).columns]
            names = stored or session.state.get(PeekedColumns).names
        if names:
            yield names
        else:
            unknown.append(export_context(owner, name))
    for context in unknown:
        entry, folder = cast(Rivet, context.entry), context.folder
        try:
            runs = rivet.read(folder, folder.list(), entry.limits).runs
            schemas = (rivet.run_schema(folder, run) for run in reversed(runs))
            names = [column for column, _ in next(filter(None, schemas), [])]
        except Unavailable:
            continue
        with context.writing() as session:
            session.state.put(PeekedColumns(names))
        yield names
