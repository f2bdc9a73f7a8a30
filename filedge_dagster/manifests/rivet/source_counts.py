"""Compares whole copies with the rows that `rivet run --reconcile` counted in the source."""

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.manifests.rivet import cursors
from filedge_dagster.manifests.rivet.runs import RivetRun

MISMATCH = "record_count_mismatch"
TOLERATED_PERCENT = 1
"""The source is counted after the export, and may have changed meanwhile."""


def check(runs: list[RivetRun], folder: Folder) -> None:
    """Adds a finding to each whole copy of one stream whose rows differ from the source's count."""
    increments = set(cursors.chained(runs))
    for run in runs:
        manifest, extraction = run.manifest, run.manifest.source.extraction
        whole = manifest.strategy in ("full", "chunked", "keyset") and not manifest.split_window
        counted = extraction.source_row_count if extraction and whole and run not in increments else None
        if counted is None or counted == manifest.row_count:
            continue
        location = folder.locate(run.path)
        cause = f"run {run.run_id} has {manifest.row_count:,} rows, but its source had {counted:,}"
        if run.effect != "add" and 100 * (counted - manifest.row_count) > TOLERATED_PERCENT * counted:
            remedy = "Export again, or mend the run with `rivet repair`"
            message = f"{cause}: over {TOLERATED_PERCENT}% are missing. {remedy}"
            run.findings.append(Finding.error(MISMATCH, location, message, run.run_id))
        else:
            run.findings.append(Finding.warning(MISMATCH, location, cause, run.run_id))
