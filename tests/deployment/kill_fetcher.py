"""Runs the example fetcher once for each line of input, and kills it when the step on that line returns.

Each run is a fork, so that Dagster is imported once. Its exit code is printed.
"""

import os
import signal
import sys
from pathlib import Path

import dagster as dg

from filedge_dagster import PipelineResource
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.pipeline.table import TargetTable


def die_after(owner, name, nth=1, when=lambda *_: True):
    original, calls = getattr(owner, name), []

    def step(*arguments, **options):
        result = original(*arguments, **options)
        calls.extend([name] * when(*arguments))
        if len(calls) == nth:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, step)


def is_charges(path, *_):
    return path.name.startswith("after-")


STEPS = {
    "asked": lambda example: die_after(PipelineResource, "last_range"),
    "fetched": lambda example: die_after(example, "fetch_page"),
    "written": lambda example: die_after(Path, "write_text", when=is_charges),
    "described": lambda example: die_after(example, "write_sidecar"),
    "sidecar landed": lambda example: die_after(Path, "replace", when=is_charges),
    "landed": lambda example: die_after(example, "land"),
    "registered": lambda example: die_after(Runner, "register", nth=2),
    "committed": lambda example: die_after(TargetTable, "commit"),
    "loaded": lambda example: die_after(example, "load", nth=2),
}

if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    import definitions

    for line in sys.stdin:
        if not (child := os.fork()):
            if line.strip():
                STEPS[line.strip()](definitions)
            result = dg.materialize(
                [definitions.charges], resources=definitions.defs.resources, raise_on_error=False
            )
            os._exit(not result.success)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
