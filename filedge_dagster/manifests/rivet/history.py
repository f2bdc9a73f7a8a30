"""Decides which runs of one stream make up its current dataset."""

from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.manifests.rivet import cursors, source_counts
from filedge_dagster.manifests.rivet.model import SplitWindow
from filedge_dagster.manifests.rivet.prefixes import ExportListing, run_order
from filedge_dagster.manifests.rivet.runs import Effect, Keyset, RivetRun

_EFFECTS: dict[str | None, Effect] = {
    "full": "replace",
    "chunked": "replace",
    "timewindow": "replace",
    "incremental": "add",
    "cdc": "changes",
}


def settle(runs: list[RivetRun], keyset: Keyset | None, report: ExportListing, *, running: bool) -> None:
    """Decides what each of a stream's successful runs does, and whether it may. `runs` is oldest first."""
    finishes = {run.finished_at: run.ordered_at for run in runs}
    order_by_finish = finishes | {run.ordered_at: run.ordered_at for run in runs}
    for run in runs:
        run.effect = _effect(run, keyset, alone=len(runs) == 1)
        run.order_by_finish = order_by_finish
    source_counts.check(runs, report.folder)
    if keyset == "replace":
        _refuse_partial_copies(runs, report)
    copy = _newest_copy(runs, report, running)
    for run in runs:
        if run not in copy and any(whole.displaces(run.scope, run.ordered_at) for whole in copy):
            run.superseded = True
            run.findings = [f.as_warning() if f.code == source_counts.MISMATCH else f for f in run.findings]
    current = [run for run in runs if not run.superseded]
    adding = [run for run in current if run.effect == "add"]
    if not adding and cursors.chained(undeclared := [run for run in current if run.effect is None]):
        adding = undeclared
    cursors.check_chain(adding, report, after_copy=any(run.manifest.row_count for run in copy))
    _refuse_shared_parts([run for run in current if run.effect in ("add", "changes")], report)
    for copy_to_come in (run for run in current if run.effect == "replace" and not run.loadable):
        for run in current:
            if run.effect == "changes" and run_order(run) > run_order(copy_to_come):
                run.ready = False


def _effect(run: RivetRun, keyset: Keyset | None, *, alone: bool) -> Effect | None:
    manifest = run.manifest
    if run.baseline or manifest.split_window:
        return "replace"
    if manifest.strategy is None and alone and not (keyset or manifest.checksum_key_column):
        return "replace"
    return _EFFECTS.get(manifest.strategy, keyset)


def _refuse_partial_copies(runs: list[RivetRun], report: ExportListing) -> None:
    for run in cursors.chained([run for run in runs if not (run.manifest.split_window or run.baseline)]):
        cause = (
            f"run {run.run_id} starts where the run before it ended, so it is no whole copy and replacing "
            "would lose rows. For a keyset_incremental export, set `keyset: add`"
        )
        run.findings.append(
            Finding.error("keyset_mismatch", report.folder.locate(run.path), cause, run.run_id)
        )


def _newest_copy(runs: list[RivetRun], report: ExportListing, running: bool) -> list[RivetRun]:
    """The newest whole copy that may load: one run, the units of a split, or nothing."""
    copies = [run for run in runs if run.effect == "replace"]
    unsplit = [run for run in copies if run.loadable and not run.manifest.split_window][-1:]
    since = copies[copies.index(unsplit[0]) :] if unsplit else copies
    units = [run for run in since if run.manifest.split_window]
    if not units:
        return unsplit
    newest = {run.scope: run for run in units}
    for run in units:
        run.superseded = newest[run.scope] is not run
    joined, fault = _join(sorted(newest.values(), key=run_order))
    if fault and not running and not report.waits_for(*(run.path for run in units)):
        cause, location = f"the units of the split do not join: {fault}", report.folder.locate(units[-1].path)
        report.findings.append(Finding.error("range_gap", location, cause, units[-1].run_id))
    if not all(run.loadable for run in joined):
        joined = []
    for run in newest.values():
        if run in joined:
            run.other_units = frozenset(unit.scope for unit in joined if unit is not run)
        elif fault or not joined:
            run.ready = False
    return joined or unsplit


def _join(units: list[RivetRun]) -> tuple[list[RivetRun], str | None]:
    """Returns the units that cover every key once, or else the fault. Units of older splits are left out."""
    by_low = {_window(run).lo: run for run in units}
    joined: list[RivetRun] = []
    bound = None
    while not joined or bound is not None:
        if (unit := by_low.pop(bound, None)) is None:
            place = f"where {joined[-1].manifest.export_name} ends" if joined else "at the lowest key"
            return [], f"none starts {place}"
        joined.append(unit)
        bound = _window(unit).hi
    if len(columns := {_window(run).key_column for run in joined}) > 1:
        return [], f"they are split by different columns ({', '.join(sorted(columns))})"
    oldest = min(run.manifest.started for run in joined)
    for run in units:
        last_read = run.manifest.started if run.manifest.repaired else run.manifest.finished
        if run not in joined and last_read > oldest:
            return [], f"the window of {run.manifest.export_name} overlaps the others"
    return joined, None


def _window(run: RivetRun) -> SplitWindow:
    assert run.manifest.split_window
    return run.manifest.split_window


def _refuse_shared_parts(runs: list[RivetRun], report: ExportListing) -> None:
    owners: dict[str | None, RivetRun] = {}
    for run in (run for run in runs if not errors_in(run.findings)):
        for part in run.manifest.committed_parts:
            if (owner := owners.setdefault(run.part_path(part), run)) is not run:
                cause = f"run {owner.run_id} lists the part {part.path} too, so its rows would load twice"
                location, key = report.folder.locate(run.path), f"{run.run_id} {owner.run_id}"
                run.findings.append(Finding.error("manifest_inconsistent", location, cause, key))
                break
