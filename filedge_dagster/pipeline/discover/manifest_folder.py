"""Lists a folder of manifests, and tells whether it has changed since Dagster last showed it."""

import hashlib
from collections.abc import Mapping

from filedge_dagster.config.entries import Entry
from filedge_dagster.core.folder import FileInfo, Folder, Listing
from filedge_dagster.manifests.registry import FORMATS, list_relevant
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.scan import seconds_to_settle


def list_manifests(entry: Entry, folder: Folder) -> Listing:
    """Lists the files that matter to an entry of manifests."""
    root, options = entry.dir.rstrip("/"), entry.storage_options
    return list_relevant(FORMATS[entry.kind], folder, lambda name: open_folder(f"{root}/{name}", options))


def folder_digest(entry: Entry, files: Mapping[str, FileInfo]) -> str:
    """Changes with the files or the config. Empty for an empty folder."""
    signed = ascii([entry.fingerprint(), *sorted((path, info.signature) for path, info in files.items())])
    return hashlib.sha256(signed.encode()).hexdigest()[:16] if files else ""


def unsettled_for(entry: Entry, folder: Folder, files: Mapping[str, FileInfo]) -> float:
    if folder.settle_at_least is None:
        return 0
    return seconds_to_settle(files.values(), max(entry.settle_seconds, folder.settle_at_least))
