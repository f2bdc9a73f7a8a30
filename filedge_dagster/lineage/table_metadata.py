"""Describes a table as the audit has it now, so that a run that loads nothing leaves its page complete."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from filedge_dagster.audit.activity import TableChange
from filedge_dagster.audit.queries import best_provenance
from filedge_dagster.audit.records import Outcome, Sighting
from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.config.columns import RESERVED_NAMES
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import describe_claims
from filedge_dagster.core.markers import Disposition
from filedge_dagster.lineage.assets import Metadata, MetadataColumns, MetadataRows
from filedge_dagster.lineage.describe import ROWS_SHOWN, describe_values, full_listing
from filedge_dagster.pipeline.context import RunContext

_NO_ROWS_ADDED = ("duplicate", "already loaded", "superseded")


def table_metadata(context: RunContext, changes: Sequence[TableChange], recent: Sequence[str]) -> Metadata:
    """Returns the metadata of a table's materialization. `recent` has the ids of its latest deliveries.

    Refused files are left out: they would stay on the table's page after they were removed.
    """
    table = context.result.table
    with context.reading() as session:
        deliveries = session.deliveries.get(recent)
        seen = session.sightings.of(deliveries, only_present=False)
    latest = [(d, best_provenance(d, seen[id_])) for id_ in recent if (d := deliveries.get(id_))]
    passed_over = [file for file in context.result.files if file.outcome in _NO_ROWS_ADDED]
    rows = [
        {
            "file": delivery.path,
            "outcome": _outcome(delivery.disposition),
            "rows": delivery.row_count,
            "values": describe_values(delivery.column_values),
            "claims": "; ".join(describe_claims(_claims(seen[delivery.delivery_id]))),
            "source": provenance.source,
            "range": describe_range(provenance.source_range),
            "hash": delivery.content_hash,
        }
        for delivery, provenance in latest
    ]
    rows[len(changes) : len(changes)] = [
        {"file": file.path, "outcome": file.outcome, "detail": file.detail, "hash": file.content_hash}
        for file in passed_over[:ROWS_SHOWN]
    ]
    loaded = [change for change in changes if change.disposition is Disposition.LIVE]
    listed = [(change.path, _outcome(change.disposition), change.rows) for change in changes]
    listed += [(file.path, file.outcome, None) for file in passed_over]
    counts = Counter(outcome for _, outcome, _ in listed)
    last, origin = next((pair for pair in latest if pair[0].disposition is Disposition.LIVE), (None, None))
    return {
        "dagster/row_count": table and table.rows,
        "dagster/table_name": table and table.name,
        "dagster/column_schema": table and MetadataColumns(table.columns or ()),
        "outcome": ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "nothing new",
        "files_loaded": len(loaded),
        "rows_loaded": sum(change.rows or 0 for change in loaded),
        "last_file": last and last.path,
        "last_loaded_at": last and last.committed_at and last.committed_at.isoformat(timespec="seconds"),
        "source": origin and origin.source,
        "external_run_id": origin and origin.external_run_id,
        "files": MetadataRows(rows),
        **full_listing(
            "all_files", [(path, what + f", {n:,} rows" if n else what) for path, what, n in listed]
        ),
    }


def column_origins(context: RunContext) -> dict[str, str]:
    """Returns, for each column of the table that comes from the files, its name in them."""
    table, entry = context.result.table, context.entry
    names = [name for name, _ in (table and table.columns) or () if name.lower() not in RESERVED_NAMES]
    if isinstance(entry, Pipeline):
        declared = {column.dest.lower(): column.source for column in entry.columns}
        return {name: declared.get(name.lower(), name) for name in names}
    with context.reading() as session:
        exported = {name.lower(): name for name, _ in session.state.get(ExportSchema).columns}
    return {name: exported[name.lower()] for name in names if name.lower() in exported}


def _claims(sightings: Sequence[Sighting]) -> dict[str, Any] | None:
    """Returns what was claimed of the file from which a delivery was loaded."""
    return next((s.claims for s in reversed(sightings) if s.outcome is Outcome.LOADED), None)


def _outcome(disposition: Disposition | None) -> str:
    return "loaded" if disposition is Disposition.LIVE else str(disposition or "not loaded").lower()
