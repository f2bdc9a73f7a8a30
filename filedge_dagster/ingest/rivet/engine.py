"""One run of a Rivet entry."""

import hashlib
import time
from typing import TYPE_CHECKING, Any

from filedge_dagster.audit.records import Event, Notice, Sighting, now
from filedge_dagster.config.entries import Rivet
from filedge_dagster.findings import Finding, errors_in
from filedge_dagster.ingest.engine import Demand
from filedge_dagster.ingest.folder_state import SHOWN, folder_state, unsettled_for
from filedge_dagster.ingest.journal import Journal
from filedge_dagster.ingest.loading import LoadingEngine
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.remembered import remembering
from filedge_dagster.ingest.steps import Feed, Item, refusal
from filedge_dagster.manifests import rivet
from filedge_dagster.provenance import Provenance
from filedge_dagster.redact import redact, redact_json

if TYPE_CHECKING:
    from filedge_dagster.ingest.ledger import Ledger

EXPORT = "export"
SCHEMA = "schema"


class RivetEngine(LoadingEngine[Rivet]):
    survey: "rivet.Survey | None" = None
    state = ""
    """Of the folder, when it was surveyed. Empty if it must be looked at again even if nothing changes."""

    @property
    def by_key(self) -> bool:
        return bool(self.entry.keys)

    def examine(self) -> Examination:
        run, survey = self.run, self._look()
        with run.reading() as books:
            known, retry = books.sightings.known(), self.stale_failures(books)
            schema = books.memos.get(SCHEMA) or {}
        examination = Examination(known=known, gone=list(known.keys() - {r.path for r in survey.runs}))
        for done, export in enumerate(survey.runs, 1):
            # What the manifests say of a run can change while its own files stay as they are.
            signatures = export.signature, hashlib.sha256(ascii(export.findings).encode()).hexdigest()[:16]
            if not (export.ready or errors_in(export.findings)):
                run.result.waiting += 1
            elif export.path in retry or (was := known.get(export.path)) is None or was[1:] != signatures:
                examination.sightings.append(self._sight(export, *signatures))
            run.progress("Verifying", done, len(survey.runs))
        owner = provenance_of(survey.runs[-1]) if survey.runs else None
        examination.notices[EXPORT] = [Notice(finding, "", owner) for finding in survey.findings]
        self._compare_schemas(examination, schema, survey)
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
        if pause := unsettled_for(entry, self.folder, listing.files):
            patience = max(patience, entry.settle_seconds)
        with remembering(self.run, self.folder, listing, entry) as folder:
            self.survey = rivet.survey(folder, listing, entry.limits, keyset=entry.keyset, patience=patience)
        self.state = "" if self.survey.waiting else folder_state(entry, listing.files)
        return self.survey, pause

    def _sight(self, export: "rivet.Run", signature: str, verdict: str) -> Sighting:
        findings = list(export.findings)
        if not errors_in(findings):
            findings += rivet.verify_run(self.folder, export, self.entry.limits)
        sighting = Sighting(export.path, export.content_hash, export.size, now(), signature, verdict)
        sighting.findings, sighting.provenance = list(dict.fromkeys(findings)), provenance_of(export)
        return sighting

    def _compare_schemas(
        self, examination: Examination, last: dict[str, Any], survey: "rivet.Survey"
    ) -> None:
        """Note the newest run's columns, and how they differ from those of the run before it."""
        sound = [export for export in survey.runs if export.ready and export.manifest.committed_parts]
        if not sound or last.get("run") == sound[-1].content_hash:
            return
        if not (columns := rivet.run_schema(self.folder, sound[-1])):
            return
        before = [tuple(column) for column in last.get("columns", ())]
        if not before and len(sound) > 1:
            before = list(rivet.run_schema(self.folder, sound[-2]) or ())
        changes = rivet.schema_changes(before, columns) if before else []
        examination.memos[SCHEMA] = {"run": sound[-1].content_hash, "columns": columns, "changes": changes}
        said = any(f.code == "schema_changed" for s in examination.sightings for f in s.findings)
        finding = Finding.warning("schema_changed", self.folder.locate(sound[-1].path), "; ".join(changes))
        examination.notices[SCHEMA] = [Notice(finding)] if changes and not said else []

    def load(self) -> None:
        before = self.run.result.committed
        super().load()
        with self.run.reading() as books:
            displaced = any(d.sequence is not None for d in books.deliveries.unfinished("PENDING"))
        if displaced and self.run.result.committed > before:
            super().load()  # A new baseline has emptied the table, and later changes apply again.

    def feed(self, ledger: "Ledger") -> Feed:
        from filedge_dagster.ingest.rivet.feed import RivetFeed

        return RivetFeed(self.entry, self.folder, self.survey or self._look(), ledger)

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
        """All that is wrong with the export now, whether or not a load has got to it."""
        with self.run.reading() as books:
            present = [seen[-1] for seen in books.sightings.at(books.sightings.known()).values()]
            deliveries = books.deliveries.get([sighting.content_hash for sighting in present])
            found = books.findings.standing(EXPORT) + books.findings.standing(SCHEMA)
            acknowledged = (
                books.findings.subjects("sidecar") if not books.findings.standing("sidecar") else set()
            )
        kept = (s for s in present if not deliveries[s.content_hash].retracted)
        return found + [f for s in kept for f in s.findings if (f.code, s.path) not in acknowledged]

    def demand(self) -> Demand:
        files = self.folder.list().files
        state = folder_state(self.entry, files)
        with self.run.reading() as books:
            behind = state != (books.memos.get(SHOWN) or "") or self.backlog(books)
        return {None: state} if behind and not unsettled_for(self.entry, self.folder, files) else {}


def provenance_of(export: "rivet.Run") -> Provenance:
    manifest = export.manifest
    extraction = manifest.source.extraction
    bounds = extraction and extraction.model_dump(
        include={"cursor_column", "cursor_low", "cursor_high"}, exclude_none=True
    )
    return Provenance(
        str(manifest.manifest_version),
        *map(redact, export.source),
        producer="rivet",
        external_run_id=export.run_id,
        started_at=manifest.started[0].isoformat(),
        finished_at=export.finished_at.isoformat(),
        record_count=manifest.row_count,
        source_range=bounds or None,
        payload=redact_json(export.payload),
    )
