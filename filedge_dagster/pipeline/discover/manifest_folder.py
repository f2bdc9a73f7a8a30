"""Lists a folder of manifests, and tells whether it has changed since Dagster last showed it."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from filedge_dagster.config.entries import Corpus, Entry, Moose, Precept
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import FileInfo, Folder, Listing
from filedge_dagster.manifests import corpus, moose, precept
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.scan import seconds_to_settle


def list_manifests(entry: Entry, folder: Folder) -> Listing:
    """The files that matter to an entry."""
    if isinstance(entry, Moose):
        return moose.list_manifests(
            folder, lambda name: open_folder(f"{entry.dir.rstrip('/')}/{name}", entry.storage_options)
        )
    listing = folder.list()
    if not isinstance(entry, Precept | Corpus):
        return listing
    relevant = precept.relevant if isinstance(entry, Precept) else corpus.relevant
    return listing._replace(files={path: info for path, info in listing.files.items() if relevant(path)})


def folder_digest(entry: Entry, files: Mapping[str, FileInfo]) -> str:
    """Changes with the files or the config. Empty for an empty folder."""
    signed = ascii([entry.fingerprint(), *sorted((path, info.signature) for path, info in files.items())])
    return hashlib.sha256(signed.encode()).hexdigest()[:16] if files else ""


def unsettled_for(entry: Entry, folder: Folder, files: Mapping[str, FileInfo]) -> float:
    return 0 if folder.remote else seconds_to_settle(files.values(), entry.settle_seconds)


def located(folder: Folder, finding: Finding) -> Finding:
    """A finding whose path was relative to the folder, with its full path."""
    return replace(finding, path=folder.locate(finding.path).removesuffix("/."))
