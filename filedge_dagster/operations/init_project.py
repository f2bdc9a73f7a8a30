"""Proposes a project for a folder, from what is in it."""

import posixpath
from typing import Any

from filedge_dagster.config.project import identifier
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.registry import formats_of_folder
from filedge_dagster.manifests.rivet.detect import RIVET
from filedge_dagster.manifests.sidecar.detect import SIDECAR
from filedge_dagster.operations.init_files.pipelines import PipelineProposer
from filedge_dagster.operations.init_rivet import propose_rivet
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.storage import open_folder


def propose(
    location: str, name: str | None, given: ReadSettings, row_keys: list[str] | None
) -> tuple[dict[str, Any], list[str]]:
    """Returns the keys of a `filedge.yaml` for a folder, and notes for the user.

    `given` holds what is known about the files, and `row_keys` the columns that identify a Rivet row.
    """
    if redact(location) != location:
        raise ConfigError("invalid_call", "give the store's credentials in the environment, not in its URL")
    folder = open_folder(location)
    try:
        listing = folder.list()
    except Unavailable as error:
        raise ConfigError(error.code, error.detail) from error
    name = name or identifier(posixpath.basename(folder.location).strip("._") or "files").lower()
    name = "sources" if name == "source" else name
    format = next(iter(formats_of_folder(VerifyRequest(folder, listing, Limits()))), SIDECAR)
    notes: list[str] = []
    entries: dict[str, Proposal] = {name: Proposal()}  # A format that loads nothing needs only `dir`.
    if format is SIDECAR:
        entries = PipelineProposer(folder, listing, given, notes).propose(name)
    elif format is RIVET:
        entries[name] = propose_rivet(folder, listing, name, row_keys, notes)
    section = {name: Proposal(dir=location) for name in entries}
    for own, keys in entries.items():
        section[own].take(keys)
    return {format.section: section}, notes or [f"Found {format.kind} manifests."]
