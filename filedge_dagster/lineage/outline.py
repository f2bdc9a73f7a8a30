"""The assets of each entry, from its config, its manifests and the sources that the audit has seen."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from filedge_dagster.audit.state import ManifestCopy
from filedge_dagster.config.entries import Corpus, Entry, Moose, Pipeline, Precept, Rivet
from filedge_dagster.core.redact import redact, redact_url
from filedge_dagster.manifests import corpus, moose, precept, rivet
from filedge_dagster.pipeline.discover.cached_folder import CachedFolder
from filedge_dagster.pipeline.discover.manifest_folder import list_manifests
from filedge_dagster.storage import open_folder

if TYPE_CHECKING:
    from filedge_dagster.manifests.moose.nodes import CodeRef

log = logging.getLogger(__name__)

Role = Literal["source", "landed", "export", "manifest", "table", "workflow", "write", "database", "node"]
Id = tuple[str, ...]
"""A role, then the parts of the asset's key as they are written."""


@dataclass(slots=True)
class Asset:
    id: Id
    description: str
    kinds: list[str]
    upstream: list[Id] = field(default_factory=list)
    group: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    code: "CodeRef | None" = None
    locations: list[str] = field(default_factory=list)
    """Where its data is put."""


@dataclass
class Outline:
    name: str
    entry: Entry
    assets: dict[Id, Asset] = field(default_factory=dict)
    complete: bool = True
    """False if its manifests are broken, absent or out of reach, so that it may have more assets."""
    lineage: "moose.MooseGraph | None" = None

    def add(self, role: Role, *parts: str, **facts: Any) -> Id:
        asset = Asset((role, self.name, *parts), **facts)
        self.assets[asset.id] = asset
        return asset.id

    def add_sources(self, sources: Iterable[tuple[str, str]]) -> list[Id]:
        found = [
            Asset(("source", "source", kind, name), f"Source {name} ({kind}).", [kind])
            for kind, name in sources
        ]
        self.assets |= {asset.id: asset for asset in found}
        return list(dict.fromkeys(asset.id for asset in found))

    @property
    def landmarks(self) -> set[str]:
        """What a later outline has more of, if the graph must be built again to show it."""
        if self.lineage:
            return {f"manifest {self.lineage.manifest.sha256[:12]}"} if self.lineage.manifest else set()
        return {
            "/".join(id_[1:]) for id_ in self.assets if id_[0] in ("source", "workflow", "write", "database")
        }


def outline(
    name: str, entry: Entry, sources: list[tuple[str, str]], copies: Mapping[str, ManifestCopy]
) -> Outline:
    """Never raises for a folder or manifest that cannot be read: the entry's own run reports that."""
    if isinstance(entry, Pipeline):
        return _pipeline(name, entry, sources)
    try:
        folder = open_folder(entry.dir, entry.storage_options)
        listing = list_manifests(entry, folder)
        folder = CachedFolder(folder, listing, copies, entry)
        if isinstance(entry, Moose):
            return moose_outline(name, entry, moose.read(folder, listing, entry.limits))
        if isinstance(entry, Rivet):
            return _rivet(name, entry, sources, rivet.read(folder, listing, entry.limits).runs)
        if isinstance(entry, Precept):
            return precept_outline(name, entry, precept.read(folder, listing, entry.limits))
        assert isinstance(entry, Corpus)
        return corpus_outline(
            name, entry, corpus.read(folder, listing, entry.limits, encoding=entry.encoding)
        )
    except Exception as error:  # noqa: BLE001 - Nothing in one entry's folder may fail the code location.
        log.warning("%s is drawn without its manifests: %s", name, redact(str(error)))
        return (
            _rivet(name, entry, sources, [])
            if isinstance(entry, Rivet)
            else _with_manifest(Outline(name, entry))
        )


def _pipeline(name: str, entry: Pipeline, sources: list[tuple[str, str]]) -> Outline:
    drawn = Outline(name, entry)
    landed = drawn.add(
        "landed",
        "landed",
        description="The files that have landed: hashed, deduplicated and checked against their sidecars.",
        kinds=["file", *filter(None, [entry.format])],
        upstream=drawn.add_sources(sources),
        metadata={"dagster/uri": redact_url(entry.dir), "source_manifest": entry.source_manifest},
    )
    _add_table(drawn, entry, landed, f"Each good file, loaded once ({entry.write_mode}).")
    return drawn


def _rivet(name: str, entry: Rivet, sources: list[tuple[str, str]], runs: list["rivet.RivetRun"]) -> Outline:
    drawn = Outline(name, entry)
    export = drawn.add(
        "export",
        "export",
        description="A Rivet export. Every run is checked against the bytes of its parts.",
        kinds=["rivet", *(run.manifest.format for run in runs[-1:])],
        upstream=drawn.add_sources([*sources, *((redact(r.source[0]), redact(r.source[1])) for r in runs)]),
        metadata={"dagster/uri": redact_url(entry.dir)},
        locations=[entry.dir, *{run.manifest.destination.uri for run in runs}],
    )
    _add_table(drawn, entry, export, "Each verified Rivet run, loaded once.")
    return drawn


def _add_table(drawn: Outline, entry: Pipeline | Rivet, upstream: Id, description: str) -> None:
    if entry.dest_table and entry.connector:
        drawn.add(
            "table",
            entry.dest_table,
            description=description,
            kinds=[entry.connector.type],
            upstream=[upstream],
        )


def precept_outline(name: str, entry: Precept, reading: "precept.PreceptManifests") -> Outline:
    drawn = Outline(name, entry, complete=all(f.severity == "warning" for f in reading.findings))
    for workflow in reading.workflows:
        parent = drawn.add(
            "workflow",
            workflow.name,
            description=f"Precept workflow {workflow.name}.",
            kinds=["precept"],
            upstream=drawn.add_sources(workflow.sources),
        )
        for node, title in workflow.write_nodes.items():
            writes = [write for write in workflow.writes if write.node_id == node]
            drawn.add(
                "write",
                workflow.name,
                node,
                description=f"{title or node}: written by the workflow {workflow.name}.",
                kinds=["precept", *(write.format for write in writes[-1:] if write.format)],
                upstream=[parent],
                locations=list({write.target for write in writes if write.target}),
            )
    return drawn if reading.workflows else _with_manifest(drawn)


def moose_outline(name: str, entry: Moose, lineage: "moose.MooseGraph") -> Outline:
    drawn = _with_manifest(Outline(name, entry, lineage=lineage))
    drawn.complete = all(finding.severity == "warning" for finding in lineage.faults)
    drawn.assets |= {asset.id: asset for asset in _moose_nodes(name, lineage)}
    return drawn


def _moose_nodes(name: str, lineage: "moose.MooseGraph") -> Iterator[Asset]:
    for node in lineage.nodes.values():
        upstream: list[Id] = [("node", name, parent) for parent in lineage.parents(node.id)]
        facts = node.group, lineage.metadata(node.id), node.code_ref
        yield Asset(("node", name, node.id), node.description, node.kinds, upstream, *facts)


def corpus_outline(name: str, entry: Corpus, reading: "corpus.CorpusManifests") -> Outline:
    drawn = Outline(name, entry, complete=all(f.severity == "warning" for f in reading.findings))
    for database in reading.databases:
        drawn.add(
            "database", database, description=f"The documents in the database {database}.", kinds=["corpus"]
        )
    return drawn if reading.databases else _with_manifest(drawn)


def _with_manifest(drawn: Outline) -> Outline:
    """Checks need an executable asset to stand on."""
    kind, uri = drawn.entry.kind, {"dagster/uri": redact_url(drawn.entry.dir)}
    drawn.add(
        "manifest", "manifest", description=f"Verifies the {kind} manifest.", kinds=[kind], metadata=uri
    )
    drawn.complete = False
    return drawn
