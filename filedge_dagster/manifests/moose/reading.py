"""Reads a Moose lineage manifest into a graph."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from filedge_dagster.core.documents import parse_json
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import mask_text
from filedge_dagster.manifests.documents import (
    INCONSISTENT,
    MOST_FAULTS,
    capped,
    fetch,
    findings_of,
    version_of,
)
from filedge_dagster.manifests.moose import model
from filedge_dagster.manifests.moose.detect import PROJECT_PATHS, manifest_paths
from filedge_dagster.manifests.moose.flow import arrange
from filedge_dagster.manifests.moose.graph import MooseEdge, MooseGraph
from filedge_dagster.manifests.moose.nodes import MooseNode

# Every node may inherit every tag, so their number multiplies the size of the graph.
MOST_PRIVACY_TAGS = 1000


def read(folder: Folder, listing: Listing | None, limits: Limits) -> MooseGraph:
    """Reads the project's graph. Without a `listing`, each possible path is tried in turn."""
    for path in manifest_paths(folder):
        links = listing.unsafe_links if listing else ()
        if listing is None or path in listing.files or path in links or path.partition("/")[0] in links:
            lineage = load(folder, path, limits)
            if lineage.manifest or lineage.faults[0].code != "manifest_missing":
                return lineage
    preferred, other = PROJECT_PATHS
    return MooseGraph(
        preferred, None, [Finding.error("manifest_missing", preferred, f"no such file, nor {other}")]
    )


def load(folder: Folder, path: str, limits: Limits) -> MooseGraph:
    raw = None
    try:
        raw = fetch(folder, path, limits)
        document = parse_json(raw.original, path, limits)
        version_of(document, "version", path)
    except BadInput as error:
        return MooseGraph(path, raw, [Finding.from_error(error, path, raw.sha256 if raw else "")])
    parser = _GraphParser(path)
    namespace, nodes, edges = (document.get(key) for key in ("namespace", "nodes", "edges"))
    for entry in (entry for group in (nodes, edges) if isinstance(group, list) for entry in group):
        _mask_names(entry)
    try:
        parser.fits(model.ManifestFields, document, "")
        if isinstance(nodes, list):
            parser.add_nodes(nodes)
            parser.add_edges(edges if isinstance(edges, list) else [])
    except BadInput as error:
        return MooseGraph(path, raw, [*capped(parser.findings), Finding.from_error(error, path, raw.sha256)])
    kept, dropped = arrange(parser.edges, parser.nodes)
    namespace = mask_text(namespace) if isinstance(namespace, str) else None
    return MooseGraph(path, raw, capped(parser.findings), namespace, parser.nodes, kept, dropped)


def _mask_names(entry: Any) -> None:
    """Masks an id that is a URL or a connection string, since ids become asset keys."""
    for key in ("id", "from", "to") if isinstance(entry, dict) else ():
        if isinstance(name := entry.get(key), str) and ("@" in name or "=" in name):
            entry[key] = mask_text(name)


class _GraphParser:
    """Keeps each node that has an id and each edge that joins two, whatever else is wrong with them."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.nodes: dict[str, MooseNode] = {}
        self.edges: list[MooseEdge] = []
        self.findings: list[Finding] = []
        self._misfits = 0

    def fits(self, shape: type, value: Any, place: str, owner: str = "") -> bool:
        try:
            model.adapter(shape).validator.validate_python(value, strict=True)
        except ValidationError as error:
            # An entry's index changes whenever an earlier entry is added, so its id goes into the key.
            owner = owner or " ".join(_text(value, key) for key in ("id", "from", "to"))
            for found in findings_of(error, self.path, place):
                self.findings.append(replace(found, key=owner + found.key.removeprefix(place)))
            self._misfits += 1
            if self._misfits > MOST_FAULTS:
                raise BadInput(INCONSISTENT, f"checking stopped after {MOST_FAULTS:,} faults") from None
            return False
        return True

    def add_nodes(self, entries: list[Any]) -> None:
        for index, entry in enumerate(entries):
            if self.fits(model.NodeEntry, entry, f"nodes[{index}]"):
                node = self._node(entry, index)
            elif name := _text(entry, "id"):
                attrs = entry["attrs"] if isinstance(entry.get("attrs"), dict) else {}
                kind, title = _text(entry, "type") or "unknown", _text(entry, "name") or name
                node = MooseNode(
                    name, kind, title, _text(entry, "namespace"), _text(entry, "version"), attrs, False
                )
            else:
                continue
            if self.nodes.setdefault(node.id, node) is not node:
                cause = f"nodes[{index}]: an earlier node has the id {node.id!r}"
                self.findings.append(Finding.error("duplicate_node", self.path, cause, node.id))
        for node in self.nodes.values():
            queue = node.attrs.get("dlq") if node.type == "transform" and node.sound else None
            if queue is not None and queue not in self.nodes:
                cause = f"node {node.id!r}: its dlq {queue!r} is not a node"
                self.findings.append(Finding.error("dangling_edge", self.path, cause, f"{node.id} {queue}"))

    def add_edges(self, entries: list[Any]) -> None:
        for index, entry in enumerate(entries):
            sound = self.fits(model.EdgeEntry, entry, f"edges[{index}]")
            if not sound and not (_text(entry, "from") and _text(entry, "to")):
                continue
            source, target, kind = entry["from"], entry["to"], _text(entry, "type")
            if sound and kind not in model.EDGE_TYPES:
                cause = f"edges[{index}]: the type {kind!r} is not a documented one"
                self.findings.append(
                    Finding.warning("unknown_type", self.path, cause, f"{source} {kind} {target}")
                )
            if source not in self.nodes or target not in self.nodes:
                for end in (end for end in ("from", "to") if entry[end] not in self.nodes):
                    cause, key = (
                        f"edges[{index}].{end}: {entry[end]!r} is not a node",
                        f"{source} {target} {end}",
                    )
                    self.findings.append(Finding.error("dangling_edge", self.path, cause, key))
            elif attrs := entry.get("attrs"):
                self.edges.append(_edge(source, target, kind, attrs, sound))
            else:
                self.edges.append(MooseEdge(source, target, kind))
        if len({tag for edge in self.edges for tag in edge.privacy_tags}) > MOST_PRIVACY_TAGS:
            cause = f"more than {MOST_PRIVACY_TAGS:,} different privacy tags, which no setting allows"
            raise BadInput("limit_exceeded", f"{cause}. Use tags for kinds of data, not for single fields")

    def _node(self, entry: dict[str, Any], index: int) -> MooseNode:
        name, kind, attrs = entry["id"], entry["type"], entry["attrs"]
        shape = model.ATTRS.get(kind)
        sound = shape is not None and self.fits(shape, attrs, f"nodes[{index}] ({name}).attrs", name)
        if shape is None or (sound and kind == "connector" and attrs["mode"] not in model.MODES):
            field, value = ("mode", attrs["mode"]) if shape else ("type", kind)
            cause = f"node {name!r}: the {field} {value!r} is not a documented one"
            self.findings.append(Finding.warning("unknown_type", self.path, cause, f"{name} {value}"))
        return MooseNode(name, kind, entry["name"], entry["namespace"], str(entry["version"]), attrs, sound)


def _edge(source: str, target: str, kind: str, attrs: Any, sound: bool) -> MooseEdge:
    if not sound:
        # A fault elsewhere in the edge must not make its data look harmless.
        tags = attrs.get("privacy_tags") if isinstance(attrs, dict) else None
        listed = tags if isinstance(tags, list) else [tags]
        return MooseEdge(source, target, kind, tuple(tag for tag in listed if tag and isinstance(tag, str)))
    tags, policy = tuple(attrs.get("privacy_tags") or ()), attrs.get("policy") or {}
    retention, encryption = policy.get("retention_days"), policy.get("encryption")
    schemas = attrs.get("schema_from_hash"), attrs.get("schema_to_hash")
    return MooseEdge(source, target, kind, tags, retention, encryption, *schemas)


def _text(entry: Any, key: str) -> str:
    value = entry.get(key) if isinstance(entry, dict) else None
    return value if isinstance(value, str) else ""
