"""Replacing one day of a feed, after many days and after few. Each is timed inside a warm process."""

import time
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import count
from pathlib import Path

import yaml

from benchmarks.cases.history import run_once
from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.processes import Failed, Sample

ROWS_A_DAY = 1000
_PIPELINE = {
    "dir": "landing",
    "path_regex": r"_(?P<day>[\d-]{10})_v(?P<version>\d+)",
    "format": "csv",
    "dest_table": "orders",
    "settle_seconds": 0,
    "columns": [
        {"source": "id", "type": "integer"},
        {"source": "name", "type": "string"},
        {"source": "day", "from": "path", "type": "date"},
    ],
    "replace_by": ["day"],
    "after_load": {"move_to": "archive"},
}


def measure(harness: Harness) -> list[Figure]:
    """A correction of 1,000 rows for one day, after 1,000 archived days and after 100"""
    long, short = harness.scaled(1000, least=2), harness.scaled(100)
    with harness.folder() as first, harness.folder() as second:
        contenders = [_after(first, long), _after(second, short)]
        timings = replace(harness, repeats=harness.repeats * 5).race(contenders).values()
        return within(f"After {long:,} days against {short:,}", *timings, 1.25)


def _after(home: Path, days: int) -> Contender:
    (home / "landing").mkdir()
    (home / "filedge.yaml").write_text(yaml.safe_dump({"pipelines": {"orders": _PIPELINE}}))
    for day in range(days):
        _land(home, day, 0)
    run_once(home)
    return Contender(f"After {days:,}", partial(_time_one, home, days // 2, count(1)))


def _land(home: Path, day: int, version: int) -> None:
    rows = "".join(f"{number},version {version} of day {day}\n" for number in range(ROWS_A_DAY))
    (home / f"landing/orders_{date(2020, 1, 1) + timedelta(day)}_v{version}.csv").write_text(
        f"id,name\n{rows}"
    )


def _time_one(home: Path, day: int, versions: "count[int]", scratch: Path) -> Sample:
    _land(home, day, next(versions))
    clock, cpu = time.perf_counter(), time.process_time()
    if run_once(home) != 1:
        raise Failed("the correction did not load")
    return Sample(time.perf_counter() - clock, time.process_time() - cpu)
