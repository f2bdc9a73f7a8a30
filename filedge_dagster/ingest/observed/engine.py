"""What the engines of observed entries share."""

import time
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from filedge_dagster.audit.records import Event, Notice, Sighting, now
from filedge_dagster.config.entries import Entry
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.ingest.engine import Demand, Engine
from filedge_dagster.ingest.folder_state import SHOWN, folder_state, list_manifests, unsettled_for
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.remembered import remembering
from filedge_dagster.ingest.result import FileResult
from filedge_dagster.manifests.shape import RawManifest
from filedge_dagster.operations.verify import located

E = TypeVar("E", bound=Entry)

MANIFESTS = "manifests"
PAYLOAD_CHARACTERS = 1 << 20
"""A longer manifest is on record by its hash alone."""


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
