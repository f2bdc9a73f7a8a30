"""The `links` check, which names each link and dep of an entry that the graph cannot show."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.graph import LineageGraph
from filedge_dagster.lineage.links import Links, OutsideLink
from filedge_dagster.plugin.checks import check_result
from filedge_dagster.plugin.factory import AssetFactory

_DESCRIPTION = "Every asset that this entry's `links` and `deps` name exists, and every link is drawn."
_STUB = "dagster/auto_created_stub_asset"
"""The metadata key of an asset that Dagster made up because another asset depends on it."""


def links_checks(factory: AssetFactory) -> list[dg.AssetsDefinition]:
    """Returns the entry's `links` check, or none if no link or dep touches it."""
    asset = factory.first("landed", "export", "manifest")
    if not asset or factory.resource.name not in factory.project_graph.links.reporters:
        return []
    entry, specs = factory.entry, [dg.AssetCheckSpec("links", asset=asset.key, description=_DESCRIPTION)]

    @dg.multi_asset_check(name=f"{factory.name}_links", specs=specs, op_tags=entry.op_tags)
    def links(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        yield check_result(asset.key, "links", list(_findings(context, factory)))

    return [links]


def _findings(context: dg.OpExecutionContext, factory: AssetFactory) -> Iterator[Finding]:
    name, graph = factory.resource.name, factory.project_graph
    if not isinstance(
        factory.entry, LoadingEntry
    ):  # Its manifests may have changed since the graph was drawn.
        others = {other: drawn for other, drawn in graph.entries.items() if other != name}
        graph = LineageGraph(factory.resource.project, others)
    yield from graph.links.findings.get(name, ())
    # A job has only its own part of the graph, and Dagster has no public way from there to the whole.
    whole: Any = context.job_def.asset_layer.asset_graph
    while whole.source_asset_graph is not whole:
        whole = whole.source_asset_graph
    for link in graph.links.outside.get(name, ()):
        if spec := factory.specs.get(link.ours):
            yield from _outside_findings(link, spec.key, graph.links, whole, context.instance)


def _outside_findings(
    link: OutsideLink, ours: dg.AssetKey, links: Links, graph: Any, instance: dg.DagsterInstance
) -> Iterator[Finding]:
    key, name = dg.AssetKey(link.theirs), "/".join(link.theirs)
    if not graph.has(key) or _STUB in graph.get(key).metadata:
        # An asset of another code location is known here only by its events.
        if not instance.has_asset_key(key):
            remedy = "Correct the key, or define it. An asset of another location counts once it has events"
            yield links.missing(link.label, name, remedy)
    elif not link.is_upstream and ours not in graph.get(key).parent_keys:
        cause = "Dagster takes an asset's parents only from its own definition, so this link is not drawn"
        remedy = f"Add {list(ours.path)} to the deps of {name}"
        yield Finding.warning("link_not_drawn", link.label, f"{cause}. {remedy}")
