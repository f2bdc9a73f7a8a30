"""The sensor that sends a project's alerts after a failed run, since hooks miss a step that is killed."""

import os
import re
from contextlib import suppress
from pathlib import Path

import dagster as dg

from filedge_dagster.audit.database import Audit
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.operations.alerts import IN_A_TICK, drain


def alert_sensor(project: Project, label: str) -> dg.SensorDefinition:
    """Returns the project's alert sensor. `label` tells it from those of other projects in the location."""
    default_name = "_".join(["filedge_alerts", *re.findall("[A-Za-z0-9]+", label)])

    @dg.run_failure_sensor(
        name=project.alert_sensor_name or default_name,
        description="Sends the alerts that wait in the audit's outbox.",
        default_status=dg.DefaultSensorStatus[project.sensor_status.upper()],
        monitor_all_code_locations=True,  # Otherwise it misses runs from the command line.
    )
    def sensor(context: dg.RunFailureSensorContext) -> None:
        # If the audit is down, the failed step's hook has said so, and the run may not even be ours.
        with suppress(FiledgeError), Audit(project.audit_db_url) as audit:
            drain(project, audit, timing=IN_A_TICK)

    return sensor


def project_label(project: Project, root: Path) -> str:
    """Returns a name for a project that stays the same when an entry is added, or the checkout moves.

    It is the path of the project's file from `root`. A project made in Python has only its first entry.
    """
    if not project.file:
        return next(iter(project.entries), "")
    path = Path(os.path.relpath(project.file, root))
    return str(path.parent if path.name == "filedge.yaml" else path.with_suffix(""))
