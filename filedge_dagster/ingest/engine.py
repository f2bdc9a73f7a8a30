"""The three things that every kind of entry does: examine, register, load."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Generic, TypeVar

from filedge_dagster.audit.records import Notice
from filedge_dagster.config.entries import Entry
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.ingest.registration import Examination, register
from filedge_dagster.ingest.result import RunResult
from filedge_dagster.ingest.run import Run, Shard
from filedge_dagster.storage import open_folder

log = logging.getLogger(__name__)
E = TypeVar("E", bound=Entry)

AVAILABILITY = "availability"
Demand = dict[Shard | None, str]
"""The runs that are needed, each with a text that stays the same for as long as its work does."""


class Engine(ABC, Generic[E]):
    """One run of one entry. The command line calls `execute`; Dagster calls the parts, a step each."""

    def __init__(self, entry: E, run: Run) -> None:
        self.entry = entry
        self.run = run

    @cached_property
    def folder(self) -> Folder:
        return open_folder(self.entry.dir, self.entry.storage_options)

    @abstractmethod
    def examine(self) -> Examination:
        """List, settle, hash and verify what changed. Writes nothing."""

    def register(self, examination: Examination) -> None:
        register(self.run, examination)

    @abstractmethod
    def load(self) -> None:
        """Deal with all that is registered and not yet dealt with."""

    @abstractmethod
    def demand(self) -> Demand:
        """Whether a run has anything to do. Only lists: opens no landed file, and no destination."""

    def execute(self) -> RunResult:
        with self.stage("landing"), self.locked():
            self.register(self.examine())
            with self.stage("destination"):
                self.load()
        return self.run.result

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """What stops the stage becomes the result's `error`, and a standing finding."""
        try:
            yield
            with self.run.writing() as books:
                self.run.settle(books, AVAILABILITY, [], [name])
        except (Unavailable, ConfigError) as error:
            self.run.result.error = self.run.result.error or error
            with suppress(Unavailable, ConfigError), self.run.writing() as books:
                # The wording of one outage may vary between runs, and it is still alerted only once.
                if (error.code, name) not in books.findings.subjects(AVAILABILITY):
                    finding = Finding.error(error.code, self.run.name, error.detail)
                    books.findings.settle(AVAILABILITY, [Notice(finding, name)], [name])

    @contextmanager
    def locked(self) -> Iterator[None]:
        run = self.run
        with ExitStack() as locks:
            locks.enter_context(run.audit.lock(f"entry {run.name}", shared=run.shard is not None))
            if run.shard:
                locks.enter_context(run.audit.lock(f"entry {run.name}, share {run.shard}"))
            yield

    def is_busy(self, shard: Shard | None) -> bool:
        """Whether a run for this share would have to wait."""
        audit, name = self.run.audit, f"entry {self.run.name}"
        if shard:
            return audit.is_locked(name, shared=True) or audit.is_locked(f"{name}, share {shard}")
        return audit.is_locked(name)

    def is_recovering(self) -> bool:
        """Whether the last run was stopped by an outage, which only another run can find to be over."""
        with self.run.reading() as books:
            return bool(books.findings.subjects(AVAILABILITY))
