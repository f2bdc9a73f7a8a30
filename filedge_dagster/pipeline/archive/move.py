"""Moves committed deliveries and their companions to the archive.

A move has three steps, and a run that is killed between any two loses nothing: the files are copied; the
audit records where they are, and that the landed ones are to go; the landed ones are deleted.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

from filedge_dagster.audit.records import Notice, Sighting, Topic
from filedge_dagster.audit.repository import chunks
from filedge_dagster.config.archive import AfterLoad
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, ConfigError, FiledgeError, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import REQUESTS_AT_ONCE, WritableFolder
from filedge_dagster.core.markers import escape_path
from filedge_dagster.pipeline.archive.belongings import Belongings
from filedge_dagster.pipeline.archive.due import due_sightings, is_as_checked
from filedge_dagster.pipeline.archive.search import search_once
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.landing import PendingRemoval, pending_removals, scan_landing
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.archive import Archive
from filedge_dagster.storage.hashing import FileChanged
from filedge_dagster.storage.scan import FolderScan

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

BATCH_DELIVERIES = 1000


class Mover:
    def __init__(self, context: RunContext, pipeline: Pipeline, settings: AfterLoad) -> None:
        self._context = context
        self._pipeline = pipeline
        self._settings = settings
        self._landing = cast(WritableFolder, context.folder)
        self._problems: list[str] = []
        self._is_down = False

    def run(self) -> None:
        """Moves what is due. What cannot be moved stays, and is one error that stands until it has gone."""
        context = self._context
        try:
            search_once(context, self._pipeline, self._settings)
            self._delete_landed()
            with context.reading() as session:
                due = due_sightings(context, session, self._settings)
            if due:
                self._move(due)
        except (Unavailable, ConfigError, BadInput, OSError) as error:
            self._problems.append(_explain(error))
        subject, notices = f"after_load {context.worker or ''}", []
        if self._problems:
            more = f" (and {len(self._problems) - 1:,} more)" if len(self._problems) > 1 else ""
            message = f"{self._problems[0]}{more}. Nothing is lost, and the next run tries again"
            notices.append(Notice(Finding.error("archive_failed", context.name, message), subject))
        with context.writing() as session:
            context.report(session, Topic.ARCHIVE, notices, [subject])

    def _move(self, due: list[Sighting]) -> None:
        context, settings = self._context, self._settings
        look = scan_landing(context, self._pipeline)
        archive = Archive(open_folder(settings.move_to, settings.storage_options), self._landing, look.files)
        belongings, moved = Belongings(context, self._pipeline, look), set[str]()
        due = [sighting for sighting in due if is_as_checked(self._pipeline, look, sighting)]
        for batch in chunks(due, BATCH_DELIVERIES):
            copied = self._copy(archive, belongings, batch)
            moved.update(sighting.path for sighting in copied)
            leaving = {path: s.path for s in copied for path in belongings.own(s.path)}
            for companion, user in belongings.released([sighting.path for sighting in copied], moved):
                paths = belongings.with_checksums([companion])
                if self._attempt(companion, archive.add, paths) is not None:
                    leaving |= dict.fromkeys(paths, user)
            self._record(copied, leaving, look)
            self._delete_landed()
        log.info("Files moved to %s: %d", archive.location, len(moved))

    def _copy(self, archive: Archive, belongings: Belongings, batch: list[Sighting]) -> list[Sighting]:
        """Copies deliveries, and returns those that are now in the archive, with `archive_path` set."""
        with self._context.reading() as session:
            holders = session.sightings.archived_in_place([sighting.path for sighting in batch])

        def copy(sighting: Sighting) -> str:
            path = sighting.path
            if other := next(filter(None, map(belongings.other_reader, belongings.data(path))), None):
                raise BadInput("archive_failed", f"the pipeline {other} reads it too. Narrow a file_pattern")
            is_taken = holders.get(path, sighting.content_hash) != sighting.content_hash
            return archive.add(
                belongings.own(path), sighting.content_hash, is_taken=is_taken, is_folder=path.endswith("/")
            )

        prefixes = _each(lambda sighting: self._attempt(sighting.path, copy, sighting), batch)
        notices = []
        for sighting, prefix in zip(batch, prefixes, strict=True):
            sighting.archive_path = None if prefix is None else prefix + sighting.path
            if prefix and sighting.path not in holders:
                cause = (
                    "the archive has other bytes under its name, or a companion's. "
                    f"It is now {sighting.archive_path}"
                )
                notices.append(
                    Notice(Finding.warning("archive_name_taken", sighting.path, cause), sighting.path)
                )
        if notices:
            with self._context.writing() as session:
                self._context.report(session, Topic.ARCHIVE, notices, ())
        return [sighting for sighting in batch if sighting.archive_path]

    def _record(self, copied: list[Sighting], leaving: dict[str, str], look: FolderScan) -> None:
        removals = {
            escape_path(path): PendingRemoval(look.files[path].signature, owner)
            for path, owner in leaving.items()
        }
        with self._context.writing() as session:
            session.sightings.save_archived(copied)
            session.state.replace(PendingRemoval, removals)

    def _delete_landed(self) -> None:
        context = self._context
        with context.reading() as session:
            removals = {p: r for p, r in pending_removals(session).items() if context.owns(r.delivery_path)}
        if not removals:
            return

        def delete(path: str) -> str:
            self._landing.remove(path, removals[path].signature)
            return path

        done = _each(lambda path: self._attempt(path, delete, path), list(removals))
        for path, removal in removals.items():
            if removal.delivery_path.endswith("/"):
                self._landing.remove_empty_folders(path, removal.delivery_path)
        with context.writing() as session:
            session.state.replace(PendingRemoval, {}, [escape_path(path) for path in done if path])

    def _attempt(self, path: str, step: Callable[[T], R], argument: T) -> R | None:
        """Takes one step, and notes why it failed. After an outage, no further step is tried."""
        try:
            return None if self._is_down else step(argument)
        except FileChanged:
            log.info("%s has changed since it was loaded, and stays for the next run", path)
        except (Unavailable, BadInput, OSError) as error:
            self._is_down |= isinstance(error, Unavailable)
            self._problems.append(f"{path} cannot be moved: {_explain(error)}")
        return None


def _each(work: Callable[[T], R], items: Sequence[T]) -> Iterable[R]:
    """`map` on threads, since each step waits for a disk or a store."""
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _explain(error: FiledgeError | OSError) -> str:
    if isinstance(error, FiledgeError):
        return error.detail
    return f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
