"""The assets of one entry, and what is reported on them, as plain data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from filedge_dagster.config.calendar import Calendar
from filedge_dagster.config.entries import Entry
from filedge_dagster.manifests import moose

Role = Literal[
    "source", "landed", "export", "manifest", "table", "calendar", "workflow", "write", "database", "node"
]
EXTERNAL_ROLES = ("source", "node", "calendar")
"""The roles of the assets that have no step of their own."""
AssetId = tuple[str, ...]
"""An asset's role, followed by the parts of its key before they are cleaned."""
Edge = tuple[AssetId, AssetId]
Metadata = dict[str, Any]


class MetadataRows(list[Mapping[str, Any]]):
    """A metadata value that is shown as a table."""


class MetadataColumns(list[Sequence[str]]):
    """A metadata value that is shown as a schema. Each item is a column's name and type."""


class DeclaredColumn(NamedTuple):
    """What the config says about a column of a table."""

    name: str
    type: str
    description: str | None = None
    privacy_tags: Sequence[str] = ()
    required: bool = False


@dataclass(slots=True)
class AssetNode:
    id: AssetId
    description: str
    kinds: list[str]
    upstream: list[AssetId] = field(default_factory=list)
    group: str = ""
    metadata: Metadata = field(default_factory=dict)
    code: "moose.CodeRef | None" = None
    locations: list[str] = field(default_factory=list)
    """The paths or URLs to which it writes."""
    expected_interval: timedelta | None = None
    """The longest that it should go without new data."""
    key: tuple[str, ...] | None = None
    """The key that the config chose, in place of the one that its ID gives."""
    columns: Sequence[DeclaredColumn] = ()
    """Their privacy tags are the asset's, and flow downstream."""
    calendar: Calendar | None = None
    """The periods that are its partitions."""
    entry: Entry | None = None
    """The settings of its export, if its entry has many."""


@dataclass
class EntryGraph:
    name: str
    entry: Entry
    assets: dict[AssetId, AssetNode] = field(default_factory=dict)
    complete: bool = True
    """False if the manifests are broken, absent or out of reach, so that assets may be missing."""
    fingerprint: set[str] = field(default_factory=set)
    """IDs of what manifests added to this graph. A new ID means that the code location needs a reload."""
    privacy_tags: dict[AssetId, frozenset[str]] = field(default_factory=dict)
    hidden_edges: list[Edge] = field(default_factory=list)
    """Edges that are not drawn because they close a cycle. Privacy tags still follow them."""
    exports: dict[str, "EntryGraph"] = field(default_factory=dict)
    """The part of this graph that each export has, by the export's name, if the entry has many."""
    folder: str | None = None
    """In such a part, the export's folder."""

    def add(self, role: Role, *parts: str, **attributes: Any) -> AssetId:
        asset = AssetNode((role, self.name, *parts), **attributes)
        self.assets[asset.id] = asset
        if role in ("workflow", "write", "database"):
            self.fingerprint.add("/".join(asset.id[1:]))
        return asset.id

    def add_sources(self, sources: Iterable[tuple[str, str]]) -> list[AssetId]:
        ids: list[AssetId] = [("source", "source", kind, name) for kind, name in dict.fromkeys(sources)]
        self.assets |= {id_: AssetNode(id_, f"Source {id_[3]} ({id_[2]}).", [id_[2]]) for id_ in ids}
        self.fingerprint.update("/".join(id_[1:]) for id_ in ids)
        return ids
