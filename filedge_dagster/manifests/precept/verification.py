"""Verifies a folder of Precept run manifests, or one of them."""

from filedge_dagster.core.findings import Finding, Verification, errors_in
from filedge_dagster.manifests.base import VerifyRequest, located
from filedge_dagster.manifests.precept.detect import manifest_of_rejects
from filedge_dagster.manifests.precept.document import load
from filedge_dagster.manifests.precept.reading import assemble, read


def verify(request: VerifyRequest) -> Verification:
    """Checks all manifests, or the one of `request.only`, which then counts as the latest attempt."""
    folder, listing, only = request.folder, request.listing, request.only
    if only is None:
        found = read(folder, listing, request.limits)
    else:
        document = load(
            folder, listing, manifest_of_rejects(listing, only) or only, request.limits, named=True
        )
        found = assemble([document] if document else [], listing)
    findings = found.findings
    if not found.summary["manifests"] and not errors_in(findings):
        findings = [*findings, Finding.error("manifest_missing", ".", "the folder has no run manifest")]
    return Verification("precept", found.summary, [located(folder, finding) for finding in findings])
