"""A feed with a calendar, and short ways to ask about its periods."""

from datetime import datetime

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.runner import Runner
from tests.support.feeds import by_day, ids_csv

WEEK = {"column": "day", "start": "2020-06-01", "end": "2020-06-05", "every": "weekday"}
"""Monday to Friday, long past, so that every period is due."""


def with_calendar(zone, calendar=None, **keys):
    by_day(zone, calendar=WEEK | (calendar or {}), **keys)


def land_days(zone, *days):
    """Lands a file for each of these days of June 2020, with the day as its one id."""
    for day in days:
        zone.drop(f"sales_202006{day:02}.csv", ids_csv(day))


def late(zone):
    return sorted(f["path"] for f in zone.ask("status")["findings"] if f["code"] == "delivery_late")


def at(text):
    return datetime.fromisoformat(text).timestamp()


def check_at(zone, moment):
    """Does what an idle tick does at that time, and returns the periods that it raised."""
    project = load_project(zone.file)
    with Audit(project.audit_db_url) as audit:
        runner = Runner(RunContext(project, "orders", audit))
        runner.format.check_calendar(at(moment))
    return [finding.path for finding in runner.context.result.findings]
