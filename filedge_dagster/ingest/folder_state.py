"""Tells whether a folder of manifests has changed since Dagster last showed it."""

import hashlib
from collections.abc import Mapping

from filedge_dagster.config.entries import Entry
from filedge_dagster.folder import FileInfo, Folder
from filedge_dagster.landing.scan import seconds_to_settle

SHOWN = "shown"
"""The memo of the folder's state when a Dagster run last finished with it. The command line leaves it alone."""


def folder_state(entry: Entry, files: Mapping[str, FileInfo]) -> str:
    """Changes with the files or the config. Empty for an empty folder."""
    signed = ascii([entry.fingerprint(), *sorted((path, info.signature) for path, info in files.items())])
    return hashlib.sha256(signed.encode()).hexdigest()[:16] if files else ""


def unsettled_for(entry: Entry, folder: Folder, files: Mapping[str, FileInfo]) -> float:
    return 0 if folder.remote else seconds_to_settle(files.values(), entry.settle_seconds)
