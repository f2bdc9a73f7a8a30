"""Two feeds and their dbt models, in one graph. A model is built whenever what it reads has changed."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from filedge_dagster import load_definitions

HERE = Path(__file__).resolve().parent
project = DbtProject(HERE / "transform")
project.prepare_if_dev()
defs = load_definitions(HERE / "filedge.yaml")
calendar = defs.resolve_asset_graph().get(dg.AssetKey(["payouts", "calendar"]))


@dbt_assets(manifest=project.manifest_path, project=project, exclude="tag:daily")
def models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


@dbt_assets(
    manifest=project.manifest_path,
    project=project,
    select="tag:daily",
    partitions_def=calendar.partitions_def,
)
def daily_models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    variables = json.dumps({"days": list(context.partition_keys)})
    yield from dbt.cli(["build", "--vars", variables], context=context).stream()


eager, running = dg.AutomationCondition.eager(), dg.DefaultSensorStatus.RUNNING
on_any_day = eager.without(dg.AutomationCondition.in_latest_time_window())
assets = [
    models.map_asset_specs(lambda spec: spec.replace_attributes(automation_condition=eager)),
    # The calendar takes the table's place as their parent. A change of the table would touch every day.
    daily_models.map_asset_specs(
        lambda spec: spec.replace_attributes(deps=[calendar.key], automation_condition=on_any_day)
    ),
]
sensor = dg.AutomationConditionSensorDefinition(
    "models_sensor", target=dg.AssetSelection.assets(*assets), default_status=running
)
defs = dg.Definitions.merge(
    defs, dg.Definitions(assets=assets, sensors=[sensor], resources={"dbt": DbtCliResource(project)})
)
