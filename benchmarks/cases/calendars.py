"""What a calendar adds to loading definitions, and to an idle tick."""

import json
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import yaml

from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness, Timing
from benchmarks.processes import DAGSTER, PROGRAMS, PYTHON, Argv, Sample, run
from filedge_dagster.config.calendar import holidays_of
from tests.support.zone import put

_DEFINITIONS = 'from filedge_dagster import load_definitions\n\ndefs = load_definitions("filedge.yaml")\n'
_PIPELINE = {
    "dir": "landing",
    "path_regex": r"_(?P<day>[\d-]{10})",
    "format": "csv",
    "dest_table": "orders",
    "columns": [{"source": "id", "type": "integer"}, {"source": "day", "from": "path", "type": "date"}],
}
_START: Argv = [PYTHON, "-c", "from definitions import defs; defs.get_repository_def()"]


def measure(harness: Harness) -> list[Figure]:
    """A calendar of 1,000 business days with a market's holidays, against the same feed without one"""
    days = _business_days(harness.scaled(1000, least=2))
    calendar = {"column": "day", "start": days[0], "every": "weekday", "holidays": "NYSE"}
    with harness.folder() as first, harness.folder() as second:
        homes = {"With a calendar": first, "Without": second}
        _prepare(first, days, _PIPELINE | {"calendar": calendar})
        _prepare(second, days, _PIPELINE)
        starts = harness.race([Contender(name, partial(_start, home)) for name, home in homes.items()])
        ticks = [_ticks(name, home, harness.repeats * 10) for name, home in homes.items()]
    return [
        *within("Loading definitions in a new process", *starts.values(), 1.5),
        *within("An idle tick", *ticks, 1.5),
    ]


def _business_days(count: int) -> list[date]:
    """Returns the last business days up to today, so that the calendar is open and no day is late."""
    days, day = list[date](), date.today()
    while len(days) < count:
        if day.weekday() < 5 and day not in holidays_of("NYSE"):
            days.append(day)
        day -= timedelta(1)
    return days[::-1]


def _prepare(home: Path, days: list[date], pipeline: dict[str, object]) -> None:
    put(home / "filedge.yaml", yaml.safe_dump({"pipelines": {"orders": pipeline}}))
    put(home / "definitions.py", _DEFINITIONS)
    put(home / "dagster.yaml", "telemetry:\n  enabled: false\n")
    for day in days:
        put(home / f"landing/orders_{day}.csv", "id\n1\n")
    materialize: Argv = [DAGSTER, "asset", "materialize", "--select", "*", "-f", "definitions.py"]
    run(materialize, home, {"DAGSTER_HOME": str(home)})


def _start(home: Path, scratch: Path) -> Sample:
    return run(_START, home)


def _ticks(name: str, home: Path, repeats: int) -> Timing:
    argv: Argv = [PYTHON, PROGRAMS / "tick.py", home / "landing", str(repeats)]
    report = json.loads(run(argv, home, {"DAGSTER_HOME": str(home)}).output.splitlines()[-1])
    timing = Timing(name, [Sample(*times) for times in report["ticks"]])
    print(f"  {timing}", flush=True)
    return timing
