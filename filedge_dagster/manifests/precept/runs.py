"""Groups manifests into attempts, attempts into runs, and runs into workflows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from filedge_dagster.manifests.precept.details import ReadDetails, RouteDetails, WriteDetails
from filedge_dagster.manifests.precept.document import PreceptFile
from filedge_dagster.manifests.precept.model import PreceptManifest, PreceptNode, RunHeader

UNSAVED = "unsaved"


class WorkflowSource(NamedTuple):
    kind: str
    data_source_id: str


@dataclass(frozen=True)
class PreceptWrite:
    """A completed write. `attempt` made it, and `path` is the manifest that reports it."""

    run_id: str
    node_id: str
    attempt: int
    title: str | None
    target: str | None
    format: str | None
    publish: str | None
    rows: int | None
    model: str | None
    columns: list[tuple[str, str]]
    ended_at: datetime
    path: str
    sound: bool
    """Whether that manifest passed its checks."""

    @property
    def identity(self) -> tuple[str, str, int]:
        """Identifies the write, whichever attempt's manifest reports it."""
        return (self.run_id, self.node_id, self.attempt)


@dataclass(frozen=True)
class PreceptAttempt:
    """One attempt, from the documents of all its Manifest nodes."""

    documents: list[PreceptFile]

    @cached_property
    def manifests(self) -> list[PreceptManifest]:
        return [document.manifest for document in self.documents if document.manifest]

    @property
    def header(self) -> RunHeader:
        """The attempt's `run` object. If its manifests disagree, one that reports a failure is used."""
        return min((manifest.run for manifest in self.manifests), key=lambda run: run.state == "completed")

    @cached_property
    def nodes(self) -> list[PreceptNode]:
        """Each node once, in execution order."""
        nodes = {node.id: node for manifest in self.manifests for node in manifest.nodes}.values()
        return sorted(nodes, key=lambda node: node.stage) if len(self.manifests) > 1 else list(nodes)

    @property
    def failure(self) -> str | None:
        """What went wrong, with the failing node's error. None if the attempt completed."""
        run = self.header
        if run.state == "completed":
            return None
        causes = [
            f"node {node.id!r}{f' ({node.title})' if node.title else ''}: {node.error or node.status}"
            for node in self.nodes
            if node.status == "failed" or (node.status == "cancelled" and node.error)
        ]
        others = [run.error, *(stage.error for manifest in self.manifests for stage in manifest.stages)]
        causes += [
            error for error in dict.fromkeys(others) if error and not any(error in c for c in causes[:9])
        ]
        outcome = "failed" if run.state == "failed" else "was cancelled"
        return f"attempt {run.attempt} of run {run.id} {outcome}: {'; '.join(causes)}".removesuffix(": ")

    def node_table(self) -> list[dict[str, Any]]:
        """A JSON row for each node. A fused stage's `ms` is on its first node alone, so it adds up."""
        timed_stages = set()
        table = []
        for node in self.nodes:
            fused = bool(node.timing and node.timing.scope == "stage")
            ms = node.timing.ms if node.timing and node.status != "not_run" else None
            if fused and node.stage in timed_stages:
                ms = None
            elif fused and ms is not None:
                timed_stages.add(node.stage)
            row = node.model_dump(include={"id", "title", "type", "status", "stage", "rows", "approximate"})
            figures = {"ms": ms, "fused": fused, "rejects": node.rejects.total}
            table.append({**row, **figures, "model": node.model, "error": node.error})
        return table

    def metadata(self) -> dict[str, Any]:
        """Returns the attempt's metadata, apart from its nodes, as JSON values."""
        first = self.manifests[0]
        header = self.header.model_dump(mode="json")
        routes = {node.id: node.details for node in self.nodes if isinstance(node.details, RouteDetails)}
        reads = [node.details for node in self.nodes if isinstance(node.details, ReadDetails)]
        return {
            "run_id": header.pop("id"),
            **header,
            "node_ms": sum(row["ms"] or 0 for row in self.node_table()),
            "files_read": [file.path for read in reads for file in read.files],
            "route_branches": {name: route.branches for name, route in routes.items() if route.branches},
            "rejects": sum(node.rejects.total or 0 for node in self.nodes),
            "rejects_by_rule": {node.id: node.rejects.by_rule for node in self.nodes if node.rejects.by_rule},
            "restarts": [restart.model_dump(mode="json") for restart in first.restarts],
            "parameters": first.parameters or {},
            "leftovers": first.leftovers.model_dump(mode="json"),
        }


@dataclass(frozen=True)
class PreceptRun:
    """A run's attempts that have manifests, oldest first. The latest gives the run's state."""

    id: str
    attempts: list[PreceptAttempt]

    @property
    def latest(self) -> PreceptAttempt:
        return self.attempts[-1]

    @cached_property
    def writes(self) -> list[PreceptWrite]:
        """Each write once, from the earliest valid manifest that reports it, or else the earliest."""
        writes: dict[tuple[str, str, int], PreceptWrite] = {}
        for attempt in self.attempts:
            for document in attempt.documents:
                for write in _writes_in(document):
                    known = writes.setdefault(write.identity, write)
                    if write.sound and not known.sound:
                        writes[write.identity] = write
        return sorted(writes.values(), key=lambda write: write.attempt)


@dataclass(frozen=True)
class PreceptWorkflow:
    """Runs, ordered by the start of their latest attempt. Unsaved workflows are one, whose `id` is None."""

    id: str | None
    runs: list[PreceptRun]

    @property
    def name(self) -> str:
        return self.id or UNSAVED

    @property
    def latest(self) -> PreceptAttempt:
        return self.runs[-1].latest

    @property
    def sources(self) -> list[WorkflowSource]:
        reads = (node.details for node in self._nodes() if isinstance(node.details, ReadDetails))
        return sorted(
            {WorkflowSource(read.source.kind, read.source.data_source_id) for read in reads if read.source}
        )

    @property
    def write_nodes(self) -> dict[str, str | None]:
        """The title of every write node by its id, whether or not it has written yet."""
        return {node.id: node.title for node in self._nodes() if node.type == "write"}

    @property
    def writes(self) -> list[PreceptWrite]:
        """The writes of all runs, oldest first."""
        return sorted((write for run in self.runs for write in run.writes), key=lambda write: write.ended_at)

    def _nodes(self) -> Iterable[PreceptNode]:
        return (node for run in self.runs for attempt in run.attempts for node in attempt.nodes)


def workflows_of(documents: Iterable[PreceptFile]) -> list[PreceptWorkflow]:
    by_run: defaultdict[str, defaultdict[int, list[PreceptFile]]] = defaultdict(lambda: defaultdict(list))
    for document in documents:
        if document.manifest:
            by_run[document.manifest.run.id][document.manifest.run.attempt].append(document)
    runs = [
        PreceptRun(name, [PreceptAttempt(found[n]) for n in sorted(found)]) for name, found in by_run.items()
    ]
    by_workflow = defaultdict(list)
    for run in sorted(runs, key=_recency):
        name = run.latest.header.workflow_id
        by_workflow[name if name not in ("", UNSAVED) else None].append(run)
    return [
        PreceptWorkflow(name, by_workflow[name]) for name in sorted(by_workflow, key=lambda name: name or "")
    ]


def _recency(run: PreceptRun) -> tuple[datetime, datetime, datetime, str]:
    header = run.latest.header
    return (header.started_at, header.ended_at, header.admitted_at, run.id)


def _writes_in(document: PreceptFile) -> Iterable[PreceptWrite]:
    if not (manifest := document.manifest):
        return
    ends = {entry.attempt: entry.ended_at for entry in manifest.attempts}
    ends[manifest.run.attempt] = manifest.run.ended_at
    for node in manifest.nodes:
        if isinstance(details := node.details, WriteDetails) and node.status == "completed":
            attempt = details.written_in_attempt or manifest.run.attempt
            yield PreceptWrite(
                run_id=manifest.run.id,
                node_id=node.id,
                attempt=attempt,
                title=node.title,
                target=details.target,
                format=details.format,
                publish=details.publish,
                rows=details.rows,
                model=node.model,
                columns=[(column.name, column.type) for column in node.columns or ()],
                ended_at=ends.get(attempt) or manifest.run.started_at,
                path=document.path,
                sound=document.sound,
            )
