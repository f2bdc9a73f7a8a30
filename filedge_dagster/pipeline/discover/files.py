"""Settles, hashes and verifies the data files that changed."""

import logging
import time
from dataclasses import replace

from filedge_dagster.audit.records import Notice, Outcome, Sighting, Topic, now
from filedge_dagster.audit.state import UnreadableFiles
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import StoredClaims
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.sidecar.reading import check_sidecar
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.changes import (
    Changes,
    FolderDiff,
    SenderHabits,
    companion_signature,
    has_same_sidecar,
    missing_files,
)
from filedge_dagster.pipeline.discover.discovery import Discovery, TopicReport, stale_archived, stale_refusals
from filedge_dagster.pipeline.discover.landing import scan_landing
from filedge_dagster.pipeline.discover.sighter import Sighter
from filedge_dagster.pipeline.discover.unclaimed import unclaimed_notices
from filedge_dagster.pipeline.discover.waiting import UnlistedFiles, awaited, line_in, waiting_notices
from filedge_dagster.storage.companions import split
from filedge_dagster.storage.content import Contents, FileChanged
from filedge_dagster.storage.scan import FolderScan

log = logging.getLogger(__name__)


class FileDiscoverer:
    def __init__(self, context: RunContext, pipeline: Pipeline, contents: Contents) -> None:
        self._context = context
        self._pipeline = pipeline
        self._contents = contents
        self._folder = contents.folder
        self._hashed: dict[str, Sighting] = {}
        self._waits: dict[str, str] = {}
        """What each delivery that lacks a companion waits for."""

    def discover(self) -> Discovery:
        context = self._context
        with context.reading() as session:
            diff = FolderDiff(self._pipeline, session, remote=self._folder.remote)
            retry, unclaimed = stale_refusals(context, session), session.findings.subjects(Topic.UNCLAIMED)
            reopened = stale_archived(context, session) if self._pipeline.after_load else []
            # One that was requeued after its key was mended must not load without its identity.
            retry |= session.sightings.open_without_fingerprint()
        look, ready, gone = self._settle(diff, retry)
        sighter, absent = Sighter(self._pipeline, self._contents, look, now()), {}
        if (seen_before := [path for path in ready if path in diff.known]) or look.orphans:
            with context.reading() as session:
                absent = missing_files(self._pipeline, session, look)
                for path, seen in session.sightings.present_at(seen_before).items():
                    if seen.signature == look.files[path].signature:
                        self._hashed[path] = seen
        discovery = Discovery(gone=gone, known={p: diff.known[p] for p in (*ready, *gone) if p in diff.known})
        discovery.reopened = reopened
        unreadable = self._sight_all(discovery, sighter, look, ready, retry)
        arrivals = [
            *(
                self._never_came(path, look.orphans[path], absent[path])
                for path in filter(context.owns, absent)
            ),
            *map(self._unsafe, filter(context.owns, look.unsafe_links)),
        ]
        discovery.reports = [
            TopicReport(Topic.ARRIVALS, arrivals),
            TopicReport(Topic.UNREADABLE, unreadable),
            TopicReport(Topic.UNCLAIMED, unclaimed_notices(context, look, unclaimed)),
            TopicReport(Topic.WAITING, waiting_notices(self._pipeline, self._folder, look, self._waits)),
        ]
        signatures = {notice.subject: look.files[notice.subject].signature for notice in unreadable}
        discovery.state.append((UnreadableFiles(signatures), context.worker or ""))
        self._remember_companions(discovery, diff, look, sighter.unlisted)
        mine = list(filter(context.owns, look.paths)) if context.share else look.paths
        context.result.files_scanned = len(mine)
        context.result.bytes_processed = sum(look.files[path].size for path in mine)
        self._mention(look)
        return discovery

    def _settle(self, diff: FolderDiff, retry: set[str]) -> tuple[FolderScan, list[str], list[str]]:
        """Lists the folder. If a file may still be growing, waits that out once and lists it again."""
        context = self._context
        first = look = scan_landing(context, self._pipeline)
        changed, gone = self._changes(diff, look, retry)
        pauses = (diff.seconds_to_settle(look, path, first_look=True) for path in changed)
        if pause := max(pauses, default=0):
            log.info("Waiting %.1f s for fresh files to settle", pause)
            time.sleep(pause)
            look = scan_landing(context, self._pipeline)
            changed, gone = self._changes(diff, look, retry)
        ready = []
        for path in changed:
            # A writer may set old dates as it goes, so what moved between the looks is not settled either.
            moved = look is not first and path in first.files and self._has_moved(path, first, look)
            is_early = context.wait_for_manifests and diff.awaits_claims(look, path, look.files[path].arrived)
            if moved or is_early or diff.seconds_to_settle(look, path, first_look=path not in first.files):
                context.result.waiting += 1
            else:
                ready.append(path)
        context.result.waiting += len(self._waits)
        return look, ready, gone

    def _has_moved(self, path: str, first: FolderScan, second: FolderScan) -> bool:
        """Whether a file differs between two listings.

        On a server, whose times say nothing, so may its claims.
        """
        if first.files[path] != second.files[path]:
            return True
        signatures = (companion_signature(self._pipeline, look, path) for look in (first, second))
        return self._folder.remote and len(set(signatures)) > 1

    def _changes(self, diff: FolderDiff, look: FolderScan, retry: set[str]) -> Changes:
        """Returns this run's work, sorted, and notes the deliveries that wait for a companion instead."""
        context = self._context
        changed, gone = diff.changes(look)
        again = retry.difference(gone).intersection(diff.known)
        changed = sorted(filter(context.owns, {*changed, *again}))
        self._waits = {}
        if changed and self._pipeline.waits_for_companions:
            with context.reading() as session:
                self._waits = awaited(self._pipeline, session, look, changed)
        return Changes(
            [path for path in changed if path not in self._waits], list(filter(context.owns, gone))
        )

    def _sight_all(
        self, discovery: Discovery, sighter: Sighter, look: FolderScan, paths: list[str], retry: set[str]
    ) -> list[Notice]:
        """Adds a sighting for each file that can be read, and returns a notice for each that cannot."""
        unreadable = []
        unhashed = sum(look.files[path].size for path in paths if path not in self._hashed)
        outcomes = self._contents.each(
            lambda path: self._sight(sighter, path, path in retry), paths, unhashed
        )
        for done, (path, outcome) in enumerate(zip(paths, outcomes, strict=True), 1):
            if isinstance(outcome, Finding):
                unreadable.append(Notice(outcome, path))
            elif outcome is None or path in sighter.unlisted:
                self._context.result.waiting += 1
            elif (earlier := self._hashed.get(path)) and path not in retry and _is_no_news(outcome, earlier):
                discovery.rechecked.append(replace(outcome, id=earlier.id))
            else:
                discovery.sightings.append(outcome)
            self._context.progress("Hashing", done, len(paths))
        self._waits |= {path: line_in(companion) for path, companion in sighter.unlisted.items()}
        return unreadable

    def _sight(self, sighter: Sighter, path: str, is_retry: bool) -> Sighting | Finding | None:
        """None if the file changed or vanished since it was listed: the next run looks again."""
        earlier = self._hashed.get(path)
        is_sound = earlier and earlier.fingerprint and earlier.outcome not in (None, Outcome.FAILED)
        try:
            return sighter.sight(path, earlier, rehash=is_retry or not is_sound)
        except FileChanged as error:
            log.warning("%s. It is left for the next run", error.detail)
            return None
        except OSError as error:
            return Finding.error("file_unreadable", self._folder.locate(path), error.strerror or str(error))
        except BadInput as error:
            return Finding.from_error(error, path)

    def _remember_companions(
        self, discovery: Discovery, diff: FolderDiff, look: FolderScan, unlisted: dict[str, str]
    ) -> None:
        """Stores what lets later ticks and runs decide who waits without opening a file."""
        context = self._context
        is_news = look.companions.unasked and not diff.expects_checksums
        if is_news and any(look.companions.of(sighting.path).unasked for sighting in discovery.sightings):
            discovery.state.append((SenderHabits(sends_checksums=True), ""))
        if unlisted:
            with context.reading() as session:
                kept = session.state.get(UnlistedFiles, context.worker or "").by_path
            by_path = {path: entry for path, entry in kept.items() if path in self._waits}
            by_path |= {path: [source, look.files[source].signature] for path, source in unlisted.items()}
            discovery.state.append((UnlistedFiles(by_path), context.worker or ""))

    def _never_came(self, path: str, companion: str, was_archived: bool) -> Notice:
        owner, name = None, split(companion)[1]
        if companion.endswith(SIDECAR_SUFFIX):
            owner = check_sidecar(self._folder, path, self._pipeline.limits, None).provenance
            name = "its sidecar"
        message = f"{path} never came, though {name} did"
        if was_archived:
            message = (
                f"{name} came after {path} was archived, and is not checked. If it is late, give it time "
                "with after_load.after. Otherwise its own file never came"
            )
        return Notice(Finding.warning("file_missing", self._folder.locate(path), message), path, owner)

    def _unsafe(self, path: str) -> Notice:
        message = "a link that leads outside the landing folder is not followed"
        return Notice(Finding.warning("unsafe_path", self._folder.locate(path), message), path)

    def _mention(self, look: FolderScan) -> None:
        if look.unscanned:
            names = ", ".join(look.unscanned[:3]) + (", …" if len(look.unscanned) > 3 else "")
            advice = 'To include them, set file_pattern to "**/*"'
            log.warning("Sub-folders of %s are not scanned (%s). %s", self._folder.location, names, advice)
        if waiting := self._context.result.waiting:
            log.info(
                "%d files are left for a later run: they are being written, or await a companion", waiting
            )


def _is_no_news(sighting: Sighting, earlier: Sighting) -> bool:
    """Whether changed companions still say the same, as `SHA256SUMS` does when it gains a line."""

    def gist(seen: Sighting) -> tuple[object, ...]:
        return set(StoredClaims.from_json(seen.claims).stated), seen.findings, seen.fingerprint

    return has_same_sidecar(sighting, earlier) and gist(sighting) == gist(earlier)
