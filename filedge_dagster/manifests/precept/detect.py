"""Tells Precept's files from others, without parsing them."""

import re
from typing import Any

from filedge_dagster.core.decoding import peek
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder, Listing

PEEKED_FILES = 8
PEEKED_BYTES = 4096

_DEFAULT_NAME = re.compile(r"(?:^|/)attempt-\d+\.json$")
_OWN_KEYS = {"schemaVersion", "manifest", "run", "attempts", "scope", "totals", "stages", "leftovers"}


def relevant(path: str) -> bool:
    """Whether a change to this listed file can change what `read` gives."""
    return may_be_manifest(path) or (".rejects." in path and path.endswith(".ndjson") and not _hidden(path))


def may_be_manifest(path: str) -> bool:
    """A manifest's path is a template, so any JSON file may be one."""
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


def recognize(folder: Folder, listing: Listing) -> bool:
    """Whether a recursive listing holds run manifests."""
    paths = [path for path in listing.files if may_be_manifest(path)]
    if any(has_default_name(path) for path in (*paths, *listing.unsafe_links)):
        return True
    paths.sort(key=lambda path: (path.endswith(".manifest.json"), "manifest" not in path, path))
    return any(starts_like_manifest(head_of(folder, path)) for path in paths[:PEEKED_FILES])


def head_of(folder: Folder, path: str) -> str:
    """The start of a file, as text."""
    try:
        with folder.open(path) as stream:
            return peek(stream.read(PEEKED_BYTES))
    except (OSError, BadInput):
        return ""


def _hidden(path: str) -> bool:
    return path.startswith(".") or "/." in path
