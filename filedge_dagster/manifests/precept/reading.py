"""Reads a folder of Precept run manifests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.documents import RawManifest, for_each
from filedge_dagster.manifests.precept.detect import manifest_of_rejects, may_be_manifest
from filedge_dagster.manifests.precept.document import PreceptFile, load
from filedge_dagster.manifests.precept.runs import runs_of
from filedge_dagster.manifests.precept.summaries import RunSummary, summarize
from filedge_dagster.manifests.precept.workflows import PreceptWorkflow, workflows_of


@dataclass(frozen=True)
class PreceptManifests:
    """A folder's workflows, and the findings that stand."""

    workflows: list[PreceptWorkflow]
    findings: list[Finding]
    documents: dict[str, PreceptFile]
    """The files that were opened, by path. Those of unchanged runs were not."""

    @property
    def manifests(self) -> list[RawManifest]:
        return [document.raw for document in self.documents.values() if document.raw]

    @property
    def runs(self) -> list[RunSummary]:
        return [run for workflow in self.workflows for run in workflow.runs]

    @property
    def summary(self) -> dict[str, Any]:
        runs = self.runs
        writes = [write for run in runs for write in run.writes]
        paths = {path for run in runs for path in run.signatures}.union(raw.path for raw in self.manifests)
        return {
            "manifests": len(paths),
            "workflows": {workflow.name: workflow.state for workflow in self.workflows},
            "runs": len(runs),
            "attempts": sum(len(run.attempts) for run in runs),
            "writes": len(writes),
            "rows_written": sum(write.rows or 0 for write in writes),
        }


def read(
    folder: Folder, listing: Listing, limits: Limits, known: Iterable[RunSummary] = (), rejects: bool = True
) -> PreceptManifests:
    """Reads the listed manifests, but for those of the `known` runs whose files have not changed.

    Without `rejects`, no reject file is opened. A folder that has no manifest yet gives no finding.
    """

    def load_all(paths: Iterable[str]) -> list[PreceptFile]:
        files = for_each(folder, lambda path: load(folder, listing, path, limits, False, rejects), [*paths])
        return list(filter(None, files))

    signatures = _signatures(listing)
    unchanged = {run.id: run for run in known if run.signatures.items() <= signatures.items()}
    documents = load_all(signatures.keys() - {path for run in unchanged.values() for path in run.signatures})
    grown = {document.manifest.run.id for document in documents if document.manifest} & unchanged.keys()
    documents += load_all(path for run_id in grown for path in unchanged.pop(run_id).signatures)
    links, cause = filter(may_be_manifest, listing.unsafe_links), "is a link that leads outside the folder"
    unsafe = [Finding.error("unsafe_path", path, cause) for path in links]
    return assemble(sorted(documents, key=lambda file: file.path), listing, [*unchanged.values()], unsafe)


def assemble(
    documents: Sequence[PreceptFile],
    listing: Listing,
    unchanged: Sequence[RunSummary] = (),
    findings: Sequence[Finding] = (),
) -> PreceptManifests:
    signatures = _signatures(listing)
    runs = [*unchanged, *(summarize(run, signatures) for run in runs_of(documents))]
    unparsed = [document for document in documents if not document.manifest]
    workflows = workflows_of(runs, [document for document in unparsed if not document.sound])
    owned = {document.path for workflow in workflows for document in workflow.damaged}
    standing = [*findings, *(f for file in unparsed if file.path not in owned for f in file.findings)]
    standing += [finding for workflow in workflows for finding in workflow.findings]
    return PreceptManifests(workflows, standing, {document.path: document for document in documents})


def _signatures(listing: Listing) -> dict[str, str]:
    """Returns, for each possible manifest, a text that changes when it or one of its reject files does."""
    signatures = {path: info.signature for path, info in listing.files.items() if may_be_manifest(path)}
    for path in sorted(listing.files.keys() - signatures.keys()):
        if (owner := manifest_of_rejects(listing, path)) in signatures:
            signatures[owner] += f" {path.rpartition('.rejects.')[2]} {listing.files[path].signature}"
    return signatures
