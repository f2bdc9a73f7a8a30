"""Takes the values of chosen columns out of a manifest: its cursors, split bounds and checksums."""

import json
from collections.abc import Callable

from filedge_dagster.manifests.rivet.model import ExportSource
from filedge_dagster.manifests.rivet.runs import RivetRun

MASK = "***"
_COALESCED = "_rivet_coalesced_cursor"


def conceal(run: RivetRun, is_concealed: Callable[[str], bool]) -> None:
    """Masks what a run's manifest shows of the concealed columns. Call it once the runs are settled.

    A cursor whose column is not stated is masked too. So is a checksum: it gives away the value of one row.
    """
    document, manifest = json.loads(run.original.removeprefix("\ufeff")), run.manifest
    if extraction := manifest.source.extraction:
        column = extraction.cursor_column or manifest.checksum_key_column
        if column in (None, _COALESCED) or is_concealed(column or ""):
            _mask(document["source"]["extraction"], "cursor_low", "cursor_high")
    if manifest.split_window and is_concealed(manifest.split_window.key_column):
        _mask(document["split_window"], "lo", "hi")
    run.manifest = manifest.model_copy(update={"source": ExportSource.model_validate(document["source"])})
    for checksum in document.get("column_checksums") or ():
        if is_concealed(checksum["name"]) or is_concealed(manifest.checksum_key_column or ""):
            _mask(checksum, "checksum")
    run.original = json.dumps(document, indent=2, ensure_ascii=False)


def _mask(fields: dict[str, object], *names: str) -> None:
    fields.update((name, MASK) for name in names if fields.get(name) is not None)
