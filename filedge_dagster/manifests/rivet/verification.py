"""Verifies a Rivet export, or one of its runs."""

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding, Verification, errors_in
from filedge_dagster.core.folder import Folder
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.columns import schema_changes
from filedge_dagster.manifests.documents import for_each
from filedge_dagster.manifests.rivet import layout, source_counts
from filedge_dagster.manifests.rivet.checks import verify_run
from filedge_dagster.manifests.rivet.prefixes import fetch, not_successful, parse_run, run_order
from filedge_dagster.manifests.rivet.reading import read
from filedge_dagster.manifests.rivet.rows import run_schema
from filedge_dagster.manifests.rivet.runs import RivetManifests, RivetRun

_PARALLEL_RUNS = 4


def verify(request: VerifyRequest) -> Verification:
    """Checks every successful run, or the one whose manifest, seal or part is `request.only`.

    Raises `Unavailable` if the folder cannot be read.
    """
    folder = request.folder
    runs, findings = _select_one(request, request.only) if request.only else _select_all(request)
    checked = for_each(folder, lambda run: verify_run(folder, run, request.limits), runs, _PARALLEL_RUNS)
    for run, found in zip(runs, checked, strict=True):
        findings += run.findings + found
    findings += _schema_change(folder, runs)
    summary = {
        "sources": sorted({"/".join(run.source) for run in runs}),
        "prefixes": len({run.prefix for run in runs}),
        "runs": len(runs),
        "parts": sum(len(run.manifest.committed_parts) for run in runs),
        "rows": sum(run.manifest.row_count for run in runs),
        "bytes": sum(run.size for run in runs),
        "latest_run_id": max(runs, key=run_order).run_id if runs else None,
    }
    return Verification("rivet", summary, list(dict.fromkeys(findings)))


def _schema_change(folder: Folder, runs: list[RivetRun]) -> list[Finding]:
    """Returns a warning if the columns differ between the last two runs that have rows."""
    last = sorted((run for run in runs if run.manifest.committed_parts), key=run_order)[-2:]
    if len(last) < 2 or last[0].source != last[1].source:
        return []
    if last[0].manifest.schema_fingerprint == last[1].manifest.schema_fingerprint != "":
        return []
    changes = schema_changes(*(run_schema(folder, run) for run in last))
    location = folder.locate(last[1].path)
    return (
        [Finding.warning("schema_changed", location, "; ".join(changes), last[1].run_id)] if changes else []
    )


def _select_all(request: VerifyRequest) -> tuple[list[RivetRun], list[Finding]]:
    folder = request.folder
    found = read(folder, request.listing, request.limits)
    findings = list(found.findings)
    if found.waiting:
        # An unfinished export must not be reported as sound.
        finding = Finding.warning if found.runs and all(run.ready for run in found.runs) else Finding.error
        findings.append(finding("run_not_successful", folder.location, "a run is still being written"))
    elif not found.runs and not errors_in(findings):
        findings.append(Finding.error("manifest_missing", folder.locate(layout.LATEST), "no such file"))
    return found.runs, findings


def _select_one(request: VerifyRequest, path: str) -> tuple[list[RivetRun], list[Finding]]:
    folder, limits = request.folder, request.limits
    prefix, name = layout.split(path)
    if name == layout.SEAL:
        path = layout.join(prefix, layout.LATEST)
    elif not name.lower().endswith(".json"):
        return _select_by_part(request, path)
    try:
        named = parse_run(folder, path, fetch(folder, path, limits), limits)
    except BadInput as error:
        return [], [Finding.from_error(error, folder.locate(path))]
    if named.manifest.status != "success":
        return [], [not_successful(folder, named)]
    found = _read_prefix_of(request, path)
    twin = next((run for run in found.runs if run.run_id == named.run_id), None)
    if twin is None:
        source_counts.check([named], folder)
        return [named], []
    about = [path, twin.path]
    if not twin.ready or layout.split(path)[1] == layout.LATEST:
        about += [layout.join(named.prefix, name) for name in (layout.SEAL, layout.LATEST)]
    findings = [finding for finding in found.findings if finding.path in map(folder.locate, about)]
    if twin.manifest.model_dump() == named.manifest.model_dump():
        return [twin], findings
    return [named], findings + twin.findings


def _select_by_part(request: VerifyRequest, path: str) -> tuple[list[RivetRun], list[Finding]]:
    found = _read_prefix_of(request, path)
    for run in reversed(found.runs):
        if any(run.part_path(part) == path and part.status != "quarantined" for part in run.manifest.parts):
            return _select_one(request, run.path)
    cause = "no manifest of a successful run lists this file"
    unlisted = Finding.error("manifest_missing", request.folder.locate(path), cause)
    return [], [unlisted, *errors_in(found.findings)]


def _read_prefix_of(request: VerifyRequest, path: str) -> RivetManifests:
    beside = request.narrowed(lambda other: layout.split(other)[0] == layout.split(path)[0])
    return read(request.folder, beside.listing, request.limits)
