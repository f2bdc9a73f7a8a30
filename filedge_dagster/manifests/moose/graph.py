"""The graph of one Moose manifest, and the flow of its privacy tags."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.graph import spread_tags
from filedge_dagster.manifests.documents import FINDINGS_PER_CODE, RawManifest, capped, digest_key
from filedge_dagster.manifests.moose.nodes import MooseNode

TagsByNode = Mapping[str, Collection[str]]
MOST_UPSTREAM = 100
_ROUTES_SHOWN = 3
_HOPS_SHOWN = 8


class MooseEdge(NamedTuple):
    """An edge from `source` to `target`, the way the data flows. `turned` if it was written the other way."""

    source: str
    target: str
    type: str
    privacy_tags: tuple[str, ...] = ()
    retention_days: float | None = None
    encryption: str | None = None
    schema_from_hash: str | None = None
    schema_to_hash: str | None = None
    turned: bool = False

    def as_json(self) -> dict[str, Any]:
        """The fields that are set."""
        fields = {
            **self._asdict(),
            "privacy_tags": list(self.privacy_tags) or None,
            "turned": self.turned or None,
        }
        return {name: value for name, value in fields.items() if value is not None}


class PrivacyReport(NamedTuple):
    """The tags of each node that has any, and the `pii_exposed` warnings."""

    tags: dict[str, frozenset[str]]
    findings: list[Finding]


@dataclass(frozen=True)
class MooseGraph:
    """As much of the graph as could be read. `edges` has no cycle; `dropped_edges` would have closed one."""

    path: str
    manifest: RawManifest | None
    faults: list[Finding]
    """The findings other than those of `privacy`."""
    namespace: str | None = None
    nodes: dict[str, MooseNode] = field(default_factory=dict)
    edges: list[MooseEdge] = field(default_factory=list)
    dropped_edges: list[MooseEdge] = field(default_factory=list)

    @cached_property
    def findings(self) -> list[Finding]:
        """All findings, assuming that no privacy tags arrive over links from other entries."""
        return self.faults + self.privacy().findings

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "namespace": self.namespace,
            "nodes": len(self.nodes),
            "edges": len(self._all_edges),
            "dropped_edges": len(self.dropped_edges),
            "privacy_tags": sorted({tag for edge in self._all_edges for tag in edge.privacy_tags}),
        }

    def parents(self, node_id: str) -> list[str]:
        """The nodes to draw directly upstream of this one."""
        edges = self._arriving.get(node_id, ())
        return list(dict.fromkeys(edge.source for edge, dropped in edges if not dropped))

    def metadata(self, node_id: str) -> dict[str, Any]:
        """The node's own metadata, with the policies, schemas and dropped edges that arrive at it."""
        edges = self._arriving.get(node_id, ())
        found = {
            "retention_days": {e.source: e.retention_days for e, _ in edges if e.retention_days is not None},
            "encryption": {e.source: e.encryption for e, _ in edges if e.encryption},
            "incoming_edges": [edge.as_json() for edge, dropped in edges if not dropped],
            "dropped_edges": [edge.as_json() for edge, dropped in edges if dropped],
        }
        return {**self.nodes[node_id].metadata, **{name: value for name, value in found.items() if value}}

    def upstream(self, node_id: str) -> list[MooseNode]:
        """Returns the nodes from which data flows to this one, nearest first, up to `MOST_UPSTREAM`."""
        found, seen = [node_id], {node_id}
        for node in found:
            if len(found) > MOST_UPSTREAM:
                break
            found += (parents := [parent for parent in self.parents(node) if parent not in seen])
            seen.update(parents)
        return [self.nodes[node] for node in found[1 : MOST_UPSTREAM + 1]]

    def tags(self, arriving: TagsByNode | None = None) -> dict[str, frozenset[str]]:
        """Follows the edges' tags downstream, and those `arriving` at nodes over links from outside.

        Dropped edges count, since data flows over them though they are not drawn.
        """
        own = defaultdict(
            set, {node: set(tags) for node, tags in (arriving or {}).items() if node in self.nodes}
        )
        for edge in self._all_edges:
            if edge.privacy_tags:
                own[edge.target].update(edge.privacy_tags)
        return spread_tags(((edge.source, edge.target) for edge in self._all_edges), own)

    def privacy(self, arriving: TagsByNode | None = None) -> PrivacyReport:
        """Returns where tagged data goes, and a warning with its route wherever it is exposed."""
        tags, findings = self.tags(arriving), []
        for count, (finding, node, held) in enumerate(self._exposures(tags) if tags else ()):
            shown = sorted(held)[:_ROUTES_SHOWN] if count < FINDINGS_PER_CODE else ()
            routes = dict.fromkeys(self.route(node, tag, tags, arriving) for tag in shown)
            text = "".join(f". Route: {route}" for route in routes if route != node)
            findings.append(replace(finding, message=finding.message + text))
        return PrivacyReport(tags, capped(findings))

    def route(
        self, node_id: str, tag: str, tags: Mapping[str, frozenset[str]], arriving: TagsByNode | None = None
    ) -> str:
        """Returns the shortest way to a node from the edge, or the link, that first gave its data a tag."""
        toward: dict[str, str | None] = {node_id: None}
        queue, start = [node_id], None
        for node in queue:
            edges = [edge for edge, _ in self._arriving.get(node, ())]
            origins = ["a link"] if tag in (arriving or {}).get(node, ()) else []
            origins += [e.source for e in edges if tag in e.privacy_tags]
            if first := next((origin for origin in origins if tag not in tags.get(origin, ())), None):
                start = [first, node]
                break
            start = [origins[0], node] if origins else start  # On a cycle, no edge is the first.
            for edge in edges:
                if edge.source not in toward and tag in tags.get(edge.source, ()):
                    toward[edge.source] = node
                    queue.append(edge.source)
        steps = start or [node_id]
        while following := toward[steps[-1]]:
            steps.append(following)
        if len(steps) > 2 * _HOPS_SHOWN + 1:
            steps[_HOPS_SHOWN:-_HOPS_SHOWN] = [f"({len(steps) - 2 * _HOPS_SHOWN:,} more)"]
        return " → ".join(steps)

    def _exposures(self, tags: Mapping[str, frozenset[str]]) -> Iterator[tuple[Finding, str, set[str]]]:
        """Yields each `pii_exposed` warning, with the node that the data has reached, and its tags.

        The warnings' keys hold the tags, so a new tag is a new finding.
        """
        served: defaultdict[str, set[str]] = defaultdict(set)
        for edge in self._all_edges:
            if edge.encryption == "none" and (carried := {*edge.privacy_tags, *tags.get(edge.source, ())}):
                cause = (
                    f"{_named(carried)} goes from {edge.source!r} to {edge.target!r} with encryption: none"
                )
                key = digest_key((edge.source, edge.target, sorted(carried)))
                yield Finding.warning("pii_exposed", self.path, cause, key), edge.source, carried
            if edge.privacy_tags and self.nodes[edge.source].type == "consumption_api":
                served[edge.source].update(edge.privacy_tags)
        for node in self.nodes.values():
            if node.is_open_api and (held := {*tags.get(node.id, ()), *served.get(node.id, ())}):
                cause = f"{_named(held)} reaches {node.id!r}, an API without auth"
                key = digest_key((node.id, sorted(held)))
                yield Finding.warning("pii_exposed", self.path, cause, key), node.id, held

    @cached_property
    def _all_edges(self) -> list[MooseEdge]:
        return self.edges + self.dropped_edges

    @cached_property
    def _arriving(self) -> dict[str, list[tuple[MooseEdge, bool]]]:
        arriving = defaultdict(list)
        for place, edge in enumerate(self._all_edges):
            arriving[edge.target].append((edge, place >= len(self.edges)))
        return arriving


def _named(tags: set[str]) -> str:
    return f"data tagged {', '.join(sorted(tags)[:10])}" + (" and more" if len(tags) > 10 else "")
