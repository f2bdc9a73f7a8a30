"""Entries whose manifests describe work done elsewhere. They are verified and recorded, and load nothing."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from filedge_dagster.audit.records import Event, Notice, Sighting, now
from filedge_dagster.config.entries import Corpus, Entry, Moose, Precept
from filedge_dagster.findings import Finding, errors_in
from filedge_dagster.folder import Folder, Listing
from filedge_dagster.ingest.engine import Demand, Engine
from filedge_dagster.ingest.folder_state import SHOWN, folder_state, list_manifests, unsettled_for
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.remembered import remembering
from filedge_dagster.ingest.result import FileResult
from filedge_dagster.ingest.verification import located
from filedge_dagster.landing import open_folder
from filedge_dagster.manifests import corpus, moose, precept
from filedge_dagster.manifests.shape import RawManifest
from filedge_dagster.provenance import Provenance

E = TypeVar("E", bound=Entry)

MANIFESTS = "manifests"
PAYLOAD_CHARACTERS = 1 << 20
"""A longer manifest is on record by its hash alone."""
NAMES_KEPT = 200
ARRIVING = "arriving tags"


class Observation(NamedTuple):
    manifests: list[tuple[RawManifest, Provenance]]
    findings: list[Finding]
    memos: Mapping[str, Any] = {}


class ObservingEngine(Engine[E]):
    """Each manifest is a delivery: COMMITTED once it has been read, and FAILED if it is damaged."""

    state = ""
    """Of the folder, when it was read."""

    def listing(self) -> Listing:
        return list_manifests(self.entry, self.folder)

    @abstractmethod
    def observe(self, folder: Folder, listing: Listing) -> Observation: ...

    def examine(self) -> Examination:
        listing = self.listing()
        if pause := unsettled_for(self.entry, self.folder, listing.files):
            time.sleep(pause)
            listing = self.listing()
        self.state = folder_state(self.entry, listing.files)
        with remembering(self.run, self.folder, listing, self.entry) as folder:
            manifests, findings, memos = self.observe(folder, listing)
            owners = {raw.path: provenance for raw, provenance in manifests}
            folder.keep_only(owners)
        with self.run.reading() as books:
            known = books.sightings.known()
        examination = Examination(gone=list(known.keys() - owners.keys()), known=known, memos=dict(memos))
        examination.notices[MANIFESTS] = [
            Notice(located(self.folder, f), f.path, owners.get(f.path)) for f in findings
        ]
        # A manifest that tells of a failed run is itself sound.
        damage = {f.path: f for f in reversed(errors_in(findings)) if f.code != "run_not_successful"}
        for raw, provenance in manifests:
            fault = [located(self.folder, damage[raw.path])] if raw.path in damage else []
            signatures = raw.sha256, fault[0].code if fault else ""
            if (was := known.get(raw.path)) is None or was[1:] != signatures:
                size = info.size if (info := listing.files.get(raw.path)) else None
                payload = raw.text if len(raw.original) <= PAYLOAD_CHARACTERS else None
                sighting = Sighting(raw.path, raw.sha256, size, now(), *signatures, findings=fault)
                sighting.provenance = replace(provenance, payload=payload)
                examination.sightings.append(sighting)
        self.run.result.files_scanned = len(manifests)
        return examination

    def load(self) -> None:
        with self.run.writing() as books:
            opened = [seen[-1] for seen in books.sightings.at(books.sightings.open()).values()]
            deliveries = books.deliveries.get([sighting.content_hash for sighting in opened])
            events = []
            for sighting in opened:
                delivery, problem = deliveries[sighting.content_hash], sighting.problem
                delivery.state, delivery.error_message = (
                    ("FAILED", str(problem)) if problem else ("COMMITTED", None)
                )
                delivery.run_id, delivery.row_count = self.run.run_id, sighting.provenance.record_count
                sighting.outcome = "failed" if problem else "verified"
                events.append(
                    Event(sighting.content_hash, sighting.outcome, sighting.path, delivery.error_message)
                )
                if not problem:
                    self.run.result.files.append(
                        FileResult(sighting.path, sighting.content_hash, "verified", sighting.provenance)
                    )
            books.deliveries.save(list(deliveries.values()))
            books.deliveries.note(events, self.run.run_id)
            books.sightings.save_outcomes(opened)
            self.run.result.failed += sum(sighting.outcome == "failed" for sighting in opened)

    def demand(self) -> Demand:
        files = self.listing().files
        with self.run.reading() as books:
            behind = (state := folder_state(self.entry, files)) != (books.memos.get(SHOWN) or "")
        return {None: state} if behind and not unsettled_for(self.entry, self.folder, files) else {}


class PreceptEngine(ObservingEngine[Precept]):
    reading: "precept.Reading | None" = None

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        self.reading = reading = precept.read(folder, listing, self.entry.limits)
        owners: dict[str, Provenance] = {}
        for workflow in reading.workflows:
            for attempt in (attempt for run in workflow.runs for attempt in run.attempts):
                header = attempt.header
                times = header.started_at.isoformat(), header.ended_at.isoformat()
                owner = Provenance("1.0", "precept", workflow.name, "precept", header.id, *times)
                owners |= {document.path: owner for document in attempt.documents}
        unknown = Provenance(producer="precept")
        return Observation(
            [(raw, owners.get(raw.path, unknown)) for raw in reading.manifests], reading.findings
        )


class MooseEngine(ObservingEngine[Moose]):
    lineage: "moose.Lineage | None" = None
    arriving: Mapping[str, Iterable[str]] | None = None
    """The privacy tags that reach its nodes over links. Without a graph at hand, those last known."""

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        self.lineage = lineage = moose.read(folder, listing, self.entry.limits)
        owner = Provenance("1", "moose", lineage.namespace or self.run.name, "moose")
        if self.arriving is None:
            with self.run.reading() as books:
                arriving = books.memos.get(ARRIVING) or {}
        else:
            arriving = {node: sorted(tags) for node, tags in self.arriving.items()}
        findings = lineage.faults + lineage.privacy(arriving).findings
        return Observation(
            [(lineage.manifest, owner)] if lineage.manifest else [], findings, {ARRIVING: arriving}
        )


class CorpusEngine(ObservingEngine[Corpus]):
    reading: "corpus.Reading | None" = None

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        documents = open_folder(self.entry.documents_dir) if self.entry.documents_dir else None
        self.reading = reading = corpus.read(folder, listing, self.entry.limits, documents)
        manifests, findings, memos = [], list(reading.findings), {}
        for database, ingestions in reading.databases.items():
            for ingestion in ingestions:
                finished = ingestion.extracted_at.isoformat() if ingestion.extracted_at else None
                owner = Provenance(
                    "1", "corpus", database, finished_at=finished, record_count=len(ingestion.documents)
                )
                manifests += [(raw, owner) for raw in ingestion.manifests]
            if sound := [ingestion for ingestion in ingestions if ingestion.ok]:
                memos[f"corpus {database}"] = memo = self._compare(self.memo(database), sound)
                findings += [Finding(**found) for found in memo["changes"][identity(sound[-1])]["findings"]]
        return Observation(manifests, [*dict.fromkeys(findings)], memos)

    def memo(self, database: str) -> dict[str, Any]:
        """The newest ingestion's documents, and what each ingestion changed: pairs are often overwritten."""
        with self.run.reading() as books:
            return books.memos.get(f"corpus {database}") or {"snapshot": None, "changes": {}}

    def _compare(self, memo: dict[str, Any], ingestions: Sequence["corpus.Ingestion"]) -> dict[str, Any]:
        """Compare each new ingestion with the one before, which it may have overwritten."""
        known, changes = memo["changes"], {}
        first_new = max(
            (n + 1 for n, ingestion in enumerate(ingestions) if identity(ingestion) in known), default=0
        )
        for n, ingestion in enumerate(ingestions):
            if (found := known.get(identity(ingestion))) is None:
                earlier = (
                    memo["snapshot"] if n == first_new else corpus.snapshot(ingestions[n - 1]) if n else None
                )
                found = _changes(corpus.diff(earlier, ingestion))
            changes[identity(ingestion)] = found
        newest = corpus.snapshot(ingestions[-1]) if first_new < len(ingestions) else memo["snapshot"]
        return {"snapshot": newest, "changes": changes}


def _changes(difference: "corpus.Diff") -> dict[str, Any]:
    lists = {key: names for key, names in difference.as_json().items() if key != "substrate_changed"}
    return {
        "counts": {key: len(names) for key, names in lists.items()},
        "documents": {key: names[:NAMES_KEPT] for key, names in lists.items()},
        "substrate_changed": difference.substrate_changed,
        "findings": [finding.as_json() for finding in difference.findings],
    }


def identity(ingestion: "corpus.Ingestion") -> str:
    return "".join(raw.sha256[:12] for raw in ingestion.manifests)
