"""The registry of how each kind of entry is drawn in the graph, and described when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.lineage import describe, draw
from filedge_dagster.lineage.assets import AssetId, EntryGraph, Metadata
from filedge_dagster.lineage.corpus import corpus_histories
from filedge_dagster.lineage.events import Histories, NodeState
from filedge_dagster.lineage.moose import moose_histories, node_states
from filedge_dagster.lineage.precept import precept_histories
from filedge_dagster.manifests import corpus, moose, precept, rivet
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.discover.summaries import load_summaries


@dataclass(frozen=True)
class LineageFormat:
    """From `summarize` on, the first argument of each function is the run's `EntryFormat`."""

    draw: Callable[[EntryGraph, draw.Sources, Any], None]
    """Adds the assets, given what `read` returned, or None if nothing could be read."""
    read: Callable[[Any, Folder, Listing, Any], Any] | None = None
    """Reads the manifests that shape the graph, given the entry, folder, listing and recalled state."""
    recall: Callable[[AuditSession, Any], Any] = lambda session, entry: None
    """Returns what the audit has that spares `read` some manifests."""
    checks: tuple[str, ...] = ("verified",)
    """The checks on the asset that reads the folder."""
    table_checks: tuple[str, ...] = ()
    """The checks on the table. A pipeline without a table has them on `landed`."""
    summarize: Callable[[Any, Discovery], Metadata] = lambda format, discovery: {}
    """Returns the metadata of `landed` or `export`."""
    histories: Callable[[Any], Histories] = lambda format: {}
    """Returns the events that manifests report of work that was done elsewhere."""
    node_states: Callable[[Any], dict[AssetId, NodeState]] = lambda format: {}
    """Returns the present metadata of the external assets that manifests describe."""
    findings: Callable[[Any], list[Finding]] = lambda format: describe.standing_findings(format.context)
    """Returns what the checks on `landed` or `export` show."""


LINEAGE_FORMATS = {
    "pipeline": LineageFormat(
        draw.draw_pipeline,
        checks=("arrivals",),
        table_checks=("deliveries", "ranges"),
        summarize=describe.landed_metadata,
    ),
    "rivet": LineageFormat(
        draw.draw_rivet,
        lambda entry, folder, listing, _: rivet.read(folder, listing, entry.limits),
        recall=lambda session, entry: session.state.get(ExportSchema) if entry.columns else None,
        table_checks=("deliveries",),
        summarize=describe.export_metadata,
        findings=lambda format: format.faults(),
    ),
    "precept": LineageFormat(
        draw.draw_precept,
        lambda entry, folder, listing, runs: precept.read(
            folder, listing, entry.limits, runs or (), rejects=False
        ),
        recall=lambda session, entry: load_summaries(
            session, precept.RunSummary, entry.fingerprint()
        ).values(),
        histories=precept_histories,
    ),
    "moose": LineageFormat(
        draw.draw_moose,
        lambda entry, folder, listing, _: moose.read(folder, listing, entry.limits),
        checks=("verified", "privacy"),
        histories=moose_histories,
        node_states=node_states,
    ),
    "corpus": LineageFormat(
        draw.draw_corpus,
        lambda entry, folder, listing, _: corpus.database_names(
            folder, listing, entry.limits, entry.encoding
        ),
        histories=corpus_histories,
    ),
}
"""By `Entry.kind`."""
