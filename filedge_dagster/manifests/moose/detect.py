"""Finds a Moose project's manifest, without parsing it or listing the project's other folders."""

from typing import Any

from filedge_dagster.core.folder import Folder
from filedge_dagster.manifests.base import ManifestFormat, VerifyRequest

PROJECT_PATHS = ("moose/lineage.manifest.json", "lineage/manifest.json")
# For a `dir` that is the manifest's own folder.
_OWN_FOLDER_PATHS = ("lineage.manifest.json", "manifest.json")


def manifest_paths(folder: Folder) -> list[str]:
    """Where the manifest may be, the preferred place first."""
    in_lineage = folder.location.endswith("/lineage")
    return [*PROJECT_PATHS, *(_OWN_FOLDER_PATHS if in_lineage else _OWN_FOLDER_PATHS[:1])]


def _recognize(request: VerifyRequest) -> bool:
    files, _, links = request.listing
    return any(path in files or path in links for path in manifest_paths(request.folder))


def _sniff(document: Any) -> bool:
    return isinstance(document, dict) and len({"nodes", "edges", "namespace"} & document.keys()) >= 2


MOOSE = ManifestFormat(
    "moose",
    "moose",
    _recognize,
    owns_file=lambda request, name: name in manifest_paths(request.folder),
    sniff=_sniff,
    relevant=lambda path: path in PROJECT_PATHS or path in _OWN_FOLDER_PATHS,
    project_paths=PROJECT_PATHS,
)
