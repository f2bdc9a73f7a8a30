"""The names that Rivet gives to files and columns."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

LATEST = "manifest.json"
SEAL = "_SUCCESS"
QUARANTINE = "_quarantine"
BASELINE_FOLDER = "snapshot"
PART_ENDINGS = (".parquet", ".csv")
CHANGE_COLUMNS = ("__op", "__pos", "__seq")
META_COLUMNS = ("_rivet_exported_at", "_rivet_row_hash")

_STAMPED_MANIFEST = re.compile(r"manifest-.*_\d{8}T\d{6}.*\.json")
_TELLING_KEYS = frozenset({"export_name", "part_count", "parts", "row_count", "schema_fingerprint"})


def recognize(paths: Collection[str]) -> bool:
    """Whether a recursive listing holds a Rivet prefix."""
    folders = defaultdict(list)
    for path in paths:
        if not is_set_aside(path):
            prefix, name = split(path)
            folders[prefix].append(name)
    return any(map(_is_prefix, folders.values()))


def sniff(document: Any) -> bool:
    """Whether a parsed JSON file is meant as a Rivet manifest, even a damaged one."""
    return isinstance(document, dict) and len(_TELLING_KEYS & document.keys()) >= 3


def is_manifest(name: str) -> bool:
    per_run = name.startswith("manifest-") and name.endswith(".json") and not name.endswith(".manifest.json")
    return per_run or name == LATEST


def is_set_aside(path: str) -> bool:
    """Whether a file is hidden or in quarantine. A partition's column may start with `_`."""
    return any(step.startswith(".") or step == QUARANTINE for step in path.split("/"))


def split(path: str) -> tuple[str, str]:
    prefix, _, name = path.rpartition("/")
    return prefix, name


def join(prefix: str, name: str) -> str:
    return f"{prefix}/{name}" if prefix else name


def _is_prefix(names: list[str]) -> bool:
    manifests = [name for name in names if is_manifest(name)]
    if not manifests:
        return False
    return (
        SEAL in names
        or any(map(_STAMPED_MANIFEST.fullmatch, manifests))
        or (LATEST in manifests and (len(manifests) > 1 or any(name.endswith(".parquet") for name in names)))
    )
