"""`verify`: checks a data file, a manifest or a folder of any kind, and writes nothing."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from filedge_dagster.core.decoding import decode
from filedge_dagster.core.documents import parse_json
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests import corpus, moose, precept, rivet
from filedge_dagster.pipeline.discover.manifest_folder import located
from filedge_dagster.storage import open_folder

if TYPE_CHECKING:
    from filedge_dagster.config.entries import Pipeline


def verify(
    path: str | os.PathLike[str],
    *,
    limits: Limits | None = None,
    documents_dir: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    pipeline: "Pipeline | None" = None,
    encoding: str | None = None,
) -> Verification:
    """Check what is at a path or URL against its manifest. Raises `FiledgeError` if there is none.

    With `documents_dir`, the documents of a corpus that lie in that folder are hashed too. With `pipeline`,
    data files are chosen and counted as it would, and its `source_manifest` says which faults are errors.
    `encoding` is that of a corpus's CSV files.
    """
    location, limits = os.fspath(path), limits or Limits()
    folder, listing, only = _open(location, storage_options)
    if only is None:
        kinds = list(_kinds_of_folder(folder, listing, encoding))
    else:
        only = _manifest_of_rejects(listing, only) or only
        kinds = [_kind_of_file(folder, listing, only, limits, encoding)]
    if not kinds:
        raise ConfigError("nothing_to_verify", f"{folder.location} holds no manifest of a known kind")
    result = _verify_as(kinds[0], folder, listing, only, limits, documents_dir, pipeline, encoding)
    cause = "it also holds {} manifests, which were not checked. Name their own folder or file"
    others = [Finding.warning("cannot_verify", folder.location, cause.format(kind)) for kind in kinds[1:]]
    return replace(result, findings=[*result.findings, *others])


def _verify_as(
    kind: str,
    folder: Folder,
    listing: Listing,
    only: str | None,
    limits: Limits,
    documents_dir: str | None,
    pipeline: "Pipeline | None",
    encoding: str | None,
) -> Verification:
    if kind == "sidecar":
        from filedge_dagster.operations.verify_sidecar import verify_sidecars

        return verify_sidecars(folder, listing, limits, only, pipeline)
    if kind == "rivet":
        return rivet.verify(folder, limits, only)
    if kind == "corpus":
        documents = open_folder(documents_dir) if documents_dir else None
        result = corpus.verify(folder, limits, only, documents, encoding)
    else:
        result = (precept.verify if kind == "precept" else moose.verify)(folder, limits, only)
    return replace(result, findings=[located(folder, finding) for finding in result.findings])


def _open(location: str, options: Mapping[str, Any] | None) -> tuple[Folder, Listing, str | None]:
    """The folder at a location, or the one that holds the file there, with that file's name."""
    if not location:
        raise ConfigError("nothing_to_verify", "the path is empty")
    remote = "://" in location and not location.startswith("file://")
    if not remote:
        given, location = location, open_folder(location).location
        if os.path.isdir(location):
            folder = open_folder(location)
            # A Moose project may hold a vast node_modules.
            is_project = any(os.path.isfile(folder.locate(path)) for path in moose.PROJECT_PATHS)
            return folder, folder.list(2 if is_project else None), None
        if os.path.islink(given) and (beside := _beside(os.path.abspath(given), None)):
            return beside
    if (remote or os.path.isfile(location)) and (beside := _beside(location, options)):
        return beside
    try:
        return (folder := open_folder(location, options)), folder.list(), None
    except Unavailable as error:
        raise ConfigError("nothing_to_verify", error.detail) from error


def _beside(location: str, options: Mapping[str, Any] | None) -> tuple[Folder, Listing, str] | None:
    parent, name = posixpath.split(location)
    # The right to list a prefix need not cover its parent.
    with suppress(Unavailable):
        if name and not parent.endswith(":"):
            folder = open_folder(parent, options)
            if name in (listing := folder.list(1)).files:
                return folder, listing, name
    return None


def kind_of_folder(folder: Folder, listing: Listing) -> str | None:
    return next(_kinds_of_folder(folder, listing), None)


def _kinds_of_folder(folder: Folder, listing: Listing, encoding: str | None = None) -> Iterator[str]:
    if moose.recognize(folder, listing):
        yield "moose"
        return
    others = {"rivet": rivet.recognize(listing.files), "precept": precept.recognize(folder, listing)}
    yield from (kind for kind, found in others.items() if found)
    described = [path.removesuffix(SIDECAR_SUFFIX) for path in listing.files if path.endswith(SIDECAR_SUFFIX)]
    # Other producers may give their own manifests that ending.
    if any(path in listing.files for path in described) if any(others.values()) else described:
        yield "sidecar"
    if corpus.recognize(folder, listing, encoding):
        yield "corpus"


def _manifest_of_rejects(listing: Listing, name: str) -> str | None:
    """A Precept reject file is checked by way of its manifest."""
    stem, found, _ = name.partition(".rejects.")
    is_rejects = found and name.endswith(".ndjson") and name + SIDECAR_SUFFIX not in listing.files
    return f"{stem}.json" if is_rejects and f"{stem}.json" in listing.files else None


def _kind_of_file(folder: Folder, listing: Listing, name: str, limits: Limits, encoding: str | None) -> str:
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
    if (name == rivet.layout.SEAL or name.endswith(rivet.layout.PART_ENDINGS)) and rivet.recognize(
        listing.files
    ):
        return "rivet"
    stem = name.rpartition(".")[0]
    pair = {path: info for path, info in listing.files.items() if path.rpartition(".")[0] == stem}
    return (
        "corpus"
        if corpus.relevant(name) and corpus.recognize(folder, listing._replace(files=pair), encoding)
        else "sidecar"
    )
