"""Proposes a project for a folder, from what is in it."""

import os
import posixpath
import re
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

from filedge_dagster.config.project import identifier
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests import rivet
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.registry import formats_of_folder
from filedge_dagster.manifests.rivet.detect import RIVET
from filedge_dagster.manifests.sidecar.detect import SIDECAR
from filedge_dagster.readers import SourceFile
from filedge_dagster.readers.inference.suggest import UnloadableFile, suggest_settings
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.scan import FolderScan, scan

FILES_READ = 50
_DATA_ENDINGS = (".csv", ".tsv", ".ndjson", ".jsonl", ".json", ".parquet", ".xlsx")
_PACKED = (".gz", ".zst")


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
    proposers = {
        RIVET: lambda: _rivet(folder, listing, name, row_keys, notes),
        SIDECAR: lambda: _pipeline(folder, name, given, notes),
    }
    keys = proposers.get(format, dict)()  # The other formats load nothing, so `dir` is all that they need.
    return {format.section: {name: {"dir": location, **keys}}}, notes or [f"Found {format.kind} manifests."]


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


def _pipeline(folder: Folder, name: str, given: ReadSettings, notes: list[str]) -> dict[str, Any]:
    pattern, look = _pattern(folder, notes)
    paths = sorted(look.paths, key=natural_order)
    sample = [path for path in paths if look.files[path].size]
    sample = sample[:: -(-len(sample) // FILES_READ) or 1]
    settings = _settings(folder, sample, given, notes)
    if settings.get("header_row") == 0:
        notes.append("The files have no header. Give each column a name in its dest.")
    if footer := settings.get("skip_footer"):
        lines = "line" if footer == 1 else f"{footer} lines"
        notes.append(f"The files end in totals or notes, so skip_footer leaves out the last {lines} of each.")
    if settings["format"] == "parquet":
        settings.pop("columns", None)
    described = sum(bool(look.sidecar(path)) for path in paths)
    found = f"Found {len(paths)} {settings['format']} files, {described} with a sidecar"
    notes.insert(0, f"{found}, and read {len(sample)}.")
    policy = "required" if described == len(paths) else "optional"
    keys = {"source_manifest": policy, "dest_table": name, **settings}
    return keys if pattern == "*" else {"file_pattern": pattern, **keys}


def _settings(folder: Folder, sample: list[str], given: ReadSettings, notes: list[str]) -> dict[str, Any]:
    """Suggests settings for the sample. Damaged files are skipped, as long as most of the sample remains."""
    left = list(sample)
    while True:
        try:
            with ExitStack() as files:
                return suggest_settings(
                    [SourceFile(p, "", files.enter_context(folder.open(p))) for p in left], given=given
                )
        except BadInput as error:
            if not isinstance(error, UnloadableFile) or 2 * (len(left) - 1) <= len(sample):
                raise ConfigError(error.code, error.detail) from error
            left.remove(error.name)
            notes.append(f"Passed over {error.detail}")


def _pattern(folder: Folder, notes: list[str]) -> tuple[str, FolderScan]:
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
