"""Recognizes a Rivet export by the names of its files."""

import re
from collections import defaultdict
from typing import Any

from filedge_dagster.manifests.base import ManifestFormat, VerifyRequest
from filedge_dagster.manifests.rivet.layout import (
    LATEST,
    PART_ENDINGS,
    SEAL,
    is_manifest,
    is_set_aside,
    split,
)

_STAMPED_MANIFEST = re.compile(r"manifest-.*_\d{8}T\d{6}.*\.json")
_TELLING_KEYS = frozenset({"export_name", "part_count", "parts", "row_count", "schema_fingerprint"})


def _recognize(request: VerifyRequest) -> bool:
    folders = defaultdict(list)
    for prefix, name in (split(path) for path in request.listing.files if not is_set_aside(path)):
        folders[prefix].append(name)
    return any(map(_is_prefix, folders.values()))


def _is_prefix(names: list[str]) -> bool:
    manifests = [name for name in names if is_manifest(name)]
    if not manifests:
        return False
    return (
        SEAL in names
        or any(map(_STAMPED_MANIFEST.fullmatch, manifests))
        or (LATEST in manifests and (len(manifests) > 1 or any(name.endswith(".parquet") for name in names)))
    )


def _owns_file(request: VerifyRequest, name: str) -> bool:
    return is_manifest(name) or ((name == SEAL or name.endswith(PART_ENDINGS)) and _recognize(request))


def _sniff(document: Any) -> bool:
    return isinstance(document, dict) and len(_TELLING_KEYS & document.keys()) >= 3


RIVET = ManifestFormat("rivet", "rivet", _recognize, _owns_file, _sniff)
