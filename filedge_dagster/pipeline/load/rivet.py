"""Plans and reads Rivet runs for the loader."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import pyarrow as pa

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.destinations.contract import (
    DELETE_COLUMN,
    HASH_COLUMN,
    ORDER_COLUMN,
    TIME_COLUMN,
    ChangeKeys,
)
from filedge_dagster.destinations.names import likeness
from filedge_dagster.manifests import rivet
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.gather import add_related_markers, common_facts
from filedge_dagster.pipeline.load.rivet_columns import ExportColumns
from filedge_dagster.pipeline.load.source import LoadedRows
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.rivet import plan_rivet
from filedge_dagster.pipeline.table import TargetTable
from filedge_dagster.readers import ReadReport


class RivetSource:
    schema = None

    def __init__(
        self, context: RunContext, entry: Rivet, survey: rivet.RivetManifests, target: TargetTable
    ) -> None:
        self._context = context
        self._entry = entry
        self._runs = {run.content_hash: run for run in survey.runs}
        self._is_log = not entry.keys and any(run.baseline or run.effect == "changes" for run in survey.runs)
        stored = (c.name for c in target.table.columns() or () if c.name not in (HASH_COLUMN, TIME_COLUMN))
        self._columns = {likeness(name): pa.field(name, pa.null()) for name in stored}
        tables = {run.source for run in survey.runs if run.manifest.source.table and not run.superseded}
        if len(tables) > 1:
            names = ", ".join(sorted(name for _, name in tables))
            raise Unavailable(
                "several_sources", f"{context.folder.location} has exports of {names}. Give each an entry"
            )
        self._export_columns = ExportColumns(context, entry, survey.runs)
        self.change_keys = ChangeKeys(entry.keys, ORDER_COLUMN) if entry.keys else None

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        with self._context.reading() as session:
            facts = common_facts(
                session, arrivals, {*self._runs, *(s.delivery_id for s in arrivals)}, live=True
            )
            add_related_markers(session, facts.markers)
        facts.reloading = reloading
        return facts

    def plan(self, facts: Facts) -> Plan:
        return plan_rivet(facts, list(self._runs.values()), self._entry)

    def confirm(self, commit: Commit, report: ReadReport, facts: Facts) -> Commit | Refusal:
        assert commit.load
        return commit._replace(load=commit.load._replace(rows=report.rows))

    def read(self, commits: Sequence[Commit], facts: Facts) -> Sequence[LoadedRows | Exception]:
        return [self._open(self._runs[commit.load.delivery_id]) for commit in commits if commit.load]

    def _open(self, run: rivet.RivetRun) -> LoadedRows | Exception:
        report = ReadReport()
        try:
            rows = rivet.RunRows(self._context.folder, run, self._entry.limits)
            if rows.schema is None:
                return LoadedRows(lambda: iter(()), lambda: report)
            self._export_columns.check(run, rows.schema)
            empty = self._shaped(rows.schema.empty_table(), run)
        except Exception as error:  # noqa: BLE001 - It fails this run alone.
            return error
        own = {likeness(f.name): f for f in empty.schema if f.name not in (DELETE_COLUMN, ORDER_COLUMN)}
        # A column that the source has dropped, or did not have yet, is NULL in this run's rows.
        lacking = [field for key, field in self._columns.items() if key not in own]
        self._columns = own | self._columns
        return LoadedRows(partial(self._batches, run, rows, empty, lacking, report), lambda: report)

    def _batches(
        self,
        run: rivet.RivetRun,
        rows: rivet.RunRows,
        empty: pa.Table,
        lacking: list[pa.Field],
        report: ReadReport,
    ) -> Iterator[pa.Table]:
        report.rows = 0
        for batch in chain([empty], (self._shaped(batch, run) for batch in rows.batches())):
            report.rows += len(batch)
            for field in lacking:
                batch = batch.append_column(field, pa.nulls(len(batch), field.type))
            yield batch

    def _shaped(self, batch: pa.Table, run: rivet.RivetRun) -> pa.Table:
        batch = self._export_columns.apply(batch)
        if not self.change_keys:
            return rivet.as_log(batch, run) if self._is_log else batch
        if absent := [key for key in self.change_keys.keys if key not in batch.column_names]:
            where = self._context.folder.locate(run.path)
            raise BadInput("missing_column", f"{where}: keys: it has no column {absent[0]!r}")
        data, deleted, order = rivet.as_changes(batch, run)
        return data.append_column(ORDER_COLUMN, order).append_column(DELETE_COLUMN, deleted)
