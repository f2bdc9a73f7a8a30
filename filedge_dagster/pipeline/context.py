"""The circumstances of one run of one entry, which every stage is given."""

import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery, Notice, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.writer import StateWriter
from filedge_dagster.config.entries import Entry, LoadingEntry
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError, FiledgeError, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.storage import open_folder


class Share(NamedTuple):
    """A part of a pipeline's paths. Each path is in one share, so what happens at a path stays in order."""

    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        number, of = text.split("/")
        return cls(int(number), int(of))

    @classmethod
    def holding(cls, path: str, of: int) -> Self:
        return cls(zlib.crc32(path.encode(errors="backslashreplace")) % of + 1, of)

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def _ignore_progress(stage: str, done: int, total: int) -> None:
    return None


@dataclass
class RunContext:
    project: Project
    name: str
    audit: Audit
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    wait_for_manifests: bool = False
    """Whether a missing manifest is given time to arrive."""
    share: Share | None = None
    progress: Callable[[str, int, int], None] = _ignore_progress
    result: RunResult = field(default_factory=RunResult)
    actor: str | None = None
    """Who asks for the repairs that this run makes."""

    @cached_property
    def entry(self) -> Entry:
        return self.project.entry(self.name)

    @cached_property
    def folder(self) -> Folder:
        return open_folder(self.entry.dir, self.entry.storage_options)

    @cached_property
    def config(self) -> str:
        """The fingerprint of the entry's config."""
        return self.entry.fingerprint()

    @property
    def dest_table(self) -> str | None:
        return self.entry.dest_table if isinstance(self.entry, LoadingEntry) else None

    @property
    def retry_cap(self) -> int:
        return self.entry.retry_cap if isinstance(self.entry, LoadingEntry) else 1

    @property
    def worker(self) -> str | None:
        return str(self.share) if self.share else None

    def reading(self) -> AbstractContextManager[AuditSession]:
        return self.audit.reading(self.name)

    def writing(self) -> AbstractContextManager[AuditSession]:
        return self.audit.writing(self.name)

    def writer(self, session: AuditSession) -> StateWriter:
        return StateWriter(session, self.run_id, self.actor)

    def owns(self, path: str) -> bool:
        return self.share is None or Share.holding(path, self.share.of) == self.share

    def inherits(self, delivery: Delivery) -> bool:
        """Whether the run that claimed this is dead, as our lock proves, and the claim is ours to take."""
        if self.share and delivery.claimed_by is None:
            return self.owns(delivery.path)
        return not self.share or delivery.claimed_by == self.worker

    def report(
        self,
        session: AuditSession,
        topic: Topic,
        notices: Iterable[Notice],
        subjects: Iterable[str] | None = None,
    ) -> None:
        """Makes `notices` all that stands under a topic, or under some of its subjects."""
        self.result.findings += session.findings.settle(topic, notices, subjects)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Turns an outage into the result's `error`, and a finding that stands until the stage completes."""
        try:
            yield
        except (Unavailable, ConfigError) as error:
            self.record_outage(name, error)

    def record_outage(self, stage: str, error: FiledgeError) -> None:
        self.result.error = self.result.error or error
        with suppress(Unavailable, ConfigError), self.writing() as session:
            finding = Finding.error(error.code, self.name, error.detail)
            session.findings.settle(Topic.AVAILABILITY, [Notice(finding, stage)], [stage])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the entry's lock, or its share's."""
        with ExitStack() as locks:
            locks.enter_context(self.audit.lock(f"entry {self.name}", shared=self.share is not None))
            if self.share:
                locks.enter_context(self.audit.lock(f"entry {self.name}, share {self.share}"))
            yield

    def is_busy(self, share: Share | None) -> bool:
        """Whether a run for this share would have to wait."""
        audit, name = self.audit, f"entry {self.name}"
        if share:
            return audit.is_locked(name, shared=True) or audit.is_locked(f"{name}, share {share}")
        return audit.is_locked(name)
