"""Reads a folder of Precept run manifests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.documents import RawManifest, for_each
from filedge_dagster.manifests.precept.detect import may_be_manifest
from filedge_dagster.manifests.precept.document import PreceptFile, load
from filedge_dagster.manifests.precept.history import standing_findings
from filedge_dagster.manifests.precept.runs import PreceptWorkflow, workflows_of


@dataclass(frozen=True)
class PreceptManifests:
    """A folder's workflows, and the findings that stand."""

    workflows: list[PreceptWorkflow]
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


def read(folder: Folder, listing: Listing, limits: Limits) -> PreceptManifests:
    """Reads all listed manifests. A folder that has none yet gives no finding."""
    paths = sorted(filter(may_be_manifest, listing.files))
    loaded = for_each(folder, lambda path: load(folder, listing, path, limits, named=False), paths)
    documents = [document for document in loaded if document]
    links, cause = filter(may_be_manifest, listing.unsafe_links), "is a link that leads outside the folder"
    return assemble(documents, [Finding.error("unsafe_path", path, cause) for path in links])


def assemble(documents: list[PreceptFile], findings: Iterable[Finding]) -> PreceptManifests:
    workflows = workflows_of(documents)
    by_workflow = {workflow.id: standing_findings(workflow) for workflow in workflows}
    unparsed = [finding for document in documents if not document.manifest for finding in document.findings]
    standing = [*findings, *unparsed, *(finding for found in by_workflow.values() for finding in found)]
    return PreceptManifests(
        workflows, standing, [document.raw for document in documents if document.raw], by_workflow
    )
