"""Adds the assets of each kind of entry to its graph, from its config and its manifests."""

from collections.abc import Collection, Sequence
from typing import cast

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.core.findings import errors_in
from filedge_dagster.core.redact import redact, redact_url
from filedge_dagster.lineage.assets import AssetId, EntryGraph
from filedge_dagster.lineage.moose import node_metadata
from filedge_dagster.manifests import moose, precept, rivet

Sources = Sequence[tuple[str, str]]
"""The type and name of each source that the audit has seen."""


def draw_pipeline(graph: EntryGraph, sources: Sources, manifests: None) -> None:
    entry = cast(Pipeline, graph.entry)
    landed = graph.add(
        "landed",
        "landed",
        description="The files that have landed: hashed, deduplicated and checked against their sidecars.",
        kinds=["file", *filter(None, [entry.format])],
        upstream=graph.add_sources(sources),
        metadata={"dagster/uri": redact_url(entry.dir), "source_manifest": entry.source_manifest},
    )
    table = _add_table(graph, entry, landed, f"Each good file, loaded once ({entry.write_mode}).")
    graph.assets[table or landed].expected_interval = entry.expected_interval


def draw_rivet(graph: EntryGraph, sources: Sources, manifests: "rivet.RivetManifests | None") -> None:
    entry, runs = cast(Rivet, graph.entry), manifests.runs if manifests else []
    # One of many is drawn from the audit once it has run, and must look the same then.
    described = [] if graph.folder else runs
    export = graph.add(
        "export",
        *filter(None, [graph.folder, "export"]),
        description="A Rivet export. Every run is checked against the bytes of its parts.",
        kinds=["rivet", *(run.manifest.format for run in described[-1:])],
        upstream=graph.add_sources([*sources, *((redact(r.source[0]), redact(r.source[1])) for r in runs)]),
        metadata={"dagster/uri": redact_url(entry.dir)},
        locations=[entry.dir, *{run.manifest.destination.uri for run in described}],
    )
    table = _add_table(graph, entry, export, "Each verified Rivet run, loaded once.")
    graph.assets[table or export].expected_interval = entry.expected_interval


def draw_precept(graph: EntryGraph, sources: Sources, manifests: "precept.PreceptManifests | None") -> None:
    _add_manifest(graph)
    if not (manifests and manifests.workflows):
        return
    graph.complete = not errors_in(manifests.findings)
    for workflow in manifests.workflows:
        parent = graph.add(
            "workflow",
            workflow.name,
            description=f"Precept workflow {workflow.name}.",
            kinds=["precept"],
            upstream=graph.add_sources(workflow.sources),
            expected_interval=graph.entry.expected_interval,
        )
        for node, title in workflow.write_nodes.items():
            writes = workflow.writes.get(node, [])
            graph.add(
                "write",
                workflow.name,
                node,
                description=f"{title or node}: written by the workflow {workflow.name}.",
                kinds=["precept", *(write.format for write in writes[-1:] if write.format)],
                upstream=[parent],
                locations=list({write.target for write in writes if write.target}),
            )


def draw_moose(graph: EntryGraph, sources: Sources, lineage: "moose.MooseGraph | None") -> None:
    _add_manifest(graph)
    if lineage is None:
        return
    name, graph.complete = graph.name, not errors_in(lineage.faults)
    graph.fingerprint = {f"manifest {lineage.manifest.sha256[:12]}"} if lineage.manifest else set()
    graph.privacy_tags = {("node", name, node): tags for node, tags in lineage.tags().items()}
    graph.hidden_edges = [(("node", name, e.source), ("node", name, e.target)) for e in lineage.dropped_edges]
    for node in lineage.nodes.values():
        graph.add(
            "node",
            node.id,
            description=node.description,
            kinds=node.kinds,
            upstream=[("node", name, parent) for parent in lineage.parents(node.id)],
            group=node.group,
            metadata=node_metadata(lineage, node),
            code=node.code_ref,
        )


def draw_corpus(graph: EntryGraph, sources: Sources, databases: Collection[str] | None) -> None:
    _add_manifest(graph)
    graph.complete = bool(databases)
    for name in databases or ():
        text, interval = f"The documents in the database {name}.", graph.entry.expected_interval
        graph.add("database", name, description=text, kinds=["corpus"], expected_interval=interval)


def _add_table(graph: EntryGraph, entry: Pipeline | Rivet, parent: AssetId, text: str) -> AssetId | None:
    if not (entry.dest_table and entry.connector):
        return None
    kinds = [entry.connector.type]
    return graph.add("table", entry.dest_table, description=text, kinds=kinds, upstream=[parent])


def _add_manifest(graph: EntryGraph) -> None:
    """Adds the asset whose checks show what belongs to no workflow or database in the graph."""
    kind, uri = graph.entry.kind, {"dagster/uri": redact_url(graph.entry.dir)}
    text = f"Verifies the folder's {kind} manifests."
    graph.add("manifest", "manifest", description=text, kinds=[kind], metadata=uri)
    graph.complete = False
