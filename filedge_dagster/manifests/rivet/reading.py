"""Reads an export's manifests and seals, and decides which runs may load. It opens no part."""

import hashlib
import re
from collections import defaultdict

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.documents import for_each
from filedge_dagster.manifests.rivet import history, layout
from filedge_dagster.manifests.rivet.prefixes import ExportListing, ExportPrefix, fetch, run_order
from filedge_dagster.manifests.rivet.runs import Keyset, RivetManifests, RivetRun

_UNTRACKED = "no manifest lists this file, so it is not loaded"
_QUARANTINE_STEPS = re.compile(rf"(?<![^/]){layout.QUARANTINE}/[^/]+/")


def read(
    folder: Folder, listing: Listing, limits: Limits, *, keyset: Keyset | None = None, patience: float = 0
) -> RivetManifests:
    """Reads the manifests and seals in a recursive listing. Raises `Unavailable` if they cannot be read.

    A fault that an unfinished export or copy would explain is not reported until `patience` seconds after the
    files concerned arrived.
    """
    report = ExportListing(folder, listing.files, patience)
    records = _read_records(folder, listing, limits)
    prefixes = [ExportPrefix(path, contents, report, limits) for path, contents in records.items()]
    runs = sorted((run for prefix in prefixes for run in prefix.runs), key=run_order)
    streams = defaultdict(list)
    for run in runs:
        streams[run.stream].append(run)
        _look_for_parts(run, report)
    busy = {prefix.path for prefix in prefixes if prefix.running} | _check_strays(prefixes, report)
    for stream, members in streams.items():
        history.settle(members, keyset, report, running=stream in busy)
    quarantined = _quarantined(listing)
    runs = [run for run in runs if not _was_cleared_away(run, listing, quarantined)]
    return RivetManifests(
        sorted(runs, key=lambda run: not run.baseline), report.findings, report.waiting_until
    )


def _read_records(folder: Folder, listing: Listing, limits: Limits) -> dict[str, dict[str, bytes | BadInput]]:
    paths = sorted(filter(_is_record, [*listing.files, *listing.unsafe_links]))
    contents = for_each(folder, lambda path: fetch(folder, path, limits), paths)
    records: dict[str, dict[str, bytes | BadInput]] = defaultdict(dict)
    for path, content in zip(paths, contents, strict=True):
        prefix, name = layout.split(path)
        records[prefix][name] = content
    return records


def _is_record(path: str) -> bool:
    name = layout.split(path)[1]
    return (name == layout.SEAL or layout.is_manifest(name)) and not layout.is_set_aside(path)


def _look_for_parts(run: RivetRun, report: ExportListing) -> None:
    """Sets the run's signature, and marks it as not ready while its parts are still arriving."""
    parts = run.manifest.committed_parts
    paths = [run.part_path(part) or "" for part in parts]
    found = [report.files.get(path) for path in [run.path, *paths]]
    signatures = "\n".join(info.signature if info else "" for info in found)
    run.signature = hashlib.sha256(signatures.encode()).hexdigest()[:32]
    short = any(not info or info.size < part.size_bytes for part, info in zip(parts, found[1:], strict=True))
    if short and report.waits_for(run.path, *paths):
        run.ready = False


def _quarantined(listing: Listing) -> set[str]:
    """The paths that the files under `_quarantine/<run id>/` were moved from."""
    moved = (_QUARANTINE_STEPS.subn("", path, count=1) for path in listing.files)
    return {path for path, was_moved in moved if was_moved}


def _was_cleared_away(run: RivetRun, listing: Listing, quarantined: set[str]) -> bool:
    """Whether `--resume` replaced this copy, which moves its parts to quarantine and leaves its manifest."""
    absent = {path for path in map(run.part_path, run.manifest.committed_parts) if path not in listing.files}
    return run.superseded and bool(absent) and absent <= quarantined


def _check_strays(prefixes: list[ExportPrefix], report: ExportListing) -> set[str]:
    """Reports the data files that no manifest lists. Returns the prefixes where more are arriving."""
    listed = {run.part_path(part) for p in prefixes for run in p.records for part in run.manifest.parts}
    excused = {prefix.path for prefix in prefixes if prefix.running or not prefix.all_read}
    strays = defaultdict(list)
    for path in report.files:
        if path.endswith(layout.PART_ENDINGS) and path not in listed and not layout.is_set_aside(path):
            strays[layout.split(path)[0]].append(path)
    busy = {prefix for prefix, paths in strays.items() if report.waits_for(*paths)}
    for prefix in sorted(strays.keys() - busy - excused):
        for path in map(report.folder.locate, sorted(strays[prefix])):
            report.findings.append(Finding.warning("untracked_part", path, _UNTRACKED))
    return busy
