"""Compares what a file's companions, its records or the config claim with what was read."""

from dataclasses import replace
from typing import TYPE_CHECKING

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import RECORD_COUNT, StoredClaims
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.core.members import distinct
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.claims import Claims, fails_file
from filedge_dagster.pipeline.plan.actions import Commit, Refusal, departure, superseded
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.stated import check_stated

if TYPE_CHECKING:
    from filedge_dagster.readers import ReadReport


def miscount(sighting: Sighting, pipeline: Pipeline, records: int | None) -> Finding | None:
    """The finding, if a file's sidecar claims another number of records than it has."""
    claims = sighting.provenance
    if records is None or {claims.record_count, claims.output_rows} <= {None, records}:
        return None
    where = f"{pipeline.dir.rstrip('/')}/{sighting.path.removesuffix('/')}{SIDECAR_SUFFIX}"
    return next(Claims.of(claims).compare(where, records=records), None)


def false_claim(sighting: Sighting, pipeline: Pipeline, report: "ReadReport") -> Finding | None:
    """The finding, if a sidecar, a control file or a record claims other rows than were read."""
    stated = check_stated(sighting, pipeline, report)
    finding = miscount(sighting, pipeline, report.rows + report.quarantined_rows) or stated
    if finding and len(distinct(sighting.members)) < len(sighting.members or ()):
        return replace(finding, message=f"{finding.message}. Members with the same content count once")
    return finding


def sidecar_problem(sighting: Sighting, pipeline: Pipeline, records: int | None = None) -> Finding | None:
    """What about its companions keeps a file out: a false claim, or any fault if a sidecar is required."""
    for finding in sighting.findings:
        if fails_file(finding, pipeline.source_manifest):
            return finding
    return miscount(sighting, pipeline, records)


def known_records(marker: Marker | None) -> int | None:
    """The number of records in a delivery that has been read."""
    if marker is None or marker.quarantined_rows is None:
        return None
    return marker.rows + marker.quarantined_rows + marker.skipped_rows


def obstacle(sighting: Sighting, facts: Facts, pipeline: Pipeline) -> Refusal | None:
    """What keeps a file out whatever the table holds: its companions, or a failure to read it."""
    if failure := facts.failures.get(sighting.id):
        return Refusal.after(sighting, failure)
    if sighting.path.endswith("/") and not sighting.fingerprint and sighting.problem:
        return Refusal(sighting, sighting.problem)  # The folder cannot be unwrapped.
    if facts.is_accepted(sighting):
        return None
    problem = sidecar_problem(sighting, pipeline, known_records(facts.own(sighting)))
    return Refusal(sighting, problem) if problem else None


def confirm(commit: Commit, report: "ReadReport", facts: Facts, pipeline: Pipeline) -> Commit | Refusal:
    """Completes a planned load now that its file has been read, or refuses it after all."""
    sighting, marker = commit.sighting, commit.load
    assert sighting and marker
    if commit.refusal and report.rows >= commit.refusal_rows:
        return commit.refusal
    if finding := _broken_claim(commit, report, facts, pipeline):
        return Refusal(sighting, finding)
    marker = marker._replace(
        rows=max(0, report.rows - marker.skipped_rows),
        quarantined_rows=report.quarantined_rows,
        quarantine_path=report.quarantine_path,
    )
    commit = commit._replace(load=marker, findings=[*commit.findings, *report.warnings])
    return commit if marker.members else without_mended_rows(commit, facts)


def _broken_claim(commit: Commit, report: "ReadReport", facts: Facts, pipeline: Pipeline) -> Finding | None:
    sighting, marker = commit.sighting, commit.load
    assert sighting and marker
    records, own = report.rows + report.quarantined_rows, facts.own(sighting)
    if (finding := false_claim(sighting, pipeline, report)) and not marker.accepted:
        return finding
    is_exempt = marker.accepted or marker.origin or (own and own.is_live and not (commit.clears or own.cause))
    if not is_exempt and (finding := unexpected_count(sighting, pipeline, records)):
        return finding
    if not is_exempt and (finding := _nothing_matched(sighting, pipeline, report)):
        return finding
    is_void = (report.blank and not commit.clears) or (report.quarantined_rows and not report.rows)
    if is_void and (commit.clears or commit.leaving):
        return emptied(sighting)
    return None


def _nothing_matched(sighting: Sighting, pipeline: Pipeline, report: "ReadReport") -> Finding | None:
    """The finding, if `rows_matching` leaves out all of a file that has more than a first and a last line."""
    if pipeline.expect_rows.min == 0 or _claims_no_rows(sighting):
        return None
    for member, read in report.parts or [("", report)]:
        if read.other_lines > 2 and not (read.rows or read.quarantined_rows or read.claimed):
            cause = (
                f"{f'member {member!r}: ' if member else ''}rows_matching is found in none of its "
                f"{read.other_lines:,} lines. If its layout has changed, correct rows_matching. If files may "
                "be without rows, set `expect_rows: {min: 0}`. For this one alone, run `requeue --accept`"
            )
            return Finding.error("row_count_unexpected", sighting.path, cause)
    return None


def emptied(sighting: Sighting) -> Finding:
    cause = "it has no good row, so it does not replace the loaded rows. Have the whole file sent"
    return Finding.error("empty_file", sighting.path, cause)


def unexpected_count(sighting: Sighting, pipeline: Pipeline, records: int) -> Finding | None:
    """The finding, if a file has more or fewer records than the config allows."""
    cause = _out_of_bounds(sighting, records, pipeline)
    return Finding.error("row_count_unexpected", sighting.path, cause) if cause else None


def _out_of_bounds(sighting: Sighting, records: int, pipeline: Pipeline) -> str | None:
    least, most = pipeline.expect_rows.min, pipeline.expect_rows.max
    way_out = "If that is right, change expect_rows, or run `requeue --accept` on it"
    if least is not None and records < least:
        return f"it has {records:,} rows, and expect_rows.min is {least:,}. {way_out}"
    if most is not None and records > most:
        return f"it has {records:,} rows, and expect_rows.max is {most:,}. {way_out}"
    if pipeline.write_mode == "truncate" and not records and least is None and not _claims_no_rows(sighting):
        return (
            "this snapshot has no rows, and would empty the table. "
            "If snapshots may be empty, set `expect_rows: {min: 0}`. For this one alone, "
            "run `requeue --accept`"
        )
    return None


def _claims_no_rows(sighting: Sighting) -> bool:
    stated = StoredClaims.from_json(sighting.claims).stated
    counts = sighting.provenance.record_count, sighting.provenance.output_rows
    return 0 in counts or any((claim.name, claim.value) == (RECORD_COUNT, "0") for claim in stated)


def without_mended_rows(commit: Commit, facts: Facts) -> Commit:
    """Takes out rows that were mended from quarantine, if a file or member now brings more of them itself."""
    assert commit.load
    earlier = [facts.markers[m.delivery_id] for m in commit.markers if m.delivery_id in facts.markers]
    if not earlier:
        return commit
    read = {part.delivery_id: part for part in commit.parts}
    fewer = [
        m
        for m in earlier
        if (m.quarantined_rows or 0) > (read.get(m.delivery_id, commit.load).quarantined_rows or 0)
    ]
    gone = {m.delivery_id for m in commit.leaving}
    mended = [d for m in fewer for d in facts.dependants(m) if d.is_live and d.delivery_id not in gone]
    if not mended:
        return commit
    leaving = [m for other in mended for m in departure(superseded(other, Cause.ORIGIN_LEFT), facts)[0]]
    updates = [m for m in commit.updates if m.delivery_id not in {other.delivery_id for other in mended}]
    removes = [*commit.removes, *leaving]
    return commit._replace(leaving=[*commit.leaving, *leaving], updates=updates, removes=removes)
