"""Proposes a project for a folder, from what is in it."""

import os
import posixpath
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

from filedge_dagster.config.limits import Limits
from filedge_dagster.config.project import identifier
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests import rivet
from filedge_dagster.operations.verify import kind_of_folder
from filedge_dagster.readers import Source, suggest_settings
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.scan import Scan, natural_order, scan

FILES_READ = 50
_SECTIONS = {"precept": "precept", "moose": "moose", "corpus": "corpora"}
_DATA_ENDINGS = (".csv", ".tsv", ".ndjson", ".jsonl", ".json", ".parquet", ".xlsx")
_PACKED = (".gz", ".zst")


def propose(location: str, name: str | None = None) -> tuple[dict[str, Any], list[str]]:
    """The keys of a `filedge.yaml`, and what its owner should know about them."""
    if redact(location) != location:
        raise ConfigError("invalid_call", "give the store's credentials in the environment, not in its URL")
    folder = open_folder(location)
    try:
        listing = folder.list()
    except Unavailable as error:
        raise ConfigError(error.code, error.detail) from error
    name = name or identifier(posixpath.basename(folder.location).strip("._") or "files").lower()
    name = "sources" if name == "source" else name
    kind, keys = kind_of_folder(folder, listing), {"dir": location}
    if kind in _SECTIONS:
        return {_SECTIONS[kind]: {name: keys}}, [f"Found {kind} manifests."]
    if kind == "rivet":
        return {"rivet": {name: keys | _rivet(folder, listing, name)}}, ["Found a Rivet export."]
    notes: list[str] = []
    return {"pipelines": {name: keys | _pipeline(folder, name, notes)}}, notes


def _rivet(folder: Folder, listing: Listing, name: str) -> dict[str, Any]:
    runs = rivet.survey(folder, listing, Limits()).runs
    keys: dict[str, Any] = {"dest_table": identifier(runs[-1].source[1].rpartition(".")[2]) if runs else name}
    if bounds := [run.manifest.source.extraction for run in runs if run.effect is None]:
        # A wrong choice is refused at the first run that contradicts it.
        chained = any(a and b and a.cursor_high == b.cursor_low for a, b in pairwise(bounds))
        keys["keyset"] = "add" if chained else "replace"
    return keys


def _pipeline(folder: Folder, name: str, notes: list[str]) -> dict[str, Any]:
    pattern, look = _pattern(folder, notes)
    paths = sorted(look.paths, key=natural_order)
    sample = [path for path in paths if look.files[path].size]
    sample = sample[:: -(-len(sample) // FILES_READ) or 1]
    settings = _settings(folder, sample, notes)
    if settings["format"] == "parquet":
        settings.pop("columns", None)
    described = sum(bool(look.sidecar(path)) for path in paths)
    notes.insert(
        0,
        f"Found {len(paths)} {settings['format']} files, {described} with a sidecar, and read {len(sample)}.",
    )
    policy = "required" if described == len(paths) else "optional"
    return {
        **({"file_pattern": pattern} if pattern != "*" else {}),
        "source_manifest": policy,
        "dest_table": name,
        **settings,
    }


def _settings(folder: Folder, sample: list[str], notes: list[str]) -> dict[str, Any]:
    """Damaged files are passed over for as long as most of the sample is left."""
    left = list(sample)
    while True:
        try:
            with ExitStack() as files:
                return suggest_settings([Source(p, "", files.enter_context(folder.open(p))) for p in left])
        except BadInput as error:
            bad = next((path for path in left if error.detail.startswith(f"{path}: ")), None)
            if bad is None or error.code == "wrong_format" or 2 * (len(left) - 1) <= len(sample):
                raise ConfigError(error.code, error.detail) from error
            left.remove(bad)
            notes.append(f"Passed over {error.detail}")


def _pattern(folder: Folder, notes: list[str]) -> tuple[str, Scan]:
    """A `file_pattern` for the commonest kind of file, at whatever depth such files lie."""
    everything = scan(folder, "**").paths
    endings = Counter(map(_ending, everything))
    if not endings:
        raise ConfigError("nothing_found", f"{folder.location} holds no data file and no manifest")
    ending = max(endings, key=lambda ending: (ending.lower() in _DATA_ENDINGS, endings[ending]))
    # `init .` puts its own files into the folder, and they must not be loaded.
    kinds = {ending.lower().replace(".jsonl", ".ndjson") for ending in endings}
    picky = len(kinds) > 1 or os.path.realpath(".") == folder.location
    chosen = [path for path in everything if not picky or _ending(path) == ending]
    pattern = "**/*" if any("/" in path for path in chosen) else "*"
    if ending and picky:
        pattern += ending + "*" * any(path.endswith(_PACKED) for path in chosen)
    if len(chosen) < len(everything):
        notes.append(f"file_pattern leaves out {len(everything) - len(chosen)} files of other kinds.")
    return pattern, scan(folder, pattern)


def _ending(path: str) -> str:
    stem, ending = posixpath.splitext(path)
    return posixpath.splitext(stem)[1] if ending in _PACKED else ending
