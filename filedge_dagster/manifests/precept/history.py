"""Checks the manifests of a run against each other, and selects those of its findings that stand."""

from collections import Counter
from collections.abc import Iterator

from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.documents import INCONSISTENT, capped
from filedge_dagster.manifests.precept.details import WriteDetails
from filedge_dagster.manifests.precept.runs import PreceptAttempt, PreceptRun


def standing_findings(run: PreceptRun, *, is_latest: bool) -> list[Finding]:
    """Returns the faults in a run's manifests and, if it is its workflow's latest run, its outcome."""
    findings = list(_outcome(run.latest)) if is_latest else []
    findings = capped([*findings, *_between_documents(run), *_between_writes(run)])
    for attempt in run.attempts:
        # A wrong trailer is often why an attempt failed, and the next one reads a mended file.
        overtaken = not (is_latest and attempt is run.latest) and attempt.header.state != "completed"
        rerun = overtaken and attempt is not run.latest
        findings += [
            finding
            for document in attempt.documents
            for finding in document.findings
            if not (overtaken and finding.code == "trailer_mismatch")
            if not (rerun and finding in document.restated)
        ]
    return findings


def _outcome(attempt: PreceptAttempt) -> Iterator[Finding]:
    path = attempt.documents[0].path
    if failure := attempt.failure:
        yield Finding.error(
            "run_not_successful", path, failure, f"{attempt.header.id} {attempt.header.attempt}"
        )
    paths = {node.id: d.path for d in attempt.documents if d.manifest for node in d.manifest.nodes}
    for node in attempt.nodes:
        rejects, path, name = node.rejects, paths[node.id], f"node {node.id!r}"
        key = f"{attempt.header.id} {node.id}"
        if rejects.total:
            rules = ", ".join(f"{rule}: {count:,}" for rule, count in rejects.by_rule.items())
            yield Finding.warning("rows_rejected", path, f"{name}: {rejects.total:,} rejects ({rules})", key)
        if rejects.file_status == "failed":
            yield Finding.error("reject_file_missing", path, f"{name}: writing its reject file failed", key)
        elif rejects.file_status == "unavailable" and rejects.total:
            yield Finding.warning("cannot_verify", path, f"{name}: its reject rows were unavailable", key)


def _between_documents(run: PreceptRun) -> Iterator[Finding]:
    documents = [(d.path, d.manifest) for attempt in run.attempts for d in attempt.documents if d.manifest]
    last_path, last = documents[-1]
    states = {entry.attempt: entry.state for entry in last.attempts} | {last.run.attempt: last.run.state}
    for path, manifest in documents[:-1]:
        state = states.get(manifest.run.attempt, manifest.run.state)
        for field, own, other in (
            ("run.workflowId", manifest.run.workflow_id, last.run.workflow_id),
            ("run.startedBy", manifest.run.started_by, last.run.started_by),
            ("run.admittedAt", manifest.run.admitted_at, last.run.admitted_at),
            ("parameters", manifest.parameters, last.parameters),
            ("run.state", manifest.run.state == "completed", state == "completed"),
        ):
            if own != other:
                name = "whether the attempt completed" if field == "run.state" else field
                yield Finding.error(INCONSISTENT, path, f"disagrees with {last_path} on {name}", field)


def _between_writes(run: PreceptRun) -> Iterator[Finding]:
    told = {(node.id, attempt.header.attempt): node for attempt in run.attempts for node in attempt.nodes}
    times: Counter[str] = Counter()
    for write in run.writes:
        node = told.get((write.node_id, write.attempt))
        if node and not (isinstance(node.details, WriteDetails) and node.status == "completed"):
            cause = f"written in attempt {write.attempt}, but that attempt's manifest says {node.status}"
            yield Finding.error(INCONSISTENT, write.path, f"node {write.node_id!r}: {cause}", write.node_id)
        times[write.node_id] += 1
        if times[write.node_id] == 2:
            cause = f"wrote again in attempt {write.attempt}, and should have been skipped"
            yield Finding.warning(
                "written_twice", write.path, f"node {write.node_id!r} {cause}", write.node_id
            )
