"""Applies a pipeline's `source_manifest` policy to the verdicts on its sidecars."""

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.ingest.steps import refusal

MISCOUNT = "record_count_mismatch"


class Policy:
    def __init__(self, pipeline: Pipeline, folder: Folder) -> None:
        self._required = pipeline.source_manifest == "required"
        self._folder = folder

    def enforce(self, sighting: Sighting, records: int | None = None) -> None:
        """Raises `BadInput` if the sidecar is required and wrong. Give `records` once they are counted."""
        if records is not None and (cause := sighting.provenance.miscount(records)):
            where = self._folder.locate(sighting.path + SIDECAR_SUFFIX)
            others = [finding for finding in sighting.findings if finding.code != MISCOUNT]
            sighting.findings = [*others, Finding.error(MISCOUNT, where, cause)]
        if self._required and sighting.findings and (problem := sighting.problem):
            raise refusal(problem)
