"""Recognizes a folder of data files with sidecars."""

from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.base import ManifestFormat, VerifyRequest
from filedge_dagster.manifests.precept.detect import PRECEPT
from filedge_dagster.manifests.rivet.detect import RIVET


def _recognize(request: VerifyRequest) -> bool:
    files = request.listing.files
    described = [path.removesuffix(SIDECAR_SUFFIX) for path in files if path.endswith(SIDECAR_SUFFIX)]
    if any(path in files for path in described):
        return True
    # Other producers may give their own manifests the same ending.
    return bool(described) and not (RIVET.recognize(request) or PRECEPT.recognize(request))


SIDECAR = ManifestFormat("sidecar", "pipelines", _recognize)
