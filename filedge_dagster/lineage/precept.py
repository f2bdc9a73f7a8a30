"""The events of Precept's workflows and writes."""

from functools import partial

from filedge_dagster.core.redact import redact
from filedge_dagster.lineage.assets import AssetId, Metadata, MetadataColumns, MetadataRows
from filedge_dagster.lineage.events import AssetEvent, AssetHistory, Histories, folder_history, manifest_id
from filedge_dagster.manifests import precept
from filedge_dagster.pipeline.formats.precept import PreceptFormat

_WORKFLOW_VERSION = "workflow"
"""A workflow holds no data. A new version would leave "Unsynced" each write that a rerun rightly skips."""


def precept_histories(format: PreceptFormat) -> Histories:
    name, reading = format.context.name, format.reading
    facts = {**reading.summary, "workflows": MetadataRows(map(_workflow_row, reading.workflows))}
    histories = {manifest_id(name): folder_history(format.digest, facts)}
    for workflow in reading.workflows:
        attempts = [(run, attempt) for run in workflow.runs for attempt in run.attempts]
        events = (_attempt_event(format, run, attempt) for run, attempt in attempts)
        paths = {format.context.folder.locate(finding.path) for finding in workflow.findings}
        histories["workflow", name, workflow.name] = AssetHistory(list(filter(None, events)), paths=paths)
        reporters = {path: (run, attempt) for run, attempt in attempts for path in attempt.hashes}
        for node in workflow.write_nodes:
            history = histories["write", name, workflow.name, node] = AssetHistory()
            for write, changes in workflow.changes(node):
                id_ = f"{write.run_id}, attempt {write.attempt}"
                metadata = partial(_write, format, write, changes, *reporters[write.path])
                history.events.append(AssetEvent(id_, metadata, data_version=id_))
    return histories


def _workflow_row(workflow: "precept.PreceptWorkflow") -> Metadata:
    row: Metadata = {"workflow": workflow.name, "state": workflow.state}
    row |= dict.fromkeys(("run_id", "attempt", "ended_at"))
    for run in workflow.runs[-1:]:
        ended_at = run.attempts[-1].ended_at.isoformat(timespec="seconds")
        row |= {"run_id": run.id, "attempt": run.attempts[-1].number, "ended_at": ended_at}
    return row


def _attempt_event(
    format: PreceptFormat, run: "precept.RunSummary", attempt: "precept.AttemptSummary"
) -> AssetEvent | None:
    """Returns an attempt's event. One that completed has none while its manifests have an error."""
    id_, metadata = f"{run.id}, attempt {attempt.number}", partial(_attempt, format, attempt)
    if attempt.state != "completed":
        outcome = "failed" if attempt.state == "failed" else "was cancelled"
        return AssetEvent(id_, metadata, failure=f"Attempt {attempt.number} of run {run.id} {outcome}.")
    deliveries = partial(_deliveries, format, attempt)
    return AssetEvent(id_, metadata, _WORKFLOW_VERSION, deliveries=deliveries) if attempt.sound else None


def _deliveries(format: PreceptFormat, summary: "precept.AttemptSummary") -> dict[AssetId, Metadata]:
    """Returns what an attempt read from each of its sources."""
    attempt, by_source = format.attempt(summary), dict[AssetId, Metadata]()
    for node in attempt.nodes:
        if isinstance(details := node.details, precept.ReadDetails) and details.source:
            id_ = "source", "source", details.source.kind, details.source.data_source_id
            facts = by_source.setdefault(
                id_, {"workflow": attempt.header.workflow_id, "run_id": attempt.header.id}
            )
            facts.setdefault("rows_by_node", {})[node.id] = node.rows
            facts["files"] = [*facts.get("files", ()), *(file.path for file in details.files)][:100]
    return by_source


def _attempt(format: PreceptFormat, summary: "precept.AttemptSummary") -> Metadata:
    attempt = format.attempt(summary)
    facts = {"nodes": MetadataRows(attempt.node_table()), **attempt.metadata(), "error": attempt.failure}
    if attempt.failure:
        return facts
    # Overview shows a materialization until the next one, whatever has failed since, so it states no `state`.
    note = "The last attempt that succeeded. The check verified has the state of the latest one"
    return {"shows": note} | {key: value for key, value in facts.items() if key != "state"}


def _write(
    format: PreceptFormat,
    write: "precept.PreceptWrite",
    changes: list[str],
    run: "precept.RunSummary",
    summary: "precept.AttemptSummary",
) -> Metadata:
    attempt = format.attempt(summary)
    target_key = "dagster/table_name" if write.publish == "table" else "dagster/uri"
    # A manifest has no edges, so a column is followed only by its name.
    origins = MetadataRows(
        {"column": column, "first_node": node.id, "title": node.title, "type": node.type}
        for column, _ in write.columns
        if (node := attempt.first_nodes.get(column)) and node.id != write.node_id
    )
    return {
        "dagster/row_count": write.rows,
        "dagster/column_schema": MetadataColumns(write.columns),
        target_key: write.target and redact(write.target),
        "schema_changes": changes,
        "column_origins": origins,
        "sources": [f"{kind}/{source}" for kind, source in run.sources],
        "files_read": attempt.files_read[:100],
        "format": write.format,
        "publish": write.publish,
        "model": write.model,
        "run_id": write.run_id,
        "attempt": write.attempt,
        "written_at": write.ended_at.isoformat(timespec="seconds"),
    }
