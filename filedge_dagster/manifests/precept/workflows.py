"""Groups runs into workflows, and follows the columns of each write from run to run."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.masking import mask_text
from filedge_dagster.manifests.columns import schema_changes
from filedge_dagster.manifests.documents import capped
from filedge_dagster.manifests.precept.document import PreceptFile
from filedge_dagster.manifests.precept.runs import PreceptWrite
from filedge_dagster.manifests.precept.summaries import RunSummary

_WORKFLOW_ID = re.compile(
    r'"workflowId"\s*:\s*("(?:[^"\\\x00-\x1f]|\\["\\/]|\\u(?![dD]|0000)[0-9a-fA-F]{4}){1,500}")'
)


@dataclass(frozen=True)
class PreceptWorkflow:
    """A workflow's runs, ordered by the start of their latest attempt."""

    name: str
    runs: list[RunSummary] = field(default_factory=list)
    damaged: list[PreceptFile] = field(default_factory=list)
    """Its manifests that cannot be parsed."""

    @property
    def state(self) -> str:
        return self.runs[-1].attempts[-1].state if self.runs else "unknown"

    @property
    def sources(self) -> list[tuple[str, str]]:
        return sorted({source for run in self.runs for source in run.sources})

    @property
    def write_nodes(self) -> dict[str, str | None]:
        """The title of every write node by its id, whether or not it has written yet."""
        return {node: title for run in self.runs for node, title in run.write_nodes.items()}

    @cached_property
    def writes(self) -> dict[str, list[PreceptWrite]]:
        """The writes of all runs by node, oldest first."""
        by_node = defaultdict(list)
        for write in sorted((w for run in self.runs for w in run.writes), key=lambda write: write.ended_at):
            by_node[write.node_id].append(write)
        return dict(by_node)

    def changes(self, node: str) -> Iterator[tuple[PreceptWrite, list[str]]]:
        """Yields a node's sound writes, each with how its columns or its model differ from the last."""
        columns, model = None, None
        for write in (write for write in self.writes.get(node, ()) if write.sound):
            changes = schema_changes(columns, write.columns) if write.columns not in (columns, []) else []
            if model and write.model and model != write.model:
                changes.append(f"changed the model from {model} to {write.model}")
            yield write, changes
            columns, model = write.columns or columns, write.model or model

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings that stand: the latest attempt's outcome, faults in any manifest, and new columns."""
        findings = [finding for run in self.runs[-1:] for finding in run.findings_as_latest]
        findings += [finding for run in self.runs[:-1] for finding in run.findings_as_earlier]
        findings += [finding for document in self.damaged for finding in document.findings]
        latest = (last for node in self.writes for last in list(self.changes(node))[-1:])
        return findings + capped(
            Finding.warning("schema_changed", w.path, f"node {w.node_id!r}: {'; '.join(changes)}", w.node_id)
            for w, changes in latest
            if changes
        )


def workflows_of(runs: Iterable[RunSummary], damaged: Iterable[PreceptFile]) -> list[PreceptWorkflow]:
    """Returns the workflows by name.

    A damaged manifest belongs to the workflow that its text still names, or else to the one that has the
    other manifests in its folder.
    """
    workflows: dict[str, PreceptWorkflow] = {}
    by_folder = defaultdict(set)
    for run in sorted(runs, key=lambda run: run.recency):
        workflows.setdefault(run.workflow, PreceptWorkflow(run.workflow)).runs.append(run)
        for path in run.signatures:
            by_folder[path.rpartition("/")[0] or None].add(run.workflow)
    for document in damaged:
        named = _WORKFLOW_ID.search(document.raw.original) if document.raw else None
        owners = {mask_text(json.loads(named[1]))} if named else by_folder[posixpath.dirname(document.path)]
        if len(owners) == 1:
            (name,) = owners
            workflows.setdefault(name, PreceptWorkflow(name)).damaged.append(document)
    return [workflows[name] for name in sorted(workflows)]
