"""A feed and a dbt model below it, in one graph. The model is built whenever the feed's table changes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from filedge_dagster import load_definitions

HERE = Path(__file__).resolve().parent
project = DbtProject(HERE / "transform")
project.prepare_if_dev()


@dbt_assets(manifest=project.manifest_path, project=project)
def models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


eager, running = dg.AutomationCondition.eager(), dg.DefaultSensorStatus.RUNNING
sensor = dg.AutomationConditionSensorDefinition(
    "models_sensor", target=dg.AssetSelection.assets(models), default_status=running
)
defs = dg.Definitions.merge(
    load_definitions(HERE / "filedge.yaml"),
    dg.Definitions(
        assets=[models.map_asset_specs(lambda spec: spec.replace_attributes(automation_condition=eager))],
        sensors=[sensor],
        resources={"dbt": DbtCliResource(project)},
    ),
)
