"""How the time to load definitions grows with the number of pipelines."""

import json
from pathlib import Path

import yaml

from benchmarks.figures import Figure, seconds
from benchmarks.harness import Contender, Harness
from benchmarks.processes import PROGRAMS, PYTHON, Failed, Sample, run
from filedge_dagster.audit.database import Audit
from tests.support.zone import COLUMNS


def measure(harness: Harness) -> list[Figure]:
    """Loading the definitions of 20 and of 200 pipelines"""
    few = max(harness.scaled(20), 1)
    times = harness.race([_contender(count) for count in (few, few * 10)])
    small, large = (timing.seconds for timing in times.values())
    what = "Time for each pipeline at 10× the pipelines"
    return [Figure(what, seconds(large), seconds(small), large / 10 / small, 1.5)]


def _contender(count: int) -> Contender:
    def load(folder: Path) -> Sample:
        for name, size in (("warm.yaml", 1), ("filedge.yaml", count)):
            pipelines = {f"feed_{n}": {"dir": f"landing/{n}", "dest_table": f"t_{n}"} for n in range(size)}
            project = {"defaults": {"format": "csv", "columns": COLUMNS}, "pipelines": pipelines}
            (folder / name).write_text(yaml.safe_dump(project))
        with Audit(f"sqlite:///{folder}/var/audit.db") as audit, audit.connect():
            pass
        assets, *times = json.loads(
            run([PYTHON, PROGRAMS / "load_definitions.py"], folder).output.splitlines()[-1]
        )
        if assets != 2 * count:
            raise Failed(f"defined {assets:,} assets, not {2 * count:,}")
        return Sample(*times)

    return Contender(f"{count} pipelines", load)
