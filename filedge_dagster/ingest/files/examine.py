"""Settles, hashes and verifies the files that changed."""

import logging
import time

from filedge_dagster.audit.records import Notice, Sighting, now
from filedge_dagster.audit.tables import storable
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.ingest.files.watch import Watch, missing_files
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.run import Run
from filedge_dagster.manifests.sidecar.check import check_sidecar, missing
from filedge_dagster.storage.content import Contents, FileChanged
from filedge_dagster.storage.scan import Scan, scan

log = logging.getLogger(__name__)

ARRIVALS = "arrivals"
UNREADABLE = "unreadable"


def unreadable_memo(worker: str | None) -> str:
    """The memo of files that could not be hashed, with their signatures then."""
    return f"{UNREADABLE} {worker or ''}".strip()


class Examiner:
    def __init__(self, run: Run, pipeline: Pipeline, contents: Contents) -> None:
        self._run = run
        self._pipeline = pipeline
        self._contents = contents
        self._folder = contents.folder
        self._moment = now()
        self._hashed: dict[str, tuple[str, int]] = {}

    def examine(self, retry: set[str]) -> Examination:
        """`retry` names paths to look at even if they have not changed."""
        run = self._run
        with run.reading() as books:
            watch = Watch(self._pipeline, books, remote=self._folder.remote)
        look, ready, gone = self._settle(watch, retry)
        self._moment = now()
        with run.reading() as books:
            absent = missing_files(self._pipeline, books, look)
            for path, seen in books.sightings.at([path for path in ready if path in watch.known]).items():
                if seen[-1].signature == look.files[path].signature and seen[-1].size is not None:
                    self._hashed[path] = seen[-1].content_hash, seen[-1].size
        known = {path: watch.known[path] for path in (*ready, *gone) if path in watch.known}
        examination = Examination(gone=gone, known=known)
        unreadable = []
        unhashed = sum(look.files[path].size for path in ready if path not in self._hashed)
        outcomes = self._contents.each(lambda path: self._sight(watch, look, path), ready, unhashed)
        for done, (path, outcome) in enumerate(zip(ready, outcomes, strict=True), 1):
            if isinstance(outcome, Sighting):
                examination.sightings.append(outcome)
            elif outcome:
                unreadable.append(Notice(outcome, path))
            else:
                run.result.waiting += 1
            run.progress("Hashing", done, len(ready))
        examination.notices[ARRIVALS] = [
            *map(self._never_came, filter(run.owns, absent)),
            *map(self._unsafe, filter(run.owns, look.unsafe_links)),
        ]
        examination.notices[UNREADABLE] = unreadable
        examination.memos[unreadable_memo(run.worker)] = {
            storable(n.subject): look.files[n.subject].signature for n in unreadable
        }
        mine = list(filter(run.owns, look.paths)) if run.shard else look.paths
        run.result.files_scanned = len(mine)
        run.result.bytes_processed = sum(look.files[path].size for path in mine)
        self._mention(look)
        return examination

    def _settle(self, watch: Watch, retry: set[str]) -> tuple[Scan, list[str], list[str]]:
        """List the folder; if a file may still be growing, wait that out once and list it again."""
        first = look = scan(self._folder, self._pipeline.file_pattern)
        changed, gone = watch.changes(look)
        if pause := max((watch.seconds_to_settle(look, p) for p in changed if self._run.owns(p)), default=0):
            log.info("Waiting %.1f s for fresh files to settle", pause)
            time.sleep(pause)
            look = scan(self._folder, self._pipeline.file_pattern)
            changed, gone = watch.changes(look)
        ready = []
        for path in sorted(
            filter(self._run.owns, {*changed, *retry.difference(gone).intersection(look.files)})
        ):
            # A writer may set old dates as it goes, so what moved between the looks is not settled either.
            moved = path in first.files and first.files[path] != look.files[path]
            awaited = self._run.patient and watch.awaits_sidecar(look, path, look.files[path].arrived)
            if moved or awaited or watch.seconds_to_settle(look, path):
                self._run.result.waiting += 1
            else:
                ready.append(path)
        return look, ready, list(filter(self._run.owns, gone))

    def _sight(self, watch: Watch, look: Scan, path: str) -> Sighting | Finding | None:
        """None if the file changed or vanished since it was listed: the next run looks again."""
        info = look.files[path]
        if not path.isascii() and storable(path) != path:
            return Finding.error("file_unreadable", storable(path), "its name is not UTF-8; rename it")
        try:
            content_hash, size = self._hashed.get(path) or self._contents.hash(
                path, info.size, info.signature
            )
        except FileChanged as error:
            log.warning("%s. It is left for the next run", error.detail)
            return None
        except OSError as error:
            return Finding.error("file_unreadable", self._folder.locate(path), error.strerror or str(error))
        except BadInput as error:
            return Finding.from_error(error, path)
        signatures = info.signature, watch.sidecar_signature(look, path)
        sighting = Sighting(path, content_hash, size, self._moment, *signatures, info.modified)
        if self._pipeline.source_manifest != "disabled":
            sighting.provenance, sighting.findings = (
                check_sidecar(self._folder, path, self._pipeline.limits, (content_hash, size))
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

    def _mention(self, look: Scan) -> None:
        if look.unscanned:
            names = ", ".join(look.unscanned[:3]) + (", …" if len(look.unscanned) > 3 else "")
            advice = 'To include them, set file_pattern to "**/*"'
            log.warning("Sub-folders of %s are not scanned (%s). %s", self._folder.location, names, advice)
        if waiting := self._run.result.waiting:
            log.info("%d files are left for a later run: they are being written, or await a sidecar", waiting)
