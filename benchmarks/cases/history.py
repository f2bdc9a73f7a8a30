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
from benchmarks.harness import Contender, Harness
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
    return _compare(harness, "A file that has grown", _grow, harness.scaled(400), harness.scaled(40), 1)


def folders(harness: Harness) -> list[Figure]:
    """One new data.csv after 20,000 dated folders have come and gone, and after 200"""
    return _compare(
        harness, "A new dated folder", _add_folder, harness.scaled(20_000), harness.scaled(200), 10**6
    )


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


def _compare(harness: Harness, what: str, step: Step, long: int, short: int, per_run: int) -> list[Figure]:
    with harness.folder() as first, harness.folder() as second:
        contenders = []
        for home, length in ((first, long), (second, short)):
            _live(home, step, length, per_run)
            contenders.append(Contender(f"After {length:,}", partial(_time_one, home, step, count(length))))
        # A run takes milliseconds, so it is repeated more often than a whole process.
        after_long, after_short = replace(harness, repeats=harness.repeats * 5).race(contenders).values()
    return within(f"{what}: after {long:,} against {short:,}", after_long, after_short, 1.5)


def _live(home: Path, step: Step, length: int, per_run: int) -> None:
    """Lives through a history. Loaded folders are then archived, since listing them is the store's cost."""
    (landing := home / "landing").mkdir()
    (home / "filedge.yaml").write_text(yaml.safe_dump({"pipelines": {"orders": _PIPELINE}}))
    for number in range(length):
        step(landing, number)
        if (number + 1) % per_run == 0 or number + 1 == length:
            _run(home)
    for entry in os.scandir(landing):
        if entry.is_dir():
            shutil.rmtree(entry.path)
    _run(home)


def _time_one(home: Path, step: Step, numbers: "count[int]", scratch: Path) -> Sample:
    step(home / "landing", next(numbers))
    clock, cpu = time.perf_counter(), time.process_time()
    if _run(home) != 1:
        raise Failed("the change did not load")
    return Sample(time.perf_counter() - clock, time.process_time() - cpu)


def _run(home: Path) -> int:
    project = load_project(home / "filedge.yaml")
    with Audit(project.audit_db_url) as audit:
        result = Runner(RunContext(project, "orders", audit)).run()
    if result.problems or result.findings:
        raise Failed(f"{result.problems or result.findings}"[:500])
    return result.committed
