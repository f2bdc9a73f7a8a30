"""One small run after a long history, and after a short one. Each is timed inside a warm process."""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import yaml

from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness, Timing
from benchmarks.processes import Failed, Sample
from filedge_dagster import load_project, write_sidecar
from filedge_dagster.audit.database import Audit
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.runner import Runner

_PIPELINE = {
    "dir": "landing",
    "file_pattern": "**/*.csv",
    "format": "csv",
    "dest_table": "orders",
    "settle_seconds": 0,
    "columns": [{"source": "id", "type": "integer"}, {"source": "name", "type": "string"}],
}
Step = Callable[[Path, int], None]
"""Lands the nth change in a landing folder."""


def growth(harness: Harness) -> list[Figure]:
    """One more line in a file that has grown 400 times, and 40 times"""
    long, short = harness.scaled(400, least=2), harness.scaled(40)
    with harness.folder() as first, harness.folder() as second:
        runs = [_live(first, _grow, long, per_run=1), _live(second, _grow, short, per_run=1)]
        return within(f"After {long:,} versions against {short:,}", *_race(harness, runs), 1.5)


def folders(harness: Harness) -> list[Figure]:
    """One new data.csv after 20,000 dated folders, and after 200"""
    long, short = harness.scaled(20_000, least=2), harness.scaled(200)
    with harness.folder() as first, harness.folder() as second:
        runs = [
            _live(first, _add_folder, long, per_run=long),
            _live(second, _add_folder, short, per_run=short),
        ]
        walk = Contender("Walking the folders", partial(_time_walk, first / "landing"))
        after_long, after_short, walking = _race(harness, [*runs, walk])
        for home in (first, second):
            for folder in (home / "landing").iterdir():
                shutil.rmtree(folder)
            run_once(home)
        what = f"After {long:,} folders against {short:,}"
        return [
            *within(f"{what}, archived", *_race(harness, runs), 1.5),
            *within(f"{what}, left in place", after_long, after_short, 1.5),
            *within(f"After {long:,} left in place, against `os.walk` and `stat`", after_long, walking, 3),
        ]


def _grow(landing: Path, number: int) -> None:
    with (landing / "log.csv").open("a") as log:
        log.write(f"{number},name {number}\n" if number else "id,name\n0,name 0\n")


def _add_folder(landing: Path, number: int) -> None:
    """Each file has a sidecar, whose range follows that of the one before."""
    path = landing / f"{time.strftime('%Y-%m-%d', time.gmtime(number * 86_400))}/data.csv"
    path.parent.mkdir()
    path.write_text(f"id,name\n{number},name {number}\n")
    span = {"start_offset": number, "end_offset": number}
    names = {"source_type": "queue", "source_name": "orders", "producer": "https://example.org/exporter"}
    write_sidecar(path, **names, record_count=1, source_range=span)


def _live(home: Path, step: Step, length: int, per_run: int) -> Contender:
    """Lives through a history. The contender lands and loads one more change each time."""
    (landing := home / "landing").mkdir()
    (home / "filedge.yaml").write_text(yaml.safe_dump({"pipelines": {"orders": _PIPELINE}}))
    for number in range(length):
        step(landing, number)
        if (number + 1) % per_run == 0:
            run_once(home)
    return Contender(f"After {length:,}", partial(_time_one, home, step, count(length)))


def _race(harness: Harness, contenders: list[Contender]) -> list[Timing]:
    """A run takes milliseconds, so it is repeated more often than a whole process."""
    return list(replace(harness, repeats=harness.repeats * 5).race(contenders).values())


def _time_walk(landing: Path, scratch: Path) -> Sample:
    clock, cpu = time.perf_counter(), time.process_time()
    for folder, _, names in os.walk(landing):
        for name in names:
            os.stat(f"{folder}/{name}")
    return Sample(time.perf_counter() - clock, time.process_time() - cpu)


def _time_one(home: Path, step: Step, numbers: "count[int]", scratch: Path) -> Sample:
    step(home / "landing", next(numbers))
    clock, cpu = time.perf_counter(), time.process_time()
    if run_once(home) != 1:
        raise Failed("the change did not load")
    return Sample(time.perf_counter() - clock, time.process_time() - cpu)


def run_once(home: Path) -> int:
    project = load_project(home / "filedge.yaml")
    with Audit(project.audit_db_url) as audit:
        result = Runner(RunContext(project, "orders", audit)).run()
    if result.problems or result.findings:
        raise Failed(f"{result.problems or result.findings}"[:500])
    return result.committed
