"""The format of Rivet entries: each successful run of an export is one delivery."""

import hashlib
import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from filedge_dagster.audit.records import Delivery, Notice, Outcome, Sighting, State, Topic, now
from filedge_dagster.audit.state import ExportSchema, ShownFolder
from filedge_dagster.config.rivet import Rivet, column_key
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import FileInfo, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests import rivet
from filedge_dagster.manifests.columns import schema_changes
from filedge_dagster.pipeline.discover.cached_folder import cached_folder
from filedge_dagster.pipeline.discover.discovery import Discovery, TopicReport, backlog, stale_refusals
from filedge_dagster.pipeline.discover.manifest_folder import folder_digest, unsettled_for
from filedge_dagster.pipeline.formats.base import EntryFormat, PendingWork
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.rivet import damage
from filedge_dagster.storage import open_folder

if TYPE_CHECKING:
    from filedge_dagster.pipeline.load.source import RowSource
    from filedge_dagster.pipeline.table import TargetTable


class RivetFormat(EntryFormat[Rivet]):
    survey: "rivet.RivetManifests | None" = None
    digest = ""
    """Of the folder, when it was surveyed."""

    @property
    def by_key(self) -> bool:
        return bool(self.entry.keys)

    def discover(self) -> Discovery:
        context, survey = self.context, self._look()
        with context.reading() as session:
            known, retry = session.sightings.known(), stale_refusals(context, session)
            if context.dest_table:  # Runs that were only verified load once the entry is given a table.
                retry.update(session.sightings.paths_with(Outcome.VERIFIED))
        discovery = Discovery(known=known, gone=list(known.keys() - {run.path for run in survey.runs}))
        sound = []
        for done, run in enumerate(survey.runs, 1):
            # What the manifests say of a run can change while its own files stay as they are.
            verdict = ascii([(finding.code, finding.severity, finding.path) for finding in run.findings])
            signatures = run.signature, hashlib.sha256(verdict.encode()).hexdigest()[:16]
            was = known.get(run.path)
            if not (run.ready or errors_in(run.findings)):
                context.result.waiting += 1
            elif run.path in retry or not was or (was.signature, was.sidecar_signature) != signatures:
                discovery.sightings.append(sighting := self._sight(run, *signatures))
                sound += [run] if run.manifest.committed_parts and not sighting.problem else []
            context.progress("Verifying", done, len(survey.runs))
        owner = provenance_of(survey.runs[-1]) if survey.runs else None
        discovery.reports.append(TopicReport(Topic.EXPORT, [Notice(f, "", owner) for f in survey.findings]))
        if discovery.sightings:
            self._report_damage(discovery)
            self._compare_schemas(discovery, sorted(sound, key=lambda run: run.ordered_at))
        context.result.files_scanned = len(survey.runs)
        context.result.bytes_processed = sum(run.size for run in survey.runs)
        return discovery

    def read_cache(self) -> "rivet.RivetManifests | None":
        return self.survey

    def use_read_cache(self, cache: "rivet.RivetManifests") -> None:
        self.survey = cache

    def verify(self, facts: Facts, deliveries: Mapping[str, Delivery]) -> list[Refusal]:
        new = (s for s in facts.arrivals if deliveries[s.delivery_id].state is not State.COMMITTED)
        return [refusal for sighting in new if (refusal := damage(sighting, facts))]

    def source(self, target: "TargetTable", *, dry_run: bool = False) -> "RowSource":
        from filedge_dagster.pipeline.load.rivet import RivetSource

        return RivetSource(self.context, self.entry, self.survey or self._look(), target)

    def pending_work(self) -> PendingWork:
        context = self.context
        files = _telling(self._list())
        digest = folder_digest(self.entry, files)
        with context.reading() as session:
            shown = session.state.get(ShownFolder)
            overdue = time.time() >= (shown.waiting_until or math.inf)
            behind = overdue or digest != shown.digest or backlog(context, session)
        return {None: digest} if behind and not unsettled_for(self.entry, context.folder, files) else {}

    def faults(self) -> list[Finding]:
        """All that is wrong with the export now and not acknowledged, whether or not a load has got to it."""
        with self.context.reading() as session:
            found = session.findings.standing(Topic.EXPORT, Topic.SCHEMA, Topic.SIDECAR)
            unfinished = session.deliveries.unfinished()
            seen = session.sightings.of([d.delivery_id for d in unfinished if not d.retracted])
        found += [finding for sightings in seen.values() for s in sightings for finding in s.findings]
        return list({str(finding): finding for finding in found}.values())

    def mark_shown(self) -> None:
        with self.context.writing() as session:
            waiting_until = self.survey.waiting_until if self.survey else None
            session.state.update(ShownFolder, digest=self.digest, waiting_until=waiting_until)

    def _look(self) -> "rivet.RivetManifests":
        survey, pause = self._survey()
        if pause and (survey.waiting or errors_in(survey.findings)):
            time.sleep(pause)
            survey, _ = self._survey()
        return survey

    def _survey(self) -> tuple["rivet.RivetManifests", float]:
        """Reads the manifests. Also returns how long the folder needs to settle."""
        context, entry, listing = self.context, self.entry, self._list()
        patience = entry.manifest_wait_seconds * context.wait_for_manifests
        if pause := unsettled_for(entry, context.folder, _telling(listing)):
            patience = max(patience, entry.settle_seconds)
        with cached_folder(context, listing) as folder:
            self.survey = rivet.read(folder, listing, entry.limits, keyset=entry.keyset, patience=patience)
        concealed = entry.concealed
        for run in self.survey.runs if concealed else ():
            rivet.conceal(run, lambda name: column_key(name) in concealed)
        self.digest = folder_digest(entry, _telling(listing))
        return self.survey, pause

    def _list(self) -> Listing:
        """Lists the export. One of many whose folder has gone is empty, as it is in an object store."""
        try:
            return self.context.folder.list()
        except Unavailable:
            if self.context.name in self.context.project.entries:
                raise
            above, _, name = self.entry.dir.rpartition("/")
            if name in open_folder(above, self.entry.storage_options).list(1).unscanned:
                raise
            return Listing({}, [], [])

    def _sight(self, run: "rivet.RivetRun", signature: str, verdict: str) -> Sighting:
        findings = list(run.findings)
        if all(finding.code == "record_count_mismatch" for finding in errors_in(findings)):
            findings += rivet.verify_run(self.context.folder, run, self.entry.limits)
        sighting = Sighting(run.path, run.content_hash, run.size, now(), signature, verdict)
        sighting.findings, sighting.provenance = list(dict.fromkeys(findings)), provenance_of(run)
        return sighting

    def _report_damage(self, discovery: Discovery) -> None:
        """No load has to judge a run that is in already, so damage to it stands, or clears, at once."""
        with self.context.reading() as session:
            deliveries = session.deliveries.get([sighting.content_hash for sighting in discovery.sightings])
        done = {
            id_
            for id_, d in deliveries.items()
            if d.state is State.COMMITTED and not (d.retracted or d.accepted)
        }
        again = [sighting for sighting in discovery.sightings if sighting.content_hash in done]
        notices = [Notice(finding, s.path, s.provenance) for s in again for finding in s.findings]
        discovery.reports.append(TopicReport(Topic.SIDECAR, notices, [sighting.path for sighting in again]))

    def _compare_schemas(self, discovery: Discovery, fresh: list["rivet.RivetRun"]) -> None:
        """Notes the columns of the newest run that was just verified, and how they differ from the last."""
        folder = self.context.folder
        with self.context.reading() as session:
            last = session.state.get(ExportSchema)
        if not fresh or (finished := fresh[-1].ordered_at.timestamp()) <= (last.finished or -math.inf):
            return
        if not (columns := rivet.run_schema(folder, fresh[-1])):
            return
        before = last.columns or (rivet.run_schema(folder, fresh[-2]) if fresh[1:] else None)
        changes = schema_changes(before, columns)
        discovery.state.append((ExportSchema(finished, list(columns), changes), ""))
        finding = Finding.warning(
            "schema_changed", folder.locate(fresh[-1].path), "; ".join(changes), fresh[-1].run_id
        )
        discovery.reports.append(TopicReport(Topic.SCHEMA, [Notice(finding)] if changes else []))


def _telling(listing: Listing) -> dict[str, FileInfo]:
    return {path: info for path, info in listing.files.items() if not rivet.layout.is_set_aside(path)}


def provenance_of(export: "rivet.RivetRun") -> Provenance:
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
        payload=export.payload,
    )
