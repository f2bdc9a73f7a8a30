"""What the person on call can do: try again, compare, take back, load again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.findings import stand_down
from filedge_dagster.audit.records import Delivery, Event, Notice
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.destinations.contract import Marker
from filedge_dagster.ingest.folder_state import SHOWN
from filedge_dagster.ingest.journal import LOST
from filedge_dagster.ingest.ledger import Ledger, marker_of, mirror
from filedge_dagster.ingest.loading import LoadingEngine
from filedge_dagster.ingest.receipt import RECONCILIATION
from filedge_dagster.ingest.registration import FILE_TOPICS
from filedge_dagster.ingest.run import UNFINISHED

MISMATCH = "destination_rows_mismatch"


def requeue(audit: Audit, entry: str, hashes: Sequence[str]) -> None:
    """Give failed deliveries a fresh start. Their history stays."""
    with audit.writing(entry) as books:
        failed = [d for d in books.deliveries.get(hashes).values() if d.state == "FAILED" and not d.retracted]
        for delivery in failed:
            delivery.state, delivery.retryable = "PENDING", False
            delivery.attempt_count = delivery.mishaps = 0
        books.deliveries.save(failed, "state", "retryable", "attempt_count", "mishaps")
        books.deliveries.note((Event(d.content_hash, "requeued", d.path) for d in failed), None)
        # The cause may have been the sidecar's permissions, or a store's hiccup, which change no signature.
        seen = books.sightings.of([delivery.content_hash for delivery in failed])
        books.sightings.distrust(s for sightings in seen.values() for s in sightings if s.present)


def acknowledge(audit: Audit, ids: Sequence[int], reason: str) -> None:
    """Stop findings from standing: all of them, or none if one is not standing."""
    with audit.connect(write=True) as connection:
        entries = stand_down(connection, ids, reason)
        if unknown := set(ids).difference(entries):
            raise FiledgeError(
                "not_found", f"no standing finding has the id {min(unknown)}; nothing was changed"
            )
        for entry in set(entries.values()):
            # So that the entry's sensor asks for a run, which evaluates its checks again.
            Books(connection, entry).memos.set(UNFINISHED, True)
            Books(connection, entry).memos.set(SHOWN, None)


@dataclass
class Repairs:
    """Each method takes the entry's lock, and so waits for a run that is under way."""

    engine: LoadingEngine[Any]

    def reconcile(self) -> Verification:
        """Compare each delivery's rows in the table with the audit. Differences stand as findings."""
        run = self.engine.run
        with self.engine.locked(), self.engine.ledger() as ledger:
            found, name = ledger.table.rows_by_hash(), ledger.table.qualified_name
            with run.writing() as books:
                expected = books.deliveries.marked()
                notices = [
                    Notice(Finding.error(MISMATCH, path, message), content_hash)
                    for content_hash in dict.fromkeys([*expected, *found])
                    for path, message in self._differences(
                        content_hash, expected.get(content_hash), found, name
                    )
                ]
                run.settle(books, RECONCILIATION, notices)
        summary = {"table": name, "deliveries": len(expected), "rows": sum(found.values())}
        return Verification("table", summary, [notice.finding for notice in notices])

    def _differences(
        self, content_hash: str, delivery: Delivery | None, found: dict[str, int], table: str
    ) -> list[tuple[str, str]]:
        rows = found.get(content_hash, 0)
        if delivery is None:
            return [(content_hash, f"{table} has {rows} rows of a delivery that the audit does not know")]
        wanted = (delivery.row_count or 0) if delivery.disposition == "live" else 0
        if self.engine.by_key:
            # Later changes overwrite a delivery's rows, so only a surplus is certainly wrong.
            wrong = rows > (delivery.row_count or 0) or (delivery.state != "COMMITTED" and wanted > 0)
        else:
            wrong = rows != wanted
        message = f"{table} has {rows} of its rows, and the audit says {wanted} ({content_hash})"
        return [(delivery.path or content_hash, message)] if wrong else []

    def check(self, action: str, content_hash: str) -> Delivery:
        """Raises `ConfigError` if `retract` or `reload` would be wrong for this delivery."""
        engine = self.engine
        with engine.run.reading() as books:
            delivery = books.deliveries.get([content_hash])[content_hash]
            present = [s for s in books.sightings.of([content_hash])[content_hash] if s.present]
        has_rows = delivery.disposition is not None and delivery.state == "COMMITTED"
        truncates = isinstance(engine.entry, Pipeline) and engine.entry.write_mode == "truncate"
        cause = None
        if engine.by_key and has_rows and not delivery.retracted:
            cause = (
                "changes applied by key cannot be told apart afterwards. Drop the table to apply all again"
            )
        elif action == "retract" and has_rows and delivery.disposition == "live" and truncates:
            cause = "under write_mode truncate that would empty the table. Send, or reload, another snapshot"
        elif action == "reload" and delivery.disposition is None:
            cause = "it was never loaded. Use requeue"
        elif action == "reload" and not present:
            cause = "its file is no longer in the landing folder"
        elif action == "reload" and delivery.disposition == "superseded" and not truncates:
            cause = (
                "a later delivery has taken its place, so rows would double. To force it, retract it first"
            )
        if cause:
            raise ConfigError("refused", f"cannot {action} {delivery.path}: {cause}")
        return delivery

    def retract(self, content_hash: str, reason: str | None) -> int:
        """Take a delivery's rows out and keep it out. Returns how many there were."""
        with self.engine.locked():
            with self.engine.ledger() as ledger:
                delivery, table = self.check("retract", content_hash), ledger.table
                change = ledger.change(marker_of(delivery)._replace(state="retracted"))
                with table.transaction():
                    removed = table.delete([content_hash])
                    table.mark([change])
                ledger.committed([change])
                if delivery.held:  # It only waited, so it must not end as FAILED.
                    delivery.error_message = None
                self._record(ledger, delivery, change[1], "retracted", reason)
            with self.engine.run.writing() as books:
                self.engine.conclude(books)
        return removed

    def reload(self, content_hash: str, reason: str | None) -> int:
        """Load a delivery again. Its old rows leave in the transaction that brings the new ones."""
        engine = self.engine
        with engine.locked():
            engine.register(engine.examine())  # So that a file that has gone or changed is refused.
            with engine.ledger() as ledger:
                delivery = self.check("reload", content_hash)
                before = ledger.get(content_hash)
                awaiting = marker_of(delivery)._replace(state="live", in_table=False, grew_into=None)
                self._record(ledger, delivery, ledger.write([awaiting])[0], "reloaded", reason)
            engine.load()
            with engine.run.reading() as books:
                after = books.deliveries.get([content_hash])[content_hash]
            if after.state == "FAILED" and before and before.state == "retracted":
                # It stays out: a live marker would claim rows that the table does not have.
                with engine.ledger() as ledger:
                    self._record(ledger, delivery, ledger.write([before])[0], "recovered", "reload failed")
        if after.state != "COMMITTED":
            raise FiledgeError("reload_failed", after.error_message or f"{after.path} is {after.state}")
        return after.row_count or 0

    def _record(
        self, ledger: Ledger, delivery: Delivery, marker: Marker, event: str, reason: str | None
    ) -> None:
        run, content_hash = self.engine.run, delivery.content_hash
        with run.writing() as books:
            mirror(delivery, marker, ledger.table.name)
            books.deliveries.save([delivery])
            books.deliveries.note([Event(content_hash, event, delivery.path, reason)], run.run_id)
            paths = [s.path for s in books.sightings.of([content_hash])[content_hash] if s.present]
            for topic in (*FILE_TOPICS, LOST, RECONCILIATION):
                run.settle(books, topic, [], [content_hash, *paths])
            ledger.save_watermark(books)
