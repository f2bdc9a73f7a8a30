"""Settles, hashes and verifies the data files that changed."""

import logging
import time

from filedge_dagster.audit.records import Notice, Sighting, Topic, now
from filedge_dagster.audit.state import UnreadableFiles
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.sidecar.reading import check_sidecar, missing
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.changes import FolderDiff, missing_files
from filedge_dagster.pipeline.discover.discovery import Discovery, TopicReport, stale_refusals
from filedge_dagster.pipeline.discover.unclaimed import unclaimed_notices
from filedge_dagster.storage.content import Contents, FileChanged
from filedge_dagster.storage.scan import FolderScan, scan

log = logging.getLogger(__name__)


class FileDiscoverer:
    def __init__(self, context: RunContext, pipeline: Pipeline, contents: Contents) -> None:
        self._context = context
        self._pipeline = pipeline
        self._contents = contents
        self._folder = contents.folder
        self._moment = now()
        self._hashed: dict[str, Sighting] = {}

    def discover(self) -> Discovery:
        context = self._context
        with context.reading() as session:
            diff = FolderDiff(self._pipeline, session, remote=self._folder.remote)
            retry, unclaimed = stale_refusals(context, session), session.findings.subjects(Topic.UNCLAIMED)
        look, ready, gone = self._settle(diff, retry)
        self._moment, absent = now(), []
        if (seen_before := [path for path in ready if path in diff.known]) or look.orphans:
            with context.reading() as session:
                absent = missing_files(self._pipeline, session, look)
                for path, seen in session.sightings.present_at(seen_before).items():
                    if seen.signature == look.files[path].signature and seen.fingerprint:
                        self._hashed[path] = seen
        discovery = Discovery(gone=gone, known={p: diff.known[p] for p in (*ready, *gone) if p in diff.known})
        unreadable = self._sight_all(discovery, diff, look, ready)
        arrivals = [
            *map(self._never_came, filter(context.owns, absent)),
            *map(self._unsafe, filter(context.owns, look.unsafe_links)),
        ]
        discovery.reports = [
            TopicReport(Topic.ARRIVALS, arrivals),
            TopicReport(Topic.UNREADABLE, unreadable),
            TopicReport(Topic.UNCLAIMED, unclaimed_notices(context, look, unclaimed)),
        ]
        signatures = {notice.subject: look.files[notice.subject].signature for notice in unreadable}
        discovery.state.append((UnreadableFiles(signatures), context.worker or ""))
        mine = list(filter(context.owns, look.paths)) if context.share else look.paths
        context.result.files_scanned = len(mine)
        context.result.bytes_processed = sum(look.files[path].size for path in mine)
        self._mention(look)
        return discovery

    def _settle(self, diff: FolderDiff, retry: set[str]) -> tuple[FolderScan, list[str], list[str]]:
        """Lists the folder. If a file may still be growing, waits that out once and lists it again."""
        context = self._context
        first = look = scan(self._folder, self._pipeline.file_pattern)
        changed, gone = diff.changes(look)
        pauses = (
            diff.seconds_to_settle(look, path, first_look=True) for path in filter(context.owns, changed)
        )
        if pause := max(pauses, default=0):
            log.info("Waiting %.1f s for fresh files to settle", pause)
            time.sleep(pause)
            look = scan(self._folder, self._pipeline.file_pattern)
            changed, gone = diff.changes(look)
        ready = []
        for path in sorted(
            filter(context.owns, {*changed, *retry.difference(gone).intersection(look.files)})
        ):
            # A writer may set old dates as it goes, so what moved between the looks is not settled either.
            moved = path in first.files and first.files[path] != look.files[path]
            awaited = context.wait_for_manifests and diff.awaits_sidecar(look, path, look.files[path].arrived)
            if moved or awaited or diff.seconds_to_settle(look, path, first_look=path not in first.files):
                context.result.waiting += 1
            else:
                ready.append(path)
        return look, ready, list(filter(context.owns, gone))

    def _sight_all(
        self, discovery: Discovery, diff: FolderDiff, look: FolderScan, paths: list[str]
    ) -> list[Notice]:
        """Adds a sighting for each file that can be read, and returns a notice for each that cannot."""
        unreadable = []
        unhashed = sum(look.files[path].size for path in paths if path not in self._hashed)
        outcomes = self._contents.each(lambda path: self._sight(diff, look, path), paths, unhashed)
        for done, (path, outcome) in enumerate(zip(paths, outcomes, strict=True), 1):
            if isinstance(outcome, Sighting):
                discovery.sightings.append(outcome)
            elif outcome:
                unreadable.append(Notice(outcome, path))
            else:
                self._context.result.waiting += 1
            self._context.progress("Hashing", done, len(paths))
        return unreadable

    def _sight(self, diff: FolderDiff, look: FolderScan, path: str) -> Sighting | Finding | None:
        """None if the file changed or vanished since it was listed: the next run looks again."""
        info = look.files[path]
        try:
            if seen := self._hashed.get(path):
                content_hash, fingerprint = seen.content_hash, seen.fingerprint
            else:
                content_hash, fingerprint, *_ = self._contents.hash(path, info.size, info.signature)
        except FileChanged as error:
            log.warning("%s. It is left for the next run", error.detail)
            return None
        except OSError as error:
            return Finding.error("file_unreadable", self._folder.locate(path), error.strerror or str(error))
        except BadInput as error:
            return Finding.from_error(error, path)
        signatures = info.signature, diff.sidecar_signature(look, path)
        sighting = Sighting(
            path, content_hash, info.size, self._moment, *signatures, info.modified, fingerprint
        )
        if self._pipeline.source_manifest != "disabled":
            sighting.provenance, sighting.findings = (
                check_sidecar(self._folder, path, self._pipeline.limits, (content_hash, info.size))
                if look.sidecar(path)
                else missing(self._folder, path)
            )
        return sighting

    def _never_came(self, path: str) -> Notice:
        owner = check_sidecar(self._folder, path, self._pipeline.limits, None).provenance
        message = f"{path} never came, though its sidecar did"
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
            log.info("%d files are left for a later run: they are being written, or await a sidecar", waiting)
