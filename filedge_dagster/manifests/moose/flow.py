"""Points edges in the direction that data flows, and drops those that would close a cycle."""

from collections.abc import Mapping

from filedge_dagster.core.graph import break_cycles
from filedge_dagster.manifests.moose.graph import MooseEdge
from filedge_dagster.manifests.moose.nodes import MooseNode

_STORES = ("table", "external_table", "stream", "dlq")
# A cycle loses its edge of lowest priority. The types that are not listed have the highest.
_PRIORITY = {"retries_from": 0, "backfills": 1, "dead_letters_to": 2, "triggers": 3, "documents": 3}


def arrange(
    edges: list[MooseEdge], nodes: Mapping[str, MooseNode]
) -> tuple[list[MooseEdge], list[MooseEdge]]:
    """The edges to draw, and the dropped ones."""
    inputs = {node.id: names for node in nodes.values() if (names := _inputs(node))}
    turned = [
        edge._replace(source=edge.target, target=edge.source, turned=True)
        if edge.type in ("reads", "queries", "derives") and _points_upstream(edge, nodes, inputs)
        else edge
        for edge in edges
    ]
    return break_cycles(
        turned, lambda edge: (edge.source, edge.target), lambda edge: _PRIORITY.get(edge.type, 4)
    )


def _points_upstream(edge: MooseEdge, nodes: Mapping[str, MooseNode], inputs: Mapping[str, set[str]]) -> bool:
    """Whether the edge points against the flow of data, as in "the view reads the table"."""

    def feeds(first: MooseNode, second: MooseNode) -> bool:
        is_view = first.sound and first.type == "materialized_view"
        fills = is_view and first.attrs["target_table"] in _names(second)
        return fills or not _names(first).isdisjoint(inputs.get(second.id, set()))

    source, target = nodes[edge.source], nodes[edge.target]
    if feeds(source, target):
        return False
    if feeds(target, source):
        return True
    if edge.type == "derives":
        return False
    if source.type == "client":
        return target.type != "client"
    if target.type == "materialized_view":
        return source.type not in (*_STORES, "materialized_view")
    return target.type in _STORES and source.type not in _STORES


def _inputs(node: MooseNode) -> set[str] | None:
    """The tables that a view or an API says it reads, with and without their database."""
    if node.sound and node.type == "materialized_view":
        names = node.attrs["select_from"]
    elif node.sound and node.type == "consumption_api":
        names = node.attrs["query_spec"]["tables_referenced"]
    else:
        return None
    return {*names, *(name.rpartition(".")[2] for name in names)}


def _names(node: MooseNode) -> set[str]:
    physical = node.attrs.get("physical_name")
    return {node.id, node.name, physical if isinstance(physical, str) else node.id}
