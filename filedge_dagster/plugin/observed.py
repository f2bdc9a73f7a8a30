"""The assets of Precept, Moose and corpus entries. One step verifies the manifests and reports on them."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from typing import Any, cast

import dagster as dg

from filedge_dagster.audit.records import Topic
from filedge_dagster.audit.state import ShownFolder
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.assets import AssetEvents, AssetId, EntryGraph, EventsById
from filedge_dagster.lineage.graph import store_arriving_tags
from filedge_dagster.pipeline.formats.observed import ObservedFormat
from filedge_dagster.plugin.checks import check_spec, selected_results
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import plain_text, to_metadata
from filedge_dagster.plugin.run_reports import run_failure
from filedge_dagster.plugin.steps import stage

IDENTITY = "filedge/identity"
"""The metadata key that holds a materialization's ID."""


def observed_assets(factory: AssetFactory) -> dg.AssetsDefinition:
    specs = factory.of_role("workflow", "write", "database", "manifest")
    checked = factory.of_role("workflow", "database", "manifest")
    checks = {id_: [check_spec(name, specs[id_].key) for name in factory.format.checks] for id_ in checked}

    @factory.step("manifests", list(specs.values()), [check for own in checks.values() for check in own])
    def manifests(context: dg.OpExecutionContext) -> Iterator[Any]:
        resource = factory.bound(context)
        with resource.runner(context.run) as runner:
            format, result = cast(ObservedFormat[Any], runner.format), runner.context.result
            events: EventsById = {}
            # The lock is held until the events are stored, so that two runs do not both report a write.
            with stage(runner, "landing", context.log), runner.context.locked():
                store_arriving_tags(runner.context, factory.project_graph)
                runner.register(runner.discover())
                runner.load()
                events = factory.format.events(format, format.reading)
                with runner.context.reading() as session:
                    standing = session.findings.standing(Topic.MANIFESTS)
                for id_, spec in _upstream_first(specs):
                    if spec.key in context.selected_asset_keys:
                        own = events.get(id_) or _placeholder_events(id_, standing)
                        yield from _emit(context, spec.key, own, not runner.context.wait_for_manifests)
                factory.format.draw(graph := EntryGraph(resource.name, resource.entry), [], format.reading)
                with runner.context.writing() as session:
                    wanted, drawn = sorted(graph.fingerprint), sorted(factory.graph.fingerprint)
                    session.state.update(ShownFolder, wanted_ids=wanted, drawn_ids=drawn)
                    if len(context.selected_asset_keys) == len(specs):
                        session.state.update(ShownFolder, digest=format.digest)
            if result.error:
                standing = [Finding.from_error(result.error, resource.name)]
            for id_, own_checks in checks.items():
                # A check shows its asset's findings, and those that belong to no asset in the graph.
                others = {p for key in (events.keys() & specs) - {id_} for p in events[key].paths}
                findings = [finding for finding in standing if finding.path not in others]
                yield from selected_results(context, own_checks, findings)
            if result.problems:
                raise run_failure(result.problems)
            resource.send_alerts(runner)

    return manifests


def _upstream_first(specs: Mapping[AssetId, dg.AssetSpec]) -> Iterator[tuple[AssetId, dg.AssetSpec]]:
    """Returns a step's assets with parents before children, the order in which Dagster must get them."""
    ids = {spec.key: id_ for id_, spec in specs.items()}
    parents = {spec.key: [dep.asset_key for dep in spec.deps] for spec in specs.values()}
    return ((ids[key], specs[ids[key]]) for key in TopologicalSorter(parents).static_order() if key in ids)


def _placeholder_events(id_: AssetId, standing: list[Finding]) -> AssetEvents:
    """Returns the events of an asset that no manifest describes. Only a sound `manifest` asset has one."""
    is_sound = id_[0] == "manifest" and not errors_in(standing)
    return AssetEvents({"empty": dict}, "empty") if is_sound else AssetEvents()


def _emit(
    context: dg.OpExecutionContext, key: dg.AssetKey, events: AssetEvents, manual: bool
) -> Iterator[Any]:
    """Emits the events that Dagster has not stored yet, so that a crash neither doubles nor loses one."""
    names = {plain_text(name): name for name in events.materializations}
    reported = [names.get(shown, shown) for shown in _reported(context.instance, key)] if names else []
    known = set(reported)
    fresh = [name for name in events.materializations if name not in known]
    latest = fresh[-1] if fresh else next(iter(reported), None)
    # Manual runs materialize even with nothing new. Otherwise Dagster would skip the assets below.
    if events.current and (latest != events.current or (manual and not fresh)):
        fresh.append(events.current)
    for place, name in enumerate(fresh, 1):
        metadata = to_metadata({**events.materializations[name](), IDENTITY: name})
        version = events.data_versions.get(name)
        if place < len(fresh):
            tags = {"dagster/data_version": version} if version else None
            context.log_event(dg.AssetMaterialization(key, metadata=metadata, tags=tags))
        else:
            data_version = dg.DataVersion(version) if version else None
            yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=data_version)
    if events.failure:
        yield dg.AssetObservation(key, metadata=to_metadata(events.failure))


def _reported(instance: dg.DagsterInstance, key: dg.AssetKey) -> list[str]:
    """Returns the IDs of an asset's stored materializations, newest first."""
    reported, cursor = list[str](), None
    while True:
        page = instance.fetch_materializations(key, limit=1000, cursor=cursor)
        events = (record.asset_materialization for record in page.records)
        reported += [str(e.metadata[IDENTITY].value) for e in events if e and IDENTITY in e.metadata]
        if not page.has_more:
            return reported
        cursor = page.cursor
