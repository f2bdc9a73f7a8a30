"""Proposes a project for a folder, from what is in it."""

import posixpath
import re
from itertools import pairwise
from typing import Any

from filedge_dagster.config.project import identifier
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests import rivet
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.registry import formats_of_folder
from filedge_dagster.manifests.rivet.detect import RIVET
from filedge_dagster.manifests.sidecar.detect import SIDECAR
from filedge_dagster.operations.init_files.pipelines import FILES_READ, PipelineProposer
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
        entries[name].update(_rivet(folder, listing, name, row_keys, notes))
    section = {name: Proposal(dir=location) for name in entries}
    for own, keys in entries.items():
        section[own].take(keys)
    return {format.section: section}, notes or [f"Found {format.kind} manifests."]


def _rivet(
    folder: Folder, listing: Listing, name: str, row_keys: list[str] | None, notes: list[str]
) -> dict[str, Any]:
    notes.append("Found a Rivet export.")
    runs = rivet.read(folder, listing, Limits()).runs
    keys: dict[str, Any] = {"dest_table": identifier(runs[-1].source[1].rpartition(".")[2]) if runs else name}
    if bounds := [run.manifest.source.extraction for run in runs if run.effect is None]:
        # A wrong choice is refused at the first run that contradicts it.
        chained = any(a and b and a.cursor_high == b.cursor_low for a, b in pairwise(bounds))
        keys["keyset"] = "add" if chained else "replace"
    incremental = [run for run in runs if run.incremental and run.loadable]
    if row_keys is None and incremental:
        row_keys = [_row_key(folder, incremental, keys["dest_table"])]
        notes.append(
            f"An updated row replaces the one with its {row_keys[0]}. Check that this is the table's key."
        )
    return keys if row_keys is None else keys | {"keys": row_keys}


def _row_key(folder: Folder, runs: "list[rivet.RivetRun]", table: str) -> str:
    """Returns a column that is named like a primary key and is unique within each run.

    Uniqueness alone is not enough: if the column is not the real key, later rows would replace unrelated
    ones.
    """
    stems = (table, table.removesuffix("s"), table.removesuffix("es"), re.sub("ies$", "y", table))
    usual = ["id", *(f"{stem}id".replace("_", "").lower() for stem in stems), "uuid", "guid", "pk"]
    columns = [name for run in runs for name, _ in rivet.run_schema(folder, run) or ()]
    for name in dict.fromkeys(
        name for word in usual for name in columns if name.replace("_", "").lower() == word
    ):
        if all(_is_unique(folder, run, name) for run in runs[-FILES_READ:]):
            return name
    cause = f"{folder.location} is an incremental export, and no column is plainly its key"
    raise ConfigError(
        "keys_undeclared", f"{cause}. Give --keys A,B, or --keys '' to keep every version of a row"
    )


def _is_unique(folder: Folder, run: "rivet.RivetRun", name: str) -> bool:
    """Whether a column is filled and unique in a run's first batch of rows."""
    table = next(rivet.RunRows(folder, run, Limits()).batches(), None)
    if table is None:
        return True
    values = table[name].to_pylist() if name in table.column_names else [None]
    return None not in values and len(set(map(str, values))) == len(values)
