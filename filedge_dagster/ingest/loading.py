"""What entries that fill a table have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from filedge_dagster.audit import queries
from filedge_dagster.audit.books import Books
from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.destinations import open_table
from filedge_dagster.ingest.engine import Engine
from filedge_dagster.ingest.journal import Journal
from filedge_dagster.ingest.run import UNFINISHED
from filedge_dagster.ingest.steps import Feed, Item

if TYPE_CHECKING:
    from filedge_dagster.destinations.contract import TableColumn
    from filedge_dagster.ingest.ledger import Ledger

L = TypeVar("L", bound=LoadingEntry)
CONFIG = "config"
"""The memo of the config under which the last load finished."""
LOCATION = "location"
"""The memo of the landing folder, for commands that are given a pipeline.yaml without --dir."""


class TableFacts(NamedTuple):
    name: str
    rows: int
    columns: list["TableColumn"] | None


class LoadingEngine(Engine[L]):
    describe_table = False
    """Whether `load` should count the table's rows, which can take long."""
    table_facts: TableFacts | None = None

    @property
    @abstractmethod
    def by_key(self) -> bool:
        """Whether rows are changes, applied by key."""

    @abstractmethod
    def feed(self, ledger: "Ledger") -> Feed: ...

    @abstractmethod
    def verify_only(self, journal: Journal, items: list[Item]) -> None:
        """Conclude these items for an entry that has no table."""

    def conclude(self, books: Books) -> None:
        """Draw the consequences of all that has changed since the last load finished."""

    @contextmanager
    def ledger(self) -> Iterator["Ledger"]:
        """The open table, with the audit brought into line with it. The caller holds the entry's lock."""
        from filedge_dagster.ingest.ledger import Ledger

        if not self.entry.dest_table:
            raise ConfigError("invalid_config", f"{self.run.name} has no dest_table")
        if not self.entry.connector:
            raise ConfigError("invalid_config", f"{self.run.name} has no connector")
        with open_table(self.entry.connector, self.entry.dest_table, shared=bool(self.run.shard)) as table:
            ledger = Ledger(self.run, self.entry, table, by_key=self.by_key)
            ledger.sync()
            yield ledger

    def load(self) -> None:
        run, journal = self.run, Journal(self.run, self.entry)
        if self.entry.dest_table:
            self._fill_table(journal)
        else:
            self.verify_only(journal, journal.work())
            journal.finish()
        with run.writing() as books:
            if books.memos.get(UNFINISHED) or run.result.files or self._reconfigured(books):
                self.conclude(books)
                books.memos.set(UNFINISHED, False)
                books.memos.set(CONFIG, self.entry.fingerprint())
                books.memos.set(LOCATION, self.folder.location)
            standing, _ = queries.standing_failures(books.connection, run.name, 0)
            run.result.skipped = max(0, standing - run.result.failed)

    def _fill_table(self, journal: Journal) -> None:
        with self.ledger() as ledger:
            if items := journal.work():
                from filedge_dagster.ingest.loader import Loader

                Loader(self.run, journal, ledger, self.feed(ledger)).load(items)
            journal.finish()
            if self.describe_table:
                table = ledger.table
                self.table_facts = TableFacts(table.qualified_name, table.row_count(), table.columns())

    def stale_failures(self, books: Books) -> set[str]:
        """The paths of deliveries that failed under another config, and so get another try."""
        config = self.entry.fingerprint()
        failed = books.deliveries.unfinished("FAILED")
        seen = books.sightings.of([d.content_hash for d in failed if d.config != config and not d.retracted])
        return {sighting.path for sightings in seen.values() for sighting in sightings if sighting.present}

    def backlog(self, books: Books) -> set[str]:
        """The paths for which the audit holds work, whatever is in the folder."""
        opened = books.sightings.open()
        paths = self.stale_failures(books) | opened.keys()
        unsettled = books.memos.get(UNFINISHED) or self._reconfigured(books)
        due = {
            d.content_hash: d.path
            for d in books.deliveries.unfinished("PENDING", "PROCESSING", "FAILED")
            if d.retryable or (self.entry.dest_table and d.state != "FAILED" and not d.held)
        }
        # Copies may lie in other shares than the path from which the delivery was last tried.
        seen = books.sightings.of(stalled := due.keys() - opened.values())
        for content_hash in stalled:
            paths.update([s.path for s in seen[content_hash] if s.present] or [due[content_hash]])
        return paths or ({""} if unsettled else set())

    def _reconfigured(self, books: Books) -> bool:
        return books.memos.get(CONFIG) not in (None, self.entry.fingerprint())
