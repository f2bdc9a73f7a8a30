"""`verify`: checks a data file, a manifest or a folder of any kind, and writes nothing."""

import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.registry import FORMATS, format_of_file, formats_of_folder
from filedge_dagster.manifests.sidecar.detect import SIDECAR
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.companions import CompanionIndex

if TYPE_CHECKING:
    from filedge_dagster.config.entries import Pipeline


def _verify_sidecars(request: VerifyRequest) -> Verification:
    from filedge_dagster.operations.verify_sidecar import verify_sidecars

    return verify_sidecars(request)


_VERIFIERS = {SIDECAR: _verify_sidecars}
"""The verifiers that need the layers above `manifests`. They are imported on first use."""


def verify(
    path: str | os.PathLike[str],
    *,
    limits: Limits | None = None,
    documents_dir: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    pipeline: "Pipeline | None" = None,
    encoding: str | None = None,
) -> Verification:
    """Checks what is at a path or URL against its manifest. Raises `FiledgeError` if there is none.

    With `documents_dir`, the documents of a corpus that lie in that folder are hashed too. With `pipeline`,
    data files are chosen and counted as it would, and its `source_manifest` says which faults are errors.
    `encoding` is that of a corpus's CSV files.
    """
    folder, listing, only = _open(os.fspath(path), storage_options)
    documents = open_folder(documents_dir) if documents_dir else None
    request = VerifyRequest(folder, listing, limits or Limits(), only, documents, encoding, pipeline)
    formats = [format_of_file(request, only)] if only else formats_of_folder(request)
    if not formats and _has_claims(listing, pipeline):
        formats = [SIDECAR]
    if not formats:
        raise ConfigError("nothing_to_verify", f"{folder.location} holds no manifest of a known kind")
    first, *others = formats
    result = _VERIFIERS.get(first, first.verify)(request)
    cause = "it also holds {} manifests, which were not checked. Name their own folder or file"
    skipped = [
        Finding.warning("cannot_verify", folder.location, cause.format(f.kind), f.kind) for f in others
    ]
    return replace(result, findings=[*result.findings, *skipped])


def _has_claims(listing: Listing, pipeline: "Pipeline | None") -> bool:
    """Whether anything but a manifest says what a folder's files must hold."""
    is_configured = pipeline and (
        pipeline.waits_for_companions or pipeline.header_record or pipeline.trailer_record
    )
    return bool(is_configured or CompanionIndex(listing.files, None).unasked)


def _open(location: str, options: Mapping[str, Any] | None) -> tuple[Folder, Listing, str | None]:
    """Lists the folder at a location. For a file, lists its parent and returns the file's name too."""
    if not location:
        raise ConfigError("nothing_to_verify", "the path is empty")
    remote = "://" in location and not location.startswith("file://")
    if not remote:
        given, location = location, open_folder(location).location
        if os.path.isdir(location):
            folder = open_folder(location)
            # A source project may hold a huge node_modules.
            paths = (path for format in FORMATS.values() for path in format.project_paths)
            is_project = any(os.path.isfile(folder.locate(path)) for path in paths)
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
