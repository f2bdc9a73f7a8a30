"""`verify`: checks a data file, a manifest or a folder of any kind, and writes nothing."""

import importlib
import os
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from filedge_dagster.config.limits import Limits
from filedge_dagster.documents import decode, parse_json
from filedge_dagster.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.findings import Finding, Verification
from filedge_dagster.folder import Folder, Listing
from filedge_dagster.landing import open_folder
from filedge_dagster.manifests import corpus, moose, precept, rivet
from filedge_dagster.provenance import SIDECAR_SUFFIX


def verify(
    path: str | os.PathLike[str],
    *,
    limits: Limits | None = None,
    documents_dir: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Verification:
    """Check what is at a path or URL against its manifest. Raises `FiledgeError` if there is nothing to check.

    With `documents_dir`, the documents of a corpus that lie in that folder are hashed too.
    """
    location, limits = os.fspath(path), limits or Limits()
    folder, listing, only = _open(location, storage_options)
    kind = _kind_of_folder(folder, listing) if only is None else _kind_of_file(folder, listing, only, limits)
    if kind is None:
        raise ConfigError("nothing_to_verify", f"{folder.location} holds no manifest of a known kind")
    if kind == "sidecar":
        from filedge_dagster.ingest.sidecar_verification import verify_sidecars

        return verify_sidecars(folder, listing, limits, only)
    if kind == "corpus":
        result = corpus.verify(folder, limits, only, open_folder(documents_dir) if documents_dir else None)
    else:
        result = importlib.import_module(f"filedge_dagster.manifests.{kind}").verify(folder, limits, only)
    return (
        result if kind == "rivet" else replace(result, findings=[located(folder, f) for f in result.findings])
    )


def located(folder: Folder, finding: Finding) -> Finding:
    """A finding whose path was relative to the folder."""
    return replace(finding, path=folder.locate(finding.path).removesuffix("/."))


def _open(location: str, options: Mapping[str, Any] | None) -> tuple[Folder, Listing, str | None]:
    """The folder at a location, or the one that holds the file there, with that file's name."""
    remote = "://" in location and not location.startswith("file://")
    if not remote:
        location = open_folder(location).location
        if os.path.isdir(location):
            folder = open_folder(location)
            # A Moose project may hold a vast node_modules.
            is_project = any(os.path.isfile(folder.locate(path)) for path in moose.detect.PROJECT_PATHS)
            return folder, folder.list(2 if is_project else None), None
    parent, name = posixpath.split(location.rstrip("/"))
    if not parent.endswith(":") and (remote or os.path.isfile(location)):
        folder = open_folder(parent, options)
        if name in (listing := folder.list(1)).files:
            return folder, listing, name
    try:
        return (folder := open_folder(location, options)), folder.list(), None
    except Unavailable as error:
        raise ConfigError("nothing_to_verify", error.detail) from error


def _kind_of_folder(folder: Folder, listing: Listing) -> str | None:
    if moose.recognize(folder, listing):
        return "moose"
    if rivet.recognize(listing.files):
        return "rivet"
    if precept.recognize(folder, listing):
        return "precept"
    if any(path.endswith(SIDECAR_SUFFIX) for path in listing.files):
        return "sidecar"
    return "corpus" if corpus.recognize(folder, listing) else None


def _kind_of_file(folder: Folder, listing: Listing, name: str, limits: Limits) -> str:
    if name + SIDECAR_SUFFIX in listing.files:
        return "sidecar"
    if name.lower().endswith(".json"):
        try:
            document = parse_json(decode(folder.read(name, limits.manifest_bytes), name), name, limits)
        except (BadInput, OSError):
            document = None
        for kind, sniff in (("precept", precept.sniff), ("moose", moose.sniff), ("rivet", rivet.sniff)):
            if sniff(document):
                return kind
        # Too damaged to tell by its content.
        alone = listing._replace(files={name: listing.files[name]})
        if moose.recognize(folder, alone):
            return "moose"
        if rivet.layout.is_manifest(name):
            return "rivet"
        if precept.recognize(folder, alone):
            return "precept"
    stem = name.rpartition(".")[0]
    pair = {path: info for path, info in listing.files.items() if path.rpartition(".")[0] == stem}
    return (
        "corpus"
        if corpus.relevant(name) and corpus.recognize(folder, listing._replace(files=pair))
        else "sidecar"
    )
