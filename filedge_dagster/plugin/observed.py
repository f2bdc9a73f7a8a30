"""The assets of Precept, Moose and corpus entries: one step that verifies, and reports what it read."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg

from filedge_dagster.audit.records import Topic
from filedge_dagster.audit.state import ShownFolder
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.outline import Id, Outline, corpus_outline, moose_outline, precept_outline
from filedge_dagster.pipeline.formats.corpus import CorpusFormat
from filedge_dagster.pipeline.formats.moose import MooseFormat
from filedge_dagster.pipeline.formats.observed import ObservedFormat
from filedge_dagster.pipeline.formats.precept import PreceptFormat
from filedge_dagster.plugin.blueprint import Blueprint
from filedge_dagster.plugin.checks import check_spec, selected_results
from filedge_dagster.plugin.metadata import plain_text
from filedge_dagster.plugin.sights import Sight, corpus_sights, moose_sights, precept_sights
from filedge_dagster.plugin.steps import failure, send_alerts, stage

IDENTITY = "filedge/identity"
"""The metadata by which a materialization is known, so that it is made once."""


def observed_assets(blueprint: Blueprint) -> dg.AssetsDefinition:
    specs = blueprint.of_role("workflow", "write", "database", "manifest")
    names = ["verified", "privacy"] if blueprint.resource.kind == "moose" else ["verified"]
    checks = {
        id_: [check_spec(name, spec.key) for name in names]
        for id_, spec in specs.items()
        if id_[0] != "write"
    }

    @blueprint.step("manifests", list(specs.values()), [check for own in checks.values() for check in own])
    def manifests(context: dg.AssetExecutionContext) -> Iterator[Any]:
        resource = blueprint.bound(context)
        with resource.runner(context.run) as runner:
            assert isinstance(runner.format, ObservedFormat)
            if isinstance(runner.format, MooseFormat):
                runner.format.arriving = blueprint.atlas.arriving(resource.name)
            result = runner.context.result
            sights: dict[Id, Sight] = {}
            # The lock is held until the events are stored, so that two runs do not both report a write.
            with stage(runner, "landing", context.log), runner.context.locked():
                runner.register(runner.discover())
                runner.load()
                drawn, sights = _sights(runner.format)
                with runner.context.reading() as session:
                    standing = session.findings.standing(Topic.MANIFESTS)
                for id_, spec in _upstream_first(specs):
                    if spec.key in context.selected_asset_keys:
                        sight = sights.get(id_) or _fallback(id_, standing)
                        yield from _events(
                            context, spec.key, sight, by_hand=not runner.context.wait_for_manifests
                        )
                with runner.context.writing() as session:
                    wanted, shown = sorted(drawn.landmarks), sorted(blueprint.outline.landmarks)
                    session.state.update(ShownFolder, wanted_ids=wanted, drawn_ids=shown)
                    if len(context.selected_asset_keys) == len(specs):
                        session.state.update(ShownFolder, digest=runner.format.digest)
            if result.error:
                standing = [Finding.from_error(result.error, resource.name)]
            for id_, own in checks.items():
                yield from selected_results(context, own, _about(id_, standing, sights, specs))
        if result.problems:
            raise failure(result.problems)
        send_alerts(resource)

    return manifests


def _upstream_first(specs: Mapping[Id, dg.AssetSpec]) -> Iterator[tuple[Id, dg.AssetSpec]]:
    """The order in which Dagster wants one step's assets. Links may join them any way round."""
    ids = {spec.key: id_ for id_, spec in specs.items()}
    parents = {spec.key: [dep.asset_key for dep in spec.deps] for spec in specs.values()}
    return ((ids[key], specs[ids[key]]) for key in TopologicalSorter(parents).static_order() if key in ids)


def _sights(format: ObservedFormat[Any]) -> tuple[Outline, dict[Id, Sight]]:
    name = format.context.name
    if isinstance(format, PreceptFormat) and format.reading:
        return precept_outline(name, format.entry, format.reading), precept_sights(format, format.reading)
    if isinstance(format, MooseFormat) and format.lineage:
        return moose_outline(name, format.entry, format.lineage), moose_sights(format, format.lineage)
    assert isinstance(format, CorpusFormat)
    assert format.reading
    return corpus_outline(name, format.entry, format.reading), corpus_sights(format, format.reading)


def _fallback(id_: Id, standing: list[Finding]) -> Sight:
    """For the asset that stands in until there are manifests, or one whose manifests have gone."""
    return Sight({"empty": dict}, "empty") if id_[0] == "manifest" and not errors_in(standing) else Sight()


def _about(
    id_: Id, standing: list[Finding], sights: Mapping[Id, Sight], drawn: Mapping[Id, Any]
) -> list[Finding]:
    """An asset's own findings, and those that no other asset in the graph shows."""
    others = {
        path for other, sight in sights.items() if other != id_ and other in drawn for path in sight.paths
    }
    return [finding for finding in standing if finding.path not in others]


def _events(
    context: dg.AssetExecutionContext, key: dg.AssetKey, sight: Sight, *, by_hand: bool
) -> Iterator[Any]:
    """Dagster's own log says what has been reported, so a crash neither doubles nor loses one."""
    names = {plain_text(name): name for name in sight.happenings}
    reported = [names.get(shown, shown) for shown in _reported(context.instance, key)] if names else []
    known = set(reported)
    fresh = [name for name in sight.happenings if name not in known]
    latest = fresh[-1] if fresh else next(iter(reported), None)
    # A run by hand materializes anyway, since one skipped parent would skip every join downstream.
    if sight.current and (latest != sight.current or (by_hand and not fresh)):
        fresh.append(sight.current)
    for place, name in enumerate(fresh, 1):
        metadata, version = (
            {**sight.happenings[name](), IDENTITY: plain_text(name)},
            sight.data_versions.get(name),
        )
        if place < len(fresh):
            tags = {"dagster/data_version": version} if version else None
            context.log_event(dg.AssetMaterialization(key, metadata=metadata, tags=tags))
        else:
            data_version = dg.DataVersion(version) if version else None
            yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=data_version)
    if sight.failure:
        yield dg.AssetObservation(key, metadata=sight.failure)


def _reported(instance: dg.DagsterInstance, key: dg.AssetKey) -> list[str]:
    """Newest first."""
    reported, cursor = list[str](), None
    while True:
        page = instance.fetch_materializations(key, limit=1000, cursor=cursor)
        events = (record.asset_materialization for record in page.records)
        reported += [str(e.metadata[IDENTITY].value) for e in events if e and IDENTITY in e.metadata]
        if not page.has_more:
            return reported
        cursor = page.cursor
