"""The base of the formats whose manifests describe work done elsewhere.

They are verified, and load nothing.
"""

import math
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from filedge_dagster.audit.records import Delivery, Notice, Sighting, Topic, now
from filedge_dagster.audit.state import ShownFolder, StateRecord
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests.base import located
from filedge_dagster.manifests.documents import RawManifest
from filedge_dagster.pipeline.discover.cached_folder import cached_folder
from filedge_dagster.pipeline.discover.discovery import Discovery, TopicReport
from filedge_dagster.pipeline.discover.manifest_folder import folder_digest, list_manifests, unsettled_for
from filedge_dagster.pipeline.formats.base import E, EntryFormat, PendingWork
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import Facts

PAYLOAD_CHARACTERS = 1 << 20
"""A longer manifest is on record by its hash alone."""


class Observation(NamedTuple):
    owners: Mapping[str, Provenance]
    """Whose each manifest in the folder is, by path."""
    manifests: list[RawManifest]
    """Those that were read. The others are sound, and on record as they are."""
    findings: list[Finding]
    state: Sequence[tuple[StateRecord, str]] = ()


class ObservedFormat(EntryFormat[E]):
    """Each manifest is a delivery: COMMITTED once it has been read, and FAILED if it is damaged."""

    reading: Any
    """The manifests, once `observe` has read them."""
    digest = ""
    """Of the folder, when it was read."""
    has_history = True
    """False if the audit is a scratch one, which knows nothing of earlier manifests."""
    waiting_until: float | None = None
    """The Unix time at which to look again even if the folder has not changed."""

    @abstractmethod
    def observe(self, folder: Folder, listing: Listing, recorded: dict[str, str]) -> Observation:
        """Reads and checks the listed manifests. `recorded` has the SHA-256 of the sound ones on record."""

    def discover(self) -> Discovery:
        context, folder = self.context, self.context.folder
        listing = list_manifests(self.entry, folder)
        if pause := unsettled_for(self.entry, folder, listing.files):
            time.sleep(pause)
            listing = list_manifests(self.entry, folder)
        self.digest = folder_digest(self.entry, listing.files)
        with context.reading() as session:
            known = session.sightings.known()
        recorded = {path: was.signature for path, was in known.items() if not was.sidecar_signature}
        with cached_folder(context, listing) as cached:
            owners, manifests, findings, state = self.observe(cached, listing, recorded)
            cached.keep_only(owners)
        notices = [
            Notice(located(folder, finding), finding.path, owners.get(finding.path)) for finding in findings
        ]
        gone = list(known.keys() - owners.keys())
        discovery = Discovery(
            gone=gone, known=known, reports=[TopicReport(Topic.MANIFESTS, notices)], state=list(state)
        )
        # A manifest that tells of a failed run is itself sound.
        damage = {f.path: f for f in reversed(errors_in(findings)) if f.code != "run_not_successful"}
        for raw in manifests:
            fault = [located(folder, damage[raw.path])] if raw.path in damage else []
            signatures = raw.sha256, fault[0].code if fault else ""
            if (was := known.get(raw.path)) is None or (was.signature, was.sidecar_signature) != signatures:
                size = info.size if (info := listing.files.get(raw.path)) else None
                payload = raw.text if without_long_text(raw).original else None
                sighting = Sighting(raw.path, raw.sha256, size, now(), *signatures, findings=fault)
                sighting.provenance = replace(owners[raw.path], payload=payload)
                discovery.sightings.append(sighting)
        context.result.files_scanned = len(owners)
        return discovery

    def verify(self, facts: Facts, deliveries: Mapping[str, Delivery]) -> list[Refusal]:
        return [
            Refusal(sighting, sighting.problem, reported=True)
            for sighting in facts.arrivals
            if sighting.problem
        ]

    def pending_work(self) -> PendingWork:
        files = list_manifests(self.entry, self.context.folder).files
        with self.context.reading() as session:
            shown = session.state.get(ShownFolder)
        digest = folder_digest(self.entry, files)
        behind = digest != shown.digest or time.time() >= (shown.waiting_until or math.inf)
        return {None: digest} if behind and not unsettled_for(self.entry, self.context.folder, files) else {}


def without_long_text(raw: RawManifest) -> RawManifest:
    """Returns a manifest with no more of its text than the audit keeps."""
    return raw if len(raw.original) <= PAYLOAD_CHARACTERS else replace(raw, original="")
