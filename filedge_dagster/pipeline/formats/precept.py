"""The format of Precept entries: a manifest for each attempt at a workflow's run."""

from filedge_dagster.config.observed import Precept
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import precept
from filedge_dagster.pipeline.discover.summaries import load_summaries, store_summaries
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat


class PreceptFormat(ObservedFormat[Precept]):
    reading: "precept.PreceptManifests"

    def observe(self, folder: Folder, listing: Listing, recorded: dict[str, str]) -> Observation:
        context = self.context
        with context.reading() as session:
            stored = load_summaries(session, precept.RunSummary, context.config)
        known = [
            run
            for run in stored.values()
            if all(attempt.hashes.items() <= recorded.items() for attempt in run.attempts)
        ]
        self.reading = reading = precept.read(folder, listing, self.entry.limits, known)
        self._source, self._attempts = (folder, listing), dict[tuple[str, ...], "precept.PreceptAttempt"]()
        reusable = {run.id: run for run in reading.runs if run.is_reusable}
        with context.writing() as session:
            store_summaries(session, reusable, stored, context.config)
        owners = {raw.path: Provenance(producer="precept") for raw in reading.manifests}
        for workflow in reading.workflows:
            owner = Provenance(None, "precept", workflow.name, "precept")
            owners |= {document.path: owner for document in workflow.damaged if document.raw}
            for run in workflow.runs:
                for attempt in run.attempts:
                    times = attempt.started_at.isoformat(), attempt.ended_at.isoformat()
                    owner = Provenance("1.0", "precept", workflow.name, "precept", run.id, *times)
                    owners |= dict.fromkeys(attempt.hashes, owner)
        return Observation(owners, reading.manifests, reading.findings)

    def attempt(self, summary: "precept.AttemptSummary") -> "precept.PreceptAttempt":
        """Returns all that an attempt's manifests say. Those of an unchanged run are opened only now."""
        if (paths := tuple(summary.hashes)) not in self._attempts:
            self._attempts[paths] = precept.PreceptAttempt([self._document(path) for path in paths])
        return self._attempts[paths]

    def _document(self, path: str) -> "precept.PreceptFile":
        folder, listing = self._source
        document = self.reading.documents.get(path)
        document = document or precept.load(folder, listing, path, self.entry.limits, True, rejects=False)
        if not (document and document.manifest):
            raise Unavailable("landing_unavailable", f"{folder.locate(path)}: changed while it was read")
        return document
