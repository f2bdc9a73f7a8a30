"""Describes what a run of each kind of entry found, as metadata and events for its assets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from filedge_dagster.audit import queries
from filedge_dagster.audit.records import Sighting, State
from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import describe_claims
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.assets import Metadata, MetadataColumns, MetadataRows
from filedge_dagster.manifests import rivet
from filedge_dagster.manifests.claims import fails_file
from filedge_dagster.manifests.sidecar.facets import parse_payload
from filedge_dagster.manifests.sidecar.reading import read_claims
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.formats.base import EntryFormat
from filedge_dagster.pipeline.formats.rivet import RivetFormat
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.rivet import damage

ROWS_SHOWN = 100
"""How many rows a table in the metadata has."""
MOST_LISTED = 20_000
"""How many files or findings an event lists in all. The repair job's `lineage` finds any other."""


def standing_findings(context: RunContext) -> list[Finding]:
    """Returns an entry's findings, and one for each failed delivery that is still in its folder."""
    with context.reading() as session:
        findings = session.findings.standing()
        failed = queries.standing_failures(session.connection, context.name, MOST_LISTED)
    known = set(findings)
    return findings + [replace(d.error, path=d.path) for d in failed if d.error and d.error not in known]


def unjudged_files(context: RunContext) -> list[Finding]:
    """Returns a warning if files wait for a run, since a check cannot say that they are good."""
    with context.reading() as session:
        paths = set(session.sightings.paths_with(None))
        retried = (d for d in session.deliveries.unfinished(State.PENDING) if not d.held)
        paths.update(delivery.path for delivery in retried if context.dest_table)
    more = f", with {len(paths) - 1:,} more" * (len(paths) > 1)
    return (
        [Finding.warning("not_judged_yet", min(paths), f"it waits for the next run{more}")] if paths else []
    )


def describe_values(values: Mapping[str, str] | None) -> str | None:
    """Returns the values that a delivery's path and header give, as in `day=2026-01-02`."""
    return ", ".join(f"{column}={value}" for column, value in (values or {}).items()) or None


def full_listing(label: str, files: Sequence[tuple[str, str]]) -> Metadata:
    """Returns a line for each path and its note, if there are too many for a table."""
    if len(files) <= ROWS_SHOWN:
        return {}
    lines = [f"{path}: {note}" for path, note in files[:MOST_LISTED]]
    if more := len(files) - len(lines):
        lines.append(f"… and {more:,} more. The repair job's action lineage finds any of them")
    return {label: lines}


def landed_metadata(format: EntryFormat[Any], discovery: Discovery) -> Metadata:
    return {"files_scanned": format.context.result.files_scanned, "waiting": format.context.result.waiting}


def landed_files(pipeline: Pipeline, sightings: Sequence[Sighting]) -> Metadata:
    """Lists the files that were registered, with what has been checked of each, and the faulty ones first."""
    judged = sorted(((s, _outcome(pipeline, s)) for s in sightings), key=lambda pair: pair[1] == "hashed")
    rows = MetadataRows(
        {
            "file": sighting.path,
            "outcome": outcome,
            "checked": "; ".join([*_checks_made(pipeline, sighting), *describe_claims(sighting.claims)]),
            "values": describe_values(sighting.path_values),
            "source": sighting.provenance.source,
            "range": describe_range(sighting.provenance.source_range),
            "hash": sighting.content_hash,
        }
        for sighting, outcome in judged[:ROWS_SHOWN]
    )
    return {"files": rows, **full_listing("all_files", [(s.path, outcome) for s, outcome in judged])}


def _outcome(pipeline: Pipeline, sighting: Sighting) -> str:
    faults = (finding for finding in sighting.findings if fails_file(finding, pipeline.source_manifest))
    return next((finding.code for finding in faults), "hashed")


def _checks_made(pipeline: Pipeline, sighting: Sighting) -> Iterator[str]:
    codes = [finding.code for finding in errors_in(sighting.findings)]
    if pipeline.source_manifest == "disabled":
        yield "sidecars are not read"
    elif "manifest_missing" in codes:
        yield "no sidecar"
    else:
        claims = read_claims(parse_payload(sighting.provenance.payload), sighting.path)
        if not sighting.provenance.manifest_version:
            yield f"the sidecar is not valid ({', '.join(codes)})"
        elif all(claim is None for claim in claims):
            yield "the sidecar claims no hash, size or count"
        if claims.sha256 is not None:
            yield f"SHA-256 {'differs' if 'content_hash_mismatch' in codes else 'matches'}"
        if claims.size is not None:
            yield f"size {'differs' if 'size_mismatch' in codes else 'matches'}"
        if claims.record_count is not None or claims.output_rows is not None:
            yield "the count is compared when the file is read"


def export_metadata(format: RivetFormat, discovery: Discovery) -> Metadata:
    """Describes an export by its sound runs. A damaged run is marked, and is not counted."""
    runs = sorted(format.survey.runs if format.survey else [], key=lambda run: run.finished_at, reverse=True)
    with format.context.reading() as session:
        stored = session.state.get(ExportSchema)
        seen = session.sightings.present_at([run.path for run in runs]) | {
            s.path: s for s in discovery.sightings
        }
        accepted = session.deliveries.accepted_or_interrupted(
            [s.content_hash for s in seen.values() if s.problem]
        )
    facts = Facts((), accepted={delivery.content_hash for delivery in accepted if delivery.accepted})
    outcomes = {}
    for run in runs:
        sighting = seen.get(run.path)
        refusal = sighting and damage(replace(sighting, delivery_id=sighting.content_hash), facts)
        outcomes[run.path] = (
            f"refused: {refusal.finding.code}" if refusal else "verified" if sighting else "waiting"
        )
    sound = [run for run in runs if outcomes[run.path] == "verified"]
    schema = next((record for record, _ in discovery.state if isinstance(record, ExportSchema)), stored)
    return {
        "dagster/row_count": sum(run.manifest.row_count for run in sound if run.loadable),
        "dagster/column_schema": MetadataColumns(schema.columns),
        **(_rivet_run(sound[0]) if sound else {}),
        "refused_runs": sum(outcome.startswith("refused") for outcome in outcomes.values()),
        "schema_changes": schema.changes,
        "runs": MetadataRows(
            {"run_id": run.run_id, "outcome": outcomes[run.path], **_rivet_run(run)}
            for run in runs[:ROWS_SHOWN]
        ),
        **full_listing("all_runs", [(run.run_id, outcomes[run.path]) for run in runs]),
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
