"""The circumstances of one run of one entry."""

import uuid
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery, Notice
from filedge_dagster.ingest.result import RunResult

UNFINISHED = "unfinished"
"""The memo that stays true from a change in the audit until a load has drawn all its consequences."""


class Shard(NamedTuple):
    """A share of a pipeline's paths. Each path has one, so what happens at a path stays in order."""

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
class Run:
    name: str
    audit: Audit
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    patient: bool = False
    """Whether a missing manifest is given time to arrive."""
    shard: Shard | None = None
    progress: Callable[[str, int, int], None] = _ignore_progress
    result: RunResult = field(default_factory=RunResult)

    def reading(self) -> AbstractContextManager[Books]:
        return self.audit.reading(self.name)

    def writing(self) -> AbstractContextManager[Books]:
        return self.audit.writing(self.name)

    def owns(self, path: str) -> bool:
        return self.shard is None or Shard.holding(path, self.shard.of) == self.shard

    @property
    def worker(self) -> str | None:
        return str(self.shard) if self.shard else None

    def inherits(self, delivery: Delivery) -> bool:
        """Whether the run that claimed this is dead, as our lock proves, and the claim is ours to take."""
        if self.shard and delivery.claimed_by is None:
            return self.owns(delivery.path)
        return not self.shard or delivery.claimed_by == self.worker

    def settle(
        self, books: Books, topic: str, notices: Iterable[Notice], subjects: Iterable[str] | None = None
    ) -> None:
        """Make `notices` all that stands under a topic, or under some of its subjects."""
        self.result.findings += books.findings.settle(
            topic, notices, None if subjects is None else set(subjects)
        )
