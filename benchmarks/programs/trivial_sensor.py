"""The least that Dagster can do for a landed file: a sensor sees a new name, and an asset copies the file."""

import os
import shutil

import dagster as dg


@dg.asset
def copies() -> None:
    shutil.copytree("landing", "copies", dirs_exist_ok=True)


@dg.sensor(target=copies, minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING)
def landed() -> list[dg.RunRequest]:
    return [dg.RunRequest(run_key=name) for name in os.listdir("landing")]


defs = dg.Definitions(assets=[copies], sensors=[landed], executor=dg.in_process_executor)
