"""The `export` asset of a Rivet entry."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests import rivet
from filedge_dagster.pipeline.formats.rivet import RivetFormat
from filedge_dagster.plugin.blueprint import Blueprint
from filedge_dagster.plugin.checks import check_spec, selected_results
from filedge_dagster.plugin.metadata import column_schema, table, values
from filedge_dagster.plugin.steps import FAILURES, conclude, stage, summary


def export_asset(blueprint: Blueprint, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    checks = [check_spec("verified", spec.key)]

    @blueprint.step("export", [spec], checks)
    def export(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with blueprint.bound(context).runner(context.run) as runner:
            assert isinstance(runner.format, RivetFormat)
            result, selected = runner.context.result, spec.key in context.selected_asset_keys
            with stage(runner, "landing", context.log), runner.context.locked():
                runner.register(runner.discover())
                if not runner.format.entry.dest_table:
                    runner.load()
                findings, metadata = runner.format.faults(), _metadata(runner.format)
                if selected:
                    runner.format.mark_shown()
            if result.error:
                findings = [Finding.from_error(result.error, runner.context.name)]
            elif selected:
                yield dg.MaterializeResult(asset_key=spec.key, metadata=metadata)
            yield from selected_results(context, checks, findings)
            conclude(context, blueprint, result, materialized=not result.error)

    return export


def _metadata(format: RivetFormat) -> dict[str, Any]:
    runs = format.survey.runs if format.survey else []
    with format.context.reading() as session:
        schema = session.state.get(ExportSchema)
    rows = [_describe(run) for run in sorted(runs, key=lambda run: run.finished_at, reverse=True)]
    return values(
        {
            "dagster/row_count": sum(run.manifest.row_count for run in runs if run.loadable),
            "dagster/column_schema": column_schema(schema.columns),
            **(rows[0] if rows else {}),
            "schema_changes": schema.changes,
            "runs": table(rows),
            FAILURES: summary(format.context.result.problems),
        }
    )


def _describe(run: "rivet.RivetRun") -> dict[str, Any]:
    manifest, extraction = run.manifest, run.manifest.source.extraction
    low, high = (extraction.cursor_low, extraction.cursor_high) if extraction else (None, None)
    return {
        "run_id": run.run_id,
        "mode": manifest.strategy or manifest.mode,
        "rows": manifest.row_count,
        "parts": manifest.part_count,
        "bytes": run.size,
        "cursor_range": high and f"{low or 'start'} → {high}",
        "finished_at": run.finished_at.isoformat(timespec="seconds"),
    }
