"""What manifests report of work that was done elsewhere, as plain data."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from filedge_dagster.lineage.assets import AssetId, Metadata


class AssetEvent(NamedTuple):
    id: str
    """It never changes, so that the event is reported once."""
    metadata: Callable[[], Metadata]
    """Called only if the event is reported, since it may open a manifest."""
    data_version: str | None = None
    failure: str | None = None
    """What failed. Such an event is an observation, and any other a materialization."""
    deliveries: Callable[[], dict[AssetId, Metadata]] = dict
    """Returns what each source delivered for this event."""


@dataclass
class AssetHistory:
    events: list[AssetEvent] = field(default_factory=list)
    """Oldest first."""
    current: AssetEvent | None = None
    """The event for the asset's present state. It is reported last, and again by each manual run."""
    paths: Collection[str] = ()
    """The full paths of the files whose findings belong to this asset."""


class NodeState(NamedTuple):
    """The present metadata of an external asset, whose definition is only as new as the code location."""

    metadata: Metadata
    is_sensitive: bool
    """Whether it has an auth method, or holds tagged data."""


Histories = dict[AssetId, AssetHistory]


def manifest_id(entry: str) -> AssetId:
    """Returns the ID of the asset that stands for a whole folder of manifests."""
    return "manifest", entry, "manifest"


def folder_history(digest: str, metadata: Metadata) -> AssetHistory:
    """Returns the history of the `manifest` asset, which has one event for each state of its folder."""
    return AssetHistory(current=AssetEvent(digest or "empty", metadata.copy, digest or "empty"))
