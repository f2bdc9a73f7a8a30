"""Kills racing runs with SIGKILL, and checks the table and the audit after the kills.

From the checkout's root: `python -m benchmarks.crashes`. It needs Postgres's programs and `make tools`.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import random
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.support import lakes
from tests.support.crash import STEPS, command, fork, was_killed
from tests.support.crash_waves import MODES, Waves
from tests.support.inbox import Inbox
from tests.support.postgres import Postgres
from tests.support.warehouses import BigQueryDestination, LocalBigQuery
from tests.support.zone import Zone

DESTINATIONS = ("duckdb", "sqlite", "postgres", *lakes.KINDS, "bigquery")
"""Snowflake's emulator never ends a dead client's transaction, so no run could follow such a kill."""
WAVES_PER_PROJECT = 3
"""Projects are short-lived, so that many kills fall while the databases and the table are being made."""
RACES_PER_WAVE = 4
"""Each race after the first starts from what the kills before it left."""
COLUMNS = ("at a step", "at random", "wrong", "repeated alerts")
SERVERS = {"postgres": Postgres, "bigquery": LocalBigQuery}


class BigQueryZone(Zone):
    def __init__(self, root, dataset):
        super().__init__(root, dataset.settings)
        self._dataset = dataset

    def rows(self, columns):
        return self._dataset.rows(*columns.split(", ")) if "items" in self._dataset.tables() else []


def new_zone(folder, destination, server):
    if destination == "postgres":
        return Zone(folder, {"type": "postgres", "url": server.new_database()}, server.new_database())
    if destination == "bigquery":
        return BigQueryZone(folder, BigQueryDestination(server.port))
    if destination in lakes.KINDS:
        return Zone(folder, lakes.settings(destination, folder))
    return Zone(folder, {"type": destination, "path": f"warehouse.{destination}"})


def race(zones, steps, seconds, chance):
    """Starts a run of each project, and kills each at its step, or at a random moment if that is None."""
    started = time.monotonic()
    runs = [
        (fork(command, zone.file, ["run"], step, chance.choice([1, 1, 2, 3])), step)
        for zone, step in zip(zones, steps, strict=True)
    ]
    timed = [(chance.uniform(0, seconds), place) for place, (_, step) in enumerate(runs) if not step]
    for moment, place in sorted(timed):
        runs[place][0].join(max(0, started + moment - time.monotonic()))
        runs[place][0].kill()
    return Counter("at a step" if step else "at random" for process, step in runs if was_killed(process))


def crash_project(waves, kills, turns, chance):
    """Runs one project's waves, or fewer if that gives enough kills, and returns the tally."""
    zones, tally = [waves.zone, waves.rival()], Counter()
    seconds = 1.0
    try:
        while waves.number < WAVES_PER_PROJECT and tally["at a step"] + tally["at random"] < kills:
            waves.land()
            for _ in range(RACES_PER_WAVE):
                tally += race(zones, [next(turns) for _ in zones], seconds, chance)
                waves.check_whole()
            started = time.monotonic()
            waves.finish(alerts=range(1, RACES_PER_WAVE + 2))
            seconds = time.monotonic() - started  # About as long as a run takes on this machine just now.
            tally["repeated alerts"] += len(waves.inbox.alerts) - 1
    except AssertionError:
        print(f"Wrong in wave {waves.number} of {waves.zone.root}:\n{traceback.format_exc()}", flush=True)
        tally["wrong"] += 1
    return tally


def crash(destination, mode, kills, seed):
    """Kills at each step in turn, and half as often at a random moment, until there were enough kills."""
    chance, tally = random.Random(f"{seed} {destination} {mode}"), Counter()
    moments = [*STEPS, *[None] * (len(STEPS) // 2)]
    turns = (turn for _ in itertools.count() for turn in chance.sample(moments, len(moments)))
    with ExitStack() as stack:
        inbox = stack.enter_context(Inbox())
        server = stack.enter_context(SERVERS[destination]()) if destination in SERVERS else None
        while (left := kills - tally["at a step"] - tally["at random"]) > 0 and tally["wrong"] < 3:
            with tempfile.TemporaryDirectory() as folder:
                waves = Waves(new_zone(Path(folder), destination, server), mode, inbox, chance.random())
                tally += crash_project(waves, left, turns, chance)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=2000, help="at least this many in all")
    parser.add_argument("--seed", type=int, default=0)
    quick = [name for name in DESTINATIONS if name != "bigquery"]  # Its emulator takes seconds for each kill.
    parser.add_argument("--only", choices=DESTINATIONS, nargs="+", default=quick, help="the destinations")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases that run at the same time")
    options = parser.parse_args()
    cases = list(itertools.product(options.only, MODES))
    share, total = math.ceil(options.kills / len(cases)), Counter()
    print("| Destination | Write mode | Kills at a step | Kills at random | Wrong | Repeated alerts |")
    print("|---|---|---|---|---|---|", flush=True)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(crash, *case, share, options.seed) for case in cases]
        for case, job in zip(cases, jobs, strict=True):
            total += (tally := job.result())
            print(f"| {' | '.join([*case, *(str(tally[column]) for column in COLUMNS)])} |", flush=True)
    print(f"| all | | {' | '.join(str(total[column]) for column in COLUMNS)} |")
    raise SystemExit(bool(total["wrong"]))


if __name__ == "__main__":
    main()
