"""Groups manifests into attempts, and attempts into runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from filedge_dagster.manifests.precept.details import ReadDetails, RouteDetails, WriteDetails
from filedge_dagster.manifests.precept.document import PreceptFile
from filedge_dagster.manifests.precept.model import PreceptManifest, PreceptNode, RunHeader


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

    @cached_property
    def files_read(self) -> list[str]:
        reads = (node.details for node in self.nodes if isinstance(node.details, ReadDetails))
        return [file.path for read in reads for file in read.files]

    @cached_property
    def first_nodes(self) -> dict[str, PreceptNode]:
        """The first node, in execution order, whose schema has a column of each name."""
        return {column.name: node for node in reversed(self.nodes) for column in node.columns or ()}

    def metadata(self) -> dict[str, Any]:
        """Returns the attempt's metadata, apart from its nodes, as JSON values."""
        first = self.manifests[0]
        header = self.header.model_dump(mode="json")
        routes = {node.id: node.details for node in self.nodes if isinstance(node.details, RouteDetails)}
        return {
            "run_id": header.pop("id"),
            **header,
            "node_ms": sum(row["ms"] or 0 for row in self.node_table()),
            "files_read": self.files_read,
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


def runs_of(documents: Iterable[PreceptFile]) -> list[PreceptRun]:
    by_run: defaultdict[str, defaultdict[int, list[PreceptFile]]] = defaultdict(lambda: defaultdict(list))
    for document in documents:
        if document.manifest:
            by_run[document.manifest.run.id][document.manifest.run.attempt].append(document)
    return [
        PreceptRun(name, [PreceptAttempt(found[n]) for n in sorted(found)]) for name, found in by_run.items()
    ]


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
