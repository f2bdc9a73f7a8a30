"""Brings the pages of a pipeline or an export up to date with the audit, whoever changed that."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from filedge_dagster.audit import queries
from filedge_dagster.audit.activity import Activity
from filedge_dagster.audit.records import Topic
from filedge_dagster.audit.state import ShownAudit, SourceArrival
from filedge_dagster.lineage.assets import MetadataRows
from filedge_dagster.lineage.describe import ROWS_SHOWN, describe_values
from filedge_dagster.lineage.table_metadata import column_origins, table_metadata
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.plugin.checks import check_evaluation, check_result
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import markdown_text, plain_text, to_metadata
from filedge_dagster.plugin.sources import SOURCE_EVENTS, source_event

FILE_EVENTS = 10
"""How many refused files of a run get an event of their own. Dagster takes about 10 ms for each."""


class PageUpdate:
    """What Dagster has yet to show.

    Hold the entry's lock until `mark_shown`, so that no change is missed and no tick asks for another run.
    """

    def __init__(self, factory: AssetFactory, context: RunContext) -> None:
        self._factory = factory
        self._context = context
        with context.reading() as session:
            activity, self._shown = Activity(session.connection, context.name), session.state.get(ShownAudit)
            position = activity.position()
            self._changes = activity.table_changes(self._shown.history_id) if context.dest_table else []
            self._arrivals = activity.arrivals_by_source(self._shown.sighting_id, SOURCE_EVENTS)
            self._refused = queries.standing_failures(session.connection, context.name, ROWS_SHOWN)
            self._differences = session.findings.standing(Topic.RECONCILIATION)
            self._failed = session.sightings.present_at(
                [f.path for f in context.result.failures[:FILE_EVENTS]]
            )
        recent = dict.fromkeys([*(c.delivery_id for c in self._changes[:ROWS_SHOWN]), *self._shown.recent])
        self._position = replace(position, recent=list(recent)[:ROWS_SHOWN])

    @property
    def has_table_changed(self) -> bool:
        return bool(self._changes or self._context.result.committed)

    def table_metadata(self, upstream: dg.AssetKey) -> dict[str, Any]:
        """Returns the metadata of the table's materialization. The run's result must describe the table."""
        origins = {
            plain_text(column): [dg.TableColumnDep(upstream, plain_text(name))]
            for column, name in column_origins(self._context).items()
        }
        facts = table_metadata(self._context, self._changes, self._position.recent)
        return to_metadata(
            facts | {"dagster/column_lineage": dg.TableColumnLineage(origins) if origins else None}
        )

    def events(self, key: dg.AssetKey) -> Iterator[Any]:
        """Yields what sources delivered, what was refused, and what became of the table's differences."""
        yield from (source_event(self._factory, arrivals) for arrivals in self._arrivals)
        yield from self._refusal_events(key)
        # Dagster hides a check's result once its asset is materialized again, so one that stands is repeated.
        if self._context.dest_table and (self._differences or self._shown.differences):
            note = "The differences that were found have been repaired or acknowledged."
            yield check_evaluation(check_result(key, "reconciled", self._differences, self._context, note))

    def mark_shown(self) -> None:
        """Records what was shown. Call it after Dagster has stored the events, so a crash loses none."""
        with self._context.writing() as session:
            session.state.put(self._position)
            for _, newest in self._arrivals:
                source = newest.provenance.source or ""
                at = max(newest.arrival.timestamp(), session.state.get(SourceArrival, source).at)
                session.state.put(SourceArrival(at), source)

    def _refusal_events(self, key: dg.AssetKey) -> Iterator[dg.AssetObservation]:
        failures = self._context.result.failures[:FILE_EVENTS]
        for file in failures:
            values = describe_values(seen.path_values) if (seen := self._failed.get(file.path)) else None
            facts = {"file": file.path, "error": file.detail, "values": values}
            facts |= {"source": file.provenance.source, "hash": file.content_hash}
            yield dg.AssetObservation(key, markdown_text(f"{file.path} was refused."), to_metadata(facts))
        if not failures and self._position.refusals != self._shown.refusals:
            # An asset that was never materialized shows its latest observation, so that must be true.
            rows = MetadataRows({"file": d.path, "code": d.error_code} for d in self._refused)
            text = "These files are refused." if rows else "No file is refused."
            yield dg.AssetObservation(key, text, to_metadata({"outcome": text, "refused": rows}))
