"""Checks one run manifest for consistency. Each rule yields a message and a key for each breach."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from filedge_dagster.manifests.precept.details import (
    CallDetails,
    ReadDetails,
    TransformDetails,
    WriteDetails,
)
from filedge_dagster.manifests.precept.model import PreceptManifest, PreceptNode

BLOCKS_PER_STAGE = 100

Breach = tuple[str, str]
"""The message and the key of a finding. The key names the field at fault."""


def misnumberings(manifest: PreceptManifest, minor: int) -> Iterator[Breach]:
    """Yields the breaches in attempt numbers and states. A rerun's manifest supersedes these."""
    yield from _attempts(manifest, minor)
    for node in manifest.nodes:
        yield from _of_node(node, _write(node, manifest.run.attempt))


def breaches(manifest: PreceptManifest) -> Iterator[Breach]:
    """Yields the breaches in scope, totals, stages and nodes."""
    yield from _scope(manifest)
    yield from _totals(manifest)
    yield from _stages(manifest)
    yield from _decryption(manifest)
    for node in manifest.nodes:
        found = (*_columns(node, manifest), *_status(node, manifest), *_details(node), *_rejects(node))
        yield from _of_node(node, found)


def _of_node(node: PreceptNode, found: Iterable[Breach]) -> Iterator[Breach]:
    return ((f"node {node.id!r}: {message}", f"{node.id}.{field}") for message, field in found)


def wrong_times(manifest: PreceptManifest) -> Iterator[Breach]:
    """Yields the times that are stated twice and differ. They change no count, so they are only warnings."""
    run, span = manifest.run, (manifest.run.started_at, manifest.run.ended_at)
    for entry in manifest.attempts:
        if entry.attempt == 1 and entry.started_at != run.admitted_at:
            yield "run.admittedAt is not the start of attempt 1", "run.admittedAt"
        if entry.attempt == run.attempt and (entry.started_at, entry.ended_at) != span:
            yield f"run and attempts give different times for attempt {run.attempt}", "run.startedAt"
    for earlier, later in pairwise(manifest.attempts):
        if later.started_at < (earlier.ended_at or earlier.started_at):
            yield (
                f"attempt {later.attempt} starts before attempt {earlier.attempt} ends",
                f"attempts.{later.attempt}",
            )
    times = defaultdict(set, {stage.index: {stage.ms} for stage in manifest.stages if stage.ms})
    for node in manifest.nodes:
        if node.status == "completed" and node.timing and node.timing.scope == "stage" and node.timing.ms:
            times[node.stage].add(node.timing.ms)
    for index, stated in times.items():
        if len(stated) > 1:
            yield f"stage {index} and its fused nodes give different times", f"stages.{index}"


def _attempts(manifest: PreceptManifest, minor: int) -> Iterator[Breach]:
    run = manifest.run
    numbers = sorted(entry.attempt for entry in manifest.attempts)
    if len(numbers) != run.attempt or numbers != list(range(1, len(numbers) + 1)):
        yield f"attempts lists {numbers[:20]}, but must list each of 1 to {run.attempt} once", "attempts"
    for entry in manifest.attempts:
        key = f"attempts.{entry.attempt}"
        if entry.attempt == run.attempt and entry.state != run.state:
            yield f"run.state is {run.state}, but attempts says {entry.state}", "run.state"
        if entry.attempt < run.attempt and entry.state == "completed":
            yield f"attempt {entry.attempt} completed, and a completed run cannot be rerun", f"{key}.state"
        if entry.ended_at and entry.ended_at < entry.started_at:
            yield f"attempt {entry.attempt} ends before it starts", f"{key}.endedAt"
    if run.ended_at < run.started_at:
        yield "run.endedAt is before run.startedAt", "run.endedAt"
    if (run.trigger == "rerun") != (run.attempt > 1):
        rule = "it is rerun exactly after the first"
        yield f"run.trigger is {run.trigger} in attempt {run.attempt}; {rule}", "run.trigger"
    elif run.trigger == "ui" and minor == 0:
        yield "run.trigger ui is not sent in version 1.0", "run.trigger"


def _scope(manifest: PreceptManifest) -> Iterator[Breach]:
    entries, scope = Counter(node.id for node in manifest.nodes), Counter(manifest.scope.node_ids)
    for name, ids in (("nodes", entries), ("scope.nodeIds", scope)):
        for node in (node for node, count in ids.items() if count > 1):
            yield f"{name} lists {node!r} {ids[node]} times", f"{name}.{node}"
    for node in (node for node in entries + scope if (node in entries) != (node in scope)):
        fault = "is in scope but has no entry" if node in scope else "has an entry but is not in scope"
        yield f"node {node!r} {fault}", f"{node}.scope"


def _totals(manifest: PreceptManifest) -> Iterator[Breach]:
    totals, nodes = manifest.totals, manifest.nodes
    for name, stated, counted in (
        ("nodes", totals.nodes, len(nodes)),
        ("nodesNotRun", totals.nodes_not_run, sum(node.status == "not_run" for node in nodes)),
        ("rejects", totals.rejects, sum(node.rejects.total or 0 for node in nodes)),
    ):
        if stated != counted:
            yield f"totals.{name} is {stated:,}, but the nodes add up to {counted:,}", f"totals.{name}"
    writes = [(node.status, node.details) for node in nodes if isinstance(node.details, WriteDetails)]
    done = [write for status, write in writes if status == "completed"]
    # The format leaves open whether writes that were skipped, or that failed midway, are counted.
    fresh = sum(write.rows or 0 for write in done if not write.skipped_on_resume)
    skipped = sum(write.rows or 0 for write in done if write.skipped_on_resume)
    broken = sum(write.rows or 0 for status, write in writes if status != "completed")
    written = totals.rows_written
    if any(write.rows is None for write in done) and (written is None or written >= fresh):
        return
    if written not in (fresh, fresh + skipped, fresh + broken, fresh + skipped + broken):
        stated_rows = "null" if written is None else f"{written:,}"
        yield (
            f"totals.rowsWritten is {stated_rows}, but the writes add up to {fresh + skipped:,}",
            "totals.rowsWritten",
        )


def _stages(manifest: PreceptManifest) -> Iterator[Breach]:
    nodes = {node.id: node for node in manifest.nodes}
    indexes = Counter(stage.index for stage in manifest.stages)
    for index in (index for index, count in indexes.items() if count > 1):
        yield f"stages lists stage {index} {indexes[index]} times", f"stages.{index}"
    for stage in manifest.stages:
        members = [nodes[name] for name in stage.node_ids if name in nodes]
        if not members:
            yield f"stage {stage.index} has no node in scope", f"stages.{stage.index}.nodeIds"
        for node in members:
            if node.stage != stage.index:
                yield (
                    f"stage {stage.index} lists node {node.id!r}, whose stage is {node.stage}",
                    f"{node.id}.stage",
                )
    # Fused nodes may each repeat the blocks of their stage.
    blocks: defaultdict[int, Counter[object]] = defaultdict(Counter)
    for node in manifest.nodes:
        for block, count in Counter((b.name, b.started_at, b.ms) for b in node.blocks).items():
            blocks[node.stage][block] = max(count, blocks[node.stage][block])
    for index, counts in blocks.items():
        if counts.total() > BLOCKS_PER_STAGE:
            yield (
                f"stage {index} has {counts.total():,} blocks; the most is {BLOCKS_PER_STAGE}",
                f"blocks.{index}",
            )


def _decryption(manifest: PreceptManifest) -> Iterator[Breach]:
    flags = {node.details.decrypted for node in manifest.nodes if isinstance(node.details, ReadDetails)}
    if True in flags and False in flags:
        yield "the reads disagree on decrypted, which holds for the whole run", "decrypted"
    for node in manifest.nodes if True in flags else ():
        if node.rejects.file_status == "written":
            yield f"node {node.id!r}: reject rows were written though the run read decrypted input", node.id


def _columns(node: PreceptNode, manifest: PreceptManifest) -> Iterator[Breach]:
    if node.model is not None and node.columns is not None:
        yield "has both a model and a schema", "model"
    if node.model is not None and not re.fullmatch(r"[^/]+/[^/]+/[^/]+", node.model):
        yield f"model {node.model!r} is not of the form vendor/name/Model", "model.form"
    if node.model is not None and node.type in ("value", "expression", "fileWatcher", "ingress"):
        yield f"a node of type {node.type} has no model", "type"
    # After the first attempt, a completed node may have run in an earlier one.
    ran_here = manifest.run.attempt == 1 and node.status == "completed" and node.rows is not None
    if ran_here and node.model is None and node.columns is None:
        yield "ran, but has neither a model nor a schema", "schema"


def _status(node: PreceptNode, manifest: PreceptManifest) -> Iterator[Breach]:
    if node.status == "failed" and manifest.run.state == "completed":
        yield "failed, but run.state is completed", "status"
    if node.status != "not_run":
        return
    stated = {"rows": node.rows, "schema": node.columns, "rejects": node.rejects.total or None}
    for name, field in type(node.details).model_fields.items():
        value = getattr(node.details, name)
        stated[f"details.{field.alias}"] = None if value == [] else value
    yield from ((f"did not run, but has {name}", name) for name, value in stated.items() if value is not None)


def _details(node: PreceptNode) -> Iterator[Breach]:
    details = node.details
    if isinstance(details, TransformDetails) and details.evaluated_as in ("sql", "js"):
        expected = int(details.evaluated_as == "js")
        if len(details.js_rules) != expected:
            yield (
                f"ran as {details.evaluated_as}, so jsRules must have {('no', 'one')[expected]} entry",
                "jsRules",
            )
    if isinstance(details, CallDetails):
        if (details.module is None) != (details.action is None):
            yield "module and action must both be set or both be null", "module"
        made = None if details.calls is None else details.calls + (details.ledger_answered or 0)
        if made is not None and (details.failed_calls or 0) > made:
            yield f"{details.failed_calls:,} calls failed, of {made:,} made", "failedCalls"


def _write(node: PreceptNode, attempt: int) -> Iterator[Breach]:
    if not isinstance(node.details, WriteDetails):
        return
    written_in = node.details.written_in_attempt
    if node.details.skipped_on_resume:
        if node.status != "completed":
            yield f"was skipped on resume, so its status must be completed, not {node.status}", "status"
        if written_in is None or written_in >= attempt:
            yield "was skipped on resume, so writtenInAttempt must be an earlier attempt", "writtenInAttempt"
    elif written_in not in (None, attempt):
        yield f"was not skipped, so writtenInAttempt must be {attempt}, not {written_in}", "writtenInAttempt"


def _rejects(node: PreceptNode) -> Iterator[Breach]:
    rejects, total = node.rejects, node.rejects.total or 0
    if sum(rejects.by_rule.values()) != total:
        yield f"rejects.total is {total:,}, but byRule adds up to {sum(rejects.by_rule.values()):,}", "byRule"
    if rejects.file_status == "written" and rejects.file is None:
        yield "rejects.fileStatus is written, but rejects.file is null", "rejects.file"
    if rejects.file_status != "written" and rejects.file is not None:
        yield f"rejects.fileStatus is {rejects.file_status}, but rejects.file is set", "rejects.file"
    if rejects.file_status == ("none" if total else "written"):
        yield f"rejects.fileStatus is {rejects.file_status}, but rejects.total is {total:,}", "fileStatus"
    if rejects.file and rejects.file.format != "ndjson":
        yield f"rejects.file.format is {rejects.file.format!r}, not ndjson", "rejects.file.format"
