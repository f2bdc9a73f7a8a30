"""The `landed` asset of a pipeline."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.result import FileResult
from filedge_dagster.plugin.blueprint import Blueprint
from filedge_dagster.plugin.checks import check_spec, selected_results, standing
from filedge_dagster.plugin.metadata import files_table, values
from filedge_dagster.plugin.steps import conclude, stage


def io_manager_key(blueprint: Blueprint) -> str:
    return f"{blueprint.name}_audit_io_manager"


def landed_asset(blueprint: Blueprint, pipeline: Pipeline, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    names = ["arrivals"] if pipeline.dest_table else ["arrivals", "ranges", "deliveries"]
    checks = [check_spec(name, spec.key) for name in names]

    @blueprint.step("landed", [spec.with_io_manager_key(io_manager_key(blueprint))], checks)
    def landed(context: dg.AssetExecutionContext) -> Iterator[Any]:
        resource, discovery = blueprint.bound(context), None
        with resource.runner(context.run) as runner:
            if spec.key in context.selected_asset_keys:
                with stage(runner, "landing", context.log), runner.context.locked():
                    discovery = runner.discover()
            if discovery and not runner.context.result.error:
                counts = {
                    "files_scanned": runner.context.result.files_scanned,
                    "waiting": runner.context.result.waiting,
                }
                metadata = values({**counts, "files": files_table(_seen(discovery))})
                yield dg.MaterializeResult(asset_key=spec.key, value=discovery, metadata=metadata)
            yield from selected_results(context, checks, standing(runner.context))
            conclude(context, blueprint, runner.context.result, materialized=not runner.context.result.error)

    return landed


def _seen(discovery: Discovery) -> Iterator[FileResult]:
    for s in discovery.sightings:
        outcome = s.problem.code if s.problem else "sidecar holds" if s.provenance.source else "hashed"
        yield FileResult(s.path, s.content_hash, outcome, s.provenance)
