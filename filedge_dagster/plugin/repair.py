"""The job `N_repair`, which does from Dagster's Launchpad what the repair commands do in a shell."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import dagster as dg

from filedge_dagster.audit import queries
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.markers import Marker
from filedge_dagster.lineage.assets import Metadata, MetadataRows
from filedge_dagster.lineage.describe import describe_values
from filedge_dagster.pipeline.exports import export_context
from filedge_dagster.pipeline.recover.table import open_recovered_table
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.calendar import period_events
from filedge_dagster.plugin.checks import check_evaluation, judge
from filedge_dagster.plugin.exports import find_export
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.landed import LANDED_VERSION, landed_checks, landed_findings
from filedge_dagster.plugin.metadata import plain_text, to_metadata
from filedge_dagster.plugin.run_reports import run_failure
from filedge_dagster.plugin.tables import OTHER_CHECKS, table_findings
from filedge_dagster.plugin.updates import PageUpdate

CONFIRM_TAG = "filedge/confirm"
"""The run tag that stands for `--yes`."""


class RepairRequest(NamedTuple):
    action: str
    target: str
    reason: str | None
    is_confirmed: bool


def _retract(runner: Runner, request: RepairRequest) -> Metadata:
    from filedge_dagster.operations.repair import Repairs

    delivery_id, path = _loaded_delivery(runner, request)
    rows = Repairs(runner).retract(delivery_id, request.reason)
    return {"outcome": f"Retracted {path}: {rows:,} rows removed. The action reload brings it back."}


def _reload(runner: Runner, request: RepairRequest) -> Metadata:
    from filedge_dagster.operations.repair import Repairs

    delivery_id, path = _loaded_delivery(runner, request)
    rows = Repairs(runner).reload(
        delivery_id, request.reason, None if request.is_confirmed else _refuse_removal
    )
    return {"outcome": f"Reloaded {path}: {rows:,} rows."}


def _requeue(runner: Runner, request: RepairRequest) -> Metadata:
    from filedge_dagster.operations.lookup import find_refused
    from filedge_dagster.operations.repair import requeue

    run, accept = runner.context, request.action == "accept"
    _, delivery = find_refused(run.audit, request.target, [run.name], accept=accept)
    requeue(
        run.audit, run.name, [delivery.delivery_id], _needed_reason(request) if accept else None, run.actor
    )
    return {"outcome": f"{'Accepted' if accept else 'Requeued'} {delivery.path}. The next run tries it."}


def _acknowledge(runner: Runner, request: RepairRequest) -> Metadata:
    from filedge_dagster.operations.repair import acknowledge

    run, reason = runner.context, _needed_reason(request)
    with run.reading() as session:
        standing = {str(row.id): row for row in session.findings.stored()}
    if not (row := standing.get(request.target)):
        cause = f"no standing finding of {run.name} has the id {request.target!r}. Take it from the check"
        raise FiledgeError("not_found", cause)
    acknowledge(run.audit, [row.id], reason, run.actor)
    return {"outcome": f"Acknowledged {row.finding}"}


def _lineage(runner: Runner, request: RepairRequest) -> Metadata:
    from filedge_dagster.operations.lookup import find_delivery

    run = runner.context
    _, delivery = find_delivery(run.audit, request.target, [run.name])
    with run.audit.connect() as connection:
        match = queries.Match(run.name, delivery.delivery_id, delivery.content_hash)
        record = json.loads(json.dumps(queries.lineage(connection, match, request.target), default=str))
    lines = [(s["seen_at"], "seen", s["path"], s["outcome"], None) for s in record["sightings"]]
    lines += [(e["at"], e["event"], e["path"], e["detail"], e["actor"]) for e in record["history"]]
    names = "delivery_id", "content_hash", "disposition", "row_count", "error_message", "source_manifest"
    return {
        "outcome": f"{delivery.path} is {delivery.state}.",
        **{name: record[name] for name in names},
        "values": describe_values(delivery.column_values),
        "history": MetadataRows(
            {"time (UTC)": at[:19], "event": event, "path": path, "detail": detail, "actor": actor}
            for at, event, path, detail, actor in sorted(lines, key=lambda line: line[0], reverse=True)
        ),
    }


_ACTIONS: dict[str, Callable[[Runner, RepairRequest], Metadata]] = {
    "retract": _retract,
    "reload": _reload,
    "requeue": _requeue,
    "accept": _requeue,
    "acknowledge": _acknowledge,
    "lineage": _lineage,
}
_CONFIG = {
    "action": dg.Field(dg.Enum("FiledgeRepairAction", [dg.EnumValue(name) for name in _ACTIONS])),
    "target": dg.Field(dg.Any, description="A file's name, path or hash, or the id that a check shows."),
    "reason": dg.Field(str, default_value="", description="For the audit. Needed to accept or acknowledge."),
}


def repair_job(
    factory: AssetFactory, op_tags: Mapping[str, Any] | None = None, pool: str | None = None, **options: Any
) -> dg.JobDefinition:
    """Returns the entry's repair job. `options` go to `dagster.job`."""
    # The op asks for no resource, or Dagster would bind all of the code location's to each of these jobs.
    name, resource = f"{factory.name}_repair", factory.resource

    @dg.op(
        name=f"{name}_step",
        config_schema=_CONFIG,
        out=dg.Out(dg.Nothing),
        tags=op_tags,
        pool=pool,
    )
    def repair(context: dg.OpExecutionContext) -> Iterator[Any]:
        with resource.runner(context.run) as runner:
            try:
                request = _request(context)
                if resource.project.has_exports(resource.name):
                    name, target = find_export(runner.context, request.action, request.target)
                    runner, request = (
                        Runner(export_context(runner.context, name)),
                        request._replace(target=target),
                    )
                facts = _ACTIONS[request.action](runner, request)
            except FiledgeError as error:
                raise run_failure([str(error)]) from None
            context.log.info(plain_text(facts["outcome"]))
            if request.action != "lineage":
                try:
                    if (name := runner.context.name) in factory.graph.exports:
                        yield from _present_state(context, factory.for_export(name), runner)
                    elif not resource.project.has_exports(resource.name):
                        yield from _present_state(context, factory, runner)
                except FiledgeError as error:
                    context.log.warning(plain_text(f"The repair is done. The next run will show it: {error}"))
                resource.send_alerts(runner)
        yield dg.Output(None, metadata=to_metadata(facts))

    @dg.config_mapping(config_schema=_CONFIG)
    def flat_config(config: dict[str, Any]) -> dict[str, Any]:
        return {"ops": {repair.name: {"config": config}}}

    text = f"Repairs one delivery or finding. The actions are {', '.join(_ACTIONS)}."

    @dg.job(name=name, config=flat_config, description=text, **options)
    def job() -> None:
        repair()

    return job


def _request(context: dg.OpExecutionContext) -> RepairRequest:
    config = context.op_config
    if type(config["target"]) not in (str, int) or not (target := str(config["target"]).strip()):
        raise ConfigError("invalid_call", "target: give a name, a hash or an id, in quotes")
    is_confirmed = context.run.tags.get(CONFIRM_TAG) == "yes"
    return RepairRequest(config["action"], target, config["reason"].strip() or None, is_confirmed)


def _needed_reason(request: RepairRequest) -> str:
    if not request.reason:
        raise ConfigError("invalid_call", f"reason: needed to {request.action}. It goes into the audit")
    return request.reason


def _loaded_delivery(runner: Runner, request: RepairRequest) -> tuple[str, str]:
    """Returns the id and the path of the delivery whose rows are to be repaired."""
    from filedge_dagster.operations.lookup import find_delivery

    run = runner.context
    if not run.dest_table:
        raise ConfigError("invalid_call", f"{request.action} needs a dest_table, and {run.name} has none")
    _, delivery = find_delivery(run.audit, request.target, [run.name])
    return delivery.delivery_id, delivery.path


def _refuse_removal(leaving: Sequence[Marker]) -> None:
    listed = ", ".join(f"{marker.path!r} ({marker.rows:,} rows)" for marker in leaving[:10])
    more = f" and {len(leaving) - 10:,} more" * (len(leaving) > 10)
    way_out = f"To go ahead, launch it again with the tag {CONFIRM_TAG} set to yes"
    raise FiledgeError("not_confirmed", f"reload would remove the rows of {listed}{more}. {way_out}")


def _present_state(context: dg.OpExecutionContext, factory: AssetFactory, runner: Runner) -> Iterator[Any]:
    """Yields the events that show a repair. For an entry that only observes, its sensor's next run does."""
    landed, table, run = factory.first("landed", "export"), factory.first("table"), runner.context
    if not landed:
        return
    with run.locked():
        update = PageUpdate(factory, run)
        yield from update.events((table or landed).key)
        if table and update.has_table_changed:
            with open_recovered_table(run, by_key=runner.format.by_key) as target:
                run.result.table = target.describe()
            tags = _version_tags(context, table.key, landed.key)
            yield dg.AssetMaterialization(table.key, metadata=update.table_metadata(landed.key), tags=tags)
        yield from period_events(factory, run)
        yield from _check_evaluations(factory, runner, landed, table)
        update.mark_shown()


def _version_tags(context: dg.OpExecutionContext, table: dg.AssetKey, landed: dg.AssetKey) -> dict[str, str]:
    """Returns the tags that the table's own step would get. Without them it would show as "Unsynced"."""
    event, parent = context.instance.get_latest_materialization_event(table), landed.to_user_string()
    earlier = event.asset_materialization.tags if event and event.asset_materialization else None
    return {
        "dagster/code_version": context.run_id,
        f"dagster/input_data_version/{parent}": LANDED_VERSION.value,
        f"dagster/input_event_pointer/{parent}": "NULL",
        **(earlier or {}),
        "dagster/data_version": context.run_id,
    }


def _check_evaluations(
    factory: AssetFactory, runner: Runner, landed: dg.AssetSpec, table: dg.AssetSpec | None
) -> Iterator[dg.AssetCheckEvaluation]:
    shown = [(landed, landed_checks(factory), landed_findings(factory, runner, has_loaded=False))]
    if table:
        shown.append((table, list(factory.format.table_checks), table_findings(runner, has_loaded=False)))
    for spec, names, findings in shown:
        for name in names:
            yield check_evaluation(judge(spec.key, name, findings, [*names, *OTHER_CHECKS], runner.context))
