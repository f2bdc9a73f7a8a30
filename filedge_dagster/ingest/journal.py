"""A load's side of the audit: what there is to do, claims, outcomes and failures."""

from collections.abc import Iterable, Sequence

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.records import ACCEPTED, Delivery, Event, Notice, Outcome, Sighting, now
from filedge_dagster.config.entries import LoadingEntry, Pipeline
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.ingest.result import FileResult
from filedge_dagster.ingest.run import Run
from filedge_dagster.ingest.steps import Item, Step
from filedge_dagster.storage.content import FileChanged

SHRINK = 8
"""After a death, the deliveries that were in flight are tried in groups this many times smaller."""
LOST = "rows_lost"


class Journal:
    def __init__(self, run: Run, entry: LoadingEntry) -> None:
        self._run = run
        self._entry = entry
        self._deliveries: dict[str, Delivery] = {}
        self._claimed: dict[str, Delivery] = {}
        self._failures: list[tuple[Item, FiledgeError]] = []
        self._absent: list[Delivery] = []

    def work(self) -> list[Item]:
        """Take back the claims of dead runs, and list what needs a load."""
        with self._run.writing() as books:
            unfinished = books.deliveries.unfinished("PENDING", "PROCESSING", "FAILED")
            dead = self._revive(books, unfinished)
            self._deliveries = {d.content_hash: d for d in unfinished if d.state != "FAILED"}
            opened = books.sightings.open()
            untouched = set(opened.values())
            tried = [
                content_hash
                for content_hash, delivery in self._deliveries.items()
                if content_hash not in untouched or delivery.error_message or delivery.sequence is not None
            ]
            seen = books.sightings.of(tried)
            paths = {*opened, *(s.path for sightings in seen.values() for s in sightings if s.present)}
            self._absent = [self._deliveries[h] for h in tried if not any(s.present for s in seen[h])]
            self._deliveries |= books.deliveries.get(untouched.difference(self._deliveries))
            at = books.sightings.at(list(filter(self._run.owns, paths)))
        items = [Item(self._deliveries[seen[-1].content_hash], seen[-1], seen[:-1]) for seen in at.values()]
        killers = {delivery.content_hash for delivery in dead}
        for item in items:
            if item.delivery.content_hash in killers:
                cause = f"its loader died {item.delivery.mishaps} times. It may need more memory"
                self.fail(item, BadInput("loader_died", f"{item.sighting.path}: {cause}"))
        return [item for item in items if item.delivery.content_hash not in killers]

    def _revive(self, books: Books, unfinished: list[Delivery]) -> list[Delivery]:
        """Make PENDING what may be tried again, and return what has killed its loader too often."""
        run, changed, events, dead = self._run, [], [], []
        for delivery in unfinished:
            if delivery.state == "FAILED" and delivery.retryable:
                run.result.retried += run.owns(delivery.path)
            elif delivery.state == "PROCESSING" and run.inherits(delivery):
                run.result.reclaimed += 1
                alone = delivery.company == 1
                delivery.attempt_count += alone
                delivery.mishaps += alone
                delivery.group_limit = max(1, (delivery.company or 1) // SHRINK)
                detail = f"run {delivery.run_id} died" + ("" if alone else ", with others in flight")
                events.append(Event(delivery.content_hash, "interrupted", delivery.path, detail))
                if alone and delivery.mishaps >= self._entry.retry_cap:
                    dead.append(delivery)
                    continue  # It stays claimed until its failure is on record.
            else:
                continue
            delivery.state = "PENDING"
            changed.append(delivery)
        books.deliveries.save(changed, "state", "attempt_count", "mishaps", "group_limit")
        books.deliveries.note(events, run.run_id)
        return dead

    def claim(self, steps: Iterable[Step], company: int) -> None:
        """Say what is about to be read, so that a death can be traced to it."""
        wanted = {step.content_hash: step.item.delivery for step in steps if step.action == "load"}
        if not wanted:
            return
        with self._run.writing() as books:
            if self._run.shard:  # Another share may have committed a copy since.
                wanted = {
                    h: wanted[h] for h, d in books.deliveries.get(wanted).items() if d.state != "COMMITTED"
                }
            deliveries, moment = list(wanted.values()), now()
            for delivery in deliveries:
                delivery.state, delivery.claimed_at, delivery.company = "PROCESSING", moment, company
                delivery.run_id, delivery.claimed_by = self._run.run_id, self._run.worker
            books.deliveries.save(deliveries, "state", "claimed_at", "company", "run_id", "claimed_by")
        self._claimed |= wanted

    def release(self, hashes: Iterable[str] | None = None) -> None:
        """Give up claims that did not end in a commit, so that no later run takes them for deaths."""
        chosen = self._claimed if hashes is None else hashes
        if held := [d for h in list(chosen) if (d := self._claimed.pop(h, None)) and d.state == "PROCESSING"]:
            with self._run.writing() as books:
                books.deliveries.release(held, self._run.run_id)

    def delivery(self, books: Books, hashes: Sequence[str]) -> dict[str, Delivery]:
        """The records for these hashes, which are the items' own where there is one."""
        self._deliveries |= books.deliveries.get([h for h in hashes if h not in self._deliveries])
        return self._deliveries

    def fail(self, item: Item, error: Exception) -> None:
        """Note a failure. It counts only if no other sighting gets the delivery in."""
        if not isinstance(error, FiledgeError):
            code = "file_unreadable" if isinstance(error, OSError) else "load_failed"
            error = FiledgeError(code, f"{item.sighting.path}: {type(error).__name__}: {error}")
        self._failures.append((item, error))

    def hold(self, held: Sequence[tuple[Item, Finding]]) -> None:
        """Keep deliveries PENDING for as long as a finding stands against them."""
        if fresh := [(i, f) for i, f in held if i.delivery.error_message != str(f) or not i.sighting.outcome]:
            for item, finding in fresh:
                item.delivery.state, item.delivery.error_message = "PENDING", str(finding)
                self.conclude(item, "held", detail=str(finding))
            with self._run.writing() as books:
                books.deliveries.save([item.delivery for item, _ in fresh], "state", "error_message")
                books.sightings.save_outcomes(item.sighting for item, _ in fresh)
                events = (Event(i.sighting.content_hash, "held", i.sighting.path, str(f)) for i, f in fresh)
                books.deliveries.note(events, self._run.run_id)

    def conclude(
        self,
        item: Item,
        outcome: Outcome,
        rows: int | None = None,
        detail: str | None = None,
        shown: str = "",
    ) -> None:
        """Give a sighting its outcome, and list it among the run's files."""
        sighting = item.sighting
        sighting.outcome = outcome
        file = FileResult(
            sighting.path, sighting.content_hash, shown or outcome, sighting.provenance, rows, detail
        )
        self._run.result.files.append(file)

    def save_sightings(self, books: Books, sightings: Sequence[Sighting]) -> None:
        """Write outcomes. What is wrong with the sidecar of a delivery that got in is a warning."""
        books.sightings.save_outcomes(sightings)
        lenient = isinstance(self._entry, Pipeline)  # Damage to a Rivet run is to the export itself.
        notices = [
            Notice(finding.as_warning() if lenient else finding, sighting.path, sighting.provenance)
            for sighting in sightings
            for finding in sighting.findings
            if finding.code != "manifest_missing"
        ]
        self._run.settle(books, "sidecar", notices, (sighting.path for sighting in sightings))

    def finish(self) -> None:
        """Record the failures, now that it is known which deliveries got in by another path."""
        with self._run.writing() as books:
            self._record_failures(books, self._verdicts(books))
            self._account_for_absent(books)
        self._failures.clear()

    def _verdicts(self, books: Books) -> list[tuple[Item, FiledgeError]]:
        """One failure for each delivery that has no better sighting. The other failures are warnings."""
        sightings = [item.sighting for item, _ in self._failures]
        for sighting in sightings:
            if sighting.outcome not in ACCEPTED:  # What was once committed from a path stays on record.
                sighting.outcome = "failed"
        books.sightings.save_outcomes(sightings)
        books.sightings.distrust(i.sighting for i, error in self._failures if error.code == "file_changed")
        latest = books.deliveries.get({sighting.content_hash for sighting in sightings})
        hopeful = (None, "held") if self._entry.dest_table else (None, "held", "verified", "duplicate")
        failed = {sighting.id for sighting in sightings}
        spared = {
            content_hash
            for content_hash, seen in books.sightings.of(latest).items()
            if any(s.present and s.outcome in hopeful and s.id not in failed for s in seen)
        }
        verdicts, warnings = {}, []
        for item, error in sorted(self._failures, key=lambda failure: failure[0].sighting.id):
            delivery = latest[item.sighting.content_hash]
            if delivery.state == "COMMITTED" or delivery.retracted or delivery.content_hash in spared:
                notice = _notice(item.sighting, error)
                warnings.append(notice._replace(finding=notice.finding.as_warning()))
            else:
                verdicts[delivery.content_hash] = item._replace(delivery=delivery), error
        self._run.settle(books, "sidecar", warnings, (sighting.path for sighting in sightings))
        return list(verdicts.values())

    def _account_for_absent(self, books: Books) -> None:
        """Deliveries that still wait for a load, though none of their files is there."""
        latest = books.deliveries.get([d.content_hash for d in self._absent if self._run.owns(d.path)])
        seen = books.sightings.of(latest)
        absent = [
            delivery
            for content_hash, delivery in latest.items()
            if delivery.state in ("PENDING", "PROCESSING") and not any(s.present for s in seen[content_hash])
        ]
        never_loaded = [Item(d, seen[d.content_hash][-1]) for d in absent if not d.disposition]
        self._record_failures(
            books, [(item, FileChanged(item.sighting.path, "changed or vanished")) for item in never_loaded]
        )
        self._name_the_lost(books, [d for d in absent if d.disposition == "live"])
        # A snapshot that was sent again and then taken away stays superseded.
        withdrawn = [d for d in absent if d.disposition not in (None, "live")]
        for delivery in withdrawn:
            delivery.state, delivery.error_message = "COMMITTED", None
        books.deliveries.save(withdrawn, "state", "error_message")

    def _record_failures(self, books: Books, verdicts: list[tuple[Item, FiledgeError]]) -> None:
        before = books.deliveries.last_failures([item.delivery.content_hash for item, _ in verdicts])
        events, alerts, config = [], [], self._entry.fingerprint()
        for item, error in verdicts:
            delivery, sighting = item.delivery, item.sighting
            delivery.state, delivery.error_message, delivery.path = "FAILED", str(error), sighting.path
            delivery.config, delivery.run_id = config, self._run.run_id
            delivery.dest_table, blameless = self._entry.dest_table, not isinstance(error, BadInput)
            delivery.attempt_count += 1  # The last death too is counted here.
            delivery.mishaps += blameless
            delivery.retryable = blameless and delivery.mishaps < self._entry.retry_cap
            events.append(Event(delivery.content_hash, "failed", sighting.path, str(error)))
            if before.get(delivery.content_hash) != (sighting.path, error.code):
                alerts.append(_notice(sighting, error))
            self.conclude(item, "failed", detail=str(error))
        books.deliveries.save([item.delivery for item, _ in verdicts])
        books.deliveries.note(events, self._run.run_id)
        books.outbox.add(alerts)
        self._run.result.failed += len(verdicts)

    def _name_the_lost(self, books: Books, deliveries: list[Delivery]) -> None:
        """Deliveries whose rows must be loaded again, and whose files are gone."""
        seen, notices = books.sightings.of([delivery.content_hash for delivery in deliveries]), []
        for d in deliveries:
            cause = f"its {d.row_count} rows are no longer in {d.dest_table}, and the file is gone"
            finding = Finding.error(LOST, d.path or d.content_hash, f"{cause}. Send it again, or retract it")
            owner = next((s.provenance for s in seen[d.content_hash] if s.provenance.source), None)
            notices.append(Notice(finding, d.content_hash, owner))
            d.state, d.error_message, d.config = "FAILED", str(finding), self._entry.fingerprint()
        books.deliveries.save(deliveries, "state", "error_message", "config")
        events = (Event(d.content_hash, "failed", d.path, d.error_message) for d in deliveries)
        books.deliveries.note(events, self._run.run_id)
        self._run.settle(books, LOST, notices, ())


def _notice(sighting: Sighting, error: FiledgeError) -> Notice:
    return Notice(Finding.from_error(error, sighting.path), sighting.path, sighting.provenance)
