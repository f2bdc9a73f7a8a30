"""The asset `N/exports` of a Rivet entry that has many exports. It watches their folders."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from filedge_dagster.audit import queries
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import ShownFolder
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.assets import MetadataRows
from filedge_dagster.lineage.describe import ROWS_SHOWN, standing_findings
from filedge_dagster.lineage.keys import short_hash
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.exports import ExportSurvey, export_context, record_exports, with_exports
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import check_spec, current_findings, selected_results
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import to_metadata
from filedge_dagster.plugin.run_reports import run_failure
from filedge_dagster.plugin.served import served_graph
from filedge_dagster.plugin.steps import stage


def exports_asset(factory: AssetFactory) -> dg.AssetsDefinition:
    """Returns the step that checks the folders, and loads the exports that the code location lacks."""
    served = served_graph(factory.graph, factory.specs)
    (spec,) = served.specs.values()
    checks = [check_spec("verified", spec.key)]

    @factory.step("exports", [spec], checks)
    def exports(context: dg.OpExecutionContext) -> Iterator[Any]:
        resource, is_selected = factory.bound(context), spec.key in context.selected_asset_keys
        with resource.runner(context.run) as runner:
            run = runner.context
            survey = record_exports(run)
            problems = run.result.problems
            undrawn = [name for name in survey.names if name not in served.fingerprint]
            for name in undrawn if is_selected else ():
                with stage(export := Runner(export_context(run, name)), "landing", context.log):
                    export.run()
                    if not export.context.result.error:
                        export.format.mark_shown()
                problems += export.context.result.problems
            if is_selected and not run.result.error:
                yield dg.MaterializeResult(
                    asset_key=spec.key, metadata=exports_metadata(run, survey, undrawn)
                )
                with run.writing() as session:
                    session.state.update(ShownFolder, digest=survey_digest(run, survey, undrawn))
            findings = current_findings(runner, lambda: _findings(run, undrawn))
            yield from selected_results(context, checks, findings, run=run)
            if is_selected and problems:
                raise run_failure(problems)
            resource.send_alerts(runner)

    return exports


def exports_metadata(
    context: RunContext, survey: ExportSurvey, undrawn: Collection[str] = ()
) -> dict[str, Any]:
    rows = MetadataRows(
        {
            "folder": name.rpartition("/")[2],
            "table": export_context(context, name).dest_table,
            "in the graph": "after a reload" if name in undrawn else "yes",
        }
        for name in sorted(survey.names, key=lambda name: name not in undrawn)[:ROWS_SHOWN]
    )
    return to_metadata({"exports": len(survey.names), "folders": rows})


def survey_digest(context: RunContext, survey: ExportSurvey, undrawn: Collection[str]) -> str:
    """Returns a digest of all that the asset shows. When it changes, the sensor asks for a run."""
    return short_hash(ascii((survey, undrawn, _findings(context, undrawn))))


def find_export(context: RunContext, action: str, target: str) -> tuple[str, str]:
    """Returns the export that a repair's target is in, and the target without a `<folder>/` before it."""
    names = with_exports(context.project, context.audit, [context.name])
    folder, _, rest = target.partition("/")
    if rest and (named := f"{context.name}/{folder}") in names:
        return named, rest
    with context.audit.connect() as connection:
        if action == "acknowledge":
            stored = ((n, row.id) for n in names for row in AuditSession(connection, n).findings.stored())
            return next((name for name, id_ in stored if str(id_) == target), context.name), target
        found = sorted({match.entry for match in queries.find(connection, target, names)})
    if len(found) > 1:
        choices = ", ".join(f"{name.rpartition('/')[2]}/{target}" for name in found[:10])
        raise ConfigError("ambiguous", f"{target!r} is in {len(found)} exports. Give one of: {choices}")
    if not found:
        raise FiledgeError("not_found", f"no delivery has the name or hash {target!r}")
    return found[0], target


def _findings(context: RunContext, undrawn: Collection[str]) -> list[Finding]:
    """Returns the entry's own findings, and those of the exports that have no checks to show them yet."""
    found = standing_findings(context)
    for name in undrawn:
        export = export_context(context, name)
        for finding in standing_findings(export):
            is_relative = "://" not in finding.path and not finding.path.startswith(("/", name))
            found.append(
                replace(finding, path=export.folder.locate(finding.path)) if is_relative else finding
            )
    return found
