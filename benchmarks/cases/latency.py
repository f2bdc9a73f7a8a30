"""How long a file waits for its rows under Dagster's daemon."""

import sqlite3
import statistics
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import yaml

from benchmarks import rows
from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.landings import DEFINITIONS
from benchmarks.loaders import WAREHOUSE
from benchmarks.processes import PROGRAMS, Failed, Sample, serving

TICK_SECONDS = 5
"""The shortest time between two ticks of a sensor. A longer one would hide more of our cost."""
_PATIENCE_SECONDS = 180
_INSTANCE = {
    "telemetry": {"enabled": False},
    # By default the queue is polled every 5 s, which adds a wait that depends on when the daemon started.
    "run_queue": {"dequeue_interval_seconds": 1},
}


def measure(harness: Harness) -> list[Figure]:
    """From a file's landing to its rows under the daemon, beside a trivial sensor and asset"""
    files = harness.scaled(10, least=1)

    def ours(home: Path) -> Sample:
        columns = [{"source": "id", "type": "integer"}]
        pipeline = {"dir": "landing", "format": "csv", "dest_table": "orders", "columns": columns}
        pipeline["sensor_interval_seconds"] = 1
        (home / "filedge.yaml").write_text(yaml.safe_dump({"pipelines": {"orders": pipeline}}))
        (home / "definitions.py").write_text(DEFINITIONS)
        sample = _mean_wait(home, files, lambda: _committed(home / "var/audit.db"))
        with rows.connect(home / WAREHOUSE) as table:
            if table.sql("select id from orders order by id").fetchall() != [(n,) for n in range(files + 1)]:
                raise Failed("loaded other rows than landed")
        return sample

    def trivial(home: Path) -> Sample:
        (home / "definitions.py").write_text((PROGRAMS / "trivial_sensor.py").read_text())
        return _mean_wait(home, files, lambda: len(list(home.glob("copies/*"))))

    contenders = [Contender("Ours", ours), Contender("A trivial sensor and asset", trivial, peer=True)]
    own, *other = harness.race(contenders, repeats=1).values()
    return within("Mean wait against a trivial sensor and asset", own, next(iter(other), None), 1.25)


def _mean_wait(home: Path, files: int, count_done: Callable[[], int]) -> Sample:
    """Lands files one at a time, at moments that are spread evenly between two ticks."""
    (home / "landing").mkdir()
    (home / "dagster.yaml").write_text(yaml.safe_dump(_INSTANCE))

    def wait_for(number: int) -> float:
        started = time.monotonic()
        (home / f"landing/{number}.csv").write_text(f"id\n{number}\n")
        while count_done() <= number:
            if time.monotonic() - started > _PATIENCE_SECONDS:
                raise Failed(
                    f"file {number} was not dealt with:\n{(home / 'server.log').read_text()[-2000:]}"
                )
            time.sleep(0.05)
        return time.monotonic() - started

    with serving(["dagster-daemon", "run", "-f", "definitions.py"], home, {"DAGSTER_HOME": str(home)}):
        wait_for(0)  # The daemon is still starting.
        waits = []
        for number in range(1, files + 1):
            time.sleep(1)  # The last run ends.
            time.sleep((number * TICK_SECONDS / files - time.monotonic()) % TICK_SECONDS)
            waits.append(wait_for(number))
    print(f"  waits: {' '.join(f'{wait:.1f}' for wait in waits)}", flush=True)
    return Sample(statistics.mean(waits), 0)


def _committed(audit: Path) -> int:
    """Asks the audit, which records a commit just after it. A reader of DuckDB would block the load."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{audit}?mode=ro", uri=True)) as connection:
        return connection.execute(
            "select count(*) from filedge_deliveries where state = 'COMMITTED'"
        ).fetchone()[0]
    return 0
