"""Reads the manifests of one prefix, and checks its seal: the `_SUCCESS` file."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import xxhash

from filedge_dagster.core.decoding import decode
from filedge_dagster.core.documents import MALFORMED_JSON, read_within
from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import FileInfo, Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import mask_text
from filedge_dagster.manifests.documents import INCONSISTENT, digest_key
from filedge_dagster.manifests.rivet.layout import LATEST, SEAL, is_manifest, join
from filedge_dagster.manifests.rivet.model import Moment, RivetPart, parse_manifest
from filedge_dagster.manifests.rivet.runs import RivetRun

ABANDONED_SECONDS = 24 * 3600
_CLOCK_SKEW_SECONDS = 300
_OTHER_ALGORITHM = re.compile(rb"(?!xxh3:)[a-z][a-z0-9_-]*:[0-9A-Za-z+/=]+")


def fingerprint(content: bytes) -> str:
    return f"xxh3:{xxhash.xxh3_64_hexdigest(content)}"


def fetch(folder: Folder, path: str, limits: Limits) -> bytes | BadInput:
    """Returns a manifest's or seal's bytes, or the error that explains why it cannot be read."""
    try:
        return read_within(folder, path, limits, "manifest_bytes")
    except BadInput as error:
        return error
    except FileNotFoundError:
        return BadInput("manifest_missing", f"{folder.locate(path)}: no such file")
    except OSError as error:
        raise unreadable(folder, path, error) from error


def unreadable(folder: Folder, path: str, error: OSError) -> Unavailable:
    return Unavailable("landing_unavailable", f"cannot read {folder.locate(path)}: {error.strerror or error}")


def parse_run(folder: Folder, path: str, content: bytes | BadInput, limits: Limits) -> RivetRun:
    """Parses a run of any status, with the faults that its manifest alone shows. Raises `BadInput`."""
    if isinstance(content, BadInput):
        raise content
    location = folder.locate(path)
    text = decode(content, location, MALFORMED_JSON)
    run = RivetRun(parse_manifest(text, location, limits), text, path)
    for cause, key in run.manifest.contradictions():
        run.findings.append(Finding.error(INCONSISTENT, location, cause, f"{run.run_id} {key}"))
    run.findings += [unsafe_part(folder, run, p) for p in run.manifest.parts if run.part_path(p) is None]
    return run


def unsafe_part(folder: Folder, run: RivetRun, part: RivetPart) -> Finding:
    cause = f"the path of part {part.part_id}, {mask_text(part.path)!r:.200}, leads outside the prefix"
    return Finding.error("unsafe_path", folder.locate(run.path), cause, f"{run.run_id} {part.part_id}")


def not_successful(folder: Folder, run: RivetRun) -> Finding:
    cause = f"run {run.run_id} has the status {run.manifest.status!r:.40}"
    return Finding.error("run_not_successful", folder.locate(run.path), cause, run.run_id)


def run_order(run: RivetRun) -> tuple[Moment, Moment, bool, str]:
    """The key that sorts runs from the oldest to the newest."""
    return run.manifest.ordered, run.manifest.finished, run.latest, run.run_id


@dataclass
class ExportListing:
    """An export's listed files, with the findings so far and how long to wait for files still to come."""

    folder: Folder
    files: Mapping[str, FileInfo]
    patience: float
    findings: list[Finding] = field(default_factory=list)
    waiting_until: float | None = None

    def age(self, path: str) -> float:
        """Returns the seconds since a file arrived. A missing file, or one dated far ahead, counts as old."""
        age = time.time() - self.files[path].arrived if path in self.files else float("inf")
        return max(age, 0) if age > -_CLOCK_SKEW_SECONDS else float("inf")

    def waits_for(self, *paths: str, seconds: float | None = None) -> bool:
        """Whether one of these files is so new that related files may still arrive. Notes until when."""
        left = self.patience if seconds is None else seconds
        left -= min(map(self.age, paths), default=float("inf"))
        if left > 0:
            self.waiting_until = min(time.time() + left, self.waiting_until or float("inf"))
        return left > 0


class ExportPrefix:
    """The runs recorded in one folder, one for each run id, oldest first."""

    def __init__(
        self, path: str, contents: Mapping[str, bytes | BadInput], report: ExportListing, limits: Limits
    ):
        self.path = path
        self.all_read = True
        self._contents = contents
        self._report = report
        self._latest: RivetRun | None = None
        by_id: dict[str, RivetRun] = {}
        for name in sorted(filter(is_manifest, contents)):
            if run := self._parse(name, limits):
                if name == LATEST:
                    self._latest = run
                twin = by_id.get(run.run_id)
                by_id[run.run_id] = self._choose(twin, run) if twin else run
        if self._latest:
            by_id[self._latest.run_id].latest = True
        self.records = sorted(by_id.values(), key=run_order)
        self.runs = [run for run in self.records if run.manifest.status == "success"]
        self.running = self._note_unsuccessful()
        self._check_seal()

    def _parse(self, name: str, limits: Limits) -> RivetRun | None:
        folder, path = self._report.folder, join(self.path, name)
        try:
            return parse_run(folder, path, self._contents[name], limits)
        except BadInput as error:
            self.all_read = False
            if not self._report.waits_for(path):
                key = digest_key(self._contents[name])
                self._report.findings.append(Finding.from_error(error, folder.locate(path), key))
            return None

    def _choose(self, first: RivetRun, second: RivetRun) -> RivetRun:
        """Returns the later of two manifests with one run id. A resume or a repair rewrites them in turn."""
        if first.manifest.model_dump() == second.manifest.model_dump():
            return first
        ends = [(run.manifest.status != "running", run.manifest.finished) for run in (first, second)]
        if ends[0] != ends[1]:
            return first if ends[0] > ends[1] else second
        cause = f"it differs from {first.path}, which describes the same run"
        location = self._report.folder.locate(second.path)
        second.findings.append(Finding.error(INCONSISTENT, location, cause, second.run_id))
        return second

    def _note_unsuccessful(self) -> bool:
        """Reports the failures that no good run has followed, and returns whether a run is under way."""
        standing = {
            run.scope: run
            for run in self.records
            if run.manifest.status != "success" and not self._is_history(run)
        }
        running = False
        for run in standing.values():
            if run.manifest.status == "running" and self._report.waits_for(
                run.path, seconds=ABANDONED_SECONDS
            ):
                running = True
            else:
                self._report.findings.append(not_successful(self._report.folder, run))
        return running

    def _is_history(self, failed: RivetRun) -> bool:
        later = [run for run in self.runs if run_order(run) > run_order(failed)]
        if not failed.manifest.split_window:
            return bool(later)
        # Other units do not clear a unit's failure, unless a newer split ends before that unit.
        return any(
            run.scope == failed.scope
            or not run.manifest.split_window
            or (run.manifest.split_window.hi is None and _unit_number(run) < _unit_number(failed))
            for run in later
        )

    def _check_seal(self) -> None:
        report, latest = self._report, self._latest
        latest_path, seal_path = join(self.path, LATEST), join(self.path, SEAL)
        newest = self.records[-1] if self.records else None
        fault = None
        if latest is None:
            unsealed = [run for run in self.runs if run is newest]
            if LATEST not in self._contents and (self.runs or SEAL in self._contents):
                fault = ("manifest_missing", latest_path, "no such file, so nothing is sealed")
        elif unsealed := [run for run in self.runs if _outruns(run, latest)]:
            code = "success_marker_stale" if SEAL in self._contents else "success_marker_missing"
            fault = (code, seal_path, f"run {unsealed[-1].run_id} is newer than {LATEST}, so it has no seal")
        elif latest.manifest.status == "success" and (fault := self._seal_fault(seal_path)):
            unsealed = [run for run in self.runs if run.run_id == latest.run_id]
        for run in unsealed:
            run.ready = False
        if not fault or self.running:
            return
        if not report.waits_for(latest_path, seal_path, *(run.path for run in unsealed)):
            code, path, cause = fault
            key = newest.run_id if newest else ""
            report.findings.append(Finding.error(code, report.folder.locate(path), cause, key))

    def _seal_fault(self, path: str) -> tuple[str, str, str] | None:
        seal, sealed = self._contents.get(SEAL), self._contents[LATEST]
        location = self._report.folder.locate(path)
        assert isinstance(sealed, bytes)
        if seal is None:
            return "success_marker_missing", path, f"no such file, though {LATEST} reports success"
        if isinstance(seal, BadInput):
            code = "success_marker_missing" if seal.code == "manifest_missing" else seal.code
            return code, path, seal.detail.removeprefix(f"{location}: ")
        seal, expected = seal.strip(), fingerprint(sealed)
        shown = seal[:80].decode(errors="replace")
        if _OTHER_ALGORITHM.fullmatch(seal):
            cause = f"the seal {shown!r} is of an unknown algorithm"
            self._report.findings.append(Finding.warning("cannot_verify", location, cause))
        elif seal != expected.encode():
            return "success_marker_stale", path, f"it holds {shown!r}, but {LATEST} hashes to {expected}"
        return None


def _outruns(run: RivetRun, latest: RivetRun) -> bool:
    """Whether a run came after the one in `manifest.json`. Units of a split race to write that file."""
    racing = run.manifest.split_window and latest.manifest.split_window and run.scope != latest.scope
    if racing and run.manifest.started <= latest.manifest.finished:
        return False
    return run.manifest.finished > latest.manifest.finished and run_order(run) > run_order(latest)


def _unit_number(run: RivetRun) -> tuple[int, str]:
    digits = run.manifest.export_name.rpartition("#")[2]
    return len(digits), digits
