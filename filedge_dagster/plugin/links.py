"""The `links` check, which names each link and dep of an entry that the graph cannot show."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.graph import LineageGraph
from filedge_dagster.lineage.keys import short_hash
from filedge_dagster.lineage.links import Links
from filedge_dagster.plugin.checks import check_evaluation, check_result
from filedge_dagster.plugin.factory import AssetFactory

_NAME = "links"
_DESCRIPTION = "Every asset that this entry's `links` and `deps` name exists, and every link is drawn."
_STUB = "dagster/auto_created_stub_asset"
"""The metadata key of an asset that Dagster made up because another asset depends on it."""


def links_checks(factory: AssetFactory) -> list[dg.AssetsDefinition]:
    """Returns the entry's `links` check, or none if no link or dep touches it."""
    if not (key := _checked_asset(factory)):
        return []
    spec = dg.AssetCheckSpec(_NAME, asset=key, description=_DESCRIPTION)

    # The step has no input, or Dagster would skip it in each run in which the asset has nothing new.
    @dg.op(name=f"{factory.name}_{_NAME}", out={_NAME: dg.Out(dg.Nothing)}, tags=factory.entry.op_tags)
    def links(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        name, graph = factory.resource.name, factory.project_graph
        if not isinstance(factory.entry, LoadingEntry):  # Its manifests may have changed since it was drawn.
            others = {other: drawn for other, drawn in graph.entries.items() if other != name}
            graph = LineageGraph(factory.resource.project, others)
        # A job has only its own part of the graph, and Dagster has no public way from there to the whole.
        location: Any = context.job_def.asset_layer.asset_graph
        while location.source_asset_graph is not location:
            location = location.source_asset_graph
        yield check_result(key, _NAME, list(_findings(factory, graph.links, location, context.instance)))

    check = dg.AssetsDefinition(
        node_def=links,
        keys_by_input_name={},
        keys_by_output_name={},
        check_specs_by_output_name={_NAME: spec},
        hook_defs=set(factory.user_hooks),
    )
    return [check]


def links_events(
    context: dg.SensorEvaluationContext, factory: AssetFactory, cursor: dict[str, Any]
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yields the check's result when the links or their faults have changed, since that starts no run."""
    if not ((key := _checked_asset(factory)) and context.repository_def):
        return
    location = context.repository_def.asset_graph
    findings = list(_findings(factory, factory.project_graph.links, location, context.instance))
    state = short_hash(repr(factory.resource.project.links), *factory.entry.deps, *map(str, findings))
    if cursor.get(_NAME) != state:
        cursor[_NAME] = state
        yield check_evaluation(check_result(key, _NAME, findings))


def _checked_asset(factory: AssetFactory) -> dg.AssetKey | None:
    asset = factory.first("landed", "export", "manifest")
    return asset.key if asset and factory.resource.name in factory.project_graph.links.reporters else None


def _findings(
    factory: AssetFactory, links: Links, location: Any, instance: dg.DagsterInstance
) -> Iterator[Finding]:
    """Yields what is wrong with an entry's links. `location` is the code location's asset graph."""
    yield from links.findings.get(factory.resource.name, ())
    for link in links.outside.get(factory.resource.name, ()):
        key, name, ours = dg.AssetKey(link.theirs), "/".join(link.theirs), factory.specs.get(link.ours)
        if not location.has(key) or _STUB in location.get(key).metadata:
            # An asset of another code location is known here only by its events.
            if not instance.has_asset_key(key):
                remedy = (
                    "Correct the key, or define it. An asset of another location counts once it has events"
                )
                yield links.missing(link.label, name, remedy)
        elif ours and not link.is_upstream and ours.key not in location.get(key).parent_keys:
            cause = "Dagster takes an asset's parents only from its own definition, so this link is not drawn"
            remedy = f"Add {list(ours.key.path)} to the deps of {name}"
            yield Finding.warning("link_not_drawn", link.label, f"{cause}. {remedy}")
