"""Checks that each run's cursor continues the previous run's, to find lost runs and repeated rows.

A cursor is a value from a row, so findings name the runs and never their bounds.
"""

import re
from decimal import Decimal
from itertools import pairwise

from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.rivet.prefixes import ExportListing
from filedge_dagster.manifests.rivet.runs import RivetRun

_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?", re.ASCII)
_REMEDY = "Restore Rivet's state, or export to an empty prefix and a new table"


def check_chain(runs: list[RivetRun], report: ExportListing, *, after_copy: bool) -> None:
    """Follows the adding runs of one prefix, oldest first.

    A run that repeats rows is refused, and so is each that continues it. A gap is reported, but the runs
    beyond it still load: they repeat nothing, and the lost run can be added whenever it turns up.
    """
    previous: RivetRun | None = None
    refused: dict[str | None, tuple[str, RivetRun]] = {}
    highs: set[str | None] = set()
    for run in (run for run in runs if run.manifest.row_count):
        low, high = run.manifest.cursor_low, run.manifest.cursor_high
        if previous and _continues(run, previous):
            pass
        elif low is not None and low in refused:
            code, origin = refused[high] = refused[low]
            _refuse(run, report, code, f"it continues run {origin.run_id}, which repeats rows")
            continue
        elif (previous or after_copy) and (fault := _repetition(run, previous, highs)):
            refused[high] = (fault[0], run)
            _refuse(run, report, *fault)
            continue
        elif previous is None and (low is None or run.manifest.strategy != "incremental"):
            run.from_start = True
        elif not report.waits_for(run.path):
            before = f"the cursor_high of run {previous.run_id}" if previous else "that of a first run"
            cause = f"the cursor_low of run {run.run_id} is not {before}"
            message, location = f"{cause}: the rows of a run are missing", report.folder.locate(run.path)
            key = f"{previous.run_id if previous else ''} {run.run_id}"
            report.findings.append(Finding.error("range_gap", location, message, key))
        previous = run
        highs.add(high)


def chained(runs: list[RivetRun]) -> list[RivetRun]:
    """The keyset runs that start where the one before ended, as only `keyset_incremental` runs do."""
    bounded = [run for run in runs if run.manifest.strategy == "keyset" and run.manifest.cursor_high]
    return [
        run for before, run in pairwise(bounded) if _continues(run, before) and not _is_one_row(before, run)
    ]


def _is_one_row(before: RivetRun, run: RivetRun) -> bool:
    """Whether `before` is a whole copy of one row, whose equal bounds make `run` seem to continue it."""
    only_row = before.manifest.row_count == 1 and before.manifest.cursor_low == before.manifest.cursor_high
    return only_row and run.manifest.row_count > 0


def _continues(run: RivetRun, previous: RivetRun) -> bool:
    low, high = run.manifest.cursor_low, run.manifest.cursor_high
    # A keyset run that starts over counts its low bound in, and only then can have rows with equal bounds.
    includes_low = run.manifest.strategy == "keyset" and low == high and run.manifest.row_count > 0
    return low is not None and low == previous.manifest.cursor_high and not includes_low


def _repetition(run: RivetRun, previous: RivetRun | None, highs: set[str | None]) -> tuple[str, str] | None:
    low, reached = run.manifest.cursor_low, previous.manifest.cursor_high if previous else None
    if run.manifest.strategy not in ("incremental", "keyset"):
        return None
    if low is None or (run.manifest.strategy == "keyset" and not _is_below(reached, low)):
        return "export_restarted", "it starts from the beginning again, so it would double the rows before it"
    if previous is None:
        return "range_overlap", "it starts from a cursor, and the whole copy before it may hold its rows"
    if low in highs or _is_below(low, reached):
        return "range_overlap", f"its cursor_low is below the cursor_high of run {previous.run_id}"
    return None


def _is_below(left: str | None, right: str | None) -> bool:
    """Whether one bound is surely lower. Text sorts by the source's collation, which is not known."""
    if left is None or right is None:
        return False
    if _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right):
        return Decimal(left) < Decimal(right)
    return bool(_TIME.fullmatch(left) and _TIME.fullmatch(right)) and left < right


def _refuse(run: RivetRun, report: ExportListing, code: str, cause: str) -> None:
    message = f"run {run.run_id} is refused: {cause}. {_REMEDY}"
    run.findings.append(Finding.error(code, report.folder.locate(run.path), message, run.run_id))
