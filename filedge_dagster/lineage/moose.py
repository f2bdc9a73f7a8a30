"""The events of a Moose manifest, and the metadata of its nodes."""

from filedge_dagster.core.findings import errors_in
from filedge_dagster.lineage.assets import AssetId, Metadata, MetadataRows
from filedge_dagster.lineage.describe import ROWS_SHOWN
from filedge_dagster.lineage.events import AssetEvent, AssetHistory, Histories, NodeState, manifest_id
from filedge_dagster.lineage.keys import short_hash
from filedge_dagster.manifests import moose
from filedge_dagster.pipeline.formats.moose import MooseFormat

_ROUTES = 200
"""How many serving nodes show the routes of their tagged data. Each route costs a search of the graph."""


def node_metadata(lineage: "moose.MooseGraph", node: "moose.MooseNode") -> Metadata:
    """Returns a node's metadata. A client, such as a dashboard, also lists what is upstream of it."""
    if node.type != "client":
        return lineage.metadata(node.id)
    upstream = MetadataRows({"node": above.id, "type": above.type} for above in lineage.upstream(node.id))
    return {**lineage.metadata(node.id), "upstream": upstream}


def moose_histories(format: MooseFormat) -> Histories:
    lineage, id_ = format.reading, manifest_id(format.context.name)
    if not lineage.manifest or errors_in(lineage.faults):
        return {id_: AssetHistory()}
    # Tags that arrive over links change the metadata, though the manifest stays as it is.
    version = lineage.manifest.sha256
    event = f"{version} {short_hash(ascii(sorted(format.arriving.items())))}" if format.arriving else version
    return {id_: AssetHistory(current=AssetEvent(event, lambda: _manifest(format), version))}


def node_states(format: MooseFormat) -> dict[AssetId, NodeState]:
    """Returns what each node's page should show now. A broken manifest changes none."""
    lineage, states, routes_left = format.reading, dict[AssetId, NodeState](), _ROUTES
    if errors_in(lineage.faults):
        return {}
    tags = lineage.tags(format.arriving)
    for node in lineage.nodes.values():
        facts, held = node_metadata(lineage, node), sorted(tags.get(node.id, ()))
        if held:
            facts["privacy_tags"] = held
        if held and node.group == "serving" and (routes_left := routes_left - 1) >= 0:
            routes = {tag: lineage.route(node.id, tag, tags, format.arriving) for tag in held[:5]}
            facts["privacy_routes"] = MetadataRows({"tag": tag, "route": way} for tag, way in routes.items())
        states["node", format.context.name, node.id] = NodeState(facts, bool(held) or "auth" in facts)
    return states


def _manifest(format: MooseFormat) -> Metadata:
    lineage = format.reading
    tags = lineage.tags(format.arriving)
    holders = [node for node in lineage.nodes.values() if node.id in tags]
    holders.sort(key=lambda node: (not node.is_open_api, node.group != "serving", node.group != "storage"))
    tagged_data = MetadataRows(
        {"node": node.id, "type": node.type, "tags": ", ".join(sorted(tags[node.id])), "auth": node.auth}
        for node in holders[:ROWS_SHOWN]
    )
    dropped = MetadataRows({"from": e.source, "to": e.target, "type": e.type} for e in lineage.dropped_edges)
    facts = {"tagged_nodes": len(holders), "tagged_data": tagged_data, "dropped_edges": dropped}
    return {**lineage.summary, **facts}
