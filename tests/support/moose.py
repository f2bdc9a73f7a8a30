"""Builds sound Moose lineage manifests."""

import json

ATTRS = {
    "connector": {"mode": "cdc", "schema_hash": "sha256:0f"},
    "workflow": {"kind": "task", "schedule": "15 2 * * *"},
    "ingest_api": {"route": "/ingest/rides", "version": "2", "auth": {"method": "jwt"}},
    "stream": {"partitions": 4, "retention_seconds": 3600},
    "transform": {
        "code_ref": {"repo": "https://example.org/city/bikes", "path": "app/clean.ts", "commit": "c0ffee"}
    },
    "dlq": {"backing": "table"},
    "sync": {"semantics": "at_least_once", "flush": {}, "offset_tracking": True},
    "table": {"physical_name": "rides_v2", "engine": "MergeTree", "order_by": "(ride_id)"},
    "external_table": {"provider": "debezium", "lifecycle": "externally_managed"},
    "materialized_view": {"target_table": "daily", "select_from": ["rides_v2", "external_table"]},
    "consumption_api": {
        "route": "/daily",
        "query_spec": {"params_schema_ref": "#/daily", "tables_referenced": ["materialized_view"]},
        "auth": {"method": "api_key"},
    },
    "openapi_spec": {"path": ".moose/openapi.yaml"},
    "client": {"kind": "dashboard"},
}
EDGES = [
    ("connector", "triggers", "workflow"),
    ("workflow", "produces", "ingest_api"),
    ("ingest_api", "publishes", "stream"),
    ("stream", "transforms", "transform"),
    ("transform", "dead_letters_to", "dlq"),
    ("transform", "syncs_to", "sync"),
    ("sync", "writes", "table"),
    ("table", "derives", "materialized_view"),
    ("external_table", "reads", "materialized_view"),
    ("materialized_view", "queries", "consumption_api"),
    ("consumption_api", "documents", "openapi_spec"),
    ("consumption_api", "serves", "client"),
]


def new_node(kind, node_id=None):
    attrs = json.loads(json.dumps(ATTRS[kind]))
    name = node_id or kind
    return {
        "id": name,
        "type": kind,
        "name": f"Bike {name}",
        "namespace": "bikes",
        "version": "1",
        "attrs": attrs,
    }


def new_edge(source, kind, target, **attrs):
    return {"from": source, "to": target, "type": kind, **({"attrs": attrs} if attrs else {})}


def manifest():
    """One node of each type, whose id is its type, joined from `connector` to `client`."""
    nodes, edges = [new_node(kind) for kind in ATTRS], [new_edge(*edge) for edge in EDGES]
    return {"version": "1.0", "namespace": "bikes", "nodes": nodes, "edges": edges}


def chain(length):
    """Streams `s0`, `s1`, … in a row."""
    edges = [new_edge(f"s{n}", "emits", f"s{n + 1}") for n in range(length - 1)]
    return {**manifest(), "nodes": [new_node("stream", f"s{n}") for n in range(length)], "edges": edges}


def node(document, node_id):
    return next(entry for entry in document["nodes"] if entry["id"] == node_id)


def edge(document, kind):
    return next(entry for entry in document["edges"] if entry["type"] == kind)


def write(folder, document, name="moose/lineage.manifest.json"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(document))
    return folder / name
