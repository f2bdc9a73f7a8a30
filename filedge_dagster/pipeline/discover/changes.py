"""Compares a listing with the audit. No file is opened."""

import hashlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from filedge_dagster.audit.records import KnownFile, Notice, Sighting
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress, StateRecord
from filedge_dagster.config.entries import Entry, Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.storage.scan import FolderScan, seconds_to_settle

RUN_START_SECONDS = 1.5
"""The least time that Dagster takes to start a run."""
IGNORED = "ignored"
"""The sidecar signature under `source_manifest: disabled`."""


@dataclass(frozen=True)
class SenderHabits(StateRecord):
    """What a feed has brought unasked, and is therefore given time to bring again."""

    kind = "sender_habits"

    sends_checksums: bool = False


class Changes(NamedTuple):
    changed: list[str]
    gone: list[str]


def companion_signature(pipeline: Pipeline, scan: FolderScan, path: str) -> str:
    """Returns a text that changes with a delivery's sidecar and, after a `|`, with its other companions."""
    if pipeline.source_manifest == "disabled":
        signature = IGNORED
    else:
        signature = sidecar.signature if (sidecar := scan.sidecar(path)) else ""
    if scan.companions.paths and (others := _heeded(scan, path)):
        listed = ascii([(other, scan.files[other].signature) for other in others])
        return f"{signature}|{hashlib.sha256(listed.encode()).hexdigest()[:32]}"
    return signature


def has_same_sidecar(one: Sighting, other: Sighting) -> bool:
    return one.sidecar_signature.partition("|")[0] == other.sidecar_signature.partition("|")[0]


def _heeded(scan: FolderScan, path: str) -> list[str]:
    ready = scan.companions.ready_for(path)
    return [*scan.claiming(path), ready] if ready else scan.claiming(path)


class FolderDiff:
    """Says which files differ from what the audit knows, and which must still be waited for."""

    def __init__(self, pipeline: Pipeline, session: AuditSession, *, remote: bool) -> None:
        self._pipeline = pipeline
        self._settle_seconds = pipeline.settle_seconds
        self._is_remote = remote
        self.known: dict[str, KnownFile] = session.sightings.known()
        policy = pipeline.source_manifest
        self._expects_sidecars = policy == "required" or (
            policy == "optional" and bool(session.sightings.sources())
        )
        self.expects_checksums = session.state.get(SenderHabits).sends_checksums

    def changes(self, scan: FolderScan) -> Changes:
        files, known, changed, still_there = scan.files, self.known, [], 0
        for path in scan.paths:
            if was := known.get(path):
                still_there += 1
                if was[1] == files[path][3] and was[2] == companion_signature(self._pipeline, scan, path):
                    continue
            changed.append(path)
        return Changes(changed, [] if still_there == len(known) else list(known.keys() - set(scan.paths)))

    def seconds_to_settle(self, scan: FolderScan, path: str, *, first_look: bool = False) -> float:
        """Returns how long a file must still be left alone.

        A file on a server, or from a clock that is ahead, has no age that can be trusted. So it must look
        the same after one full wait.
        """
        if self._is_remote:
            least = scan.settle_at_least
            return max(least, self._settle_seconds) if first_look and least is not None else 0
        infos = [
            scan.files[path],
            None if self._pipeline.source_manifest == "disabled" else scan.sidecar(path),
        ]
        if scan.companions.paths:
            infos += [scan.files[companion] for companion in scan.claiming(path)]
        return seconds_to_settle(infos, self._settle_seconds, self._settle_seconds * first_look)

    def seconds_until_due(self, scan: FolderScan, path: str) -> float:
        """Returns how long it is until a sensor should ask for a run. The file settles while that run starts.

        The run checks again, and waits for what is left.
        """
        head_start = min(RUN_START_SECONDS, self._settle_seconds * 0.75)
        return max(0, self.seconds_to_settle(scan, path) - head_start)

    def awaits_claims(self, scan: FolderScan, path: str, since: float) -> bool:
        """Whether a file lacks a sidecar or a checksum such as earlier files had, which may yet come."""
        lacks = (self._expects_sidecars and not scan.sidecar(path)) or (
            self.expects_checksums and not scan.claiming(path)
        )
        return lacks and 0 <= time.time() - since < self._pipeline.manifest_wait_seconds


def missing_files(pipeline: Pipeline, session: AuditSession, scan: FolderScan) -> dict[str, bool]:
    """Returns the absent files whose companions came some time ago, each with whether it was archived.

    One that came and went is not missing. But an archived file took its companions along, so these are new.
    """
    due = [
        path
        for path, companion in scan.orphans.items()
        if pipeline.source_manifest != "disabled" or not companion.endswith(SIDECAR_SUFFIX)
        if not seconds_to_settle([scan.files[companion]], pipeline.manifest_wait_seconds)
    ]
    last = {seen.path: seen for seen in session.sightings.ever_at(due)}
    absent = sorted(set(due).difference(scan.unsafe_links))
    return {path: path in last for path in absent if path not in last or last[path].archive_path}


def silence(name: str, entry: Entry, session: AuditSession) -> list[Notice]:
    """A finding if nothing has arrived within `expect_every`. The clock starts when it is first asked."""
    if not (interval := entry.expected_interval):
        return []
    if (last := session.state.get(Progress).last_arrival) is None:
        session.state.update(Progress, last_arrival=(last := time.time()))
    if time.time() - last <= interval.total_seconds():
        return []
    since = datetime.fromtimestamp(last, UTC)
    message = f"nothing has arrived since {since:%Y-%m-%d %H:%M:%S} UTC; expect_every is {entry.expect_every}"
    return [Notice(Finding.warning("source_silent", name, message, str(last)))]
