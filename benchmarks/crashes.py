"""Kills real runs with SIGKILL, and checks the table and the audit after each kill.

From the checkout's root: `python -m benchmarks.crashes`. It needs Postgres's programs, as the tests do.
"""

import argparse
import functools
import itertools
import math
import random
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.support.crash import STEPS, command, fork, kill_after, kill_at, was_killed
from tests.support.crash_waves import MODES, Waves
from tests.support.inbox import Inbox
from tests.support.postgres import Postgres
from tests.support.zone import Zone

DESTINATIONS = ("duckdb", "sqlite", "postgres")
WAVES_PER_PROJECT = 4
"""Projects are short-lived, so that many kills fall while the databases and the table are being made."""


def new_waves(root, destination, mode, inbox, postgres, chance):
    folder = Path(tempfile.mkdtemp(dir=root))
    if destination == "postgres":
        zone = Zone(folder, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    else:
        zone = Zone(folder, {"type": destination, "path": f"warehouse.{destination}"})
    return Waves(zone, mode, inbox, chance.random())


def seconds_for_a_run(waves):
    waves.land()
    process, started = fork(command, waves.zone.file, ["run"]), time.monotonic()
    was_killed(process)
    return time.monotonic() - started


def crash(start, kills, chance):
    """Kill at each step in turn, and as often at a random moment. `start` makes a new project."""
    seconds, waves, tally = seconds_for_a_run(start()), start(), Counter()
    turns = itertools.cycle(turn for step in STEPS for turn in (step, None))
    while tally["at a step"] + tally["at random"] < kills:
        step = next(turns)
        if waves.number >= WAVES_PER_PROJECT:
            waves = start()
        try:
            if step:
                # A step that comes only once, or less often than was drawn, is tried again at its first time.
                for nth in (chance.randint(1, 3), 1):
                    waves.land()
                    if killed := kill_at(waves.zone, step, nth):
                        break
                    waves.finish()
                tally["at a step"] += killed
            else:
                waves.land()
                tally["at random"] += kill_after(waves.zone, chance.uniform(0, seconds))
            waves.check_whole()
            waves.finish(alerts=(1, 2) if step in ("alerted", None) else (1,))
            tally["repeated alerts"] += len(waves.inbox.alerts) - 1
        except AssertionError:
            print(f"Wrong after a kill at {step or 'a random moment'}:\n{traceback.format_exc()}")
            tally["wrong"] += 1
            waves = start()
            if tally["wrong"] >= kills:
                break
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=540, help="at least this many in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=DESTINATIONS, help="do this destination's share of the kills")
    options = parser.parse_args()
    cases = list(itertools.product(DESTINATIONS, MODES))
    columns, total = ("at a step", "at random", "wrong", "repeated alerts"), Counter()
    print("| Destination | Write mode | Kills at a step | Kills at random | Wrong | Repeated alerts |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root, Postgres() as postgres, Inbox() as inbox:
        for destination, mode in (case for case in cases if options.only in (None, case[0])):
            chance = random.Random(f"{options.seed} {destination} {mode}")
            start = functools.partial(new_waves, root, destination, mode, inbox, postgres, chance)
            tally = crash(start, math.ceil(options.kills / len(cases)), chance)
            total.update(tally)
            print(f"| {destination} | {mode} | {' | '.join(str(tally[c]) for c in columns)} |", flush=True)
    print(f"| all | | {' | '.join(str(total[c]) for c in columns)} |")
    raise SystemExit(bool(total["wrong"]))


if __name__ == "__main__":
    main()
