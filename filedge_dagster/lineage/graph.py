"""Joins the graphs of a project's entries into one, by their links and by where they put files."""

import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast
from urllib.parse import unquote

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import ArrivingTags, ManifestCopy, Progress
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.graph import spread_tags
from filedge_dagster.core.redact import redact
from filedge_dagster.lineage.assets import AssetId, Edge, EntryGraph
from filedge_dagster.lineage.draw import Sources
from filedge_dagster.lineage.first_sources import announced_sources
from filedge_dagster.lineage.formats import LINEAGE_FORMATS
from filedge_dagster.lineage.keys import assign_keys
from filedge_dagster.lineage.links import Links
from filedge_dagster.lineage.rivet import draw_exports
from filedge_dagster.lineage.tables import declare_tables
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.cached_folder import CachedFolder
from filedge_dagster.pipeline.discover.manifest_folder import list_manifests
from filedge_dagster.storage import open_folder

log = logging.getLogger(__name__)


class LineageGraph:
    """All assets of a project. Raises `ConfigError` for a fault of the config, and never for a manifest's.

    `drawn` has graphs of entries that need not be drawn again.
    """

    def __init__(self, project: Project, drawn: Mapping[str, EntryGraph] = {}) -> None:
        lacking = [name for name in project.entries if name not in drawn]
        fresh = _entry_graphs(project, [name for name in lacking if not project.has_exports(name)])
        for name in filter(project.has_exports, lacking):
            fresh[name] = draw_exports(project, name, partial(_entry_graphs, project))
        self.entries = {name: drawn.get(name) or fresh[name] for name in project.entries}
        self.assets = {id_: asset for graph in self.entries.values() for id_, asset in graph.assets.items()}
        self.keys = assign_keys(self.assets, {id_: a.key for id_, a in self.assets.items() if a.key})
        inner = [(parent, asset.id) for asset in self.assets.values() for parent in asset.upstream]
        self.links = Links(project, self.entries, self.keys)
        self._joins = joins = [*self.links.declared, *self.links.awaited, *self._by_location()]
        if joins:
            self.links.join(inner, joins)
        hidden = [edge for graph in self.entries.values() for edge in graph.hidden_edges]
        own_tags = {id_: tags for graph in self.entries.values() for id_, tags in graph.privacy_tags.items()}
        for asset in (asset for asset in self.assets.values() if asset.columns):
            of_columns = (column.privacy_tags for column in asset.columns)
            own_tags[asset.id] = own_tags.get(asset.id, frozenset()).union(*of_columns)
        self.tags = spread_tags([*inner, *joins, *hidden], own_tags)

    def of(self, name: str) -> EntryGraph:
        """Returns the graph of an entry, or of one export of an entry that has many."""
        if graph := self.entries.get(name) or self.entries[name.rpartition("/")[0]].exports.get(name):
            return graph
        raise ConfigError("unknown_entry", f"no export is named {name!r}")

    def name_of(self, id_: AssetId) -> str:
        return "/".join(self.keys[id_])

    def arriving_tags(self, name: str) -> dict[str, list[str]]:
        """Returns the privacy tags that reach each node of a Moose entry over links."""
        found: dict[str, set[str]] = defaultdict(set)
        for upstream, downstream in self._joins:
            if downstream[:2] == ("node", name) and upstream in self.tags:
                found[downstream[2]].update(self.tags[upstream])
        return {node: sorted(tags) for node, tags in found.items()}

    def _by_location(self) -> Iterator[Edge]:
        """Yields an edge to each `landed` asset from the assets that write into its folder."""
        places = [(asset.id, _normal(place)) for asset in self.assets.values() for place in asset.locations]
        for landed in (id_ for id_ in self.assets if id_[0] == "landed" and places):
            folder = _normal(self.entries[landed[1]].entry.dir)
            yield from dict.fromkeys((id_, landed) for id_, place in places if _is_inside(place, folder))


def store_arriving_tags(context: RunContext, graph: LineageGraph | None = None) -> None:
    """Stores the privacy tags that reach a Moose entry over links. Its run reads them from the audit."""
    project = context.project
    if context.name in project.moose:
        tags = (graph or LineageGraph(project)).arriving_tags(context.name) if project.links else {}
        with context.writing() as session:
            session.state.update(ArrivingTags, by_node=tags)


def _entry_graphs(project: Project, names: Sequence[str]) -> dict[str, EntryGraph]:
    sources, copies, recalled, unseen = {}, {}, {}, set(names)
    # A local Moose project needs nothing from the audit, so a project of those alone never connects.
    if audited := [n for n in names if n not in project.moose or "://" in project.entry(n).dir]:
        try:
            with Audit(project.audit_db_url, create=False) as audit, audit.connect() as connection:
                for name in audited:
                    session = AuditSession(connection, name)
                    sources[name] = session.sightings.sources()
                    if name not in project.pipelines:
                        entry = project.entry(name)
                        is_read = name in project.entries or not sources[name]
                        copies[name] = session.state.all(ManifestCopy) if is_read else {}
                        recalled[name] = LINEAGE_FORMATS[entry.kind].recall(session, entry)
                    elif sources[name] or session.state.get(Progress).config:
                        unseen.remove(name)
        except FiledgeError as error:
            log.warning("The graph is drawn without the sources in the audit: %s", error)
    for name in unseen.intersection(project.pipelines):
        sources[name] = announced_sources(cast(Pipeline, project.entry(name)))
    graphs = {n: _draw(project, n, sources.get(n, []), copies.get(n, {}), recalled.get(n)) for n in names}
    for name, graph in graphs.items():
        declare_tables(graph, recalled.get(name))
    return graphs


def _draw(
    project: Project, name: str, sources: Sources, copies: Mapping[str, ManifestCopy], recalled: Any
) -> EntryGraph:
    """Returns an entry's graph, even if its folder cannot be read. The entry's own run reports that."""
    entry, owner = project.entry(name), project.owner_of(name)
    format, manifests = LINEAGE_FORMATS[entry.kind], None
    new_graph = partial(EntryGraph, owner, entry, folder=None if owner == name else name.rpartition("/")[2])
    try:
        if format.read and (owner == name or not sources):  # Of many exports, only new ones are read.
            folder = open_folder(entry.dir, entry.storage_options)
            listing = list_manifests(entry, folder)
            manifests = format.read(entry, CachedFolder(folder, listing, copies, entry), listing, recalled)
        format.draw(graph := new_graph(), sources, manifests)
    except Exception as error:  # noqa: BLE001 - Nothing in one entry's folder may fail the code location.
        log.warning("%s is drawn without its manifests: %s", name, redact(str(error)))
        format.draw(graph := new_graph(), sources, None)
    return graph


def _is_inside(location: str, folder: str) -> bool:
    """Whether a location is in a folder. A relative one is if it starts with the end of the folder's path."""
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
