"""Verifies a Moose lineage manifest."""

from filedge_dagster.core.findings import Verification
from filedge_dagster.manifests.base import VerifyRequest, located
from filedge_dagster.manifests.moose.reading import load, read


def verify(request: VerifyRequest) -> Verification:
    """Checks the project's manifest, or the one at `request.only`."""
    folder, limits = request.folder, request.limits
    graph = load(folder, request.only, limits) if request.only else read(folder, None, limits)
    return Verification("moose", graph.summary, [located(folder, finding) for finding in graph.findings])
