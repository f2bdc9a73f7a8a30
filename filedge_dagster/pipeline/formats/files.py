"""The format of pipelines: data files, each with an optional sidecar."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from filedge_dagster.audit.records import Delivery, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress, UnreadableFiles
from filedge_dagster.audit.tables import storable
from filedge_dagster.completeness.gaps import chain_new_ranges
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.pipeline.archive.due import pending_moves
from filedge_dagster.pipeline.archive.locate import with_archive
from filedge_dagster.pipeline.calendar import CalendarTracker, forget_calendar
from filedge_dagster.pipeline.context import Share
from filedge_dagster.pipeline.discover.changes import FolderDiff, companion_signature, missing_files
from filedge_dagster.pipeline.discover.discovery import Discovery, backlog, stale_archived
from filedge_dagster.pipeline.discover.files import FileDiscoverer
from filedge_dagster.pipeline.discover.landing import scan_landing
from filedge_dagster.pipeline.discover.unclaimed import unclaimed_files
from filedge_dagster.pipeline.discover.waiting import awaited, overdue
from filedge_dagster.pipeline.formats.base import EntryFormat, PendingWork
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.storage.content import Contents

if TYPE_CHECKING:
    from filedge_dagster.pipeline.load.source import RowSource
    from filedge_dagster.pipeline.table import TargetTable

LONGEST_PAUSE_SECONDS = 0.5
"""The longest that a sensor's tick waits for a fresh file to become due."""


class FileFormat(EntryFormat[Pipeline]):
    awaits_consumer = True
    _has_unsettled_files = False
    """Whether `pending_work` saw files that a run will take in a moment."""

    @cached_property
    def _calendar(self) -> CalendarTracker | None:
        calendar = self.entry.calendar
        return CalendarTracker(self.context, self.entry, calendar) if calendar else None

    @cached_property
    def _landed(self) -> Contents:
        return Contents(self.context.folder, self.entry)

    @property
    def contents(self) -> Contents:
        """The bytes of the landed files, and of those that have been archived."""
        settings = self.entry.after_load
        return with_archive(self.context, settings, self._landed) if settings else self._landed

    @property
    def by_key(self) -> bool:
        return self.entry.by_key

    @property
    def shares(self) -> int:
        """Only one run works where the order of all files matters, or where locks cannot be shared."""
        pipeline = self.entry
        on_postgres = (
            self.context.audit.on_postgres and pipeline.connector and pipeline.connector.type == "postgres"
        )
        ordered = pipeline.by_key or pipeline.replaces_files or pipeline.on_reused_name == "replace"
        return pipeline.max_parallel_runs if on_postgres and pipeline.dest_table and not ordered else 1

    def discover(self) -> Discovery:
        return FileDiscoverer(self.context, self.entry, self._landed).discover()

    def read_cache(self) -> Contents:
        return self._landed

    def use_read_cache(self, cache: Contents) -> None:
        self._landed = cache

    def verify(self, facts: Facts, deliveries: Mapping[str, Delivery]) -> list[Refusal]:
        from filedge_dagster.pipeline.handover import verify_files

        refusals = verify_files(self.context, self.entry, self.contents, facts)
        if self._calendar:
            refused = {refusal.sighting.id for refusal in refusals}
            self._calendar.count_verified([s for s in facts.arrivals if s.id not in refused], self.contents)
        return refusals

    def source(self, target: "TargetTable", *, dry_run: bool = False) -> "RowSource":
        from filedge_dagster.pipeline.load.files import FileSource

        return FileSource(self.context, self.entry, self.contents, dry_run=dry_run, table=target.table)

    def follow_config(self, target: "TargetTable") -> None:
        if self.entry.after_load:
            from filedge_dagster.pipeline.archive.search import search_before_load

            search_before_load(self.context, self.entry)
        if self.entry.delivery_columns:
            from filedge_dagster.pipeline.load.backfill import update_values

            update_values(self.context, self.entry, self.contents, target)

    def finalize(self, session: AuditSession) -> None:
        self.context.result.findings += chain_new_ranges(
            session,
            snapshots=self.entry.replaces_files,
            may_fill=lambda: self._others_have_work(session),
        )
        if self._calendar:
            now = None if self._others_have_work(session) else time.time()
            self._calendar.update(session, self._landed, now)
        else:
            forget_calendar(self.context, session)

    def check_calendar(self, now: float) -> None:
        """Raises the periods that have become late, without a run. Call it if `pending_work` found none."""
        if not self._calendar:
            return
        with self.context.reading() as session:
            # A new feed's first files may be about to load.
            is_new = self._calendar.is_new(session)
            if self._has_unsettled_files if is_new else not self._calendar.is_due(session, now):
                return
        with self.context.writing() as session:
            self._calendar.update(session, self._landed, now)

    def after_load(self) -> None:
        if self.entry.after_load:
            from filedge_dagster.pipeline.archive.move import Mover

            Mover(self.context, self.entry, self.entry.after_load).run()

    def pending_work(self) -> PendingWork:
        work, pause = self._survey()
        if pause:  # Otherwise a file that landed just now would wait for the next tick.
            time.sleep(pause)
            work, _ = self._survey()
        return work

    def _survey(self) -> tuple[PendingWork, float]:
        """Returns the work and, if there is none yet, the short pause after which a file would be due."""
        context, pipeline, shares = self.context, self.entry, self.shares
        look = scan_landing(context, pipeline)
        with context.reading() as session:
            diff = FolderDiff(pipeline, session, remote=context.folder.remote)
            changed, gone = diff.changes(look)
            left = backlog(context, session)
            if not left and self._calendar_needs_run(session):
                left = {""}
            waits = awaited(
                pipeline, session, look, [*changed, *left.intersection(diff.known).difference(gone)]
            )
            archived = pending_moves(context, session, pipeline, look)
            archived.update(s.path for s in (stale_archived(context, session) if pipeline.after_load else ()))
            tried = {
                pair
                for files in session.state.all(UnreadableFiles).values()
                for pair in files.signatures.items()
            }
            unreadable = session.findings.subjects(Topic.UNREADABLE)
            standing = session.findings.subjects(Topic.ARRIVALS) | session.findings.subjects(Topic.WAITING)
            standing |= {
                path for path in session.findings.subjects(Topic.UNCLAIMED) if not path.endswith("/")
            }
            expected = [
                *missing_files(pipeline, session, look),
                *look.unsafe_links,
                *unclaimed_files(context, look),
                *overdue(pipeline, look, waits),
            ]
        cleared = unreadable.difference(map(storable, changed)) if unreadable else ()
        real_paths = {storable(path): path for path in expected}
        work = dict.fromkeys(
            [
                *(left - waits.keys()),
                *gone,
                *(real_paths.get(p, p) for p in standing ^ real_paths.keys()),
                *cleared,
            ],
            "",
        )
        work |= dict.fromkeys(archived, "archive")
        pause = 0.0
        for path in changed:
            info = look.files[path]
            is_waiting = path in waits or diff.awaits_claims(look, path, info.modified)
            until_due = diff.seconds_until_due(look, path)
            early = is_waiting or until_due
            if not is_waiting and until_due <= LONGEST_PAUSE_SECONDS:
                pause = max(pause, until_due)
            self._has_unsettled_files |= bool(early) and path not in waits
            if not early and not (
                unreadable and storable(path) in unreadable and (path, info.signature) in tried
            ):
                # A run waits from the file's arrival, so the work changes when that wait is over.
                is_awaiting = diff.awaits_claims(look, path, info.arrived)
                work[path] = f"{info.signature} {companion_signature(pipeline, look, path)} {is_awaiting}"
        digests: dict[Share | None, hashlib._Hash] = defaultdict(hashlib.sha256)
        for path in sorted(work):
            digests[Share.holding(path, shares) if shares > 1 else None].update(
                ascii((path, work[path])).encode()
            )
        return {share: digest.hexdigest()[:16] for share, digest in digests.items()}, 0 if work else pause

    def _calendar_needs_run(self, session: AuditSession) -> bool:
        """Whether a calendar was removed, or has only an audit that may not know the table's files."""
        if not self._calendar:
            return bool(session.findings.subjects(Topic.CALENDAR))
        return bool(self.entry.after_load) and session.state.get(Progress).config is None

    def _others_have_work(self, session: AuditSession) -> bool:
        """Files in other shares may fill a gap, so the last share to finish is the one to raise it."""
        context = self.context
        if not context.share:
            return False
        look = scan_landing(context, self.entry, session)
        changed, _ = FolderDiff(self.entry, session, remote=context.folder.remote).changes(look)
        unreadable = session.findings.subjects(Topic.UNREADABLE)
        waiting = {*changed} - awaited(self.entry, session, look, changed).keys() | {
            *session.sightings.paths_with(None)
        }
        return any(not context.owns(path) and storable(path) not in unreadable for path in waiting)
