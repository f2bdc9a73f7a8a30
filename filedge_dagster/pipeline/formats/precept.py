"""The format of Precept entries: a manifest for each attempt at a workflow's run."""

from filedge_dagster.config.observed import Precept
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import precept
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat


class PreceptFormat(ObservedFormat[Precept]):
    reading: "precept.PreceptManifests | None" = None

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
