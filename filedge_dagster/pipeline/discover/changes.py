"""Compares a listing with the audit. No file is opened."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from filedge_dagster.audit.records import KnownFile, Notice
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.storage.scan import FolderScan, seconds_to_settle

IGNORED = "ignored"
"""The sidecar signature under `source_manifest: disabled`."""


class Changes(NamedTuple):
    changed: list[str]
    gone: list[str]


class FolderDiff:
    """Says which files differ from what the audit knows, and which must still be waited for."""

    def __init__(self, pipeline: Pipeline, session: AuditSession, *, remote: bool) -> None:
        self._pipeline = pipeline
        self._settle_seconds = 0 if remote else pipeline.settle_seconds  # An object appears whole.
        self.known: dict[str, KnownFile] = session.sightings.known()
        policy = pipeline.source_manifest
        self._expects_sidecars = policy == "required" or (
            policy == "optional" and bool(session.sightings.sources())
        )

    def sidecar_signature(self, scan: FolderScan, path: str) -> str:
        if self._pipeline.source_manifest == "disabled":
            return IGNORED
        return sidecar.signature if (sidecar := scan.sidecar(path)) else ""

    def changes(self, scan: FolderScan) -> Changes:
        files, known, changed, still_there = scan.files, self.known, [], 0
        for path in scan.paths:
            if was := known.get(path):
                still_there += 1
                if was[1] == files[path][3] and was[2] == self.sidecar_signature(scan, path):
                    continue
            changed.append(path)
        return Changes(changed, [] if still_there == len(known) else list(known.keys() - set(scan.paths)))

    def seconds_to_settle(self, scan: FolderScan, path: str, *, first_look: bool = False) -> float:
        """A file from a clock that is ahead has no age, so it must look the same after one full wait."""
        sidecar = None if self._pipeline.source_manifest == "disabled" else scan.sidecar(path)
        return seconds_to_settle(
            (scan.files[path], sidecar), self._settle_seconds, self._settle_seconds * first_look
        )

    def awaits_sidecar(self, scan: FolderScan, path: str, since: float) -> bool:
        in_time = 0 <= time.time() - since < self._pipeline.manifest_wait_seconds
        return self._expects_sidecars and in_time and not scan.sidecar(path)


def missing_files(pipeline: Pipeline, session: AuditSession, scan: FolderScan) -> list[str]:
    """Files whose sidecars came some time ago without them. One that came and went is not missing."""
    if pipeline.source_manifest == "disabled":
        return []
    grace = pipeline.manifest_wait_seconds
    due = [path for path in scan.orphans if not seconds_to_settle([scan.files[path + SIDECAR_SUFFIX]], grace)]
    return sorted(
        set(due).difference((seen.path for seen in session.sightings.ever_at(due)), scan.unsafe_links)
    )


def silence(name: str, pipeline: Pipeline, session: AuditSession) -> list[Notice]:
    """A finding if nothing has arrived within `expect_every`. The clock starts when it is first asked."""
    if not (interval := pipeline.expected_interval):
        return []
    if (last := session.state.get(Progress).last_arrival) is None:
        session.state.update(Progress, last_arrival=(last := time.time()))
    if time.time() - last <= interval.total_seconds():
        return []
    since = datetime.fromtimestamp(last, UTC)
    message = (
        f"nothing has arrived since {since:%Y-%m-%d %H:%M:%S} UTC; expect_every is {pipeline.expect_every}"
    )
    return [Notice(Finding.warning("source_silent", name, message, str(last)))]
