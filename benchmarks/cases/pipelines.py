"""What each further pipeline adds to a run that finds nothing new."""

import json
from pathlib import Path

from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.processes import COMMAND, Failed, Sample, run


def measure(harness: Harness) -> list[Figure]:
    """An idle run of 200 pipelines that share a DuckDB file, and of one"""
    with harness.folder() as first, harness.folder() as second:
        contenders = []
        for count, home in ((harness.scaled(200, least=2), first), (1, second)):
            _write_project(home, count)
            _run(home, count, committed=count)
            contenders.append(
                Contender(f"{count} idle", lambda _, home=home, n=count: _run(home, n, committed=0))
            )
        many, one = harness.race(contenders).values()
    return within(f"{many.name} pipelines against one", many, one, 4)


def _write_project(home: Path, count: int) -> None:
    for number in range(count):
        (folder := home / f"landing/{number}").mkdir(parents=True)
        (folder / "orders.csv").write_text(f"id\n{number}\n")
    defaults = {"format": "csv", "columns": [{"source": "id", "type": "integer"}], "settle_seconds": 0}
    pipelines = {f"feed_{n}": {"dir": f"landing/{n}", "dest_table": f"table_{n}"} for n in range(count)}
    (home / "filedge.yaml").write_text(json.dumps({"defaults": defaults, "pipelines": pipelines}))


def _run(home: Path, count: int, *, committed: int) -> Sample:
    sample = run([COMMAND, "run", "--json"], home)
    report = json.loads(sample.output)
    if (report["files_scanned"], report["committed"]) != (count, committed):
        raise Failed(f"saw {report['files_scanned']} files, and committed {report['committed']}")
    return sample
