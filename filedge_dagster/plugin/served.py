"""Gives a run's process the assets of the code server that launched the run.

That process loads the definitions again, from manifests that may have changed since. Without this, it would
lack an asset that the run selects, and would report on assets and checks that the UI does not know.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

import dagster as dg

# Dagster's own integrations keep their state in this way, but it exports no public name for it.
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType

from filedge_dagster.lineage.assets import AssetId, EntryGraph

ROLES = ("manifest", "workflow", "write", "database")


class ServedGraph(NamedTuple):
    specs: dict[AssetId, dg.AssetSpec]
    """The specs of the assets that the entry's step can materialize."""
    fingerprint: list[str]


def served_graph(graph: EntryGraph, specs: Mapping[AssetId, dg.AssetSpec]) -> ServedGraph:
    """Returns an entry's assets as the code server has them, given those that were just drawn."""
    drawn = ServedGraph(
        {id_: specs[id_] for id_ in graph.assets if id_[0] in ROLES}, sorted(graph.fingerprint)
    )
    if not drawn.specs:
        return drawn
    loading, key = DefinitionsLoadContext.get(), f"filedge_dagster/{graph.entry.kind}/{graph.name}"
    if loading.load_type is DefinitionsLoadType.INITIALIZATION:
        keys = [(id_, spec.key.path) for id_, spec in drawn.specs.items()]
        loading.add_to_pending_reconstruction_metadata(key, json.dumps([keys, drawn.fingerprint]))
    elif stored := loading.reconstruction_metadata.get(key):
        keys, fingerprint = json.loads(stored)
        served = {tuple(id_): dg.AssetKey(path) for id_, path in keys}
        kept = {id_: spec for id_, spec in drawn.specs.items() if spec.key == served.get(id_)}
        return ServedGraph({id_: kept.get(id_) or dg.AssetSpec(served[id_]) for id_ in served}, fingerprint)
    return drawn
