"""Reads and verifies a folder of run manifests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from filedge_dagster.config.limits import Limits
from filedge_dagster.findings import Finding, Verification
from filedge_dagster.folder import Folder, Listing
from filedge_dagster.manifests.precept.detect import DEPTH, may_be_manifest
from filedge_dagster.manifests.precept.document import Document, load
from filedge_dagster.manifests.precept.history import standing_findings
from filedge_dagster.manifests.precept.rejects import reject_path
from filedge_dagster.manifests.precept.runs import Workflow, workflows_of
from filedge_dagster.manifests.shape import RawManifest, for_each, unsafe_links

Cache = dict[str, tuple[object, Document | None]]
"""Start with `{}`, and pass the same one with each listing of one folder."""


@dataclass(frozen=True)
class Reading:
    """A folder's workflows, and the findings that stand."""

    workflows: list[Workflow]
    findings: list[Finding]
    manifests: list[RawManifest]
    findings_by_workflow: dict[str | None, list[Finding]]
    """By workflow id. Findings on files that name no workflow are in `findings` only."""

    @property
    def summary(self) -> dict[str, Any]:
        runs = [run for workflow in self.workflows for run in workflow.runs]
        writes = [write for run in runs for write in run.writes]
        return {
            "manifests": len(self.manifests),
            "workflows": {workflow.name: workflow.latest.header.state for workflow in self.workflows},
            "runs": len(runs),
            "attempts": sum(len(run.attempts) for run in runs),
            "writes": len(writes),
            "rows_written": sum(write.rows or 0 for write in writes),
        }


def read(folder: Folder, listing: Listing, limits: Limits, cache: Cache | None = None) -> Reading:
    """All manifests of a listing. A folder that has none yet gives no finding.

    With a `cache`, a manifest is read again only when it or one of its reject files has changed.
    """
    known: Cache = {} if cache is None else cache

    def current(path: str) -> tuple[object, Document | None]:
        if (entry := known.get(path)) and entry[0] == _signature(listing, path, entry[1], limits):
            return entry
        document = load(folder, listing, path, limits, named=False)
        return _signature(listing, path, document, limits), document

    paths = sorted(filter(may_be_manifest, listing.files))
    entries = dict(zip(paths, for_each(folder, current, paths), strict=True))
    known.clear()
    known.update({path: entry for path, entry in entries.items() if not _may_pass(entry[1])})
    documents = [document for _, document in entries.values() if document]
    return _assemble(documents, unsafe_links(filter(may_be_manifest, listing.unsafe_links)))


def verify(folder: Folder, limits: Limits, only: str | None = None) -> Verification:
    """Check all manifests in the folder, or `only` the one at that path, taken as the latest."""
    if only is None:
        reading = read(folder, folder.list(DEPTH), limits)
    else:
        document = load(folder, folder.list(only.count("/") + 1), only, limits, named=True)
        reading = _assemble([document] if document else [], [])
    findings = reading.findings
    if not reading.manifests and all(finding.severity == "warning" for finding in findings):
        findings = [*findings, Finding.error("manifest_missing", ".", "the folder has no run manifest")]
    return Verification("precept", reading.summary, findings)


def _assemble(documents: list[Document], findings: Iterable[Finding]) -> Reading:
    workflows = workflows_of(documents)
    by_workflow = {workflow.id: standing_findings(workflow) for workflow in workflows}
    unparsed = [finding for document in documents if not document.manifest for finding in document.findings]
    standing = [*findings, *unparsed, *(finding for found in by_workflow.values() for finding in found)]
    return Reading(workflows, standing, [document.raw for document in documents if document.raw], by_workflow)


def _signature(listing: Listing, path: str, document: Document | None, limits: Limits) -> object:
    nodes = document.manifest.nodes if document and document.manifest else []
    files = [listing.files.get(name) for name in (path, *(reject_path(path, node) for node in nodes))]
    return limits, [info and info.signature for info in files]


def _may_pass(document: Document | None) -> bool:
    """Whether a fault could go away with no change to the listing, as a denied read can."""
    passing = ("manifest_missing", "manifest_unreadable", "reject_file_missing")
    return bool(document and any(finding.code in passing for finding in document.findings))
