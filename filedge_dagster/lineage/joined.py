"""Joins the entries' outlines into one graph, by links and by where files are put."""

import difflib
import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import ManifestCopy
from filedge_dagster.config.entries import Moose, Pipeline
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.graph import break_cycles, spread_tags
from filedge_dagster.lineage.keys import assign_keys, clean
from filedge_dagster.lineage.outline import Asset, Id, Outline, outline

log = logging.getLogger(__name__)
Edge = tuple[Id, Id]


class Atlas:
    """Raises `ConfigError` for a link to a key that surely does not exist, and for nothing else."""

    def __init__(self, project: Project) -> None:
        self.outlines = _outlines(project)
        self.assets: dict[Id, Asset] = {id_: a for o in self.outlines.values() for id_, a in o.assets.items()}
        self.keys = assign_keys(self.assets)
        inner = [(parent, asset.id) for asset in self.assets.values() for parent in asset.upstream]
        declared = [edge for link in project.links if (edge := self._resolve(link.upstream, link.downstream))]
        self._joins = joins = [*declared, *self._by_location()]
        self.links: dict[Id, list[Id]] = defaultdict(list)
        """What is upstream of an asset besides its own entry's assets."""
        if joins:
            rank = dict.fromkeys(joins, 0) | dict.fromkeys(declared, 1) | dict.fromkeys(inner, 2)
            kept, dropped = break_cycles(list(rank), lambda edge: edge, rank.__getitem__)
            for upstream, downstream in (edge for edge in kept if rank[edge] < 2):
                self.links[downstream].append(upstream)
            for edge in dropped:
                log.warning(
                    "The link from %s to %s closes a cycle, and is not drawn", *map(self.name_of, edge)
                )
        self.tags = self._privacy_tags([*inner, *joins])

    def name_of(self, id_: Id) -> str:
        return "/".join(self.keys[id_])

    def arriving(self, name: str) -> dict[str, set[str]]:
        """The privacy tags that reach a Moose entry's nodes over links."""
        found: dict[str, set[str]] = defaultdict(set)
        for upstream, downstream in self._joins:
            if downstream[:2] == ("node", name) and upstream in self.tags:
                found[downstream[2]].update(self.tags[upstream])
        return dict(found)

    @cached_property
    def _by_name(self) -> dict[str, Id]:
        """By key, and by the names that the key was made from."""
        return {"/".join(id_[1:]): id_ for id_ in self.keys} | {self.name_of(id_): id_ for id_ in self.keys}

    def _resolve(self, *names: str) -> Edge | None:
        by_name = self._by_name
        for name in (name for name in names if name not in by_name):
            nearest = difflib.get_close_matches(name, list(map(self.name_of, self.keys)), n=1, cutoff=0)
            message = f"links: there is no asset {name!r}" + (
                f". Did you mean {nearest[0]!r}?" if nearest else ""
            )
            unsure = [
                own for o in self.outlines.values() if not o.complete for own in (o.name, clean(o.name))
            ]
            if not name.startswith(tuple(f"{owner}/" for owner in ("source", *unsure))):
                raise ConfigError("invalid_config", message)
            log.warning("%s The link is drawn once a manifest names that asset", message)
        return (by_name[names[0]], by_name[names[1]]) if all(name in by_name for name in names) else None

    def _by_location(self) -> Iterator[Edge]:
        placed = [asset for asset in self.assets.values() if asset.locations]
        for drawn in self.outlines.values():
            for asset in placed if isinstance(drawn.entry, Pipeline) else ():
                if any(_is_inside(location, drawn.entry.dir) for location in asset.locations):
                    yield asset.id, ("landed", drawn.name, "landed")

    def _privacy_tags(self, edges: list[Edge]) -> dict[Id, frozenset[str]]:
        own: dict[Id, frozenset[str]] = {}
        for drawn in self.outlines.values():
            if drawn.lineage:
                own |= {_node(drawn, node): tags for node, tags in drawn.lineage.privacy().tags.items()}
                edges += [
                    (_node(drawn, e.source), _node(drawn, e.target)) for e in drawn.lineage.dropped_edges
                ]
        return spread_tags(edges, own)


def _node(drawn: Outline, node: str) -> Id:
    return "node", drawn.name, node


def _outlines(project: Project) -> dict[str, Outline]:
    sources, copies = {}, {}
    # A local Moose project needs nothing from the audit, so a project of those alone never connects.
    if asking := [
        n for n, entry in project.entries.items() if not isinstance(entry, Moose) or "://" in entry.dir
    ]:
        try:
            with Audit(project.audit_db_url, create=False) as audit, audit.connect() as connection:
                for name in asking:
                    sources[name] = AuditSession(connection, name).sightings.sources()
                    copies[name] = AuditSession(connection, name).state.all(ManifestCopy)
        except FiledgeError as error:
            log.warning("The graph is drawn without the sources in the audit: %s", error)
    return {n: outline(n, e, sources.get(n, []), copies.get(n, {})) for n, e in project.entries.items()}


def _is_inside(location: str, folder: str) -> bool:
    """A relative location counts if it starts with the end of the folder's path."""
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
