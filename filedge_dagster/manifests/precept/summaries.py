"""What is kept of a run once its manifests are checked, so that they need not be read again."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.manifests.precept.details import ReadDetails
from filedge_dagster.manifests.precept.history import standing_findings
from filedge_dagster.manifests.precept.runs import PreceptAttempt, PreceptRun, PreceptWrite

UNSAVED = "unsaved"
"""The workflow of the runs that name none."""


class AttemptSummary(NamedTuple):
    number: int
    state: str
    started_at: datetime
    ended_at: datetime
    hashes: dict[str, str]
    """The SHA-256 of each of its manifests, by path."""
    sound: bool
    """Whether they all passed their checks."""


@dataclass(frozen=True)
class RunSummary:
    """A run's attempts, oldest first, and what they read and wrote."""

    id: str
    workflow: str
    admitted_at: datetime
    attempts: list[AttemptSummary]
    sources: list[tuple[str, str]]
    """The kind and the id of each data source."""
    write_nodes: dict[str, str | None]
    """The title of every write node by its id, whether or not it has written."""
    writes: list[PreceptWrite]
    findings_as_latest: list[Finding]
    findings_as_earlier: list[Finding]
    """The findings that still stand once the workflow has a later run."""
    signatures: dict[str, str]
    """A signature for each manifest, which changes when it or one of its reject files may have."""

    @property
    def recency(self) -> tuple[datetime, datetime, datetime, str]:
        return self.attempts[-1].started_at, self.attempts[-1].ended_at, self.admitted_at, self.id

    @property
    def is_reusable(self) -> bool:
        """Whether it can be reused while its files are unchanged. An error may be a passing read failure."""
        return not errors_in(self.findings_as_earlier)


def summarize(run: PreceptRun, signatures: dict[str, str]) -> RunSummary:
    nodes = [node for attempt in run.attempts for node in attempt.nodes]
    sources = (node.details.source for node in nodes if isinstance(node.details, ReadDetails))
    attempts = [_summarize(attempt) for attempt in run.attempts]
    return RunSummary(
        id=run.id,
        workflow=run.latest.header.workflow_id or UNSAVED,
        admitted_at=run.latest.header.admitted_at,
        attempts=attempts,
        sources=sorted({(source.kind, source.data_source_id) for source in sources if source}),
        write_nodes={node.id: node.title for node in nodes if node.type == "write"},
        writes=run.writes,
        findings_as_latest=standing_findings(run, is_latest=True),
        findings_as_earlier=standing_findings(run, is_latest=False),
        signatures={path: signatures.get(path, "") for attempt in attempts for path in attempt.hashes},
    )


def _summarize(attempt: PreceptAttempt) -> AttemptSummary:
    header, documents = attempt.header, attempt.documents
    hashes = {document.path: document.raw.sha256 for document in documents if document.raw}
    sound = all(document.sound for document in documents)
    return AttemptSummary(header.attempt, header.state, header.started_at, header.ended_at, hashes, sound)
