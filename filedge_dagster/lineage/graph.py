"""Joins the graphs of a project's entries into one, by their links and by where they put files."""

import difflib
import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from urllib.parse import unquote

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import ArrivingTags, ManifestCopy
from filedge_dagster.config.entries import Entry
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.graph import break_cycles, spread_tags
from filedge_dagster.core.redact import redact
from filedge_dagster.lineage.assets import AssetId, Edge, EntryGraph
from filedge_dagster.lineage.draw import Sources
from filedge_dagster.lineage.formats import LINEAGE_FORMATS
from filedge_dagster.lineage.keys import assign_keys, clean
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.cached_folder import CachedFolder
from filedge_dagster.pipeline.discover.manifest_folder import list_manifests
from filedge_dagster.storage import open_folder

log = logging.getLogger(__name__)


class LineageGraph:
    """All assets of a project. Raises `ConfigError` only for a link to a key that cannot exist."""

    def __init__(self, project: Project) -> None:
        self.entries = _entry_graphs(project)
        self.assets = {id_: asset for graph in self.entries.values() for id_, asset in graph.assets.items()}
        self.keys = assign_keys(self.assets)
        inner = [(parent, asset.id) for asset in self.assets.values() for parent in asset.upstream]
        declared = [edge for link in project.links if (edge := self._resolve(link.upstream, link.downstream))]
        self._joins = joins = [*declared, *self._by_location()]
        self.links: dict[AssetId, list[AssetId]] = defaultdict(list)
        """The parents that each asset has through links."""
        if joins:
            rank = dict.fromkeys(joins, 0) | dict.fromkeys(declared, 1) | dict.fromkeys(inner, 2)
            kept, dropped = break_cycles(list(rank), lambda edge: edge, rank.__getitem__)
            for upstream, downstream in (edge for edge in kept if rank[edge] < 2):
                self.links[downstream].append(upstream)
            for names in (map(self.name_of, edge) for edge in dropped):
                log.warning("The link from %s to %s closes a cycle, and is not drawn", *names)
        hidden = [edge for graph in self.entries.values() for edge in graph.hidden_edges]
        own_tags = {id_: tags for graph in self.entries.values() for id_, tags in graph.privacy_tags.items()}
        self.tags = spread_tags([*inner, *joins, *hidden], own_tags)

    def name_of(self, id_: AssetId) -> str:
        return "/".join(self.keys[id_])

    def arriving_tags(self, name: str) -> dict[str, list[str]]:
        """Returns the privacy tags that reach each node of a Moose entry over links."""
        found: dict[str, set[str]] = defaultdict(set)
        for upstream, downstream in self._joins:
            if downstream[:2] == ("node", name) and upstream in self.tags:
                found[downstream[2]].update(self.tags[upstream])
        return {node: sorted(tags) for node, tags in found.items()}

    @cached_property
    def _by_name(self) -> dict[str, AssetId]:
        """The assets by their keys, and also by their keys before cleaning."""
        return {"/".join(id_[1:]): id_ for id_ in self.keys} | {self.name_of(id_): id_ for id_ in self.keys}

    def _resolve(self, *names: str) -> Edge | None:
        by_name = self._by_name
        for name in (name for name in names if name not in by_name):
            nearest = difflib.get_close_matches(name, list(map(self.name_of, self.keys)), n=1, cutoff=0)
            hint = f". Did you mean {nearest[0]!r}?" if nearest else ""
            message = f"links: there is no asset {name!r}{hint}"
            unsure = [n for g in self.entries.values() if not g.complete for n in (g.name, clean(g.name))]
            if not name.startswith(tuple(f"{owner}/" for owner in ("source", *unsure))):
                raise ConfigError("invalid_config", message)
            log.warning("%s The link is drawn once a manifest names that asset", message)
        return (by_name[names[0]], by_name[names[1]]) if all(name in by_name for name in names) else None

    def _by_location(self) -> Iterator[Edge]:
        """Yields an edge to each `landed` asset from the assets that write into its folder."""
        writers = [asset for asset in self.assets.values() if asset.locations]
        for landed in (id_ for id_ in self.assets if id_[0] == "landed"):
            for asset in writers:
                if any(_is_inside(place, self.entries[landed[1]].entry.dir) for place in asset.locations):
                    yield asset.id, landed


def store_arriving_tags(context: RunContext, graph: LineageGraph | None = None) -> None:
    """Stores the privacy tags that reach a Moose entry over links. Its run reads them from the audit."""
    project = context.project
    if context.name in project.moose:
        tags = (graph or LineageGraph(project)).arriving_tags(context.name) if project.links else {}
        with context.writing() as session:
            session.state.update(ArrivingTags, by_node=tags)


def _entry_graphs(project: Project) -> dict[str, EntryGraph]:
    sources, copies = {}, {}
    # A local Moose project needs nothing from the audit, so a project of those alone never connects.
    if names := [n for n, entry in project.entries.items() if n not in project.moose or "://" in entry.dir]:
        try:
            with Audit(project.audit_db_url, create=False) as audit, audit.connect() as connection:
                for name in names:
                    sources[name] = AuditSession(connection, name).sightings.sources()
                    copies[name] = AuditSession(connection, name).state.all(ManifestCopy)
        except FiledgeError as error:
            log.warning("The graph is drawn without the sources in the audit: %s", error)
    return {n: _draw(n, e, sources.get(n, []), copies.get(n, {})) for n, e in project.entries.items()}


def _draw(name: str, entry: Entry, sources: Sources, copies: Mapping[str, ManifestCopy]) -> EntryGraph:
    """Returns an entry's graph, even if its folder cannot be read. The entry's own run reports that."""
    format, manifests = LINEAGE_FORMATS[entry.kind], None
    try:
        if format.read:
            folder = open_folder(entry.dir, entry.storage_options)
            listing = list_manifests(entry, folder)
            manifests = format.read(entry, CachedFolder(folder, listing, copies, entry), listing)
        format.draw(graph := EntryGraph(name, entry), sources, manifests)
    except Exception as error:  # noqa: BLE001 - Nothing in one entry's folder may fail the code location.
        log.warning("%s is drawn without its manifests: %s", name, redact(str(error)))
        format.draw(graph := EntryGraph(name, entry), sources, None)
    return graph


def _is_inside(location: str, folder: str) -> bool:
    """Whether a location is in a folder. A relative one is if it starts with the end of the folder's path."""
    location, folder = _normal(location), _normal(folder)
    if "://" in location or location.startswith("/"):
        return f"{location}/".startswith(f"{folder}/")
    parts = location.split("/")
    return any(folder.endswith("/" + "/".join(parts[:end])) for end in range(1, len(parts)))


def _normal(location: str) -> str:
    location = location.replace("\0", "")
    if location.startswith("file://"):
        location = unquote("/" + location.removeprefix("file://").partition("/")[2]).replace("\0", "")
    scheme, found, rest = location.partition("://")
    if found:
        return f"{scheme.replace('s3a', 's3')}://{posixpath.normpath(rest)}"
    return os.path.realpath(location) if location.startswith("/") else posixpath.normpath(location)
