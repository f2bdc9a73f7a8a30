"""What Dagster adds to a load, and what a sensor costs while nothing lands."""

import json
from pathlib import Path

from benchmarks import landings, loaders, rows
from benchmarks.figures import Figure, seconds, within
from benchmarks.harness import Contender, Harness, Timing
from benchmarks.landings import Landing
from benchmarks.processes import COMMAND, DAGSTER, PROGRAMS, PYTHON, Argv, Sample, run
from filedge_dagster.audit import tables

_MATERIALIZE: Argv = [DAGSTER, "asset", "materialize", "--select", "*", "-f", "definitions.py"]
# The executor is the one that load_definitions sets. Dagster's default would add a process, and flatter us.
_EMPTY = """import dagster as dg


@dg.asset
def nothing() -> None:
    pass


defs = dg.Definitions(assets=[nothing], executor=dg.in_process_executor)
"""


def bulk(harness: Harness) -> list[Figure]:
    """The bulk load through `dagster asset materialize`"""
    return _overhead(harness, landings.bulk(harness))


def small(harness: Harness) -> list[Figure]:
    """The small load through `dagster asset materialize`"""
    return _overhead(harness, landings.small(harness))


def tick(harness: Harness) -> list[Figure]:
    """An idle sensor tick on 100,000 loaded files with sidecars"""
    files = harness.scaled(100_000)

    def build(home: Path) -> None:
        landing = landings.generate(home, "ndjson", files, 2)
        loaders.ours(landing).attempt(home)

    project, _ = harness.input(f"loaded-{files}", build, *landings.RECIPES, tables.__file__)
    run([COMMAND, "run"], project)  # A kept project may have been loaded by other code.
    with harness.folder() as home:
        argv: Argv = [PYTHON, PROGRAMS / "tick.py", project / "landing", str(harness.repeats)]
        report = json.loads(run(argv, project, _instance(home)).output.splitlines()[-1])
    ticks = Timing("Sensor tick", [Sample(*times) for times in report["ticks"]])
    listings = Timing("scandir and stat", [Sample(*times) for times in report["listings"]])
    print(f"  {ticks}\n  {listings}", flush=True)
    return [
        *within("Idle tick against `scandir` and `stat`", ticks, listings, 3),
        Figure("Landed files opened", "", "", report["opened"], 0, unit=""),
    ]


def _overhead(harness: Harness, landing: Landing) -> list[Figure]:
    def empty(folder: Path) -> Sample:
        (folder / "definitions.py").write_text(_EMPTY)
        return run(_MATERIALIZE, folder, instance)

    def materialize(folder: Path) -> Sample:
        landing.write_project(folder)
        sample = run(_MATERIALIZE, folder, instance)
        rows.check(landing.sums, "orders", folder / loaders.WAREHOUSE)
        return sample

    with harness.folder() as home:
        instance = _instance(home)
        empty(home)  # The first run creates the instance's databases.
        contenders = [
            Contender("Through Dagster", materialize),
            Contender("Empty Dagster run", empty, peer=True),
        ]
        times = harness.race([*contenders, loaders.ours(landing)])
    if harness.ours_only:
        return []
    through, nothing, command = (timing.seconds for timing in times.values())
    what, parts = "Time over the command plus an empty run", f"{seconds(command)} + {seconds(nothing)}"
    return [Figure(what, seconds(through), parts, through - command - nothing, 1.5, unit=" s")]


def _instance(home: Path) -> dict[str, str]:
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    return {"DAGSTER_HOME": str(home)}
