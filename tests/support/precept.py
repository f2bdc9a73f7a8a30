"""Builds sound Precept run manifests."""

import json

DETAILS = {
    "ingress": {},
    "fileWatcher": {"matchedFiles": ["drop/meters.csv"]},
    "read": {
        "source": {"dataSourceId": "meter_drop", "kind": "sftp"},
        "files": [{"path": "drop/meters.csv", "trailer": {"removed": 1, "declared": 50, "actual": 50}}],
        "decrypted": False,
        "onCastFailure": "reject",
    },
    "transform": {"evaluatedAs": "sql", "jsRules": []},
    "route": {"branches": {"north": 30, "default": 20}, "evaluatedAs": "sql"},
    "callAction": {
        "module": "grid/tariffs",
        "action": "Tariff.find",
        "calls": 3,
        "failedCalls": 0,
        "ledgerAnswered": 0,
        "driverRows": 30,
    },
    "loop": {"iterations": 30},
    "diff": {"base": "bills/last.csv", "added": 4, "removed": 1, "changed": 2},
    "value": {},
    "expression": {},
    "write": {
        "target": "s3://billing/north.csv",
        "format": "csv",
        "publish": "object",
        "rows": 30,
        "writtenInAttempt": 1,
        "skippedOnResume": False,
    },
}
STAGES = {"ingress": 0, "fileWatcher": 0, "read": 0, "transform": 1, "route": 1, "write": 3}


def manifest(run="run-1", attempt=1, state="completed", workflow="billing", day=1):
    """A document with one node of each type, whose id is its type. If it did not complete, `write` broke."""
    times = [(f"2026-03-{day:02}T{n:02}:00:00Z", f"2026-03-{day:02}T{n:02}:05:00Z") for n in range(attempt)]
    document = {
        "$schema": "https://example.org/run-manifest/1.0/manifest.json",
        "schemaVersion": "1.0",
        "manifest": {"nodeId": "record", "title": "Billing record"},
        "run": {
            "id": run,
            "attempt": attempt,
            "workflowId": workflow,
            "startedBy": None,
            "trigger": "rerun" if attempt > 1 else "watcher",
            "engine": "v2",
            "admittedAt": times[0][0],
            "startedAt": times[-1][0],
            "endedAt": times[-1][1],
            "state": state,
            "error": None,
        },
        "attempts": [
            {"attempt": n, "state": state if n == attempt else "failed", "startedAt": start, "endedAt": end}
            for n, (start, end) in enumerate(times, 1)
        ],
        "restarts": [{"generation": 2, "at": times[-1][0], "reason": "worker_lost"}],
        "parameters": {"month": "2026-02"},
        "nodes": [_node(kind) for kind in DETAILS],
        "stages": [
            {"index": 1, "status": "completed", "nodeIds": ["transform", "route"], "ms": 500}
            | {"peakBytes": 4096, "spillBytes": 0, "blocksDropped": 0, "error": None}
        ],
        "leftovers": {"runDatabase": {"expiresAt": times[-1][1]}, "tempPaths": ["t/1"], "stagingTables": []},
    }
    sink = node(document, "write")
    sink["details"]["writtenInAttempt"] = attempt
    if state != "completed":
        sink.update(status=state, rows=None, error="bucket is full", details=dict.fromkeys(sink["details"]))
    return add_up(document)


def node(document, node_id):
    return next(entry for entry in document["nodes"] if entry["id"] == node_id)


def add_up(document):
    """Make scope and totals fit the nodes."""
    nodes = document["nodes"]
    document["scope"] = {"nodeIds": [entry["id"] for entry in nodes]}
    document["totals"] = {
        "nodes": len(nodes),
        "nodesNotRun": sum(entry["status"] == "not_run" for entry in nodes),
        "rowsWritten": sum(entry["details"]["rows"] or 0 for entry in nodes if entry["type"] == "write"),
        "rejects": sum(entry["rejects"]["total"] for entry in nodes),
    }
    return document


def write(folder, document, name=None):
    """Save a document, by default at `<run>/attempt-<n>.json`."""
    path = folder / (name or f"{document['run']['id']}/attempt-{document['run']['attempt']}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def write_with_rejects(folder, document, count=2):
    """Save a document whose `read` has rejects, and return the path of their file."""
    name = f"{document['run']['id']}/attempt-{document['run']['attempt']}.rejects.read.ndjson"
    file = {"path": f"manifests/{name}", "format": "ndjson", "rows": count}
    node(document, "read")["rejects"].update(total=count, byRule={"as a date": count})
    node(document, "read")["rejects"].update(file=file, fileStatus="written")
    write(folder, add_up(document))
    row = {"rule": "as a date", "target": "day", "reason": "cast_failed", "source_ordinal": 7}
    (folder / name).write_text((json.dumps({**row, "source_key": {"meter": "private-77"}}) + "\n") * count)
    return folder / name


def _node(kind):
    plain = kind in ("ingress", "fileWatcher", "value", "expression")
    stage = STAGES.get(kind, 2)
    return {
        "id": kind,
        "title": f"The {kind}",
        "type": kind,
        "status": "completed",
        "stage": stage,
        "rows": 30,
        "approximate": False,
        "model": None if plain else "grid/meters/Reading",
        "schema": [{"name": "meter", "type": "VARCHAR"}] if plain else None,
        "timing": {"ms": 500, "scope": "stage"} if stage == 1 else {"ms": 10, "scope": "node"},
        "blocks": [{"name": "work", "startedAt": "2026-03-01T00:00:01Z", "ms": 1.5, "attrs": {}}],
        "rejects": {"total": 0, "byRule": {}, "file": None, "fileStatus": "none"},
        "error": None,
        "details": json.loads(json.dumps(DETAILS[kind])),
    }
