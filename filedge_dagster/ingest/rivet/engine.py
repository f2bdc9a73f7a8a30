"""One run of a Rivet entry."""

import hashlib
import math
import time
from typing import TYPE_CHECKING

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.records import Event, Notice, Sighting, now
from filedge_dagster.config.entries import Rivet
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import FileInfo, Listing
from filedge_dagster.core.masking import mask_json
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.core.redact import redact
from filedge_dagster.ingest.engine import Demand
from filedge_dagster.ingest.folder_state import SHOWN, folder_state, unsettled_for
from filedge_dagster.ingest.journal import Journal
from filedge_dagster.ingest.loading import LoadingEngine
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.remembered import remembering
from filedge_dagster.ingest.run import UNFINISHED
from filedge_dagster.ingest.steps import Feed, Item, refusal
from filedge_dagster.manifests import rivet

if TYPE_CHECKING:
    from filedge_dagster.ingest.ledger import Ledger

EXPORT = "export"
SCHEMA = "schema"
DELIVERED = "sidecar"
"""The topic of what is wrong with runs that got in."""
WAITING_UNTIL = "waiting until"
HELD = "run_held"


class RivetEngine(LoadingEngine[Rivet]):
    survey: "rivet.Survey | None" = None
    state = ""
    """Of the folder, when it was surveyed."""

    @property
    def by_key(self) -> bool:
        return bool(self.entry.keys)

    def examine(self) -> Examination:
        run, survey = self.run, self._look()
        with run.reading() as books:
            known, retry = books.sightings.known(), self.stale_failures(books)
        examination = Examination(known=known, gone=list(known.keys() - {r.path for r in survey.runs}))
        sound = []
        for done, export in enumerate(survey.runs, 1):
            # What the manifests say of a run can change while its own files stay as they are.
            signatures = export.signature, hashlib.sha256(ascii(export.findings).encode()).hexdigest()[:16]
            if not (export.ready or errors_in(export.findings)):
                run.result.waiting += 1
            elif export.path in retry or (was := known.get(export.path)) is None or was[1:] != signatures:
                examination.sightings.append(sighting := self._sight(export, *signatures))
                sound += [export] if export.manifest.committed_parts and not sighting.problem else []
            run.progress("Verifying", done, len(survey.runs))
        owner = provenance_of(survey.runs[-1]) if survey.runs else None
        examination.notices[EXPORT] = [Notice(finding, "", owner) for finding in survey.findings]
        self._compare_schemas(examination, sorted(sound, key=lambda export: export.finished_at))
        run.result.files_scanned = len(survey.runs)
        run.result.bytes_processed = sum(export.size for export in survey.runs)
        return examination

    def _look(self) -> "rivet.Survey":
        survey, pause = self._survey(self.entry.manifest_wait_seconds * self.run.patient)
        if pause and (survey.waiting or errors_in(survey.findings)):
            time.sleep(pause)
            survey, _ = self._survey(self.entry.manifest_wait_seconds * self.run.patient)
        return survey

    def _survey(self, patience: float) -> tuple["rivet.Survey", float]:
        """With how long the folder needs to settle."""
        entry, listing = self.entry, self.folder.list()
        if pause := unsettled_for(entry, self.folder, _telling(listing)):
            patience = max(patience, entry.settle_seconds)
        with remembering(self.run, self.folder, listing, entry) as folder:
            self.survey = rivet.survey(folder, listing, entry.limits, keyset=entry.keyset, patience=patience)
        self.state = folder_state(entry, _telling(listing))
        return self.survey, pause

    def _sight(self, export: "rivet.Run", signature: str, verdict: str) -> Sighting:
        findings = list(export.findings)
        if not errors_in(findings):
            findings += rivet.verify_run(self.folder, export, self.entry.limits)
        sighting = Sighting(export.path, export.content_hash, export.size, now(), signature, verdict)
        sighting.findings, sighting.provenance = list(dict.fromkeys(findings)), provenance_of(export)
        return sighting

    def _compare_schemas(self, examination: Examination, fresh: list["rivet.Run"]) -> None:
        """Note the columns of the newest run that was just verified, and how they differ from the last."""
        with self.run.reading() as books:
            last = books.memos.get(SCHEMA) or {}
        if not fresh or (finished := fresh[-1].finished_at.timestamp()) <= last.get("finished", -math.inf):
            return
        if not (columns := rivet.run_schema(self.folder, fresh[-1])):
            return
        before = last.get("columns") or (rivet.run_schema(self.folder, fresh[-2]) if fresh[1:] else None)
        changes = rivet.schema_changes(before, columns)
        examination.memos[SCHEMA] = {"finished": finished, "columns": columns, "changes": changes}
        finding = Finding.warning("schema_changed", self.folder.locate(fresh[-1].path), "; ".join(changes))
        examination.notices[SCHEMA] = [Notice(finding)] if changes else []

    def register(self, examination: Examination) -> None:
        super().register(examination)
        with self.run.writing() as books:
            runs = self.survey.runs if self.survey else []
            deliveries = books.deliveries.get([export.content_hash for export in runs]).values()
            done = [d for d in deliveries if d.state == "COMMITTED" and not d.retracted]
            # Runs that were only verified have yet to load, once the entry is given a table.
            unloaded = [d for d in done if d.sequence is None and self.entry.dest_table]
            for delivery in unloaded:
                delivery.state = "PENDING"
            books.deliveries.save(unloaded, "state")
            # No load has to judge a run that is in already, so damage to it stands, or clears, at once.
            got_in = {delivery.content_hash for delivery in done if delivery.state == "COMMITTED"}
            again = [sighting for sighting in examination.sightings if sighting.content_hash in got_in]
            notices = [Notice(finding, s.path, s.provenance) for s in again for finding in s.findings]
            self.run.settle(books, DELIVERED, notices, (sighting.path for sighting in again))

    def load(self) -> None:
        before = self.run.result.committed
        super().load()
        with self.run.reading() as books:
            displaced = any(d.sequence is not None for d in books.deliveries.unfinished("PENDING"))
        if displaced and self.run.result.committed > before:
            super().load()  # A new baseline has emptied the table, and later changes apply again.

    def feed(self, ledger: "Ledger") -> Feed:
        from filedge_dagster.ingest.rivet.feed import RivetFeed

        with self.run.reading() as books:
            failed = {d.content_hash for d in books.deliveries.unfinished("FAILED") if not d.retracted}
        return RivetFeed(self.entry, self.folder, self.survey or self._look(), ledger, failed)

    def verify_only(self, journal: Journal, items: list[Item]) -> None:
        passed = []
        for item in items:
            if (problem := item.sighting.problem) and item.delivery.state != "COMMITTED":
                journal.fail(item, refusal(problem))
                continue
            delivery, rows = item.delivery, item.sighting.provenance.record_count
            delivery.state, delivery.error_message, delivery.row_count = "COMMITTED", None, rows
            delivery.run_id = self.run.run_id
            journal.conclude(item, "verified", rows, shown="damaged" if problem else "")
            passed.append(item)
        with self.run.writing() as books:
            books.deliveries.save([item.delivery for item in passed])
            sound = [item.sighting for item in passed if not item.sighting.problem]
            books.deliveries.note((Event(s.content_hash, "verified", s.path) for s in sound), self.run.run_id)
            journal.save_sightings(books, [item.sighting for item in passed])

    def faults(self) -> list[Finding]:
        """All that is wrong with the export now and not acknowledged, whether or not a load has got to it."""
        with self.run.reading() as books:
            found = [f for topic in (EXPORT, SCHEMA, DELIVERED) for f in books.findings.standing(topic)]
            unfinished = books.deliveries.unfinished("PENDING", "PROCESSING", "FAILED")
            seen = books.sightings.of([d.content_hash for d in unfinished if not d.retracted])
        found += [f for sightings in seen.values() for s in sightings if s.present for f in s.findings]
        return list(dict.fromkeys(found))

    def mark_shown(self) -> None:
        """Dagster has shown the folder as it was surveyed, so the sensor need not ask again."""
        with self.run.writing() as books:
            books.memos.set(SHOWN, self.state)
            books.memos.set(WAITING_UNTIL, (self.survey and self.survey.waiting_until) or 0)

    def backlog(self, books: Books) -> set[str]:
        """A held run goes on only when the folder, the config or the audit changes."""
        pending = [] if books.memos.get(UNFINISHED) else books.deliveries.unfinished("PENDING")
        return super().backlog(books) - {d.path for d in pending if (d.error_message or "").startswith(HELD)}

    def demand(self) -> Demand:
        files = _telling(self.folder.list())
        state = folder_state(self.entry, files)
        with self.run.reading() as books:
            overdue = time.time() >= (books.memos.get(WAITING_UNTIL) or math.inf)
            behind = overdue or state != (books.memos.get(SHOWN) or "") or self.backlog(books)
        return {None: state} if behind and not unsettled_for(self.entry, self.folder, files) else {}


def _telling(listing: Listing) -> dict[str, FileInfo]:
    return {path: info for path, info in listing.files.items() if not rivet.layout.is_set_aside(path)}


def provenance_of(export: "rivet.Run") -> Provenance:
    manifest = export.manifest
    extraction = manifest.source.extraction
    cursor = {"cursor_column", "cursor_low", "cursor_high"}
    bounds = extraction.model_dump(include=cursor, exclude_none=True) if extraction else None
    return Provenance(
        str(manifest.manifest_version),
        redact(export.source[0]),
        redact(export.source[1]),
        producer="rivet",
        external_run_id=export.run_id,
        started_at=manifest.started[0].isoformat(),
        finished_at=export.finished_at.isoformat(),
        record_count=manifest.row_count,
        source_range=bounds or None,
        payload=mask_json(export.payload),
    )
