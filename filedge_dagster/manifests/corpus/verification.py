"""Verifies a folder of corpus manifests, or one pair."""

from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.manifests.base import VerifyRequest, located
from filedge_dagster.manifests.corpus import detect
from filedge_dagster.manifests.corpus.ingestion import load
from filedge_dagster.manifests.corpus.reading import assemble, read


def verify(request: VerifyRequest) -> Verification:
    """Checks all pairs in the folder, or the one whose CSV or YAML is `request.only`."""
    folder, limits, only = request.folder, request.limits, request.only
    if only is None:
        found = read(folder, request.listing, limits, request.documents_dir, request.encoding)
    else:
        table, sidecar = detect.pairs(request.listing).get(detect.stem_of(only), (None, None))
        table, sidecar = (table, only) if only.lower().endswith(detect.SIDECAR_ENDINGS) else (only, sidecar)
        found = assemble([load(folder, table, sidecar, limits, request.encoding)], request.documents_dir)
    missing = [Finding.error("manifest_missing", ".", "the folder has no corpus manifest")]
    findings = found.findings if found.databases else missing
    return Verification("corpus", found.summary, [located(folder, finding) for finding in findings])
