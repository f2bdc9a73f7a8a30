"""Proposes the keys of a Rivet entry, for one export or for a folder of exports."""

import re
from collections import defaultdict
from itertools import count, pairwise
from typing import Any

from filedge_dagster.config.project import identifier
from filedge_dagster.config.rivet import PLACEHOLDER, Rivet
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.printable import printable
from filedge_dagster.manifests import rivet
from filedge_dagster.operations.init_files.pipelines import FILES_READ
from filedge_dagster.readers.inference.proposal import Proposal

Runs = list["rivet.RivetRun"]
_NO_KEY = "is an incremental export, and no column is plainly its key"


def propose_rivet(
    folder: Folder, listing: Listing, name: str, row_keys: list[str] | None, notes: list[str]
) -> Proposal:
    """Returns the entry's keys but for `dir`, and adds to `notes`."""
    runs = rivet.read(folder, listing, Limits()).runs
    paths = [path for path in listing.files if not rivet.layout.is_set_aside(path)]
    tops = {path.rpartition("/")[0].partition("/")[0] for path in filter(_is_manifest, paths)}
    if not _is_one_export(tops, runs):
        others = {path.partition("/")[0] for path in paths if "/" in path} - tops
        return _many_exports(folder, runs, sorted(tops), sorted(others), row_keys, notes)
    notes.append("Found a Rivet export.")
    keys = Proposal(dest_table=_table_name(runs) if runs else name, **_keyset(runs))
    if row_keys is None and _incremental(runs):
        if not (key := _row_key(folder, runs)):
            remedy = "Give --keys A,B, or --keys '' to keep every version of a row"
            raise ConfigError("keys_undeclared", f"{folder.location} {_NO_KEY}. {remedy}")
        row_keys = [key]
        notes.append(f"An updated row replaces the one with its {key}. Check that this is the table's key.")
    keys.update({} if row_keys is None else {"keys": row_keys})
    return keys


def _is_one_export(tops: set[str], runs: Runs) -> bool:
    """Whether the folders that have manifests are one export's baseline, partitions or dates."""
    if "" in tops or tops <= {rivet.layout.BASELINE_FOLDER} or any("=" in top for top in tops):
        return True
    return all(top[0].isdigit() for top in tops) and len({run.source for run in runs}) == 1


def _many_exports(
    folder: Folder,
    runs: Runs,
    tops: list[str],
    others: list[str],
    row_keys: list[str] | None,
    notes: list[str],
) -> Proposal:
    """Proposes an entry of many exports. `others` are the folders with files and no manifest."""
    notes.append(f"Found {len(tops):,} Rivet exports. Each loads into a table of its own.")
    by_folder = defaultdict(list)
    for run in runs:
        by_folder[run.path.partition("/")[0]].append(run)
    entry, exports, tables = Rivet(dir=".", dest_table=f"raw_{PLACEHOLDER}"), Proposal(), defaultdict(list)
    for top in tops:
        keys, own = _keyset(by_folder[top]), by_folder[top]
        if _incremental(own) and (key := row_keys is None and _row_key(folder, own)):
            keys["keys"] = [key]
            exports.comment(
                top, f"An updated row replaces the one with its {key}. Check that this is the key."
            )
        elif _incremental(own) and row_keys is not None:
            keys["keys"] = row_keys
        elif _incremental(own):
            keys["ignore"] = True
            remedy = "Set its keys in place of ignore, or keys: [] to keep every version of a row"
            exports.comment(top, f"This {_NO_KEY}. {remedy}.")
            notes.append(f"{printable(top)} is left out: it {_NO_KEY}. See filedge.yaml.")
        tables[entry.table_of(top).lower()].append(top)
        exports[top] = keys
    for table, namesakes in [item for item in tables.items() if len(item[1]) > 1]:
        free = (other for n in count(1) if (other := f"{table}_{n}") not in tables)
        for top in namesakes:
            exports[top]["dest_table"] = next(free)
    for other in others:
        exports[other] = {"ignore": True}
        exports.comment(
            other, "It has no Rivet manifest. Remove this line if an export is being written there."
        )
    for top in [top for top, keys in exports.items() if not keys]:
        del exports[top]
    return Proposal(dest_table=entry.dest_table, **({"exports": exports} if exports else {}))


def _is_manifest(path: str) -> bool:
    return rivet.layout.is_manifest(rivet.layout.split(path)[1])


def _table_name(runs: Runs) -> str:
    return identifier(runs[-1].source[1].rpartition(".")[2])


def _incremental(runs: Runs) -> Runs:
    return [run for run in runs if run.incremental and run.loadable]


def _keyset(runs: Runs) -> dict[str, Any]:
    """Returns `keyset` if the runs need it. The first run that contradicts it is refused."""
    if not (bounds := [run.manifest.source.extraction for run in runs if run.effect is None]):
        return {}
    chained = any(a and b and a.cursor_high == b.cursor_low for a, b in pairwise(bounds))
    return {"keyset": "add" if chained else "replace"}


def _row_key(folder: Folder, runs: Runs) -> str | None:
    """Returns a column that is named like a primary key and is unique within each run.

    Uniqueness is not enough: under a column that is not the real key, later rows would replace others.
    """
    table, runs = _table_name(runs), _incremental(runs)
    stems = (table, table.removesuffix("s"), table.removesuffix("es"), re.sub("ies$", "y", table))
    usual = ["id", *(f"{stem}id".replace("_", "").lower() for stem in stems), "uuid", "guid", "pk"]
    columns = [name for run in runs for name, _ in rivet.run_schema(folder, run) or ()]
    named = dict.fromkeys(name for word in usual for name in columns if name.replace("_", "").lower() == word)
    return next((n for n in named if all(_is_unique(folder, run, n) for run in runs[-FILES_READ:])), None)


def _is_unique(folder: Folder, run: "rivet.RivetRun", name: str) -> bool:
    """Whether a column is filled and unique in a run's first batch of rows. A damaged run says nothing."""
    try:
        table = next(rivet.RunRows(folder, run, Limits()).batches(), None)
    except BadInput:
        return True
    if table is None:
        return True
    values = table[name].to_pylist() if name in table.column_names else [None]
    return None not in values and len(set(map(str, values))) == len(values)
