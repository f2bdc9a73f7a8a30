"""Describes what a run of each kind of entry found, as metadata and events for its assets."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from filedge_dagster.audit import queries
from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.redact import redact
from filedge_dagster.lineage.assets import AssetEvents, EventsById, Metadata, MetadataColumns, MetadataRows
from filedge_dagster.manifests import corpus, moose, precept, rivet
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.formats.base import EntryFormat
from filedge_dagster.pipeline.formats.corpus import CorpusFormat, identity
from filedge_dagster.pipeline.formats.rivet import RivetFormat
from filedge_dagster.pipeline.result import FileResult

ROWS_SHOWN = 100


def standing_findings(context: RunContext) -> list[Finding]:
    """Returns an entry's findings, and one for each failed delivery that is still in its folder."""
    with context.reading() as session:
        findings = session.findings.standing()
        failed = queries.standing_failures(session.connection, context.name, ROWS_SHOWN)
    known = set(findings)
    return findings + [replace(d.error, path=d.path) for d in failed if d.error and d.error not in known]


def file_rows(files: Iterable[FileResult]) -> MetadataRows:
    """Returns a row for each of the first `ROWS_SHOWN` files, with the failures first."""
    return MetadataRows(
        {
            "file": file.path,
            "outcome": file.outcome,
            "rows": file.rows,
            "source": file.provenance.source,
            "range": describe_range(file.provenance.source_range),
            "detail": file.detail,
            "hash": file.content_hash,
        }
        for file in sorted(files, key=lambda file: file.outcome != "failed")[:ROWS_SHOWN]
    )


def landed_metadata(format: EntryFormat[Any], discovery: Discovery) -> Metadata:
    result, files = format.context.result, []
    for s in discovery.sightings[:ROWS_SHOWN]:
        outcome = s.problem.code if s.problem else "sidecar holds" if s.provenance.source else "hashed"
        files.append(FileResult(s.path, s.content_hash, outcome, s.provenance))
    return {"files_scanned": result.files_scanned, "waiting": result.waiting, "files": file_rows(files)}


def export_metadata(format: RivetFormat, discovery: Discovery) -> Metadata:
    runs = sorted(format.survey.runs if format.survey else [], key=lambda run: run.finished_at, reverse=True)
    with format.context.reading() as session:
        stored = session.state.get(ExportSchema)
    schema = next((record for record, _ in discovery.state if isinstance(record, ExportSchema)), stored)
    rows = MetadataRows(map(_rivet_run, runs))
    return {
        "dagster/row_count": sum(run.manifest.row_count for run in runs if run.loadable),
        "dagster/column_schema": MetadataColumns(schema.columns),
        **(rows[0] if rows else {}),
        "schema_changes": schema.changes,
        "runs": rows,
    }


def _rivet_run(run: "rivet.RivetRun") -> Metadata:
    manifest, extraction = run.manifest, run.manifest.source.extraction
    low, high = (extraction.cursor_low, extraction.cursor_high) if extraction else (None, None)
    return {
        "run_id": run.run_id,
        "mode": manifest.strategy or manifest.mode,
        "rows": manifest.row_count,
        "parts": manifest.part_count,
        "bytes": run.size,
        "cursor_range": high and f"{low or 'start'} → {high}",
        "finished_at": run.finished_at.isoformat(timespec="seconds"),
    }


def precept_events(format: EntryFormat[Any], manifests: "precept.PreceptManifests") -> EventsById:
    by_asset: EventsById = {}
    for workflow in manifests.workflows:
        attempts = [attempt for run in workflow.runs for attempt in run.attempts]
        sound = [a for a in attempts if not a.failure and all(document.sound for document in a.documents)]
        paths = [document.path for attempt in attempts for document in attempt.documents]
        paths += [finding.path for finding in manifests.findings_by_workflow[workflow.id]]
        place = format.context.name, workflow.name
        by_asset["workflow", *place] = AssetEvents(
            {f"{a.header.id}, attempt {a.header.attempt}": partial(_attempt, a) for a in sound},
            failure=_attempt(workflow.latest) if workflow.latest.failure else None,
            paths=set(map(format.context.folder.locate, paths)),
        )
        for write in (write for write in workflow.writes if write.sound):
            events = by_asset.setdefault(("write", *place, write.node_id), AssetEvents())
            events.materializations[f"{write.run_id}, attempt {write.attempt}"] = partial(_write, write)
    return by_asset


def _attempt(attempt: "precept.PreceptAttempt") -> Metadata:
    return {"nodes": MetadataRows(attempt.node_table()), **attempt.metadata(), "error": attempt.failure}


def _write(write: "precept.PreceptWrite") -> Metadata:
    target_key = "dagster/table_name" if write.publish == "table" else "dagster/uri"
    return {
        "dagster/row_count": write.rows,
        "dagster/column_schema": MetadataColumns(write.columns or ()),
        target_key: write.target and redact(write.target),
        "format": write.format,
        "publish": write.publish,
        "model": write.model,
        "run_id": write.run_id,
        "attempt": write.attempt,
        "written_at": write.ended_at.isoformat(timespec="seconds"),
    }


def moose_events(format: EntryFormat[Any], lineage: "moose.MooseGraph") -> EventsById:
    events = AssetEvents()
    if lineage.manifest and not errors_in(lineage.faults):
        dropped = [{"from": e.source, "to": e.target, "type": e.type} for e in lineage.dropped_edges]
        name, facts = lineage.manifest.sha256, {**lineage.summary, "dropped_edges": MetadataRows(dropped)}
        events = AssetEvents({name: facts.copy}, current=name, data_versions={name: name})
    return {("manifest", format.context.name, "manifest"): events}


def corpus_events(format: CorpusFormat, manifests: "corpus.CorpusManifests") -> EventsById:
    by_asset: EventsById = {}
    for database, ingestions in manifests.databases.items():
        paths = [file.path for ingestion in ingestions for file in ingestion.manifests]
        paths += [finding.path for ingestion in ingestions for finding in ingestion.findings]
        events = AssetEvents(paths=set(map(format.context.folder.locate, paths)))
        by_asset["database", format.context.name, database] = events
        changes = format.history(database).changes
        for ingestion in (ingestion for ingestion in ingestions if ingestion.ok):
            name = identity(ingestion)
            events.materializations[name] = partial(_ingestion, ingestion, changes[name])
            events.data_versions[name] = ingestion.data_version
        events.current = identity(ingestions[-1]) if ingestions[-1].ok else None
    return by_asset


def _ingestion(ingestion: "corpus.Ingestion", changes: dict[str, Any]) -> Metadata:
    documents = [
        {"change": change, "document": uri if isinstance(uri, str) else " → ".join(uri)}
        for change in ("removed", "changed", "moved", "added")
        for uri in changes["documents"][change]
    ]
    return {
        "dagster/row_count": len(ingestion.documents),
        **changes["counts"],
        "substrate_changed": changes["substrate_changed"],
        "changes": MetadataRows(documents),
        **ingestion.summary,
        "substrate": ingestion.about.get("substrate"),
    }
