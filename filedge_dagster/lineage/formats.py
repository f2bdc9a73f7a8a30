"""The registry of how each kind of entry is drawn in the graph, and described when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.lineage import describe, draw
from filedge_dagster.lineage.assets import EntryGraph, EventsById, Metadata
from filedge_dagster.manifests import corpus, moose, precept, rivet
from filedge_dagster.pipeline.discover.discovery import Discovery


@dataclass(frozen=True)
class LineageFormat:
    """In `summarize`, `events` and `findings`, the first argument is the run's `EntryFormat`."""

    draw: Callable[[EntryGraph, draw.Sources, Any], None]
    """Adds the assets, given what `read` returned, or None if nothing could be read."""
    read: Callable[[Any, Folder, Listing], Any] | None = None
    """Reads the entry's manifests, if they shape its graph."""
    checks: tuple[str, ...] = ("verified",)
    """The checks on the asset that reads the folder."""
    table_checks: tuple[str, ...] = ()
    """The checks on the table. A pipeline without a table has them on `landed`."""
    summarize: Callable[[Any, Discovery], Metadata] = lambda format, discovery: {}
    """Returns the metadata of `landed` or `export`."""
    events: Callable[[Any, Any], EventsById] = lambda format, manifests: {}
    """Returns the events that manifests report of work that was done elsewhere."""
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
        lambda entry, folder, listing: rivet.read(folder, listing, entry.limits),
        table_checks=("deliveries",),
        summarize=describe.export_metadata,
        findings=lambda format: format.faults(),
    ),
    "precept": LineageFormat(
        draw.draw_precept,
        lambda entry, folder, listing: precept.read(folder, listing, entry.limits),
        events=describe.precept_events,
    ),
    "moose": LineageFormat(
        draw.draw_moose,
        lambda entry, folder, listing: moose.read(folder, listing, entry.limits),
        checks=("verified", "privacy"),
        events=describe.moose_events,
    ),
    "corpus": LineageFormat(
        draw.draw_corpus,
        lambda entry, folder, listing: corpus.read(folder, listing, entry.limits, encoding=entry.encoding),
        events=describe.corpus_events,
    ),
}
"""By `Entry.kind`."""
