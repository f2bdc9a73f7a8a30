"""The events and check results that a resource yields into a user's own asset, op or sensor."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import Entry, LoadingEntry
from filedge_dagster.lineage.formats import LINEAGE_FORMATS
from filedge_dagster.lineage.graph import store_arriving_tags
from filedge_dagster.pipeline.exports import export_context, record_exports
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import check_evaluation, check_spec, current_findings, judge
from filedge_dagster.plugin.manifest_report import ManifestReport, Specs, check_specs
from filedge_dagster.plugin.metadata import to_metadata
from filedge_dagster.plugin.served import ROLES

Context = dg.AssetExecutionContext | dg.OpExecutionContext


def entry_checks(entry: Entry, specs: Specs) -> list[dg.AssetCheckSpec]:
    """Returns the checks whose results `entry_events` yields."""
    if not isinstance(entry, LoadingEntry):
        return [check for own in check_specs(entry, specs).values() for check in own]
    names = dict.fromkeys(("arrivals", *LINEAGE_FORMATS[entry.kind].checks, *_table_checks(entry)))
    checks = [check_spec(name, key) for key in _landed_keys(specs) for name in names]
    return checks + [check_spec("verified", spec.key) for id_, spec in specs.items() if id_[0] == "manifest"]


def entry_events(
    runner: Runner, specs: Specs, context: Context | None, *, has_history: bool
) -> Iterator[Any]:
    """Yields an entry's events, then its check results. Raises the outage, if one stopped the reading."""
    in_asset = context if context and context.has_assets_def else None
    selected = {spec.key for spec in specs.values()}
    if in_asset:
        specs = {id_: spec for id_, spec in specs.items() if spec.key in in_asset.assets_def.keys}
        selected = set(in_asset.selected_asset_keys)
    checks = in_asset.assets_def.node_check_specs_by_output_name.values() if in_asset else ()
    declared = {check.key for check in checks}
    if runner.context.project.has_exports(runner.context.name):
        events = _exports_events(runner, specs, selected, as_outputs=bool(in_asset))
    elif isinstance(runner.context.entry, LoadingEntry):
        events = _landed_events(runner, specs, selected, as_outputs=bool(in_asset))
    else:
        events = _manifest_events(runner, specs, selected, context, has_history)
    wanted = set(in_asset.selected_asset_check_keys) if in_asset else set()
    for event in events:
        if not isinstance(event, dg.AssetCheckResult) or (event.asset_key, event.check_name) in wanted:
            yield event
        elif event.asset_key in selected and (event.asset_key, event.check_name) not in declared:
            yield check_evaluation(event)
    if error := runner.context.result.error:
        raise error


def _manifest_events(
    runner: Runner, specs: Specs, selected: set[dg.AssetKey], context: Context | None, has_history: bool
) -> Iterator[Any]:
    own = {id_: spec for id_, spec in specs.items() if id_[0] in ROLES}
    report = ManifestReport(runner, own, context.instance if context else None)
    report.format.has_history = has_history
    with runner.context.stage("landing"), runner.context.locked():
        store_arriving_tags(runner.context)
        report.read()
        plan = report.plan(selected, repeat_current=not runner.context.wait_for_manifests)
        yield from report.source_events(plan, specs)
        yield from report.events(plan, as_outputs=bool(context and context.has_assets_def))
        if context:
            yield from report.node_observations(specs)
    yield from report.check_results(None)


def _exports_events(
    runner: Runner, specs: Specs, selected: set[dg.AssetKey], *, as_outputs: bool
) -> Iterator[Any]:
    """Yields the events of `N/exports` and of each export. One's outage is raised after them all."""
    run = runner.context
    survey = record_exports(run)
    for key in (spec.key for id_, spec in specs.items() if id_[0] == "manifest"):
        if key in selected and not run.result.error:
            event: Any = dg.MaterializeResult if as_outputs else dg.AssetMaterialization
            yield event(asset_key=key, metadata=to_metadata({"exports": len(survey.names)}))
        yield judge(key, "verified", current_findings(runner), (), None)
    for name in survey.names:
        id_ = ("export", run.name, name.rpartition("/")[2], "export")
        if id_ in specs:
            export = Runner(export_context(run, name))
            yield from _landed_events(export, {id_: specs[id_]}, selected, as_outputs=as_outputs)
            run.result.error = run.result.error or export.context.result.error


def _landed_events(
    runner: Runner, specs: Specs, selected: set[dg.AssetKey], *, as_outputs: bool
) -> Iterator[Any]:
    entry, metadata = runner.context.entry, {}
    format = LINEAGE_FORMATS[entry.kind]
    with runner.context.stage("landing"), runner.context.locked():
        discovery = runner.discover()
        metadata = to_metadata(format.summarize(runner.format, discovery))
        runner.register(discovery)
        if not runner.context.dest_table:
            runner.load()  # Without a table, this only checks what the files contain.
    for key in selected.intersection(_landed_keys(specs)) if not runner.context.result.error else ():
        event: Any = dg.MaterializeResult if as_outputs else dg.AssetMaterialization
        yield event(asset_key=key, metadata=metadata)
    findings = current_findings(runner, lambda: format.findings(runner.format))
    checks = entry_checks(entry, specs)
    for check in checks:
        yield judge(check.asset_key, check.name, findings, [other.name for other in checks], None)


def _landed_keys(specs: Specs) -> list[dg.AssetKey]:
    return [spec.key for id_, spec in specs.items() if id_[0] in ("landed", "export")]


def _table_checks(entry: LoadingEntry) -> tuple[str, ...]:
    """Returns the table's checks of a pipeline that has no table, and so has them on `landed`."""
    return (
        LINEAGE_FORMATS[entry.kind].table_checks if entry.kind == "pipeline" and not entry.dest_table else ()
    )
