"""Finds a Moose project's manifest, without parsing it or listing the project's other folders."""

from collections.abc import Callable
from typing import Any

from filedge_dagster.core.folder import Folder, Listing

PROJECT_PATHS = ("moose/lineage.manifest.json", "lineage/manifest.json")
# For a `dir` that is the manifest's own folder.
_OWN_FOLDER_PATHS = ("lineage.manifest.json", "manifest.json")


def relevant(path: str) -> bool:
    """Whether a change to this listed file can change what `read` gives."""
    return path in PROJECT_PATHS or path in _OWN_FOLDER_PATHS


def manifest_paths(folder: Folder) -> list[str]:
    """Where the manifest may be, the preferred place first."""
    in_lineage = folder.location.replace("\\", "/").endswith("/lineage")
    return [*PROJECT_PATHS, *(_OWN_FOLDER_PATHS if in_lineage else _OWN_FOLDER_PATHS[:1])]


def recognize(folder: Folder, listing: Listing) -> bool:
    """Whether a listing of two levels or more holds a lineage manifest, sound or not."""
    return any(path in listing.files or path in listing.unsafe_links for path in manifest_paths(folder))


def sniff(document: Any) -> bool:
    """Whether parsed JSON is meant as a lineage manifest, sound or not."""
    if not isinstance(document, dict):
        return False
    return len({"nodes", "edges", "namespace"} & document.keys()) >= 2


def list_manifests(folder: Folder, open_below: Callable[[str], Folder]) -> Listing:
    """A listing of the relevant files that never enters `node_modules`, even in an object store.

    `open_below` gives the sub-folder of a name.
    """
    top = folder.list(1)
    files, links = dict(top.files), list(top.unsafe_links)
    for name in (path.partition("/")[0] for path in PROJECT_PATHS):
        if name in top.unscanned:
            below = open_below(name).list(1)
            files.update({f"{name}/{path}": info for path, info in below.files.items()})
            links += [f"{name}/{path}" for path in below.unsafe_links]
    return Listing({path: info for path, info in files.items() if relevant(path)}, [], links)
