"""`reconcile --deep` beside the load of the same files."""

import json
from pathlib import Path

from benchmarks import landings, loaders
from benchmarks.figures import Figure, memory_within, within
from benchmarks.harness import Contender, Harness
from benchmarks.landings import Landing
from benchmarks.processes import COMMAND, Failed, Sample, run


def measure(harness: Harness) -> list[Figure]:
    """`reconcile --deep` on the bulk load, and on ten times its rows"""
    bulk, tenfold = landings.bulk(harness), landings.bulk(harness, 10)
    with harness.folder() as first, harness.folder() as second:
        contenders = [_deep(bulk, first, "Reconciling"), loaders.ours(bulk, "Loading")]
        deep, load = harness.race(contenders).values()
        (large,) = harness.race([_deep(tenfold, second, "Reconciling ten times the rows")]).values()
    return [
        *within("Time against the load", deep, load, 2),
        memory_within("Peak memory at ten times the rows", large, deep, 1.3),
    ]


def _deep(landing: Landing, home: Path, name: str) -> Contender:
    landing.write_project(home)
    loaders.run_command(landing, home)

    def attempt(scratch: Path) -> Sample:
        sample = run([COMMAND, "reconcile", "--deep", "--json"], home)
        if findings := json.loads(sample.output)["findings"]:
            raise Failed(f"did not compare everything: {findings[0]}")
        return sample

    return Contender(name, attempt)
