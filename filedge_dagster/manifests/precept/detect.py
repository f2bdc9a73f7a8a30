"""Tells Precept's files from others, without parsing them."""

import re
from typing import Any

from filedge_dagster.core.folder import Listing
from filedge_dagster.manifests.base import PEEKED_BYTES, PEEKED_FILES, ManifestFormat, VerifyRequest, head_of

_DEFAULT_NAME = re.compile(r"(?:^|/)attempt-\d+\.json$")
_OWN_KEYS = {"schemaVersion", "manifest", "run", "attempts", "scope", "totals", "stages", "leftovers"}


def relevant(path: str) -> bool:
    """Whether a change to this listed file can change what `read` gives."""
    return may_be_manifest(path) or (".rejects." in path and path.endswith(".ndjson") and not _hidden(path))


def may_be_manifest(path: str) -> bool:
    """Whether a file could be a manifest. Users choose the path, so any visible JSON file could."""
    return path.lower().endswith(".json") and not _hidden(path)


def has_default_name(path: str) -> bool:
    return bool(_DEFAULT_NAME.search(path))


def sniff(document: Any) -> bool:
    """Whether parsed JSON is meant as a run manifest, sound or not."""
    if not isinstance(document, dict):
        return False
    return "/run-manifest/" in str(document.get("$schema")) or len(_OWN_KEYS & document.keys()) >= 4


def starts_like_manifest(text: str) -> bool:
    head = text[:PEEKED_BYTES]
    return "/run-manifest/" in head or '"admittedAt"' in head or sum(f'"{k}"' in head for k in _OWN_KEYS) >= 4


def _recognize(request: VerifyRequest) -> bool:
    """Whether a recursive listing holds run manifests."""
    folder, listing = request.folder, request.listing
    paths = [path for path in listing.files if may_be_manifest(path)]
    if any(has_default_name(path) for path in (*paths, *listing.unsafe_links)):
        return True
    paths.sort(key=lambda path: (path.endswith(".manifest.json"), "manifest" not in path, path))
    return any(starts_like_manifest(head_of(folder, path)) for path in paths[:PEEKED_FILES])


def _hidden(path: str) -> bool:
    return path.startswith(".") or "/." in path


def manifest_of_rejects(listing: Listing, name: str) -> str | None:
    """Returns the listed manifest that a reject file belongs to. Any other file has none."""
    stem, found, _ = name.partition(".rejects.")
    return f"{stem}.json" if found and name.endswith(".ndjson") and f"{stem}.json" in listing.files else None


def _owns_file(request: VerifyRequest, name: str) -> bool:
    if manifest_of_rejects(request.listing, name):
        return True
    return may_be_manifest(name) and _recognize(request.narrowed(lambda path: path == name))


PRECEPT = ManifestFormat("precept", "precept", _recognize, _owns_file, sniff, relevant)
