"""Resolves a project's `links`, and its entries' `deps`, into edges."""

import difflib
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.graph import break_cycles
from filedge_dagster.lineage.assets import EXTERNAL_ROLES, AssetId, Edge, EntryGraph
from filedge_dagster.lineage.keys import Key, clean

log = logging.getLogger(__name__)


class OutsideLink(NamedTuple):
    """A link or a dep with one end outside the project. Only Dagster knows whether that end exists."""

    label: str
    ours: AssetId
    theirs: Key
    is_upstream: bool
    """Whether the outside asset is the upstream one."""


class Links:
    """The edges that the config declares, and what is wrong with them."""

    def __init__(
        self, project: Project, entries: Mapping[str, EntryGraph], keys: Mapping[AssetId, Key]
    ) -> None:
        self._entries, self._keys = entries, keys
        self.declared: list[Edge] = []
        """The `links` between two of the project's assets."""
        self.awaited: list[Edge] = []
        """The `deps` that name one of the project's assets."""
        self.parents: dict[AssetId, list[AssetId]] = defaultdict(list)
        """The project's assets that are drawn above each asset, once `join` has run."""
        self.outside_links: dict[AssetId, list[Key]] = defaultdict(list)
        self.outside_deps: dict[AssetId, list[Key]] = defaultdict(list)
        self.outside: dict[str, list[OutsideLink]] = defaultdict(list)
        """By the name of the entry that reports on them."""
        self.findings: dict[str, list[Finding]] = defaultdict(list)
        """The links that are not drawn, by the name of the entry that reports on them."""
        self.reporters: set[str] = set()
        """The entries that a link or a dep touches."""
        for link in project.links:
            self._add_link(link.upstream, link.downstream)
        for graph in entries.values():
            for name in graph.entry.deps:
                self._add_dep(name, graph)

    def outside_parents(self, id_: AssetId) -> list[Key]:
        return list(dict.fromkeys((*self.outside_deps.get(id_, ()), *self.outside_links.get(id_, ()))))

    def join(self, inner: Sequence[Edge], joins: Sequence[Edge]) -> None:
        """Fills `parents` with the joins that close no cycle. `deps` that close one are refused."""
        ranks = enumerate((joins, self.declared, self.awaited, inner))
        rank = {edge: number for number, edges in ranks for edge in edges}
        kept, dropped = break_cycles(list(rank), lambda edge: edge, rank.__getitem__)
        for upstream, downstream in (edge for edge in kept if rank[edge] < 3):
            self.parents[downstream].append(upstream)
        for edge in dropped:
            above, below = ("/".join(self._keys[id_]) for id_ in edge)
            if edge in self.awaited:
                cause = f"deps: {above!r} comes after {below}, so it cannot run before it"
                raise ConfigError("invalid_config", f"{edge[1][1]}: {cause}. Remove this cycle")
            if rank[edge] == 0:
                log.warning("The link from %s to %s closes a cycle, and is not drawn", above, below)
            else:
                cause = "it closes a cycle, and is not drawn. Remove one link of the cycle"
                reporter = self._owner(below) or self._owner(above)
                self._report(reporter, Finding.warning("link_cycle", f"{above} → {below}", cause))

    def missing(self, label: str, name: str, remedy: str) -> Finding:
        """Returns the finding for a link whose end `name` does not exist."""
        nearest = difflib.get_close_matches(name, ["/".join(key) for key in self._keys.values()], n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        return Finding.warning("link_unresolved", label, f"there is no asset {name!r}.{hint} {remedy}", name)

    def _add_link(self, upstream: str, downstream: str) -> None:
        label, names = f"{upstream} → {downstream}", (upstream, downstream)
        above, below = map(self._by_name.get, names)
        owners = [owner for name in reversed(names) if (owner := self._owner(name))]
        self.reporters.update(owners or list(self._entries)[:1])
        lacking = [name for name in names if name not in self._by_name]
        if above and below:
            self.declared.append((above, below))
        elif awaited := [name for name in lacking if self._may_come(name)]:
            remedy = (
                "If its manifest renamed it, change the link. It is drawn once a manifest names that asset"
            )
            reporter = self._owner(awaited[0]) or next(iter(owners), None)
            self._report(reporter, self.missing(label, awaited[0], remedy))
        elif ours := above or below:
            theirs = _outside_key(lacking[0], f"links: {label}")
            reporter = self._owner("/".join(self._keys[ours])) or self._fallback
            self.reporters.add(reporter)
            self.outside[reporter].append(OutsideLink(label, ours, theirs, is_upstream=above is None))
            if below:
                self.outside_links[below].append(theirs)
        else:
            finding = self.missing(label, downstream, "One end of a link must be an asset of this project")
            raise ConfigError("invalid_config", f"links: {label}: {finding.message}")

    def _add_dep(self, name: str, graph: EntryGraph) -> None:
        """Puts an asset above those of the entry's assets that run first."""
        self.reporters.add(graph.name)
        runnable = [asset for id_, asset in graph.assets.items() if id_[0] not in EXTERNAL_ROLES]
        first = [a.id for a in runnable if all(parent[0] in EXTERNAL_ROLES for parent in a.upstream)]
        if ours := self._by_name.get(name):
            self.awaited += [(ours, id_) for id_ in first]
            return
        for id_ in first:
            self.outside_deps[id_].append(key := tuple(name.split("/")))
        self.outside[graph.name].append(OutsideLink(f"deps: {name}", first[0], key, is_upstream=True))

    def _report(self, entry: str | None, finding: Finding) -> None:
        log.warning("links: %s: %s", finding.path, finding.message)
        self.findings[entry or self._fallback].append(finding)

    def _may_come(self, name: str) -> bool:
        """Whether a key is of the kind that only a manifest brings."""
        if owner := self._owner(name):
            return (
                not isinstance(self._entries[owner].entry, LoadingEntry) or not self._entries[owner].complete
            )
        return name.startswith("source/") and name.count("/") >= 2

    def _owner(self, name: str) -> str | None:
        """Returns the entry that has an asset with this key, or whose keys start as this one does."""
        if (id_ := self._by_name.get(name)) and id_[0] != "source":
            return id_[1]
        return self._by_prefix.get(name.partition("/")[0]) if "/" in name else None

    @property
    def _fallback(self) -> str:
        """The entry that reports on a link which touches only sources."""
        return next(iter(self._entries), "")

    @cached_property
    def _by_prefix(self) -> dict[str, str]:
        return {prefix: name for name in self._entries for prefix in (clean(name), name)}

    @cached_property
    def _by_name(self) -> dict[str, AssetId]:
        """The assets by their keys, and also by their keys before cleaning."""
        return {"/".join(id_[1:]): id_ for id_ in self._keys} | {
            "/".join(k): i for i, k in self._keys.items()
        }


def _outside_key(name: str, place: str) -> Key:
    key = tuple(name.split("/"))
    if key != tuple(map(clean, key)):
        cause = f"{name!r} is not an asset key: letters, digits, `_`, `.` and `-`, with `/` between its parts"
        raise ConfigError("invalid_config", f"{place}: {cause}")
    return key
