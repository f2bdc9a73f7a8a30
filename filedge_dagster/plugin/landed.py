"""The `landed` asset of a pipeline."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.result import FileResult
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
        resource, examination = blueprint.bound(context), None
        with resource.engine(context.run) as engine:
            if spec.key in context.selected_asset_keys:
                with stage(engine, "landing", context.log), engine.locked():
                    examination = engine.examine()
            if examination and not engine.run.result.error:
                counts = {
                    "files_scanned": engine.run.result.files_scanned,
                    "waiting": engine.run.result.waiting,
                }
                metadata = values({**counts, "files": files_table(_seen(examination))})
                yield dg.MaterializeResult(asset_key=spec.key, value=examination, metadata=metadata)
            yield from selected_results(context, checks, standing(engine.run))
            conclude(context, blueprint, engine.run.result, materialized=not engine.run.result.error)

    return landed


def _seen(examination: Examination) -> Iterator[FileResult]:
    for s in examination.sightings:
        outcome = s.problem.code if s.problem else "sidecar holds" if s.provenance.source else "hashed"
        yield FileResult(s.path, s.content_hash, outcome, s.provenance)
